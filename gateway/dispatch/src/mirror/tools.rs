//! The agents' tools that read from and write to the forge. Policy has allowed each call before it gets here.
//!
//! Invariant: a tool reaches only its own thread's repository, and nothing that it writes summons.

use hopgate_forge_mirror::{ForgeError, Marker, Pull, Verdict, render};
use hopgate_launchers::{Tool, ToolReply};
use hopgate_ledger::{AuditEntry, AuditKind, forge::Opening};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    Forge, briefing,
    fault::{Fallible, Fault},
    inbound::said::Said,
    outbound::{Outgoing, lane},
    roster::{Speaker, lacks_access},
};
use crate::{
    Door, Error, Outcome, Request, Thread,
    admission::{Origin, admit},
    core::{Core, load_thread, new_id},
    lifecycle::LONGEST_SAID,
    request::is_local,
    rights, text, threads,
    tools::tool,
    turn::TurnHost,
};

/// How many comments and reviews one task may write, and how many child issues it may have open.
const MOST_WRITES: usize = 20;
const MOST_LINE_COMMENTS: usize = 50;
const LONGEST_DIFF: usize = 256 << 10;

pub(crate) fn tools(core: &Core, thread: &Thread) -> Vec<Tool> {
    let string = json!({ "type": "string" });
    let mut tools = Vec::new();
    if core.forge.is_some() {
        tools.push(tool(
            "comment",
            "Posts a comment in this thread at once. It summons nobody. Your final answer is posted anyway.",
            &["text"],
            json!({ "text": string }),
        ));
        tools.push(tool(
            "open_issue",
            "Opens a child issue with a task for an agent, and returns without waiting for it. This is a hop.",
            &["title", "agent", "text"],
            json!({ "title": string, "agent": string, "text": string }),
        ));
    }
    if core.forge.is_some() && thread.repo.as_ref().is_some_and(|repo| !is_local(repo)) {
        tools.push(tool(
            "read_pull_request",
            "Gives a pull request's text, comments, reviews and diff: this thread's, or the one with this number.",
            &[],
            json!({ "number": { "type": "integer" } }),
        ));
        let line = json!({
            "type": "object", "required": ["path", "line", "text"],
            "properties": { "path": string, "line": { "type": "integer" }, "text": string },
        });
        tools.push(tool(
            "review",
            "Reviews this thread's pull request, with comments on lines of its new files. It merges nothing.",
            &["verdict", "text"],
            json!({
                "verdict": { "type": "string", "enum": ["approve", "request_changes", "comment"] },
                "text": string, "comments": { "type": "array", "items": line },
            }),
        ));
    }
    tools
}

/// `None` if the tool is not one of these.
pub(crate) async fn call(host: &TurnHost, name: &str, arguments: Map<String, Value>) -> Option<ToolReply> {
    let forge = host.run.core.forge.as_ref()?;
    let done = match name {
        "comment" => comment(host, arguments).await,
        "open_issue" => open_issue(host, arguments).await,
        "read_pull_request" => read_pull_request(host, forge, arguments).await,
        "review" => review(host, forge, arguments).await,
        _ => return None,
    };
    Some(done.map(|answer| host.run.core.masker.mask(&answer)).map_err(|fault| fault.to_string()))
}

/// The arguments, with secrets masked.
fn read<T: DeserializeOwned>(host: &TurnHost, arguments: Map<String, Value>) -> Fallible<T> {
    let mut arguments = Value::Object(arguments);
    host.run.core.masker.mask_json(&mut arguments);
    serde_json::from_value(arguments).map_err(|error| invalid(format!("the arguments are wrong: {error}")))
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::Core(Error::Invalid(message.into()))
}

/// Puts an agent's words into its thread's record, unless it has written too often.
async fn record(host: &TurnHost, did: &'static str, words: String, letter: Option<Outgoing>) -> Fallible<()> {
    let recorded = host.write(move |_, tx, task| {
        let mut written = 0;
        tx.each_said(&task.thread, 0, |entry| {
            written += usize::from(entry.is(AuditKind::Comment) && entry.task.as_ref() == Some(&task.id));
            entry.at >= task.created_at
        })?;
        if written >= MOST_WRITES {
            let message =
                format!("a task may comment and review {MOST_WRITES} times; put the rest in your answer");
            return Err(Error::Forbidden(message));
        }
        let entry = AuditEntry::new(&task.thread, AuditKind::Comment, &task.worker, &json!({ "did": did }));
        tx.audit(entry.about(&task.id).saying(Some(text::cut(&words, LONGEST_SAID))))?;
        Ok(letter.iter().try_for_each(|letter| tx.enqueue(&lane(&task.thread), letter))?)
    });
    Ok(recorded.await?)
}

async fn comment(host: &TurnHost, arguments: Map<String, Value>) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        text: String,
    }
    let Arguments { text } = read(host, arguments)?;
    if text.trim().is_empty() {
        return Err(invalid("`text` is empty"));
    }
    let letter = Outgoing::Comment { id: new_id(), agent: host.task.worker.clone(), text: text.clone() };
    record(host, "commented", text, Some(letter)).await?;
    Ok("The comment is on its way.".into())
}

async fn open_issue(host: &TurnHost, arguments: Map<String, Value>) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        title: String,
        agent: String,
        text: String,
    }
    let Arguments { title, agent, text } = read(host, arguments)?;
    let opened = host.write(move |core, tx, parent| {
        if tx.open_children(&parent.id)?.len() >= MOST_WRITES {
            return Err(Error::Forbidden(format!(
                "a task may have {MOST_WRITES} open tasks of its own at once"
            )));
        }
        // Refused here, a request leaves no issue behind.
        rights::skill_for(&parent.terms.caller, &*core.agent(&agent)?, None)?;
        let home = load_thread(tx, &parent.thread)?;
        let mut place = Thread::default();
        (place.repo, place.git_ref) = (home.repo.clone(), home.git_ref.clone());
        place.untrusted = home.untrusted || parent.terms.untrusted;
        let child = threads::create(tx, place, None)?;
        tx.add_member(&child.id, &parent.terms.caller.id)?;
        let from = home.issue.map_or_else(|| format!("task `{}`", parent.id), |number| format!("#{number}"));
        let body = format!("**{}** split this off from {from}.", parent.worker);
        tx.save_opening(&child.id, &Opening::new(&parent.worker, render::title(&title), body, true))?;
        let mut request = Request::new(agent, text);
        request.door = Door::Tool;
        admit(core, tx, request.checked(&core.masker)?, Origin::hop(parent, child))
    });
    let task = opened.await?;
    Ok(match task.outcome {
        None => format!("The issue is being opened, and {} has the task {}.", task.agent, task.id),
        Some(Outcome::HopCap) => {
            "The issue is being opened, but its task is held at the hop cap for a person.".into()
        }
        Some(_) => format!("The issue is being opened, but its task is {}. {}", task.state, task.note),
    })
}

/// The turn's thread and its repository, with the thread's own pull request unless `number` names another.
async fn find_pull(host: &TurnHost, forge: &Forge, number: Option<u64>) -> Fallible<(Thread, String, Pull)> {
    let id = host.task.thread.clone();
    let thread = host.run.core.read(move |tx| load_thread(tx, &id)).await?;
    let repo = thread.repo.clone().filter(|repo| !is_local(repo));
    let pull = match (&repo, number) {
        (Some(repo), Some(number)) => Some(forge.gitea().pull(repo, number).await?),
        _ => forge.pull_of(&host.run.core, &thread).await?,
    };
    let none = "this thread has no pull request; one is opened after a turn that changed files";
    repo.zip(pull).map(|(repo, pull)| (thread, repo, pull)).ok_or_else(|| invalid(none))
}

async fn read_pull_request(
    host: &TurnHost,
    forge: &Forge,
    arguments: Map<String, Value>,
) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        number: Option<u64>,
    }
    let core = &host.run.core;
    let (_, repo, pull) = find_pull(host, forge, read::<Arguments>(host, arguments)?.number).await?;
    let (roster, number) = (forge.roster().await?, pull.number);
    let name = repo.clone();
    let known = core.read(move |tx| match tx.thread_by_issue(&name, number)? {
        Some(thread) => Ok((thread.untrusted, tx.opening(&thread.id)?)),
        None => Ok((false, None)),
    });
    let (untrusted, copy) = known.await?;
    let untrusted = untrusted || roster.speaker(&pull.user, &pull.body) == Speaker::Stranger;
    if untrusted && !host.task.terms.untrusted {
        return Err(invalid("a stranger's text is behind that pull request; a person can summon you there"));
    }
    let opening = copy.unwrap_or_else(|| {
        Opening::new(&pull.user.login, pull.title.clone(), Marker::strip(&pull.body).to_owned(), false)
    });
    let state = if pull.merged { "merged" } else { &pull.state };
    let name = format!(
        "Pull request #{number} ({state}; {} at {} into {})",
        pull.head.name, pull.head.sha, pull.base.name
    );
    let issue = forge.gitea().issue(&repo, number).await?;
    let remarks = briefing::remarks(core, forge, &roster, &repo, &issue).await?;
    let budget = core.limits.briefing_size;
    let parts = [
        briefing::introduce(&name, &opening, untrusted, budget),
        briefing::listed("Comments and reviews", &remarks.iter().collect::<Vec<_>>(), budget),
        briefing::diff(forge, &repo, number, LONGEST_DIFF).await?,
    ];
    Ok(parts.join("\n"))
}

async fn review(host: &TurnHost, forge: &Forge, arguments: Map<String, Value>) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        verdict: String,
        text: String,
        #[serde(default)]
        comments: Vec<Line>,
    }
    #[derive(Deserialize)]
    struct Line {
        path: String,
        line: std::num::NonZeroU32,
        text: String,
    }
    let Arguments { verdict, text: words, comments } = read(host, arguments)?;
    let (verdict, concludes) = match verdict.to_lowercase().replace(['-', ' '], "_").as_str() {
        // A real approval would count towards a branch rule that is there to involve a person.
        "approve" | "approved" => (Verdict::Comment, "approves"),
        "request_changes" => (Verdict::RequestChanges, "requests changes"),
        "comment" => (Verdict::Comment, "comments"),
        _ => return Err(invalid("`verdict` must be approve, request_changes or comment")),
    };
    if comments.len() > MOST_LINE_COMMENTS
        || comments.iter().map(|line| &line.text).chain([&words]).any(|text| text.len() > LONGEST_SAID)
    {
        return Err(invalid(format!(
            "a review may have {MOST_LINE_COMMENTS} line comments, and {LONGEST_SAID} bytes in each text"
        )));
    }
    let (thread, repo, pull) = find_pull(host, forge, None).await?;
    let (agent, roster) = (&host.task.worker, forge.roster().await?);
    let on_lines = comments.iter().map(|line| format!("\n\nOn {}:{}: {}", line.path, line.line, line.text));
    record(host, "reviewed", format!("{agent} {concludes}. {words}{}", on_lines.collect::<String>()), None)
        .await?;

    let marker = Marker::new("review", &new_id());
    let body = marker.stamp(&format!("**{agent} {concludes}.**\n\n{}", render::tame(&words, true)));
    let lines: Vec<_> = comments
        .iter()
        .map(|line| {
            (line.path.clone(), u64::from(line.line.get()), marker.stamp(&render::tame(&line.text, true)))
        })
        .collect();
    let own = forge.account_of(&roster, agent);
    let send = async |account: &hopgate_forge_mirror::Gitea| {
        // Gitea lets the author of a pull request only comment on it.
        let verdict = if account.whoami().await? == pull.user { Verdict::Comment } else { verdict };
        account.review(&repo, pull.number, &pull.head.sha, verdict, &body, &lines).await
    };
    let sent: Result<_, ForgeError> = match send(own.as_ref().unwrap_or(&forge.gitea())).await {
        Err(error) if own.is_some() && lacks_access(&error) => send(&forge.gitea()).await,
        sent => sent,
    };
    let sent = sent?;
    if thread.is_pull {
        // The thread's own record has it, so a briefing need not fetch it too.
        let posted = forge.gitea().review_comments(&repo, pull.number, sent.id).await.unwrap_or_default();
        let mut said = Said::review(Speaker::Gateway, &sent);
        said.parts.extend(posted.iter().map(Into::into));
        let marked = host.run.core.write(move |_, tx| {
            Ok(said
                .parts
                .iter()
                .try_for_each(|part| tx.mark_processed(&part.source, Marker::strip(&part.text)).map(drop))?)
        });
        marked.await?;
    }
    Ok(format!("The review is on pull request #{}, for the commit {}.", pull.number, pull.head.sha))
}
