//! The tool `read_issue`.
//!
//! Invariant: a task reads only what its first caller may name, and nothing private for a thread that others can read.

use hopgate_forge_mirror::Marker;
use hopgate_ledger::{ItemKind, RepoRef, Thread, forge::Opening};
use hopgate_tasks::{Error, request::repo_name, rights, rows::load_thread};
use serde::Deserialize;

use super::{briefing, service::Mirror, threads};
use crate::{
    forge::{Fallible, Speaker},
    live_turn::LiveTurn,
    transcript,
};

#[derive(Deserialize)]
pub(super) struct Arguments {
    number: u64,
    repo: Option<String>,
}

pub(super) async fn read(turn: &LiveTurn, mirror: &Mirror, arguments: Arguments) -> Fallible<String> {
    let id = turn.task.thread.clone();
    let thread = mirror.store.read(move |tx| load_thread(tx, &id)).await?;
    let (repo, mirror) = &permitted_repo(turn, mirror, &thread, arguments.repo.as_deref()).await?;
    let issue = mirror.forge.client().issue(&repo.item(ItemKind::Issue, arguments.number)).await?;
    let (roster, budget) = (mirror.forge.roster().await?, mirror.store.config().rules.limits.briefing_size);

    let wanted = issue.clone();
    let known = mirror.store.read(move |tx| {
        let known =
            tx.thread_by_item(&wanted.item)?.filter(|known| !threads::is_in_another_repo(known, &wanted));
        let Some(known) = known else { return Ok(Default::default()) };
        Ok((known.untrusted, tx.opening(&known.id)?, transcript::read(tx, &known.id, 0, budget, |_| true)?))
    });
    let (untrusted, copy, (said, cut_short)) = known.await?;
    let untrusted = untrusted || roster.speaker(&issue.user, &issue.body) == Speaker::Stranger;
    if untrusted && !turn.task.terms.untrusted {
        let refusal = "a stranger wrote that issue; a person can quote it here, or summon you there";
        return Err(Error::Forbidden(refusal.into()).into());
    }

    let body = Marker::strip(&issue.body).to_owned();
    let opening = copy.unwrap_or_else(|| Opening::new(&issue.user.login, issue.title.clone(), body, false));
    let kind = if issue.is_pull() { "Pull request" } else { "Issue" };
    let name = format!("{kind} {} ({})", issue.reference(), format!("{:?}", issue.state).to_lowercase());
    let remarks = briefing::remarks(mirror, &roster, &issue).await?;
    let unrecorded = Vec::from_iter(remarks.iter().filter(|remark| !remark.is_processed || said.is_empty()));
    let mut parts = vec![
        briefing::introduce(&name, &opening, untrusted, budget),
        briefing::listed("Comments", &unrecorded, budget),
    ];
    parts.extend((!said.is_empty()).then(|| transcript::render_under("Its record", &said, cut_short)));
    Ok(parts.join("\n"))
}

/// `own` is the mirror of the thread's forge, and the one that is returned that of the repository's.
async fn permitted_repo(
    turn: &LiveTurn,
    own: &Mirror,
    thread: &Thread,
    named: Option<&str>,
) -> Fallible<(RepoRef, Mirror)> {
    let named =
        named.filter(|name| !name.trim().is_empty()).map(repo_name).transpose()?.or(thread.repository());
    let Some(repo) = named.as_ref().and_then(|named| named.on_forge()) else {
        return Err(Error::Invalid("name a repository of the forge as `repo`".into()).into());
    };
    rights::require_repo(&turn.task.terms.caller, &repo.clone().into())?;
    let mirror = Mirror::of_repo(&own.store, repo)?;
    mirror.locate(repo, None).await?;
    // What is public on a company's server is not public on github.com.
    let is_elsewhere = mirror.forge.name() != own.forge.name();
    if thread.forge_repo().as_ref() != Some(repo)
        && (is_elsewhere || mirror.forge.repo_now(repo).await?.private)
    {
        let is_shown = match thread.forge_repo() {
            Some(here) => !own.forge.repo_now(&here).await?.private,
            None => false,
        };
        if is_shown || turn.task.terms.untrusted {
            let what = if is_elsewhere { "on another forge" } else { "private" };
            return Err(Error::Forbidden(format!(
                "{repo} is {what}, and this thread is public or a stranger's"
            ))
            .into());
        }
    }
    Ok((repo.clone(), mirror))
}
