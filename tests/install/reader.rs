//! A reader's terminal: one shell of an ordinary user, whose home and PATH have nothing of the checkout.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::PathBuf,
    process::Stdio,
};

use tokio::{io::AsyncWriteExt, process::Child};

use super::bash;
use crate::support::*;

/// Whom the shell runs as when the tests run as root.
const NOBODY: &str = "65534";
/// PATH has only these and Claude Code, Node and npm, so that no vendor CLI of this machine is found.
const PROGRAMS: [&str; 11] =
    ["sh", "bash", "env", "id", "mkdir", "cp", "tar", "gzip", "curl", "git", "bwrap"];

pub(super) struct Reader {
    transcript: PathBuf,
    shell: Child,
    _folder: Option<tempfile::TempDir>,
}

impl Reader {
    /// `prepare` is a script that puts files in the home folder, before that is handed over.
    pub(super) async fn arrive(prepare: &str, variables: &[(&str, &str)]) -> Self {
        let is_root = rustix::process::geteuid().is_root();
        // `nobody` may be unable to reach the checkout or TMPDIR, but can reach /tmp.
        let in_tmp = is_root.then(|| tempfile::tempdir_in("/tmp").unwrap());
        let folder = in_tmp.as_ref().map_or_else(|| tools::scratch("reader"), |it| it.path().to_owned());
        let (home, bin) = (folder.join("home"), folder.join("bin"));
        [&home, &bin].into_iter().for_each(|it| fs::create_dir(it).unwrap());
        for program in PROGRAMS {
            symlink(which::which(program).unwrap(), bin.join(program)).unwrap();
        }
        let mut install = bash(&format!(
            r#"umask 022
            put() {{ cp -al "$1" "$2" 2>/dev/null || {{ rm -rf "$2"; cp -a "$1" "$2"; }}; }}
            mkdir claude; put "$(realpath "$0")" claude/claude; ln -s ../claude/claude bin
            node=$(dirname "$(dirname "$(realpath "$1")")")
            [[ $node == /usr || $node == /usr/* ]] || {{ put "$node" node; node=$PWD/node; }}
            ln -s "$node"/bin/{{node,npm}} bin
            chmod a+rx . bin; cd home
            {prepare}
            [[ $UID != 0 ]] || chown -R {NOBODY}:{NOBODY} ."#
        ));
        install.args(["clis/claude", "bin/node"].map(tools::installed)).current_dir(&folder);
        Output::of(&mut install, "").await.ok();

        let mut command = tools::command(which::which("setpriv").unwrap());
        if is_root {
            command.args(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]);
        }
        // The shell is never killed outright: as it exits, it ends its process group.
        command.args(["--pdeathsig", "TERM", "--", "bash", "-euo", "pipefail"]).kill_on_drop(false);
        command.process_group(0).current_dir(&home).env("HOME", &home).env("PATH", &bin);
        let transcript = folder.join("transcript");
        let file = File::options().create(true).append(true).open(&transcript).unwrap();
        command.stdin(Stdio::piped()).stdout(file.try_clone().unwrap()).stderr(file);
        let shell = command.envs(variables.iter().copied()).spawn().unwrap();
        let mut reader = Self { transcript, shell, _folder: in_tmp };
        reader.runs("trap 'kill 0' EXIT; test $(id -u) != 0").await;
        reader
    }

    /// Types these commands and waits for them. Gives the place in the transcript where their output starts.
    pub(super) async fn runs(&mut self, commands: &str) -> usize {
        let (start, prompt) = (self.seen_since(0).len(), format!("[prompt {}]", unique()));
        let typed = format!("{{\n{commands}\n}} </dev/null\necho '{prompt}'\n");
        self.shell.stdin.as_mut().unwrap().write_all(typed.as_bytes()).await.unwrap();
        until(commands, async || {
            assert!(self.shell.try_wait().unwrap().is_none(), "this failed:\n{commands}");
            self.seen_since(start).contains(&prompt)
        })
        .await;
        start
    }

    /// What the shell and its jobs have printed from that place on.
    pub(super) fn seen_since(&self, start: usize) -> String {
        String::from_utf8_lossy(&fs::read(&self.transcript).unwrap()[start..]).into_owned()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        eprintln!("--- the reader's terminal ---\n{}", self.seen_since(0));
    }
}
