//! The operator's part: registries, hosts and toolchains, as tables of the gateway's config.
//!
//! Invariant: an address loses its user, password and query when it comes in, so none is ever printed.

use std::{collections::BTreeSet, fmt};

use url::{Position, Url};

const MOST_REGISTRIES: usize = 64;

#[derive(Default)]
pub(super) struct OperatorPart {
    registries: Vec<Registry>,
    setup_hosts: BTreeSet<String>,
    pub(super) read_paths: Vec<String>,
}

pub(super) struct Registry {
    name: String,
    url: Url,
    default_for: Vec<&'static str>,
    pub(super) needs_login: bool,
}

impl OperatorPart {
    /// Adds a registry, unless one that is there covers its address.
    pub(super) fn add(&mut self, family: &'static str, url: &Url) {
        let covers = |known: &Registry| bare(url).as_str().starts_with(known.url.as_str());
        match self.registries.iter_mut().find(|known| covers(known)) {
            Some(known) => known.needs_login |= has_login(url),
            None => _ = self.entry(family, url),
        }
    }

    /// Adds the registry that the host uses in place of this family's usual one.
    pub(super) fn add_mirror(&mut self, family: &'static str, url: &Url) {
        let is_first = !self.has_mirror(family);
        if let Some(registry) = self.entry(family, url).filter(|_| is_first) {
            registry.default_for.push(family);
        }
    }

    pub(super) fn has_mirror(&self, family: &str) -> bool {
        self.registries.iter().any(|registry| registry.default_for.contains(&family))
    }

    /// Whether a file at this address can be fetched already.
    pub(super) fn covers(&self, url: &Url) -> bool {
        self.registries.iter().any(|known| bare(url).as_str().starts_with(known.url.as_str()))
    }

    /// The registry with just this address, which is added if need be.
    pub(super) fn entry(&mut self, family: &'static str, url: &Url) -> Option<&mut Registry> {
        let address = bare(url);
        if !self.registries.iter().any(|known| known.url == address)
            && self.registries.len() < MOST_REGISTRIES
        {
            let numbered = (2..).map(|number| format!("{family}-{number}"));
            let mut names = [family.to_owned()].into_iter().chain(numbered);
            let name = names.find(|name| self.registries.iter().all(|known| known.name != *name))?;
            self.registries.push(Registry {
                name,
                url: address.clone(),
                default_for: Vec::new(),
                needs_login: false,
            });
        }
        let registry = self.registries.iter_mut().find(|known| known.url == address)?;
        registry.needs_login |= has_login(url);
        Some(registry)
    }

    /// Adds a host that is no registry, such as that of a dependency in git.
    pub(super) fn add_host(&mut self, url: &Url) {
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        if let Some(host) = url.host_str().filter(|_| self.setup_hosts.len() < MOST_REGISTRIES) {
            self.setup_hosts.insert(format!("{host}{port}"));
        }
    }
}

impl fmt::Display for OperatorPart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "# For the gateway's config.")?;
        if !self.setup_hosts.is_empty() || !self.read_paths.is_empty() {
            writeln!(out, "\n[environments]")?;
        }
        let hosts = Vec::from_iter(self.setup_hosts.iter().cloned());
        for (key, values) in [("setup_hosts", &hosts), ("read_paths", &self.read_paths)] {
            if !values.is_empty() {
                writeln!(out, "{key} = {}", toml::Value::from(values.clone()))?;
            }
        }
        for Registry { name, url, default_for, needs_login } in &self.registries {
            writeln!(out, "\n[registries.{name}]\nurl = {}", toml::Value::from(url.as_str()))?;
            if !default_for.is_empty() {
                writeln!(out, "default_for = {}", toml::Value::from(default_for.clone()))?;
            }
            if *needs_login {
                let variable = name.to_ascii_uppercase().replace('-', "_");
                writeln!(
                    out,
                    "# It needs a login: this, or `username` and `password`.\n# token = {{ env = \"{variable}_TOKEN\" }}"
                )?;
            }
        }
        Ok(())
    }
}

/// An HTTP address in a tool's setting, with a final slash.
pub(super) fn address(text: &str) -> Option<Url> {
    let mut url = Url::parse(text.trim().trim_matches(['"', '\'']).trim_start_matches("sparse+")).ok()?;
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    // A password with a `/`, `?` or `#` in it ends the host early. Its `@` then comes before a host's name.
    let is_torn = url[Position::BeforePath..].split('@').skip(1).any(|rest| {
        let word = rest.split(['/', '?', '#']).next().unwrap_or_default();
        !url.path().contains(".git@") && word.contains(['.', ':']) && word.starts_with(char::is_alphanumeric)
    });
    let is_plain =
        url.host_str()?.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._[]:".contains(letter));
    (matches!(url.scheme(), "http" | "https") && is_plain && !is_torn).then_some(url)
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn bare(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url
}
