//! Reads `.hopgate.toml`. The operator's `[repos]` tables have the same shape.
//!
//! Invariant: nothing here can name a host, a secret or a limit. Those come only from the operator.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::text;

const MOST_SERVICES: usize = 16;
const MOST_ENTRIES: usize = 256;
/// Linux allows one argument or variable 128 KiB.
const LONGEST_TEXT: usize = 64 << 10;
/// The sandbox's proxy listens here.
const PROXY_PORT: u16 = crate::sandbox::init::PORT;
/// Lock files and manifests, at any depth.
const USUAL_KEY: &str = "**/{package.json,package-lock.json,npm-shrinkwrap.json,.npmrc,pnpm-lock.yaml,\
    pnpm-workspace.yaml,yarn.lock,.yarnrc,.yarnrc.yml,bun.lock,bun.lockb,.nvmrc,pyproject.toml,uv.lock,uv.toml,\
    poetry.lock,Pipfile,Pipfile.lock,pylock.toml,setup.py,setup.cfg,requirements*.txt,*-requirements.txt,\
    requirements/*.txt,constraints*.txt,.python-version,Cargo.toml,Cargo.lock,rust-toolchain,rust-toolchain.toml,\
    go.mod,go.sum,go.work,pom.xml,*.gradle,*.gradle.kts,gradle.lockfile,Gemfile,Gemfile.lock,composer.json,\
    composer.lock,.tool-versions}";

/// Folders and files of tests, at any depth.
const USUAL_TESTS: &str = "**/{test,tests,spec,specs,__tests__,testdata,e2e,test.*,tests.*,test_*,test-*,conftest.py,\
    *_test.*,*_tests.*,*-test.*,*_spec.*,*.test.*,*.spec.*,*Test.*,*Tests.*}";

/// A repository's `.hopgate.toml`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProjectFile {
    /// What its turns run in.
    pub environment: Option<Definition>,
    /// How it is tested.
    pub check: Option<Check>,
}

/// What a repository's turns run in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition {
    /// The sandbox's root. Default: the host's programs.
    pub image: Option<String>,
    /// A shell script, run once in `/workspace`. Every turn starts from what it leaves.
    pub setup: Option<String>,
    /// Globs of the files whose change runs `setup` again. Default: the usual lock files and manifests.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Option<Strings>")]
    pub cache_key: Option<Vec<String>>,
    /// Variables for set-up, services and turns.
    pub env: BTreeMap<String, String>,
    /// Started in each turn's sandbox, before the agent.
    pub services: BTreeMap<String, Service>,
}

/// A server that runs beside the agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Service {
    /// A shell script, run in `/workspace`.
    pub command: String,
    /// The service is ready when this port accepts a connection. Default: it is not waited for.
    pub port: Option<u16>,
}

/// A repository's own tests.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Check {
    /// A shell script, run in `/workspace`.
    pub command: String,
    /// Globs of the files that are tests. Default: the usual names.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "Option<Strings>")]
    pub tests: Option<Vec<String>>,
    /// How often a failure goes back to the agent.
    pub retries: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of strings")]
enum Strings {
    One(String),
    More(Vec<String>),
}

fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(match Strings::deserialize(from)? {
        Strings::One(only) => vec![only],
        Strings::More(all) => all,
    }))
}

/// What is wrong with a definition, and what to change.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct DefinitionError(pub(super) String);

impl ProjectFile {
    /// Its name at a repository's root.
    pub const NAME: &str = ".hopgate.toml";

    /// Reads the file as editors save it, and checks it.
    pub fn parse(bytes: &[u8]) -> Result<Self, DefinitionError> {
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
        let file: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(before).filter(|byte| *byte == b'\n').count() + 1;
            DefinitionError(format!("line {line}: {}", text::one_line(error.message())))
        })?;
        file.environment.iter().try_for_each(Definition::check)?;
        file.check.iter().try_for_each(Check::check)?;
        Ok(file)
    }
}

impl Definition {
    /// Finds what could not be run.
    pub fn check(&self) -> Result<(), DefinitionError> {
        let wrong = |problem: String| Err(DefinitionError(problem));
        if self.services.len() > MOST_SERVICES || self.env.len() > MOST_ENTRIES {
            return wrong(format!(
                "it may have at most {MOST_SERVICES} services and {MOST_ENTRIES} variables"
            ));
        }
        self.setup.iter().try_for_each(|script| check_text("`setup`", script))?;
        for (name, value) in &self.env {
            let shown = text::one_line(name);
            if name.is_empty() || name.contains(['=', '\0']) {
                return wrong(format!("`{shown}` in `env` cannot name a variable"));
            }
            if name == "HOME" {
                return wrong("`env` cannot set `HOME`, which holds the agent's session; take it out".into());
            }
            check_text(&format!("`{shown}` in `env`"), value)?;
        }
        let mut ports = BTreeMap::new();
        for (name, Service { command, port }) in &self.services {
            let name = text::one_line(name);
            check_command(&format!("the service `{name}`"), command)?;
            let Some(port) = *port else { continue };
            if port < 1024 || port == PROXY_PORT {
                return wrong(format!(
                    "the service `{name}` cannot have port {port}; use one from 1024 up, other than {PROXY_PORT}"
                ));
            }
            if let Some(other) = ports.insert(port, name.clone()) {
                return wrong(format!(
                    "the services `{other}` and `{name}` both have port {port}; change one"
                ));
            }
        }
        self.key_files().map(drop)
    }

    /// Tells whether a path, from the repository's root, is one of the `cache_key` files.
    pub fn key_files(&self) -> Result<impl Fn(&str) -> bool + use<>, DefinitionError> {
        let usual = [USUAL_KEY.to_owned()];
        let globs = compile("cache_key", self.cache_key.as_deref().unwrap_or(&usual))?;
        Ok(move |path: &str| globs.is_match(path))
    }
}

impl Check {
    /// Finds what could not be run.
    pub fn check(&self) -> Result<(), DefinitionError> {
        check_command("`[check]`", &self.command)?;
        self.test_files().map(drop)
    }

    /// Tells whether a path, from the repository's root, is one of the `tests`.
    pub fn test_files(&self) -> Result<impl Fn(&str) -> bool + Send + Sync + use<>, DefinitionError> {
        let usual = [USUAL_TESTS.to_owned()];
        let globs = compile("tests", self.tests.as_deref().unwrap_or(&usual))?;
        Ok(move |path: &str| globs.is_match(path))
    }
}

fn check_command(owner: &str, command: &str) -> Result<(), DefinitionError> {
    if command.trim().is_empty() {
        return Err(DefinitionError(format!("the `command` of {owner} is empty; write one")));
    }
    check_text(&format!("the `command` of {owner}"), command)
}

fn check_text(what: &str, text: &str) -> Result<(), DefinitionError> {
    if text.len() > LONGEST_TEXT || text.contains('\0') {
        return Err(DefinitionError(format!("{what} is over 64 KiB or holds a NUL; move it into a file")));
    }
    Ok(())
}

/// A glob that names a folder covers all that is in it.
fn compile(key: &str, globs: &[String]) -> Result<GlobSet, DefinitionError> {
    if globs.len() > MOST_ENTRIES {
        return Err(DefinitionError(format!("`{key}` may have at most {MOST_ENTRIES} globs")));
    }
    let wrong = |error: globset::Error| {
        DefinitionError(format!("`{key}` has a wrong glob: {}", text::one_line(&error.to_string())))
    };
    let mut set = GlobSet::builder();
    for glob in globs {
        let glob = glob.trim().trim_start_matches("./").trim_matches('/');
        for glob in [glob, &format!("{glob}/**")] {
            set.add(GlobBuilder::new(glob).literal_separator(true).build().map_err(wrong)?);
        }
    }
    set.build().map_err(wrong)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn definition(keys: &str) -> Result<Definition, DefinitionError> {
        ProjectFile::parse(format!("[environment]\n{keys}").as_bytes()).map(|file| file.environment.unwrap())
    }

    #[test]
    fn a_file_saved_on_windows_gives_the_same_script() {
        let text = "\u{feff}[environment]\r\nsetup = '''\r\necho ä\r\necho b\r\n'''\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            let setup = ProjectFile::parse(bytes).unwrap().environment.unwrap().setup;
            assert_eq!(setup.as_deref(), Some("echo ä\necho b\n"));
        }
    }

    #[test]
    fn the_key_is_the_usual_files_or_the_named_ones() {
        let usual = definition("").unwrap().key_files().unwrap();
        assert!(["Cargo.lock", "web/package.json", "requirements/dev.txt"].into_iter().all(&usual));
        assert!(!usual("src/main.rs") && !usual("not-package.json"));
        let named = definition("cache_key = ['./deps/', '*.lock']").unwrap().key_files().unwrap();
        assert!(named("deps/a/b") && named("x.lock") && !named("sub/x.lock") && !named("package.json"));
        assert!(definition("cache_key = 'one'").unwrap().key_files().unwrap()("one"));
    }

    #[test]
    fn a_wrong_definition_is_told_what_to_change() {
        for (keys, advice) in [
            ("\nsetup_hosts = ['example.com']", "line 3: unknown field `setup_hosts`"),
            ("cache_key = ['[']", "wrong glob"),
            ("env = { HOME = '/x' }", "cannot set `HOME`"),
            ("services.a = { command = ' ' }", "is empty"),
            ("services.a = { command = 'a', port = 80 }", "from 1024"),
            (
                "services.a = { command = 'a', port = 2000 }\nservices.b = { command = 'b', port = 2000 }",
                "both",
            ),
        ] {
            let error = definition(keys).unwrap_err().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn a_script_is_read_as_it_was_written(script in "[^\u{0}\r]{0,40}", glob in "[a-c*?{},\\[\\]/\\\\]{0,8}") {
            let keys = format!("setup = {}\ncache_key = [{}]", toml::Value::from(&*script), toml::Value::from(glob));
            match definition(&keys) {
                Ok(read) => prop_assert_eq!(read.setup, Some(script)),
                Err(error) => prop_assert!(error.0.contains("wrong glob"), "{}", error),
            }
        }
    }
}
