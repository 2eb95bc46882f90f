//! What every implementation of `Forge` must do. A new forge implements [`Fixture`] and gets a line at the end.

mod gitea;

use std::{collections::BTreeSet, sync::Arc};

use chrono::{TimeDelta, Utc};
use hopgate_forge_mirror::{
    CommitId, Forge, ForgeError, ItemKind, ItemRef, RepoRef, TextFilter, WebhookError,
    model::{
        Activity, Checks, Edited, ForgeEvent, Issue, IssueState, ItemChange, ItemEvent, Label, Line,
        MergeOutcome, MergeStyle, NewLineComment, NewPull, Pull, Verdict,
    },
};
use secrecy::{ExposeSecret, SecretString};

use crate::support::{Output, Webhook, Webhooks, tools, until};

/// A fresh public repository of the organisation `acme`, and what people do there that [`Forge`] cannot.
///
/// `alice` owns it, `gateway` may write to it, and `carol` alone is in the team `maintainers`.
trait Fixture {
    async fn start() -> Self;
    /// The implementation under test, as `gateway`.
    fn connect(&self) -> Arc<dyn Forge>;
    fn token(&self, account: &str) -> SecretString;
    /// It has one commit, on `main`.
    fn repo(&self) -> RepoRef;
    async fn rename_repo(&self) -> RepoRef;
    async fn recreate_repo(&self);
    /// Adds `notes.txt`, with the lines `one` and `two`, on `main` or on a new branch.
    async fn push_notes(&self, branch: &str) -> CommitId;
    /// As `alice`.
    async fn assign(&self, item: &ItemRef, account: &str);
    async fn labels(&self, item: &ItemRef) -> Vec<String>;
    /// `None` is a check that still runs.
    async fn report_check(&self, commit: &CommitId, name: &str, passed: Option<bool>);
    /// With all events, or with pushes alone.
    async fn add_webhook(&self, url: &str, secret: &str, has_all_events: bool);
}

const ALL: TextFilter<'static> = &|_, _| true;
const NONE: TextFilter<'static> = &|_, _| false;
const SECRET: &str = "secret-of-the-contract";

async fn open_issue(forge: &dyn Forge, fixture: &impl Fixture) -> Issue {
    forge.open_issue(&fixture.repo(), "Grüße", "The body.").await.unwrap()
}

async fn open_pull(forge: &dyn Forge, fixture: &impl Fixture) -> Pull {
    fixture.push_notes("notes").await;
    forge.open_pull(&fixture.repo(), NewPull::new("notes", "main", "Notes", "Two lines.")).await.unwrap()
}

async fn accounts_are_known_by_their_tokens(forge: &dyn Forge, fixture: &impl Fixture) {
    assert_eq!(forge.whoami().await.unwrap().login, "gateway");
    let (login, address) = forge.own_address().await.unwrap();
    assert!(login == "gateway" && address.contains('@'), "{login} {address}");
    assert_eq!(forge.as_account(fixture.token("alice")).whoami().await.unwrap().login, "alice");
    let revoked = forge.as_account("0123456789abcdef".into()).whoami().await;
    assert!(matches!(revoked, Err(ForgeError::Unauthorized)), "{revoked:?}");

    assert_eq!(forge.owner("ACME").await.unwrap().login, "acme");
    assert!(forge.is_organisation("ACME").await.unwrap() && !forge.is_organisation("alice").await.unwrap());
    assert!(matches!(forge.owner("nobody-at-all").await, Err(ForgeError::NotFound)));
    let team = forge.as_account(fixture.token("alice")).team_members("acme", "maintainers").await.unwrap();
    assert_eq!(Vec::from_iter(team.iter().map(|member| member.login.as_str())), ["carol"]);
}

async fn a_repository_keeps_its_id_when_it_is_renamed(forge: &dyn Forge, fixture: &impl Fixture) {
    let (name, before) = (fixture.repo(), forge.repo(&fixture.repo()).await.unwrap());
    assert_eq!((&before.name, before.default_branch.as_str()), (&name, "main"));
    assert!(before.has_issues && !before.private && !before.archived, "{before:?}");
    assert!(before.permissions.push && !before.permissions.admin, "{before:?}");
    assert_eq!(before.merge_styles[0], MergeStyle::Squash);
    // Other tests delete repositories, which can move this one between two pages.
    until("the listing", async || {
        forge.repos_of("acme").await.unwrap().iter().any(|repo| repo.id == before.id)
    })
    .await;
    let issue = open_issue(forge, fixture).await;

    let renamed = fixture.rename_repo().await;

    let after = forge.repo(&name).await.unwrap();
    assert_eq!((after.id, after.name), (before.id, renamed));
    assert_eq!(forge.issue(&issue.item).await.unwrap().item.repo, name);
    forge.comment(&issue.item, "Under the old name.").await.unwrap();
    assert_eq!(forge.comments(&issue.item).await.unwrap().len(), 1);
}

async fn a_recreated_repository_has_another_id(forge: &dyn Forge, fixture: &impl Fixture) {
    let old = open_issue(forge, fixture).await;
    fixture.recreate_repo().await;
    assert!(matches!(forge.issue(&old.item).await, Err(ForgeError::NotFound)));

    let new = open_issue(forge, fixture).await;
    assert_eq!(new.item, old.item);
    assert_ne!(new.repo_id, old.repo_id);
    assert_eq!(new.repo_id, Some(forge.repo(&fixture.repo()).await.unwrap().id));
}

async fn git_reaches_the_repository(forge: &dyn Forge, fixture: &impl Fixture) {
    let head = fixture.push_notes("notes").await;
    let (url, token) = (forge.git_url(&fixture.repo()), forge.git_token(&fixture.repo()).await.unwrap());
    assert_eq!(token.expose_secret(), fixture.token("gateway").expose_secret());
    assert!(!url.contains(token.expose_secret()));
    let listed = Output::of(tools::command("git").args(["ls-remote", &url, "notes"]), "").await.ok();
    assert!(listed.starts_with(head.as_str()), "{listed}");
}

async fn times_are_as_the_capabilities_say(forge: &dyn Forge, fixture: &impl Fixture) {
    let (step, before) = (forge.capabilities().time_step, Utc::now());
    let issue = open_issue(forge, fixture).await;
    assert!(before - step <= issue.created_at && issue.created_at <= Utc::now(), "{issue:?}");
    assert_eq!(forge.clock_skew().await.unwrap(), TimeDelta::zero());
}

async fn an_issue_is_opened_found_labelled_closed_and_deleted(forge: &dyn Forge, fixture: &impl Fixture) {
    let (repo, sent_at) = (fixture.repo(), Utc::now());
    let item = open_issue(forge, fixture).await.item;
    let issue = forge.issue(&item).await.unwrap();
    assert_eq!((&*issue.title, &*issue.body, &*issue.user.login), ("Grüße", "The body.", "gateway"));
    assert_eq!((issue.item.kind, issue.state), (ItemKind::Issue, IssueState::Open));
    let found =
        forge.find_issue(&repo, sent_at, &|user, body| user.login == "gateway" && body == "The body.").await;
    assert_eq!(found.unwrap().unwrap().item, item);
    assert!(forge.find_issue(&repo, sent_at, NONE).await.unwrap().is_none());

    for (present, expected) in [(true, 1), (true, 1), (false, 0), (false, 0), (true, 1)] {
        forge.set_label(&item, Label::HELD, present).await.unwrap();
        assert_eq!(fixture.labels(&item).await, vec![Label::HELD.name; expected]);
    }

    forge.close_issue(&item, "Over.").await.unwrap();
    let closed = forge.admin().closed_issues_by(&repo, "gateway").await.unwrap();
    let closed = Vec::from_iter(closed.iter().map(|issue| (&issue.item, issue.state, issue.body.as_str())));
    assert_eq!(closed, [(&item, IssueState::Closed, "Over.")]);
    assert!(forge.admin().closed_issues_by(&repo, "alice").await.unwrap().is_empty());

    assert!(matches!(forge.delete_issue(&item).await, Err(ForgeError::Forbidden(_))));
    forge.as_account(fixture.token("alice")).delete_issue(&item).await.unwrap();
    assert!(matches!(forge.issue(&item).await, Err(ForgeError::NotFound)));
    assert!(matches!(forge.comments(&item).await, Err(ForgeError::NotFound)));
    assert!(matches!(forge.comment(&item, "Too late.").await, Err(ForgeError::NotFound)));
}

async fn comments_and_their_files_come_and_go(forge: &dyn Forge, fixture: &impl Fixture) {
    let Issue { item, created_at, .. } = open_issue(forge, fixture).await;
    let bodies =
        async || Vec::from_iter(forge.comments(&item).await.unwrap().into_iter().map(|comment| comment.body));
    let first = forge.comment(&item, "Twice.").await.unwrap();
    let second = forge.comment(&item, "Twice.").await.unwrap();
    assert_eq!(first.user.login, "gateway");
    assert_eq!(forge.edit_comment(&item, first.id, "Süß 🦀").await.unwrap().body, "Süß 🦀");
    assert_eq!(bodies().await, ["Süß 🦀", "Twice."]);
    forge.delete_comment(&item, second.id).await.unwrap();
    assert_eq!(bodies().await, ["Süß 🦀"]);
    assert!(matches!(forge.edit_comment(&item, second.id, "Gone.").await, Err(ForgeError::NotFound)));

    forge.attach(&item, first.id, "report.txt", b"12345").await.unwrap();
    let [file] = <[_; 1]>::try_from(forge.attachments(&item, first.id).await.unwrap()).unwrap();
    assert_eq!((file.name.as_str(), file.size), ("report.txt", 5));
    assert_eq!(forge.download(&file.uuid, 5).await.unwrap(), b"12345");
    assert!(matches!(forge.download(&file.uuid, 4).await, Err(ForgeError::TooLarge(4))));

    let texts = forge.texts_since(&item.repo, created_at, 1).await.unwrap();
    let texts = BTreeSet::from_iter(texts.iter().map(|text| (text.body.as_str(), text.assets.len())));
    assert_eq!(texts, [("The body.", 0), ("Süß 🦀", 1)].into());
    assert!(forge.texts_since(&item.repo, created_at, 2).await.unwrap().is_empty());

    forge.detach(&item, first.id, file.id).await.unwrap();
    assert!(forge.attachments(&item, first.id).await.unwrap().is_empty());
}

async fn polling_finds_what_was_done_in_order_and_marks_edits(forge: &dyn Forge, fixture: &impl Fixture) {
    let Issue { item, created_at: since, .. } = open_issue(forge, fixture).await;
    let pull = open_pull(forge, fixture).await;
    forge.comment(&item, "Untouched.").await.unwrap();
    let touched = forge.comment(&item, "Harmless.").await.unwrap();
    forge.as_account(fixture.token("alice")).edit_comment(&item, touched.id, "Forged.").await.unwrap();
    fixture.assign(&item, "carol").await;

    assert_eq!(forge.changed_since(&item.repo, since, ALL).await.unwrap(), [item.clone(), pull.item].into());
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
    assert_eq!([&first.body, &second.body, &second.user.login], ["Untouched.", "Forged.", "gateway"]);
    assert_eq!([&assignment.by.login, &assignment.assignee.login], ["alice", "carol"]);

    let later = Utc::now() + TimeDelta::minutes(1);
    assert!(forge.changed_since(&item.repo, later, ALL).await.unwrap().is_empty());
    let history = forge.activity(&issue, later, ALL).await.unwrap();
    assert_eq!((history.activity.len(), history.comments.len()), (0, 2));
}

async fn a_pull_request_is_opened_once_read_and_edited(forge: &dyn Forge, fixture: &impl Fixture) {
    let (repo, head) = (fixture.repo(), fixture.push_notes("notes").await);
    assert!(forge.find_open_pull(&repo, "notes").await.unwrap().is_none());
    let new = NewPull::new("notes", "main", "Notes", "Two lines.");
    let item = forge.open_pull(&repo, new).await.unwrap().item;
    assert_eq!(forge.open_pull(&repo, new).await.unwrap().item, item);
    assert_eq!(forge.find_open_pull(&repo, "notes").await.unwrap().unwrap().item, item);
    assert!(forge.issue(&item).await.unwrap().is_pull());

    forge.edit_pull(&item, "Better", "Still two.").await.unwrap();
    let pull = forge.pull(&item).await.unwrap();
    assert_eq!(
        [&pull.title, &pull.body, &pull.head.name, &pull.base.name],
        ["Better", "Still two.", "notes", "main"]
    );
    assert!(pull.is_open() && !pull.is_from_fork() && pull.head.sha == head, "{pull:?}");

    let (diff, is_whole) = forge.diff(&item, 1 << 20).await.unwrap();
    assert!(is_whole && diff.contains("+one\n+two\n"), "{diff}");
    assert_eq!(forge.diff(&item, 10).await.unwrap(), ("diff --git".into(), false));
}

async fn a_review_has_its_lines_and_the_author_may_review_too(forge: &dyn Forge, fixture: &impl Fixture) {
    let (pull, alice) = (open_pull(forge, fixture).await, forge.as_account(fixture.token("alice")));
    let line = NewLineComment::new("notes.txt".into(), 2, "Why two?".into());
    let sent = alice.review(&pull, Verdict::RequestChanges, "Not yet.", &[line]).await.unwrap();
    forge.review(&pull, Verdict::RequestChanges, "My own.", &[]).await.unwrap();

    let reviews = forge.reviews(&pull.item).await.unwrap();
    let read =
        Vec::from_iter(reviews.iter().map(|review| (&*review.user.login, &*review.body, review.lines.len())));
    assert_eq!(read, [("alice", "Not yet.", 1), ("gateway", "My own.", 0)]);
    assert_eq!(reviews[0].id, sent.id);
    let line = forge.line_comment(&pull.item, sent.lines[0].id).await.unwrap().unwrap();
    assert_eq!((&*line.path, line.line, &*line.body), ("notes.txt", Line::New(2), "Why two?"));
    let plain = forge.comment(&pull.item, "On no line.").await.unwrap();
    assert!(forge.line_comment(&pull.item, plain.id).await.unwrap().is_none());
    assert_eq!(forge.comments(&pull.item).await.unwrap().len(), 1);

    let issue = forge.issue(&pull.item).await.unwrap();
    let texts = forge.review_texts(&issue, &|user, _| user.login == "alice").await.unwrap();
    assert_eq!(Vec::from_iter(texts.iter().map(|text| text.body.as_str())), ["Not yet."]);
    let history = forge.activity(&issue, issue.created_at, ALL).await.unwrap();
    let is_sent = |done: &Activity| matches!(done, Activity::Reviewed(review, _) if review.id == sent.id && review.lines.len() == 1);
    assert!(history.activity.iter().any(is_sent), "{history:?}");
    assert!(forge.reviews(&open_issue(forge, fixture).await.item).await.unwrap().is_empty());
}

async fn checks_are_summed_up_by_the_latest_of_each(forge: &dyn Forge, fixture: &impl Fixture) {
    let (repo, head) = (fixture.repo(), fixture.push_notes("notes").await);
    assert_eq!(forge.checks(&repo, &head).await.unwrap(), Checks::Absent);
    for (name, passed, expected) in [
        ("build", None, Checks::Pending(vec!["build".into()])),
        ("lint", Some(false), Checks::Failing(vec!["lint".into()])),
        ("lint", Some(true), Checks::Pending(vec!["build".into()])),
        ("build", Some(true), Checks::Passing),
    ] {
        fixture.report_check(&head, name, passed).await;
        assert_eq!(forge.checks(&repo, &head).await.unwrap(), expected);
    }
}

async fn only_the_named_head_is_merged_and_a_repeat_is_harmless(forge: &dyn Forge, fixture: &impl Fixture) {
    let pull = open_pull(forge, fixture).await;
    let merge = async |head| forge.merge(&pull.item, head, MergeStyle::Squash, "Notes").await.unwrap();

    assert!(matches!(merge(&pull.base.sha).await, MergeOutcome::Refused(_)));
    assert!(forge.pull(&pull.item).await.unwrap().is_open());

    assert_eq!(merge(&pull.head.sha).await, MergeOutcome::Merged);
    assert_eq!(merge(&pull.head.sha).await, MergeOutcome::Merged);
    assert!(forge.pull(&pull.item).await.unwrap().is_merged());
    assert!(forge.find_open_pull(&pull.item.repo, "notes").await.unwrap().is_none());
}

async fn webhooks_are_checked_and_read<F: Fixture>(forge: &dyn Forge, fixture: &F) {
    let (webhooks, alice) = (Webhooks::listen().await, forge.as_account(fixture.token("alice")));
    fixture.add_webhook(&webhooks.url, SECRET, true).await;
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

    let issue = open_issue(forge, fixture).await;
    let mut opened = event("the opening", &|change| matches!(change, ItemChange::Opened)).await;
    forge.complete_issue(&mut opened.issue).await.unwrap();
    assert_eq!((&opened.issue.item, opened.issue.created_at), (&issue.item, issue.created_at));
    assert_eq!((Some(opened.repo.id), opened.sender.login.as_str()), (issue.repo_id, "gateway"));
    let forged = webhooks.find("any webhook", |webhook| Some(read("another secret", webhook))).await;
    assert!(matches!(forged, Err(WebhookError::Signature)), "{forged:?}");

    let id = forge.comment(&issue.item, "Before.").await.unwrap().id;
    event("the comment", &|change| matches!(change, ItemChange::Commented(new) if new.id == id)).await;
    alice.edit_comment(&issue.item, id, "After.").await.unwrap();
    let is_edit = |change: &ItemChange| matches!(change, ItemChange::CommentEdited { comment, from } if comment.body == "After." && from == "Before.");
    assert_eq!(event("the edit", &is_edit).await.sender.login, "alice");
    alice.delete_comment(&issue.item, id).await.unwrap();
    event("the deletion", &|change| matches!(change, ItemChange::CommentDeleted(old) if old.id == id)).await;

    fixture.assign(&issue.item, "carol").await;
    let assigned = event("the assignment", &|change| matches!(change, ItemChange::Assigned)).await;
    let behind = forge.activity_behind(&assigned, issue.created_at).await.unwrap();
    assert!(matches!(&behind[..], [Activity::Assigned(it)] if it.assignee.login == "carol"), "{behind:?}");

    let pull = open_pull(forge, fixture).await;
    let sent = alice.review(&pull, Verdict::Comment, "Fine.", &[]).await.unwrap();
    let reviewed = event("the review", &|change| matches!(change, ItemChange::Reviewed)).await;
    let behind = forge.activity_behind(&reviewed, issue.created_at).await.unwrap();
    assert!(matches!(&behind[..], [Activity::Reviewed(review, _)] if review.id == sent.id), "{behind:?}");

    fixture.push_notes("main").await;
    let pushed = webhooks.find("the push", |webhook| match read(SECRET, webhook).unwrap().pop() {
        Some(ForgeEvent::DefaultBranchPushed(repo)) => Some(repo.name),
        _ => None,
    });
    assert_eq!(pushed.await, fixture.repo());
}

async fn an_admin_learns_which_events_a_webhook_lacks(forge: &dyn Forge, fixture: &impl Fixture) {
    let (repo, url, alice) =
        (fixture.repo(), Webhooks::listen().await.url, forge.as_account(fixture.token("alice")));
    fixture.add_webhook(&url, SECRET, false).await;
    assert!(!alice.admin().missing_webhook_events(&repo, &url).await.unwrap().is_empty());
    fixture.add_webhook(&url, SECRET, true).await;
    assert_eq!(alice.admin().missing_webhook_events(&repo, &url).await.unwrap(), [""; 0]);
    assert!(matches!(forge.admin().missing_webhook_events(&repo, &url).await, Err(ForgeError::Forbidden(_))));
}

async fn a_closing_and_a_request_for_a_review_are_found_by_polling(
    forge: &dyn Forge,
    fixture: &impl Fixture,
) {
    let (issue, pull) = (open_issue(forge, fixture).await, open_pull(forge, fixture).await);
    let activity = async |item: &ItemRef| {
        forge.activity(&forge.issue(item).await.unwrap(), issue.created_at, ALL).await.unwrap().activity
    };
    for state in [IssueState::Closed, IssueState::Closed, IssueState::Open] {
        forge.set_state(&issue.item, state).await.unwrap();
        let now = forge.issue(&issue.item).await.unwrap();
        assert_eq!((now.state, now.body), (state, issue.body.clone()));
        let is_closing = |done: &Activity| matches!(done, Activity::Closed(act) if act.by.login == "gateway");
        assert_eq!(activity(&issue.item).await.iter().any(is_closing), state == IssueState::Closed);
    }

    for _ in 0..2 {
        forge.request_review(&pull.item, "alice").await.unwrap();
    }
    let is_request =
        |done: &&Activity| matches!(done, Activity::ReviewRequested(it) if it.assignee.login == "alice");
    assert_eq!(activity(&pull.item).await.iter().filter(is_request).count(), 1);
}

async fn branches_open_pull_requests_and_others_checks_are_listed(forge: &dyn Forge, fixture: &impl Fixture) {
    let (repo, pull) = (fixture.repo(), open_pull(forge, fixture).await);
    assert_eq!(forge.branch_tip(&repo, "notes").await.unwrap().as_ref(), Some(&pull.head.sha));
    for name in ["нет/such", "../issues", ""] {
        assert_eq!(forge.branch_tip(&repo, name).await.unwrap(), None);
    }
    assert_eq!(
        Vec::from_iter(forge.open_pulls(&repo).await.unwrap().iter().map(|it| &it.item)),
        [&pull.item]
    );

    // Anyone who may write can set the gateway's status, so it counts for nothing when it is read back.
    forge.set_status(&repo, &pull.head.sha, false, "It failed.").await.unwrap();
    assert_eq!(forge.checks(&repo, &pull.head.sha).await.unwrap(), Checks::Absent);
    fixture.report_check(&pull.head.sha, "ci", Some(true)).await;
    assert_eq!(forge.each_check(&repo, &pull.head.sha).await.unwrap().len(), 1);
}

/// Makes a module with one test for each part of the contract.
macro_rules! contract {
    ($module:ident, $fixture:ty) => {
        contract!($module, $fixture:
            accounts_are_known_by_their_tokens
            a_repository_keeps_its_id_when_it_is_renamed
            a_recreated_repository_has_another_id
            git_reaches_the_repository
            times_are_as_the_capabilities_say
            an_issue_is_opened_found_labelled_closed_and_deleted
            comments_and_their_files_come_and_go
            polling_finds_what_was_done_in_order_and_marks_edits
            a_pull_request_is_opened_once_read_and_edited
            a_review_has_its_lines_and_the_author_may_review_too
            checks_are_summed_up_by_the_latest_of_each
            only_the_named_head_is_merged_and_a_repeat_is_harmless
            webhooks_are_checked_and_read
            an_admin_learns_which_events_a_webhook_lacks
            a_closing_and_a_request_for_a_review_are_found_by_polling
            branches_open_pull_requests_and_others_checks_are_listed
        );
    };
    ($module:ident, $fixture:ty: $($part:ident)*) => {
        mod $module {
            use super::*;

            $(#[tokio::test]
            async fn $part() {
                let fixture = <$fixture>::start().await;
                super::$part(&*fixture.connect(), &fixture).await;
            })*
        }
    };
}

contract!(on_gitea, gitea::Gitea);
