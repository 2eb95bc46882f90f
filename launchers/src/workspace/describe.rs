//! Says in words what a change does, and how a branch stands to its base.

use super::{
    Branch, Change, GitError,
    diff::{self, Changed},
    git,
};

const MOST_SUBJECTS: usize = 50;
/// How many commits are searched for a subject that their author chose.
const MOST_SEARCHED: usize = 5;
const LONGEST_SUBJECT: usize = 72;

/// What the commits that a branch adds to its base say of themselves.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Outline {
    /// The first subject that an author chose, or else one made of the files' names.
    pub title: String,
    /// The first 50, oldest first and without merges.
    pub subjects: Vec<String>,
}

impl Outline {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Branch {
    /// A subject for what a checkout has left uncommitted, from the names of its files.
    pub async fn subject_for(&self, change: &Change) -> Result<String, GitError> {
        let left = self.changes_between(&change.tip, &change.tree).await?;
        Ok(subject(&if left.is_empty() {
            self.changes_between(&change.handed, &change.tree).await?
        } else {
            left
        }))
    }

    /// Of the commits up to this one that the base lacks.
    pub async fn outline(&self, commit: &str) -> Result<Outline, GitError> {
        let base = self.base_tip().await?;
        let commits = self.log(["--no-merges", commit, "--not", &base]).await?;
        let first_line = |message: &str| message.lines().next().unwrap_or_default().trim().to_owned();
        let subjects = Vec::from_iter(commits.iter().take(MOST_SUBJECTS).map(|it| first_line(&it.message)));
        for (commit, written) in commits.iter().zip(&subjects).take(MOST_SEARCHED) {
            if commits.len() == 1
                || *written != subject(&self.changes_in(&format!("{}\n", commit.id), &[]).await?)
            {
                return Ok(Outline { title: written.clone(), subjects });
            }
        }
        Ok(Outline {
            title: subject(&self.changes_between(&self.fork_point(commit).await?, commit).await?),
            subjects,
        })
    }

    /// How many commits of the base the branch lacks, and the paths in which the two conflict.
    pub async fn behind_base(&self) -> Result<(u64, Vec<String>), GitError> {
        let (head, base) = (self.head().await?, self.base_tip().await?);
        if head == base {
            return Ok((0, Vec::new()));
        }
        match self.git(["rev-list", "--count", &base, "--not", &head]).text().await?.parse().unwrap_or(0) {
            0 => Ok((0, Vec::new())),
            behind => Ok((behind, self.merge(&head, &base).await?.1.unwrap_or_default())),
        }
    }

    /// The latest commit of the base that this one has.
    pub async fn fork_point(&self, commit: &str) -> Result<String, GitError> {
        let base = self.base_tip().await?;
        Ok(self.git(["merge-base", "--end-of-options", &base, commit]).answer().await?.unwrap_or(base))
    }

    /// The paths in which two commits or trees differ.
    pub async fn paths_between(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        Ok(self.changes_between(from, to).await?.iter().map(|change| git::lossy(&change.path)).collect())
    }

    pub(super) async fn changes_between(&self, from: &str, to: &str) -> Result<Vec<Changed>, GitError> {
        let diff = ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--end-of-options", from, to];
        Ok(diff::parse(&self.git(diff).bytes().await?))
    }

    /// A branch whose base is gone, or is no branch, has only its start to go by.
    async fn base_tip(&self) -> Result<String, GitError> {
        match self.remote_tip(&self.base().await?).await? {
            Some(tip) => Ok(tip),
            None => self.first().await,
        }
    }
}

fn subject(changes: &[Changed]) -> String {
    let all = |status: &str| !changes.is_empty() && changes.iter().all(|change| change.status == status);
    let verb = [("A", "Add"), ("D", "Remove")]
        .into_iter()
        .find(|(status, _)| all(status))
        .map_or("Update", |it| it.1);
    let paths =
        Vec::from_iter(changes.iter().map(|change| git::lossy(&change.path).replace(char::is_control, " ")));
    let named = match paths.as_slice() {
        [] => return "Merge".into(),
        [only] => format!("{verb} {only}"),
        [first, second] => format!("{verb} {first} and {second}"),
        [first, others @ ..] => format!("{verb} {first} and {} other files", others.len()),
    };
    match paths.len() {
        _ if named.chars().count() <= LONGEST_SUBJECT => named,
        1 => format!("{verb} one file"),
        count => format!("{verb} {count} files"),
    }
}
