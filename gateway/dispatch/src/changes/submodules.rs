//! Decides which submodules a caller gets, and fetches them.
//!
//! Invariant: `.gitmodules` only names a repository. The gateway fetches it from a configured forge, and only if
//! the caller could have asked for that repository by name. No other address in that file is ever contacted.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_forge_mirror::render::code;
use hopgate_launchers::{
    Failure,
    workspace::{Checkout, GitError, Remote, Submodule},
};
use hopgate_ledger::{Caller, RepoRef, Repository};
use hopgate_tasks::rights;

use super::{
    origin::{Host, Origin},
    remote::Source,
    revision::Revision,
    service::{Changes, checkout},
    stage::listed,
};
use crate::forge::Address;

const MOST: usize = 100;
const DEEPEST: usize = 5;

/// The submodules of one commit, outer ones first.
#[derive(Default)]
pub(super) struct Submodules {
    /// Each with its path in the outermost repository.
    fetched: Vec<(String, Revision, Remote)>,
    /// What the task should be told of the others.
    pub(super) notes: Vec<String>,
}

impl Submodules {
    /// Unless `is_due`, a repository is fetched only if its mirror lacks the commit.
    pub(super) async fn fetch(
        changes: &Arc<Changes>,
        root: &Revision,
        caller: &Caller,
        is_due: bool,
    ) -> Result<Self, GitError> {
        let (mut all, mut seen) = (Self::default(), 0);
        let mut waiting = VecDeque::from([(String::new(), root.clone(), 1, root.trusted.as_deref())]);
        while let Some((prefix, outer, depth, trusted)) = waiting.pop_front() {
            for submodule in outer.store.submodules(outer.commit.as_str()).await? {
                let path = format!("{prefix}{}", submodule.path);
                seen += 1;
                if seen > MOST || depth > DEEPEST {
                    all.notes.push(format!("Only {MOST} submodules are fetched, and only {DEEPEST} deep."));
                    return Ok(all);
                }
                let fetched = async {
                    let repo = locate(changes, &outer.repo, &submodule)
                        .await
                        .ok_or("it is not on the configured forge")?;
                    let vouched = pins_on(changes, trusted, &repo).await;
                    permit(changes, &root.repo, &repo, caller, trusted.is_some() && vouched.is_empty())
                        .await?;
                    let fetched = fetch_one(changes, repo, &submodule.commit, is_due).await?;
                    Ok::<_, String>((fetched, vouched.contains(&submodule.commit)))
                };
                match fetched.await {
                    Ok(((inner, remote), is_vouched)) => {
                        // A commit that a stranger chose vouches for none of its own submodules.
                        let trusted = trusted.filter(|_| !is_vouched);
                        waiting.push_back((format!("{path}/"), inner.clone(), depth + 1, trusted));
                        all.fetched.push((path, inner, remote));
                    }
                    Err(why) => {
                        all.notes.push(format!("The submodule {} is not fetched: {why}.", code(&path)))
                    }
                }
            }
        }
        Ok(all)
    }

    pub(super) fn pins(&self) -> Vec<String> {
        self.fetched.iter().map(|(path, inner, _)| format!("{path} {}", inner.commit)).collect()
    }

    /// Puts these into a checkout in place of any others, and returns the mirrors that git needs to see there.
    pub(super) async fn check_out(&mut self, checkout: &Checkout) -> Result<Vec<PathBuf>, GitError> {
        checkout.keep_submodules(&Vec::from_iter(self.fetched.iter().map(|(path, ..)| path.clone()))).await?;
        for (path, Revision { store, commit, .. }, remote) in &self.fetched {
            let absent = store.fetch_lfs(remote, commit.as_str()).await?;
            if !absent.is_empty() {
                let note =
                    format!("These LFS files of {} could not be fetched: {}.", code(path), listed(&absent));
                self.notes.push(note);
            }
            if !checkout.update_submodule(path, store, commit.as_str()).await? {
                self.notes.push(format!(
                    "The submodule {} keeps an earlier turn's changes, and is not updated.",
                    code(path)
                ));
            }
        }
        Ok(self.fetched.iter().map(|(_, inner, _)| inner.store.path().into()).collect())
    }
}

impl Revision {
    /// The path and commit of each submodule that this caller gets.
    pub(crate) async fn submodules(
        &self,
        changes: &Arc<Changes>,
        caller: &Caller,
    ) -> Result<Vec<String>, Failure> {
        Ok(Submodules::fetch(changes, self, caller, false).await?.pins())
    }

    /// Checks it out with its LFS files and the submodules that this caller gets, and makes `FOLDER.gateway` too.
    /// Returns the folders that a sandbox must see for git to work there.
    pub(crate) async fn check_out(
        &self,
        changes: &Arc<Changes>,
        caller: &Caller,
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Failure> {
        self.store
            .fetch_lfs(&Source::present(changes, &self.repo).await?.remote, self.commit.as_str())
            .await?;
        let checkout = checkout(changes, folder);
        checkout.reset_to(&self.store, self.commit.as_str()).await?;
        let mut submodules = Submodules::fetch(changes, self, caller, false).await?;
        let mut paths = submodules.check_out(&checkout).await?;
        paths.push(self.store.path().into());
        Ok(paths)
    }
}

/// The repository that a submodule of `outer` stands for.
async fn locate(changes: &Changes, outer: &Repository, submodule: &Submodule) -> Option<Repository> {
    let url = submodule.url.trim();
    let outer = match outer {
        Repository::Forge(repo) => Some(repo.clone()),
        Repository::Local(folder) => {
            // The person's own copy has commits that are pushed nowhere yet.
            let root = PathBuf::from(Remote::local(folder).url).canonicalize().ok()?;
            let own = root.join(&submodule.path);
            if own.canonicalize().is_ok_and(|real| real == own) && own.join(".git").exists() {
                return own.to_str().is_some().then_some(Repository::Local(own));
            }
            match Origin::of(changes, outer).await.map(|origin| origin.host) {
                Ok(Host::Forge(repo)) => Some(repo),
                Ok(Host::GitHub | Host::Other) | Err(_) => None,
            }
        }
    };
    let config = changes.store.config();
    let forge = outer.as_ref().map(|repo| repo.forge().clone()).unwrap_or_default();
    let repo = if url.starts_with("../") || url.starts_with("./") {
        RepoRef::new(forge, &resolve(outer.as_ref().map_or("", |repo| repo.path()), url)?).ok()?
    } else {
        // Of two forges on one server, the outer repository's is meant.
        let own = config.forges.get(&forge).and_then(|own| Address::parse(url)?.repo(&[own.settings()]));
        own.or_else(|| config.forges.repo_at(url))?
    };
    config.forges.of_repo(&repo).is_ok().then_some(repo.into())
}

/// A relative address, from `owner/name`.
fn resolve(outer: &str, url: &str) -> Option<String> {
    let mut parts = Vec::from_iter(outer.split_terminator('/'));
    for part in url.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

/// The commits at which a trusted revision has this repository as a submodule.
async fn pins_on(changes: &Changes, trusted: Option<&Revision>, repo: &Repository) -> Vec<String> {
    let (Some(trusted), mut pins) = (trusted, Vec::new()) else { return Vec::new() };
    for known in trusted.store.submodules(trusted.commit.as_str()).await.unwrap_or_default() {
        if locate(changes, &trusted.repo, &known).await.as_ref() == Some(repo) {
            pins.push(known.commit);
        }
    }
    pins
}

/// `root` is the outermost repository.
async fn permit(
    changes: &Changes,
    root: &Repository,
    repo: &Repository,
    caller: &Caller,
    must_be_public: bool,
) -> Result<(), String> {
    rights::require_repo(caller, repo).map_err(|refusal| refusal.to_string())?;
    let (Some(mirror), Some(repo)) =
        (repo.on_forge().and_then(|repo| changes.mirror_on(repo)), repo.on_forge())
    else {
        return Ok(());
    };
    mirror.locate(repo, None).await.map_err(|refusal| refusal.to_string())?;
    if !must_be_public {
        return Ok(());
    }
    // What is public on a company's server is not public on github.com.
    if root.on_forge().is_some_and(|root| root.forge() != repo.forge()) {
        return Err(
            "a stranger's work gets another forge's repository only if the default branch names it too"
                .into(),
        );
    }
    match mirror.forge.client().repo(repo).await {
        Ok(found) if !found.private => Ok(()),
        _ => {
            Err("a stranger's work gets a private repository only if the default branch names it too".into())
        }
    }
}

async fn fetch_one(
    changes: &Changes,
    repo: Repository,
    commit: &str,
    is_due: bool,
) -> Result<(Revision, Remote), String> {
    let fetched = async {
        let mut source = Source::of_repo(changes, &repo)?;
        let has_commit = source.mirror.path().exists() && source.mirror.resolve(commit).await?.is_some();
        if is_due || !has_commit {
            source.fetch(changes).await.or_else(|error| if has_commit { Ok(()) } else { Err(error) })?;
        }
        if !has_commit && !source.mirror.fetch_commit(&source.remote, commit).await? {
            return Err(GitError::UnknownRef(commit.into()));
        }
        source.mirror.complete(&source.remote, commit).await?;
        Ok(source)
    };
    let Source { mirror, remote, .. } = fetched.await.map_err(|error: GitError| error.to_string())?;
    Ok((Revision::new(&repo, mirror, commit), remote))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_address_stays_on_the_forge() {
        assert_eq!(resolve("acme/app", "../gears.git").unwrap(), "acme/gears.git");
        assert_eq!(resolve("acme/app", "./../../other/gears/").unwrap(), "other/gears");
        assert_eq!(resolve("acme/app", "../../../etc"), None);
        assert_eq!(resolve("", "../gears"), None);
    }
}
