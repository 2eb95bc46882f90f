//! The kinds of value in a config, each read as people write it.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use hopgate_launchers::address::is_loopback_url;
use secrecy::SecretString;
use serde::{
    Deserialize, Deserializer,
    de::{
        self, DeserializeOwned, Error, IntoDeserializer,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use url::Url;

use super::source::{ConfigError, Source};
use crate::text_file::read_text;

const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Text, or a number that stands for it.
#[expect(clippy::wildcard_enum_match_arm, reason = "every other kind of TOML value is refused")]
fn text<'de, D: Deserializer<'de>>(deserializer: D, expected: &str) -> Result<String, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => Ok(text.trim().to_owned()),
        toml::Value::Integer(number) => Ok(number.to_string()),
        other => Err(Error::custom(format!("expected {expected}, found a {}", other.type_str()))),
    }
}

/// A value with its place in the file. It wraps TOML's own so that it can have a schema.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub(crate) struct Spanned<T>(toml::Spanned<T>);

impl<T> Spanned<T> {
    pub(super) fn new(span: std::ops::Range<usize>, value: T) -> Self {
        Self(toml::Spanned::new(span, value))
    }

    pub(super) fn span(&self) -> std::ops::Range<usize> {
        self.0.span()
    }

    pub(super) fn get_ref(&self) -> &T {
        self.0.get_ref()
    }

    pub(super) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    pub(super) fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: fmt::Display> fmt::Display for Spanned<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.get_ref().fmt(formatter)
    }
}

/// A typed name as it is compared: in lower case, with no `@` or space around it.
pub(crate) fn normalize_name(typed: &str) -> String {
    typed.trim().trim_start_matches('@').to_ascii_lowercase()
}

/// The name of an agent, a client, a launcher or a skill. Names are compared in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(pub(crate) String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = normalize_name(&text);
        let plain = |letter: char| letter.is_ascii_alphanumeric();
        let inner = name.chars().all(|letter| plain(letter) || "-_.".contains(letter));
        if !(inner && name.starts_with(plain) && name.ends_with(plain) && name.len() <= 64) {
            return Err(format!(
                "`{text:.80}` cannot be a name: use up to 64 letters and digits, with `-`, `_` or `.` between them"
            ));
        }
        Ok(Self(name))
    }
}

/// One of an enum's words, in any letter case.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Word<T>(pub(crate) T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Whatever else was written, the error then lists the words.
        #[expect(clippy::wildcard_enum_match_arm, reason = "no other kind of TOML value is a word")]
        let word = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(word) => word.trim().to_lowercase(),
            toml::Value::Boolean(flag) => flag.to_string(),
            other => other.type_str().to_owned(),
        };
        T::deserialize(word.into_deserializer()).map(Self)
    }
}

/// A list. A single string is a list of one.
#[derive(Debug, Clone)]
pub(crate) struct List<T>(pub(crate) Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);
        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a list of strings")
            }

            fn visit_str<E: Error>(self, only: &str) -> Result<Vec<T>, E> {
                T::deserialize(only.into_deserializer()).map(|only| vec![only])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }
        deserializer.deserialize_any(Visitor(std::marker::PhantomData)).map(Self)
    }
}

/// A length of time, such as `"20m"`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Time(pub(crate) Duration);

impl Time {
    /// `None` for `"0"`, which switches a limit off.
    pub(crate) fn limit(self) -> Option<Duration> {
        Some(self.0).filter(|time| !time.is_zero())
    }

    /// The same, for a limit that needs a number.
    pub(crate) fn or_longest(self) -> Duration {
        self.limit().unwrap_or(LONGEST_TIME)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a time with its unit, such as `30s`, `20m`, `1h` or `7d`";
        let text = text(deserializer, expected)?;
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(time) if time <= LONGEST_TIME => Ok(Self(time)),
            Ok(_) => Err(Error::custom("a time can be 100 years at most")),
            Err(_) => Err(Error::custom(format!("expected {expected}, found `{text:.40}`"))),
        }
    }
}

/// A number of bytes, such as `"16MiB"`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "SizeLimit")]
pub(crate) struct Size(pub(crate) u64);

impl Size {
    pub(crate) fn in_memory(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl TryFrom<SizeLimit> for Size {
    type Error = &'static str;

    fn try_from(SizeLimit(size): SizeLimit) -> Result<Self, Self::Error> {
        size.map(Self).ok_or("this limit cannot be switched off; give a size above zero")
    }
}

/// An amount of US dollars.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Dollars(pub(crate) f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount.is_finite() && amount >= 0.0 {
            Ok(Self(amount))
        } else {
            Err("expected an amount of dollars, from 0")
        }
    }
}

/// A size, or `"0"` for no limit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SizeLimit(pub(crate) Option<u64>);

impl<'de> Deserialize<'de> for SizeLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a size, such as `16MiB`";
        let text = text(deserializer, expected)?;
        let size = text.parse::<bytesize::ByteSize>().ok();
        size.map(|size| Self(Some(size.0).filter(|size| *size > 0)))
            .ok_or_else(|| Error::custom(format!("expected {expected}, found `{text:.40}`")))
    }
}

/// Where to listen: `host:port`, or a port alone for loopback.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Listen(pub(crate) SocketAddr);

impl std::str::FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim_start_matches("http://").trim_end_matches('/');
        let found = match bare.parse::<u16>() {
            Ok(port) => Some(SocketAddr::from(([127, 0, 0, 1], port))),
            Err(_) => bare.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)),
        };
        found.map(Self).ok_or_else(|| {
            format!("expected an address and a port, such as `127.0.0.1:8700`, found `{text:.80}`")
        })
    }
}

impl<'de> Deserialize<'de> for Listen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text(deserializer, "an address and a port")?.parse().map_err(Error::custom)
    }
}

/// An HTTP or HTTPS address.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address(pub(crate) Url);

impl Address {
    /// The address without a final slash, ready for a path.
    pub(crate) fn base(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// Whether others on the network can read what is sent there.
    pub(crate) fn is_exposed(&self) -> bool {
        self.0.scheme() == "http" && !self.is_loopback()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        is_loopback_url(&self.0)
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected an address that starts with `https://` or `http://`")?;
        if url.password().is_some() || !url.username().is_empty() {
            return Err(
                "an address cannot hold a user or a password; use this table's key for a secret, or for a \
                 collector OTEL_EXPORTER_OTLP_HEADERS",
            );
        }
        Ok(Self(url))
    }
}

/// A secret, or where to find it. It is looked up only by the commands that need it.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Secret(Spanned<SecretSource>);

#[derive(Debug)]
enum SecretSource {
    Inline(SecretString),
    Env(String),
    File(PathBuf),
}

impl Secret {
    pub(super) fn file(&self) -> Option<&PathBuf> {
        if let SecretSource::File(path) = self.0.get_ref() { Some(path) } else { None }
    }

    pub(super) fn span(&self) -> std::ops::Range<usize> {
        self.0.span()
    }

    pub(super) fn read(&self, source: &Source) -> Result<SecretString, ConfigError> {
        self.read_if(source, |text| !text.contains(char::is_control))
    }

    /// For a key in PEM form.
    pub(super) fn read_lines(&self, source: &Source) -> Result<SecretString, ConfigError> {
        self.read_if(source, |_| true)
    }

    fn read_if(&self, source: &Source, has_form: fn(&str) -> bool) -> Result<SecretString, ConfigError> {
        let error = |message: String| source.error(self.0.span(), message);
        let (text, origin) = match self.0.get_ref() {
            SecretSource::Inline(text) => {
                (secrecy::ExposeSecret::expose_secret(text).to_owned(), "the secret".to_owned())
            }
            SecretSource::Env(name) => {
                // People paste the secret itself where its variable's name belongs.
                let is_a_name = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
                    && (name.len() < 24 || *name == name.to_uppercase());
                let origin = format!("the environment variable `{}`", if is_a_name { name } else { "…" });
                (std::env::var(name).map_err(|_| error(format!("{origin} is not set")))?, origin)
            }
            SecretSource::File(path) => {
                let path = source.path(path);
                let origin = format!("the file {}", path.display());
                (read_text(&path).map_err(|cause| error(format!("cannot read {origin}: {cause}")))?, origin)
            }
        };
        match text.trim() {
            "" => Err(error(format!("{origin} is empty"))),
            text if !has_form(text) => Err(error(format!("{origin} must be a single line"))),
            text => Ok(text.into()),
        }
    }
}

impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Place {
            env: Option<String>,
            file: Option<PathBuf>,
        }
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = SecretSource;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a secret: a string, or a table with `env` or `file`")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<SecretSource, E> {
                let name = text.strip_prefix('$').unwrap_or_default().trim_matches(['{', '}']);
                if name.contains('_')
                    && name.chars().all(|letter| matches!(letter, 'A'..='Z' | '0'..='9' | '_'))
                {
                    return Err(Error::custom(
                        "a `$` is not expanded; write the variable as { env = 'NAME' }",
                    ));
                }
                Ok(SecretSource::Inline(text.into()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<SecretSource, A::Error> {
                match Place::deserialize(MapAccessDeserializer::new(table))? {
                    Place { env: Some(name), file: None } => {
                        Ok(SecretSource::Env(name.trim_start_matches('$').to_owned()))
                    }
                    Place { env: None, file: Some(path) } => Ok(SecretSource::File(path)),
                    _ => Err(Error::custom("a secret takes either `env` or `file`")),
                }
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}
