"""The doors of the fake GitLab: logins, rate limits, the REST API, GraphQL and git."""

import math
import os
import secrets
import time
from email.utils import formatdate
from pathlib import Path

from common.git import GIT_PATH, basic_login, is_push
from common.web import Json, Refusal, Request, Response
from gitlab import api, merges
from gitlab.call import Call, refusal, routes
from gitlab.described import Described
from gitlab.model import DEVELOPER, Lab, User

TEXT = {"Content-Type": "text/plain; charset=utf-8"}


class GitLab(Lab):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.tokens = {self.new_token(name): name for name in self.users}
        file = os.environ.get("HOPGATE_TEST_GITLAB_OPENAPI")
        self.described = Described(Path(file)) if file else None

    def new_token(self, account: str) -> str:
        """A routable token: its payload, a version, the payload's length and a checksum."""
        return f"glpat-{secrets.token_urlsafe(27)}.01.10{secrets.token_hex(4)[:7]}"

    def greeting(self) -> Json:
        tokens = {account: token for token, account in self.tokens.items()}
        return {"url": self.url, "api_url": f"{self.url}/api/v4", "tokens": tokens}

    def control_job(self, body: Json) -> Json:
        self.origin = self.url
        return api.ci.run_job(self, body)

    def control_token(self, body: Json) -> None:
        """{account, scopes, expires_at}: what GitLab tells about that account's token."""
        self.users[body.pop("account")].token_facts = body

    def handle(self, request: Request) -> Response:
        self.origin = request.origin
        if request.path.startswith("/api/"):
            viewer = self.log_in(request)
            self.throttle(request)
            if (request.method, request.path) != ("POST", "/api/graphql"):
                return self.rest(request, viewer)
            # Imported late, since it is slow to load.
            from gitlab import graph

            return graph.answer(self, request, viewer)
        if found := GIT_PATH.fullmatch(request.path):
            return self.git(request, found[1])
        raise self.missing(request)

    def missing(self, request: Request) -> Refusal:
        self.violation(request, "the fake has no such route")
        return Refusal(404, {"error": "404 Not Found"})

    def log_in(self, request: Request) -> User | None:
        """GitLab does not look at any other scheme of `Authorization`."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = request.headers.get("private-token") or request.query.get("private_token")
        token = token or (bearer if scheme.lower() == "bearer" else None)
        if token is None:
            return None
        if token not in self.tokens:
            raise refusal(401)
        request.account = self.tokens[token]
        return self.users[request.account]

    def throttle(self, request: Request) -> None:
        """Always with 429. The limits of single routes come without headers."""
        limit = self.limit_on(request)
        if limit is None:
            return
        if not limit.headers:
            raise refusal(429, {"error": "This endpoint has been requested too many times. Try again later."})
        headers = {
            "RateLimit-Name": "throttle_authenticated_api",
            "RateLimit-Limit": "2000",
            "RateLimit-Observed": "2001",
            "RateLimit-Remaining": "0",
            "RateLimit-Reset": str(math.ceil(limit.until)),
            "RateLimit-ResetTime": formatdate(math.ceil(limit.until), usegmt=True),
            "Retry-After": str(math.ceil(limit.until - time.time())),
        }
        raise Refusal(429, b"Retry later\n", TEXT | headers)

    def rest(self, request: Request, viewer: User | None) -> Response:
        method = "GET" if request.method == "HEAD" else request.method
        found = request.path.startswith("/api/v4/") and routes.find(
            method, request.path.removeprefix("/api/v4")
        )
        # A client may try other forges' roots, to learn which kind this is.
        if not request.path.startswith("/api/v4/"):
            raise Refusal(404, {"error": "404 Not Found"})
        if not found:
            raise self.missing(request)
        route, path = found
        if viewer is None and (method != "GET" or route.options.get("login")):
            raise refusal(401)
        call = Call(self, request, viewer, path, route.options.get("takes", ""))
        sent = dict(call.params)
        response = route.handler(call)
        if not isinstance(response, Response):
            response = Response(204 if response is None else 201 if method == "POST" else 200, response)
        for fault in self.described.faults(method, route.template, sent, response) if self.described else []:
            self.violation(request, fault)
        return response

    def git(self, request: Request, path: str) -> Response:
        """Any name will do, with a token as the password. An old path still works."""
        if request.path.endswith("/git-receive-pack"):
            self.push_begins()
        login, project = basic_login(request), self.project(path)
        request.account = self.tokens.get(login[1]) if login and login[0] else None
        user = self.users.get(request.account or "")
        if user is None and (login or is_push(request) or not project or not project.is_visible(None)):
            raise Refusal(
                401, b"HTTP Basic: Access denied.", TEXT | {"WWW-Authenticate": 'Basic realm="GitLab"'}
            )
        if not project or not project.is_visible(user):
            text = b"The project you were looking for could not be found."
            raise Refusal(404, text, dict(TEXT))
        if is_push(request) and (project.level(user) < DEVELOPER or project.settings["archived"]):
            raise Refusal(403, b"You are not allowed to push code to this project.", dict(TEXT))
        protected = (
            "" if project.may_push(user, project.default_branch) else f"refs/heads/{project.default_branch}"
        )
        response, moved = project.git.serve(request, {"PROTECTED_REF": protected})
        for ref, old, new in moved:
            assert user
            merges.pushed(self, project, user, ref, old, new)
        return response
