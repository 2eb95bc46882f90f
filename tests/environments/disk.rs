//! `limits.disk`, and a turn that would fill the disk without it.

use super::Project;
use crate::support::*;

#[tokio::test]
async fn a_turn_that_writes_too_much_is_stopped_wherever_it_writes_and_its_edits_stay() {
    let project = Project::with_setup("head -c 6000000 /dev/zero > /env/installed").await;
    let gateway = Gateway::start(&(shell("coder") + "[limits]\ndisk = \"8MiB\"\n")).await;
    let coder = gateway.agent("coder");
    // Neither the snapshot nor an earlier turn counts.
    let first = coder.send(project.ask("head -c 6000000 /dev/zero > ~/one")).await;
    coder.send(Message::new("head -c 6000000 /dev/zero > ~/two").after(&first)).await.answer();

    // Other tests free space meanwhile, so these go on writing until they are stopped.
    let flood = "for n in $(seq 500); do head -c 2000000 /dev/zero; sleep 0.05; done";
    for script in [
        format!("echo kept > edit; {flood} > big"),
        format!("{flood} > /output/big"),
        format!("{flood} > /env/big"),
        format!("mkdir ~/closed; exec 3> ~/closed/big; chmod 0 ~/closed; {flood} >&3"),
        format!("mkdir ~/fixed; exec 3> ~/fixed/big; chmod 555 ~/fixed; {flood} >&3"),
        format!("exec 3> ~/gone; rm ~/gone; {flood} >&3"),
    ] {
        let task = coder.send(Message::new(&script).after(&first)).await;
        assert!(
            task.outcome() == "limit" && task.status_text().contains("`limits.disk`"),
            "{script}: {task:?}"
        );
    }
    let left = coder.send(Message::new("cat edit; find . ~ /env -name big; ls ~/one").after(&first)).await;
    assert_eq!(left.answer(), "kept\n/home/agent/one");
    assert_eq!(project.pushed().await, "edit");
}

#[tokio::test]
async fn with_no_limit_a_turn_that_fills_the_disk_ends_and_the_gateway_goes_on() {
    let (gate, mut gateway) = (Gate::closed(), Gateway::stopped());
    let disk = SmallDisk::under(&mut gateway).await;
    gateway.configure(&(shell("coder") + "[limits]\ndisk = \"0\"\n")).serve().await;
    let coder = gateway.agent("coder");
    let bystander = coder.start(format!("echo kept > mine; echo begun; {}; cat mine", gate.wait())).await;
    coder.has_said(bystander.id(), "begun").await;
    for script in [
        "cat /dev/zero > /output/big",
        "cat /dev/zero > big; sleep 600",
        "cat /dev/zero | split -b 30000 -a 5",
    ] {
        let task = coder.send(script).await;
        assert!(task.outcome() == "limit" && task.status_text().contains("filled the disk"), "{task:?}");
        assert_eq!(coder.send(Message::new("echo next").after(&task)).await.answer(), "next");
    }
    gate.open();
    assert_eq!(coder.settled(bystander.id()).await.answer(), "begun\nkept");

    // As if the gateway had died in the instant that a turn took the last of the disk.
    gateway.kill().await;
    let seat = gateway.data_dir().join("threads").join(bystander.context()).join("coder");
    disk.fill(0).persist(seat.join("turn/output/big")).unwrap();
    gateway.serve().await;
    assert_eq!(coder.send(Message::new("cat mine").after(&bystander)).await.answer(), "kept");
}
