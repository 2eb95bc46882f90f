//! One commit of a repository, as set-up reads it: the default branch's, or a thread's own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_launchers::{
    Failure,
    workspace::{GitError, Mirror},
};

use crate::{Caller, Thread, changes, core::Core, text};

#[derive(Clone)]
pub(crate) struct Source {
    pub(super) repo: String,
    pub(super) commit: String,
    thread: Option<String>,
    objects: PathBuf,
}

impl Source {
    pub(super) async fn fetch(core: &Arc<Core>, repo: &str, _: Caller) -> Result<Self, Failure> {
        let remote = changes::remote::remote(core, repo)?;
        let objects = core.data_dir.join("mirrors").join(text::digest([&remote.url]));
        let mirror = Mirror::at(&objects);
        mirror.fetch(&remote, None).await?;
        let commit = mirror.resolve(&mirror.default_branch(&remote).await?).await?.ok_or(GitError::Empty)?;
        Ok(Self { repo: repo.into(), commit, thread: None, objects })
    }

    pub(crate) async fn of(
        core: &Arc<Core>,
        thread: &Thread,
        caller: &Caller,
    ) -> Result<Option<(Self, Self)>, Failure> {
        let repo = thread.repo.as_deref().unwrap_or_default();
        let Ok(default) = Self::fetch(core, repo, caller.clone()).await else { return Ok(None) };
        let branch = Self {
            commit: changes::branch(core, &thread.id).head().await?,
            thread: Some(thread.id.clone()),
            objects: core.data_dir.join("threads").join(&thread.id).join("_branch.git"),
            ..default.clone()
        };
        Ok(Some((default, branch)))
    }

    /// The thread whose branch this is.
    pub(super) fn thread(&self) -> Option<&str> {
        self.thread.as_deref()
    }

    pub(super) async fn files(&self) -> Result<Vec<(String, String)>, Failure> {
        let listed = self.git(&["ls-tree", "-rz", "--format=%(objectname) %(path)", &self.commit]).await?;
        let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
        Ok(listed
            .split('\0')
            .filter_map(|line| line.split_once(' '))
            .map(|(id, path)| (path.into(), id.into()))
            .collect())
    }

    pub(super) async fn read(&self, path: &str, _: usize) -> Result<Option<Vec<u8>>, Failure> {
        self.git(&["cat-file", "blob", &format!("{}:{path}", self.commit)]).await
    }

    pub(super) async fn submodules(&self, _: &Arc<Core>) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    pub(super) async fn check_out(&self, _: &Arc<Core>, folder: &Path) -> Result<Vec<PathBuf>, Failure> {
        let (from, to) = (self.objects.to_string_lossy(), folder.to_string_lossy());
        self.git(&["clone", "-qn", "--no-hardlinks", "--", &from, &to]).await?.ok_or(GitError::Empty)?;
        self.git(&["-C", &to, "checkout", "-q", &self.commit]).await?.ok_or(GitError::Empty)?;
        Ok(Vec::new())
    }

    async fn git(&self, args: &[&str]) -> Result<Option<Vec<u8>>, Failure> {
        let mut git = tokio::process::Command::new("git");
        let output = git
            .args(args)
            .current_dir(&self.objects)
            .kill_on_drop(true)
            .output()
            .await
            .map_err(GitError::from)?;
        Ok(output.status.success().then_some(output.stdout))
    }
}
