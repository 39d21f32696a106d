//! DeleteRecords 0-2. The answer means that every in-sync replica has durably moved its start.
//! A partition that is named twice is answered once, for its last offset.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use millrace_metadata::Operation;
use millrace_protocol::messages::delete_records::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use millrace_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use millrace_protocol::{ErrorCode, Offset};
use millrace_shard::{Command, Deletion};

use crate::handlers::route::{self, ByCore};
use crate::handlers::{Call, Handler, Reply, Rule};

const HIGH_WATERMARK: i64 = -1;
/// Kafka answers at once if it has no follower to wait for, however short the time-out.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

impl Handler for DeleteRecordsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DeleteRecordsResponse>> + 'static {
        let (core, cluster, rights) = (call.core(), call.core().cluster(), call.rights());
        let mut work = ByCore::<Vec<Deletion>>::default();
        let mut begun = Vec::new();
        let mut asked = BTreeMap::<_, BTreeMap<_, _>>::new();
        for topic in self.topics {
            let offsets = topic.partitions.iter().map(|it| (it.partition_index, it.offset));
            asked.entry(topic.name).or_default().extend(offsets);
        }
        for (name, offsets) in asked {
            let topic = route::allowed_by_name(&cluster, &rights, Operation::Delete, &name)
                .and_then(route::writable);
            let answers = offsets.into_iter().map(|(index, offset)| {
                let replica = topic.and_then(|it| route::replica(it, index, core.shared.broker));
                let answer = replica.map(|replica| {
                    let (reply, answer) = oneshot::channel();
                    let before = (offset != HIGH_WATERMARK).then_some(Offset(offset));
                    work.of(replica.core).push(Deletion { replica: replica.id, before, reply });
                    answer
                });
                (index, answer)
            });
            begun.push((answers.collect::<Vec<_>>(), name));
        }
        work.0.into_iter().for_each(|(to, deletions)| core.send(to, Command::Delete(deletions)));
        let timeout = Duration::from_millis(self.timeout_ms.try_into().unwrap_or(0));
        let (deadline, mut timer) =
            (Instant::now() + timeout.max(SHORTEST_WAIT), core.timers.timer());

        async move {
            let mut topics = Vec::new();
            for (answers, name) in begun {
                let mut partitions = Vec::new();
                for (partition_index, mut answer) in answers {
                    let late = Err(ErrorCode::REQUEST_TIMED_OUT);
                    let result = std::future::poll_fn(|context| match &mut answer {
                        Err(code) => Poll::Ready(Err(*code)),
                        Ok(answer) => match Pin::new(answer).poll(context) {
                            Poll::Ready(result) => Poll::Ready(result.unwrap_or(late)),
                            Poll::Pending => timer.poll_until(deadline, context).map(|()| late),
                        },
                    });
                    let (error_code, low_watermark) =
                        result.await.map_or_else(|code| (code, -1), |low| (ErrorCode::NONE, low.0));
                    partitions.push(DeleteRecordsPartitionResult {
                        partition_index,
                        low_watermark,
                        error_code,
                    });
                }
                topics.push(DeleteRecordsTopicResult { name, partitions });
            }
            DeleteRecordsResponse { topics, throttle_time_ms: 0 }.into()
        }
    }
}
