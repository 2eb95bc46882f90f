//! Decides which submodules a caller gets, and fetches them.
//!
//! Invariant: `.gitmodules` only names a repository. The gateway fetches it from the configured forge, and only if
//! the caller could have asked for that repository by name. No other address in that file is ever contacted.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_forge_mirror::render::code;
use hopgate_launchers::workspace::{Checkout, GitError, Remote, Submodule};

use super::{
    Revision, listed,
    origin::{self, Host, Origin},
    remote::Source,
};
use crate::{
    Caller,
    core::Core,
    request::{is_local, repo_name},
    rights,
};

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
        core: &Arc<Core>,
        root: &Revision,
        caller: &Caller,
        is_due: bool,
    ) -> Result<Self, GitError> {
        let (mut all, mut seen) = (Self::default(), 0);
        let mut waiting = VecDeque::from([(String::new(), root.clone(), 1, root.trusted.as_deref())]);
        while let Some((prefix, outer, depth, trusted)) = waiting.pop_front() {
            for submodule in outer.store.submodules(&outer.commit).await? {
                let path = format!("{prefix}{}", submodule.path);
                seen += 1;
                if seen > MOST || depth > DEEPEST {
                    all.notes.push(format!("Only {MOST} submodules are fetched, and only {DEEPEST} deep."));
                    return Ok(all);
                }
                let fetched = async {
                    let repo = locate(core, &outer.repo, &submodule)
                        .await
                        .ok_or("it is not on the configured forge")?;
                    let vouched = pins_on(core, trusted, &repo).await;
                    permit(core, &repo, caller, trusted.is_some() && vouched.is_empty()).await?;
                    let fetched = fetch_one(core, repo, &submodule.commit, is_due).await?;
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
            let absent = store.fetch_lfs(remote, commit).await?;
            if !absent.is_empty() {
                let note =
                    format!("These LFS files of {} could not be fetched: {}.", code(path), listed(&absent));
                self.notes.push(note);
            }
            if !checkout.update_submodule(path, store, commit).await? {
                self.notes.push(format!(
                    "The submodule {} keeps an earlier turn's changes, and is not updated.",
                    code(path)
                ));
            }
        }
        Ok(self.fetched.iter().map(|(_, inner, _)| inner.store.path().into()).collect())
    }
}

/// The repository that a submodule of `outer` stands for.
async fn locate(core: &Core, outer: &str, submodule: &Submodule) -> Option<String> {
    let url = submodule.url.trim();
    let mut outer = outer.to_owned();
    if is_local(&outer) {
        // The person's own copy has commits that are pushed nowhere yet.
        let root = PathBuf::from(Remote::local(Path::new(&outer)).url).canonicalize().ok()?;
        let own = root.join(&submodule.path);
        if own.canonicalize().is_ok_and(|real| real == own) && own.join(".git").exists() {
            return own.to_str().map(Into::into);
        }
        let origin = Origin::of(core, &outer).await.ok().filter(|origin| origin.host == Host::Forge);
        outer = origin.map(|origin| origin.name).unwrap_or_default();
    }
    let is_relative = url.starts_with("../") || url.starts_with("./");
    let name = if is_relative { resolve(&outer, url)? } else { origin::on_forge(core, url)? };
    repo_name(&name).ok().filter(|name| !is_local(name))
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
async fn pins_on(core: &Core, trusted: Option<&Revision>, repo: &str) -> Vec<String> {
    let (Some(trusted), mut pins) = (trusted, Vec::new()) else { return Vec::new() };
    for known in trusted.store.submodules(&trusted.commit).await.unwrap_or_default() {
        if locate(core, &trusted.repo, &known).await.as_deref() == Some(repo) {
            pins.push(known.commit);
        }
    }
    pins
}

async fn permit(core: &Core, repo: &str, caller: &Caller, must_be_public: bool) -> Result<(), String> {
    rights::require_repo(caller, repo).map_err(|refusal| refusal.to_string())?;
    let Some(forge) = core.forge.as_ref().filter(|_| !is_local(repo)) else { return Ok(()) };
    forge.locate(core, repo, None).await.map_err(|refusal| refusal.to_string())?;
    if !must_be_public {
        return Ok(());
    }
    match forge.gitea().repo(repo).await {
        Ok(found) if !found.private => Ok(()),
        _ => {
            Err("a stranger's work gets a private repository only if the default branch names it too".into())
        }
    }
}

async fn fetch_one(
    core: &Core,
    repo: String,
    commit: &str,
    is_due: bool,
) -> Result<(Revision, Remote), String> {
    let fetched = async {
        let mut source = Source::of_repo(core, &repo)?;
        let has_commit = source.mirror.path().exists() && source.mirror.resolve(commit).await?.is_some();
        if is_due || !has_commit {
            source.fetch(core).await.or_else(|error| if has_commit { Ok(()) } else { Err(error) })?;
        }
        if !has_commit && !source.mirror.fetch_commit(&source.remote, commit).await? {
            return Err(GitError::UnknownRef(commit.into()));
        }
        source.mirror.complete(&source.remote, commit).await?;
        Ok(source)
    };
    let Source { mirror, remote, .. } = fetched.await.map_err(|error: GitError| error.to_string())?;
    Ok((Revision::new(&repo, mirror, commit.into()), remote))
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
