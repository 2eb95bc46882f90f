//! Pulls container images and keeps them unpacked, with no daemon and no root.
//!
//! [`Images::get`] turns a name into an [`Image`], which a turn's environment uses as the sandbox's root.
//!
//! Invariant: an image on disk is whole and has passed its digests, and it is not removed while an [`Image`] refers to it.

mod archive;
mod error;
mod name;
pub(crate) mod paths;
mod pull;
mod settings;
pub(crate) mod store;
#[cfg(test)]
mod tests;
mod unpack;

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

pub use error::ImageError;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

pub use self::name::{Name, check_pattern};
use self::{
    error::Problem,
    pull::{Manifest, Registry},
    store::{Held, Store},
    unpack::Unpacker,
};
use crate::Credential;

/// How long a tag is taken to mean the same image.
const TAG_LIFETIME: Duration = Duration::from_secs(3600);
/// A copy of a host's program that has not run for this long is probably of an older version.
const PROGRAM_LIFETIME: Duration = Duration::from_secs(2 * 24 * 3600);
const ROOT: &str = "root";
const RECORD: &str = "image.json";

/// One request for an image.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pull {
    /// Which image.
    pub name: Name,
    /// The most bytes that it may unpack to.
    pub max_size: u64,
    login: Option<Credential>,
    /// Ask the registry what the tag means, even if it was asked lately.
    pub refresh: bool,
}

impl Pull {
    /// It signs in as the one of `registries` whose address fits the name most closely.
    pub fn new(name: Name, max_size: u64, registries: &[crate::Registry]) -> Self {
        let fitting = registries.iter().rev().filter(|it| it.credential.is_some() && name.is_below(&it.url));
        let login = fitting.max_by_key(|it| it.url.path().len()).and_then(|it| it.credential.clone());
        Self { name, max_size, login, refresh: false }
    }

    /// The login is part of it, so that a private image is not handed to a request that has none.
    fn key(&self) -> String {
        let login = match &self.login {
            None => String::new(),
            Some(Credential::Token(token)) => token.expose_secret().to_owned(),
            Some(Credential::Password { username, password }) => {
                format!("{username}:{}", password.expose_secret())
            }
        };
        hex::encode(Sha256::digest(format!("{}\n{login}", self.name)))
    }
}

/// An unpacked image. It stays on disk while a clone of this exists.
#[derive(Debug, Clone)]
pub struct Image {
    held: Arc<Held>,
    record: Record,
    /// Holds the host's programs, as they were copied to run in an image.
    pub(crate) programs: Store,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    digest: String,
    variables: BTreeMap<String, String>,
    size: u64,
}

impl Record {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()
    }
}

impl Image {
    /// The digest of its manifest for this machine's platform, such as `sha256:…`.
    pub fn digest(&self) -> &str {
        &self.record.digest
    }

    /// Its `ENV`, as far as that applies in a sandbox. `PATH` is always there.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.record.variables
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.held.path().join(ROOT)
    }
}

/// The images in one folder.
#[derive(Debug)]
pub struct Images {
    unpacked: Store,
    programs: Store,
    /// One file for each request, with the digest that it last gave.
    tags: PathBuf,
    pulling: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Images {
    /// The folder is made when it is first needed.
    pub fn new(folder: &Path) -> Self {
        Self {
            unpacked: Store::new(folder.join("unpacked")),
            programs: Store::new(folder.join("programs")),
            tags: folder.join("tags"),
            pulling: Mutex::default(),
        }
    }

    /// Returns the image, and pulls it if it is not here. `progress` gets a line for each step.
    ///
    /// Dropping the future stops the pull and leaves nothing of it.
    pub async fn get(&self, pull: &Pull, progress: &(dyn Fn(String) + Sync)) -> Result<Image, ImageError> {
        self.find(pull, progress).await.map_err(|problem| ImageError::new(&pull.name, problem))
    }

    async fn find(&self, pull: &Pull, progress: &(dyn Fn(String) + Sync)) -> Result<Image, Problem> {
        let key = pull.key();
        let _alone = self.lock(&key).lock_owned().await;
        let tag = self.tags.join(key);
        let last = fs::read_to_string(&tag).ok().and_then(|digest| self.open(&digest));
        let is_recent = !pull.refresh && store::age(&tag).is_some_and(|age| age < TAG_LIFETIME);
        let image = match last {
            Some(last) if is_recent || pull.name.is_pinned() => return Ok(last),
            last => match (self.update(pull, progress).await, last) {
                (Err(problem @ Problem::Unreachable(_)), Some(last)) => {
                    progress(format!("Using the last copy of {}, because {problem}.", pull.name));
                    last
                }
                (updated, _) => updated?,
            },
        };
        fs::create_dir_all(&self.tags)?;
        let draft = tempfile::NamedTempFile::new_in(&self.tags)?;
        fs::write(&draft, image.digest())?;
        draft.persist(&tag).map_err(io::Error::from)?;
        Ok(image)
    }

    async fn update(&self, pull: &Pull, progress: &(dyn Fn(String) + Sync)) -> Result<Image, Problem> {
        let (registry, manifest) = Registry::resolve(pull).await?;
        // Two names may mean one image.
        let _alone = self.lock(&manifest.digest).lock_owned().await;
        if let Some(image) = self.open(&manifest.digest) {
            return Ok(image);
        }
        let held = self.download(pull, &registry, &manifest, progress).await?;
        self.image(held).ok_or_else(|| io::Error::other("its record cannot be read").into())
    }

    async fn download(
        &self,
        pull: &Pull,
        registry: &Registry,
        manifest: &Manifest,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Held, Problem> {
        let variables = settings::variables(&registry.config(manifest).await?)?;
        if manifest.layers.iter().fold(0, |sum: u64, layer| sum.saturating_add(layer.size)) > pull.max_size {
            return Err(Problem::TooLarge(pull.max_size));
        }
        let draft = Arc::new(self.unpacked.draft()?);
        let stop = CancellationToken::new();
        let _stopping = stop.clone().drop_guard();
        let mut unpacker = Unpacker::new(draft.path().join(ROOT), pull.max_size, stop)?;
        for (index, layer) in manifest.layers.iter().enumerate() {
            let (count, size) = (manifest.layers.len(), bytesize::ByteSize(layer.size));
            progress(format!("Pulling {}: layer {} of {count} ({size})", pull.name, index + 1));
            let file = registry.layer(layer, draft.path()).await?;
            // The clone keeps the draft from being removed under a thread that still writes to it.
            let draft = draft.clone();
            unpacker = blocking(move || {
                let _draft = draft;
                unpacker.apply(file).map(|()| unpacker)
            })
            .await?;
        }
        let record = Record { digest: manifest.digest.clone(), variables, size: unpacker.size() };
        blocking(move || {
            settings::write_system_files(&draft.path().join(ROOT))?;
            fs::write(draft.path().join(RECORD), serde_json::to_vec(&record).map_err(io::Error::from)?)?;
            rustix::fs::syncfs(fs::File::open(draft.path())?).map_err(io::Error::from)?;
            Ok(draft.publish(&folder_name(&record.digest))?)
        })
        .await
    }

    fn open(&self, digest: &str) -> Option<Image> {
        self.image(self.unpacked.open(&folder_name(digest))?)
    }

    fn image(&self, held: Held) -> Option<Image> {
        let record = Record::read(held.path())?;
        Some(Image { held: Arc::new(held), record, programs: self.programs.clone() })
    }

    fn lock(&self, key: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.pulling.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(key).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(key.to_owned(), Arc::downgrade(&lock));
        lock
    }

    /// The bytes that the images take, with the host's programs that were copied for them.
    pub fn size(&self) -> u64 {
        let images = self.unpacked.folders().filter_map(|folder| Some(Record::read(&folder)?.size));
        let copies = self.programs.folders().flat_map(fs::read_dir).flatten().flatten();
        images.chain(copies.filter_map(|file| Some(file.metadata().ok()?.len()))).sum()
    }

    /// The bytes that one image takes.
    pub fn size_of(&self, digest: &str) -> u64 {
        Record::read(&self.unpacked.path(&folder_name(digest))).map_or(0, |record| record.size)
    }

    /// Removes each image that is not in use and whose digest is not `wanted`, and what a crash left. It blocks.
    pub fn remove_unused(&self, wanted: impl Fn(&str) -> bool) {
        self.unpacked.remove(|folder| Record::read(folder).is_none_or(|record| !wanted(&record.digest)));
        let is_empty = self.unpacked.folders().next().is_none();
        self.programs
            .remove(|folder| is_empty || store::age(folder).is_some_and(|age| age > PROGRAM_LIFETIME));
        for tag in fs::read_dir(&self.tags).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let digest = fs::read_to_string(&tag).unwrap_or_default();
            if !digest.is_empty() && !self.unpacked.path(&folder_name(&digest)).exists() {
                let _ = fs::remove_file(tag);
            }
        }
    }
}

fn folder_name(digest: &str) -> String {
    digest.replace(|character: char| !character.is_ascii_alphanumeric(), "-")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}
