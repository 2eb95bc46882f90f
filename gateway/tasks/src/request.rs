//! A request as a door hands it over, and the checks that need nothing but the request.

use std::{collections::HashSet, time::SystemTime};

use hopgate_ledger::{Door, File, PushConfig, Repository};
use serde_json::Value;

use crate::{
    error::{Error, Result},
    mask::{Masker, Screened, WHY_WITHHELD},
    text,
};

const MOST_FILES: usize = 64;
const LONGEST_ID: usize = 256;

/// What a caller asks of an agent. Start from [`Request::new`] and set the rest.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// The agent's name, in any letter case.
    pub agent: String,
    /// What it is to do.
    pub text: String,
    /// Files for its input folder.
    pub files: Vec<File>,
    /// How the request came in.
    pub door: Door,
    /// The caller's id for the message, by which a repeat is known.
    pub message_id: Option<String>,
    /// Kept for the task's history. Leave the files' bytes out: they are stored already.
    pub message: Option<Value>,
    /// The thread to continue, or the name of a new one.
    pub context: Option<String>,
    /// The task whose question or approval this answers, or that it steers.
    pub task: Option<String>,
    /// Whether it is meant to steer, and so is never read as the answer to an approval.
    pub steers: bool,
    /// `owner/name` or `forge:owner/name`, or for an admin the absolute path of a local repository.
    pub repo: Option<String>,
    /// The issue of `repo` whose thread to join.
    pub issue: Option<u64>,
    /// Where a new thread's branch starts.
    pub git_ref: Option<String>,
    /// Replaces the agent's model.
    pub model: Option<String>,
    /// Replaces the agent's effort.
    pub effort: Option<String>,
    /// One of the agent's skills.
    pub skill: Option<String>,
    /// The sending chain's hop count. It can only raise ours.
    pub hop: Option<u32>,
    /// The caller's W3C trace context.
    pub traceparent: Option<String>,
    /// The W3C `tracestate` that came with it.
    pub tracestate: Option<String>,
    /// For a workflow: what the caller tells it besides the request.
    pub options: Option<Value>,
    /// A receiver of push notifications, stored with the task so that it misses nothing.
    pub push: Option<PushConfig>,
}

impl Request {
    /// A request with nothing optional set.
    pub fn new(agent: impl Into<String>, text: impl Into<String>) -> Self {
        Self { agent: agent.into(), text: text.into(), ..Self::default() }
    }

    /// Refuses what is malformed, tidies what people type loosely, and masks secrets.
    pub fn checked(mut self, masker: &Masker) -> Result<Checked> {
        if self.text.trim().is_empty() && self.files.is_empty() {
            return invalid("the message is empty; send some text or a file");
        }
        for (name, id) in [
            ("contextId", &mut self.context),
            ("taskId", &mut self.task),
            ("messageId", &mut self.message_id),
        ] {
            id.take_if(|id| id.is_empty());
            if id.as_ref().is_some_and(|id| id.len() > LONGEST_ID || id.contains(char::is_control)) {
                return invalid(format!(
                    "`{name}` must have at most {LONGEST_ID} bytes and no control characters"
                ));
            }
        }
        for (name, word) in
            [("model", &mut self.model), ("effort", &mut self.effort), ("ref", &mut self.git_ref)]
        {
            *word = word.take().map(|word| word.trim().to_owned()).filter(|word| !word.is_empty());
            if let Some(word) = word.as_ref().filter(|word| !is_plain_word(word)) {
                let word = text::line(word, 80);
                return invalid(format!(
                    "`{word}` cannot be a `{name}`; use up to 200 letters, digits and `-_./:@+[]`, a letter or digit first"
                ));
            }
        }
        self.repo = self.repo.as_deref().map(repo_name).transpose()?.map(|repository| repository.to_string());
        if self.repo.is_none() && self.context.is_none() && (self.issue.is_some() || self.git_ref.is_some()) {
            return invalid("`issue` and `ref` need a repository; set `repo` to owner/name too");
        }
        if self.issue.is_some_and(|issue| issue == 0 || i64::try_from(issue).is_err()) {
            return invalid("`issue` must be an issue's number, from 1");
        }
        if self.files.len() > MOST_FILES {
            return invalid(format!(
                "a message may carry at most {MOST_FILES} files; send an archive instead"
            ));
        }
        let digest = self.digest();
        name_files(&mut self.files);
        let withheld = self.files.extract_if(.., |file| masker.screen(file) == Screened::Withheld);
        let withheld =
            withheld.map(|file| format!("The file `{}` is not in /input: {WHY_WITHHELD}.", file.name));
        let notes = withheld.collect();
        self.text = masker.mask(&self.text);
        self.message.iter_mut().for_each(|message| masker.mask_json(message));
        self.options.iter_mut().for_each(|options| masker.mask_json(options));
        self.tracestate.take_if(|state| self.traceparent.is_none() || masker.mask(state) != *state);
        Ok(Checked { request: self, digest, notes, at: SystemTime::now() })
    }

    /// What makes two messages with one id the same message.
    fn digest(&self) -> String {
        let (agent, issue) = (self.agent.to_lowercase(), self.issue.map(|issue| issue.to_string()));
        let Self { message_id, context, task, repo, git_ref, model, effort, skill, .. } = self;
        let optional = [message_id, context, task, repo, &issue, git_ref, model, effort, skill];
        let words = optional
            .into_iter()
            .map(|word| word.as_deref().unwrap_or_default())
            .chain([&*agent, &*self.text]);
        let files = self.files.iter().flat_map(|file| [file.name.as_bytes(), &file.content]);
        text::digest(words.map(str::as_bytes).chain(files))
    }
}

/// A request that is fit to be stored. Admission takes no other.
#[derive(Debug, Clone)]
pub struct Checked {
    /// The request, tidied and masked.
    pub request: Request,
    /// Of its id and content, before masking.
    pub(crate) digest: String,
    /// On the files that were withheld.
    pub(crate) notes: Vec<String>,
    /// When it was checked, which is where its trace begins.
    pub(crate) at: SystemTime,
}

impl Checked {
    /// The repository that the request names.
    pub fn repository(&self) -> Option<Repository> {
        self.request.repo.as_deref().map(Repository::stored)
    }
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}

/// Cannot be taken for a flag, a range of commits or the end of a string.
fn is_plain_word(word: &str) -> bool {
    word.len() <= 200
        && word.starts_with(|c: char| c.is_alphanumeric())
        && word.chars().all(|c| c.is_alphanumeric() || "-_./:@+[]".contains(c))
        && !word.contains("..")
}

/// Reads `owner/name` or `forge:owner/name` as people type it, or the absolute path of a local repository.
pub fn repo_name(typed: &str) -> Result<Repository> {
    typed.parse().or_else(|_| {
        invalid(format!("`{}` is not a repository; write it as owner/name", text::line(typed, 80)))
    })
}

/// Gives each file a name of its own that is safe in a folder.
pub fn name_files(files: &mut [File]) {
    let mut taken = HashSet::new();
    for (file, number) in files.iter_mut().zip(1..) {
        let last = file.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let mut name = text::line(last, 120);
        if name.trim_matches('.').is_empty() {
            name = format!("file-{number}");
        }
        while !taken.insert(name.clone()) {
            name = format!("{number}-{name}");
        }
        file.name = name;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_read_as_people_type_it() {
        for typed in ["acme/widgets", " Acme/Widgets/ ", "acme/widgets.git"] {
            assert_eq!(repo_name(typed).unwrap().to_string(), "acme/widgets");
        }
        for typed in
            ["widgets", "acme/..", "a:b:c/d", "acme/wid gets", "https://git.example/acme/widgets", "/"]
        {
            assert!(repo_name(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn file_names_stay_inside_the_folder_and_apart() {
        let mut files =
            ["../../etc/passwd", "C:\\x\\passwd", "..", "", "a\nb"].map(|name| File::new(name, "", vec![]));
        name_files(&mut files);
        assert_eq!(files.map(|file| file.name), ["passwd", "2-passwd", "file-3", "file-4", "a b"]);
    }

    #[test]
    fn a_model_cannot_be_a_flag_or_break_a_string() {
        assert!(is_plain_word("claude-opus-4[1m]") && is_plain_word("org/model:7b"));
        assert!(!["--help", "a b", "a\"b", "main..x", ""].into_iter().any(is_plain_word));
    }
}
