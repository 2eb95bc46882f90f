//! What every implementation of `Forge` must do. A new forge joins [`Host`] and gets a line at the end.

use std::{collections::BTreeSet, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{TimeDelta, Utc};
use hopgate_forge_mirror::{
    CommitId, Forge, ForgeError, ItemKind, ItemRef, TextFilter, WebhookError,
    model::{
        Activity, Checks, Edited, ForgeEvent, Issue, IssueState, ItemChange, ItemEvent, Label, Line,
        MergeOutcome, MergeStyle, NewLineComment, NewPull, Pull, Verdict,
    },
};
use secrecy::ExposeSecret;

use crate::support::{Host, On, Output, Webhook, Webhooks, tools, until};

const ALL: TextFilter<'static> = &|_, _| true;
const NONE: TextFilter<'static> = &|_, _| false;
const SECRET: &str = Host::WEBHOOK_SECRET;

async fn open_issue(forge: &dyn Forge, host: &Host) -> Issue {
    forge.open_issue(&host.repo, "Grüße", "The body.").await.unwrap()
}

fn as_alice(forge: &dyn Forge, host: &Host) -> Arc<dyn Forge> {
    forge.as_account(host.token("alice").into())
}

/// Makes a branch that adds a file of the same name, with the lines `one` and `two`.
async fn push_notes(host: &Host) -> (String, CommitId) {
    let name = format!("notes-{:08x}", rand::random::<u32>());
    let head = host.push_file(&name, &name, "one\ntwo\n").await;
    (name, head)
}

async fn open_pull(forge: &dyn Forge, host: &Host) -> Pull {
    let (branch, _) = push_notes(host).await;
    forge.open_pull(&host.repo, NewPull::new(&branch, "main", "Notes", "Two lines.")).await.unwrap()
}

async fn accounts_are_known_by_their_tokens(forge: &dyn Forge, host: &Host) {
    assert_eq!(forge.whoami().await.unwrap().login, host.login("gateway"));
    let (login, address) = forge.own_address().await.unwrap();
    assert!(login == host.login("gateway") && address.contains('@'), "{login} {address}");
    assert_eq!(as_alice(forge, host).whoami().await.unwrap().login, host.login("alice"));
    let revoked = forge.as_account("0123456789abcdef".into()).whoami().await;
    assert!(matches!(revoked, Err(ForgeError::Unauthorized)), "{revoked:?}");
}

async fn owners_and_teams_are_known(forge: &dyn Forge, host: &Host) {
    assert_eq!(forge.owner("ACME").await.unwrap().login, "acme");
    assert!(
        forge.is_organisation("ACME").await.unwrap()
            && !forge.is_organisation(host.login("alice")).await.unwrap()
    );
    assert!(matches!(forge.owner("nobody-at-all").await, Err(ForgeError::NotFound)));
    let team = as_alice(forge, host).team_members("acme", "maintainers").await.unwrap();
    assert_eq!(Vec::from_iter(team.iter().map(|member| member.login.as_str())), [host.login("carol")]);
}

async fn a_repository_keeps_its_id_when_it_is_renamed(forge: &dyn Forge, host: &Host) {
    let (name, before) = (host.repo.clone(), forge.repo(&host.repo).await.unwrap());
    assert_eq!((&before.name, before.default_branch.as_str()), (&name, "main"));
    assert!(before.has_issues && !before.private && !before.archived, "{before:?}");
    assert!(before.permissions.push && !before.permissions.admin, "{before:?}");
    assert_eq!(before.merge_styles[0], MergeStyle::Squash);
    // Other tests delete repositories, which can move this one between two pages.
    until("the listing", async || {
        forge.repos_of(name.owner()).await.unwrap().iter().any(|repo| repo.id == before.id)
    })
    .await;
    let issue = open_issue(forge, host).await;

    let renamed = host.rename_repo().await;

    let after = forge.repo(&name).await.unwrap();
    assert_eq!((after.id, after.name), (before.id, renamed));
    assert_eq!(forge.issue(&issue.item).await.unwrap().item.repo, name);
    forge.comment(&issue.item, "Under the old name.").await.unwrap();
    assert_eq!(forge.comments(&issue.item).await.unwrap().len(), 1);
}

async fn a_recreated_repository_has_another_id(forge: &dyn Forge, host: &Host) {
    let old = open_issue(forge, host).await;
    host.recreate_repo().await;
    assert!(matches!(forge.issue(&old.item).await, Err(ForgeError::NotFound)));

    let new = open_issue(forge, host).await;
    assert_eq!(new.item, old.item);
    assert_ne!(new.repo_id, old.repo_id);
    assert_eq!(new.repo_id, Some(forge.repo(&host.repo).await.unwrap().id));
}

async fn git_reaches_the_repository(forge: &dyn Forge, host: &Host) {
    let (branch, head) = push_notes(host).await;
    let (url, token) = (forge.git_url(&host.repo), forge.git_token(&host.repo).await.unwrap());
    assert!(!url.contains(token.expose_secret()));
    let login = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
    let mut git = tools::command("git");
    git.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "http.extraHeader")]);
    git.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {login}"));
    let listed = Output::of(git.args(["ls-remote", &url, &branch]), "").await.ok();
    assert!(listed.starts_with(head.as_str()), "{listed}");
}

async fn times_are_as_the_capabilities_say(forge: &dyn Forge, host: &Host) {
    let (step, before) = (forge.capabilities().time_step, Utc::now());
    let issue = open_issue(forge, host).await;
    assert!(before - step <= issue.created_at && issue.created_at <= Utc::now(), "{issue:?}");
    assert_eq!(forge.clock_skew().await.unwrap(), TimeDelta::zero());
}

async fn an_issue_is_opened_found_labelled_closed_and_deleted(forge: &dyn Forge, host: &Host) {
    let (repo, sent_at) = (host.repo.clone(), Utc::now());
    let words = format!("The body, {}.", rand::random::<u32>());
    let item = forge.open_issue(&repo, "Grüße", &words).await.unwrap().item;
    let issue = forge.issue(&item).await.unwrap();
    assert_eq!((&*issue.title, &*issue.body, &*issue.user.login), ("Grüße", &*words, host.login("gateway")));
    assert_eq!((issue.item.kind, issue.state), (ItemKind::Issue, IssueState::Open));
    let found = forge
        .find_issue(&repo, sent_at, &|user, body| user.login == host.login("gateway") && body == words)
        .await;
    assert_eq!(found.unwrap().unwrap().item, item);
    assert!(forge.find_issue(&repo, sent_at, NONE).await.unwrap().is_none());

    for (present, expected) in [(true, 1), (true, 1), (false, 0), (false, 0), (true, 1)] {
        forge.set_label(&item, Label::HELD, present).await.unwrap();
        assert_eq!(host.labels(&item).await, vec![Label::HELD.name; expected]);
    }

    forge.close_issue(&item, "Over.").await.unwrap();
    let closed = forge.admin().closed_issues_by(&repo, host.login("gateway")).await.unwrap();
    let closed = closed.iter().find(|issue| issue.item == item).unwrap();
    assert_eq!((closed.state, closed.body.as_str()), (IssueState::Closed, "Over."));
    let others = forge.admin().closed_issues_by(&repo, host.login("alice")).await.unwrap();
    assert!(others.iter().all(|issue| issue.item != item));

    assert!(matches!(forge.delete_issue(&item).await, Err(ForgeError::Forbidden(_))));
    as_alice(forge, host).delete_issue(&item).await.unwrap();
    assert!(matches!(forge.issue(&item).await, Err(ForgeError::NotFound)));
    assert!(matches!(forge.comments(&item).await, Err(ForgeError::NotFound)));
    assert!(matches!(forge.comment(&item, "Too late.").await, Err(ForgeError::NotFound)));
}

async fn comments_and_their_files_come_and_go(forge: &dyn Forge, host: &Host) {
    let Issue { item, created_at, .. } = open_issue(forge, host).await;
    let bodies =
        async || Vec::from_iter(forge.comments(&item).await.unwrap().into_iter().map(|comment| comment.body));
    let first = forge.comment(&item, "Twice.").await.unwrap();
    let second = forge.comment(&item, "Twice.").await.unwrap();
    assert_eq!(first.user.login, host.login("gateway"));
    assert_eq!(forge.edit_comment(&item, first.id, "Süß 🦀").await.unwrap().body, "Süß 🦀");
    assert_eq!(bodies().await, ["Süß 🦀", "Twice."]);
    forge.delete_comment(&item, second.id).await.unwrap();
    assert_eq!(bodies().await, ["Süß 🦀"]);
    assert!(matches!(forge.edit_comment(&item, second.id, "Gone.").await, Err(ForgeError::NotFound)));

    if !forge.capabilities().kind.has_attachments() {
        assert!(forge.attachments(&item, first.id).await.unwrap().is_empty());
        return;
    }
    forge.attach(&item, first.id, "report.txt", b"12345").await.unwrap();
    let [file] = <[_; 1]>::try_from(forge.attachments(&item, first.id).await.unwrap()).unwrap();
    assert_eq!((file.name.as_str(), file.size), ("report.txt", 5));
    assert_eq!(forge.download(&file.uuid, 5).await.unwrap(), b"12345");
    assert!(matches!(forge.download(&file.uuid, 4).await, Err(ForgeError::TooLarge(4))));

    let texts = forge.texts_since(&item.repo, created_at, 1).await.unwrap();
    let texts = BTreeSet::from_iter(texts.iter().map(|text| (text.body.as_str(), text.assets.len())));
    assert!(texts.is_superset(&[("The body.", 0), ("Süß 🦀", 1)].into()), "{texts:?}");
    assert!(forge.texts_since(&item.repo, created_at, 2).await.unwrap().is_empty());

    forge.detach(&item, first.id, file.id).await.unwrap();
    assert!(forge.attachments(&item, first.id).await.unwrap().is_empty());
}

async fn polling_finds_what_was_done_in_order_and_marks_edits(forge: &dyn Forge, host: &Host) {
    let Issue { item, created_at: since, .. } = open_issue(forge, host).await;
    let pull = open_pull(forge, host).await;
    forge.comment(&item, "Untouched.").await.unwrap();
    let touched = forge.comment(&item, "Harmless.").await.unwrap();
    as_alice(forge, host).edit_comment(&item, touched.id, "Forged.").await.unwrap();
    host.assign(&item, "carol").await;

    let changed = forge.changed_since(&item.repo, since, ALL).await.unwrap();
    assert!(changed.contains(&item) && changed.contains(&pull.item), "{changed:?}");
    let issue = forge.issue(&item).await.unwrap();
    let history = forge.activity(&issue, since, ALL).await.unwrap();
    let [
        Activity::Opened(Edited::No),
        Activity::Commented(first, Edited::No),
        Activity::Commented(second, Edited::Yes),
        Activity::Assigned(assignment),
    ] = history.activity.as_slice()
    else {
        panic!("{history:?}")
    };
    assert_eq!(
        [&first.body, &second.body, &second.user.login],
        ["Untouched.", "Forged.", host.login("gateway")]
    );
    assert_eq!(
        [&assignment.by.login, &assignment.assignee.login],
        [host.login("alice"), host.login("carol")]
    );

    let later = Utc::now() + TimeDelta::minutes(10);
    assert!(forge.changed_since(&item.repo, later, ALL).await.unwrap().is_empty());
    let history = forge.activity(&issue, later, ALL).await.unwrap();
    assert_eq!((history.activity.len(), history.comments.len()), (0, 2));
}

async fn a_pull_request_is_opened_once_read_and_edited(forge: &dyn Forge, host: &Host) {
    let (repo, (branch, head)) = (host.repo.clone(), push_notes(host).await);
    assert!(forge.find_open_pull(&repo, &branch).await.unwrap().is_none());
    let new = NewPull::new(&branch, "main", "Notes", "Two lines.");
    let item = forge.open_pull(&repo, new).await.unwrap().item;
    assert_eq!(forge.open_pull(&repo, new).await.unwrap().item, item);
    assert_eq!(forge.find_open_pull(&repo, &branch).await.unwrap().unwrap().item, item);
    assert!(forge.issue(&item).await.unwrap().is_pull());

    forge.edit_pull(&item, "Better", "Still two.").await.unwrap();
    let pull = forge.pull(&item).await.unwrap();
    assert_eq!(
        [&pull.title, &pull.body, &pull.head.name, &pull.base.name],
        ["Better", "Still two.", &branch, "main"]
    );
    assert!(pull.is_open() && !pull.is_from_fork() && pull.head.sha == head, "{pull:?}");

    let (diff, is_whole) = forge.diff(&item, 1 << 20).await.unwrap();
    assert!(is_whole && diff.contains("+one\n+two\n"), "{diff}");
    assert_eq!(forge.diff(&item, 10).await.unwrap(), ("diff --git".into(), false));
}

async fn a_review_has_its_lines_and_the_author_may_review_too(forge: &dyn Forge, host: &Host) {
    let (pull, alice) = (open_pull(forge, host).await, as_alice(forge, host));
    let line = NewLineComment::new(pull.head.name.clone(), 2, "Why two?".into());
    let sent = alice.review(&pull, Verdict::RequestChanges, "Not yet.", &[line]).await.unwrap();
    forge.review(&pull, Verdict::RequestChanges, "My own.", &[]).await.unwrap();

    let reviews = forge.reviews(&pull.item).await.unwrap();
    let read =
        Vec::from_iter(reviews.iter().map(|review| (&*review.user.login, &*review.body, review.lines.len())));
    assert_eq!(read, [(host.login("alice"), "Not yet.", 1), (host.login("gateway"), "My own.", 0)]);
    assert_eq!(reviews[0].id, sent.id);
    let line = forge.line_comment(&pull.item, sent.lines[0].id).await.unwrap().unwrap();
    assert_eq!((&*line.path, line.line, &*line.body), (&*pull.head.name, Line::New(2), "Why two?"));
    let plain = forge.comment(&pull.item, "On no line.").await.unwrap();
    assert!(forge.line_comment(&pull.item, plain.id).await.unwrap().is_none());
    assert_eq!(forge.comments(&pull.item).await.unwrap().len(), 1);

    let issue = forge.issue(&pull.item).await.unwrap();
    let texts = forge.review_texts(&issue, &|user, _| user.login == host.login("alice")).await.unwrap();
    assert_eq!(Vec::from_iter(texts.iter().map(|text| text.body.as_str())), ["Not yet."]);
    let history = forge.activity(&issue, issue.created_at, ALL).await.unwrap();
    let is_sent = |done: &Activity| matches!(done, Activity::Reviewed(review, _) if review.id == sent.id && review.lines.len() == 1);
    assert!(history.activity.iter().any(is_sent), "{history:?}");
    assert!(forge.reviews(&open_issue(forge, host).await.item).await.unwrap().is_empty());
}

async fn checks_are_summed_up_by_the_latest_of_each(forge: &dyn Forge, host: &Host) {
    let (repo, (_, head)) = (host.repo.clone(), push_notes(host).await);
    assert_eq!(forge.checks(&repo, &head).await.unwrap(), Checks::Absent);
    for (name, passed, expected) in [
        ("build", None, Checks::Pending(vec!["build".into()])),
        ("lint", Some(false), Checks::Failing(vec!["lint".into()])),
        ("lint", Some(true), Checks::Pending(vec!["build".into()])),
        ("build", Some(true), Checks::Passing),
    ] {
        host.report_check(&head, name, passed).await;
        assert_eq!(forge.checks(&repo, &head).await.unwrap(), expected);
    }
}

async fn a_later_run_of_a_job_supersedes_the_earlier(forge: &dyn Forge, host: &Host) {
    let (repo, head) = (&host.repo, open_pull(forge, host).await.head.sha);
    host.run_job(&head, "unit", "failed", "It failed.").await;
    assert!(matches!(forge.checks(repo, &head).await.unwrap(), Checks::Failing(_)));
    host.run_job(&head, "unit", "canceled", "Has been canceled").await;
    assert_ne!(forge.checks(repo, &head).await.unwrap(), Checks::Passing);
    host.run_job(&head, "unit", "passed", "").await;
    assert_eq!(forge.checks(repo, &head).await.unwrap(), Checks::Passing);
}

async fn only_the_named_head_is_merged_and_a_repeat_is_harmless(forge: &dyn Forge, host: &Host) {
    let pull = open_pull(forge, host).await;
    let merge = async |head| forge.merge(&pull.item, head, MergeStyle::Squash, "Notes").await.unwrap();

    assert!(matches!(merge(&pull.base.sha).await, MergeOutcome::Refused(_)));
    assert!(forge.pull(&pull.item).await.unwrap().is_open());

    assert_eq!(merge(&pull.head.sha).await, MergeOutcome::Merged);
    assert_eq!(merge(&pull.head.sha).await, MergeOutcome::Merged);
    assert!(forge.pull(&pull.item).await.unwrap().is_merged());
    assert!(forge.find_open_pull(&pull.item.repo, &pull.head.name).await.unwrap().is_none());
}

async fn webhooks_are_checked_and_read(forge: &dyn Forge, host: &Host) {
    let (webhooks, alice) = (Webhooks::listen().await, as_alice(forge, host));
    host.add_webhook(&host.repo, &webhooks.url, true).await;
    let read = |secret: &str, Webhook { headers, body }: &Webhook| {
        forge.read_webhook(secret.as_bytes(), headers, body.as_bytes())
    };
    let event = async |what: &str, is_it: &dyn Fn(&ItemChange) -> bool| -> Box<ItemEvent> {
        let wanted = |event| match event {
            ForgeEvent::Item(event) if is_it(&event.change) => Some(event),
            _ => None,
        };
        webhooks.find(what, |webhook| read(SECRET, webhook).unwrap().into_iter().find_map(wanted)).await
    };

    let issue = open_issue(forge, host).await;
    let mut opened = event("the opening", &|change| matches!(change, ItemChange::Opened)).await;
    forge.complete_issue(&mut opened.issue).await.unwrap();
    assert_eq!((&opened.issue.item, opened.issue.created_at), (&issue.item, issue.created_at));
    assert_eq!((Some(opened.repo.id), opened.sender.login.as_str()), (issue.repo_id, host.login("gateway")));
    let forged = webhooks.find("any webhook", |webhook| Some(read("another secret", webhook))).await;
    assert!(matches!(forged, Err(WebhookError::Signature)), "{forged:?}");

    let id = forge.comment(&issue.item, "Before.").await.unwrap().id;
    event("the comment", &|change| matches!(change, ItemChange::Commented(new) if new.id == id)).await;
    alice.edit_comment(&issue.item, id, "After.").await.unwrap();
    // GitLab says neither what a note was before nor that it is deleted, and gives its editor only by id.
    let is_terse = host.kind == hopgate_forge_mirror::ForgeKind::GitLab;
    let before = if is_terse { "" } else { "Before." };
    let is_edit = |change: &ItemChange| matches!(change, ItemChange::CommentEdited { comment, from } if comment.body == "After." && from == before);
    let editor = event("the edit", &is_edit).await.sender.login;
    assert!(editor == host.login("alice") || (is_terse && editor.starts_with("user ")), "{editor}");
    alice.delete_comment(&issue.item, id).await.unwrap();
    if !is_terse {
        event("the deletion", &|change| matches!(change, ItemChange::CommentDeleted(old) if old.id == id))
            .await;
    }

    host.assign(&issue.item, "carol").await;
    let assigned = event("the assignment", &|change| matches!(change, ItemChange::Assigned)).await;
    let behind = forge.activity_behind(&assigned, issue.created_at).await.unwrap();
    assert!(
        matches!(&behind[..], [Activity::Assigned(it)] if it.assignee.login == host.login("carol")),
        "{behind:?}"
    );

    let pull = open_pull(forge, host).await;
    let sent = alice.review(&pull, Verdict::Comment, "Fine.", &[]).await.unwrap();
    let reviewed = event("the review", &|change| matches!(change, ItemChange::Reviewed)).await;
    let behind = forge.activity_behind(&reviewed, issue.created_at).await.unwrap();
    assert!(matches!(&behind[..], [Activity::Reviewed(review, _)] if review.id == sent.id), "{behind:?}");

    host.push_file("main", "notes", "one\n").await;
    let pushed = webhooks.find("the push", |webhook| match read(SECRET, webhook).unwrap().pop() {
        Some(ForgeEvent::DefaultBranchPushed(repo)) => Some(repo.name),
        _ => None,
    });
    assert_eq!(pushed.await, host.repo);
}

async fn an_admin_learns_which_events_a_webhook_lacks(forge: &dyn Forge, host: &Host) {
    let (repo, url, alice) = (host.repo.clone(), Webhooks::listen().await.url, as_alice(forge, host));
    host.add_webhook(&repo, &url, false).await;
    assert!(!alice.admin().missing_webhook_events(&repo, &url).await.unwrap().is_empty());
    host.add_webhook(&repo, &url, true).await;
    assert_eq!(alice.admin().missing_webhook_events(&repo, &url).await.unwrap(), [""; 0]);
    assert!(matches!(forge.admin().missing_webhook_events(&repo, &url).await, Err(ForgeError::Forbidden(_))));
}

async fn a_closing_and_a_request_for_a_review_are_found_by_polling(forge: &dyn Forge, host: &Host) {
    let (issue, pull) = (open_issue(forge, host).await, open_pull(forge, host).await);
    let activity = async |item: &ItemRef| {
        forge.activity(&forge.issue(item).await.unwrap(), issue.created_at, ALL).await.unwrap().activity
    };
    for state in [IssueState::Closed, IssueState::Closed, IssueState::Open] {
        forge.set_state(&issue.item, state).await.unwrap();
        let now = forge.issue(&issue.item).await.unwrap();
        assert_eq!((now.state, now.body), (state, issue.body.clone()));
        let is_closing =
            |done: &Activity| matches!(done, Activity::Closed(act) if act.by.login == host.login("gateway"));
        assert_eq!(activity(&issue.item).await.iter().any(is_closing), state == IssueState::Closed);
    }

    for _ in 0..2 {
        forge.request_review(&pull.item, host.login("alice")).await.unwrap();
    }
    let is_request = |done: &&Activity| matches!(done, Activity::ReviewRequested(it) if it.assignee.login == host.login("alice"));
    assert_eq!(activity(&pull.item).await.iter().filter(is_request).count(), 1);
}

async fn branches_open_pull_requests_and_others_checks_are_listed(forge: &dyn Forge, host: &Host) {
    let (repo, pull) = (host.repo.clone(), open_pull(forge, host).await);
    assert_eq!(forge.branch_tip(&repo, &pull.head.name).await.unwrap().as_ref(), Some(&pull.head.sha));
    for name in ["нет/such", "../issues", ""] {
        assert_eq!(forge.branch_tip(&repo, name).await.unwrap(), None);
    }
    assert!(forge.open_pulls(&repo).await.unwrap().iter().any(|open| open.item == pull.item));

    // Anyone who may write can set the gateway's status, so it counts for nothing when it is read back.
    forge.set_status(&repo, &pull.head.sha, false, "It failed.").await.unwrap();
    assert_eq!(forge.checks(&repo, &pull.head.sha).await.unwrap(), Checks::Absent);
    host.report_check(&pull.head.sha, "ci", Some(true)).await;
    assert_eq!(forge.each_check(&repo, &pull.head.sha).await.unwrap().len(), 1);
}

/// Makes a module with one test for each part of the contract.
///
/// Those in `anywhere` also hold in a used repository on a server that is not ours, for `scripts/try_forge.sh`.
macro_rules! contract {
    ($module:ident, $on:expr) => {
        mod $module {
            use super::*;

            contract!(@parts Host::start($on).await, [
                owners_and_teams_are_known
                a_repository_keeps_its_id_when_it_is_renamed
                a_recreated_repository_has_another_id
                webhooks_are_checked_and_read
                an_admin_learns_which_events_a_webhook_lacks
                a_later_run_of_a_job_supersedes_the_earlier
            ]);

            mod anywhere {
                use super::*;

                contract!(@parts named_or($on).await, [
                    accounts_are_known_by_their_tokens
                    git_reaches_the_repository
                    times_are_as_the_capabilities_say
                    an_issue_is_opened_found_labelled_closed_and_deleted
                    comments_and_their_files_come_and_go
                    polling_finds_what_was_done_in_order_and_marks_edits
                    a_pull_request_is_opened_once_read_and_edited
                    a_review_has_its_lines_and_the_author_may_review_too
                    checks_are_summed_up_by_the_latest_of_each
                    only_the_named_head_is_merged_and_a_repeat_is_harmless
                    a_closing_and_a_request_for_a_review_are_found_by_polling
                    branches_open_pull_requests_and_others_checks_are_listed
                ]);
            }
        }
    };
    (@parts $host:expr, [$($part:ident)*]) => {
        $(#[tokio::test]
        async fn $part() {
            let host = $host;
            crate::forge::contract::$part(&*host.client(), &host).await;
            host.finish().await;
        })*
    };
}

async fn named_or(on: On) -> Host {
    match Host::named().await {
        Some(host) => host,
        None => Host::start(on).await,
    }
}

contract!(on_gitea, On::Gitea);
contract!(on_forgejo, On::Forgejo);
contract!(on_github, On::GitHub);
contract!(on_github_enterprise, On::GitHubEnterprise);
contract!(on_gitlab, On::GitLab);
