//! Finds the toolchains that a sandbox would not see, because they are not the system's.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{checkout::Project, host::Probe};

/// The folders for `read_paths`. A version manager's shim does not work in a sandbox, so each tool is asked where it is.
pub(super) async fn find(projects: &[Project<'_>], notes: &mut Vec<String>) -> Vec<String> {
    let (mut found, mut missing) = (Vec::new(), BTreeSet::new());
    for project in projects {
        let ask = |program, args| Probe::new(program, args).within(&project.path()).stdout();
        let (program, answer) = match project.manager.family() {
            "npm" => ("node", ask("node", &["-p", "path.resolve(process.execPath, '../..')"]).await),
            "pip" => ("python3", ask("python3", &["-I", "-c", "import sys; print(sys.base_prefix)"]).await),
            "cargo" => ("rustc", ask("rustc", &["--print", "sysroot"]).await),
            "go" => ("go", ask("go", &["env", "GOROOT"]).await),
            _ => ("mvn", maven().await),
        };
        missing.extend(answer.is_none().then_some(program));
        for folder in answer.iter().flat_map(|answer| answer.lines()).flat_map(fs::canonicalize) {
            let folder = installation(&folder);
            if is_needed(program, &folder) && !found.contains(&folder) {
                found.push(folder);
            }
        }
    }
    let (shared, own): (Vec<_>, Vec<_>) = found.into_iter().partition(|folder| holds_personal_files(folder));
    notes.extend(
        missing
            .iter()
            .map(|program| format!("`{program}` does not run here; install it, or name an `image`")),
    );
    notes.extend(shared.iter().map(|folder| {
        format!(
            "a toolchain shares {} with your own files; install it in a folder of its own",
            folder.display()
        )
    }));
    own.iter().map(|folder| folder.to_string_lossy().into_owned()).collect()
}

/// Maven's folder, and on a second line its Java's.
async fn maven() -> Option<String> {
    let version = Probe::new("mvn", &["--batch-mode", "--version"]).stdout().await?;
    let after = |label: &str| version.split_once(label)?.1.lines().next();
    let (home, java) = (after("Maven home: ")?, after("runtime: ").unwrap_or_default());
    Some(format!("{home}\n{java}"))
}

/// A conda package needs the whole prefix that it is in.
fn installation(folder: &Path) -> PathBuf {
    folder.ancestors().find(|folder| folder.join("conda-meta").is_dir()).unwrap_or(folder).to_owned()
}

fn is_needed(program: &str, folder: &Path) -> bool {
    let is_usual =
        |bin| fs::canonicalize(Path::new(bin).join(program)).is_ok_and(|file| file.starts_with("/usr"));
    let is_system = ["/", "/usr", "/usr/local"].iter().any(|system| folder == Path::new(system));
    let is_packaged =
        ["/usr/lib", "/usr/share"].iter().any(|system| folder.starts_with(system)) && is_usual("/usr/bin");
    !is_system && !is_packaged
}

fn holds_personal_files(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    home.is_some_and(|home| home.join(".local/share").starts_with(folder))
}
