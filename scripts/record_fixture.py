"""Records what a released gateway leaves in the middle of its work, for tests/operations/released.rs.

    record_fixture.py BINARY NAME                 writes NAME.tar.gz, a data folder
    record_fixture.py BINARY NAME DATABASE_URL    writes NAME.sql, a dump of that database (empty at first)

The forge takes no write meanwhile, so a test only has to open the same issues in its own Gitea.
"""

from __future__ import annotations

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from throwaway_gitea import DIE_WITH_PARENT, TOOLS, Gitea

FIXTURES = Path(__file__).resolve().parent.parent / "tests/operations/fixtures"
SECRET = "webhook-secret-7d1e5b"
# The tests make the same commit and the same issues.
FIRST_COMMIT = (FIXTURES / "first-commit.sh").resolve()
ISSUES = json.loads((FIXTURES / "issues.json").read_text())


class Proxy(BaseHTTPRequestHandler):
    """Passes git and reads on to Gitea, and refuses all else. While it is down, it refuses everything."""

    gitea_port = 0
    is_down = False

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.is_down or (self.command != "GET" and not self.path.endswith("git-upload-pack")):
            self.send_error(503)
            return
        gitea = http.client.HTTPConnection("127.0.0.1", self.gitea_port)
        gitea.request(self.command, self.path, body, dict(self.headers))
        response = gitea.getresponse()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.read())

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

    def log_message(self, format: str, *args: object) -> None:
        pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 180
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.3)


class Gateway:
    def __init__(self, binary: str, folder: Path) -> None:
        self.data, self.config = folder / "data", folder / "hopgate.toml"
        self.command = [*DIE_WITH_PARENT, binary, "--data-dir", str(self.data), "--config", str(self.config)]
        self.environment = {"HOME": str(folder / "home"), "PATH": f"{TOOLS}/bin:/usr/bin:/bin"}

    def cli(self, *arguments: str) -> str:
        command = [*self.command, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True).stdout

    @contextmanager
    def serving(self) -> Iterator[None]:
        with subprocess.Popen([*self.command, "serve"], env=self.environment) as process:
            try:
                wait_for("the start", (self.data / "gateway.url").exists)
                yield
            finally:
                process.terminate()


def record(gateway: Gateway, gitea: Gitea, proxy_port: int, repo: str, database_url: str | None) -> None:
    port = free_port()
    for name in (repo, f"{repo}-audit"):
        gitea.api("alice", "POST", "/orgs/acme/repos", {"name": name, "private": name != repo})
    remote = gitea.url.replace("://", f"://alice:{gitea.tokens['alice']}@")
    subprocess.run(["sh", FIRST_COMMIT, f"{remote}/acme/{repo}.git"], env=gateway.environment, check=True)
    target = {"url": f"http://127.0.0.1:{port}/forge/webhook", "content_type": "json", "secret": SECRET}
    hook = {"type": "gitea", "active": True, "events": ["issues"], "config": target}
    gitea.api("alice", "POST", f"/repos/acme/{repo}/hooks", hook)
    gateway.config.write_text(
        f'listen = "127.0.0.1:{port}"\n'
        + (f'database_url = "{database_url}"\n' if database_url else "")
        + (FIXTURES / "released.toml").read_text()
        + f'[forge]\nurl = "http://127.0.0.1:{proxy_port}"\ntoken = "{gitea.tokens["gateway"]}"\n'
        + f'webhook_secret = "{SECRET}"\naudit_repo = "acme/{repo}-audit"\nrepos = ["acme/{repo}"]\n'
        + 'people = ["alice"]\npoll_interval = "0"\n'
    )

    def open_issue(index: int, arguments: list[str], expected: str) -> None:
        gitea.api("alice", "POST", f"/repos/acme/{repo}/issues", ISSUES[index])
        wait_for(expected, lambda: expected in gateway.cli(*arguments))

    with gateway.serving():
        open_issue(0, ["tasks", "list", "--json"], "hop-cap")
        open_issue(1, ["approvals", "list"], "Jenkinsfile")
        gateway.cli("send", "echo", "with no issue yet")
    # A gateway that has never reached the forge can only store a webhook.
    Proxy.is_down = True
    with gateway.serving():
        open_issue(2, ["outbox", "list"], "inbox")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def pack(data: Path, target: Path) -> None:
    """Leaves out the keys, and where the folder was."""
    for path in data.rglob("FETCH_HEAD"):
        path.unlink()
    for path in data.rglob("*.git/config"):
        path.write_text(path.read_text().replace(str(data), "/var/lib/hopgate"))
    with tarfile.open(target, "w:gz") as archive:
        for path in sorted(data.iterdir()):
            if path.is_dir() or path.name == "ledger.db":
                archive.add(path, path.name, filter=without_owner)


def dump(database_url: str) -> str:
    """Plain SQL, without comments, psql's own commands and the host's name."""
    pg_dump = [str(TOOLS / "postgres/bin/pg_dump"), "--inserts", "--no-owner", database_url]
    sql = subprocess.check_output(pg_dump, text=True).replace(f"'{socket.gethostname()}-", "'host-")
    return re.sub(r"(?m)^\n*(--\n-- .*\n--|-- Dumped .*|\\(un)?restrict .*)\n+", "", sql)


def main(binary: str, name: str, database_url: str | None = None) -> None:
    with ExitStack() as stack:
        gateway = Gateway(os.path.abspath(binary), Path(stack.enter_context(tempfile.TemporaryDirectory())))
        gitea = Gitea(free_port())
        stack.callback(gitea.stop)
        gitea.start()
        Proxy.gitea_port = gitea.port
        proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        record(gateway, gitea, proxy.server_port, name, database_url)

        if database_url:
            (FIXTURES / f"{name}.sql").write_text(dump(database_url))
        else:
            pack(gateway.data, FIXTURES / f"{name}.tar.gz")


if __name__ == "__main__":
    main(*sys.argv[1:])
