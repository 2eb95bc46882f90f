//! Lends a CLI's login file to a turn, and takes a refreshed one back.
//!
//! A refresh token works once. So of the turns that might need to refresh, only one runs at a time;
//! turns whose token outlasts them run side by side.
//!
//! Invariant: the host's file is replaced only by a copy that descends from its present content.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::folder;
use crate::{readers::Fields, table::Login, trouble, watch::Watch};

const MAX_FILE: u64 = 1 << 20;
const SYNC_EVERY: Duration = Duration::from_millis(500);
/// CLIs refresh a few minutes early.
const MARGIN: Duration = Duration::from_secs(10 * 60);

type LoginLock = Arc<tokio::sync::Mutex<()>>;

/// One turn's use of a login. Dropping it takes the file back.
pub(crate) struct Loan {
    file: PathBuf,
    home: PathBuf,
    inside: PathBuf,
    expiry: Option<String>,
    reusable: bool,
    turn_timeout: Option<Duration>,
    login_lock: LoginLock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the host's file and the copy last had in common.
    lent: Option<Vec<u8>>,
    right_to_refresh: Option<OwnedMutexGuard<()>>,
    /// Keeps a leftover task of the turn from lending the file again.
    over: bool,
}

/// Also held while a login file is compared and replaced, which makes that one step.
fn login_locks() -> MutexGuard<'static, HashMap<PathBuf, LoginLock>> {
    static LOGIN_LOCKS: LazyLock<Mutex<HashMap<PathBuf, LoginLock>>> = LazyLock::new(Mutex::default);
    LOGIN_LOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Loan {
    pub(super) fn new(
        file: &Path,
        login: &Login,
        home: &Path,
        turn_timeout: Option<Duration>,
    ) -> io::Result<Self> {
        let file = fs::canonicalize(file)?;
        let login_lock = login_locks().entry(file.clone()).or_default().clone();
        let (inside, expiry, reusable) = (login.file.clone(), login.expiry.clone(), login.reusable);
        Ok(Self {
            file,
            home: home.to_owned(),
            inside,
            expiry,
            reusable,
            turn_timeout,
            login_lock,
            state: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the turn may run.
    pub(crate) async fn acquire(&self) {
        let mut entry = pin!(self.login_lock.clone().lock_owned());
        while self.state().right_to_refresh.is_none() && !self.is_safe_to_share() {
            if let Ok(right) = timeout(SYNC_EVERY, &mut entry).await {
                self.state().right_to_refresh = Some(right);
                break;
            }
        }
        self.sync_or_log();
    }

    /// Keeps the copy and the host's file alike, and lets other turns run while this one waits for them.
    pub(super) async fn keep_in_sync(&self, watch: &Watch) {
        let mut waited = false;
        loop {
            tokio::time::sleep(SYNC_EVERY).await;
            self.sync_or_log();
            let waiting = watch.is_waiting();
            if (waiting && waited) || self.is_safe_to_share() {
                self.state().right_to_refresh = None;
            } else if !waiting {
                self.acquire().await;
            }
            waited = waiting;
        }
    }

    fn is_safe_to_share(&self) -> bool {
        let outlasts_turn = || {
            let login: Value = serde_json::from_slice(&fs::read(&self.file).ok()?).ok()?;
            let expires = expiry_of(login.at(self.expiry.as_ref()?))?;
            Some(trouble::until(expires) > self.turn_timeout?.saturating_add(MARGIN))
        };
        self.reusable || outlasts_turn().unwrap_or(false)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let _one_step = login_locks();
        let mut state = self.state();
        if state.over {
            return Ok(());
        }
        let current = fs::read(&self.file)?;
        if state.lent.as_ref() != Some(&current) {
            folder::write(&self.home, &self.inside, &current)?;
            state.lent = Some(current);
        } else if let Ok(copy) = folder::read(&self.home, &self.inside, MAX_FILE)
            && !self.reusable
            && is_refresh_of(&copy, &current)
        {
            replace(&self.file, &copy)?;
            state.lent = Some(copy);
        }
        Ok(())
    }

    fn sync_or_log(&self) {
        if let Err(error) = self.sync() {
            tracing::warn!(file = %self.file.display(), %error, "a login could not be lent or taken back");
        }
    }

    /// Takes the file back and lets the next turn in.
    pub(super) fn end(&self) {
        if self.state().lent.is_some() {
            self.sync_or_log();
        }
        if std::mem::replace(&mut *self.state(), State { over: true, ..State::default() }).lent.is_some() {
            folder::remove(&self.home, &self.inside);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.end();
    }
}

/// In seconds since 1970, from milliseconds or from a JWT.
fn expiry_of(value: &Value) -> Option<u64> {
    let Some(token) = value.as_str() else { return Some(value.as_u64()? / 1000) };
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    claims.at("/exp").as_u64()
}

/// A file that is half written, emptied or logged out is no refresh.
fn is_refresh_of(copy: &[u8], original: &[u8]) -> bool {
    let keeps_fields = match (serde_json::from_slice(original), serde_json::from_slice::<Value>(copy)) {
        (Ok(Value::Object(original)), Ok(copy)) => original.keys().all(|key| copy.get(key).is_some()),
        (Ok(Value::Object(_)), Err(_)) => false,
        _ => true,
    };
    copy != original && !copy.is_empty() && (copy.len() as u64) < MAX_FILE && keeps_fields
}

fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let atomically = || {
        let mut draft = tempfile::NamedTempFile::new_in(file.parent().ok_or(io::ErrorKind::NotFound)?)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(file).map(drop).map_err(io::Error::from)
    };
    // A file that is mounted into a container cannot be renamed over.
    atomically().or_else(|_: io::Error| fs::write(file, bytes))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tempfile::TempDir;

    use super::*;

    fn loan(host: &TempDir) -> (Loan, TempDir) {
        let home = tempfile::tempdir().unwrap();
        let login = Login { file: "auth.json".into(), expiry: Some("/expires".into()), ..Login::default() };
        (Loan::new(&host.path().join("auth.json"), &login, home.path(), Some(MARGIN)).unwrap(), home)
    }

    fn put(folder: &TempDir, text: &str) {
        fs::write(folder.path().join("auth.json"), text).unwrap();
    }

    #[tokio::test]
    async fn turns_queue_only_while_the_token_is_about_to_expire() {
        let host = tempfile::tempdir().unwrap();
        put(&host, r#"{"expires": 1}"#);
        let ((first, first_home), (second, _second_home)) = (loan(&host), loan(&host));
        first.acquire().await;
        assert!(second.acquire().now_or_never().is_none());

        put(&first_home, r#"{"expires": 99999999999999}"#);
        first.sync().unwrap();
        assert!(second.acquire().now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_stale_or_broken_copy_is_not_written_back() {
        let host = tempfile::tempdir().unwrap();
        for (copy, on_host) in [
            (r#"{"token": 2}"#, r#"{"token": 3}"#),
            ("{}", r#"{"token": 1}"#),
            (r#"{"tok"#, r#"{"token": 1}"#),
        ] {
            put(&host, r#"{"token": 1}"#);
            let (loan, home) = loan(&host);
            loan.acquire().await;
            put(&home, copy);
            put(&host, on_host);
            drop(loan);
            assert_eq!(fs::read_to_string(host.path().join("auth.json")).unwrap(), on_host);
            assert!(!home.path().join("auth.json").exists());
        }
    }
}
