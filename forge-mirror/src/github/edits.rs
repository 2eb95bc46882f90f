//! Finds out whether texts were edited, when and by whom. Any writer can edit anyone's text on GitHub, the author's
//! name stays on it, and only GraphQL tells.
//!
//! Invariant: this is asked after the texts were read, so a text that was never edited was read as it was written.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use hopgate_refs::RepoRef;
use serde::Deserialize;
use serde_json::json;

use super::{
    client::GitHub,
    graphql,
    server::{Result, unless_refused},
};
use crate::model::User;

const QUERY: &str = "query($ids:[ID!]!){nodes(ids:$ids){id ... on Comment{lastEditedAt editor{login}}}}";
const MOST_IDS: usize = 100;

/// By node id. A text is missing if it was not asked for, or GitHub does not say.
pub(super) struct Edits(HashMap<String, LastEdit>);

#[derive(Deserialize)]
pub(super) struct LastEdit {
    id: String,
    /// `None` if it was never edited.
    #[serde(rename = "lastEditedAt")]
    pub(super) at: Option<DateTime<Utc>>,
    editor: Option<User>,
}

impl LastEdit {
    /// Whether this account has saved the text as it is now.
    pub(super) fn is_by(&self, user: &User) -> bool {
        self.editor.as_ref().is_some_and(|editor| editor.login.eq_ignore_ascii_case(&user.login))
    }
}

impl Edits {
    pub(super) async fn of(hub: &GitHub, repo: &RepoRef, nodes: &[&str]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Nodes {
            nodes: Vec<Option<LastEdit>>,
        }
        let mut all = HashMap::new();
        for ids in nodes.chunks(MOST_IDS) {
            let found = unless_refused(graphql::ask::<Nodes>(hub, repo, QUERY, json!({ "ids": ids })).await)?;
            all.extend(
                found.into_iter().flat_map(|found| found.nodes).flatten().map(|edit| (edit.id.clone(), edit)),
            );
        }
        Ok(Self(all))
    }

    pub(super) fn last(&self, node: &str) -> Option<&LastEdit> {
        self.0.get(node)
    }

    /// When a comment was last edited. Its own `updated` time also moves when it is hidden or its review is sent.
    pub(super) fn time(
        &self,
        node: &str,
        created: DateTime<Utc>,
        updated: DateTime<Utc>,
    ) -> Option<DateTime<Utc>> {
        self.last(node).map_or((updated > created).then_some(updated), |edit| edit.at)
    }
}
