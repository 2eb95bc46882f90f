//! The part of the host that every sandbox sees: programs, libraries and certificates.
//!
//! `/etc` is not among them, since it holds secrets. The few files that programs need are made here.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::{Layout, Mount};

const PROGRAMS: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
const SETTINGS: [&str; 10] = [
    "/etc/alternatives",
    "/etc/ca-certificates/extracted",
    "/etc/ld.so.cache",
    // Debian's Maven does not start without these. The settings beside them may hold secrets.
    "/etc/maven/logging",
    "/etc/maven/m2.conf",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];
pub(crate) const FILES: [(&str, &str); 4] = [
    ("/etc/passwd", "agent:x:1000:1000::/home/agent:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"),
    ("/etc/group", "agent:x:1000:\nnogroup:x:65534:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
    ("/etc/resolv.conf", "# The gateway's proxy resolves names.\nnameserver 127.0.0.1\n"),
];
const CERTIFICATE_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

/// What every sandbox starts from.
pub(crate) fn layout() -> Layout {
    static LAYOUT: LazyLock<Layout> = LazyLock::new(survey);
    LAYOUT.clone()
}

/// The host's programs and libraries.
pub(super) fn programs() -> Layout {
    let mut layout = Layout::default();
    for path in PROGRAMS.map(Path::new).into_iter().filter(|path| path.exists()) {
        layout.add(path, fs::read_link(path).map_or_else(|_| Mount::Read(path.into()), Mount::Link));
    }
    layout
}

/// Adds what is made anew for each sandbox.
pub(super) fn with_own_folders(mut layout: Layout) -> Layout {
    layout.add("/proc", Mount::Proc);
    layout.add("/dev", Mount::Dev);
    layout.add("/tmp", Mount::Scratch);
    layout
}

fn survey() -> Layout {
    let mut layout = programs();
    // Debian's Java keeps its security settings in /etc and does not start without them.
    let java = fs::read_dir("/etc").into_iter().flatten().flatten();
    let java = java.filter(|entry| entry.file_name().to_string_lossy().starts_with("java-"));
    for path in SETTINGS.map(PathBuf::from).into_iter().chain(java.map(|entry| entry.path())) {
        if path.exists() {
            layout.share(&path);
        }
    }
    for (path, text) in FILES {
        layout.add(path, Mount::File(text));
    }
    with_own_folders(layout)
}

/// The host's own certificate settings, which tools behind an inspecting proxy need too.
pub(crate) fn certificates() -> impl Iterator<Item = (&'static str, PathBuf)> {
    CERTIFICATE_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name, fs::canonicalize(env::var_os(name)?).ok()?)))
}

/// `PATH` for a sandbox: `first`, then what it can see of the gateway's own, then the usual places.
pub(crate) fn search_path(first: &[PathBuf], layout: Option<&Layout>) -> String {
    let own = env::var_os("PATH").unwrap_or_default();
    let own = env::split_paths(&own).filter(|folder| folder.is_absolute());
    let own = own.filter(|folder| layout.is_none_or(|layout| layout.shows(folder)));
    let usual = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
    let mut folders: Vec<String> = Vec::new();
    for folder in first.iter().cloned().chain(own).chain(usual) {
        let folder = folder.to_string_lossy().into_owned();
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(":")
}
