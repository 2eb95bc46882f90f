"""Takes each request to the API, to git or to a page, and holds the API's traffic against the description.

Its controls, beside those of common/site.py:
POST job          {repo, sha, name, result, log, rerun}: a job of Actions
POST expire       {at: "now" or "push"}: ends the installation tokens that were issued so far
POST merge_queue  {repo}: its pull requests can only be queued from now on, but by an admin
POST rule         {repo, state}: a rule keeps its pull requests "blocked" or "behind", but not for an admin
POST hide         {repo, number}: hides that issue's comments, which moves their time and is no edit
POST app_webhook  {url, secret}: where the App's deliveries go
POST app_settings {permissions, events, installed}: what the App's owner changes on its pages
POST token        {account, scopes, expires_at}: what GitHub tells about that account's token
"""

import hashlib
import json
import re
import time
from collections import defaultdict
from pathlib import Path

from common.git import GIT_PATH, basic_login, is_push
from common.web import Json, Refusal, Request, Response, Route
from github import apps, checks, limits, pushes, reviews  # noqa: F401 (each adds its routes)
from github.call import Call, found, refusal, routes
from github.hub import Hub
from github.model import stamp

# The name under which `gh` speaks plain HTTP. It reaches us as its proxy.
GH_HOST = "github.localhost"
API_VERSIONS = ("2022-11-28", "2026-03-10")


def with_reason(report: bytes) -> bytes:
    """GitHub gives its reason as the ref's status, where a hook's words would come as a message beside it."""
    said, ref = re.search(rb"refusing to allow[^\n]*", report), re.search(rb"ng (\S+) hook declined", report)
    if not said or not ref:
        return report

    def packet(data: bytes) -> bytes:
        return b"%04x%s" % (len(data) + 4, data)

    return (
        packet(b"\1" + packet(b"unpack ok\n") + packet(b"ng %s %s\n" % (ref[1], said[0])) + b"0000") + b"0000"
    )


class GitHub(Hub):
    def __init__(self, folder: Path, enterprise: bool) -> None:
        super().__init__(folder, enterprise)
        self.usage: dict[str | None, limits.Usage] = defaultdict(limits.Usage)
        self.token_facts: dict[str | None, Json] = {}

    def greeting(self) -> Json:
        return {
            "url": self.url,
            "api_url": self.url + self.prefix,
            "tokens": {login: token for token, login in self.tokens.items()},
            "app": {"id": self.app.id, "private_key": self.app.private_key, "login": self.app.bot.login},
        }

    def control_job(self, body: Json) -> Json:
        return checks.run_job(self, body)

    def control_expire(self, body: Json) -> None:
        self.at(body.get("at", "now"), self.grants.clear)

    def control_merge_queue(self, body: Json) -> None:
        found(self.repo_named(body["repo"])).merge_queue = []

    def control_rule(self, body: Json) -> None:
        found(self.repo_named(body["repo"])).unmet_rule = body["state"]

    def control_hide(self, body: Json) -> None:
        for comment in found(self.repo_named(body["repo"])).issues[body["number"]].comments:
            comment.updated_at = stamp()

    def control_app_webhook(self, body: Json) -> None:
        self.app.hook.config |= body

    def control_app_settings(self, body: Json) -> None:
        self.app.permissions = body.get("permissions", self.app.permissions)
        self.app.hook.events = body.get("events", self.app.hook.events)
        if not body.get("installed", True):
            self.installations = [it for it in self.installations if it.app is not self.app]

    def control_token(self, body: Json) -> None:
        self.token_facts[body["account"]] = body

    def handle(self, request: Request) -> Response:
        is_api_host = request.headers.get("host") == f"api.{GH_HOST}"
        prefix = "" if is_api_host else self.prefix
        self.web, self.api = f"http://{GH_HOST}" if is_api_host else request.origin, request.origin + prefix
        if request.path == ("/graphql" if is_api_host else "/api/graphql"):
            return self.api_call(request, None)
        # A client may try other forges' roots, to learn which kind this is.
        if re.match(r"/api/(v\d|forgejo)/", request.path) and not (
            self.enterprise and request.path.startswith("/api/v3/")
        ):
            raise refusal(404, "Not Found")
        if request.path.startswith(prefix + "/"):
            return self.api_call(request, request.path.removeprefix(prefix))
        if git := GIT_PATH.fullmatch(request.path):
            return self.git(request, git[1])
        if request.path.startswith("/_blobs/"):
            return checks.download_log(self, request)
        if page := apps.pages.find(request.method, request.path):
            response: Response = page[0].handler(self, request, **page[1])
            return response
        self.violation(request, "the fake has no such page")
        raise refusal(404, "Not Found")

    def log_in(self, call: Call, token: str) -> bool:
        grant = self.grants.get(token)
        if grant and time.time() < grant.expires:
            call.grant, call.account = grant, grant.installation.app.bot
        else:
            call.account = self.accounts.get(self.tokens.get(token, ""))
        call.request.account = call.account.login if call.account else None
        return call.account is not None

    def git(self, request: Request, name: str) -> Response:
        call, login = Call(self, request, target=self.repo_named(name)), basic_login(request)
        if request.method == "POST" and is_push(request):
            self.push_begins()
        challenge = {"WWW-Authenticate": 'Basic realm="GitHub"', "Content-Type": "text/plain"}
        if login and not any(self.log_in(call, token) for token in reversed(login)):
            return Response(401, b"Invalid username or token.", challenge)
        is_visible = call.target is not None and call.can_see(call.target)
        if not login and (is_push(request) or not is_visible):
            return Response(401, b"No anonymous access.", challenge)
        if not is_visible:
            return Response(404, b"Repository not found.", {"Content-Type": "text/plain"})
        try:
            level = "write" if is_push(request) else "read"
            call.require("contents", level, level)
            if is_push(request) and call.repo.settings["archived"]:
                raise refusal(403, "archived")
        except Refusal:
            text = f"Permission to {name}.git denied to {request.account}."
            return Response(403, text.encode(), {"Content-Type": "text/plain"})
        is_guarded = call.grant and not call.grant.allows("workflows", "write")
        response, moved = call.repo.git.serve(request, {"NO_WORKFLOWS": "1" if is_guarded else ""})
        if is_guarded and is_push(request):
            response.body = with_reason(response.body)
        for ref, old, new in moved:
            pushes.moved(self, call.repo, call.actor, ref, old, new)
        return response

    def api_call(self, request: Request, path: str | None) -> Response:
        """`path` is below the API's root, or None for GraphQL."""
        call, resource = Call(self, request), "core" if path else "graphql"
        try:
            if "user-agent" not in request.headers:
                self.violation(request, "there is no User-Agent")
                raise refusal(403, "Please make sure your request has a User-Agent header")
            if request.headers.get("x-github-api-version", API_VERSIONS[0]) not in API_VERSIONS:
                raise refusal(400, "The version in X-GitHub-Api-Version is not supported")
            response = self.rest_call(call, path) if path else self.graphql_call(call)
        except Refusal as refused:
            response = refused.response
        response.headers = call.headers | response.headers
        facts = self.token_facts.get(request.account, {})
        if "scopes" in facts:
            response.headers["X-OAuth-Scopes"] = ", ".join(facts["scopes"])
        if "expires_at" in facts:
            response.headers["GitHub-Authentication-Token-Expiration"] = f"{facts['expires_at']} 00:00:00 UTC"
        if request.method == "GET" and response.status == 200:
            content = (
                response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            )
            # A tag is good only with the token that got it.
            tag = hashlib.sha256(request.headers.get("authorization", "").encode() + content).hexdigest()
            response.headers["ETag"] = f'W/"{tag}"'
            if tag in request.headers.get("if-none-match", ""):
                response = Response(304, None, {"ETag": f'"{tag}"'})
        if self.enterprise:
            response.headers["X-GitHub-Enterprise-Version"] = "3.19.0"
        else:
            quota = self.usage[request.account].quotas[resource]
            quota.view()
            quota.used += response.status != 304 and path != "/rate_limit"
            response.headers = limits.quota_headers(resource, quota.view()) | response.headers
        return response

    def authenticate(self, call: Call, login: str | None = None) -> None:
        scheme, _, token = call.request.headers.get("authorization", "").partition(" ")
        if login == "app":
            call.app = apps.signer(self, token if scheme.lower() == "bearer" else "")
        elif scheme and not self.log_in(call, (basic_login(call.request) or ("", token))[1]):
            raise refusal(401, "Bad credentials")
        elif not scheme and call.request.method != "GET" and login != "none":
            raise refusal(401, "Requires authentication")

    def graphql_call(self, call: Call) -> Response:
        # Slow to import, and most tests do without it.
        from github.graph import execute

        self.authenticate(call)
        is_write = call.request.json.get("query", "").lstrip().startswith("mutation")
        limits.admit(call, self.usage[call.actor.login], "graphql", "graphql", is_write)
        return Response(200, execute(call))

    def rest_call(self, call: Call, path: str) -> Response:
        request, description = call.request, self.rest.description
        if by_id := re.fullmatch(r"/repositories/(\d+)(/.*)?", path):
            path = f"/repos/{found(self.repos.get(int(by_id[1]))).full_name}{by_id[2] or ''}"
        if not (match := routes.find(request.method, path)):
            self.violation(request, "the fake has no such route")
            raise refusal(404, "Not Found")
        route, call.arguments = match
        faults = description.check_request(route.described_as, call.arguments, request)
        for fault in faults:
            self.violation(request, fault)
        self.authenticate(call, route.options.get("login"))
        if path != "/rate_limit":
            endpoint = f"{route.method} {route.template}"
            limits.admit(call, self.usage[request.account], "core", endpoint, route.method != "GET")
        if fatal := [fault for fault in faults if not fault.startswith("unknown")]:
            raise refusal(422, "Invalid request.\n\n" + "\n".join(fatal))

        call.body = request.json
        try:
            if "repo" in call.arguments:
                self.open_repo(call, route, path)
            answer = route.handler(call)
        except Refusal as refused:
            answer = refused.response
        response = (
            answer if isinstance(answer, Response) else Response(route.options.get("status", 200), answer)
        )
        schema = description.answer_schema(route.method, route.described_as, response.status)
        if schema and response.status < 300:
            response.body = self.rest.fit(schema, response.body)
        # GitHub's 422s come in two shapes, whichever of them a route's description names.
        if response.status != 422:
            for fault in description.check_response(route.method, route.described_as, response):
                self.violation(request, fault)
        return response

    def open_repo(self, call: Call, route: Route, path: str) -> None:
        name, is_read = "{owner}/{repo}".format_map(call.arguments), route.method == "GET"
        repo = self.repo_named(name)
        call.target = repo = found(repo if repo and (call.app or call.can_see(repo)) else None)
        if repo.full_name.lower() != name.lower():
            rest = "/".join(["", *path.split("/")[4:]])
            url = f"{self.api}/repositories/{repo.id}{rest}?{call.request.query_string}".removesuffix("?")
            moved = refusal(301 if is_read else 307, "Moved Permanently", url=url)
            moved.response.headers["Location"] = url
            raise moved
        needs = route.options.get("needs", "metadata")
        if not call.app:  # With its JWT an App asks only where it is installed.
            call.require(needs, "read" if is_read else "write", route.options.get("role", "read"))
        if repo.settings["archived"] and not is_read and needs != "administration":
            raise refusal(403, "Repository was archived so is read-only.")


@routes("GET /rate_limit")
def get_rate_limit(call: Call) -> Json:
    assert isinstance(call.hub, GitHub)
    if call.hub.enterprise:
        raise refusal(404, "Rate limiting is not enabled.")
    quotas = call.hub.usage[call.request.account].quotas
    resources = {name: quotas[name].view() for name in ("core", "graphql", "search")}
    return {"resources": resources, "rate": resources["core"]}
