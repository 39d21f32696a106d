//! The broker's flags for listeners, TLS and logins.

use std::path::PathBuf;
use std::time::Duration;

use millrace_broker::{Access, Administrator, ExtraListener, Security};
use millrace_metadata::MAIN_LISTENER;
use millrace_metadata::limits::{LISTENER_NAME_LENGTH, LISTENERS};
use millrace_security::Secret;
use millrace_security::tls::Identity;

use crate::values;

const PASSWORD_VARIABLE: &str = "MILLRACE_ADMIN_PASSWORD";

#[derive(Debug, clap::Args)]
pub struct AccessFlags {
    /// What the main listener asks of clients: plaintext, ssl, mtls, sasl_plaintext or sasl_ssl
    #[arg(long, value_name = "KIND", default_value = "plaintext")]
    security: Security,
    /// More listeners, each as NAME=SECURITY://HOST:PORT[/ADVERTISED_HOST[:PORT]]
    #[arg(long, value_name = "LISTENER,...", value_parser = listener_list)]
    listeners: Option<ListenerList>,
    /// The certificate that clients are shown, and its chain, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM and not encrypted
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The authorities that sign the certificates of clients on mtls listeners, in PEM
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// The first administrator, who is given every right: a user's name, or a certificate's subject
    #[arg(long, value_name = "NAME", value_parser = user_name)]
    admin: Option<String>,
    /// Its password, stored only if it has none [default: MILLRACE_ADMIN_PASSWORD]
    #[arg(long, value_name = "FILE")]
    admin_password_file: Option<PathBuf>,
    /// Listen beyond loopback even on ports that have no authentication
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_value = "false", default_missing_value = "true")]
    allow_unauthenticated: bool,
    /// A connection that has not finished its TLS handshake and its login by then is closed
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::duration)]
    login_timeout: Duration,
    /// How soon a SASL client must log in again [default: never]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    max_session: Option<Duration>,
}

impl AccessFlags {
    /// It reads the administrator's password. A flag that would have no effect is an error, since
    /// whoever gave it takes the broker for safer than it is.
    pub fn settings(&self) -> Result<Access, String> {
        let identity = match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(chain), Some(key)) => Some(Identity { chain, key }),
            (None, None) => None,
            _ => return Err("give both --tls-cert and --tls-key, which may be one file".into()),
        };
        let access = Access {
            security: self.security,
            listeners: self.listeners.clone().map_or(Vec::new(), |list| list.0),
            identity,
            client_authority: self.tls_client_ca.clone(),
            admin: self.administrator()?,
            allow_unauthenticated: self.allow_unauthenticated,
            login_timeout: self.login_timeout,
            max_session: self.max_session,
        };
        let require = |flag, is_given, is_used: fn(Security) -> bool, kinds| {
            if is_given && !access.any(is_used) {
                return Err(format!(
                    "{flag} has no effect on any listener: give --security {kinds}"
                ));
            }
            Ok(())
        };
        let (is_mutual, with_sasl) = (|it| it == Security::Mtls, "sasl_ssl or sasl_plaintext");
        require(
            "--tls-cert",
            access.identity.is_some(),
            Security::has_tls,
            "sasl_ssl, mtls or ssl",
        )?;
        require("--tls-client-ca", access.client_authority.is_some(), is_mutual, "mtls")?;
        require("--admin", access.admin.is_some(), Security::authenticates, "sasl_ssl or mtls")?;
        require("--max-session", access.max_session.is_some(), Security::has_sasl, with_sasl)?;
        Ok(access)
    }

    fn administrator(&self) -> Result<Option<Administrator>, String> {
        let file = self.admin_password_file.as_deref();
        let Some(name) = self.admin.clone() else {
            return file
                .map_or(Ok(None), |_| Err("--admin-password-file needs --admin NAME".into()));
        };
        let password = Secret::load(file, PASSWORD_VARIABLE)
            .map_err(|error| format!("{error}; check --admin-password-file"))?;
        Ok(Some(Administrator { name, password }))
    }
}

fn user_name(text: &str) -> Result<String, &'static str> {
    match text.strip_prefix("User:").unwrap_or(text) {
        "" => Err("expected a user's name"),
        "*" | "ANONYMOUS" => Err("that would give every right to others too; name one user"),
        name => Ok(name.into()),
    }
}

#[derive(Clone, Debug)]
struct ListenerList(Vec<ExtraListener>);

fn listener_list(text: &str) -> Result<ListenerList, String> {
    let mut listeners: Vec<ExtraListener> = Vec::new();
    for item in text.split(',').filter(|item| !item.trim().is_empty()) {
        let new = listener(item)?;
        if listeners.iter().any(|known| known.name.eq_ignore_ascii_case(&new.name)) {
            return Err(format!("two listeners are called {}", new.name));
        }
        listeners.push(new);
    }
    if listeners.len() > LISTENERS {
        return Err(format!("expected at most {LISTENERS} listeners"));
    }
    Ok(ListenerList(listeners))
}

fn listener(text: &str) -> Result<ExtraListener, String> {
    let parts = text.split_once('=').and_then(|(name, url)| Some((name, url.split_once("://")?)));
    let (name, (security, place)) = parts.ok_or(
        "expected NAME=SECURITY://HOST:PORT[/ADVERTISED_HOST[:PORT]], such as \
         outside=sasl_ssl://0.0.0.0:9093/kafka.example.com",
    )?;
    let name = name.trim();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if !(1..=LISTENER_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_plain) {
        return Err(format!(
            "expected a name of 1 to {LISTENER_NAME_LENGTH} letters, digits, hyphens or underscores"
        ));
    }
    if name.eq_ignore_ascii_case(MAIN_LISTENER) {
        return Err(format!("{MAIN_LISTENER} is the listener of --host, --port and --security"));
    }
    let named = |error: &str| format!("listener {name}: {error}");
    let (bound, advertise) = place.split_once('/').unwrap_or((place, ""));
    let Ok((host, Some(port))) = values::listen_address(bound) else {
        return Err(named("expected HOST:PORT after ://"));
    };
    let advertise = (!advertise.trim().is_empty()).then(|| values::address(advertise));
    Ok(ExtraListener {
        name: name.into(),
        security: security.parse().map_err(named)?,
        host,
        port,
        advertise: advertise.transpose().map_err(|error| named(&error))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listeners() {
        let text =
            "out=SASL-SSL://0.0.0.0:9093/k.example, in=plaintext://[::1]:0/[::1]:7,x=ssl://h:1";
        let shown = listener_list(text).unwrap().0.into_iter().map(|it| {
            let advertised = it.advertise.map_or("-".into(), |address| address.to_string());
            format!("{} {} {} {} {advertised}", it.name, it.security, it.host, it.port)
        });
        assert_eq!(
            Vec::from_iter(shown),
            ["out sasl_ssl 0.0.0.0 9093 k.example:0", "in plaintext ::1 0 [::1]:7", "x ssl h 1 -"]
        );
        for (bad, cure) in [
            ("SSL://h:1", "NAME=SECURITY"),
            ("a=tls://h:1", "sasl_ssl"),
            ("a=ssl://h", "HOST:PORT"),
            ("a=ssl://h:1/0.0.0.0", "wildcard"),
            ("a b=ssl://h:1", "letters"),
            ("Main=ssl://h:1", "--security"),
            ("a=ssl://h:1,A=ssl://h:2", "two listeners"),
        ] {
            assert!(listener_list(bad).unwrap_err().contains(cure), "{bad}");
        }
    }
}
