//! Downloads a model's files.
//!
//! Invariant: a file gets its name only once its checksum holds, so a download that is cut off or altered
//! is never loaded.

use std::{
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use aws_lc_rs::digest::{Context, SHA256};
use reqwest::Client;
use tokio::{fs, io::AsyncWriteExt};

use super::{blocking, sha256};
use crate::{Error, embedder::cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_SILENCE: Duration = Duration::from_mins(2);

/// A file as its publisher released it.
#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub(super) name: &'static str,
    pub(super) size: u64,
    pub(super) sha256: &'static str,
}

impl Pin {
    pub(super) fn is_in(&self, folder: &Path) -> bool {
        std::fs::read(folder.join(self.name)).is_ok_and(|bytes| sha256(&bytes) == self.sha256)
    }
}

pub(super) fn size(pins: &[Pin]) -> u64 {
    pins.iter().map(|pin| pin.size).sum()
}

/// Fetches the files that `folder` lacks, and counts in `done` the bytes that it has.
pub(super) async fn fetch(origin: &str, pins: &[Pin], folder: &Path, done: &AtomicU64) -> Result<(), Error> {
    let client = Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(LONGEST_SILENCE).build();
    let client = client.map_err(|error| Error::Fetch(cause(error)))?;
    let total = size(pins).max(1);
    let advance = |bytes: u64| {
        let before = done.fetch_add(bytes, Ordering::Relaxed);
        let tenths = (before + bytes) * 10 / total;
        if tenths > before * 10 / total {
            tracing::info!("fetching the sentence model: {}%", tenths * 10);
        }
    };
    for &pin in pins {
        let checked = folder.to_owned();
        if blocking(move || Ok(pin.is_in(&checked))).await? {
            advance(pin.size);
            continue;
        }
        let partial = folder.join(format!("{}.partial", pin.name));
        let stored = async {
            fs::create_dir_all(folder).await.map_err(disk)?;
            download(&client, origin, pin, &partial, &advance).await?;
            fs::rename(&partial, folder.join(pin.name)).await.map_err(disk)
        };
        if let Err(why) = stored.await {
            // There may be nothing to remove.
            let _ = fs::remove_file(&partial).await;
            return Err(Error::Fetch(format!("{}: {why}", pin.name)));
        }
    }
    Ok(())
}

fn disk(error: std::io::Error) -> String {
    format!("cannot write to the data folder: {error}")
}

async fn download(
    client: &Client,
    origin: &str,
    pin: Pin,
    to: &Path,
    advance: &impl Fn(u64),
) -> Result<(), String> {
    let mut response = client.get(format!("{origin}/{}", pin.name)).send().await.map_err(cause)?;
    if !response.status().is_success() {
        return Err(format!("the hub answered HTTP {}", response.status().as_u16()));
    }
    let (mut file, mut sum, mut size) = (fs::File::create(to).await.map_err(disk)?, Context::new(&SHA256), 0);
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        size += chunk.len() as u64;
        if size > pin.size {
            return Err(format!("it is larger than its {} bytes", pin.size));
        }
        sum.update(&chunk);
        file.write_all(&chunk).await.map_err(disk)?;
        advance(chunk.len() as u64);
    }
    if hex::encode(sum.finish()) != pin.sha256 {
        return Err("it does not match its checksum".into());
    }
    file.flush().await.map_err(disk)?;
    file.sync_all().await.map_err(disk)
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpListener};

    use super::*;

    const ABC: Pin = Pin {
        name: "abc",
        size: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };

    /// Answers one request for each of `answers`, and is then gone.
    async fn hub(answers: &'static [&'static str]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            for answer in answers {
                let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
                while !request.ends_with(b"\r\n\r\n") {
                    request.push(stream.read_u8().await.unwrap());
                }
                let answer = answer.replacen("\r\n", "\r\nconnection: close\r\n", 1);
                stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await.unwrap();
            }
        });
        origin
    }

    #[tokio::test]
    async fn a_file_is_fetched_through_a_redirect_and_only_once() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("abc"), "damaged").unwrap();
        let origin = hub(&["302 Found\r\nlocation: /elsewhere\r\n\r\n", "200 OK\r\n\r\nabc"]).await;
        for _ in 0..2 {
            let done = AtomicU64::new(0);
            fetch(&origin, &[ABC], folder.path(), &done).await.unwrap();
            assert_eq!(done.into_inner(), 3);
            assert_eq!(std::fs::read(folder.path().join("abc")).unwrap(), b"abc");
        }
    }

    #[tokio::test]
    async fn a_bad_download_names_its_cause_and_leaves_no_file() {
        let cases: [(&[&str], &str); 4] = [
            (&["200 OK\r\n\r\nabd"], "does not match its checksum"),
            (&["200 OK\r\n\r\nabcd"], "larger than its 3 bytes"),
            (&["200 OK\r\ncontent-length: 3\r\n\r\nab"], "end of file"),
            (&["404 Not Found\r\n\r\n"], "HTTP 404"),
        ];
        for (answers, why) in cases {
            let folder = tempfile::tempdir().unwrap();
            let error =
                fetch(&hub(answers).await, &[ABC], folder.path(), &AtomicU64::new(0)).await.unwrap_err();
            assert!(error.to_string().contains(why), "{error}");
            assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{why}");
        }
    }
}
