//! A message that arrives again returns its first task.

use super::{ECHO, client, token};
use crate::support::*;

#[tokio::test]
async fn one_message_runs_once_for_each_caller() {
    let mut gateway = Gateway::start(&(shell("sh") + &client("one") + &client("two"))).await;
    let [one, two] = ["one", "two"].map(|name| gateway.agent("sh").with_token(&token(name)));
    let message = Message::new("echo ran >>runs; cat runs");

    let at_once = futures::future::join_all((0..8).map(|_| one.send(message.clone()))).await;
    let first = &at_once[0];
    for task in &at_once {
        assert_eq!((task.id(), task.answer().as_str()), (first.id(), "ran"));
    }

    gateway.restart().await;
    assert_eq!(one.send(message.clone()).await.id(), first.id());
    let mut again = one.stream(message.clone()).await.finish().await;
    assert_eq!((again.task().await.id(), again.reply().as_str()), (first.id(), "ran"));

    let other = two.send(message).await;
    assert_ne!(other.context(), first.context());
    assert_eq!(other.answer(), "ran");
    assert_eq!(one.send(Message::new("cat runs").after(first)).await.answer(), "ran");
}

#[tokio::test]
async fn a_reused_id_with_other_words_or_in_another_thread_is_a_new_task() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let reusing = |text| Message::new(text).with("messageId", "1");

    let first = echo.send(reusing("apples")).await;
    let second = echo.send(reusing("pears")).await;
    assert_eq!(second.answer(), "pears");
    assert_ne!(echo.send(reusing("apples").after(&second)).await.id(), first.id());
}

#[tokio::test]
async fn a_dedupe_window_of_zero_runs_every_repeat() {
    let gateway = Gateway::start(&format!("[limits]\ndedupe_window = \"0\"\n{ECHO}")).await;
    let (echo, message) = (gateway.agent("echo"), Message::new("again"));

    assert_ne!(echo.send(message.clone()).await.id(), echo.send(message).await.id());
}
