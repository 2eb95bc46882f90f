//! Reads `database_url`, as a URL or as keywords. The driver refuses libpq's TLS options, so they are taken out first.

use std::path::PathBuf;

use regex::{Captures, Regex};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use super::tls::Trust;
use crate::error::{Error, Result};

/// What libpq takes and the driver does not. Only these are named in an error, as a typo may be part of the password.
const UNSUPPORTED: [&str; 7] =
    ["sslcert", "sslkey", "sslpassword", "sslcrl", "gssencmode", "passfile", "service"];

pub(super) fn parse(text: &str) -> Result<(Config, Trust)> {
    let (mut mode, mut root, mut unsupported) = (None, None, None);
    let rest = without_options(text.trim(), |key, value| {
        match key {
            "sslmode" => mode = Some(value),
            "sslrootcert" => root = Some(value).filter(|root| !root.is_empty()),
            _ if UNSUPPORTED.contains(&key) => unsupported = Some(key.to_owned()),
            _ => return false,
        }
        true
    })?;
    // The parser's own message may quote the password.
    let mut config: Config = rest.parse().map_err(|_| Error::Address)?;
    if let Some(key) = unsupported {
        return Err(Error::AddressOption(format!("`{key}` is not supported; take it out")));
    }
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.ssl_mode(match mode.as_deref() {
        Some("disable") => SslMode::Disable,
        Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        None if root.is_some() => SslMode::Require,
        // A local server often offers a certificate that nobody could verify.
        None | Some("allow" | "prefer") if config.get_hosts().iter().all(is_local) => SslMode::Disable,
        None | Some("allow" | "prefer") => SslMode::Prefer,
        Some(_) => {
            let known = "`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full";
            return Err(Error::AddressOption(known.into()));
        }
    });
    let trust = match root.filter(|root| root != "system") {
        _ if config.get_ssl_mode() == SslMode::Disable => Trust::Nobody,
        Some(file) => {
            Trust::File { path: PathBuf::from(file), checks_name: mode.as_deref() == Some("verify-full") }
        }
        None => Trust::System,
    };
    Ok((config, trust))
}

/// Shows `take` each option with its decoded value, and leaves out those for which it says yes.
fn without_options(text: &str, mut take: impl FnMut(&str, String) -> bool) -> Result<String> {
    let pattern = |pattern| Regex::new(pattern).map_err(|_| Error::Address);
    if !["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
        let escape = pattern(r"\\(.)")?;
        let option = pattern(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)+))")?;
        let rest = option.replace_all(text, |found: &Captures| {
            let (whole, [key, value]) = found.extract();
            if take(key, escape.replace_all(value, "$1").into()) { String::new() } else { whole.to_owned() }
        });
        return Ok(rest.into());
    }
    // As for the driver, a password may hold a `?`.
    let (user, place) = text.split_at(text.find('@').unwrap_or(0));
    let Some((place, query)) = place.split_once('?') else { return Ok(text.into()) };
    let kept = query.split('&').filter(|option| {
        let (key, value) = option.split_once('=').unwrap_or_default();
        !take(key, percent_encoding::percent_decode_str(value).decode_utf8_lossy().into())
    });
    Ok(format!("{user}{place}?{}", Vec::from_iter(kept).join("&")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_options_mean_the_same_in_a_url_and_as_keywords() {
        let file = |checks_name| Trust::File { path: "/my ca.pem".into(), checks_name };
        for (text, mode, trust) in [
            ("postgres://db/app", SslMode::Prefer, Trust::System),
            ("postgres://localhost/app?sslmode=allow", SslMode::Disable, Trust::Nobody),
            ("postgres://db?sslmode=verify-ca&channel_binding=require", SslMode::Require, Trust::System),
            ("postgresql://db?sslmode=verify-full&sslrootcert=system", SslMode::Require, Trust::System),
            ("postgres://db?sslrootcert=%2Fmy%20ca.pem&sslmode=verify-full", SslMode::Require, file(true)),
            ("postgres://localhost?sslrootcert=/my%20ca.pem", SslMode::Require, file(false)),
            ("postgres://db?sslrootcert=gone.pem&sslmode=disable", SslMode::Disable, Trust::Nobody),
            ("host=db sslmode = verify-full sslrootcert='/my ca.pem'", SslMode::Require, file(true)),
            (r"sslrootcert=/my\ ca.pem sslmode=verify-ca host=db", SslMode::Require, file(false)),
        ] {
            let (config, found) = parse(text).unwrap();
            assert_eq!((config.get_ssl_mode(), found), (mode, trust), "{text}");
        }
    }

    #[test]
    fn a_password_is_never_read_as_an_option() {
        for (text, password) in [
            ("postgres://me:a?sslmode=disable&b@db/app?sslmode=require", "a?sslmode=disable&b"),
            (r"host=db sslmode=require password='it\'s sslmode=disable'", "it's sslmode=disable"),
        ] {
            let (config, _) = parse(text).unwrap();
            assert_eq!(config.get_password(), Some(password.as_bytes()));
            assert_eq!(config.get_ssl_mode(), SslMode::Require);
        }
    }

    #[test]
    fn a_wrong_option_is_named_without_its_value() {
        for key in ["sslmode", "sslpassword"] {
            let error = parse(&format!("postgres://db?{key}=sesame")).unwrap_err().to_string();
            assert!(error.contains(key) && !error.contains("sesame"), "{error}");
        }
    }
}
