//! The gateway under test: the built binary, with its own HOME, PATH, port and data folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use super::{Agent, Postgres, eventually, free_port, in_time, tools, until};

/// A gateway's folders, and its process while it runs. The process is killed on drop.
pub struct Gateway {
    /// `http://127.0.0.1:PORT`. It is known before the start and survives a restart.
    pub url: String,
    /// Holds `hopgate.toml`, `home`, `data`, and `bin`, which comes first on PATH.
    pub folder: PathBuf,
    /// The ledger's database, or `None` for SQLite. `HOPGATE_TEST_DATABASE=postgres` gives each gateway one.
    pub database: Option<Postgres>,
    /// A command that runs `hopgate serve` in its own place, such as `unshare` with its flags.
    pub wrapper: Vec<String>,
    environment: BTreeMap<String, String>,
    process: Option<Child>,
}

impl Gateway {
    /// A running gateway with this config.
    pub async fn start(config: &str) -> Self {
        let mut gateway = Self::stopped();
        gateway.configure(config).serve().await;
        gateway
    }

    /// A gateway with no config that has not started yet.
    pub fn stopped() -> Self {
        let folder = tools::scratch("gateway");
        for name in ["home", "bin"] {
            fs::create_dir(folder.join(name)).unwrap();
        }
        let environment = BTreeMap::from([
            ("HOME".into(), format!("{}/home", folder.display())),
            ("PATH".into(), format!("{}/bin:{}", folder.display(), tools::path())),
            // A closed port of our own, so that no test downloads the embedding model.
            ("HF_ENDPOINT".into(), format!("http://127.0.0.1:{}", free_port())),
        ]);
        let database = match std::env::var("HOPGATE_TEST_DATABASE").as_deref() {
            Ok("postgres") => Some(Postgres::start()),
            Ok("sqlite") | Err(_) => None,
            Ok(other) => panic!("HOPGATE_TEST_DATABASE is {other:?}, not sqlite or postgres"),
        };
        Self {
            url: format!("http://127.0.0.1:{}", free_port()),
            folder,
            database,
            wrapper: Vec::new(),
            environment,
            process: None,
        }
    }

    /// Writes the config, which applies at the next start. `listen` goes in front unless it is there, and
    /// so does `database_url` when [`Self::database`] is set.
    /// A stop does not wait for running turns unless the config has a `drain_timeout`.
    pub fn configure(&mut self, config: &str) -> &mut Self {
        let config = &match (config.contains("drain_timeout"), config.contains("[limits]\n")) {
            (true, _) => config.to_owned(),
            (_, true) => config.replacen("[limits]\n", "[limits]\ndrain_timeout = \"0\"\n", 1),
            _ => format!("{config}\n[limits]\ndrain_timeout = \"0\"\n"),
        };
        let listen = Some(self.url.trim_start_matches("http://").to_owned());
        let mut front = String::new();
        for (key, value) in [("listen", listen), ("database_url", self.database.as_ref().map(Postgres::url))]
        {
            let is_there = config.lines().any(|line| line.trim_start().starts_with(&format!("{key} =")));
            if let Some(value) = value.filter(|_| !is_there) {
                front += &format!("{key} = {value:?}\n");
            }
        }
        self.write("hopgate.toml", front + config);
        self
    }

    /// Sets a variable for the server and for the command line.
    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Puts `program` first on PATH under `name`.
    pub fn put_on_path(&mut self, name: &str, program: &Path) -> &mut Self {
        std::os::unix::fs::symlink(program, self.folder.join("bin").join(name)).unwrap();
        self
    }

    /// Writes a file beside the config, or under `home/`.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// Runs SQL on the ledger, of either kind, of a gateway that is not running.
    pub async fn run_sql(&self, sql: &str) {
        match &self.database {
            Some(database) => drop(database.sql(sql)),
            None => self.run_sqlite(sql).await,
        }
    }

    /// Runs SQL on the SQLite ledger of a gateway that is not running.
    pub async fn run_sqlite(&self, sql: &str) {
        let mut python = tools::command(tools::installed("bin/python3"));
        python.args([
            "-c",
            "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())",
        ]);
        Output::of(python.arg(self.data_dir().join("ledger.db")), sql).await.ok();
    }

    /// Runs `hopgate serve` and waits until it listens.
    pub async fn serve(&mut self) {
        self.serve_with(&[]).await;
    }

    pub async fn serve_with(&mut self, flags: &[&str]) {
        self.try_serve(flags).await.expect("the gateway exited at its start");
    }

    pub async fn try_serve(&mut self, flags: &[&str]) -> Result<(), ExitStatus> {
        assert!(self.process.is_none(), "the gateway is already running");
        let starts = self.log().matches("listening on http://").count();
        let log =
            fs::File::options().create(true).append(true).open(self.folder.join("gateway.log")).unwrap();
        let mut command = self.wrapped(&self.wrapper, &[&["serve"], flags].concat());
        let mut process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        self.url = eventually("the gateway to listen", async || {
            if let Some(status) = process.try_wait().unwrap() {
                return Some(Err(status));
            }
            let log = self.log();
            let (line, _) = log.split("listening on http://").nth(starts + 1)?.split_once('\n')?;
            let address: String =
                line.chars().take_while(|c| c.is_ascii_digit() || ".:[]".contains(*c)).collect();
            let written =
                ["gateway.url", "admin.token"].iter().all(|name| self.data_dir().join(name).exists());
            written.then(|| Ok(format!("http://{address}")))
        })
        .await?;
        self.process = Some(process);
        Ok(())
    }

    /// SIGTERM, and the wait for the exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.end_with(Signal::TERM).await
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.end_with(Signal::KILL).await;
    }

    pub async fn restart(&mut self) {
        let status = self.stop().await;
        assert!(status.success(), "the gateway ended with {status} on SIGTERM");
        self.serve().await;
    }

    /// Gives the running gateway `config` by SIGHUP, and waits until it has taken it.
    pub async fn reload(&mut self, config: &str) {
        self.reload_until(config, "reloaded the config").await;
    }

    /// Like [`Self::reload`], but waits for this `verdict` in the log.
    pub async fn reload_until(&mut self, config: &str, verdict: &str) {
        let before = self.configure(config).log().matches(verdict).count();
        self.signal(Signal::HUP);
        until(verdict, async || self.log().matches(verdict).count() > before).await;
    }

    async fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        in_time("the gateway to exit", self.process.take().unwrap().wait()).await.unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).expect("a running gateway")
    }

    /// What every start of this gateway has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("gateway.log")).unwrap_or_default()).into_owned()
    }

    pub fn admin_token(&self) -> String {
        fs::read_to_string(self.data_dir().join("admin.token")).unwrap().trim().to_owned()
    }

    /// An A2A client of this agent, with the admin token.
    pub fn agent(&self, name: &str) -> Agent {
        Agent { url: format!("{}/agents/{name}", self.url), token: self.admin_token() }
    }

    /// `hopgate ARGUMENTS`, with this gateway's config, data folder and environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.wrapped(&[], arguments)
    }

    pub fn wrapped(&self, wrapper: &[String], arguments: &[&str]) -> Command {
        // Another build can be named, to see that a new test fails without its fix.
        let binary = std::env::var("HOPGATE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_hopgate").into());
        let mut words = wrapper.iter().chain([&binary]);
        let mut command = tools::command(words.next().unwrap());
        command.args(words);
        command.envs(&self.environment).current_dir(&self.folder).arg("--data-dir").arg(self.data_dir());
        let config = self.folder.join("hopgate.toml");
        if config.exists() {
            command.arg("--config").arg(config);
        }
        command.args(arguments);
        command
    }

    /// Runs [`Self::command`] to its end.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        self.cli_with_input(arguments, "").await
    }

    pub async fn cli_with_input(&self, arguments: &[&str], input: &str) -> Output {
        Output::of(&mut self.command(arguments), input).await
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- end of the log of {} ---\n{}",
                self.url,
                lines[lines.len().saturating_sub(80)..].join("\n")
            );
        }
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// The exit code, or -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(command: &mut Command, input: &str) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A command that fails early reads no input, and its output says why.
        let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
        let what = format!("{:?}", command.as_std().get_args().collect::<Vec<_>>());
        let (_, output) = in_time(&what, async { tokio::join!(feed, child.wait_with_output()) }).await;
        let output = output.unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Standard output, after a check that the exit code was 0.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in: {text}"))
    }
}
