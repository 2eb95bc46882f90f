//! Finds where a schedule's or a webhook's threads are to be.

use hopgate_forge_mirror::ForgeName;
use std::collections::BTreeSet;

use hopgate_ledger::{Place, RepoRef, Repository};
use hopgate_tasks::{Error, Result, Trigger, request::repo_name, rights};

use crate::{forge::promptly, mirror::Mirror, store::Store};

/// How many repositories one run of a schedule covers.
const MOST_REPOS: usize = 200;

/// The place of a new thread on this repository, or on none.
pub(crate) async fn place(store: &Store, repository: Option<Repository>) -> Result<Place> {
    match repository.as_ref().and_then(Repository::on_forge) {
        Some(repo) => Mirror::of_repo(store, repo)?.locate(repo, None).await,
        None => Ok(Place { repository, ..Place::default() }),
    }
}

/// The one repository that a call is for: the one that it names, or the trigger's only one.
pub(crate) fn chosen(trigger: &Trigger, named: Option<&str>) -> Result<Option<Repository>> {
    let name = &trigger.name;
    match (named.map(repo_name).transpose()?, trigger.repos.as_slice()) {
        (Some(repo), _) if trigger.lists(&repo.to_string()) => Ok(Some(repo)),
        (Some(repo), _) => Err(Error::Forbidden(format!(
            "the trigger `{name}` is not for `{repo}`; add it to the trigger's `repos`"
        ))),
        (None, []) => Ok(None),
        (None, [only]) if !is_pattern(only) => repo_name(only).map(Some),
        (None, _) => Err(Error::Invalid(format!(
            "the trigger `{name}` is for several repositories; name one with `?repo=OWNER/NAME` or --repo"
        ))),
    }
}

/// Each repository of a schedule, with its place or why it has none. With no `repos` there is one, whose name is empty.
///
/// It fails only if the forge is away and a pattern needs it.
pub(crate) async fn all(store: &Store, trigger: &Trigger) -> Result<Vec<(String, Result<Place>)>> {
    if trigger.repos.is_empty() {
        return Ok(vec![(String::new(), Ok(Place::default()))]);
    }
    let (mut names, mut places) = (BTreeSet::new(), Vec::new());
    for entry in &trigger.repos {
        match covered(store, entry).await {
            Ok(covered) => names.extend(covered),
            Err(error @ Error::Unavailable(_)) => return Err(error),
            Err(error) => places.push((entry.clone(), Err(error))),
        }
    }
    if names.len() > MOST_REPOS {
        let message = format!("a schedule covers at most {MOST_REPOS} repositories; split its `repos`");
        return Ok(vec![(format!("{} repositories", names.len()), Err(Error::Invalid(message)))]);
    }
    for repository in names {
        places.push((repository.to_string(), place(store, Some(repository)).await));
    }
    Ok(places)
}

fn is_pattern(entry: &str) -> bool {
    entry.contains('*') && !entry.starts_with('/')
}

async fn covered(store: &Store, entry: &str) -> Result<Vec<Repository>> {
    let (forge, path) = ForgeName::split(entry);
    let Some((owner, _)) = path.rsplit_once('/').filter(|_| is_pattern(entry)) else {
        return Ok(vec![repo_name(entry)?]);
    };
    let forge = Mirror::required(store, &forge)?.forge;
    let repos = promptly(async { Ok(forge.client().repos_of(owner).await?) }).await;
    let repos = repos
        .map_err(|fault| fault.for_caller(forge.settings(), entry))?
        .into_iter()
        .filter(|repo| !repo.archived);
    let is_covered = |name: &RepoRef| rights::matches(path, name.path()) && *name != forge.settings().audit();
    let names = Vec::from_iter(repos.map(|repo| repo.name).filter(is_covered).map(Repository::Forge));
    if names.is_empty() {
        return Err(Error::Invalid(
            "the system account sees no such repository; give it access to one".into(),
        ));
    }
    Ok(names)
}
