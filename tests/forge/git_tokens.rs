//! Git and LFS ask for their token at each use.

use super::proxy::Proxy;
use crate::support::*;

/// Each gateway is new, so the second has to download what the first has uploaded.
#[tokio::test]
async fn lfs_files_go_up_and_come_down_though_the_token_is_replaced_meanwhile() {
    let mut host = Host::start(On::Gitea).await;
    let proxy = Proxy::before(&host.url).await;
    host.push_file("main", ".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n").await;
    let config = |host: &Host| shell("coder") + &host.config().replace(&host.url, &proxy.url);
    for (script, start) in
        [("seq 6000 | tee large.bin | wc -l", "main"), ("wc -l <large.bin", "hopgate/issue-1")]
    {
        host.replace_token().await;
        let mut gateway = Gateway::start(&config(&host)).await;
        let asking = proxy.hold(|call, _| call.ends_with("/lfs/objects/batch"));
        let coder = gateway.agent("coder");
        let task =
            coder.start(Message::new(script).meta("repo", host.repo.to_string()).meta("ref", start)).await;
        asking.await;
        host.replace_token().await;
        gateway.reload(&config(&host)).await;
        proxy.heal();

        assert_eq!(coder.settled(task.id()).await.answer(), "6000");
        host.pull_from("hopgate/issue-1").await;
    }
}
