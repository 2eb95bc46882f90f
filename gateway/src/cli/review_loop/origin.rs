//! Names a checkout by its origin, for a gateway that cannot or may not read the folder.

use std::path::Path;

use hopgate_launchers::workspace::Upstream;

use crate::{cli::connect::Target, terminal::inert};

/// `owner/name` in the address of a checkout's origin. One on GitHub is never the forge's repository of that name.
pub(super) async fn name_of(checkout: Option<&str>) -> Option<String> {
    let address = Upstream::of(Path::new(checkout.filter(|it| it.starts_with('/'))?))
        .await
        .ok()??
        .written
        .to_lowercase();
    let is_on_a_server = address.contains(':') && !address.starts_with("file:") && !address.starts_with('/');
    let mut parts = address.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
    let (name, owner) = (parts.next()?, parts.next()?);
    (is_on_a_server && !parts.any(|host| host.ends_with("github.com"))).then(|| format!("{owner}/{name}"))
}

/// Sends a loop's first message for `repo`, or for its origin if the gateway is elsewhere or refuses a folder.
pub(super) async fn send<T>(
    target: &Target,
    repo: Option<String>,
    send: impl AsyncFn(Option<String>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let Some(name) = name_of(repo.as_deref()).await else { return send(repo).await };
    if target.is_on_this_machine() {
        match send(repo).await {
            Err(error) if format!("{error:#}").contains("may name a local repository") => {}
            sent => return sent,
        }
    }
    eprintln!(
        "· the loop works on {} as the forge has it, without commits that you have not pushed",
        inert(&name)
    );
    send(Some(name)).await
}
