//! Deliveries recorded from Gitea 1.25.5, signed with `example-secret`.

use hmac::{Hmac, KeyInit, Mac};
use hopgate_forge_mirror::{
    Forge, GiteaForge, ItemKind, RepoRef,
    model::{ForgeEvent, ItemChange},
    webhook::{self, Change, Delivery, WebhookError, read},
};

const SECRET: &[u8] = b"example-secret";

/// The event type, the signature and the body.
fn sample(name: &str) -> (String, String, Vec<u8>) {
    let path = format!("{}/tests/text/webhooks/{name}", env!("CARGO_MANIFEST_DIR"));
    let headers = std::fs::read_to_string(format!("{path}.headers")).unwrap();
    let mut values = headers.lines().map(|line| line.split_once(": ").unwrap().1.to_owned());
    (values.next().unwrap(), values.next().unwrap(), std::fs::read(format!("{path}.json")).unwrap())
}

fn delivered(name: &str) -> Option<Delivery> {
    let (event, signature, body) = sample(name);
    let delivery = read(SECRET, &event, &signature, &body).unwrap()?;
    // Deliveries are stored as JSON before they are handled.
    Some(serde_json::from_str(&serde_json::to_string(&delivery).unwrap()).unwrap())
}

fn signed(secret: &[u8], event: &str, body: &str) -> Result<Option<Delivery>, WebhookError> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret).unwrap().chain_update(body);
    read(secret, event, &hex::encode(mac.finalize().into_bytes()), body.as_bytes())
}

#[test]
fn each_kind_of_delivery_is_read() {
    let change = |name| delivered(name).unwrap().change;
    assert!(matches!(change("issue-opened-with-mention"), Change::Opened));
    assert!(matches!(change("second-assignee-added"), Change::Assigned));
    assert!(
        matches!(change("comment-with-mention"), Change::Commented(new) if new.body.starts_with("@claude"))
    );
    assert!(matches!(change("comment-quoting-crlf"), Change::Commented(new) if new.body.contains("\r\n")));
    assert!(
        matches!(change("comment-edited"), Change::CommentEdited { from, .. } if from.starts_with("@claude"))
    );
    assert!(matches!(change("comment-deleted"), Change::CommentDeleted(_)));
    assert!(matches!(change("pr-review-approved"), Change::Reviewed { .. }));
    assert!(matches!(
        change("pr-review-with-inline-comment"),
        Change::Reviewed { content } if content == "@claude see the inline note"
    ));
    assert!(delivered("pr-synchronized").is_none());
}

#[test]
fn a_pull_request_is_told_from_an_issue() {
    let issue = delivered("comment-with-mention").unwrap();
    assert_eq!((issue.repo.full_name.as_str(), issue.sender.login.as_str()), ("acme/widgets", "alice"));
    assert!(!issue.issue.is_pull());
    assert!(delivered("pr-opened").unwrap().issue.is_pull());
    assert!(delivered("pr-comment-with-mention").unwrap().issue.is_pull());
}

#[test]
fn only_the_right_signature_over_the_same_bytes_passes() {
    let (event, signature, body) = sample("comment-with-mention");
    let refused = |secret, signature, body| {
        matches!(read(secret, &event, signature, body), Err(WebhookError::Signature))
    };
    assert!(refused(b"another-secret", &signature, &body));
    assert!(refused(SECRET, &signature, &body[1..]));
    assert!(refused(SECRET, signature.get(..32).unwrap(), &body));
    assert!(refused(SECRET, "", &body));
    assert!(matches!(signed(b"", "issues", "{}"), Err(WebhookError::Signature)));
}

#[test]
fn an_edit_stays_an_edit_under_another_header() {
    let (_, signature, body) = sample("comment-edited");
    let delivery = read(SECRET, "issues", &signature, &body).unwrap().unwrap();
    assert!(matches!(delivery.change, Change::CommentEdited { .. }));
}

#[test]
fn odd_bodies_are_told_apart() {
    assert!(matches!(signed(SECRET, "issues", "payload=%7B%7D"), Err(WebhookError::NotJson)));
    assert!(matches!(signed(SECRET, "issues", "{\"action\":7}"), Err(WebhookError::Shape(_))));
    assert!(matches!(signed(SECRET, "push", "{}"), Ok(None)));
}

#[test]
fn a_delivery_is_an_event_that_can_be_stored() {
    let forge = GiteaForge::new(&"http://localhost".parse().unwrap(), "token".into()).unwrap();
    let (event, signature, body) = sample("pr-comment-with-mention");
    let headers = [(webhook::EVENT_HEADER, event), (webhook::SIGNATURE_HEADER, signature)];
    let headers =
        headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).into_iter().collect();
    let stored = serde_json::to_string(&forge.read_webhook(SECRET, &headers, &body).unwrap()).unwrap();

    let [ForgeEvent::Item(event)] = serde_json::from_str::<[ForgeEvent; 1]>(&stored).unwrap() else {
        panic!("{stored}")
    };
    assert_eq!(
        (&event.issue.item.repo, event.issue.item.kind),
        (&RepoRef::stored("acme/widgets"), ItemKind::Pull)
    );
    assert_eq!(event.issue.repo_id, Some(event.repo.id));
    assert!(matches!(event.change, ItemChange::Commented(_)));
}
