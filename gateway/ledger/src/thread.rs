//! A thread's row, and the typed view of where it is.

use hopgate_refs::{ForgeName, ItemKind, ItemRef, RepoId, RepoRef, Repository};

/// One conversation: one A2A context and one issue.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// Its id, which is safe in a path.
    pub id: String,
    /// Its A2A `contextId`: the id, or whatever the client chose.
    pub context: String,
    /// The forge of its repository and its issue.
    pub forge: ForgeName,
    /// The repository that its agents work on: `owner/name` in lower case, or a local path.
    pub repo: Option<String>,
    /// Where its branch starts.
    pub git_ref: Option<String>,
    /// The name that its branch is pushed under, where that is not the usual one.
    pub branch: Option<String>,
    /// The repository of its issue, in lower case.
    pub issue_repo: Option<String>,
    /// The forge's id of `issue_repo`, once it is known.
    pub repo_id: Option<RepoId>,
    /// Its issue's number, once there is one.
    pub issue: Option<u64>,
    /// Its issue's page.
    pub issue_url: Option<String>,
    /// Whether its issue is a pull request.
    pub is_pull: bool,
    /// Whether a stranger wrote its issue.
    pub untrusted: bool,
    /// Hops since a person last spoke. Changed by [`Tx::set_thread_hops`](crate::Tx::set_thread_hops) alone.
    pub hops: u32,
    /// The number of its latest audit entry. Changed by [`Tx::audit`](crate::Tx::audit) alone.
    pub audit_seq: u64,
    /// That entry's hash.
    pub audit_head: String,
    /// If its issue is a pull request that the gateway opened, the thread that made the change.
    pub origin: Option<String>,
    /// The number of the audit entry at which it last started over, or 0. Older sessions and files are void.
    pub restarted: u64,
}

/// Where a thread is, or is to be once it is stored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    /// The repository that its agents work on.
    pub repository: Option<Repository>,
    /// Where its branch starts.
    pub git_ref: Option<String>,
    /// Its issue or pull request, on the same forge as `repository`.
    pub issue: Option<PlacedIssue>,
    /// Whether a stranger wrote its issue.
    pub untrusted: bool,
}

/// The issue or pull request that mirrors a thread.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlacedIssue {
    /// Its repository and number.
    pub item: ItemRef,
    /// The forge's id of that repository, if it is known.
    pub repo_id: Option<RepoId>,
    /// Its page.
    pub url: String,
}

impl Thread {
    /// A thread in which nothing has happened yet.
    pub fn new(id: String, context: String, place: Place) -> Self {
        let Place { repository, git_ref, issue, untrusted } = place;
        let (forge, repo) = match repository {
            Some(Repository::Forge(repo)) => (repo.forge().clone(), Some(repo.path().to_owned())),
            Some(folder @ Repository::Local(_)) => (ForgeName::default(), Some(folder.to_string())),
            None => (ForgeName::default(), None),
        };
        let mut thread = Self { id, context, forge, repo, git_ref, untrusted, ..Self::default() };
        if let Some(PlacedIssue { item, repo_id, url }) = issue {
            thread.set_issue(&item, repo_id, &url);
        }
        thread
    }

    /// Where it is.
    pub fn place(&self) -> Place {
        let placed = |item| PlacedIssue {
            item,
            repo_id: self.repo_id,
            url: self.issue_url.clone().unwrap_or_default(),
        };
        Place {
            repository: self.repository(),
            git_ref: self.git_ref.clone(),
            issue: self.item().map(placed),
            untrusted: self.untrusted,
        }
    }

    /// The repository that its agents work on.
    pub fn repository(&self) -> Option<Repository> {
        let repo = self.repo.as_deref()?;
        Some(match Repository::stored(repo) {
            Repository::Forge(_) => Repository::Forge(RepoRef::stored_on(self.forge.clone(), repo)),
            folder @ Repository::Local(_) => folder,
        })
    }

    /// The repository that its agents work on, unless that is a folder.
    pub fn forge_repo(&self) -> Option<RepoRef> {
        self.repository()?.on_forge().cloned()
    }

    /// The repository of its issue.
    pub fn issue_repository(&self) -> Option<RepoRef> {
        Some(RepoRef::stored_on(self.forge.clone(), self.issue_repo.as_deref()?))
    }

    /// Its issue or pull request, once there is one.
    pub fn item(&self) -> Option<ItemRef> {
        Some(self.issue_repository()?.item(ItemKind::from_is_pull(self.is_pull), self.issue?))
    }

    /// `OWNER/REPO#N` of its issue or pull request, or `OWNER/REPO!N` of its merge request.
    pub fn reference(&self) -> Option<String> {
        Some(self.item()?.reference(self.issue_url.as_deref().unwrap_or_default()))
    }

    /// The same without the repository.
    pub fn link(&self) -> Option<String> {
        Some(self.item()?.link(self.issue_url.as_deref().unwrap_or_default()))
    }

    /// Whether it is on a merge request, whose number an issue may have too.
    pub fn is_numbered_apart(&self) -> bool {
        self.item().zip(self.issue_url.as_deref()).is_some_and(|(item, url)| item.is_numbered_apart(url))
    }

    /// The forge that it is tied to by its repository or its issue.
    pub fn on_forge(&self) -> Option<&ForgeName> {
        (self.issue_repo.is_some() || self.forge_repo().is_some()).then_some(&self.forge)
    }

    /// Gives it an issue or a pull request.
    pub fn set_issue(&mut self, item: &ItemRef, repo_id: Option<RepoId>, url: &str) {
        self.forge = item.repo.forge().clone();
        self.issue_repo = Some(item.repo.path().into());
        self.repo_id = repo_id;
        self.issue = Some(item.number);
        self.issue_url = Some(url.into());
        self.is_pull = item.is_pull();
    }

    /// Whether its issue was in a repository whose name has passed to another. Nothing should be written there for it.
    pub fn is_parted(&self) -> bool {
        self.issue.is_none() && self.repo_id.is_some()
    }

    /// Takes its issue or pull request away. A new issue belongs in the same repository, so that name stays.
    pub fn clear_issue(&mut self) {
        (self.repo_id, self.issue, self.issue_url) = (None, None, None);
        self.is_pull = false;
    }
}
