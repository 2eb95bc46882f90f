//! Finds or makes the thread that a request belongs to.

use hopgate_ledger::Tx;

use crate::{
    Caller, Error, Request, Thread,
    core::{Core, new_id, not_found},
    error::Result,
    request::is_local,
    rights,
};

/// Where a request wants to be: a thread that is not stored yet, with no id.
pub(crate) async fn place(core: &Core, caller: &Caller, request: &Request) -> Result<Thread> {
    let Some(repo) = &request.repo else { return Ok(Thread::default()) };
    rights::require_repo(caller, repo)?;
    let mut place = match &core.forge {
        _ if is_local(repo) && request.issue.is_some() => {
            return Err(Error::Invalid("a local repository has no issues; leave `issue` out".into()));
        }
        _ if is_local(repo) => Thread::default(),
        Some(forge) => forge.locate(core, repo, request.issue).await?,
        None => {
            let message =
                format!("`{repo}` cannot be reached, as no forge is configured; add `[forge]` to the config");
            return Err(Error::Invalid(message));
        }
    };
    place.repo = Some(repo.clone());
    place.git_ref.clone_from(&request.git_ref);
    Ok(place)
}

/// The stored thread for a request and its [`place`], with the caller as a member.
pub(crate) fn resolve(tx: &mut Tx, caller: &Caller, request: &Request, place: Thread) -> Result<Thread> {
    let named =
        request.context.as_deref().map(|context| tx.thread_by_context(context)).transpose()?.flatten();
    let joined = match (&place.issue_repo, place.issue) {
        (Some(repo), Some(issue)) => tx.thread_by_issue(repo, issue)?,
        _ => None,
    };
    let thread = match (named, joined) {
        (Some(named), Some(joined)) if named.id == joined.id => joined,
        (Some(named), _) if !rights::sees(tx, caller, &named.id)? => {
            return Err(not_found("context", &named.context));
        }
        (Some(named), _) => {
            let differs = |asked: &Option<String>, has: &Option<String>| asked.is_some() && asked != has;
            if differs(&request.repo, &named.repo)
                || request.issue.is_some_and(|issue| named.issue != Some(issue))
            {
                let message = "that context belongs to another repository or issue; leave out `repo` and `issue`, or the context";
                return Err(Error::Invalid(message.into()));
            }
            // Rights may have narrowed since the caller joined.
            named.repo.iter().try_for_each(|repo| rights::require_repo(caller, repo))?;
            named
        }
        // A thread is made as soon as a person speaks on an issue, and its first task still chooses its start.
        (None, Some(mut joined)) if tx.thread_tasks(&joined.id)?.is_empty() => {
            joined.context = request.context.clone().unwrap_or(joined.context);
            joined.git_ref = place.git_ref;
            tx.save_thread(&joined)?;
            joined
        }
        (None, Some(_)) if request.context.is_some() => {
            return Err(Error::Invalid(
                "that issue has a context already; leave the context out to join it".into(),
            ));
        }
        (None, Some(joined)) => joined,
        (None, None) if request.repo.is_none() && (request.issue.is_some() || request.git_ref.is_some()) => {
            return Err(Error::Invalid(
                "`issue` and `ref` need a repository; set `repo` to owner/name too".into(),
            ));
        }
        (None, None) => create(tx, place, request.context.clone())?,
    };
    tx.add_member(&thread.id, &caller.id)?;
    Ok(thread)
}

/// Stores a new thread at a place.
pub(crate) fn create(tx: &mut Tx, mut place: Thread, context: Option<String>) -> Result<Thread> {
    place.id = new_id();
    place.context = context.unwrap_or_else(|| place.id.clone());
    tx.save_thread(&place)?;
    Ok(place)
}

/// The thread that an operator means by an issue, a pull request or a context id.
pub(crate) fn find(tx: &Tx, name: &str) -> Result<Thread> {
    let name = name.trim();
    let by_issue = match issue_in(name) {
        Some((repo, number)) => tx.thread_by_issue(&repo, number)?,
        None => None,
    };
    by_issue.or(tx.thread_by_context(name)?).ok_or_else(|| not_found("thread", name))
}

/// Reads `OWNER/REPO#N`, or the address of an issue or a pull request.
fn issue_in(name: &str) -> Option<(String, u64)> {
    if !name.contains("://") {
        let (repo, number) = name.rsplit_once('#')?;
        return Some((repo.to_owned(), number.parse().ok()?));
    }
    let path: Vec<_> = name.split(['#', '?']).next()?.split('/').collect();
    path.windows(4).rev().find_map(|parts| match parts {
        [owner, repo, "issues" | "pulls", number] => Some((format!("{owner}/{repo}"), number.parse().ok()?)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issue_is_named_by_its_number_or_its_address() {
        for name in [
            "acme/app#12",
            "https://host/git/acme/app/issues/12#issuecomment-3",
            "http://host/acme/app/pulls/12/files",
        ] {
            assert_eq!(issue_in(name), Some(("acme/app".into(), 12)), "{name}");
        }
        assert_eq!(["review-12", "acme/app#x", "https://host/acme/app"].map(issue_in), [None, None, None]);
    }
}
