//! Finds the projects in a checkout: each folder with a lock file or a manifest, and its package manager.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::host::Probe;

const MAX_DEPTH: usize = 4;
const MOST_PROJECTS: usize = 32;
const MAX_FILE: u64 = 64 << 20;
/// What is in these is not the project's own work.
const INSTALLED: [&str; 6] = ["node_modules", "target", "venv", "site-packages", "vendor", "third_party"];
/// A lock file in these is seldom needed for the tests, and often broken on purpose.
const SAMPLES: [&str; 10] =
    ["test", "tests", "testdata", "fixtures", "__fixtures__", "example", "examples", "doc", "docs", "fuzz"];

/// The usual names of the extras, groups and requirements files that tests need.
pub(super) const FOR_TESTS: [&str; 5] = ["test", "tests", "testing", "dev", "development"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Manager {
    Npm,
    Pnpm,
    YarnClassic,
    YarnBerry,
    Uv,
    Poetry,
    Pip,
    Cargo,
    Go,
    Maven,
}

impl Manager {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::YarnClassic | Self::YarnBerry => "yarn",
            Self::Uv => "uv",
            Self::Poetry => "poetry",
            Self::Pip => "pip",
            Self::Cargo => "cargo",
            Self::Go => "go",
            Self::Maven => "mvn",
        }
    }

    /// Its kind of registry, as `default_for` spells it.
    pub(super) fn family(self) -> &'static str {
        match self {
            Self::Npm | Self::Pnpm | Self::YarnClassic | Self::YarnBerry => "npm",
            Self::Uv | Self::Poetry | Self::Pip => "pip",
            Self::Cargo => "cargo",
            Self::Go => "go",
            Self::Maven => "maven",
        }
    }
}

/// One package manager's share of one folder.
pub(super) struct Project<'a> {
    checkout: &'a Checkout,
    /// From the root, which is empty.
    pub(super) folder: String,
    pub(super) manager: Manager,
    pub(super) lock: Option<&'static str>,
}

pub(super) struct Checkout {
    pub(super) root: PathBuf,
    /// From the root. In a repository, those that git does not ignore.
    files: BTreeSet<String>,
}

impl Checkout {
    /// The repository that holds this folder, or else the folder.
    pub(super) async fn around(folder: &Path, notes: &mut Vec<String>) -> io::Result<Self> {
        let Some(root) = folder.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Self::plain(folder);
        };
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let Some(listed) = Probe::new("git", &list).within(root).stdout().await else {
            notes.push("git did not list the files, so ignored ones count too".into());
            return Self::plain(root);
        };
        let files = listed.split('\0').filter(|file| file.matches('/').count() <= MAX_DEPTH + 1);
        let files = files.filter(|file| root.join(file).is_file()).map(str::to_owned).collect();
        Ok(Self { root: root.to_owned(), files })
    }

    pub(super) fn plain(root: &Path) -> io::Result<Self> {
        fs::read_dir(root)?;
        let (mut files, mut folders) = (BTreeSet::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
                let Ok(name) = entry.file_name().into_string() else { continue };
                if !entry.file_type()?.is_dir() {
                    files.insert(join(&folder, &name));
                } else if !is_installed(&name) && folder.matches('/').count() < MAX_DEPTH {
                    folders.push(join(&folder, &name));
                }
            }
        }
        Ok(Self { root: root.to_owned(), files })
    }

    /// Outer folders come first.
    pub(super) fn projects(&self, notes: &mut Vec<String>) -> Vec<Project<'_>> {
        let folders = self.files.iter().map(|file| file.rsplit_once('/').map_or("", |(folder, _)| folder));
        let folders = BTreeSet::from_iter(folders.chain([""]));
        let (mut found, mut left_out) = (Vec::<Project>::new(), BTreeSet::new());
        for folder in folders.into_iter().filter(|folder| !folder.split('/').any(is_installed)) {
            for (manager, lock) in self.managers(folder) {
                let holds_it = |outer: &Project| {
                    outer.manager.family() == manager.family() && Path::new(folder).starts_with(&outer.folder)
                };
                if lock.is_none() && found.iter().any(holds_it) {
                    continue;
                }
                let is_sample = folder.split('/').any(|name| SAMPLES.contains(&name));
                if is_sample || folder.split('/').count() > MAX_DEPTH || found.len() == MOST_PROJECTS {
                    left_out.insert(folder);
                } else {
                    found.push(Project { checkout: self, folder: folder.to_owned(), manager, lock });
                }
            }
        }
        if !left_out.is_empty() {
            let names = Vec::from_iter(left_out.iter().copied().take(10)).join(", ");
            let count = left_out.len();
            notes.push(format!(
                "{count} folders were left out as samples, too deep or too many, such as {names}"
            ));
        }
        for other in [
            "bun.lock",
            "bun.lockb",
            "Pipfile.lock",
            "Gemfile.lock",
            "composer.lock",
            "build.gradle",
            "build.gradle.kts",
        ] {
            if self.files.contains(other) {
                notes.push(format!("{other} is not understood; add its commands to `setup` yourself"));
            }
        }
        found
    }

    /// At most one of each family, with its lock file.
    fn managers(&self, folder: &str) -> Vec<(Manager, Option<&'static str>)> {
        let here = Project { checkout: self, folder: folder.to_owned(), manager: Manager::Npm, lock: None };
        let first = |locks: &[(&'static str, Manager)]| {
            locks.iter().find(|(lock, _)| here.has(lock)).map(|(lock, manager)| (*manager, Some(*lock)))
        };
        let unlocked = |is_there: bool, manager| is_there.then_some((manager, None));
        let is_berry = here.has("yarn.lock") && here.read("yarn.lock").contains("\n__metadata:");
        let mut javascript = [
            ("pnpm-lock.yaml", Manager::Pnpm),
            ("yarn.lock", if is_berry { Manager::YarnBerry } else { Manager::YarnClassic }),
            ("npm-shrinkwrap.json", Manager::Npm),
            ("package-lock.json", Manager::Npm),
        ];
        // Of several lock files, the one for the manifest's `packageManager`.
        let wanted = here.package_manager().map(|(name, _)| name);
        javascript.sort_by_key(|(_, manager)| wanted.as_deref() != Some(manager.program()));
        let all = [
            first(&javascript).or_else(|| unlocked(here.has("package.json"), Manager::Npm)),
            first(&[
                ("uv.lock", Manager::Uv),
                ("poetry.lock", Manager::Poetry),
                ("requirements.txt", Manager::Pip),
            ])
            .or_else(|| unlocked(is_python_project(&here), Manager::Pip)),
            first(&[("Cargo.lock", Manager::Cargo)])
                .or_else(|| unlocked(here.has("Cargo.toml"), Manager::Cargo)),
            first(&[("go.mod", Manager::Go), ("go.sum", Manager::Go)]),
            unlocked(here.has("pom.xml"), Manager::Maven),
        ];
        all.into_iter().flatten().collect()
    }
}

impl Project<'_> {
    pub(super) fn path(&self) -> PathBuf {
        self.checkout.root.join(&self.folder)
    }

    pub(super) fn has(&self, file: &str) -> bool {
        self.checkout.files.contains(&join(&self.folder, file))
    }

    /// The files in its folder and below, by their paths from there.
    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        let prefix = join(&self.folder, "");
        self.checkout.files.range(prefix.clone()..).map_while(move |file| file.strip_prefix(&prefix))
    }

    /// Empty if there is no such file.
    pub(super) fn read(&self, file: &str) -> String {
        if self.has(file) { read(&self.path().join(file)) } else { String::new() }
    }

    /// A value in `package.json`.
    pub(super) fn manifest(&self, pointer: &str) -> Option<String> {
        let manifest: Value = serde_json::from_str(&self.read("package.json")).ok()?;
        manifest.pointer(pointer)?.as_str().map(str::to_owned)
    }

    /// The name and version in `packageManager`.
    pub(super) fn package_manager(&self) -> Option<(String, String)> {
        let wanted = self.manifest("/packageManager")?;
        let (name, version) = wanted.split('+').next()?.split_once('@')?;
        Some((name.to_owned(), version.to_owned()))
    }
}

/// A file's text as any editor may have saved it. Empty if it cannot be read.
pub(super) fn read(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
    }
    encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")
}

/// A value in a TOML text, by its keys.
pub(super) fn toml_value(text: &str, keys: &[&str]) -> Option<toml::Value> {
    let whole = toml::Value::Table(text.parse().ok()?);
    keys.iter().try_fold(&whole, |value, key| value.get(key)).cloned()
}

fn is_installed(folder: &str) -> bool {
    folder.starts_with('.') || INSTALLED.contains(&folder)
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

fn is_python_project(project: &Project) -> bool {
    is_python_package(project) || !python_requirements(project).is_empty()
}

pub(super) fn is_python_package(project: &Project) -> bool {
    let manifest = project.read("pyproject.toml");
    project.has("setup.py")
        || ["project", "build-system"].iter().any(|key| toml_value(&manifest, &[key]).is_some())
}

/// The requirements files for running and testing.
pub(super) fn python_requirements<'a>(project: &'a Project) -> Vec<&'a str> {
    let purpose = |file: &'a str| {
        let name = file.strip_suffix(".txt")?;
        let rest = name
            .strip_prefix("requirements")
            .or(name.strip_suffix("requirements").filter(|it| !it.contains('/')))?;
        Some(rest.trim_matches(['-', '_', '.', '/']))
    };
    let named = |names: &[&str]| {
        Vec::from_iter(project.files().filter(|file| purpose(file).is_some_and(|it| names.contains(&it))))
    };
    // A file for development brings linters too, and often pins other versions.
    let (tests, development) = FOR_TESTS.split_at(3);
    let extra = Some(named(tests)).filter(|files| !files.is_empty()).unwrap_or_else(|| named(development));
    [named(&["", "base", "common", "main"]), extra].concat()
}
