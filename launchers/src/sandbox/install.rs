//! Finds what a program needs of the host to run: its links, its package and its interpreter.
//!
//! A program's own folder is never mounted merely because the program is in it: that folder may be
//! a home or hold the gateway's data.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{Layout, Mount};

const MAX_LINKS: usize = 16;
/// A wrapper script, its interpreter and that one's own.
const MAX_INTERPRETERS: usize = 3;
/// What marks the parent of a `bin` folder as one tool's own prefix.
const PREFIX_MARKS: [&str; 4] = ["conda-meta", "pyvenv.cfg", "include/node", "libexec/git-core"];
const PREFIX_PARTS: [&str; 6] = ["bin", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl"];

/// A program, and the paths that it needs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Install {
    /// The path to run it by.
    pub(crate) program: PathBuf,
    /// Where its `#!/usr/bin/env` interpreters are.
    pub(crate) search_first: Vec<PathBuf>,
    paths: Vec<PathBuf>,
    links: Vec<(PathBuf, PathBuf)>,
    /// The program's own file, then each interpreter's, with the arguments that a `#!` line gives it.
    files: Vec<(PathBuf, Vec<String>)>,
    /// The first interpreter, by a path that may be a link.
    interpreter: Option<PathBuf>,
}

impl Install {
    /// Whether the program is a script for anything but Node, and so no maker's own.
    pub(crate) fn is_wrapper(&self) -> bool {
        self.interpreter.as_ref().is_some_and(|interpreter| !interpreter.ends_with("node"))
    }

    /// Looks a bare name up on `PATH`. `None` if there is no such executable.
    pub(crate) fn find(program: &Path) -> Option<Self> {
        let mut install = Self { program: in_real_folder(&which::which(program).ok()?)?, ..Self::default() };
        let mut file = install.follow(install.program.clone())?;
        install.files.push((file.clone(), Vec::new()));
        for _ in 0..MAX_INTERPRETERS {
            let Some((path, args)) = install.interpreter_of(&file) else { break };
            let Some(next) = install.follow(path.clone()) else { break };
            install.interpreter.get_or_insert(path);
            install.files.push((next.clone(), args));
            file = next;
        }
        Some(install)
    }

    pub(crate) fn mount(&self, layout: &mut Layout) {
        for path in &self.paths {
            layout.share(path);
        }
        for (link, target) in &self.links {
            if !layout.shows(link) {
                layout.add(link, Mount::Link(target.clone()));
            }
        }
    }

    /// The host's paths, which a public message must not show.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().chain(self.links.iter().map(|(link, _)| link))
    }

    /// The command that starts it with the host's interpreter, even where a project's own comes first on `PATH`.
    pub(crate) fn host_command(&self) -> (PathBuf, Vec<String>) {
        match self.interpreter.as_ref().zip(self.files.get(1)).filter(|_| !self.search_first.is_empty()) {
            Some((interpreter, (_, args))) => {
                let script = self.program.to_string_lossy().into_owned();
                (interpreter.clone(), args.iter().cloned().chain([script]).collect())
            }
            None => (self.program.clone(), Vec::new()),
        }
    }

    /// The command that the kernel would make of its `#!` lines, with each file at its `place`.
    pub(super) fn command(&self, place: impl Fn(&Path) -> PathBuf) -> (PathBuf, Vec<String>) {
        let words = self.files.iter().rev().flat_map(|(file, args)| {
            [place(file).to_string_lossy().into_owned()].into_iter().chain(args.iter().cloned())
        });
        (place(self.files.last().map_or(&self.program, |(file, _)| file)), words.skip(1).collect())
    }

    /// The files that may be started: the program, its interpreters, and what an npm script brings for its platform.
    pub(super) fn executables(&self) -> Vec<PathBuf> {
        let script = self.files.first().filter(|_| self.files.len() > 1);
        let packages = script.and_then(|(script, _)| platform_packages(script)).unwrap_or_default();
        let folders = packages.into_iter().flat_map(|package| [package.join("bin"), package]);
        let entries = folders.flat_map(fs::read_dir).flatten().flatten();
        let is_executable = |found: fs::Metadata| found.is_file() && found.mode() & 0o111 != 0;
        let mut native: Vec<_> = entries
            .filter(|entry| entry.metadata().is_ok_and(is_executable))
            .map(|entry| entry.path())
            .collect();
        native.sort();
        self.files.iter().rev().map(|(file, _)| file.clone()).chain(native).collect()
    }

    /// Records each link on the way to the file, and returns the file.
    fn follow(&mut self, mut path: PathBuf) -> Option<PathBuf> {
        for _ in 0..MAX_LINKS {
            self.paths.extend(package_of(&path));
            let Ok(target) = fs::read_link(&path) else {
                self.paths.push(path.clone());
                return Some(path);
            };
            let target = in_real_folder(&path.parent()?.join(target))?;
            self.links.push((path, target.clone()));
            path = target;
        }
        None
    }

    fn interpreter_of(&mut self, script: &Path) -> Option<(PathBuf, Vec<String>)> {
        let mut start = Vec::new();
        File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
        let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).lines().next()?.to_owned();
        let mut words = line.split_whitespace();
        let first = Path::new(words.next()?);
        if !first.ends_with("env") {
            return Some((in_real_folder(first)?, words.map(str::to_owned).collect()));
        }
        let name = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        let found = in_real_folder(&which::which(name).ok()?)?;
        self.search_first.extend(found.parent().map(Path::to_owned));
        Some((found, words.map(str::to_owned).collect()))
    }
}

/// The installed `optionalDependencies` of the npm package that holds this script.
fn platform_packages(script: &Path) -> Option<Vec<PathBuf>> {
    let modules = script.ancestors().filter(|folder| folder.ends_with("node_modules")).last()?;
    let folders = || script.ancestors().skip(1);
    let names = folders().take_while(|folder| !folder.ends_with("node_modules")).find_map(|folder| {
        let manifest: serde_json::Value =
            serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()?;
        manifest.get("optionalDependencies")?.as_object().cloned()
    })?;
    let find =
        |name| folders().find_map(|folder| fs::canonicalize(folder.join("node_modules").join(name)).ok());
    Some(names.keys().filter_map(find).filter(|package| package.starts_with(modules)).collect())
}

/// The same file, by a path whose folders are not links.
fn in_real_folder(path: &Path) -> Option<PathBuf> {
    Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?))
}

/// The folders that were installed together with this file.
fn package_of(file: &Path) -> Vec<PathBuf> {
    // The outermost one, because npm puts a package's dependencies beside it.
    if let Some(modules) = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![modules.to_owned()];
    }
    let prefix = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let Some(prefix) = prefix.filter(|prefix| !prefix.starts_with("/usr")) else { return Vec::new() };
    let is_python =
        || fs::read_link(prefix.join("bin/python3")).is_ok_and(|name| prefix.join("lib").join(name).is_dir());
    if !PREFIX_MARKS.iter().any(|mark| prefix.join(mark).exists()) && !is_python() {
        return Vec::new();
    }
    PREFIX_PARTS.iter().map(|part| prefix.join(part)).filter(|part| part.exists()).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_linked_npm_program_brings_its_packages_but_not_its_neighbours() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let script = root.join("lib/node_modules/tool/cli.js");
        fs::create_dir_all(script.parent().unwrap()).unwrap();
        fs::write(&script, "#!/usr/bin/env -S sh -e\n").unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        symlink("lib/node_modules/tool/cli.js", root.join("tool")).unwrap();

        let install = Install::find(&root.join("tool")).unwrap();
        let mut layout = Layout::default();
        install.mount(&mut layout);

        assert!(layout.shows(&root.join("tool")) && layout.shows(&root.join("lib/node_modules/other")));
        assert!(!layout.shows(&root.join("hopgate.toml")));
        assert!(install.search_first[0].join("sh").exists());
        assert_eq!(install.command(Path::to_owned).1, ["-e", script.to_str().unwrap()]);
    }
}
