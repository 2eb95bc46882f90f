//! Finds or makes the thread that a request belongs to.

use hopgate_ledger::{Caller, ForgeName, ItemKind, ItemRef, Place, RepoRef, Thread, Tx};

use crate::{
    error::{Error, Result},
    request::Request,
    rights,
    rows::{new_id, not_found},
};

/// The stored thread for a request and the place that it names, with the caller as a member.
pub(crate) fn resolve(tx: &mut Tx, caller: &Caller, request: &Request, place: Place) -> Result<Thread> {
    let named =
        request.context.as_deref().map(|context| tx.thread_by_context(context)).transpose()?.flatten();
    let joined = place.issue.as_ref().map(|issue| tx.thread_by_item(&issue.item)).transpose()?.flatten();
    let thread = match (named, joined) {
        (Some(named), Some(joined)) if named.id == joined.id => joined,
        (Some(named), _) if !rights::sees(tx, caller, &named.id)? => {
            return Err(not_found("context", &named.context));
        }
        (Some(named), _) => {
            if (place.repository.is_some() && place.repository != named.repository())
                || (request.issue.is_some() && request.issue != named.item().map(|item| item.number))
            {
                let message = "that context belongs to another repository or issue; leave out `repo` and `issue`, or the context";
                return Err(Error::Invalid(message.into()));
            }
            // Rights may have narrowed since the caller joined.
            rights::require_thread(caller, &named)?;
            named
        }
        // A thread is made as soon as a person speaks on an issue, and its first task still chooses its start.
        (None, Some(mut joined)) if !tx.has_tasks(&joined.id)? => {
            joined.context = request.context.clone().unwrap_or(joined.context);
            joined.git_ref = place.git_ref.or(joined.git_ref);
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

/// Stores a new thread at a place. With no `context`, its id is its context.
pub fn create(tx: &mut Tx, place: Place, context: Option<String>) -> Result<Thread> {
    let id = new_id();
    let thread = Thread::new(id.clone(), context.unwrap_or(id), place);
    tx.insert_thread(&thread)?;
    Ok(thread)
}

/// Reads `[FORGE:]OWNER/REPO#N`, the same with `!N`, or the address of an issue or a pull request on the default forge.
pub fn issue_in(name: &str) -> Option<ItemRef> {
    // Where issues and pull requests share one run of numbers, a thread is found under either kind.
    let item =
        |repo: &str, number: &str| Some(RepoRef::stored(repo).item(ItemKind::Issue, number.parse().ok()?));
    if !name.contains("://") {
        let (repo, number) = name.rsplit_once(['#', '!'])?;
        let ((forge, path), is_pull) = (ForgeName::split(repo), name.starts_with(&format!("{repo}!")));
        return Some(
            RepoRef::stored_on(forge, path).item(ItemKind::from_is_pull(is_pull), number.parse().ok()?),
        );
    }
    let path: Vec<_> = name.split(['#', '?']).next()?.split('/').collect();
    path.windows(4).rev().find_map(|parts| match parts {
        [owner, repo, "issues" | "pulls", number] => item(&format!("{owner}/{repo}"), number),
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
            assert_eq!(issue_in(name), Some(RepoRef::stored("acme/app").item(ItemKind::Issue, 12)), "{name}");
        }
        let request = "lab:acme/team/app".parse::<RepoRef>().unwrap().item(ItemKind::Pull, 3);
        assert_eq!(issue_in("Lab:acme/team/app!3"), Some(request));
        assert_eq!(["review-12", "acme/app#x", "https://host/acme/app"].map(issue_in), [None, None, None]);
    }
}
