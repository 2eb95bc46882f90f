//! Reads and writes the commits of a branch.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{
    Branch, GitError, SigningKey,
    git::{self, blocking},
};

/// Of all the messages that are read at once.
const LARGEST_LOG: usize = 64 << 20;

/// Whose name a commit carries.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Author {
    /// The name.
    pub name: String,
    /// The address.
    pub email: String,
    /// The committer's name and address, and its key.
    signer: Option<(String, String, SigningKey)>,
}

impl Author {
    /// Makes an author.
    pub fn new(name: impl Into<String>, email: impl Into<String>) -> Self {
        Self { name: name.into(), email: email.into(), signer: None }
    }

    /// The same author, whose commits `committer` signs. A forge looks for the key in the committer's account.
    pub fn signed(self, committer: Self, key: SigningKey) -> Self {
        Self { signer: Some((committer.name, committer.email, key)), ..self }
    }

    /// The author of an existing commit, with this one's signer.
    pub(super) fn standing_for(&self, commit: &Commit) -> Self {
        Self { name: commit.author_name.clone(), email: commit.author_email.clone(), ..self.clone() }
    }

    pub(super) fn variables(&self) -> [(&str, &str); 4] {
        let Self { name, email, .. } = self;
        [
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
        ]
    }
}

/// One commit of a branch.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Commit {
    /// Its hash.
    pub id: String,
    /// Its author's address.
    pub author_email: String,
    /// Its committer's address.
    pub committer_email: String,
    pub(super) author_name: String,
    pub(super) tree: String,
    pub(super) parents: Vec<String>,
    pub(super) message: String,
}

impl Branch {
    /// The commits that these arguments of `git log` select, parents first.
    pub(super) async fn log<'a>(
        &self,
        revisions: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Commit>, GitError> {
        let log = ["log", "-z", "--topo-order", "--reverse", "--format=%H%n%T%n%P%n%an%n%ae%n%ce%n%B"];
        let listing =
            self.git(log.into_iter().chain(revisions).chain(["--"])).limit(LARGEST_LOG).bytes().await?;
        let commit = |record: &[u8]| {
            let record = git::lossy(record);
            let mut lines = record.splitn(7, '\n').map(str::to_owned);
            Some(Commit {
                id: lines.next()?,
                tree: lines.next()?,
                parents: lines.next()?.split_whitespace().map(Into::into).collect(),
                author_name: lines.next()?,
                author_email: lines.next()?,
                committer_email: lines.next()?,
                message: lines.next()?,
            })
        };
        Ok(git::fields(&listing).filter_map(commit).collect())
    }

    /// Writes a commit that may be pushed, dated now.
    pub(super) async fn write_commit(
        &self,
        tree: &str,
        parents: &[String],
        author: &Author,
        message: &str,
    ) -> Result<String, GitError> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let person = |name: &str, email: &str| {
            let [name, email] = [name, email].map(|text| text.replace(['<', '>', '\n', '\0'], ""));
            format!("{name} <{email}> {now} +0000")
        };
        let wrote = person(&author.name, &author.email);
        let committed = author.signer.as_ref().map_or(wrote.clone(), |(name, email, _)| person(name, email));
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let mut header = format!("tree {tree}\n{parents}author {wrote}\ncommitter {committed}\n");
        let body = format!("\n{}\n", message.replace('\0', "").trim_end());
        if let Some((_, _, key)) = author.signer.clone() {
            let payload = format!("{header}{body}");
            let signature = blocking(move || key.sign(payload.as_bytes())).await?;
            header += &format!("gpgsig {}\n", signature.trim_end().replace('\n', "\n "));
        }
        self.git(["hash-object", "-t", "commit", "-w", "--stdin"]).input(header + &body).text().await
    }

    /// Writes a commit that only serves a computation.
    pub(super) async fn scratch_commit(&self, tree: &str, parents: &[&str]) -> Result<String, GitError> {
        let tree = format!("{tree}^{{tree}}");
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        let commit = self.git(["commit-tree", "-m", "Scratch", &tree].into_iter().chain(parents));
        commit.envs(Author::new("hopgate", "hopgate@localhost").variables()).text().await
    }

    pub(super) async fn tree_of(&self, commit: &str) -> Result<String, GitError> {
        self.git(["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")]).text().await
    }
}
