//! The pinned tools in `.tools`, and the folders, ports and processes that tests need around them.

use std::{
    ffi::OsStr,
    fs,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            net::{SocketAddr, UnixListener},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

/// A file or folder of this repository.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// Something that `scripts/setup.sh` installs, such as `bin/node` or `clis/claude`.
pub fn installed(path: &str) -> PathBuf {
    // `scripts/newest_clis.sh` names another folder of `.tools` for the CLIs.
    let other = std::env::var("HOPGATE_TEST_CLIS").ok().zip(path.strip_prefix("clis/"));
    let path = &other.map_or(path.to_owned(), |(folder, cli)| format!("{folder}/{cli}"));
    let found = project(".tools").canonicalize().map(|tools| tools.join(path));
    found
        .ok()
        .filter(|path| path.exists())
        .unwrap_or_else(|| panic!("no .tools/{path}: run scripts/setup.sh"))
}

/// A number that no other caller in this process gets.
pub fn unique() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A new folder, removed when the test binary ends, however it ends.
pub fn scratch(name: &str) -> PathBuf {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = tempfile::Builder::new().prefix("hopgate-test-").tempdir().unwrap().keep();
        let sweeper = Command::new("sh")
            .args(["-c", r#"read -r _; chmod -R u+rwX "$0"; rm -rf "$0""#])
            .arg(&root)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        (root.canonicalize().unwrap(), sweeper.unwrap())
    });
    let folder = ROOT.0.join(format!("{name}-{}", unique()));
    fs::create_dir(&folder).unwrap();
    folder
}

/// A loopback port that stays ours, also while a server restarts.
///
/// Linux gives outgoing connections ports from 32768 up, so these lie below. An abstract socket named
/// after the port keeps other test processes from picking it.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UnixListener>> = Mutex::new(Vec::new());
    let claim = |port: u16| {
        let name = SocketAddr::from_abstract_name(format!("hopgate-test-port-{port}")).ok()?;
        let claim = UnixListener::bind_addr(&name).ok()?;
        // Bound without listening: a child forked meanwhile cannot keep the server from binding.
        let probe = tokio::net::TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(([127, 0, 0, 1], port).into()).ok()?;
        CLAIMS.lock().unwrap().push(claim);
        Some(port)
    };
    (0..1000).find_map(|_| claim(rand::random_range(20000..32000))).expect("a free port")
}

/// An HTTP client that uses no proxy, follows no redirect and keeps no connection.
pub fn http() -> reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder.pool_max_idle_per_host(0).build().unwrap()
    });
    CLIENT.clone()
}

/// A PATH with Node, Python and the system programs that hopgate runs, and no vendor CLI of this machine.
pub fn path() -> String {
    static SYSTEM: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch("system");
        for program in ["sh", "bash", "env", "git", "cat", "sleep", "mkdir", "true"] {
            std::os::unix::fs::symlink(which::which(program).unwrap(), folder.join(program)).unwrap();
        }
        folder
    });
    format!("{}:{}", installed("bin").display(), SYSTEM.display())
}

/// A command with a cleared environment that dies when dropped, or with the test that started it.
pub fn command(program: impl AsRef<OsStr>) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(which::which("setpriv").unwrap());
    command.args(["--pdeathsig", "KILL", "--"]).arg(program);
    command.env_clear().env("PATH", path()).env("LANG", "C.UTF-8").env("PYTHONDONTWRITEBYTECODE", "1");
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Whether any process on this machine has `marker` in its command line.
pub fn is_running(marker: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).replace('\0', " ").contains(marker))
}

/// Runs a script of this repository with the packages of an install such as `python-a2a-1` or `js-a2a-1`.
pub fn script(path: &str, packages: &str) -> tokio::process::Command {
    let (program, script) = if path.ends_with(".py") {
        (installed(packages).join("bin/python"), project(path))
    } else {
        // Node looks for packages beside the script, so it runs a copy.
        let folder = scratch("node");
        std::os::unix::fs::symlink(installed(packages).join("node_modules"), folder.join("node_modules"))
            .unwrap();
        fs::copy(project(path), folder.join("script.mjs")).unwrap();
        (installed("bin/node"), folder.join("script.mjs"))
    };
    let mut command = command(program);
    command.arg(script);
    command
}
