//! Running a statement, and the statements about topics and observers.

use millrace_metadata::{
    Cluster, Command, Layout, NewTopic, OperatorError, Outcome, Partition, Topic,
};
use millrace_protocol::TopicId;

use super::grammar::{help, suggestion};
use super::parse::{Statement, parse};
use super::{Answer, Host, Role, Sink, balance, brokers, elect, list, moves, partitions};
use crate::random_id;

/// Runs one line, on the leading observer. None waits for brokers for more
/// than [`LONGEST_WAIT`](super::LONGEST_WAIT).
pub async fn execute(host: &impl Host, line: &str, sink: &Sink) -> Answer {
    run(host, line, sink).await.unwrap_or_else(Answer::error)
}

async fn run(host: &impl Host, line: &str, sink: &Sink) -> Result<Answer, String> {
    match parse(line)? {
        None | Some(Statement::Exit) => Ok(Answer::default()),
        Some(Statement::Help) => Ok(help()),
        Some(Statement::CreateTopic { name, partitions, replicas }) => {
            create_topic(host, name, partitions, replicas).await
        }
        Some(Statement::CreatePartition(topic)) => create_partition(host, topic).await,
        Some(Statement::DeletePartition { topic, index }) => {
            delete_partition(host, topic, index).await
        }
        Some(Statement::DeleteTopic(name)) => {
            operate(host, Command::DeleteEmptyTopic(name.into())).await?;
            Ok(Answer::default().note(format!("Deleted topic {name}.")))
        }
        Some(Statement::Connect(address)) => brokers::connect(host, &address).await,
        Some(Statement::Disconnect { broker, force }) => {
            brokers::disconnect(host, broker, force, sink).await
        }
        Some(Statement::RemoveObserver(id)) => remove_observer(host, id).await,
        Some(Statement::Elect { topic, index, force }) => {
            elect::elect(host, topic, index, force).await
        }
        Some(Statement::Balance(order)) => balance::balance(host, order).await,
        Some(Statement::Move { topic, index, order }) => {
            moves::rearrange(host, topic, index, order).await
        }
        Some(Statement::Mark { topic, index, broker, epoch }) => {
            moves::mark(host, topic, index, broker, epoch).await
        }
        Some(Statement::Watch(_)) => Err("WATCH is served by the observer that is asked".into()),
        Some(Statement::ListAll) => Ok(list::all(host).await),
        Some(Statement::List(id)) => Ok(list::one(host, id).await),
        Some(Statement::ListGroup(name)) => Ok(list::group(host, name).await),
    }
}

pub(super) async fn operate(host: &impl Host, command: Command) -> Result<(), String> {
    match host.propose(command).await? {
        Outcome::Operated(result) => result.map_err(|error| explain(&host.cluster(), &error)),
        other => Err(unexpected(&other)),
    }
}

pub(super) fn explain(cluster: &Cluster, error: &OperatorError) -> String {
    let advice = match error {
        OperatorError::UnknownTopic(name) => {
            suggestion(name, cluster.topics().map(|topic| &*topic.name))
        }
        _ => None,
    };
    format!("{error}{}", advice.unwrap_or_default())
}

pub(super) fn find_partition<'a>(
    cluster: &'a Cluster,
    name: &str,
    index: i32,
) -> Result<(&'a Topic, &'a Partition), String> {
    let refuse = |error| explain(cluster, &error);
    let topic =
        cluster.topic(name).ok_or_else(|| refuse(OperatorError::UnknownTopic(name.into())))?;
    let partition = topic
        .partition(index)
        .ok_or_else(|| refuse(OperatorError::UnknownPartition { topic: name.into(), index }))?;
    Ok((topic, partition))
}

pub(super) fn unexpected(outcome: &Outcome) -> String {
    format!("the observer gave the outcome of another command: {outcome:?}")
}

async fn create_topic(
    host: &impl Host,
    name: &str,
    partitions: i32,
    replication_factor: Option<i16>,
) -> Result<Answer, String> {
    let id = TopicId(random_id());
    if partitions == 0 {
        operate(host, Command::CreateEmptyTopic { id, name: name.into(), replication_factor })
            .await?;
        let note = format!(
            "Created topic {name} with no partitions. Add one with: CREATE PARTITION {name}"
        );
        return Ok(Answer::default().note(note));
    }
    let layout = Layout::Counts { partitions, replication_factor };
    let topics = vec![(id, NewTopic { name: name.into(), layout, settings: Vec::new() })];
    let created = match host.propose(Command::CreateTopics { topics, validate_only: false }).await?
    {
        Outcome::TopicsCreated(mut results) if results.len() == 1 => {
            results.remove(0).map_err(|error| error.to_string())?
        }
        other => return Err(unexpected(&other)),
    };
    let partitions = counted(partitions as usize, "partition");
    let replicas = counted(created.replication_factor as usize, "replica");
    Ok(Answer::default().note(format!("Created topic {name} with {partitions} of {replicas}.")))
}

async fn create_partition(host: &impl Host, name: &str) -> Result<Answer, String> {
    let outcome = host.propose(Command::CreatePartition { topic: name.into() }).await?;
    let cluster = host.cluster();
    let partition = match outcome {
        Outcome::PartitionCreated(result) => result.map_err(|error| explain(&cluster, &error))?,
        other => return Err(unexpected(&other)),
    };
    let answer =
        Answer::default().note(format!("Created partition {} of {name}.", partition.index));
    Ok(partitions::table(answer, cluster.topic(name).map(|topic| (&**topic, &partition))))
}

async fn delete_partition(host: &impl Host, name: &str, index: i32) -> Result<Answer, String> {
    operate(host, Command::DeletePartition { topic: name.into(), index }).await?;
    let answer =
        Answer::default().note(format!("Deleted partition {index} of {name}, and its data."));
    Ok(match host.cluster().topic(name) {
        Some(topic) if gaps(topic).contains(&index) => answer.note(gap_warning(name, &[index])),
        _ => answer,
    })
}

/// The free partition numbers below the highest in use.
pub(super) fn gaps(topic: &Topic) -> Vec<i32> {
    let highest = topic.partitions().last().map_or(0, |partition| partition.index);
    (0..highest).filter(|&index| topic.partition(index).is_none()).collect()
}

pub(super) fn gap_warning(topic: &str, gaps: &[i32]) -> String {
    let gaps = Vec::from_iter(gaps.iter().map(|index| format!("{topic}/{index}"))).join(", ");
    format!(
        "Warning: Kafka clients see no leader for {gaps}. Keys hashed there cannot be written \
         until CREATE PARTITION {topic} fills the gap."
    )
}

async fn remove_observer(host: &impl Host, id: u64) -> Result<Answer, String> {
    let (removed, others): (Vec<_>, Vec<_>) =
        host.observers().await.into_iter().partition(|row| row.id == id);
    if removed.is_empty() {
        return Err(format!("there is no observer o{id}: LIST ALL shows the ids"));
    }
    let voters = Vec::from_iter(others.iter().filter(|row| row.role != Role::Learner));
    if voters.is_empty() {
        return Err(format!(
            "o{id} is the only voting observer: start another with --follow first"
        ));
    }
    if voters.iter().filter(|row| row.reachable).count() * 2 <= voters.len() {
        return Err(format!(
            "without o{id} too few observers are reachable to form a majority: remove the unreachable ones first"
        ));
    }
    host.remove_observer(id).await?;
    let left = counted(voters.len(), "voter");
    let answer = Answer::default().note(format!("Removed observer o{id}, which leaves {left}."));
    Ok(match voters.len() % 2 {
        0 => answer
            .note("Warning: an even number of voters survives no more failures than one fewer."),
        _ => answer,
    })
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
