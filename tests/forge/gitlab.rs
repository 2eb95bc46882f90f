//! What is particular to GitLab, against its fake.

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta, Utc};
use hopgate_forge_mirror::{
    Checks, Forge, ForgeError, ItemKind, ItemRef, MergeStyle, NewPull, TextFilter, Verdict, WebhookError,
    model::{Activity, CheckState, Edited, ForgeEvent, ItemChange, Line, MergeOutcome, NewLineComment, Pull},
};
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::support::{Gateway, Host, On, Webhook, Webhooks, http, scripted, until};

const ALL: TextFilter<'static> = &|_, _| true;

/// `claude` has an account and runs its request as a script. It answers a review with the review's words.
async fn start(config: &str) -> (Host, Gateway) {
    let host = Host::start(On::GitLab).await;
    let script = r#"request=$(cat); case $request in "Make the changes"*) echo "$request" | grep -o 'word-[a-z]*' | xargs echo fixed;; *) eval "$request";; esac"#;
    let agents =
        scripted("claude", script) + &host.agent_token("claude") + "[agents.echo]\nlauncher = \"echo\"\n";
    let config = config.replace("{repo}", &host.repo.to_string()) + &agents + &host.config();
    let gateway = Gateway::start(&(config + "poll_interval = \"1s\"\n")).await;
    host.connect(&gateway).await;
    (host, gateway)
}

async fn post(host: &Host, account: &str, item: &ItemRef, path: &str, body: Value) -> Value {
    host.api(account, "POST", &format!("{}/{path}", host.item_path(item)), body).await
}

async fn state(host: &Host, item: &ItemRef) -> Value {
    host.get(&host.item_path(item)).await["state"].take()
}

async fn open_pull(forge: &dyn Forge, host: &Host, title: &str) -> Pull {
    host.push_file("notes", "notes.txt", "one\ntwo\n").await;
    forge.open_pull(&host.repo, NewPull::new("notes", "main", title, "Two lines.")).await.unwrap()
}

#[tokio::test]
async fn an_agents_words_run_no_quick_action_and_close_no_issue() {
    let (host, gateway) = start("").await;
    let other = host.open_issue("alice", "Another", "This stays open.").await;
    let script = "echo 41 >answer; git add answer; git commit -qm 'Implements #1' -m 'Fixing issue #1, closes GL-1'; \
                  printf 'Closes #1\\n\\n/close\\n\\n/merge\\n\\n`implements #1`\\n\\nPULL_TITLE: Resolving issue #1\\n'";
    let issue = host.open_issue("alice", "A change", &format!("/hopgate claude {script}")).await;
    let pull = host.pull_from("hopgate/issue-2").await;
    assert_eq!(pull.number, other.number);
    host.hears(&issue, "claude", "/merge").await;
    host.comment(&pull, "alice", "/hopgate claude printf 'Now\\n\\n/MERGE\\n/close'; echo 1 >/output/a.txt")
        .await;
    host.hears(&pull, "claude", "](/uploads/").await;

    // The same at the client's edge, where nothing has tamed the words.
    let (forge, words) = (host.client(), "/close\n\n/merge\nfixes #1 ");
    let note = forge.comment(&pull, words).await.unwrap();
    assert_eq!(forge.edit_comment(&pull, note.id, &words.repeat(2)).await.unwrap().body, words.repeat(2));
    let read = forge.pull(&pull).await.unwrap();
    let line = NewLineComment::new("answer".into(), 1, words.into());
    let review = forge.review(&read, Verdict::Comment, words, &[line]).await.unwrap();
    assert_eq!([&note.body, &review.body, &review.lines[0].body], [words; 3]);
    let body = format!("{}\n\n{words}", read.body);
    let edited = forge.edit_pull(&pull, "Fixes #1", &body).await.unwrap();
    assert_eq!((&*edited.title, edited.body), ("Fixes #1", body));
    let opened = forge.open_issue(&host.repo, "Third", words).await.unwrap();
    assert_eq!(opened.body, words);
    for item in [&other, &issue, &pull, &opened.item] {
        assert_eq!(state(&host, item).await, "opened", "{item:?}");
    }
    gateway.cli(&["audit", "verify"]).await.ok();

    let merged = forge.merge(&pull, &read.head.sha, MergeStyle::Merge, "Implements #1").await.unwrap();
    assert_eq!(merged, MergeOutcome::Merged);
    assert_eq!([state(&host, &other).await, state(&host, &issue).await], ["opened", "closed"]);
    let history = forge.activity(&forge.issue(&issue).await.unwrap(), read.created_at, ALL).await.unwrap();
    assert!(!history.activity.iter().any(|done| matches!(done, Activity::Closed(_))), "{history:?}");

    // The fake does act on such words.
    post(&host, "claude", &other, "notes", json!({"body": "Done.\n\n/close"})).await;
    assert_eq!(state(&host, &other).await, "closed");
    host.finish().await;
}

#[tokio::test]
async fn a_persons_request_for_changes_is_one_task_and_its_mentions_count_once() {
    let (host, gateway) = start("[triggers.again]\non = \"changes-requested\"\nrepos = [\"{repo}\"]\n").await;
    let issue = host.open_issue("alice", "A change", "/hopgate claude echo 41 >answer").await;
    let pull = host.pull_from("hopgate/issue-1").await;
    host.hears(&issue, "gateway", "The change is in").await;

    let mut position = host.get(&host.item_path(&pull)).await["diff_refs"].take();
    let place = json!({"position_type": "text", "old_path": "answer", "new_path": "answer", "new_line": 1});
    position.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
    let draft = json!({"note": "word-line\n\n/hopgate echo on a line", "position": position});
    post(&host, "alice", &pull, "draft_notes", draft).await;
    let review = json!({"note": "word-summary\n\n/hopgate echo in the summary", "reviewer_state": "requested_changes"});
    post(&host, "alice", &pull, "draft_notes/bulk_publish", review).await;

    // The answer goes into the thread of the line.
    host.hears(&pull, "claude", "fixed word-summary word-line").await;
    until("an answer at the line", async || {
        let threads = host.get(&format!("{}/discussions?per_page=100", host.item_path(&pull))).await;
        let on_line = threads.as_array().unwrap().iter().find(|it| it["notes"][0]["position"].is_object());
        on_line.unwrap()["notes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|note| note["author"]["username"] == "claude")
    })
    .await;
    host.comment(&pull, "alice", "/hopgate echo last").await;
    until("the last task", async || super::answers(&gateway, "echo").await.contains(&"last".to_owned()))
        .await;
    let mut answers = super::answers(&gateway, "echo").await;
    answers.sort();
    assert_eq!(answers, ["On answer:1: on a line", "in the summary", "last"]);
    assert_eq!(gateway.agent("claude").tasks().await.len(), 2);
    host.finish().await;
}

#[tokio::test]
async fn an_agent_gets_a_persons_uploads_and_nothing_confidential() {
    let (host, gateway) = start("").await;
    let upload = async |account: &str, name: &str| {
        let form = Form::new().part("file", Part::text(format!("by {account}")).file_name(name.to_owned()));
        let request = http().post(format!("{}{}/uploads", host.api_url, host.path_of(&host.repo)));
        let sent = request.bearer_auth(host.token(account)).multipart(form).send().await.unwrap();
        sent.json::<Value>().await.unwrap()["markdown"].as_str().unwrap().to_owned()
    };
    let secret =
        json!({"title": "Secret", "description": "/hopgate claude echo hidden", "confidential": true});
    let secret = host
        .repo
        .item(ItemKind::Issue, host.in_repo("POST", "/issues", secret).await["iid"].as_u64().unwrap());
    host.comment(&secret, "alice", "/hopgate claude echo hidden").await;
    let issue = host.open_issue("alice", "Files", &upload("alice", "log.txt").await).await;
    let internal = format!("{}\n\n/hopgate claude echo hidden", upload("alice", "internal.txt").await);
    post(&host, "alice", &issue, "notes", json!({"body": internal, "internal": true})).await;
    let quoted = upload("bob", "quoted.txt").await;
    host.comment(&issue, "alice", &format!("> {quoted}\n\n/hopgate claude cd /input; grep -H . *")).await;

    host.hears(&issue, "claude", "log.txt:by alice").await;
    assert_eq!(super::answers(&gateway, "claude").await, ["log.txt:by alice"]);
    let forge = host.client();
    assert!(matches!(forge.issue(&secret).await, Err(ForgeError::NotFound)));
    assert!(matches!(forge.comments(&secret).await, Err(ForgeError::NotFound)));
    assert!(forge.comments(&issue).await.unwrap().iter().all(|comment| !comment.body.contains("hidden")));
    let changed = forge.changed_since(&host.repo, Utc::now() - TimeDelta::hours(1), ALL).await.unwrap();
    assert_eq!(changed, [issue].into());
    host.finish().await;
}

#[tokio::test]
async fn a_poll_finds_what_moves_no_time_and_takes_no_reaction_for_an_edit() {
    let host = Host::start(On::GitLab).await;
    let forge = host.client();
    let (item, quiet) =
        (host.open_issue("alice", "Busy", "").await, host.open_issue("alice", "Quiet", "").await);
    let old = host.comment(&item, "alice", "Old.").await;
    let since = Utc::now().trunc_subsecs(0) + TimeDelta::seconds(1);
    until("the next second", async || Utc::now() >= since).await;
    assert!(forge.changed_since(&host.repo, since, ALL).await.unwrap().is_empty());

    let new = host.comment(&item, "alice", "New.").await;
    for note in [old.id, new.id] {
        post(&host, "bob", &item, &format!("notes/{note}/award_emoji"), json!({"name": "eyes"})).await;
    }
    assert_eq!(forge.changed_since(&host.repo, since, ALL).await.unwrap(), [item.clone()].into());
    for change in
        [json!({"add_labels": "a,b"}), json!({"remove_labels": "a"}), json!({"description": "Other."})]
    {
        host.api("alice", "PUT", &host.item_path(&item), change).await;
    }
    let history = forge.activity(&forge.issue(&item).await.unwrap(), since, ALL).await.unwrap();
    let [Activity::Commented(comment, Edited::No), Activity::Labeled(labeling)] = &history.activity[..]
    else {
        panic!("{history:?}")
    };
    assert_eq!((comment.id, &*labeling.label, labeling.edited), (new.id, "b", Edited::Yes));

    host.api("alice", "PUT", &host.item_path(&quiet), json!({"description": "@claude"})).await;
    let quiet = forge.issue(&quiet).await.unwrap();
    let history = forge.activity(&quiet, quiet.created_at, ALL).await.unwrap();
    assert!(matches!(history.activity[..], [Activity::Opened(Edited::Yes)]), "{history:?}");
    host.finish().await;
}

#[tokio::test]
async fn child_pipelines_count_and_a_draft_is_not_merged() {
    let host = Host::start(On::GitLab).await;
    let forge = host.client();
    let pull = open_pull(&*forge, &host, "WIP: Notes").await;
    let (repo, head) = (&host.repo, &pull.head.sha);
    assert!(pull.is_draft && pull.title == "WIP: Notes", "{pull:?}");
    let job = async |name: &str, result: &str, more: &str| {
        let log = format!("{}the end", "a long line\n".repeat(1000));
        let job =
            json!({"repo": repo.path(), "sha": head, "name": name, "result": result, "log": log, more: true});
        host.control("job", job).await;
    };
    job("lint", "failed", "allow_failure").await;
    job("unit", "failed", "child").await;
    assert_eq!(forge.checks(repo, head).await.unwrap(), Checks::Failing(vec!["child / unit".into()]));
    let checks = forge.each_check(repo, head).await.unwrap();
    let failed = checks.iter().find(|check| check.state == CheckState::Failed).unwrap();
    let log = forge.check_log(repo, head, failed, None, 200).await.unwrap().unwrap();
    assert!(log.len() <= 200 && log.starts_with("a long line\n") && log.contains("the end"), "{log}");
    job("unit", "passed", "child").await;
    assert_eq!(forge.checks(repo, head).await.unwrap(), Checks::Passing);

    let merge = async || forge.merge(&pull.item, head, MergeStyle::Squash, "Notes").await.unwrap();
    assert_eq!(merge().await, MergeOutcome::Refused("it is a draft".into()));
    assert!(!forge.edit_pull(&pull.item, "Notes", "").await.unwrap().is_draft);
    assert_eq!(merge().await, MergeOutcome::Merged);
    host.finish().await;
}

#[tokio::test]
async fn a_review_stays_on_the_commit_that_was_read_and_keeps_a_remark_that_has_no_line() {
    let host = Host::start(On::GitLab).await;
    let forge = host.client();
    host.push_file("main", "list", "a\nb\nc\n").await;
    let push = async |content: &str, start: &str| {
        let action = json!({"action": "update", "file_path": "list", "content": content});
        let commit =
            json!({"branch": "edit", "start_branch": start, "commit_message": "Edit", "actions": [action]});
        host.in_repo("POST", "/repository/commits", commit).await;
    };
    push("new\na\nc\n", "main").await;
    let pull = forge.open_pull(&host.repo, NewPull::new("edit", "main", "Edit", "")).await.unwrap();
    assert!(forge.last_push(&pull).await.unwrap().is_none());
    push("other\n", "edit").await;
    let pushed = forge.last_push(&forge.pull(&pull.item).await.unwrap()).await.unwrap();
    assert_eq!(pushed.unwrap().by.login, "alice");

    let mut lines = [("list", 1), ("list", 2), ("list", 2), ("elsewhere", 1)]
        .map(|(path, line)| NewLineComment::new(path.into(), line, format!("On {path}.")));
    lines[2].is_old = true;
    let claude = forge.as_account(host.token("claude").into());
    let sent = claude.review(&pull, Verdict::RequestChanges, "No.", &lines).await.unwrap();
    assert_eq!(
        Vec::from_iter(sent.lines.iter().map(|it| it.line)),
        [Line::New(1), Line::New(2), Line::Old(2)]
    );
    assert!(sent.requests_changes && sent.body.ends_with("`elsewhere:1`:\n\nOn elsewhere."), "{sent:?}");
    let reviewer =
        async || host.get(&format!("{}/reviewers", host.item_path(&pull.item))).await[0]["state"].take();
    assert_eq!(reviewer().await, "requested_changes");
    claude.review(&pull, Verdict::Comment, "Yes.", &[]).await.unwrap();
    assert_eq!(reviewer().await, "reviewed");
    assert_eq!(forge.reviews(&pull.item).await.unwrap().len(), 2);
    host.finish().await;
}

#[tokio::test]
async fn a_signed_webhook_is_checked_and_a_limit_holds_for_every_client_of_the_account() {
    let (host, webhooks) = (Host::start(On::GitLab).await, Webhooks::listen().await);
    let (forge, secret) = (host.client(), format!("whsec_{}=", "A".repeat(43)));
    host.in_repo(
        "POST",
        "/hooks",
        json!({"url": webhooks.url, "signing_token": secret, "note_events": true}),
    )
    .await;
    let issue = host.open_issue("bob", "A stranger's", "").await;
    host.comment(&issue, "alice", "Hello.").await;
    let Webhook { headers, body } = webhooks.find("the note", |webhook| Some(webhook.clone())).await;
    let read = |secret: &str, body: &str| forge.read_webhook(secret.as_bytes(), &headers, body.as_bytes());
    assert!(matches!(read(&secret, &body.replace("Hello", "Jello")), Err(WebhookError::Signature)));
    assert!(matches!(read(&secret.replacen('A', "B", 1), &body), Err(WebhookError::Signature)));
    let Some(ForgeEvent::Item(mut event)) = read(&secret, &body).unwrap().pop() else { panic!("{body}") };
    forge.complete_issue(&mut event.issue).await.unwrap();
    assert!(matches!(event.change, ItemChange::Commented(_)) && event.issue.item == issue, "{event:?}");
    assert_eq!([event.sender.login, event.issue.user.login], ["alice", "bob"]);

    let limit =
        json!({"account": "gateway", "kind": "primary", "status": 429, "seconds": 600, "headers": true});
    host.control("limit", limit).await;
    let calls = async || host.control("calls", Value::Null).await.as_array().unwrap().len();
    let before = calls().await;
    for client in [forge.as_account(host.token("gateway").into()), host.client(), host.client()] {
        let error = client.comment(&issue, "Later.").await.unwrap_err();
        assert!(error.retry_after() > Some(Duration::from_mins(5)) && !error.may_have_landed(), "{error:?}");
    }
    assert_eq!(calls().await, before + 1);
    forge.as_account(host.token("claude").into()).whoami().await.unwrap();
    host.finish().await;
}
