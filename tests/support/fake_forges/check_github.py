"""Checks the fake of GitHub with the real `gh` and git, and that its validation can fail.

Run it with .tools/python-forges/bin/python. It exits with 0 only if all holds.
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
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

HERE = Path(__file__).resolve().parent
GH = HERE.parents[2] / ".tools/bin/gh"
REPO = "/repos/acme/demo"
PATIENCE = 180


@dataclass
class Answer:
    headers: HTTPMessage
    content: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.content)


class Fake:
    def __init__(self, greeting: Any, home: str) -> None:
        self.url, self.api_url, self.app = greeting["url"], greeting["api_url"], greeting["app"]
        self.tokens, self.home = greeting["tokens"], home

    def send(self, status: int, method: str, url: str, body: Any = None, **headers: str) -> Answer:
        assert url.startswith(self.url + "/"), url
        connection = HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
        content = body if body is None or isinstance(body, str) else json.dumps(body)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, url.removeprefix(self.url), content, {"User-Agent": "check", **named})
        response = connection.getresponse()
        answer = Answer(response.headers, response.read())
        connection.close()
        if response.status != status:
            listed = self.control("violations")
            raise AssertionError(f"{method} {url}: {response.status} {answer.content[:500]!r} {listed}")
        return answer

    def api(self, who: str, status: int, call: str, body: Any = None, **headers: str) -> Answer:
        """`who` is an account or a token."""
        method, path = call.split()
        login = f"Bearer {self.tokens.get(who, who)}"
        return self.send(status, method, self.api_url + path, body, Authorization=login, **headers)

    def graphql(self, who: str, query: str, **variables: Any) -> Any:
        body, login = {"query": query, "variables": variables}, f"Bearer {self.tokens[who]}"
        return self.send(200, "POST", f"{self.url}/api/graphql", body, Authorization=login).json

    def control(self, name: str, /, **body: Any) -> Any:
        return self.send(200, "POST" if body else "GET", f"{self.url}/_fake/{name}", body or None).json

    def run(self, *command: str, fails: bool = False, **env: str) -> str:
        env |= {"HOME": self.home, "PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(
            command, env=env, cwd=self.home, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, (command, done.stdout, done.stderr, self.control("violations"))
        return done.stderr if fails else done.stdout.strip()

    def gh(self, who: str, *arguments: str, fails: bool = False) -> str:
        """With the fake as its proxy for everything, it can reach nothing else."""
        env = {"GH_HOST": "github.localhost", "GH_REPO": "acme/demo", "GH_TOKEN": self.tokens[who]}
        env |= {"HTTP_PROXY": self.url, "HTTPS_PROXY": self.url, "GH_NO_UPDATE_NOTIFIER": "1"}
        return self.run(str(GH), *arguments, fails=fails, DO_NOT_TRACK="1", GH_TELEMETRY="0", **env)

    def git(self, *arguments: str, fails: bool = False) -> str:
        person = ("-c", "user.name=A", "-c", "user.email=a@example.org")
        return self.run("git", *person, *arguments, fails=fails, GIT_TERMINAL_PROMPT="0")

    def remote(self, token: str, name: str = "acme/demo") -> str:
        return f"{self.url.replace('//', f'//x-access-token:{token}@')}/{name}.git"

    def branch(self, name: str, who: str = "alice", repo: str = REPO) -> str:
        """A new branch with the file NAME.txt, and its tip."""
        main = self.api(who, 200, f"GET {repo}/git/ref/heads/main").json["object"]["sha"]
        self.api(who, 201, f"POST {repo}/git/refs", {"ref": f"refs/heads/{name}", "sha": main})
        file = {"message": f"Add {name}", "content": base64.b64encode(b"one\ntwo\n").decode(), "branch": name}
        return str(self.api(who, 201, f"PUT {repo}/contents/{name}.txt", file).json["commit"]["sha"])


@contextmanager
def start(*options: str) -> Iterator[Fake]:
    command = [sys.executable, str(HERE / "main.py"), "github", *options]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdout
        fake = Fake(json.loads(process.stdout.readline()), home)
        fake.api("alice", 201, "POST /orgs/acme/repos", {"name": "demo", "auto_init": True})
        yield fake


class Inbox:
    """Takes webhooks."""

    def __init__(self) -> None:
        self.received: queue.Queue[tuple[Any, bytes]] = queue.Queue()
        received = self.received

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                received.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response_only(204)
                self.end_headers()

        server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def next(self, event: str, action: str | None = None) -> Any:
        while True:
            headers, body = self.received.get(timeout=PATIENCE)
            assert headers["X-Hub-Signature-256"] == "sha256=" + hmac.new(b"s", body, "sha256").hexdigest()
            if (headers["X-GitHub-Event"], json.loads(body).get("action")) == (event, action):
                return json.loads(body)


def jwt(app: int, pem: str, lifetime: int = 540) -> str:
    def encode(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    claims = {"iss": app, "iat": int(time.time()) - 60, "exp": int(time.time()) + lifetime}
    signed = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
    key = serialization.load_pem_private_key(pem.encode(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    return f"{signed}.{encode(key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


def gh_works(fake: Fake) -> None:
    assert fake.gh("alice", "api", "user", "--jq", ".login") == "alice"
    assert fake.gh("alice", "issue", "create", "--title", "Grüße", "--body", "Hi.").endswith("/issues/1")
    assert "#issuecomment-" in fake.gh("gateway", "issue", "comment", "1", "--body", "@bob, not `@eve`")
    assert fake.control("notified") == {"bob": 1}
    shown = fake.gh("bob", "issue", "view", "1")
    assert "Grüße" in shown and "comments:\t1" in shown, shown

    for number in range(104):
        fake.api("alice", 201, f"POST {REPO}/issues/1/comments", {"body": str(number)})
    bodies = fake.gh("bob", "api", "--paginate", f"{REPO}/issues/1/comments", "--jq", ".[].body")
    assert bodies.splitlines()[1:] == [str(number) for number in range(104)], bodies

    head = fake.branch("notes")
    create = ("pr", "create", "--head", "notes", "--base", "main", "--title", "Notes", "--body", "Fixes #1")
    assert fake.gh("gateway", *create).endswith("/pull/2")
    assert "already exists" in fake.gh("gateway", *create, fails=True)
    assert "+one\n+two" in fake.gh("bob", "pr", "diff", "2")
    merge = ("pr", "merge", "2", "--squash", "--match-head-commit")
    assert "was modified" in fake.gh("gateway", *merge, "0" * 40, fails=True)
    fake.gh("gateway", *merge, head)
    assert fake.gh("bob", "pr", "view", "2", "--json", "state", "--jq", ".state") == "MERGED"
    assert fake.gh("bob", "issue", "view", "1", "--json", "state", "--jq", ".state") == "CLOSED"
    [closing] = fake.api("bob", 200, f"GET {REPO}/issues/1/events").json
    query = "query($id: ID!) { node(id: $id) { ... on ClosedEvent { closer { __typename } } } }"
    closer = fake.graphql("bob", query, id=closing["node_id"])["data"]["node"]["closer"]
    assert closer == {"__typename": "PullRequest"}, closer
    raw = ("-H", "Accept: application/vnd.github.raw+json")
    assert fake.gh("bob", "api", *raw, f"{REPO}/contents/notes.txt") == "one\ntwo"


def wrong_requests_are_listed(fake: Fake) -> None:
    assert fake.control("violations") == [], "\n".join(fake.control("violations"))
    fake.api("alice", 422, f"POST {REPO}/issues", {"body": "No title."})
    fake.api("alice", 201, f"POST {REPO}/issues", {"title": "T", "colour": "red"})
    fake.api("alice", 422, f"GET {REPO}/issues?state=shut")
    fake.api("alice", 200, f"GET {REPO}/issues?limit=5")
    fake.api("alice", 404, f"GET {REPO}/nothing")
    assert "errors" in fake.graphql("alice", "{ viewer { shoeSize } }")
    expected = ("title", "field colour", "shut", "parameter limit", "no such route", "shoeSize")
    listed = fake.control("violations")
    assert all(word in line for word, line in zip(expected, listed, strict=True)), listed


def wrong_answers_are_found() -> None:
    from common.description import TOOLS, Description
    from common.web import Response

    description = Description(TOOLS / "github-api/openapi-api.github.com.sqlite")
    ref = {"ref": "r", "node_id": "n", "url": "http://a/", "object": {"type": "t", "sha": "0" * 40}}
    for status, body, word in ((200, ref, '"url" is a required'), (201, ref, "no answer 201")):
        route = "/repos/{owner}/{repo}/git/ref/{ref}"
        [fault] = description.check_response("GET", route, Response(status, body))
        assert word in fault, fault


def an_apps_tokens_are_narrow_and_expire(fake: Fake) -> None:
    fake.api("alice", 201, "POST /orgs/acme/repos", {"name": "secret", "auto_init": True, "private": True})
    fake.api(jwt(1, fake.app["private_key"], 3600), 401, "GET /app")
    signed = jwt(1, fake.app["private_key"])
    installation = fake.api(signed, 200, f"GET {REPO}/installation").json["id"]
    narrow = {"repositories": ["demo"], "permissions": {"contents": "write"}}
    token = fake.api(signed, 201, f"POST /app/installations/{installation}/access_tokens", narrow).json[
        "token"
    ]
    assert fake.api(token, 200, "GET /installation/repositories").json["total_count"] == 1
    fake.api(token, 403, f"POST {REPO}/issues", {"title": "T"})
    fake.api(token, 403, "GET /user")
    assert "not found" in fake.git("ls-remote", fake.remote(token, "acme/secret"), fails=True)

    fake.git("init")
    fake.git("remote", "add", "origin", fake.remote(token))
    fake.git("pull", "origin", "main")
    fake.git("commit", "--allow-empty", "--message", "Empty")
    fake.git("push", "origin", "HEAD:empty")
    assert "denied to bob" in fake.git("push", fake.remote(fake.tokens["bob"]), "HEAD:bob", fails=True)
    Path(fake.home, ".github/workflows").mkdir(parents=True)
    Path(fake.home, ".github/workflows/ci.yml").write_text("on: push\n")
    fake.git("add", ".github")
    fake.git("commit", "--message", "CI")
    assert "`workflows` permission" in fake.git("push", "origin", "HEAD:ci", fails=True)
    fake.control("expire", at="push")
    fake.git("push", "origin", "HEAD~:refs/heads/late", fails=True)
    pushes = [it["status"] for it in fake.control("calls") if it["call"].endswith("/git-receive-pack")]
    assert pushes[-1] == 401, pushes
    fake.api(token, 401, f"GET {REPO}")


def a_manifest_makes_an_app(fake: Fake) -> None:
    manifest = {"name": "Gate", "url": "https://example.org", "redirect_url": "http://127.0.0.1/back"}
    form = urlencode({"manifest": json.dumps(manifest | {"default_permissions": {"issues": "write"}})})
    back = fake.send(302, "POST", f"{fake.url}/organizations/acme/settings/apps/new?state=x", form)
    query = parse_qs(urlsplit(back.headers["Location"]).query)
    conversion = f"{fake.api_url}/app-manifests/{query['code'][0]}/conversions"
    app = fake.send(201, "POST", conversion).json
    fake.send(404, "POST", conversion)
    signed = jwt(app["id"], app["pem"])
    assert query["state"] == ["x"] and fake.api(signed, 200, "GET /app/installations").json == []
    fake.send(200, "GET", app["html_url"] + "/installations/new")
    assert fake.api(signed, 200, "GET /orgs/acme/installation").json["app_slug"] == "gate"


def an_issue_has_its_history(fake: Fake, inbox: Inbox) -> None:
    issue = fake.api("bob", 201, f"POST {REPO}/issues", {"title": "T"}).json
    path = f"{REPO}/issues/{issue['number']}"
    tag = fake.api("gateway", 200, f"GET {path}/comments").headers["ETag"]
    fake.api("gateway", 304, f"GET {path}/comments", If_None_Match=tag)
    fake.api("gateway", 422, f"POST {path}/comments", {"body": "x" * 65537})
    comment = fake.api("gateway", 201, f"POST {path}/comments", {"body": "Before."}).json
    fake.api("gateway", 200, f"GET {path}/comments", If_None_Match=tag)
    fake.api("bob", 403, f"PATCH {REPO}/issues/comments/{comment['id']}", {"body": "After."})
    fake.api("alice", 200, f"PATCH {REPO}/issues/comments/{comment['id']}", {"body": "After."})
    assert inbox.next("issue_comment", "edited")["changes"] == {"body": {"from": "Before."}}
    query = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { editor { login } } } }"
    nodes = fake.graphql("gateway", query, ids=[issue["node_id"], comment["node_id"], "x"])["data"]["nodes"]
    assert nodes == [{"editor": None}, {"editor": {"login": "alice"}}, None], nodes

    for status in (201, 200):
        fake.api("alice", status, f"POST {path}/reactions", {"content": "eyes"})
    fake.api("alice", 201, f"POST {REPO}/labels", {"name": "a/b", "color": "ffffff"})
    fake.api("alice", 200, f"PATCH {path}", {"title": "U", "labels": ["a/b"], "assignees": ["carol"]})
    fake.api("alice", 200, f"DELETE {path}/labels/a%2Fb")
    fake.api("alice", 200, f"PATCH {path}", {"state": "closed", "assignees": []})
    fake.api("alice", 200, f"PATCH {path}", {"state": "open"})
    events = ["renamed", "labeled", "assigned", "unlabeled", "unassigned", "closed", "reopened"]
    assert [it["event"] for it in fake.api("bob", 200, f"GET {path}/events").json] == events
    timeline = fake.api("bob", 200, f"GET {path}/timeline").json
    assert (timeline[0]["body"], timeline[3]["assignee"]["login"]) == ("After.", "carol"), timeline
    fake.api("alice", 204, f"DELETE {REPO}/issues/comments/{comment['id']}")

    delete = "mutation($id: ID!) { deleteIssue(input: {issueId: $id}) { clientMutationId } }"
    assert fake.graphql("gateway", delete, id=issue["node_id"])["errors"][0]["type"] == "FORBIDDEN"
    assert "errors" not in fake.graphql("alice", delete, id=issue["node_id"])
    fake.api("bob", 410, f"GET {path}")


def a_forks_pull_request_is_reviewed_checked_and_merged(fake: Fake, inbox: Inbox) -> None:
    fake.api("bob", 202, f"POST {REPO}/forks")
    fake.branch("fix", "bob", "/repos/bob/demo")
    pull = fake.api("bob", 201, f"POST {REPO}/pulls", {"title": "T", "head": "bob:fix", "base": "main"}).json
    path = f"{REPO}/pulls/{pull['number']}"
    file = {"message": "More", "content": "", "branch": "fix"}
    head = fake.api("bob", 201, "PUT /repos/bob/demo/contents/more.txt", file).json["commit"]["sha"]
    assert inbox.next("pull_request", "synchronize")["after"] == head
    assert f"{head}\trefs/pull/{pull['number']}/head" in fake.git("ls-remote", f"{fake.url}/acme/demo.git")
    assert [it["additions"] for it in fake.api("bob", 200, f"GET {path}/files").json] == [2, 0]

    fake.api("alice", 201, f"POST {path}/requested_reviewers", {"reviewers": ["carol"]})
    for who, line, status in (("bob", 2, 422), ("carol", 3, 422), ("carol", 2, 200)):
        lines = [{"path": "fix.txt", "line": line, "body": "Why?"}]
        fake.api(who, status, f"POST {path}/reviews", {"event": "REQUEST_CHANGES", "comments": lines})
    review = inbox.next("pull_request_review", "submitted")["review"]
    [comment] = fake.api("bob", 200, f"GET {path}/reviews/{review['id']}/comments").json
    assert (
        fake.api("bob", 201, f"POST {path}/comments/{comment['id']}/replies", {"body": "So."}).json["line"]
        == 2
    )
    fake.api("carol", 200, f"PATCH {REPO}/pulls/comments/{comment['id']}", {"body": "How?"})
    fake.api("carol", 200, f"PUT {path}/reviews/{review['id']}", {"body": "No."})
    fake.api("alice", 200, f"PUT {path}/reviews/{review['id']}/dismissals", {"message": "Done."})
    timeline = fake.api("bob", 200, f"GET {REPO}/issues/{pull['number']}/timeline").json
    assert [it["event"] for it in timeline] == [*["committed"] * 2, "review_requested", *["reviewed"] * 2]

    job = fake.control("job", repo="acme/demo", sha=head, name="ci", result="failed", log="boom")["id"]
    assert inbox.next("check_run", "completed")["check_run"]["pull_requests"] == []
    link = fake.api("gateway", 302, f"GET {REPO}/actions/jobs/{job}/logs").headers["Location"]
    assert fake.send(200, "GET", link).content.endswith(b"Z boom\n")
    fake.control("job", repo="acme/demo", sha=head, name="ci", result="passed")
    runs = fake.api("bob", 200, f"GET {REPO}/commits/{head}/check-runs").json["check_runs"]
    assert [it["conclusion"] for it in runs] == ["success", "failure"]
    assert fake.api("bob", 200, f"GET {REPO}/actions/runs?head_sha={head}").json["total_count"] == 2
    assert fake.api("bob", 200, f"GET {REPO}/commits/{head}/status").json["state"] == "pending"
    fake.api("gateway", 201, f"POST {REPO}/statuses/{head}", {"state": "success"})
    assert fake.api("bob", 200, f"GET {REPO}/commits/{head}/status").json["state"] == "success"

    assert fake.api("bob", 200, f"GET {REPO}/compare/main...{head}").json["ahead_by"] == 2
    fake.api("bob", 403, f"PUT {path}/merge", {"sha": head})
    merged = fake.api("gateway", 200, f"PUT {path}/merge", {"sha": head}).json["sha"]
    assert inbox.next("push")["after"] == merged
    assert fake.api("bob", 200, f"GET {REPO}/activity?ref=main").json[0]["activity_type"] == "pr_merge"


def an_app_works_on_a_private_repository(fake: Fake, inbox: Inbox) -> None:
    repo, signed = "/repos/acme/secret", jwt(1, fake.app["private_key"])
    installation = fake.api(signed, 200, "GET /app/installations").json[0]["id"]
    app = fake.api(signed, 201, f"POST /app/installations/{installation}/access_tokens", {}).json["token"]
    fake.tokens["app"] = app
    head = fake.branch("bot", app, repo)
    issue = fake.api(app, 201, f"POST {repo}/issues", {"title": "T", "labels": ["a"], "assignees": ["alice"]})
    pull = fake.api(app, 201, f"POST {repo}/pulls", {"title": "T", "head": "bot", "base": "main"}).json
    comment = fake.api(app, 201, f"POST {repo}/issues/2/comments", {"body": "One."}).json
    sent = inbox.next("issue_comment", "created")
    assert sent["sender"]["login"] == "hopgate[bot]" and sent["issue"]["pull_request"], sent
    fake.api(app, 200, f"PATCH {repo}/issues/comments/{comment['id']}", {"body": "Two."})
    fake.api(app, 200, f"PATCH {repo}/pulls/2", {"title": "U", "body": "Fixes #1"})
    fake.api(app, 200, f"POST {repo}/issues/2/labels", {"labels": ["a"]})
    lines = [{"path": "bot.txt", "line": 1, "side": "RIGHT", "body": "Hm."}]
    review = fake.api(app, 200, f"POST {repo}/pulls/2/reviews", {"event": "COMMENT", "comments": lines}).json
    [line] = fake.api(app, 200, f"GET {repo}/pulls/comments?sort=updated&direction=desc").json
    query = "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on Comment { lastEditedAt editor { login } } } }"
    ids = [it["node_id"] for it in (issue.json, pull, comment, review, line)]
    editors = [it["editor"] for it in fake.graphql("app", query, ids=ids)["data"]["nodes"]]
    assert editors == [None, {"login": "hopgate"}, {"login": "hopgate"}, None, None], editors

    for result in ("running", "canceled"):
        fake.control("job", repo="acme/secret", sha=head, name="ci", result=result)
    assert inbox.next("check_run", "completed")["check_run"]["pull_requests"][0]["number"] == 2
    fake.api(app, 201, f"POST {repo}/statuses/{head}", {"state": "failure", "description": "No."})
    for path in (
        *("", "/issues?state=all", "/issues/comments", "/issues/1/events", "/issues/2/timeline", "/branches"),
        *("/pulls?head=acme:bot", "/pulls/2", "/pulls/2/reviews", "/pulls/2/commits", "/contents/README.md"),
        *("/commits/bot/check-runs", "/commits/bot/check-suites", "/commits/bot/statuses", "/actions/runs"),
        *("/labels/a", "/activity", "/collaborators/carol/permission", "/contents/"),
    ):
        assert fake.api(app, 200, f"GET {repo}{path}").json, path
        fake.api("bob", 404, f"GET {repo}{path}")
    for path in ("/users/hopgate%5Bbot%5D", "/users/ACME", "/orgs/acme/teams/maintainers/members", "/meta"):
        assert fake.api(app, 200, f"GET {path}").json, path
    for path in ("/user/repos?affiliation=owner,collaborator", "/orgs/acme/repos", f"{REPO}/hooks"):
        assert fake.api("alice", 200, f"GET {path}").json, path
    assert fake.api(signed, 200, "GET /app/hook/config").json["url"] == inbox.url
    assert "issues" in fake.api(signed, 200, "GET /app").json["events"]

    fake.control("merge_queue", repo="acme/secret")
    fake.api(app, 405, f"PUT {repo}/pulls/2/merge")
    enqueue = "mutation($id: ID!) { enqueuePullRequest(input: {pullRequestId: $id}) { clientMutationId } }"
    assert ["errors" in fake.graphql("app", enqueue, id=pull["node_id"]) for _ in "12"] == [False, True]
    fake.api(app, 204, f"DELETE {repo}/git/refs/heads/bot")
    assert not inbox.next("pull_request", "closed")["pull_request"]["merged"]
    fake.api(app, 200, f"PATCH {repo}/issues/1", {"body": "Over.", "state": "closed"})
    fake.api(app, 204, f"DELETE {repo}/issues/comments/{comment['id']}")


def renames_redirect_and_limits_hold(fake: Fake, enterprise: bool) -> None:
    fake.api("alice", 201, "POST /orgs/acme/repos", {"name": "old"})
    fake.api("alice", 200, "PATCH /repos/acme/old", {"name": "new"})
    fake.api("alice", 307, "POST /repos/acme/old/issues", {"title": "T"})
    moved = fake.api("alice", 301, "GET /repos/acme/old").headers["Location"]
    assert "/repositories/" in moved and fake.send(200, "GET", moved).json["name"] == "new"

    fake.control("limit", account="claude", kind="primary", status=403, seconds=3600)
    assert fake.api("claude", 403, "GET /user").headers["X-RateLimit-Remaining"] == "0"
    began = time.monotonic()
    for _ in range(0 if enterprise else 80):
        fake.api("codex", 201, "POST /repos/acme/new/issues", {"title": "T"})
    # On a machine that stalls, the minute may be over.
    if not enterprise and time.monotonic() - began < 30:
        assert fake.api("codex", 403, "POST /repos/acme/new/issues", {"title": "T"}).headers["Retry-After"]
    fake.api("alice", 204, "DELETE /repos/acme/new")


def main() -> None:
    sys.dont_write_bytecode = True
    wrong_answers_are_found()
    for enterprise in (False, True):
        with start(*["--enterprise"] * enterprise) as fake:
            inbox = Inbox()
            fake.control("app_webhook", url=inbox.url, secret="s")
            hook = {"events": ["ping"], "config": {"url": inbox.url, "secret": "s", "content_type": "json"}}
            fake.api("alice", 201, f"POST {REPO}/hooks", hook)
            if enterprise:
                # Apart from github.localhost, `gh` does without TLS only if it is given a whole address.
                assert fake.gh("bob", "api", fake.api_url + REPO, "--jq", ".full_name") == "acme/demo"
            else:
                gh_works(fake)
            an_apps_tokens_are_narrow_and_expire(fake)
            a_manifest_makes_an_app(fake)
            an_issue_has_its_history(fake, inbox)
            a_forks_pull_request_is_reviewed_checked_and_merged(fake, inbox)
            an_app_works_on_a_private_repository(fake, inbox)
            renames_redirect_and_limits_hold(fake, enterprise)
            wrong_requests_are_listed(fake)


if __name__ == "__main__":
    main()
