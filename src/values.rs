//! Parsers for the values of settings. Each error says what was expected.

use std::net::Ipv6Addr;
use std::ops::RangeInclusive;
use std::time::Duration;

use millrace_metadata::Address;

/// The first observer's.
pub const OBSERVER_PORT: u16 = 5555;

/// More executors than this are a slip of the finger.
const MAX_CORES: usize = 1024;

/// A whole number within `range`.
pub fn number<T: TryFrom<i64>>(
    range: RangeInclusive<i64>,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| {
            format!("expected a whole number from {} to {}", range.start(), range.end())
        })
    }
}

/// CPU numbers and ranges, such as `0,2-3`. A CPU may repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuList(pub Vec<usize>);

pub fn cpu_list(text: &str) -> Result<CpuList, String> {
    let mut cpus = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
            (Ok(first), Ok(last)) if first <= last => {
                cpus.extend((first..=last).take(MAX_CORES + 1))
            }
            _ => return Err("expected a list of CPUs such as 0,2-3".into()),
        }
        if cpus.len() > MAX_CORES {
            return Err(format!("expected at most {MAX_CORES} CPUs"));
        }
    }
    Ok(CpuList(cpus))
}

/// A number and the unit after it, in lower case.
fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    Some((
        number.trim().parse().ok().filter(|number| (0.0..1e18).contains(number))?,
        unit.to_lowercase(),
    ))
}

/// Bytes, such as `512MiB`, `2G` or `1.5 GB`. A lone letter is a power of 1,024, as for Java and Docker.
pub fn size(text: &str) -> Result<usize, String> {
    let bytes = quantity(text).and_then(|(number, unit)| {
        let (prefix, suffix) =
            if matches!(unit.as_str(), "" | "b") { ("", "") } else { unit.split_at_checked(1)? };
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
        let base: f64 = match suffix {
            "" | "i" | "ib" => 1024.0,
            "b" => 1000.0,
            _ => return None,
        };
        Some(number * base.powi(power as i32)).filter(|bytes| *bytes < 1e15)
    });
    bytes.map(|bytes| bytes as usize).ok_or_else(|| "expected a size such as 512MiB or 2GiB".into())
}

/// A time with its unit, such as `500ms`, `30s`, `10m` or `1h`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = quantity(text).and_then(|(number, unit)| match unit.as_str() {
        "ms" => Some(number / 1000.0),
        "s" | "sec" => Some(number),
        "m" | "min" => Some(number * 60.0),
        "h" => Some(number * 3600.0),
        _ => None,
    });
    let seconds = seconds.filter(|seconds| (0.001..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "expected a time such as 30s or 10m".into())
}

/// A host name, or an IP address with or without brackets.
pub fn host(text: &str) -> Result<String, String> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    if bare.parse::<Ipv6Addr>().is_ok()
        || ((1..=255).contains(&text.len()) && text.chars().all(is_name))
    {
        return Ok(bare.into());
    }
    Err("expected a host name or an IP address, without a port".into())
}

/// `HOST` or `HOST:PORT` that others can call. Without a port, the port is 0.
pub fn address(text: &str) -> Result<Address, String> {
    let address = host(text).map(|host| Address::new(host, 0)).ok().or_else(|| {
        let (name, port) = text.trim().rsplit_once(':')?;
        Some(Address::new(host(name).ok()?, port.parse().ok().filter(|port| *port > 0)?))
    });
    match address {
        Some(address) if matches!(address.host.as_str(), "0.0.0.0" | "::") => {
            Err("expected an address that others can call, not the wildcard".into())
        }
        address => address.ok_or_else(|| "expected HOST or HOST:PORT".into()),
    }
}

/// `HOST` or `HOST:PORT` to listen on, which may be the wildcard. Port 0 takes any free one.
pub fn listen_address(text: &str) -> Result<(String, Option<u16>), String> {
    let with_port = || {
        let (name, port) = text.trim().rsplit_once(':')?;
        Some((host(name).ok()?, Some(port.parse().ok()?)))
    };
    let address = host(text).ok().map(|host| (host, None)).or_else(with_port);
    address.ok_or_else(|| "expected HOST or HOST:PORT".into())
}

/// Observers' addresses, separated by commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObserverList(pub Vec<Address>);

pub fn observer_list(text: &str) -> Result<ObserverList, String> {
    text.split(',').map(observer).collect::<Result<_, _>>().map(ObserverList)
}

/// `HOST:PORT`, or `HOST` for the first observer's port.
pub fn observer(text: &str) -> Result<Address, String> {
    if text.trim().parse::<u16>().is_ok() {
        return Err(format!("expected HOST:PORT, such as localhost:{}", text.trim()));
    }
    let Address { host, port } = address(text)?;
    Ok(Address::new(host, if port == 0 { OBSERVER_PORT } else { port }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        assert_eq!(cpu_list("0, 2-3,0"), Ok(CpuList(vec![0, 2, 3, 0])));
        for bad in ["", "3-1", "0,,1", "-1", "a", "0-99999999999", "1-2-3"] {
            assert!(cpu_list(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes() {
        let good = ["4096", "4096B", "4k", "64MiB", "64 m", "2Gi", "1.5GiB", "1GB"]
            .map(|t| size(t).unwrap());
        assert_eq!(good, [4096, 4096, 4096, 64 << 20, 64 << 20, 2 << 30, 3 << 29, 1_000_000_000]);
        for bad in ["", "GiB", "-1G", "1,5G", "1X", "1e99", "1 GiBs", "1é"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations() {
        let good = ["250ms", "30 s", "10m", "1.5h"].map(|text| duration(text).unwrap().as_millis());
        assert_eq!(good, [250, 30_000, 600_000, 5_400_000]);
        assert!(["30", "0s", "-1s", "soon"].iter().all(|bad| duration(bad).is_err()));
    }

    #[test]
    fn observers() {
        let expected = vec![Address::new("a", 5555), Address::new("::1", 7)];
        assert_eq!(observer_list("a, [::1]:7"), Ok(ObserverList(expected)));
        assert!(["", "5555", "a,,b", "0.0.0.0:5555"].iter().all(|bad| observer_list(bad).is_err()));
    }

    #[test]
    fn addresses() {
        let good =
            ["a.example:1", "a.example", "[::1]:9", "::1"].map(|t| address(t).unwrap().to_string());
        assert_eq!(good, ["a.example:1", "a.example:0", "[::1]:9", "[::1]:0"]);
        for bad in ["", ":9", "a:", "a:0", "a:70000", "PLAINTEXT://a:9", "a b:9", "0.0.0.0:9"] {
            assert!(address(bad).is_err(), "{bad}");
        }
    }
}
