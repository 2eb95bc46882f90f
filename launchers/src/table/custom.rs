//! Launchers that a user defines in the config.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Format, Kind, Launcher, Login, Pictures, Row,
    plan::{Plan, Values},
};
use crate::SpecError;

/// A `[launchers.NAME]` table. `docs/clis.md` describes its keys.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LauncherSpec {
    command: Vec<String>,
    #[serde(default)]
    prompt: Delivery,
    #[serde(default)]
    output: Output,
    briefing: Option<bool>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    pointers: Pointers,
    #[serde(default)]
    hide: Vec<String>,
    login: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Delivery {
    #[default]
    Stdin,
    Argument,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Output {
    #[default]
    Text,
    Jsonl,
    Acp,
}

/// Where in a line of JSON each thing is.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Pointers {
    pub(crate) text: Option<String>,
    pub(crate) session: Option<String>,
    pub(crate) question: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) input_tokens: Option<String>,
    pub(crate) output_tokens: Option<String>,
    pub(crate) cost_usd: Option<String>,
    /// Text counts only in lines that hold these strings at these pointers.
    pub(crate) text_when: BTreeMap<String, String>,
}

impl Pointers {
    fn all(&self) -> impl Iterator<Item = &String> {
        let Self { text, session, question, error, input_tokens, output_tokens, cost_usd, text_when } = self;
        [text, session, question, error, input_tokens, output_tokens, cost_usd]
            .into_iter()
            .flatten()
            .chain(text_when.keys())
    }
}

impl Launcher {
    /// A user's launcher. A word of its command that starts with `./` or `../` starts at `config_dir`.
    pub fn custom(name: &str, spec: &LauncherSpec, config_dir: &Path) -> Result<Self, SpecError> {
        spec.check().map_err(|problem| SpecError::Launcher { name: name.to_owned(), problem })?;
        let mut spec = spec.clone();
        for (index, word) in spec.command.iter_mut().enumerate() {
            let relative = word.starts_with("./") || word.starts_with("../");
            let path = config_dir.join(&*word);
            if (index == 0 && word.contains('/')) || (relative && path.is_file()) {
                *word = std::path::absolute(&path).unwrap_or(path).to_string_lossy().into_owned();
            }
        }
        let row = Row {
            title: name.to_owned(),
            program: spec.command.first().map(PathBuf::from).unwrap_or_default(),
            output: match spec.output {
                Output::Text => Format::Text,
                Output::Jsonl => Format::Jsonl,
                Output::Acp => Format::Acp,
            },
            login: spec.login.clone().map(|file| Login { file, ..Login::default() }),
            pictures: if spec.output == Output::Acp { Pictures::Acp } else { Pictures::None },
            hide: spec.hide.clone(),
            custom: Some(spec),
            ..Row::default()
        };
        Ok(Self { name: name.to_owned(), kind: Kind::Cli(Arc::new(row)) })
    }
}

impl LauncherSpec {
    fn check(&self) -> Result<(), String> {
        let is_inside = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        if self.command.first().is_none_or(|program| program.trim().is_empty()) {
            return Err("`command` needs a program, as in `command = [\"my-cli\", \"--headless\"]`".into());
        }
        if self.output == Output::Acp && self.takes_argument() {
            return Err(
                "an ACP agent gets its prompt through the protocol: drop `prompt` and `{prompt}`".into()
            );
        }
        if self.output == Output::Jsonl && self.pointers.text.is_none() {
            return Err("`output = \"jsonl\"` needs `pointers.text`, a JSON pointer such as \"/text\"".into());
        }
        if self.output != Output::Jsonl && self.pointers.all().next().is_some() {
            return Err("`pointers` only apply with `output = \"jsonl\"`".into());
        }
        if let Some(pointer) = self.pointers.all().find(|pointer| !pointer.starts_with('/')) {
            return Err(format!(
                "`{pointer}` is no JSON pointer: start it with `/`, as in \"/message/text\""
            ));
        }
        match self.hide.iter().map(Path::new).chain(self.login.as_deref()).find(|path| !is_inside(path)) {
            Some(path) => Err(format!("`{}` must be a relative path without `.` or `..`", path.display())),
            None => Ok(()),
        }
    }

    pub(crate) fn wants_briefing(&self) -> bool {
        self.briefing.unwrap_or(true)
    }

    pub(crate) fn pointers(&self) -> &Pointers {
        &self.pointers
    }

    pub(crate) fn takes_argument(&self) -> bool {
        self.prompt == Delivery::Argument || self.uses("{prompt}")
    }

    /// The files that the command names, such as a script for its interpreter.
    pub(crate) fn named_files(&self) -> impl Iterator<Item = &Path> {
        self.command.iter().skip(1).map(Path::new).filter(|path| path.is_absolute() && path.is_file())
    }

    fn uses(&self, placeholder: &str) -> bool {
        self.command.iter().any(|word| word.contains(placeholder))
    }

    pub(super) fn plan(&self, values: &Values) -> Plan {
        let is_flag = |word: &str| word.starts_with('-') && word != "--";
        let appended = (self.takes_argument() && !self.uses("{prompt}")).then_some("{prompt}");
        let mut args: Vec<String> = Vec::new();
        let mut previous = "";
        for word in self.command.iter().skip(1).map(String::as_str).chain(appended) {
            let lacking = values.lacks(word);
            let bare = word.starts_with('{') && word.find('}') == Some(word.len() - 1);
            if lacking && bare && is_flag(previous) && !previous.contains(['=', '{']) {
                args.pop();
            } else if !(lacking && is_flag(word)) {
                let filled = values.fill(word);
                // A space keeps a request that starts with a dash from being read as a flag.
                let would_be_flag =
                    !word.starts_with('-') && filled.starts_with('-') && !args.iter().any(|arg| arg == "--");
                args.push(if would_be_flag { format!(" {filled}") } else { filled });
            }
            previous = word;
        }
        let env = self.env.iter().filter(|(_, value)| !values.lacks(value));
        Plan {
            args,
            env: env.map(|(name, value)| (name.clone(), values.fill(value))).collect(),
            ..Plan::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn args(spec: &str, prompt: &str) -> Vec<String> {
        let mut values = Values::default();
        values.set("prompt", Some(prompt));
        toml::from_str::<LauncherSpec>(spec).unwrap().plan(&values).args
    }

    #[test]
    fn an_unset_placeholder_takes_its_flag_along() {
        let spec = r#"command = ["x", "-v", "--resume", "{session}", "--model={model}", "run", "{session}"]"#;
        assert_eq!(args(spec, ""), ["-v", "run", ""]);
    }

    #[test]
    fn a_request_is_never_a_flag() {
        assert_eq!(args("command = ['x']\nprompt = 'argument'", "--help"), [" --help"]);
        assert_eq!(args("command = ['x', '--', '{prompt}']", "--help"), ["--", "--help"]);
    }

    #[test]
    fn a_wrong_launcher_is_told_what_to_change() {
        for (spec, advice) in [
            ("command = []", "needs a program"),
            ("command = ['x']\noutput = 'jsonl'", "pointers.text"),
            ("command = ['x']\noutput = 'jsonl'\npointers.text = 'text'", "start it with `/`"),
            ("command = ['x']\nlogin = '../x'", "relative path"),
        ] {
            let error = Launcher::custom("x", &toml::from_str(spec).unwrap(), Path::new("/")).unwrap_err();
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}
