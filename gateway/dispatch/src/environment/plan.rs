//! Works out which snapshot a repository's turn needs: the definition, and the key that follows from it.
//!
//! Invariant: the definition comes from the operator or the default branch, never from a thread's branch. A snapshot
//! that other threads may use is built from the default branch alone.

use std::{collections::BTreeMap, hash::Hash, path::PathBuf, sync::Arc};

use hopgate_launchers::{
    Failure, FailureKind,
    environment::{Check, Definition, DevContainer, Environment, ProjectFile},
    image::Image,
};
use hopgate_tasks::text;
use moka::sync::Cache;
use serde_json::json;

use super::{
    images,
    service::Environments,
    snapshots::{EnvironmentRecord, Hold},
    source::Source,
};
use crate::settings::RepoSettings;

const LARGEST_FILE: usize = 256 << 10;

/// What applies to a repository.
pub(super) struct Project {
    pub(super) environment: Option<Declared>,
    pub(super) check: Option<Check>,
}

/// An environment as it was written down.
pub(super) struct Declared {
    pub(super) definition: Definition,
    /// Where the definition came from. It is worked out again once the image's variables are known.
    container: Option<(&'static str, DevContainer)>,
}

/// One snapshot, and how to build it.
pub(super) struct Plan {
    pub(super) source: Source,
    pub(super) definition: Definition,
    image: Option<Image>,
    pub(super) key: String,
    /// A shared snapshot that serves as well, so that nothing need be built.
    pub(super) earlier: Option<Arc<Hold>>,
}

/// The cached value, or else the one that `make` gives. A failure is not cached.
async fn cached<K, V>(
    cache: &Cache<K, V>,
    key: K,
    make: impl Future<Output = Result<V, Failure>>,
) -> Result<V, Failure>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    if let Some(known) = cache.get(&key) {
        return Ok(known);
    }
    let made = make.await?;
    cache.insert(key, made.clone());
    Ok(made)
}

impl Project {
    /// `default` is the default branch.
    pub(super) async fn read(environments: &Environments, default: &Source) -> Result<Self, Failure> {
        let config = environments.config();
        let environment = RepoSettings::find(&config.repos, &default.repo, |it| it.environment.clone());
        let check = RepoSettings::find(&config.repos, &default.repo, |it| it.check.clone());
        let own = async {
            let Some(bytes) = read_file(environments, default, ProjectFile::NAME).await? else {
                return Ok(ProjectFile::default());
            };
            ProjectFile::parse(&bytes).map_err(|error| invalid(ProjectFile::NAME, &error))
        };
        // The operator's definition also overrides a file that is broken.
        let own = if environment.is_some() { own.await.unwrap_or_default() } else { own.await? };
        let environment = match environment.or(own.environment) {
            Some(definition) => Some(Declared { definition, container: None }),
            None if config.environments.devcontainer => read_container(environments, default).await?,
            None => None,
        };
        Ok(Self { environment, check: check.or(own.check) })
    }
}

async fn read_container(environments: &Environments, default: &Source) -> Result<Option<Declared>, Failure> {
    for path in DevContainer::PATHS {
        let Some(bytes) = read_file(environments, default, path).await? else { continue };
        let repo = default.repo.to_string();
        let name = repo.rsplit('/').next().unwrap_or_default();
        let container = DevContainer::parse(&bytes, name).map_err(|error| invalid(path, &error))?;
        let (definition, _) =
            container.definition(&BTreeMap::new()).map_err(|error| invalid(path, &error))?;
        return Ok(Some(Declared { definition, container: Some((path, container)) }));
    }
    Ok(None)
}

async fn read_file(
    environments: &Environments,
    source: &Source,
    path: &'static str,
) -> Result<Option<Arc<[u8]>>, Failure> {
    let read = async { Ok(source.read(path, LARGEST_FILE + 1).await?.map(Arc::from)) };
    match cached(&environments.files, (source.commit.clone(), path), read).await? {
        Some(bytes) if bytes.len() > LARGEST_FILE => Err(invalid(path, &"it is larger than 256 KiB")),
        bytes => Ok(bytes),
    }
}

fn invalid(file: &str, problem: &dyn std::fmt::Display) -> Failure {
    let reason = format!("`{file}` cannot be used: {problem}");
    Failure::new(
        FailureKind::Environment,
        reason,
        "Correct it on the default branch, or on the base of a local repository's thread, and ask again.",
    )
}

impl Plan {
    /// The snapshot of the default branch, which all threads share. Its image is pulled if need be.
    pub(super) async fn shared<F: Future<Output = ()>>(
        environments: &Arc<Environments>,
        Declared { mut definition, container }: Declared,
        default: Source,
        refresh_image: bool,
        progress: impl Fn(String) -> F,
    ) -> Result<Self, Failure> {
        let image = match &definition.image {
            Some(name) => Some(images::obtain(environments, name, &default, refresh_image, &progress).await?),
            None => None,
        };
        if let Some((path, container)) = container {
            let variables = image.as_ref().map(|image| image.variables().clone()).unwrap_or_default();
            let (whole, notes) = container.definition(&variables).map_err(|error| invalid(path, &error))?;
            definition = whole;
            for note in notes {
                progress(note).await;
            }
        }
        let key = key(environments, &definition, image.as_ref(), &default).await?;
        Ok(Self { source: default, definition, image, key, earlier: None })
    }

    /// The snapshot for a thread's branch: a shared one that has the same key files, or else the thread's own.
    pub(super) async fn for_branch(
        self,
        environments: &Arc<Environments>,
        branch: Source,
    ) -> Result<Self, Failure> {
        if branch.commit == self.source.commit {
            return Ok(self);
        }
        let shared = key(environments, &self.definition, self.image.as_ref(), &branch).await?;
        if shared == self.key {
            return Ok(self);
        }
        // The default branch may have had these files before it moved on.
        let thread = branch.thread().unwrap_or_default();
        let own = text::digest([&shared, thread]);
        let earlier = environments.take(&shared).await;
        Ok(Self { key: own, source: branch, earlier, ..self })
    }

    pub(super) fn record(&self) -> EnvironmentRecord {
        let image = self.image.as_ref().map(|image| image.digest().to_owned());
        EnvironmentRecord { image, ..EnvironmentRecord::new(&self.source, self.key.clone()) }
    }

    /// The first line of set-up's log.
    pub(super) fn announcement(&self) -> String {
        let commit = self.source.commit.as_str().get(..12).unwrap_or_default();
        match self.source.thread() {
            Some(_) => format!(
                "Setting up the environment for this thread alone, as its `cache_key` files differ at {commit}.\n"
            ),
            None => format!("Setting up the environment at {commit}.\n"),
        }
    }

    /// What set-up and turns alike run in. `folder` becomes `/env`.
    pub(super) fn environment(&self, environments: &Environments, folder: PathBuf) -> Environment {
        let mut environment = Environment::default();
        (environment.folder, environment.variables) = (folder, self.definition.env.clone());
        environment.services.clone_from(&self.definition.services);
        environment.read_paths.clone_from(&environments.config().environments.read_paths);
        environment.image.clone_from(&self.image);
        environment
    }
}

/// A digest of all that set-up's result depends on. Services are not among that.
async fn key(
    environments: &Arc<Environments>,
    definition: &Definition,
    image: Option<&Image>,
    source: &Source,
) -> Result<String, Failure> {
    let (Definition { setup, cache_key, env, .. }, image) = (definition, image.map(Image::digest));
    let listed = async {
        let is_key = definition.key_files().map_err(|error| invalid(ProjectFile::NAME, &error))?;
        let mut files = source.files().await?;
        files.retain(|(path, _)| is_key(path));
        Ok(text::digest(files.iter().flat_map(|(path, id)| [path, id])))
    };
    let files = match setup {
        Some(_) => {
            cached(&environments.key_digests, (source.commit.clone(), cache_key.clone()), listed).await?
        }
        None => String::new(),
    };
    let toolchains: Vec<_> = environments
        .config()
        .environments
        .read_paths
        .iter()
        .map(|it| it.to_string_lossy().into_owned())
        .collect();
    let submodules = source.submodules(&environments.changes).await?;
    Ok(text::digest([
        json!([source.repo.to_string(), image, setup, env, files, toolchains, submodules]).to_string()
    ]))
}
