"""Checks the fake GitLab: that the real `glab` works against it, that texts act, and that it notices faults.

Exits with a traceback at the first thing that is wrong. Needs the tools of scripts/setup.sh.
"""

import base64
import hmac
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parents[2] / ".tools"
REPO = "acme/platform/shop"
PROJECT = "projects/" + REPO.replace("/", "%2F")
DESCRIPTION = "HOPGATE_TEST_GITLAB_OPENAPI"
# In the form of GitLab's description, and wrong about the fake in three ways.
WRONG_DESCRIPTION = {
    "paths": {
        "/api/v4/groups/{id}": {"get": {"responses": {"200": {"schema": {"$ref": "#/definitions/Group"}}}}}
    },
    "definitions": {"Group": {"properties": {"path": {"type": "integer"}}}},
}


class Fake:
    def __init__(self, greeting: Any, home: Path) -> None:
        self.url, self.tokens, self.home = greeting["url"], greeting["tokens"], home
        self.host = self.url.removeprefix("http://")

    def send(self, call: str, body: Any = None, account: str = "alice") -> tuple[int, Any]:
        method, path = call.split()
        headers = {"PRIVATE-TOKEN": self.tokens[account], "Content-Type": "application/json"}
        connection = HTTPConnection(self.host)
        connection.request(
            method, path if path[0] == "/" else f"/api/v4/{path}", body and json.dumps(body), headers
        )
        answer = connection.getresponse()
        text = answer.read().decode()
        return answer.status, json.loads(text) if "json" in answer.getheader("Content-Type", "") else text

    def api(self, call: str, body: Any = None, account: str = "alice") -> Any:
        status, answer = self.send(call, body, account)
        assert status < 300, (call, status, answer, self.send("GET /_fake/violations"))
        return answer

    def run(self, account: str, *command: str) -> subprocess.CompletedProcess[str]:
        """glab finds nothing but the fake: no login, no setting, and no way to another host."""
        config = self.home / "glab"
        config.mkdir(exist_ok=True)
        (config / "config.yml").touch(0o600)
        host = {
            "api_protocol": "http",
            "api_host": self.host,
            "git_protocol": "http",
            "token": self.tokens[account],
        }
        settings = {"host": self.host, "check_update": False, "telemetry": False, "hosts": {self.host: host}}
        (config / "config.yml").write_text(json.dumps(settings))
        env = {
            "PATH": os.defpath,
            "HOME": str(self.home),
            "GLAB_CONFIG_DIR": str(config),
            "GITLAB_HOST": self.url,
            "GLAB_CHECK_UPDATE": "false",
            "GLAB_SEND_TELEMETRY": "false",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "HTTPS_PROXY": self.url,
            "NO_COLOR": "1",
        }
        return subprocess.run(
            command, env=env, cwd=self.home / "work", stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def ok(self, account: str, *command: str) -> str:
        done = self.run(account, *command)
        assert done.returncode == 0, (command, done.stderr, self.send("GET /_fake/violations"))
        return done.stdout

    def glab(self, account: str, *arguments: str) -> str:
        return self.ok(account, str(TOOLS / "bin/glab"), *arguments)

    def open_request(self, branch: str) -> str:
        actions = [{"action": "create", "file_path": f"{branch}.txt", "content": "one\ntwo\n"}]
        commit = {"branch": branch, "start_branch": "main", "commit_message": branch, "actions": actions}
        self.api(f"POST {PROJECT}/repository/commits", commit)
        new = {"source_branch": branch, "target_branch": "main", "title": branch}
        return f"{PROJECT}/merge_requests/{self.api(f'POST {PROJECT}/merge_requests', new)['iid']}"


@contextmanager
def started(home: Path, description: str | None) -> Iterator[Fake]:
    env = {"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(home), DESCRIPTION: description or ""}
    command = [sys.executable, str(HERE / "main.py"), "gitlab"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield Fake(json.loads(process.stdout.readline()), home)


def glab_works(fake: Fake) -> None:
    assert "/-/issues/1" in fake.glab(
        "alice", "issue", "create", "-R", REPO, "-t", "Grüße", "-d", "A body.", "-y"
    )
    fake.glab("claude", "issue", "note", "1", "-R", REPO, "-m", "Hello, @bob and `@carol`.")
    shown = fake.glab("alice", "issue", "view", "1", "-R", REPO, "--comments")
    assert "Grüße" in shown and "Hello, @bob" in shown, shown
    assert fake.api("GET /_fake/notified") == {"bob": 1}

    for number in range(4):
        fake.api(f"POST {PROJECT}/issues/1/notes", {"body": f"Note {number}"})
    pages = fake.glab("alice", "api", "--paginate", f"{PROJECT}/issues/1/notes?per_page=2")
    bodies = [note["body"] for note in json.loads(pages.replace("\n", "").replace("][", ","))]
    assert bodies[:4] == ["Note 3", "Note 2", "Note 1", "Note 0"] and len(bodies) == 5, bodies

    remote = f"http://any:{fake.tokens['claude']}@{fake.host}/{REPO}.git"
    fake.ok("claude", "git", "clone", remote, ".")
    (fake.home / "work/notes.txt").write_text("one\n")
    fake.ok("claude", "git", "add", ".")
    fake.ok(
        "claude", "git", "-c", "user.name=C", "-c", "user.email=c@example.com", "commit", "-m", "Add notes"
    )
    assert "protected branches" in fake.run("claude", "git", "push", "origin", "main").stderr
    fake.ok("claude", "git", "push", "origin", "main:notes")
    new = ("-s", "notes", "-b", "main", "-t", "Notes", "-d", "Implements issue #1", "-y")
    assert "/-/merge_requests/1" in fake.glab("claude", "mr", "create", *new)
    assert "+one" in fake.glab("alice", "mr", "diff", "1")
    fake.glab("alice", "mr", "approve", "1")
    fake.glab("alice", "mr", "merge", "1", "--squash", "--auto-merge=false", "-y")
    assert fake.api(f"GET {PROJECT}/repository/files/notes.txt/raw?ref=main") == "one\n"
    assert fake.api(f"GET {PROJECT}/issues/1")["state"] == "closed"


def quick_actions_act(fake: Fake) -> None:
    request = fake.open_request("quick")
    for harmless in (
        "```\n/merge\n```",
        "> /merge",
        "`a\n/merge\nb`",
        "\u2060/merge",
        "So /merge",
        "/merged",
    ):
        assert fake.api(f"POST {request}/notes", {"body": harmless}, "claude")["body"] == harmless
    assert fake.send(f"POST {request}/notes", {"body": "/merge"}, "bob")[0] == 400
    assert fake.send(f"POST {request}/notes", {"body": "/approve"}, "claude")[0] == 202
    assert fake.api(f"GET {request}/approvals")["approved"]
    assert (
        fake.api(f"PUT {request}", {"description": "Text\r\n/assign @carol"})["assignee"]["username"]
        == "carol"
    )
    note = fake.api(f"POST {request}/notes", {"body": "Nearly."}, "claude")
    assert fake.api(f"GET {request}")["state"] == "opened"
    assert (
        fake.api(f"PUT {request}/notes/{note['id']}", {"body": "Done.\n/MERGE"}, "claude")["body"] == "Done."
    )
    assert fake.api(f"GET {request}")["state"] == "merged"


def traps_are_set(fake: Fake) -> None:
    issue = fake.api(f"POST {PROJECT}/issues", {"title": "Quiet"})
    path = f"{PROJECT}/issues/{issue['iid']}"
    note = fake.api(f"POST {path}/notes", {"body": "Mine."}, "claude")
    fake.api(f"PUT {path}/notes/{note['id']}", {"body": "Forged."})
    assert fake.api(f"GET {path}")["updated_at"] == issue["updated_at"]
    query = f'{{note(id: "gid://gitlab/Note/{note["id"]}") {{lastEditedBy {{username}}}}}}'
    assert (
        fake.api("POST /api/graphql", {"query": query})["data"]["note"]["lastEditedBy"]["username"] == "alice"
    )

    liked = fake.api(f"POST {path}/notes", {"body": "Liked."})
    award = fake.api(f"POST {path}/notes/{liked['id']}/award_emoji", {"name": "+1"}, "bob")
    assert fake.api(f"GET {path}/notes/{liked['id']}")["updated_at"] >= award["created_at"]

    request = fake.open_request("lines")
    refs = fake.api(f"GET {request}")["diff_refs"]
    position = refs | {"position_type": "text", "old_path": "lines.txt", "new_path": "lines.txt"}
    for line in (2, 3):
        fake.api(
            f"POST {request}/draft_notes", {"note": f"Line {line}", "position": position | {"new_line": line}}
        )
    fake.api(f"POST {request}/draft_notes/bulk_publish")
    assert [each["notes"][0]["body"] for each in fake.api(f"GET {request}/discussions")] == ["Line 2"]
    assert fake.send(f"PUT {request}/merge", {"sha": refs["base_sha"]})[0] == 409

    job = {
        "repo": REPO,
        "sha": refs["head_sha"],
        "name": "ci",
        "result": "failed",
        "log": "Boom",
        "child": True,
    }
    fake.api("POST /_fake/job", job)
    pipeline = fake.api(f"GET {request}")["head_pipeline"]
    assert (
        pipeline["status"] == "success" and fake.api(f"GET {PROJECT}/pipelines/{pipeline['id']}/jobs") == []
    )
    child = fake.api(f"GET {PROJECT}/pipelines/{pipeline['id']}/bridges")[0]["downstream_pipeline"]["id"]
    job_id = fake.api(f"GET {PROJECT}/pipelines/{child}/jobs")[0]["id"]
    assert "Boom" in fake.api(f"GET {PROJECT}/jobs/{job_id}/trace")

    fake.api("POST /_fake/limit", {"account": "codex", "seconds": 3600})
    assert fake.send("GET user", account="codex") == (429, "Retry later\n")

    fake.api(f"PUT {PROJECT}", {"path": "store"})
    assert [
        fake.send(call, {"body": "?"} if "POST" in call else None)[0]
        for call in (f"GET {path}", f"POST {path}/notes")
    ] == [301, 405]
    fake.api(f"PUT projects/{issue['project_id']}", {"path": "shop"})


@contextmanager
def webhooks_are_signed(fake: Fake) -> Iterator[None]:
    """Listens while the other checks run."""
    deliveries: queue.SimpleQueue[tuple[Any, bytes]] = queue.SimpleQueue()

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            deliveries.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    server, key = HTTPServer(("127.0.0.1", 0), Listener), os.urandom(32)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    awaited = {"Push Hook", "Issue Hook", "Note Hook", "Merge Request Hook", "Job Hook", "Pipeline Hook"}
    hook = {f"{kind}_events": True for kind in ("issues", "note", "merge_requests", "job", "pipeline")}
    secrets = {"token": "plain", "signing_token": f"whsec_{base64.b64encode(key).decode()}"}
    fake.api(f"POST {PROJECT}/hooks", hook | secrets | {"url": f"http://127.0.0.1:{server.server_port}/"})
    yield
    while awaited:
        headers, body = deliveries.get(timeout=180)
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert (
            headers["webhook-signature"]
            == f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
        )
        assert (
            headers["X-Gitlab-Token"] == "plain"
            and json.loads(body)["project"]["path_with_namespace"] == REPO
        )
        awaited.discard(headers["X-Gitlab-Event"])


def faults_are_noticed(fake: Fake) -> None:
    for call in (
        "GET nowhere",
        "GET users?since=1",
        "GET users?page=x",
        "GET groups/acme?with_projects=0",
        "GET version",
    ):
        fake.send(call)
    fake.send("POST /api/graphql", {"query": "{currentUser {login}}"})
    noticed = "\n".join(fake.api("GET /_fake/violations"))
    for fault in (
        *("no such route", "no parameter since", "page is invalid", "Cannot query field 'login'"),
        *("unknown parameter with_projects", "no such operation", "answer"),
    ):
        assert fault in noticed, (fault, noticed)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "work").mkdir()
        with started(home, os.environ.get(DESCRIPTION)) as fake:
            group = fake.api("GET groups/acme%2Fplatform")["id"]
            new = {
                "path": "shop",
                "namespace_id": group,
                "visibility": "public",
                "initialize_with_readme": True,
            }
            fake.api("POST projects", new)
            with webhooks_are_signed(fake):
                glab_works(fake)
                quick_actions_act(fake)
                traps_are_set(fake)
            violations = fake.api("GET /_fake/violations")
            assert not violations, "\n".join(violations)
        (home / "wrong.json").write_text(json.dumps(WRONG_DESCRIPTION))
        with started(home, str(home / "wrong.json")) as fake:
            faults_are_noticed(fake)


if __name__ == "__main__":
    main()
