//! Reads inbound entries, also those that earlier versions stored in Gitea's own types.

use chrono::{DateTime, Utc};
use hopgate_forge_mirror::{model::ForgeEvent, webhook::Delivery};
use hopgate_ledger::{ItemKind, RepoRef};
use serde::Deserialize;

use super::entry::Incoming;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldEntry {
    Webhook(Box<Delivery>),
    Changed {
        repo: String,
        issue: u64,
        #[serde(with = "chrono::serde::ts_seconds")]
        since: DateTime<Utc>,
    },
}

pub(super) fn read(body: &str) -> serde_json::Result<Incoming> {
    serde_json::from_str(body).or_else(|error| {
        Ok(match serde_json::from_str(body).or(Err(error))? {
            OldEntry::Webhook(delivery) => Incoming::Event(ForgeEvent::Item(Box::new((*delivery).into()))),
            // Gitea's issues and pull requests share their numbers, and fetching one tells which it is.
            OldEntry::Changed { repo, issue, since } => {
                Incoming::CatchUp { item: RepoRef::stored(&repo).item(ItemKind::Issue, issue), since }
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use hopgate_forge_mirror::model::ItemChange;
    use hopgate_ledger::RepoId;

    use super::*;

    /// Reads an old entry, and reads it again after storing it in today's form.
    fn converted(old: &str) -> Incoming {
        read(&serde_json::to_string(&read(old).unwrap()).unwrap()).unwrap()
    }

    #[test]
    fn an_old_webhook_is_an_event() {
        let old = r#"{"webhook":{"repo":{"id":7,"full_name":"Acme/App"},"sender":{"login":"alice"},
            "issue":{"number":3,"title":"T","body":"","user":{"login":"bob"},"state":"open","html_url":"u",
                "created_at":"2026-01-01T00:00:00Z","updated_at":"2026-01-01T00:00:00Z","pull_request":{}},
            "change":{"commented":{"id":9,"user":{"login":"alice"},"body":"@claude go","html_url":"u",
                "created_at":"2026-01-01T00:00:05Z","updated_at":"2026-01-01T00:00:05Z","assets":[]}}}}"#;
        let Incoming::Event(ForgeEvent::Item(event)) = converted(old) else { panic!("not an event") };
        assert_eq!(event.issue.item, RepoRef::stored("acme/app").item(ItemKind::Pull, 3));
        assert_eq!(event.issue.repo_id, Some(RepoId(7)));
        assert!(matches!(event.change, ItemChange::Commented(comment) if comment.body == "@claude go"));
    }

    #[test]
    fn an_old_poll_is_a_catch_up() {
        let old = r#"{"changed":{"repo":"acme/app","issue":3,"since":1767225600}}"#;
        let Incoming::CatchUp { item, since } = converted(old) else { panic!("not a catch-up") };
        assert_eq!((item.to_string(), since.timestamp()), ("acme/app#3".to_owned(), 1_767_225_600));
    }
}
