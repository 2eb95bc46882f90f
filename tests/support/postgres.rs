//! One real PostgreSQL with pgvector for the whole test binary, and a fresh database in it for each use.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use super::{Server, free_port, tools, unique};

/// Serves until standard input closes. Nothing here kills the server, so it need not wait for the disk.
const SERVE: &str = r#"
set -e
"$0/initdb" --pgdata=/data/db --username=hopgate --auth=trust --encoding=UTF8 --no-locale --no-sync >/dev/null
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=postgres \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
    -keyout /data/db/server.key -out /data/db/server.crt 2>/dev/null
"$0/pg_ctl" start --silent --timeout=180 --pgdata=/data/db --log=/data/log --options="-p $1 -h 127.0.0.1 \
    -c unix_socket_directories= -c ssl=on -c fsync=off -c max_connections=500" >&2 || { cat /data/log >&2; exit 1; }
echo ready
read -r _
"#;

/// A primary on port `$1` and its standby on `$2`. The one's certificate is from a private authority, and the
/// other's is self-signed as in PostgreSQL's manual.
const SERVE_PAIR: &str = r#"
set -e
cd /data
start() {
    "$0/pg_ctl" start --silent --timeout=180 --pgdata=$1 --log=log --options="-p $2 -h 127.0.0.1 \
        -c unix_socket_directories= -c ssl=on -c fsync=off" >&2 || { cat log >&2; exit 1; }
}
certify() {
    name=$1 && shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=${name%/*}" \
        -keyout $name.key -out $name.crt "$@" 2>/dev/null
}
"$0/initdb" --pgdata=primary --username=hopgate --auth=trust --encoding=UTF8 --no-locale --no-sync >/dev/null
certify authority
certify primary/server -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
    -CA authority.crt -CAkey authority.key
start primary $1
"$0/pg_basebackup" -h 127.0.0.1 -p $1 -U hopgate --pgdata=standby --write-recovery-conf --checkpoint=fast --no-sync
certify standby/server -addext subjectAltName=IP:127.0.0.1
cat authority.crt standby/server.crt >roots.crt
start standby $2
echo ready
read -r _
"#;

static SERVER: LazyLock<(u16, PathBuf, Child)> = LazyLock::new(|| {
    let port = free_port();
    let (data, server) = serve(SERVE, &[port]);
    (port, data, server)
});

/// PostgreSQL refuses root, and another user may be unable to reach this checkout. So it runs in a sandbox
/// that holds only its install and its data, and whose end takes all its processes along.
fn serve(script: &str, ports: &[u16]) -> (PathBuf, Child) {
    let (install, data) = (tools::installed("postgres"), tools::scratch("postgres"));
    let mut command = Command::new(tools::installed("bin/bwrap"));
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command.args(["--unshare-all", "--share-net", "--unshare-user", "--uid", "65534", "--gid", "65534"]);
    command.args(["--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/"]);
    for folder in ["/usr", "/bin", "/lib", "/lib64", "/etc", install.to_str().unwrap()] {
        command.args(["--ro-bind-try", folder, folder]);
    }
    command.arg("--bind").arg(&data).arg("/data");
    command.args(["sh", "-c", script]).arg(install.join("bin")).args(ports.iter().map(u16::to_string));
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n", "PostgreSQL did not start");
    (data, server)
}

/// Two servers of one test's own, which stop when this is dropped.
pub struct Replicated {
    pub primary: Postgres,
    pub standby: Postgres,
    /// A PEM file that vouches for both, under the name 127.0.0.1.
    pub roots: PathBuf,
    _servers: Child,
}

impl Replicated {
    pub fn start() -> Self {
        let ports = [free_port(), free_port()];
        let (data, servers) = serve(SERVE_PAIR, &ports);
        let [primary, standby] = ports.map(|port| Postgres { port, name: "postgres".into() });
        Self { primary, standby, roots: data.join("roots.crt"), _servers: servers }
    }
}

/// A database whose user may do everything, `CREATE EXTENSION vector` included.
#[derive(Clone)]
pub struct Postgres {
    /// Where [`Self::url`] points. Set it to a [`super::Cable`]'s to put that in between.
    pub port: u16,
    name: String,
}

impl Postgres {
    /// An empty database.
    pub fn start() -> Self {
        let name = format!("test_{}", unique());
        Self { port: SERVER.0, name: "postgres".into() }.sql(&format!("CREATE DATABASE {name}"));
        Self { port: SERVER.0, name }
    }

    pub fn url(&self) -> String {
        format!("postgres://hopgate@127.0.0.1:{}/{}", self.port, self.name)
    }

    /// The server's own certificate, which nobody trusts unasked.
    pub fn certificate() -> PathBuf {
        SERVER.1.join("db/server.crt")
    }

    /// A transaction that has run `sql`, and stays open until it is dropped.
    pub async fn open_transaction(&self, sql: &str) -> Server {
        let mut psql = tools::command(tools::installed("postgres/bin/psql"));
        psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command", "BEGIN"]);
        psql.args(["--command", sql, "--file", "-", &self.url()]).stdin(Stdio::piped());
        Server::start(&mut psql).await
    }

    /// Runs SQL, and gives one line a row with `|` between the columns.
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = Command::new(tools::installed("postgres/bin/psql"));
        psql.env_clear().args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command", sql]);
        let output = psql.arg(self.url()).output().unwrap();
        assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }
}
