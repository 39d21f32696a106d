//! From a line to a statement, or to an error that says what was expected.

use std::str::{FromStr, SplitWhitespace};
use std::time::Duration;

use millrace_metadata::{Address, BrokerId, CoreId};
use millrace_protocol::LeaderEpoch;

use super::grammar::{suggestion, usage};
use super::{balance, moves};

/// In bytes. The longest topic name fits many times over.
pub(super) const LINE_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Statement<'a> {
    CreateTopic { name: &'a str, partitions: i32, replicas: Option<i16> },
    CreatePartition(&'a str),
    DeletePartition { topic: &'a str, index: i32 },
    DeleteTopic(&'a str),
    Connect(Address),
    Disconnect { broker: BrokerId, force: bool },
    RemoveObserver(u64),
    Elect { topic: &'a str, index: i32, force: bool },
    Balance(balance::Order<'a>),
    Move { topic: &'a str, index: i32, order: moves::Order },
    Mark { topic: &'a str, index: i32, broker: Option<BrokerId>, epoch: Option<LeaderEpoch> },
    Watch(Option<Duration>),
    ListAll,
    List(&'a str),
    ListGroup(&'a str),
    Help,
    Exit,
}

const VERBS: [&str; 15] = [
    "CREATE",
    "DELETE",
    "CONNECT",
    "DISCONNECT",
    "REMOVE",
    "ELECT",
    "BALANCE",
    "RESUME",
    "POLICY",
    "MOVE",
    "MARK",
    "WATCH",
    "LIST",
    "HELP",
    "EXIT",
];

pub(crate) fn is_watch(line: &str) -> bool {
    matches!(parse(line), Ok(Some(Statement::Watch(_))))
}

/// `None` for a blank line.
pub(super) fn parse(line: &str) -> Result<Option<Statement<'_>>, String> {
    if line.len() > LINE_LENGTH {
        return Err(format!("a command has at most {LINE_LENGTH} bytes"));
    }
    // Some editors start a file with a byte order mark.
    let line = line
        .trim_start_matches('\u{feff}')
        .trim_end_matches(|end: char| end == ';' || end.is_whitespace());
    let mut rest = line.split_whitespace();
    let Some(first) = rest.next() else { return Ok(None) };
    let Some(verb) = find(first, &VERBS) else {
        let meant = match first.to_uppercase().as_str() {
            "QUIT" => "EXIT",
            "SHOW" | "LS" | "DESCRIBE" => "LIST",
            "DROP" => "DELETE",
            "ADD" => "CREATE",
            "REBALANCE" => "BALANCE",
            "REASSIGN" => "MOVE",
            word @ ("PAUSE" | "PLAN") => {
                return Err(format!("unknown command {first:?}: did you mean BALANCE {word}?"));
            }
            _ => first,
        };
        let advice = suggestion(meant, VERBS).unwrap_or(": HELP lists the commands".into());
        return Err(format!("unknown command {first:?}{advice}"));
    };
    let mut words = Words { line, rest, form: verb.into() };
    let statement = words.statement(verb)?;
    match words.rest.next() {
        None => Ok(Some(statement)),
        Some(extra) => Err(words.wrong(format!("unexpected {extra:?}"))),
    }
}

fn find(word: &str, keywords: &[&'static str]) -> Option<&'static str> {
    keywords.iter().copied().find(|keyword| keyword.eq_ignore_ascii_case(word))
}

struct Words<'a> {
    line: &'a str,
    rest: SplitWhitespace<'a>,
    /// The leading keywords read so far, which choose the usage to show.
    form: String,
}

impl<'a> Words<'a> {
    fn statement(&mut self, verb: &str) -> Result<Statement<'a>, String> {
        Ok(match verb {
            "CREATE" => match self.noun(&["TOPIC", "PARTITION"])? {
                "TOPIC" => self.create_topic()?,
                _ => Statement::CreatePartition(self.topic()?),
            },
            "DELETE" => match self.noun(&["TOPIC", "PARTITION"])? {
                "TOPIC" => Statement::DeleteTopic(self.topic()?),
                _ => Statement::DeletePartition { topic: self.topic()?, index: self.index()? },
            },
            "CONNECT" => Statement::Connect(self.value("an address", address)?),
            "DISCONNECT" => Statement::Disconnect {
                broker: self.broker()?,
                force: self.keyword(&["FORCE"])?.is_some(),
            },
            "REMOVE" => {
                self.noun(&["OBSERVER"])?;
                let id = |word: &str| natural(word.strip_prefix(['o', 'O']).unwrap_or(word));
                Statement::RemoveObserver(self.value("an observer id", id)?)
            }
            "ELECT" => Statement::Elect {
                topic: self.topic()?,
                index: self.index()?,
                force: self.keyword(&["FORCE"])?.is_some(),
            },
            "BALANCE" => {
                let word = self.keyword(&["PLAN", "HISTORY", "PAUSE", "RESUME", "POLICY"])?;
                self.balance(word)?
            }
            "RESUME" | "POLICY" => {
                self.form = "BALANCE".into();
                self.balance(Some(verb))?
            }
            "MOVE" => {
                Statement::Move { topic: self.topic()?, index: self.index()?, order: self.order()? }
            }
            "MARK" => self.mark()?,
            "WATCH" => Statement::Watch(match self.keyword(&["FOR"])? {
                Some(_) => Some(self.value("a number of seconds", seconds)?),
                None => None,
            }),
            "LIST" => match self.rest.next() {
                // Alone, the word is a name.
                Some(word)
                    if word.eq_ignore_ascii_case("GROUP") && self.rest.by_ref().count() > 0 =>
                {
                    Statement::ListGroup(after_word(after_word(self.line)))
                }
                Some(id) if !id.eq_ignore_ascii_case("ALL") => Statement::List(id),
                _ => Statement::ListAll,
            },
            "HELP" => {
                // The whole table also answers HELP CREATE.
                self.rest.by_ref().for_each(drop);
                Statement::Help
            }
            _ => Statement::Exit,
        })
    }

    fn create_topic(&mut self) -> Result<Statement<'a>, String> {
        let name = self.topic()?;
        let (mut partitions, mut replicas) = (None, None);
        while let Some(option) = self.keyword(&["PARTITIONS", "REPLICAS"])? {
            let repeated = match option {
                "PARTITIONS" => {
                    partitions.replace(self.value("a number of partitions", natural)?).is_some()
                }
                _ => replicas.replace(self.value("a number of replicas", natural)?).is_some(),
            };
            if repeated {
                return Err(self.wrong(format!("{option} is given twice")));
            }
        }
        Ok(Statement::CreateTopic { name, partitions: partitions.unwrap_or(0), replicas })
    }

    fn balance(&mut self, word: Option<&str>) -> Result<Statement<'a>, String> {
        self.form.extend(word.map(|word| format!(" {word}")));
        Ok(Statement::Balance(match word {
            None => balance::Order::Trigger,
            Some("PLAN") => balance::Order::Plan,
            Some("HISTORY") => balance::Order::History,
            Some("PAUSE") => balance::Order::Pause,
            Some("RESUME") => balance::Order::Resume,
            Some(_) => balance::Order::Policy(self.value("a policy's name", Some)?),
        }))
    }

    fn order(&mut self) -> Result<moves::Order, String> {
        let word = self.expect(&["TO", "FROM", "LEADER", "BROKER", "CANCEL", "AUTO"])?;
        self.form = format!("MOVE topic n {word}");
        Ok(match word {
            "TO" => moves::Order::To(self.brokers()?),
            "FROM" => {
                let from = self.broker()?;
                self.expect(&["TO"])?;
                moves::Order::Replace { from, to: self.broker()? }
            }
            "LEADER" => moves::Order::Leader(self.broker()?),
            "BROKER" => {
                let broker = self.broker()?;
                self.expect(&["CORE"])?;
                moves::Order::Core(broker, CoreId(self.value("a core's number", natural)?))
            }
            "CANCEL" => moves::Order::Cancel,
            _ => moves::Order::Auto,
        })
    }

    fn mark(&mut self) -> Result<Statement<'a>, String> {
        self.noun(&["UNAVAILABLE"])?;
        let (topic, index) = (self.topic()?, self.index()?);
        let (mut broker, mut epoch) = (None, None);
        while let Some(option) = self.keyword(&["BROKER", "EPOCH"])? {
            let repeated = match option {
                "BROKER" => broker.replace(self.broker()?).is_some(),
                _ => epoch.replace(LeaderEpoch(self.value("a leader epoch", natural)?)).is_some(),
            };
            if repeated {
                return Err(self.wrong(format!("{option} is given twice")));
            }
        }
        Ok(Statement::Mark { topic, index, broker, epoch })
    }

    fn broker(&mut self) -> Result<BrokerId, String> {
        self.value("a broker id", natural).map(BrokerId)
    }

    /// The rest of the line, which may have spaces around its commas.
    fn brokers(&mut self) -> Result<Vec<BrokerId>, String> {
        let list = Vec::from_iter(self.rest.by_ref()).join(" ");
        let ids = list.split(',').map(|id| natural(id.trim()).map(BrokerId));
        ids.collect::<Option<_>>().ok_or_else(|| {
            self.wrong(match list.is_empty() {
                true => "expected a list of broker ids".into(),
                false => format!("{list:?} is not a list of broker ids"),
            })
        })
    }

    fn expect(&mut self, keywords: &[&'static str]) -> Result<&'static str, String> {
        self.keyword(keywords)?
            .ok_or_else(|| self.wrong(format!("expected {}", keywords.join(" or "))))
    }

    fn noun(&mut self, nouns: &[&'static str]) -> Result<&'static str, String> {
        let noun = self.expect(nouns)?;
        self.form = format!("{} {noun}", self.form);
        Ok(noun)
    }

    /// `None` at the end of the line.
    fn keyword(&mut self, keywords: &[&'static str]) -> Result<Option<&'static str>, String> {
        let Some(word) = self.rest.next() else { return Ok(None) };
        find(word, keywords).map(Some).ok_or_else(|| {
            match suggestion(word, keywords.iter().copied()) {
                Some(advice) => format!("unexpected {word:?}{advice}"),
                None => self.wrong(format!("unexpected {word:?}")),
            }
        })
    }

    fn topic(&mut self) -> Result<&'a str, String> {
        self.value("a topic name", Some)
    }

    fn index(&mut self) -> Result<i32, String> {
        self.value("a partition number", natural)
    }

    fn value<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, String> {
        let word = self.rest.next().ok_or_else(|| self.wrong(format!("expected {what}")))?;
        read(word).ok_or_else(|| self.wrong(format!("{word:?} is not {what}")))
    }

    fn wrong(&self, problem: String) -> String {
        format!("{problem}: use {}", usage(&self.form))
    }
}

fn after_word(text: &str) -> &str {
    text.trim_start().trim_start_matches(|letter: char| !letter.is_whitespace()).trim_start()
}

fn natural<T: FromStr>(word: &str) -> Option<T> {
    word.parse().ok().filter(|_| !word.starts_with('-'))
}

fn seconds(word: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(natural(word.strip_suffix('s').unwrap_or(word))?).ok()
}

fn address(word: &str) -> Option<Address> {
    let (host, port) = word.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None if host.contains(':') => return None,
        None => host,
    };
    Some(Address::new(host, natural(port)?)).filter(|address| !host.is_empty() && address.port != 0)
}
