//! Fits an image's own settings to the sandbox: its platform, its variables and its users.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use oci_client::config::Architecture;
use serde_json::Value;

use super::{error::Problem, paths};
use crate::{sandbox::system, text};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Folders that tools must write to. The image is read-only, so they keep their defaults in the home.
const NOT_TAKEN: [&str; 4] = ["HOME", "CARGO_HOME", "GOPATH", "MAVEN_CONFIG"];
/// Linux allows one variable 128 KiB.
const MAX_VARIABLES: usize = 120 << 10;
const MAX_USERS_FILE: u64 = 1 << 20;

/// This machine's, such as `linux/amd64`.
pub(super) fn platform() -> String {
    format!("linux/{}", Architecture::default())
}

pub(super) fn wrong_platform(offered: &str) -> Problem {
    let offered = if offered.is_empty() { "others".into() } else { text::one_line(offered) };
    Problem::Platform { wanted: platform(), offered }
}

/// The variables in an image's config, if that is for this machine.
pub(super) fn variables(config: &[u8]) -> Result<BTreeMap<String, String>, Problem> {
    let config: Value =
        serde_json::from_slice(config).map_err(|_| Problem::Malformed("its config is not JSON".into()))?;
    let field = |name| config.get(name).and_then(Value::as_str).filter(|value| !value.is_empty());
    if let Some(architecture) = field("architecture") {
        let offered = format!("{}/{architecture}", field("os").unwrap_or("linux"));
        if offered != platform() {
            return Err(wrong_platform(&offered));
        }
    }
    let entries = config.pointer("/config/Env").and_then(Value::as_array).into_iter().flatten();
    let entries = entries.filter_map(Value::as_str);
    if entries.clone().map(str::len).sum::<usize>() > MAX_VARIABLES {
        return Err(Problem::Malformed("its `ENV` is over 120 KiB".into()));
    }
    let pairs = entries.filter(|entry| !entry.contains('\0')).filter_map(|entry| entry.split_once('='));
    let taken = pairs.filter(|(name, _)| !name.is_empty() && !NOT_TAKEN.contains(name));
    Ok([("PATH", USUAL_PATH)]
        .into_iter()
        .chain(taken)
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

/// Writes the files of `/etc` that every sandbox has. The image's users stay, after the sandbox's own.
pub(super) fn write_system_files(root: &Path) -> io::Result<()> {
    for (path, ours) in system::FILES {
        let mut text = ours.as_bytes().to_vec();
        let theirs = paths::resolve(root, Path::new(path)).ok().filter(|file| file.is_file());
        if let Some(theirs) = theirs.filter(|_| ["/etc/passwd", "/etc/group"].contains(&path)) {
            File::open(theirs)?.take(MAX_USERS_FILE).read_to_end(&mut text)?;
        }
        let file = paths::resolve_parent(root, Path::new(path))?;
        file.parent().map(fs::create_dir_all).transpose()?;
        paths::remove(&file)?;
        fs::write(file, text)?;
    }
    Ok(())
}
