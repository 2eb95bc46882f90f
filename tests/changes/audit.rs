//! The hash chain, and that nothing secret gets into it.

use serde_json::Value;

use crate::{operations::on_sqlite, support::*};

#[tokio::test]
async fn the_export_numbers_each_threads_entries_and_verify_names_each_tampered_row() {
    let mut gateway = on_sqlite(&shell("coder")).await;
    let mut tasks = Vec::new();
    for word in ["one", "two", "three", "four", "five"] {
        tasks.push(
            gateway.agent("coder").send(Message::new(&format!("echo {word}")).with("contextId", word)).await,
        );
    }
    let export = gateway.cli(&["audit", "export"]).await.ok();
    let entries: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let first: Vec<_> = entries
        .iter()
        .take(4)
        .map(|entry| format!("{} {}", entry["seq"], entry["kind"].as_str().unwrap()))
        .collect();
    assert_eq!(first, ["1 admission", "2 launch", "3 reply", "1 admission"]);
    gateway.cli(&["audit", "verify"]).await.ok();

    gateway.stop().await;
    let [one, two, three, four] = [0, 1, 2, 3].map(|index| tasks[index].id());
    let tampering = format!(
        "UPDATE audit SET actor = 'bob' WHERE task = '{one}' AND seq = 2;
         DELETE FROM audit WHERE task = '{two}' AND seq = 2;
         UPDATE events SET body = replace(body, 'three', 'tree') WHERE task = '{three}';
         DELETE FROM tasks WHERE id = '{four}';"
    );
    gateway.run_sqlite(&tampering).await;
    gateway.serve().await;
    let verified = gateway.cli(&["audit", "verify"]).await;
    assert_eq!(verified.code, 1);
    let said = verified.stdout + &verified.stderr;
    for finding in [
        "audit entry 2 was altered",
        "audit entry 2 is missing",
        &format!("the request of task {three} was altered"),
        &format!("the reply of task {three} was altered"),
        &format!("task {four} is missing"),
    ] {
        assert!(said.contains(finding), "{finding} is not in {said}");
    }
    assert!(!said.contains("five"), "{said}");

    let ids = Vec::from_iter(said.split(['[', ']']).skip(1).step_by(2));
    let accept = async |ids: &[&str], reason| {
        let flags = ["audit", "verify", "--name", "Alice", "--reason", reason, "--acknowledge"];
        gateway.cli(&[&flags, ids].concat()).await
    };
    for (refused, cause) in [
        (accept(&[ids[0], "f00"], "Known.").await, "`f00` was not found"),
        (accept(&ids, " ").await, "the reason"),
    ] {
        assert!(refused.code != 0 && refused.stderr.contains(cause), "{refused:?}");
    }
    accept(&ids, "A drill.").await.ok();
    let export = gateway.cli(&["audit", "export"]).await.ok();
    let is_recorded =
        |line: &&str| ["\"acknowledged\"", "Alice", "A drill."].iter().all(|part| line.contains(part));
    assert_eq!(export.lines().filter(is_recorded).count(), ids.len(), "{export}");

    gateway.stop().await;
    gateway.run_sqlite(&format!("UPDATE audit SET actor = 'carol' WHERE task = '{one}' AND seq = 2")).await;
    let again = gateway.cli(&["audit", "verify"]).await;
    assert!(again.code == 1 && again.stdout.matches('[').count() == 1, "{again:?}");
}

#[tokio::test]
async fn a_secret_that_comes_in_pieces_is_masked_before_it_is_stored() {
    let (secret, gate) = ("ci-token-0123456789abcdef", Gate::closed());
    let script =
        format!("cat; printf ' then ci-token-012'; {}; echo 3456789abcdef | tee /output/rest", gate.wait());
    let mut gateway =
        on_sqlite(&format!("{}\n[clients.ci]\ntoken = {secret:?}\n", scripted("leaky", &script))).await;
    let (leaky, key) = (gateway.agent("leaky"), format!("ghp_{}", "a1B2".repeat(9)));
    let task = leaky.start(format!("use {key}")).await;
    leaky.has_said(task.id(), "then").await;
    gate.open();
    assert_eq!(leaky.reaches(task.id(), "completed").await.answer(), "use [masked] then [masked]");

    gateway.stop().await;
    let stored =
        String::from_utf8_lossy(&std::fs::read(gateway.data_dir().join("ledger.db")).unwrap()).into_owned();
    assert!(stored.contains("[masked]") && !stored.contains("ci-token-012") && !stored.contains(&key));
}
