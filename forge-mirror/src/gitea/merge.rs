//! Merges a pull request, and finds out what happened when Gitea's answer is lost.
//!
//! Invariant: once a request may have landed, the outcome is never an error.

use std::time::Duration;

use hopgate_refs::ItemRef;

use super::client::{Gitea, MergeOrder};
use crate::{error::ForgeError, model::MergeOutcome};

/// Gitea goes on with a merge whose connection is gone, so the pull request is looked at this often, a second apart.
const LOOKS: u32 = 4;

pub(super) async fn merge(
    gitea: &Gitea,
    item: &ItemRef,
    order: MergeOrder<'_>,
) -> Result<MergeOutcome, ForgeError> {
    let (repo, mut may_have_landed) = (item.repo.path(), false);
    let Err(error) = gitea.send_merge(repo, item.number, &order, &mut may_have_landed).await else {
        return Ok(MergeOutcome::Merged);
    };
    let is_merged = async || {
        let pull = gitea.pull(repo, item.number).await;
        pull.map(|pull| pull.merged && pull.head.sha == order.head_commit_id)
    };
    if let ForgeError::Refused { message, .. } = error {
        // An earlier request may have merged it between our look and our own request.
        return Ok(match is_merged().await {
            Ok(true) => MergeOutcome::Merged,
            Err(_) if may_have_landed => MergeOutcome::Unknown,
            Ok(false) | Err(_) => MergeOutcome::Refused(message),
        });
    }
    if !may_have_landed {
        return Err(error);
    }
    for _ in 0..LOOKS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if is_merged().await.unwrap_or(false) {
            return Ok(MergeOutcome::Merged);
        }
    }
    Ok(MergeOutcome::Unknown)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Read, Write},
        net::TcpListener,
    };

    use hopgate_refs::{ItemKind, RepoRef};
    use serde_json::json;

    use super::*;
    use crate::model::MergeStyle;

    type Answer = (u16, String);

    fn pull(merged: bool) -> Answer {
        let end = json!({ "ref": "b", "sha": "abc", "repo_id": 1 });
        let pull = json!({
            "number": 1, "title": "", "state": "open", "html_url": "", "mergeable": true, "merged": merged,
            "base": end, "head": end,
        });
        (200, pull.to_string())
    }

    fn error(status: u16) -> Answer {
        (status, json!({ "message": "no" }).to_string())
    }

    /// Merges on a server that gives these answers in order, and then repeats the last.
    async fn outcome(answers: Vec<Answer>) -> Result<MergeOutcome, ForgeError> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        std::thread::spawn(move || {
            let answers = answers.iter().chain(std::iter::repeat(answers.last().unwrap()));
            for (stream, (status, body)) in listener.incoming().zip(answers) {
                let mut request = BufReader::new(stream.unwrap());
                let head = (&mut request).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let length = head
                    .filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok())
                    .sum();
                request.read_exact(&mut vec![0; length]).unwrap();
                let head =
                    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
                request.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
            }
        });
        let order = MergeOrder { style: MergeStyle::Squash, head_commit_id: "abc", title: "", message: "" };
        merge(&Gitea::new(&url, "token".into())?, &RepoRef::stored("a/b").item(ItemKind::Pull, 1), order)
            .await
    }

    #[tokio::test]
    async fn a_lost_answer_is_merged_if_the_pull_request_says_so_and_else_unknown() {
        assert_eq!(outcome(vec![pull(false), error(502), pull(true)]).await.unwrap(), MergeOutcome::Merged);
        assert_eq!(outcome(vec![pull(false), error(502)]).await.unwrap(), MergeOutcome::Unknown);
    }

    #[tokio::test]
    async fn a_head_that_is_merged_already_is_merged() {
        assert_eq!(outcome(vec![pull(true), error(502)]).await.unwrap(), MergeOutcome::Merged);
        assert_eq!(outcome(vec![pull(false), error(405), pull(true)]).await.unwrap(), MergeOutcome::Merged);
    }

    #[tokio::test]
    async fn a_refusal_and_a_failure_before_the_request_have_merged_nothing() {
        let refused = outcome(vec![pull(false), error(405), pull(false)]).await.unwrap();
        assert_eq!(refused, MergeOutcome::Refused("no".into()));
        assert!(matches!(outcome(vec![error(503)]).await, Err(ForgeError::Busy { .. })));
    }
}
