//! Reads a `devcontainer.json` as a [`Definition`], and names what it has that a sandbox cannot do.
//!
//! Invariant: nothing here reads the gateway's variables or runs on its host.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Definition, DefinitionError};
use crate::text;

const WORKSPACE: &str = "/workspace";
const HOME: &str = "/home/agent";
/// Variables can be repeated, so a short file could make a huge text.
const MAX_TEXT: usize = 64 << 10;
const MAX_VARIABLES: usize = 256;
const NAMES_SHOWN: usize = 20;
/// In the order in which they run.
const CREATE_COMMANDS: [&str; 3] = ["onCreateCommand", "updateContentCommand", "postCreateCommand"];
const READ: [&str; 3] = ["image", "containerEnv", "remoteEnv"];
/// They change nothing that a program in the container could see.
const FOR_EDITORS: [&str; 10] = [
    "$schema",
    "name",
    "customizations",
    "extensions",
    "settings",
    "portsAttributes",
    "otherPortsAttributes",
    "shutdownAction",
    "waitFor",
    "init",
];
/// Without these the environment would lack programs or servers.
const ESSENTIAL: [(&str, &str); 4] = [
    ("features", "features"),
    ("build", "image builds"),
    ("dockerFile", "image builds"),
    ("dockerComposeFile", "Docker Compose"),
];

/// A repository's development container.
#[derive(Debug, Clone)]
pub struct DevContainer {
    keys: Map<String, Value>,
    repository: String,
}

impl DevContainer {
    /// Where a repository may have one. The first that exists counts.
    pub const PATHS: [&str; 2] = [".devcontainer/devcontainer.json", ".devcontainer.json"];

    /// Reads JSON with comments. `repository` is the name that a person's checkout would have.
    pub fn parse(bytes: &[u8], repository: &str) -> Result<Self, DefinitionError> {
        let source = encoding_rs::UTF_8.decode(bytes).0;
        let mut keys = match jsonc_parser::parse_to_serde_value(&source, &Default::default()) {
            Ok(Value::Object(keys)) => keys,
            Ok(_) => return Err(wrong("it is not a JSON object")),
            Err(error) => return Err(wrong(&error.to_string())),
        };
        keys.retain(|_, value| !is_empty(value));
        let essential = ESSENTIAL.iter().filter_map(|(key, what)| {
            let ids = keys.get(*key)?.as_object().filter(|_| *key == "features");
            let ids = ids.map(|ids| format!(": {}", names(ids.keys()))).unwrap_or_default();
            Some(format!("{what} (`{key}`{ids})"))
        });
        let essential: Vec<_> = essential.collect();
        if !essential.is_empty() {
            return Err(DefinitionError(format!(
                "hopgate does not support {}; push a finished image and name it as `image`, \
                 or give the repository a `.hopgate.toml` with an `[environment]`",
                essential.join(" or ")
            )));
        }
        let container = Self { keys, repository: repository.to_owned() };
        container.definition(&BTreeMap::new()).map(|_| container)
    }

    /// What it defines, and notes on what was left out. `${containerEnv:…}` reads the image's `variables`.
    pub fn definition(
        &self,
        variables: &BTreeMap<String, String>,
    ) -> Result<(Definition, Vec<String>), DefinitionError> {
        let mut expander =
            Expander { repository: &self.repository, container: variables.clone(), local: Vec::new() };
        expander.container.insert("HOME".into(), HOME.into());
        let mut definition = Definition::default();
        let mut left_out: Vec<_> = self.keys.keys().cloned().collect();
        left_out.retain(|key| ![&READ[..], &CREATE_COMMANDS, &FOR_EDITORS].concat().contains(&key.as_str()));

        definition.image = match self.keys.get("image") {
            None => None,
            Some(Value::String(image)) => Some(expander.expand(image, false)?),
            Some(_) => return Err(wrong("`image` must be a string")),
        };
        for key in ["containerEnv", "remoteEnv"] {
            let Some(entries) = self.keys.get(key) else { continue };
            let entries = entries.as_object().filter(|entries| entries.len() <= MAX_VARIABLES);
            let entries = entries.ok_or_else(|| {
                wrong(&format!("`{key}` must be an object of at most {MAX_VARIABLES} strings"))
            })?;
            let mut next = expander.container.clone();
            for (name, value) in entries {
                match scalar(value).filter(|_| name != "HOME") {
                    Some(value) => {
                        next.insert(name.clone(), expander.expand(&value, false)?);
                        let mut value = expander.expand(&value, name == "PATH")?;
                        if let Some(earlier) = definition.env.get(name).filter(|_| name == "PATH") {
                            value = bounded(value.replacen("${PATH}", earlier, 1))?;
                        }
                        definition.env.insert(name.clone(), value);
                    }
                    None if value.is_null() && !variables.contains_key(name) => {
                        _ = definition.env.remove(name)
                    }
                    None => left_out.push(format!("{key}.{name}")),
                }
            }
            if key == "containerEnv" {
                expander.container = next;
            }
        }
        let mut script = String::new();
        for (key, command) in CREATE_COMMANDS.iter().filter_map(|key| Some((key, self.keys.get(*key)?))) {
            script += &expander.script(key, command)?;
        }
        definition.setup = Some(script).filter(|script| !script.is_empty());
        definition.check()?;

        let mut notes = Vec::new();
        if !left_out.is_empty() {
            notes.push(format!(
                "hopgate does not support these of devcontainer.json, and left them out: {}.",
                names(&left_out)
            ));
        }
        if !expander.local.is_empty() {
            let names = names(&expander.local);
            notes.push(format!(
                "devcontainer.json gets no variable of the gateway's host, so these count as unset: {names}."
            ));
        }
        Ok((definition, notes))
    }
}

struct Expander<'a> {
    repository: &'a str,
    container: BTreeMap<String, String>,
    /// The `${localEnv:…}` that were asked for.
    local: Vec<String>,
}

impl Expander<'_> {
    /// Shell lines that fail if the command does. An object's commands run side by side.
    fn script(&mut self, key: &str, command: &Value) -> Result<String, DefinitionError> {
        let Value::Object(commands) = command else { return Ok(self.command(key, command)? + "\n") };
        let (mut starts, mut waits) = (String::new(), String::new());
        for (number, command) in commands.values().filter(|command| !is_empty(command)).enumerate() {
            starts = bounded(starts + &format!("{} & job{number}=$!\n", self.command(key, command)?))?;
            waits += &format!("wait $job{number}\n");
        }
        Ok(starts + &waits)
    }

    fn command(&mut self, key: &str, command: &Value) -> Result<String, DefinitionError> {
        let words = match command {
            Value::String(line) => Some(vec!["/bin/sh".into(), "-c".into(), line.clone()]),
            Value::Array(words) => words.iter().map(scalar).collect(),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::Object(_) => None,
        };
        let words = words.ok_or_else(|| {
            wrong(&format!("`{key}` must be a string, a list of strings, or an object of those"))
        })?;
        let mut line = String::from("(exec");
        for word in words {
            line = bounded(line + &format!(" '{}'", self.expand(&word, false)?.replace('\'', r"'\''")))?;
        }
        Ok(line + ")")
    }

    /// What is not one of the specification's variables stays, since it may be a shell's.
    ///
    /// In `PATH` itself, the container's `PATH` stays a variable too, because the sandbox adds to it.
    fn expand(&mut self, mut rest: &str, is_path: bool) -> Result<String, DefinitionError> {
        let mut done = String::new();
        while let Some((before, (inner, after))) =
            rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            done += before;
            match self.value(inner, is_path) {
                Some(value) => (done, rest) = (bounded(done + &value)?, after),
                None => {
                    (done, rest) = (bounded(done + "${")?, rest.get(before.len() + 2..).unwrap_or_default())
                }
            }
        }
        bounded(done + rest)
    }

    fn value(&mut self, variable: &str, is_path: bool) -> Option<String> {
        let mut parts = variable.splitn(3, ':');
        let (kind, name, default) = (parts.next()?, parts.next(), parts.next().unwrap_or_default());
        let value = match (kind, name) {
            ("containerEnv", Some("PATH")) if is_path => "${PATH}",
            ("containerEnv", Some(name)) => self.container.get(name).map_or(default, String::as_str),
            ("localEnv" | "env", Some(name)) => {
                if self.local.len() <= NAMES_SHOWN && !self.local.iter().any(|seen| seen == name) {
                    self.local.push(name.to_owned());
                }
                default
            }
            ("containerWorkspaceFolder" | "localWorkspaceFolder", None) => WORKSPACE,
            ("containerWorkspaceFolderBasename", None) => WORKSPACE.trim_start_matches('/'),
            ("localWorkspaceFolderBasename" | "devcontainerId", None) => self.repository,
            _ => return None,
        };
        Some(value.to_owned())
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| text.trim().is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

fn names<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    let mut all = all
        .into_iter()
        .map(|name| format!("`{}`", text::shorten(&text::one_line(name), 100).replace('`', "'")));
    let shown: Vec<_> = all.by_ref().take(NAMES_SHOWN).collect();
    shown.join(", ") + if all.next().is_some() { " and more" } else { "" }
}

fn bounded(text: String) -> Result<String, DefinitionError> {
    if text.len() > MAX_TEXT {
        Err(wrong("a command or variable is over 64 KiB; move it into a file"))
    } else {
        Ok(text)
    }
}

fn wrong(problem: &str) -> DefinitionError {
    DefinitionError(text::one_line(problem))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn read(source: &str) -> Result<(Definition, Vec<String>), DefinitionError> {
        let image =
            [("PATH", "/bin"), ("JAVA", "/opt/java")].map(|(name, value)| (name.into(), value.into()));
        DevContainer::parse(source.as_bytes(), "widgets")?.definition(&image.into())
    }

    /// Whether its set-up succeeds, and what that prints.
    fn run(file: &Value) -> (bool, String) {
        let script = read(&file.to_string()).unwrap().0.setup.unwrap();
        let output =
            Command::new("/bin/sh").args(["-ec", &script]).env_clear().env("A", "a").output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn it_gives_the_image_and_the_variables_and_names_the_rest() {
        let source = "\u{feff}{ // A comment.\r\n".to_owned()
            + r#""name": "Widgets", "image": "images.example.com/dev:${localEnv:TAG:3}", "features": {},
            "containerEnv": { "A": "${containerWorkspaceFolder}/a", "N": 1, "PATH": "/a:${containerEnv:PATH}", "GONE": "1" },
            "remoteEnv": {
                "B": "${containerEnv:A} ${containerEnv:JAVA} ${containerEnv:NO:x:y} [${localEnv:PATH}] ${localWorkspaceFolderBasename}",
                "PATH": "${containerEnv:PATH}:${containerEnv:HOME}/bin", "GONE": null, "HOME": "/root",
            },
            /* Not supported: */ "mounts": ["source=a,target=/a"], "initializeCommand": "touch x", }"#;
        let (definition, notes) = read(&source).unwrap();
        assert_eq!((definition.image.as_deref(), definition.setup), (Some("images.example.com/dev:3"), None));
        let expected = json!({
            "A": "/workspace/a", "N": "1", "PATH": "/a:${PATH}:/home/agent/bin", "B": "/workspace/a /opt/java x:y [] widgets",
        });
        assert_eq!(json!(definition.env), expected);
        for name in ["`mounts`", "`initializeCommand`", "`remoteEnv.HOME`"] {
            assert!(notes[0].contains(name) && !notes[0].contains("`name`"), "{notes:?}");
        }
        assert!(notes[1].ends_with("`TAG`, `PATH`."), "{notes:?}");
    }

    #[test]
    fn the_create_commands_run_in_order_in_each_form_and_a_failure_stops_them() {
        let file = json!({
            "postCreateCommand": { "one": "echo 3", "two": ["/bin/echo", "3"] },
            "updateContentCommand": ["/bin/echo", "it's $A && *"],
            "onCreateCommand": "false; echo ${A} ${B:-${containerWorkspaceFolder}}",
        });
        assert_eq!(run(&file), (true, "a /workspace\nit's $A && *\n3\n3\n".into()));
        for failing in [json!("true && false"), json!(["/bin/false"]), json!({ "a": "false", "b": "true" })] {
            assert_eq!(
                run(&json!({ "onCreateCommand": failing, "postCreateCommand": "echo 1" })),
                (false, String::new())
            );
        }
    }

    #[test]
    fn what_would_give_a_wrong_environment_is_refused_by_name() {
        for (source, expected) in [
            (
                r#"{"image": "a", "features": {"images.example.com/go:1": {}}}"#,
                "`features`: `images.example.com/go:1`",
            ),
            (r#"{"build": {"dockerfile": "Dockerfile"}}"#, "image builds (`build`)"),
            (r#"{"dockerComposeFile": "a.yml", "service": "app"}"#, "Compose (`dockerComposeFile`)"),
            (r#"{"postCreateCommand": 1}"#, "`postCreateCommand` must be"),
            ("{\n\"image\": }", "line 2"),
            ("", "not a JSON object"),
            (&"[".repeat(100_000), "depth"),
        ] {
            let error = read(source).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, cases: 48, ..Default::default() })]

        #[test]
        fn a_word_of_a_list_reaches_its_program_as_it_was_written(word in "[ab '\"\\\\$`{}:;*\n語]{0,16}") {
            let file = json!({ "onCreateCommand": ["/usr/bin/printf", "%s", word] });
            prop_assert_eq!(run(&file), (true, word));
        }
    }
}
