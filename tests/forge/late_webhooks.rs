//! A person's words reset the hops that came before them, and no later one, however late their webhook is.

use super::*;

const BOT_TOKEN: &str = "token-of-bot-0123456789abcdef0123456789";

/// A gateway with a cap of one, which does not poll and gets each webhook only when the test passes it on.
struct Scene {
    gateway: Gateway,
    forge: Forge,
    webhooks: Webhooks,
}

impl Scene {
    async fn start() -> Self {
        let forge = Forge::start().await;
        let bot =
            format!("[clients.bot]\ntoken = {BOT_TOKEN:?}\nkind = \"agent\"\nrepos = [{:?}]\n", forge.repo);
        let config =
            format!("[limits]\nhop_cap = 1\n{}{bot}{}poll_interval = \"0\"\n", parrots(), forge.config());
        let webhooks = Webhooks::listen().await;
        forge.send_webhooks_to(&webhooks.url).await;
        Self { gateway: Gateway::start(&config).await, forge, webhooks }
    }

    /// Passes on the webhook in which a person has said `@claude WORDS`, and waits for the answer.
    async fn deliver(&self, issue: &Issue, words: &str) {
        self.webhooks.pass_on(words, &self.gateway).await;
        issue.hears("claude", words).await;
    }

    /// The outcome of an agent's request in the issue's thread.
    async fn hop(&self, issue: &Issue) -> String {
        let message = Message::new("a hop").meta("repo", issue.repo.as_str()).meta("issue", issue.number);
        self.gateway.agent("echo").with_token(BOT_TOKEN).send(message).await.outcome().into()
    }
}

#[tokio::test]
async fn a_late_opening_resets_no_hop() {
    let scene = Scene::start().await;
    let issue = scene.forge.open_issue("alice", "Late", "@claude the opening words").await;
    assert_eq!(scene.hop(&issue).await, "ok");

    scene.deliver(&issue, "the opening words").await;

    assert_eq!(scene.hop(&issue).await, "hop-cap");
}

#[tokio::test]
async fn a_late_comment_resets_only_the_hops_before_it() {
    let scene = Scene::start().await;
    let issue = scene.forge.open_issue("alice", "Late", "").await;

    issue.comment("alice", "@claude before the hop").await;
    next_second(&scene.forge).await;
    assert_eq!(scene.hop(&issue).await, "ok");
    scene.deliver(&issue, "before the hop").await;
    assert_eq!(scene.hop(&issue).await, "hop-cap");

    next_second(&scene.forge).await;
    issue.comment("alice", "@claude after the hop").await;
    scene.deliver(&issue, "after the hop").await;
    assert_eq!(scene.hop(&issue).await, "ok");
}
