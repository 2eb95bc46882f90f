//! The client of a forge's LFS server: the batch API, with basic transfers.
//!
//! The server is always the remote's own. A repository's `.lfsconfig` is not read, as it could send the token elsewhere.

use crate::workspace::remote::LOGIN;
use std::{collections::HashMap, path::Path, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::pointer::Pointer;
use crate::{address::is_loopback_url, workspace::GitError};

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const BATCH_SIZE: usize = 100;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LONGEST_TRANSFER: Duration = Duration::from_mins(15);

pub(super) struct Server {
    client: Client,
    batch: Url,
    token: SecretString,
}

/// What the server wants done for one file. With no action and no error, it has the file.
#[derive(Deserialize)]
pub(super) struct Reply {
    pub(super) oid: String,
    pub(super) actions: Option<HashMap<String, Action>>,
    pub(super) error: Option<serde_json::Value>,
}

#[derive(Deserialize)]
pub(super) struct Action {
    href: Url,
    header: Option<HashMap<String, String>>,
}

impl Reply {
    pub(super) fn action(&self, name: &str) -> Option<&Action> {
        self.actions.as_ref()?.get(name)
    }
}

impl Server {
    pub(super) fn new(remote: &str, token: &SecretString) -> Result<Self, GitError> {
        let address = format!("{}.git/info/lfs/objects/batch", remote.strip_suffix(".git").unwrap_or(remote));
        let batch = Url::parse(&address).map_err(|error| GitError::Failed(error.to_string()))?;
        let client = Client::builder().connect_timeout(LONGEST_SILENCE).timeout(LONGEST_TRANSFER);
        let client = if is_loopback_url(&batch) { client.no_proxy() } else { client };
        Ok(Self { client: client.build().map_err(unreachable)?, batch, token: token.clone() })
    }

    /// `operation` is `download` or `upload`.
    pub(super) async fn ask(&self, operation: &str, files: &[Pointer]) -> Result<Vec<Reply>, GitError> {
        #[derive(Deserialize)]
        struct Batch {
            objects: Vec<Reply>,
        }
        let mut replies = Vec::new();
        for files in files.chunks(BATCH_SIZE) {
            let body = json!({ "operation": operation, "transfers": ["basic"], "objects": files });
            let request =
                self.client.post(self.batch.clone()).basic_auth(LOGIN, Some(self.token.expose_secret()));
            let response = send(with_json(request, &body).timeout(LONGEST_SILENCE)).await?;
            replies.extend(response.json::<Batch>().await.map_err(unreachable)?.objects);
        }
        Ok(replies)
    }

    /// Stores the file in `repo`, if it is the one that the pointer names.
    pub(super) async fn download(
        &self,
        action: &Action,
        file: &Pointer,
        repo: &Path,
    ) -> Result<(), GitError> {
        let silent = |_| GitError::Unreachable("its LFS server does not answer".into());
        let request = send(self.request(Method::GET, action));
        let mut response = tokio::time::timeout(LONGEST_SILENCE, request).await.map_err(silent)??;
        let new = tempfile::Builder::new().suffix(".part").tempfile_in(repo)?;
        let (mut written, mut hash, mut size) = (tokio::fs::File::from_std(new.reopen()?), Sha256::new(), 0);
        while size <= file.size
            && let Some(chunk) = tokio::time::timeout(LONGEST_SILENCE, response.chunk())
                .await
                .map_err(silent)?
                .map_err(unreachable)?
        {
            size += chunk.len() as u64;
            hash.update(&chunk);
            written.write_all(&chunk).await?;
        }
        if hex::encode(hash.finalize()) != file.oid {
            return Err(GitError::Refused(format!("its LFS server sent other content for {}", file.oid)));
        }
        written.flush().await?;
        written.sync_all().await?;
        let place = repo.join(file.place());
        tokio::fs::create_dir_all(place.parent().unwrap_or(repo)).await?;
        Ok(new.persist(place).map(drop).map_err(|error| error.error)?)
    }

    pub(super) async fn upload(&self, reply: &Reply, file: &Pointer, repo: &Path) -> Result<(), GitError> {
        if let Some(action) = reply.action("upload") {
            let content = tokio::fs::File::open(repo.join(file.place())).await?;
            let request = self.request(Method::PUT, action).header(header::CONTENT_LENGTH, file.size);
            send(request.body(content)).await?;
        }
        if let Some(action) = reply.action("verify") {
            send(with_json(self.request(Method::POST, action), &json!(file)).timeout(LONGEST_SILENCE))
                .await?;
        }
        Ok(())
    }

    /// The action's own headers carry whatever right it needs. Those about the body are ours to set.
    fn request(&self, method: Method, action: &Action) -> RequestBuilder {
        let is_ours =
            |name: &str| ["transfer-encoding", "accept"].iter().any(|it| name.eq_ignore_ascii_case(it));
        let headers = action.header.iter().flatten().filter(|(name, _)| !is_ours(name));
        headers.fold(self.client.request(method, action.href.clone()), |request, (name, value)| {
            request.header(name, value)
        })
    }
}

fn with_json(request: RequestBuilder, body: &serde_json::Value) -> RequestBuilder {
    request.header(header::ACCEPT, MEDIA_TYPE).header(header::CONTENT_TYPE, MEDIA_TYPE).body(body.to_string())
}

async fn send(request: RequestBuilder) -> Result<Response, GitError> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let said = format!("its LFS server answered {status}");
    match status {
        _ if status.is_success() => Ok(response),
        StatusCode::NOT_FOUND => Err(GitError::Refused(format!("{said}; is LFS turned on there?"))),
        _ if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => {
            Err(GitError::Refused(said))
        }
        _ => Err(GitError::Unreachable(said)),
    }
}

fn unreachable(error: reqwest::Error) -> GitError {
    GitError::Unreachable(format!("its LFS server failed: {}", error.without_url()))
}
