//! An image's name, and the operator's patterns for the names that may be pulled.

use std::{fmt, path::Path};

use globset::{Glob, GlobMatcher};
use oci_client::Reference;
use url::Url;

use super::{ImageError, error::Problem};
use crate::address;

const LONGEST: usize = 600;

/// The name of an image that the operator allows.
#[derive(Debug, Clone)]
pub struct Name(pub(super) Reference);

impl Name {
    /// Reads `[HOST/]PATH[:TAG][@DIGEST]`, and refuses a name that matches none of the patterns.
    pub fn allowed(text: &str, patterns: &[String]) -> Result<Self, ImageError> {
        let text = text.trim();
        let refuse = |problem| ImageError::new(text, problem);
        if text.len() > LONGEST || !text.is_ascii() {
            return Err(refuse(Problem::BadName("too long, or not ASCII".into())));
        }
        let name = text.parse().map(Self).map_err(|error| refuse(Problem::BadName(error.to_string())))?;
        let mut patterns = patterns.iter().filter_map(|pattern| Pattern::parse(pattern).ok());
        if patterns.any(|pattern| pattern.matches(&name.0)) {
            Ok(name)
        } else {
            Err(refuse(Problem::NotAllowed))
        }
    }

    /// Whether this is its registry's address, with no path or with the start of its own.
    pub(super) fn is_below(&self, url: &Url) -> bool {
        let is_same = |host: &str| {
            let own = Url::parse(&format!("{}://{host}", url.scheme()));
            own.is_ok_and(|own| own.origin() == url.origin())
        };
        let path = Path::new(url.path());
        let start = path.strip_prefix("/v2").or(path.strip_prefix("/")).unwrap_or(path);
        [self.0.registry(), self.0.resolve_registry()].into_iter().any(is_same)
            && Path::new(self.0.repository()).starts_with(start)
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.0.digest().is_some()
    }

    pub(super) fn is_on_loopback(&self) -> bool {
        address::is_loopback(&self.0.registry().split(':').next().unwrap_or_default().to_ascii_lowercase())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Says what is wrong with an entry of the operator's `images`.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    Pattern::parse(pattern).map(drop)
}

/// The host is matched apart from the path, so that a `*` in it cannot reach into another host's path.
struct Pattern {
    host: GlobMatcher,
    path: GlobMatcher,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.contains("://") {
            return Err("write it as an image's name, such as `images.example.com/team/*`".into());
        }
        // A name with no host means what it means to `docker pull`, which the parser knows.
        let usual: Reference = "x".parse().map_err(|error: oci_client::ParseError| error.to_string())?;
        let (host, path) = match text.split_once('/') {
            None if text == "*" => ("*", "*"),
            Some((host, path)) if host.contains(['.', ':']) || ["localhost", "*"].contains(&host) => {
                (host, path)
            }
            _ => (usual.registry(), text),
        };
        let is_official = host == usual.registry() && !path.contains('/') && !path.starts_with('*');
        let prefix = if is_official { usual.repository().trim_end_matches('x') } else { "" };
        let rest = if path.is_empty() || path.ends_with('/') { "*" } else { "" };
        let compile = |glob: &str| {
            Glob::new(glob).map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        };
        Ok(Self {
            host: compile(&host.to_ascii_lowercase())?,
            path: compile(&format!("{prefix}{path}{rest}"))?,
        })
    }

    fn matches(&self, name: &Reference) -> bool {
        let path = name.repository();
        // Beside a digest, a tag is only a comment, so it matches no pattern.
        let version = match (name.digest(), name.tag()) {
            (Some(digest), _) => format!("{path}@{digest}"),
            (None, tag) => format!("{path}:{}", tag.unwrap_or_default()),
        };
        let whole = name.tag().zip(name.digest()).filter(|_| self.path.glob().glob().contains('@'));
        let whole = whole.map(|(tag, digest)| format!("{path}:{tag}@{digest}"));
        self.host.is_match(name.registry().to_ascii_lowercase())
            && [path.to_owned(), version].into_iter().chain(whole).any(|form| self.path.is_match(form))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_the_operator_listed_are_allowed() {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for (pattern, name, is_allowed) in [
            ("images.example.com/team/*", "images.example.com/team/dev:3", true),
            ("images.example.com/team/", " Images.Example.com/team/a/b ", true),
            ("images.example.com/team/dev", &format!("images.example.com/team/dev{digest}"), true),
            ("images.example.com/team/dev:3", "images.example.com/team/dev:4", false),
            ("images.example.com/team/dev:3", &format!("images.example.com/team/dev:3{digest}"), false),
            (&format!("a.example/dev:3{digest}"), &format!("a.example/dev:3{digest}"), true),
            ("images.example.com/team/*", "images.example.com/teams/dev", false),
            ("images.example.com/team/*", "images.example.com/team/../other/dev", false),
            ("images.example.com/*", "images.example.com:444/dev", false),
            ("*.example.com/*", "example.org/a.example.com/dev", false),
            ("127.0.0.1:*/*", "127.0.0.1:5000/dev", true),
            ("node:*", "node:24", true),
            ("node*", "node.example.com/dev", false),
            ("*", "example.org/dev", true),
            ("*", "https://example.org/dev", false),
        ] {
            assert_eq!(Name::allowed(name, &[pattern.to_owned()]).is_ok(), is_allowed, "{pattern} {name}");
        }
        assert!(Name::allowed("node", &[]).unwrap_err().to_string().contains("`environments.images`"));
    }

    #[test]
    fn a_login_goes_only_to_its_own_host_port_and_path() {
        let name = Name::allowed("Images.example.com/team/dev:3", &["*".into()]).unwrap();
        let fits = |rest: &str| name.is_below(&format!("https://images.example.com{rest}").parse().unwrap());
        assert!(["", ":443/v2/", "/v2/team/", "/team/dev/"].into_iter().all(fits));
        assert!(![":444/", ".example.org/", "/v2/tea/", "/npm/"].into_iter().any(fits));
    }

    #[test]
    fn only_loopback_is_loopback() {
        let is_local = |name| Name::allowed(name, &["*".into()]).unwrap().is_on_loopback();
        assert!(is_local("localhost:5000/a") && is_local("127.0.0.1/a"));
        assert!(!is_local("localhost.example.com/a") && !is_local("192.0.2.1:5000/a") && !is_local("a"));
    }
}
