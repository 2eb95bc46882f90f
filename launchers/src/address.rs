//! Which hosts may be reached: lists of host patterns, and the rule for private addresses.
//!
//! Invariant: the addresses that were checked are the ones connected to. A name is resolved once,
//! so it cannot pass the check with one address and connect with another.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use serde::Deserialize;
use url::{Host, Url};

/// Names, `*.suffix` patterns, addresses and networks, each with an optional `:port`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct HostList(Vec<Entry>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Entry {
    pattern: Pattern,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Pattern {
    Any,
    Name(String),
    /// Holds its leading dot.
    Suffix(String),
    /// IPv4 networks are held in their IPv6-mapped form.
    Network(Ipv6Addr, u32),
}

/// An entry that is no host pattern.
#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a host: write `example.com`, `*.example.com`, `10.0.0.5` or `10.0.0.0/8`, \
     with `:port` if you like, and no scheme or path"
)]
pub struct BadPattern(String);

/// Why an address may not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It is private and not listed.
    #[error("`{0}` is or resolves to a private address that `allow_hosts` does not list")]
    Private(String),
    /// The name has no address.
    #[error("`{0}` could not be resolved")]
    Unresolved(String),
}

impl HostList {
    /// Reads a list of patterns.
    pub fn parse(entries: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BadPattern> {
        let read = |text: &str| Entry::parse(text).ok_or_else(|| BadPattern(text.to_owned()));
        entries.into_iter().map(|text| read(text.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    /// Passes a URL whose host is public, or is listed by its address or its exact name.
    pub async fn check_url(&self, url: &Url) -> Result<(), Refusal> {
        let host = normalise(url.host_str().unwrap_or_default());
        self.resolve_trusting_names(&host, url.port_or_known_default()).await.map(drop)
    }

    /// Applies the rule of [`HostList::check_url`] when a client connects.
    ///
    /// A resolver sees no ports and no address literals, so check each URL as well.
    pub fn resolver(&self) -> Arc<dyn reqwest::dns::Resolve> {
        Arc::new(Resolver(self.clone()))
    }

    /// Whether an entry matches the [normalised](normalise) host. No port matches every port.
    pub(crate) fn lists(&self, host: &str, port: Option<u16>) -> bool {
        let address = host.parse().ok();
        self.patterns(port).any(|pattern| match pattern {
            Pattern::Any => true,
            Pattern::Name(name) => name == host,
            Pattern::Suffix(suffix) => address.is_none() && host.ends_with(suffix),
            Pattern::Network(..) => address.is_some_and(|address| pattern.contains(address)),
        })
    }

    /// Whether the host is listed by its exact name or address, and not through a wildcard.
    pub(crate) fn names(&self, host: &str, port: Option<u16>) -> bool {
        self.patterns(port).any(|pattern| {
            matches!(pattern, Pattern::Name(name) if name == host)
                || host.parse().is_ok_and(|address| pattern.contains(address))
        })
    }

    /// The host's addresses that are public or are themselves listed.
    pub(crate) async fn resolve(&self, host: &str, port: Option<u16>) -> Result<Vec<SocketAddr>, Refusal> {
        let mut addresses = look_up(host, port).await?;
        addresses.retain(|address| {
            !is_private(address.ip()) || self.patterns(port).any(|pattern| pattern.contains(address.ip()))
        });
        if addresses.is_empty() { Err(Refusal::Private(host.to_owned())) } else { Ok(addresses) }
    }

    async fn resolve_trusting_names(
        &self,
        host: &str,
        port: Option<u16>,
    ) -> Result<Vec<SocketAddr>, Refusal> {
        if self.names(host, port) { look_up(host, port).await } else { self.resolve(host, port).await }
    }

    fn patterns(&self, port: Option<u16>) -> impl Iterator<Item = &Pattern> {
        let fits = move |entry: &&Entry| entry.port.is_none() || port.is_none() || entry.port == port;
        self.0.iter().filter(fits).map(|entry| &entry.pattern)
    }
}

impl TryFrom<Vec<String>> for HostList {
    type Error = BadPattern;

    fn try_from(entries: Vec<String>) -> Result<Self, BadPattern> {
        Self::parse(entries)
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches('/');
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok()?))
            }
            _ => (text, None),
        };
        Some(Self { pattern: Pattern::parse(host)?, port })
    }
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let is_name = |name: &str| {
            name.split('.').all(|label| {
                !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            })
        };
        if text == "*" {
            return Some(Self::Any);
        }
        if let Some((address, bits)) = text.split_once('/') {
            let address: IpAddr = address.parse().ok()?;
            let bits = u32::from(bits.parse::<u8>().ok()?) + if address.is_ipv4() { 96 } else { 0 };
            return (bits <= 128).then_some(Self::Network(as_v6(address), bits));
        }
        if let Some(suffix) = text.strip_prefix("*.").map(normalise) {
            return is_name(&suffix).then(|| Self::Suffix(format!(".{suffix}")));
        }
        let host = normalise(text);
        match host.parse() {
            Ok(address) => Some(Self::Network(as_v6(address), 128)),
            Err(_) => is_name(&host).then_some(Self::Name(host)),
        }
    }

    fn contains(&self, address: IpAddr) -> bool {
        matches!(self, Self::Network(network, bits)
            if (network.to_bits() ^ as_v6(address).to_bits()).leading_zeros() >= *bits)
    }
}

struct Resolver(HostList);

impl reqwest::dns::Resolve for Resolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let list = self.0.clone();
        Box::pin(async move {
            let addresses = list.resolve_trusting_names(&normalise(name.as_str()), None).await?;
            Ok(Box::new(addresses.into_iter()) as reqwest::dns::Addrs)
        })
    }
}

/// One spelling per host: lower case, no brackets, no final dot, and addresses in their usual form.
pub(crate) fn normalise(host: &str) -> String {
    match Host::parse(host) {
        Ok(Host::Domain(name)) => name.strip_suffix('.').unwrap_or(&name).to_owned(),
        Ok(Host::Ipv4(address)) => address.to_string(),
        Ok(Host::Ipv6(address)) => address.to_canonical().to_string(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

/// Whether the [normalised](normalise) host is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether a URL's host is `localhost` or a loopback address.
pub fn is_loopback_url(url: &Url) -> bool {
    url.host_str().is_some_and(|host| is_loopback(host.trim_matches(['[', ']'])))
}

async fn look_up(host: &str, port: Option<u16>) -> Result<Vec<SocketAddr>, Refusal> {
    let found = tokio::net::lookup_host((host, port.unwrap_or(0))).await;
    let addresses: Vec<_> = found.into_iter().flatten().collect();
    if addresses.is_empty() { Err(Refusal::Unresolved(host.to_owned())) } else { Ok(addresses) }
}

fn as_v6(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    }
}

/// Whether an address is anything but one on the public internet.
fn is_private(address: IpAddr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into();
    match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_private()
                || address.is_link_local()
                || address.is_documentation()
                || matches!(
                    address.octets(),
                    [0 | 127 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
                )
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_private(embedded(high, low))
            }
            [0x2001, 0 | 0xdb8, ..] => true,
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_on_loopback_by_its_name_or_its_address() {
        let is_local = |url| is_loopback_url(&Url::parse(url).unwrap());
        assert!(["http://LOCALHOST:3000", "http://127.1.2.3", "http://[::1]/x"].into_iter().all(is_local));
        assert!(!["http://localhost.example", "http://10.0.0.1", "file:///x"].into_iter().any(is_local));
    }

    #[test]
    fn patterns_match_whole_labels_ports_and_networks() {
        let list =
            HostList::parse(["*.Example.com", "git.test:22", "10.0.0.0/8", "[::1]:80", "fd00::1"]).unwrap();
        for (host, port) in
            [("A.b.example.com.", 1), ("git.test", 22), ("10.9.9.9", 1), ("[::1]", 80), ("[fd00::1]", 1)]
        {
            assert!(list.lists(&normalise(host), Some(port)), "{host}");
        }
        for (host, port) in
            [("example.com", 1), ("badexample.com", 1), ("git.test", 23), ("11.0.0.1", 1), ("[::1]", 81)]
        {
            assert!(!list.lists(&normalise(host), Some(port)), "{host}");
        }
    }

    #[test]
    fn what_is_no_host_is_an_error() {
        for text in ["", "https://example.com", "example.com/path", "a*.com", "10.0.0.0/33", "a:b", "*."] {
            assert!(HostList::parse([text]).is_err(), "{text}");
        }
    }

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let private = |host| is_private(normalise(host).parse().unwrap());
        for host in [
            "0x7f.1",
            "2130706433",
            "0.0.0.0",
            "169.254.1.1",
            "100.64.0.1",
            "[::ffff:10.0.0.1]",
            "[64:ff9b::a00:1]",
            "[fe80::1]",
            "[::]",
        ] {
            assert!(private(host), "{host}");
        }
        assert!(!private("93.184.216.34") && !private("[2606:4700::1]"));
    }

    #[tokio::test]
    async fn a_name_does_not_hide_a_private_address() {
        let url = "http://localhost:9/".parse().unwrap();
        let list = |entry| HostList::parse([entry]).unwrap();
        assert!(matches!(list("*").check_url(&url).await, Err(Refusal::Private(_))));
        assert!(list("127.0.0.1:8").check_url(&url).await.is_err());
        assert!(list("127.0.0.1").check_url(&url).await.is_ok());
        assert!(list("localhost").check_url(&url).await.is_ok());
        assert!(list("localhost").resolve("localhost", Some(9)).await.is_err());
    }
}
