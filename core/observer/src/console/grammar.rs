//! The forms of the commands: one table gives the help, usage messages and completion.

use millrace_balancer::Registry;

use super::Answer;
use super::answer::Cell;

/// Keywords are in capitals, and optional parts in brackets.
const FORMS: [(&str, &str); 27] = [
    (
        "CREATE TOPIC name [PARTITIONS n] [REPLICAS r]",
        "Creates a topic, by default with no partitions",
    ),
    ("CREATE PARTITION topic", "Adds the lowest free partition number"),
    ("DELETE PARTITION topic n", "Deletes a partition and its data"),
    ("DELETE TOPIC name", "Deletes a topic that has no partitions"),
    ("CONNECT host:port", "Takes in the broker at that client address"),
    ("DISCONNECT broker-id [FORCE]", "Moves its partitions away; FORCE may lower replication"),
    ("REMOVE OBSERVER id", "Takes an observer out of the quorum"),
    ("ELECT topic n [FORCE]", "Shows, or with FORCE holds, an election that may lose records"),
    ("BALANCE", "Runs the balancer now"),
    ("BALANCE PLAN", "Shows what it would move and why, without acting"),
    ("BALANCE HISTORY", "Shows its latest moves and their reasons"),
    ("BALANCE PAUSE", "Stops it from beginning moves"),
    ("BALANCE RESUME", "Lets it go on; RESUME alone does too"),
    ("BALANCE POLICY policy", "Chooses how it balances; BALANCE may be left out"),
    ("MOVE topic n TO b1,b2,b3", "Puts a partition on these brokers, and pins it"),
    ("MOVE topic n FROM b TO b", "Replaces one replica, and pins the partition"),
    ("MOVE topic n LEADER b", "Makes an in-sync replica the leader, and pins the partition"),
    ("MOVE topic n BROKER b CORE c", "Hands a replica to another core, and pins the partition"),
    ("MOVE topic n CANCEL", "Gives up a move between brokers"),
    ("MOVE topic n AUTO", "Unpins a partition, so that the balancer may move it"),
    (
        "MARK UNAVAILABLE topic n [BROKER b] [EPOCH e]",
        "Has a replica replaced, by default the leader",
    ),
    ("WATCH [FOR seconds]", "Prints the assignments, then their changes, until Enter"),
    ("LIST ALL", "Shows observers, brokers, cores, topics, partitions and groups"),
    ("LIST id", "Shows one of them, by id or name"),
    ("LIST GROUP name", "Shows a group's lag; the name is the rest of the line"),
    ("HELP", "Shows this table"),
    ("EXIT", "Ends this program"),
];

pub(super) fn help() -> Answer {
    let rows = FORMS.map(|(form, meaning)| [Cell::text(form), Cell::text(meaning)]);
    Answer::default().table("commands", ["command", "meaning"], rows)
}

/// The forms that start with these keywords.
pub(super) fn usage(keywords: &str) -> String {
    let forms = FORMS.iter().map(|(form, _)| *form).filter(|form| form.starts_with(keywords));
    Vec::from_iter(forms).join(", or ")
}

/// The ending for an error about `word`, if one of the `known` words is nearly it.
pub(super) fn suggestion<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let word = word.to_uppercase();
    let distance = |known: &str| match known.to_uppercase() {
        known if word.len() >= 3 && known.starts_with(&word) => 1,
        known => strsim::osa_distance(&word, &known),
    };
    let (distance, nearest) = known.into_iter().map(|known| (distance(known), known)).min()?;
    (distance <= word.len().div_ceil(4).min(3)).then(|| format!(": did you mean {nearest}?"))
}

/// Where the last word of `line` starts, and what it could become.
pub fn complete<'a>(
    line: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> (usize, Vec<String>) {
    let start = line.trim_end_matches(|letter: char| !letter.is_whitespace()).len();
    let (before, partial) = (Vec::from_iter(line[..start].split_whitespace()), &line[start..]);
    let is_keyword = |part: &str| part.bytes().all(|letter| letter.is_ascii_uppercase());
    let registry = Registry::default();
    let (mut found, policies) = (Vec::new(), registry.names());
    for (form, _) in FORMS {
        let parts = Vec::from_iter(form.split(' ').map(|part| part.trim_matches(['[', ']'])));
        let required = form.split(' ').take_while(|part| !part.starts_with('[')).count();
        let mut typed = parts[..required].iter().zip(&before);
        if !typed.all(|(part, word)| !is_keyword(part) || part.eq_ignore_ascii_case(word)) {
            continue;
        }
        let next = match parts.get(before.len()) {
            Some(part) if before.len() >= required && is_keyword(part) => &parts[required..],
            Some(part) => std::slice::from_ref(part),
            None => continue,
        };
        for &part in next {
            if is_keyword(part) {
                let unused =
                    !before.iter().skip(required).any(|word| word.eq_ignore_ascii_case(part));
                found.extend((unused && part.starts_with(&partial.to_uppercase())).then_some(part));
            } else if ["name", "topic", "id"].contains(&part) {
                let matching = names.clone().filter(|name| name.starts_with(partial));
                found.extend(matching.map(|name| -> &str { name }));
            } else if part == "policy" {
                found.extend(policies.iter().copied().filter(|name| name.starts_with(partial)));
            }
        }
    }
    found.sort_unstable();
    found.dedup();
    (start, found.into_iter().map(String::from).collect())
}
