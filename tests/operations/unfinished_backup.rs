//! A backup that broke off is neither overwritten nor taken for a whole one.

use crate::support::*;

#[tokio::test]
async fn a_backup_is_refused_while_an_unfinished_one_is_in_its_way() {
    let gateway = Gateway::start(&shell("sh")).await;
    let left = gateway.write("copy.unfinished/part", "kept");
    let (draft, copy) = (left.parent().unwrap(), gateway.folder.join("copy"));

    let refused = gateway.cli(&["backup", "copy"]).await;
    assert!(refused.code == 2 && refused.stderr.contains("copy.unfinished is in the way"), "{refused:?}");
    assert!(!copy.exists() && std::fs::read_to_string(&left).unwrap() == "kept");

    std::fs::remove_dir_all(draft).unwrap();
    gateway.cli(&["backup", "copy"]).await.ok();
    assert!(copy.join("ledger.db").exists() && !draft.exists());
}
