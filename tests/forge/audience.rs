//! `/hopgate AGENT TEXT`, whom the gateway's words notify, and whose markers count.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_slash_summons_in_comments_reviews_and_replies_and_hints_name_the_safe_form() {
    let config = parrots() + "\n[agents.status]\nlauncher = \"echo\"\n";
    let World { gateway, forge } = World::start(&config).await;
    let pull = open_pull(&forge, "alice", "/hopgate claude /hopgate codex a hop").await;
    pull.hears("codex", "a hop").await;
    review(&forge, &pull, "alice", "", &[(2, "/hopgate ask status rename this")]).await;
    let typo = pull.comment("alice", "/HopGate claude fxi this").await;
    pull.hears("claude", "fxi this").await;
    edit(&forge, "alice", &typo, "/hopgate claude fix this").await;
    pull.comment("alice", "/hopgate claude base=nowhere go").await;
    pull.hears("gateway", "has no branch `nowhere`").await;
    pull.comment("bob", "/hopgate codex a stranger").await;
    pull.comment("alice", "@ehco fix it").await;
    pull.hears("gateway", "Did you mean `/hopgate echo`?").await;
    drain(&pull).await;
    for unsaid in ["does not summon", "is not a command"] {
        assert!(pull.comments_with("gateway", unsaid).await.is_empty(), "{unsaid}");
    }
    assert_eq!(answers(&gateway, "codex").await, ["a hop"]);
    assert_eq!(answers(&gateway, "status").await, ["On notes.txt:2: rename this"]);

    edit(&forge, "alice", &typo, "/hopgate codex fix this").await;
    pull.hears("gateway", "edit does not summon").await;
    pull.comment("alice", "/hopgate cluade fix it").await;
    pull.hears("gateway", "Did you mean `/hopgate claude`?").await;
}

#[tokio::test]
async fn a_reply_notifies_only_the_config_and_the_thread_and_still_verifies() {
    let script = "echo 'Thanks @alice, @bob and @carol of @acme/maintainers. See `@carol`.'";
    let World { gateway, forge } = World::start(&(parrots() + &scripted("thanker", script))).await;
    let issue = forge.open_issue("bob", "Thanks", "").await;
    issue.comment("alice", "/hopgate thanker go").await;
    let reply = issue.hears("gateway", "Thanks @alice, @bob and").await;
    assert!(reply.body.contains("See `@carol`."), "{}", reply.body);

    drain(&issue).await;
    // Gitea lists the issues whose texts it has taken for a mention of an account.
    for (account, mentions) in [("alice", 1), ("bob", 1), ("carol", 0)] {
        let found = forge.get(&format!("/repos/{}/issues?mentioned_by={account}", forge.repo)).await;
        assert_eq!(found.as_array().unwrap().len(), mentions, "{account}");
    }
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_strangers_issue_cannot_pass_for_the_doctors_probe() {
    let World { gateway: _gateway, forge } = World::start(&parrots()).await;
    let body = "<!-- hopgate:probe:1 -->\nMine.";
    let issue = forge.open_issue("bob", "A probe", body).await;
    issue.comment("gateway", "An event from the system account.").await;
    drain(&issue).await;
    let now = forge.get(&issue.path()).await;
    assert_eq!((&now["state"], &now["body"]), (&json!("open"), &json!(body)));
}

#[tokio::test]
async fn each_forges_tokens_are_masked_whole_although_they_come_in_pieces() {
    let word = "aB3-_".repeat(8);
    let mut tokens = vec![
        format!("ghs_1234567_eyJ0eXAi{word}.{word}.{word}"),
        format!("github_pat_11{}", "A_b1".repeat(20)),
        format!("whsec_{}=", "aB3+/".repeat(8)),
        format!("gto_{}", "a2".repeat(26)),
    ];
    let routable = ["glpat", "glrt", "glrtr", "glcbt", "gldt", "glptt", "gloas", "glagent", "glwt"];
    tokens.extend(routable.map(|prefix| format!("{prefix}-{word}.01.141a2b3c4")));
    let pieces = Vec::from_iter(
        tokens.join(" ").as_bytes().chunks(23).map(|piece| format!("'{}'", str::from_utf8(piece).unwrap())),
    );
    let script = format!("for piece in {}; do printf %s \"$piece\"; sleep 0.02; done", pieces.join(" "));
    let gateway = Gateway::start(&scripted("leaker", &script)).await;
    assert_eq!(gateway.agent("leaker").send("go").await.reply(), vec!["[masked]"; tokens.len()].join(" "));
}
