//! The agents' tools that read from and write to the forge. Policy has allowed each call before it gets here.
//!
//! Invariant: a tool writes only to its own thread's repository, and nothing that it writes summons.

use std::time::Duration;

use hopgate_forge_mirror::{Marker, model::Pull, render};
use hopgate_launchers::{Tool, ToolReply};
use hopgate_ledger::{AuditEntry, AuditKind, Door, Outcome, Place, Task, Thread, Tx, forge::Opening};
use hopgate_tasks::{
    Error, Request,
    admission::{Origin, admit},
    lifecycle::{GATEWAY, LONGEST_SAID},
    rights,
    rows::{load_thread, new_id},
    text, threads,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    briefing,
    outgoing::{Outgoing, lane},
    read_issue,
    review::{Conclusion, QueuedReview, ReviewOutcome},
    review_draft::{Draft, Remark},
    service::Mirror,
    triggers,
};
use crate::{
    config::Config,
    findings::ReviewLog,
    forge::{Fallible, Fault, Speaker},
    live_turn::LiveTurn,
    sync::lock,
    tool_schema::tool,
};

/// How many comments and reviews one task may write, and how many child issues it may have open.
const MOST_WRITES: usize = 20;
const MOST_LINE_COMMENTS: usize = 50;
const LONGEST_DIFF: usize = 256 << 10;

/// How long the `review` tool waits for the delivery before it says that the review is on its way.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) fn tools(config: &Config, thread: &Thread) -> Vec<Tool> {
    let string = json!({ "type": "string" });
    let mut tools = Vec::new();
    let has_forge = config.forges.of_thread(thread).is_some();
    if has_forge {
        tools.push(tool(
            "comment",
            "Posts a comment in this thread at once. It summons nobody. Your final answer is posted anyway.",
            &["text"],
            json!({ "text": string }),
        ));
        tools.push(tool("read_issue", "Gives another issue's text and conversation. `repo` is [forge:]owner/name, and by default this thread's.", &["number"], json!({ "number": { "type": "integer" }, "repo": string }),));
        tools.push(tool(
            "open_issue",
            "Opens a child issue with a task for an agent, and returns without waiting for it. This is a hop.",
            &["title", "agent", "text"],
            json!({ "title": string, "agent": string, "text": string }),
        ));
    }
    if has_forge && thread.forge_repo().is_some() {
        tools.push(tool(
            "read_pull_request",
            "Gives a pull request's text, comments, reviews and diff: this thread's, or the one with this number.",
            &[],
            json!({ "number": { "type": "integer" } }),
        ));
        tools.push(tool(
            "read_checks",
            "Gives the CI checks on a pull request's newest commit, with the telling part of each failed job's log: \
             this thread's pull request, or the one with this number.",
            &[],
            json!({ "number": { "type": "integer" } }),
        ));
        let line = json!({
            "type": "object", "required": ["path", "line", "text"],
            "properties": {
                "path": string, "line": { "type": "integer" }, "text": string,
                "start_line": { "type": "integer", "description": "The first line, if the comment is on several." },
                "suggestion": {
                    "type": "string",
                    "description": "Whole lines that replace start_line to line, for a person to apply. Empty deletes them.",
                },
            },
        });
        tools.push(tool(
            "review",
            "Reviews this thread's pull request, with comments on lines of its new files. It merges nothing.",
            &["verdict", "text"],
            json!({
                "verdict": { "type": "string", "enum": ["approve", "request_changes", "comment"] },
                "text": string, "comments": { "type": "array", "items": line },
                "fixed": {
                    "type": "array", "items": { "type": "integer" },
                    "description": "The numbers of earlier findings that are now fixed.",
                },
            }),
        ));
    }
    tools
}

/// `None` if the tool is not one of these.
pub(crate) async fn call(turn: &LiveTurn, name: &str, arguments: Map<String, Value>) -> Option<ToolReply> {
    let id = turn.task.thread.clone();
    let thread = turn.store.read_retrying(move |tx| load_thread(tx, &id)).await.ok()?;
    let mirror = &Mirror::of_thread(&turn.store, &thread)?;
    let done = match name {
        "comment" => comment(turn, arguments).await,
        "open_issue" => open_issue(turn, arguments).await,
        "read_issue" => {
            turn.run.on_forge(async { read_issue::read(turn, mirror, read(turn, arguments)?).await }).await
        }
        "read_pull_request" => turn.run.on_forge(read_pull_request(turn, mirror, arguments)).await,
        "read_checks" => turn.run.on_forge(read_checks(turn, mirror, arguments)).await,
        "review" => turn.run.on_forge(review(turn, mirror, arguments)).await,
        _ => return None,
    };
    Some(done.map(|answer| turn.store.mask(&answer)).map_err(|fault| fault.explain(mirror.forge.settings())))
}

/// The arguments, with secrets masked.
fn read<T: DeserializeOwned>(turn: &LiveTurn, arguments: Map<String, Value>) -> Fallible<T> {
    let mut arguments = Value::Object(arguments);
    turn.store.config().rules.masker.mask_json(&mut arguments);
    serde_json::from_value(arguments).map_err(|error| invalid(format!("the arguments are wrong: {error}")))
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::Local(Error::Invalid(message.into()))
}

/// Puts an agent's words into its thread's record and into the outbox together, unless it has written too often.
fn record(tx: &mut Tx, task: &Task, did: &str, words: &str, outgoing: &Outgoing) -> Result<(), Error> {
    let mut written = 0;
    tx.each_said(&task.thread, 0, |entry| {
        let is_own = entry.task.as_ref() == Some(&task.id) && entry.actor != GATEWAY;
        written += usize::from(is_own && entry.is(AuditKind::Comment));
        entry.at >= task.created_at
    })?;
    if written >= MOST_WRITES {
        let message =
            format!("a task may comment and review {MOST_WRITES} times; put the rest in your answer");
        return Err(Error::Forbidden(message));
    }
    let entry = AuditEntry::new(&task.thread, AuditKind::Comment, &task.worker, &json!({ "did": did }));
    tx.audit(entry.about(&task.id).saying(Some(text::cut(words, LONGEST_SAID))))?;
    Ok(tx.enqueue(&lane(task.shown_in()), outgoing)?)
}

async fn comment(turn: &LiveTurn, arguments: Map<String, Value>) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        text: String,
    }
    let Arguments { text } = read(turn, arguments)?;
    if text.trim().is_empty() {
        return Err(invalid("`text` is empty"));
    }
    let outgoing = Outgoing::Comment { id: new_id(), agent: turn.task.worker.clone(), text: text.clone() };
    turn.write(move |_, tx, task| record(tx, task, "commented", &text, &outgoing)).await?;
    Ok("The comment is on its way.".into())
}

async fn open_issue(turn: &LiveTurn, arguments: Map<String, Value>) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        title: String,
        agent: String,
        text: String,
    }
    let Arguments { title, agent, text } = read(turn, arguments)?;
    let opened = turn.write(move |rules, tx, parent| {
        if tx.open_children(&parent.id)?.len() >= MOST_WRITES {
            return Err(Error::Forbidden(format!(
                "a task may have {MOST_WRITES} open tasks of its own at once"
            )));
        }
        // Refused here, a request leaves no issue behind.
        rights::skill_for(&parent.terms.caller, rules.agent(&agent)?, None)?;
        let home = load_thread(tx, &parent.thread)?;
        let place =
            Place { issue: None, untrusted: home.untrusted || parent.terms.untrusted, ..home.place() };
        let child = threads::create(tx, place, None)?;
        tx.add_member(&child.id, &parent.terms.caller.id)?;
        let from = home.link().unwrap_or_else(|| format!("task `{}`", parent.id));
        let body = format!("**{}** split this off from {from}.", parent.worker);
        tx.save_opening(&child.id, &Opening::new(&parent.worker, render::title(&title), body, true))?;
        let mut request = Request::new(agent, text);
        request.door = Door::Tool;
        admit(rules, tx, request.checked(&rules.masker)?, Origin::hop(parent, child))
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

/// The pull request with this number in the thread's repository, or else the thread's own.
async fn find_pull(turn: &LiveTurn, mirror: &Mirror, number: Option<u64>) -> Fallible<Pull> {
    let id = turn.task.thread.clone();
    let thread = mirror.store.read(move |tx| load_thread(tx, &id)).await?;
    let pull = match number {
        Some(number) => mirror.pull_in(&thread, number).await?,
        None => mirror.pull_of(&thread).await?,
    };
    pull.ok_or_else(|| {
        invalid("this thread has no pull request; one is opened after a turn that changed files")
    })
}

/// The arguments of a tool that reads a pull request.
#[derive(Deserialize)]
struct PullArguments {
    number: Option<u64>,
}

/// A pull request that the task may read, whether a stranger's text is behind it, and the ledger's copy of its text.
async fn readable_pull(
    turn: &LiveTurn,
    mirror: &Mirror,
    number: Option<u64>,
) -> Fallible<(Pull, bool, Option<Opening>)> {
    let pull = find_pull(turn, mirror, number).await?;
    let (roster, item) = (mirror.forge.roster().await?, pull.item.clone());
    let known = mirror.store.read(move |tx| match tx.thread_by_item(&item)? {
        Some(thread) => Ok((thread.untrusted, tx.opening(&thread.id)?)),
        None => Ok((false, None)),
    });
    let (untrusted, copy) = known.await?;
    let untrusted = untrusted || roster.speaker(&pull.user, &pull.body) == Speaker::Stranger;
    if untrusted && !turn.task.terms.untrusted {
        return Err(invalid("a stranger's text is behind that pull request; a person can summon you there"));
    }
    Ok((pull, untrusted, copy))
}

async fn read_checks(turn: &LiveTurn, mirror: &Mirror, arguments: Map<String, Value>) -> Fallible<String> {
    let PullArguments { number } = read(turn, arguments)?;
    triggers::report(mirror, &readable_pull(turn, mirror, number).await?.0).await
}

async fn read_pull_request(
    turn: &LiveTurn,
    mirror: &Mirror,
    arguments: Map<String, Value>,
) -> Fallible<String> {
    let PullArguments { number } = read(turn, arguments)?;
    let (pull, untrusted, copy) = readable_pull(turn, mirror, number).await?;
    let roster = mirror.forge.roster().await?;
    let opening = copy.unwrap_or_else(|| {
        Opening::new(&pull.user.login, pull.title.clone(), Marker::strip(&pull.body).to_owned(), false)
    });
    let name = format!(
        "Pull request {} ({}; {} at {} into {})",
        pull.link(),
        pull.state,
        pull.head.name,
        pull.head.sha,
        pull.base.name
    );
    let issue = mirror.forge.client().issue(&pull.item).await?;
    let remarks = briefing::remarks(mirror, &roster, &issue).await?;
    let budget = mirror.store.config().rules.limits.briefing_size;
    let parts = [
        briefing::introduce(&name, &opening, untrusted, budget),
        briefing::listed("Comments and reviews", &remarks.iter().collect::<Vec<_>>(), budget),
        review_log(mirror, &pull).await?.list_open(budget / 4),
        briefing::diff(&mirror.forge, &pull.item, LONGEST_DIFF).await?,
    ];
    if number.is_none() || find_pull(turn, mirror, None).await.is_ok_and(|own| own.item == pull.item) {
        *lock(&turn.shown_commit) = Some(pull.head.sha);
    }
    Ok(parts.join("\n"))
}

async fn review(turn: &LiveTurn, mirror: &Mirror, arguments: Map<String, Value>) -> Fallible<String> {
    #[derive(Deserialize)]
    struct Arguments {
        verdict: String,
        text: String,
        #[serde(default)]
        comments: Vec<Remark>,
        #[serde(default)]
        fixed: Vec<u32>,
    }
    let Arguments { verdict, text: words, comments, fixed } = read(turn, arguments)?;
    let conclusion = Conclusion::parse(&verdict)
        .ok_or_else(|| invalid("`verdict` must be approve, request_changes or comment"))?;
    if comments.len() > MOST_LINE_COMMENTS
        || comments.iter().map(|line| &line.text).chain([&words]).any(|text| text.len() > LONGEST_SAID)
    {
        return Err(invalid(format!(
            "a review may have {MOST_LINE_COMMENTS} line comments, and {LONGEST_SAID} bytes in each text"
        )));
    }
    let pull = find_pull(turn, mirror, None).await?;
    let shown = lock(&turn.shown_commit).clone().filter(|_| pull.is_open());
    let head = shown.unwrap_or_else(|| pull.head.sha.clone());
    let draft = Draft::new(mirror, &pull, &head, &review_log(mirror, &pull).await?, comments, fixed).await?;
    let mut review = QueuedReview {
        id: new_id(),
        task: turn.task.id.clone(),
        agent: turn.task.worker.clone(),
        pull: pull.item,
        head,
        conclusion,
        text: words,
        lines: Vec::new(),
    };
    let queued = turn.write(move |_, tx, task| {
        let pull = tx.thread_by_item(&review.pull)?.map_or_else(|| task.thread.clone(), |pull| pull.id);
        let mut log = ReviewLog::load(tx, &pull)?;
        let told = draft.enter(&mut log, &mut review, tx.now());
        record(tx, task, "reviewed", &review.transcript(), &Outgoing::Review(review.clone()))?;
        log.save(tx, &pull).map(|()| (review, told))
    });
    let (review, told) = queued.await?;

    let (link, head) = (mirror.forge.link(&review.pull), &review.head);
    match tokio::time::timeout(REVIEW_TIMEOUT, delivery_of(turn, &review)).await {
        Ok(ReviewOutcome::Posted) => {
            Ok(format!("The review is on pull request {link}, for the commit {head}. {told}").trim_end().into())
        }
        Ok(ReviewOutcome::Refused(reason)) => Err(invalid(format!("the review was not posted: {reason}"))),
        Err(_) => Ok(format!(
            "The review for the commit {head} is on its way to pull request {link}, and is sent until the forge \
             takes it. Do not send it again. {told}"
        ).trim_end().into()),
    }
}

async fn review_log(mirror: &Mirror, pull: &Pull) -> Fallible<ReviewLog> {
    let item = pull.item.clone();
    let log = mirror.store.read(move |tx| match tx.thread_by_item(&item)? {
        Some(thread) => ReviewLog::load(tx, &thread.id),
        None => Ok(ReviewLog::default()),
    });
    Ok(log.await?)
}

/// Waits until the outbox is done with a review. Another node may be the one that delivers it.
async fn delivery_of(turn: &LiveTurn, review: &QueuedReview) -> ReviewOutcome {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let (review, thread) = (review.clone(), turn.task.shown_in().to_owned());
        // The review is queued whatever this read says, so its failure must not make the agent send another.
        if let Ok(Some(outcome)) = turn.store.read(move |tx| review.outcome(tx, &thread)).await {
            return outcome;
        }
    }
}
