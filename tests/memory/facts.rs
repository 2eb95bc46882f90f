//! Facts with dates.

use super::*;

async fn objects(gateway: &Gateway, query: &[&str]) -> String {
    each(&memory(gateway, &[&["facts", "--json"], query].concat()).await.json(), "object").join(" ")
}

async fn owner(gateway: &Gateway, more: &[&str]) -> Output {
    memory(gateway, &[&["fact", "add", "Billing", "is owned by"], more].concat()).await
}

#[tokio::test]
async fn a_fact_holds_between_its_dates_and_stays_in_the_timeline() {
    let mut gateway = Gateway::start(WORDS_ONLY).await;
    owner(&gateway, &["alice", "--from", "2020-01-01"]).await.ok();
    let replaced = owner(&gateway, &["bob", "--from", "2021-06-01", "--replace"]).await.ok();
    assert_eq!(replaced, "Stored as f2 in client:admin. Ended f1.\n");
    memory(&gateway, &["fact", "add", "bob", "works in", "Oslo", "--from", "2019-01-01"]).await.ok();
    gateway.restart().await;

    for (date, owner) in [
        ("2019-12-31", ""),
        ("2020-01-01", "alice"),
        ("2021-05-31", "alice"),
        ("2021-06-01T01:59:59+02:00", "alice"),
        ("2021-06-01T00:00:00Z", "bob"),
    ] {
        assert_eq!(objects(&gateway, &["--subject", "BILLING", "--as-of", date]).await, owner, "{date}");
    }
    assert_eq!(objects(&gateway, &["Bob"]).await, "Oslo bob");
    assert_eq!(objects(&gateway, &["--relation", "Works  in"]).await, "Oslo");

    memory(&gateway, &["fact", "end", "billing", "is owned by", "--at", "2022-01-01"]).await.ok();
    assert_eq!(objects(&gateway, &["billing"]).await, "");
    let timeline = memory(&gateway, &["facts", "billing", "--timeline"]).await.ok();
    let lines = Vec::from_iter(timeline.lines().map(|line| line.split(" on 20").next().unwrap()));
    assert_eq!(
        lines,
        [
            "[f1] client:admin, from 2020-01-01 until 2021-06-01, by admin",
            "> Billing | is owned by | alice",
            "",
            "[f2] client:admin, from 2021-06-01 until 2022-01-01, by admin",
            "> Billing | is owned by | bob",
        ]
    );
    memory(&gateway, &["forget", "f1"]).await.ok();
    assert_eq!(objects(&gateway, &["billing", "--timeline"]).await, "bob");
}

#[tokio::test]
async fn a_fact_from_today_is_found_and_ended_by_todays_date() {
    let gateway = Gateway::start(WORDS_ONLY).await;
    let stored = owner(&gateway, &["alice", "--json"]).await.json();
    let (today, _) = each(&stored, "from")[0].split_once('T').unwrap();
    assert_eq!(objects(&gateway, &["--as-of", today]).await, "alice");
    memory(&gateway, &["fact", "end", "billing", "is owned by", "alice", "--at", today]).await.ok();
    assert_eq!(objects(&gateway, &[]).await, "");
}

#[tokio::test]
async fn a_repeated_or_impossible_fact_changes_nothing() {
    let gateway = Gateway::start(WORDS_ONLY).await;
    owner(&gateway, &["alice", "--from", "2020-01-01"]).await.ok();
    assert!(owner(&gateway, &["ALICE"]).await.ok().starts_with("Already stored as f1"));
    assert_refused(owner(&gateway, &["alice", "--from", "2019-01-01"]).await, 1, "f1 says the same");
    assert_refused(
        owner(&gateway, &["bob", "--until", "2020-01-01", "--replace"]).await,
        2,
        "later than `from`",
    );
    assert_refused(owner(&gateway, &["bob", "--from", "last week"]).await, 2, "`from` is not a date");
    assert_refused(owner(&gateway, &[" "]).await, 2, "`object` is empty");
    assert_refused(
        memory(&gateway, &["fact", "end", "billing", "is owned by", "bob"]).await,
        1,
        "no such fact holds",
    );
    assert_eq!(objects(&gateway, &["--timeline"]).await, "alice");
    assert_eq!(objects(&gateway, &[]).await, "alice");
}

#[tokio::test]
async fn a_backdated_replacement_does_not_wipe_a_later_fact() {
    let gateway = Gateway::start(WORDS_ONLY).await;
    owner(&gateway, &["alice", "--from", "2021-01-01"]).await.ok();
    let refused = owner(&gateway, &["bob", "--from", "2020-01-01", "--replace"]).await;
    assert!(refused.stderr.contains("f1 begins later"), "{}", refused.stderr);
    assert_eq!(objects(&gateway, &["billing"]).await, "alice");
}
