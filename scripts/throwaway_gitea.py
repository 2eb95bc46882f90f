"""A Gitea on loopback for the tests and the demo, with the organization `acme` and a few accounts.

    root-admin                 administers the server
    alice                      owns acme
    carol                      is in the team acme/maintainers
    gateway, claude, codex     are in the team acme/bots, which may write to all its repositories
    bob                        is a stranger

Run as a program with a port, it prints its address and tokens as one JSON line, and lasts until
standard input closes. Password hashing is cheap on purpose: never keep anything in it.
"""

from __future__ import annotations

import base64
import json
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
TEAMS = {"maintainers": ["carol"], "bots": ["gateway", "claude", "codex"]}
ACCOUNTS = ["alice", "bob", *TEAMS["maintainers"], *TEAMS["bots"]]
START_SECONDS = 300
DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL", "--")

SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[repository]
DEFAULT_BRANCH = main
DISABLE_MIGRATIONS = true
; Actions are off in a repository until a test turns them on.
DEFAULT_REPO_UNITS = repo.code,repo.releases,repo.issues,repo.pulls,repo.wiki,repo.projects,repo.packages
[git.config]
core.hooksPath = {folder}/hooks
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 30
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = true
"""

# Each of a repository's hooks starts Gitea once more, which is most of a push's CPU. This leaves out
# the starts that check nothing: those for Gitea's own pushes, and `update` outside refs/pull/.
HOOK = """\
#!/bin/sh
name=${0##*/}
[ "$GITEA_INTERNAL_PUSH" = true ] && exit
[ "$name" = update ] && [ "${1#refs/pull/}" = "$1" ] && exit
GOGC=off exec "hooks/$name" "$@"
"""
HOOK_NAMES = ["pre-receive", "update", "post-receive", "proc-receive"]


def request_json(method: str, url: str, authorization: str, body: object = None) -> Any:
    """One call to a server on loopback, past any proxy that the environment names."""
    headers = {"Authorization": authorization, "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, data, headers, method=method), timeout=120) as response:
        return json.loads(response.read() or "null")


class Gitea:
    def __init__(self, port: int, prefix: tuple[str, ...] = DIE_WITH_PARENT) -> None:
        self.port = port
        self.prefix = prefix
        self.url = f"http://127.0.0.1:{port}"
        self.password = secrets.token_hex(8)
        self.tokens: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None
        # Gitea refuses root. `nobody` may be unable to reach this checkout or TMPDIR, but can reach /tmp.
        self.other_user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="hopgate-gitea-", dir="/tmp" if self.other_user else None))
        self.log = self.folder / "gitea.log"

    def start(self) -> None:
        self._install()
        self._run("migrate")
        self._run(
            *("admin", "user", "create", "--admin", "--must-change-password=false"),
            *("--username=root-admin", f"--password={self.password}", "--email=root-admin@example.com"),
        )
        self.process = self._spawn("web")
        self._wait_until_ready(self.process)
        self._populate()

    def stop(self) -> None:
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def api(self, user: str, method: str, path: str, body: object = None) -> Any:
        basic = base64.b64encode(f"{user}:{self.password}".encode()).decode()
        return request_json(method, f"{self.url}/api/v1{path}", f"Basic {basic}", body)

    def _install(self) -> None:
        user = self.other_user or pwd.getpwuid(os.geteuid())
        settings = SETTINGS.format(user=user.pw_name, folder=self.folder, port=self.port)
        (self.folder / "app.ini").write_text(settings)
        shutil.copy(TOOLS / "bin/gitea", self.folder / "gitea")
        (self.folder / "hooks").mkdir()
        for name in HOOK_NAMES:
            (self.folder / "hooks" / name).write_text(HOOK)
            (self.folder / "hooks" / name).chmod(0o755)
        if self.other_user:
            for path in (self.folder, *self.folder.rglob("*")):
                os.chown(path, user.pw_uid, user.pw_gid)

    def _spawn(self, *arguments: str) -> subprocess.Popen[bytes]:
        other = self.other_user
        name = (other or pwd.getpwuid(os.geteuid())).pw_name
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [*self.prefix, self.folder / "gitea", "--config", self.folder / "app.ini", *arguments],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=other.pw_uid if other else None,
                group=other.pw_gid if other else None,
                extra_groups=[] if other else None,
                start_new_session=True,
            )

    def _run(self, *arguments: str) -> None:
        if self._spawn(*arguments).wait() != 0:
            raise self._failure(f"`gitea {arguments[0]}` failed")

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise self._failure(f"Gitea was not ready after {START_SECONDS} s")
            time.sleep(0.2)
            # Asking only after this log line keeps requests away from anything else that holds the port.
            if "Starting new Web server" in self.log.read_text():
                try:
                    self.api("root-admin", "GET", "/user")
                    return
                except OSError:
                    continue
        self.process = None
        raise self._failure("Gitea exited")

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError("\n".join([f"{what}; its log ends:", *self.log.read_text().splitlines()[-10:]]))

    def _populate(self) -> None:
        for name in ACCOUNTS:
            account = {"username": name, "email": f"{name}@example.com", "password": self.password}
            self.api("root-admin", "POST", "/admin/users", account | {"must_change_password": False})
        for name in ["root-admin", *ACCOUNTS]:
            token = self.api(name, "POST", f"/users/{name}/tokens", {"name": "all", "scopes": ["all"]})
            self.tokens[name] = token["sha1"]
        self.api("alice", "POST", "/orgs", {"username": "acme", "visibility": "public"})
        units = dict.fromkeys(["repo.code", "repo.issues", "repo.pulls"], "write")
        for name, members in TEAMS.items():
            team = {
                "name": name,
                "permission": "write",
                "units_map": units,
                "includes_all_repositories": True,
            }
            team_id = self.api("alice", "POST", "/orgs/acme/teams", team)["id"]
            for member in members:
                self.api("alice", "PUT", f"/teams/{team_id}/members/{member}")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    gitea = Gitea(int(sys.argv[1]))
    try:
        gitea.start()
        print(json.dumps({"url": gitea.url, "password": gitea.password, "tokens": gitea.tokens}), flush=True)
        sys.stdin.read()
    finally:
        gitea.stop()


if __name__ == "__main__":
    main()
