//! A small HTTP client, and a strict reader of what /metrics gives.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::process::{PATIENCE, Process, until};

#[derive(Debug)]
pub(crate) struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// The address of a program's HTTP server, once it is ready.
#[track_caller]
pub(crate) fn url_of(process: &mut Process) -> String {
    process.line_after("Watch it at ")
}

pub(crate) fn connect(url: &str) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(url.split_once("://").unwrap().1)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

pub(crate) fn get(url: &str, path: &str, headers: &[&str]) -> Response {
    get_over(connect(url).unwrap(), path, headers).unwrap()
}

pub(crate) fn get_over(
    mut stream: impl Read + Write,
    path: &str,
    headers: &[&str],
) -> std::io::Result<Response> {
    let lines: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
    let request = format!("GET {path} HTTP/1.0\r\n{lines}\r\n");
    stream.write_all(request.as_bytes())?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let (head, body) = text.split_once("\r\n\r\n").ok_or(std::io::ErrorKind::InvalidData)?;
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    Ok(Response {
        status: head.split(' ').nth(1).unwrap().parse().unwrap(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect(),
        body: body.into(),
    })
}

type Labels = BTreeMap<String, String>;

/// Samples by name and labels.
#[derive(Debug)]
pub(crate) struct Metrics(pub BTreeMap<(String, Labels), f64>);

/// Reads `key="value",...}`, and leaves what follows.
fn read_labels(characters: &mut std::str::Chars<'_>) -> Labels {
    let mut labels = Labels::new();
    loop {
        let key: String = characters.take_while(|it| *it != '=').collect();
        assert_eq!(characters.next(), Some('"'));
        let mut value = String::new();
        loop {
            value.push(match characters.next().unwrap() {
                '"' => break,
                '\\' => match characters.next().unwrap() {
                    'n' => '\n',
                    plain @ ('\\' | '"') => plain,
                    other => panic!("\\{other} is no escape"),
                },
                plain => plain,
            });
        }
        assert!(labels.insert(key, value).is_none());
        match characters.next() {
            Some(',') => {}
            Some('}') => return labels,
            other => panic!("{other:?} follows a label"),
        }
    }
}

impl Metrics {
    /// Panics at anything that is not OpenMetrics, at a repeated series, and at a control character.
    pub(crate) fn parse(text: &str) -> Self {
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'));
        let (mut samples, mut families) = (BTreeMap::new(), BTreeSet::new());
        let mut names = Vec::new();
        for line in text.strip_suffix("# EOF\n").unwrap().lines() {
            if let Some((family, kind)) =
                line.strip_prefix("# TYPE ").and_then(|it| it.split_once(' '))
            {
                assert!(families.insert(family), "{family} is there twice");
                let endings: &[&str] = match kind {
                    "gauge" => &[""],
                    "counter" => &["_total"],
                    "histogram" => &["_bucket", "_count", "_sum"],
                    _ => panic!("{line}"),
                };
                names = endings.iter().map(|ending| format!("{family}{ending}")).collect();
            } else if !line.starts_with("# HELP ") {
                let (name, rest) = line.split_at(line.find(['{', ' ']).unwrap());
                assert!(names.iter().any(|it| it == name), "{line} is outside its family");
                let mut rest = rest.chars();
                let labels =
                    if rest.next() == Some('{') { read_labels(&mut rest) } else { Labels::new() };
                let value = rest.as_str().trim_start().parse().unwrap();
                assert!(samples.insert((name.to_owned(), labels), value).is_none(), "{line} again");
            }
        }
        Self(samples)
    }

    #[track_caller]
    pub(crate) fn scrape(url: &str, headers: &[&str]) -> Self {
        // On a busy machine a core may miss a scrape's deadline.
        until("every core answers a scrape", || {
            let response = get(url, "/metrics", headers);
            assert_eq!(response.status, 200, "{response:?}");
            Some(Self::parse(&response.body)).filter(|it| it.sum("core_stuck", &[]) == 0.0)
        })
    }

    /// The samples of `millrace_NAME` that have all these labels.
    pub(crate) fn values(&self, name: &str, wanted: &[(&str, &str)]) -> Vec<f64> {
        let found = self.0.iter().filter(|((known, labels), _)| {
            known.strip_prefix("millrace_") == Some(name)
                && wanted.iter().all(|(key, value)| labels.get(*key).is_some_and(|it| it == value))
        });
        found.map(|(_, value)| *value).collect()
    }

    pub(crate) fn sum(&self, name: &str, wanted: &[(&str, &str)]) -> f64 {
        self.values(name, wanted).into_iter().sum()
    }
}
