"""The proxy in front of Gitea, and the relay for the webhooks of hooks that were made through it."""

import hmac
import json
import secrets
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from common.site import Site
from common.web import Json, Refusal, Request, Response
from common.webhooks import Sender
from forgejo.described import Described, without_unset

API = "/api/v1"
# They belong to one connection, or our own server sets them.
NOT_PASSED_ON = {
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "date",
    "server",
}
# Gitea got these after the two parted. Forgejo ignores them in a hook's `events`, and never sends them.
GITEAS_EVENTS = ("status", "workflow_job", "workflow_run")
# The parts of a delivery that the description defines.
PARTS = {
    "repository": "Repository",
    "sender": "User",
    "pusher": "User",
    "issue": "Issue",
    "pull_request": "PullRequest",
    "comment": "Comment",
}


class Forgejo(Site):
    def __init__(self, gitea: str) -> None:
        super().__init__()
        self.gitea = gitea
        self.described = Described()
        self.sender = Sender(self)
        # Each hook's own `config`, by the address that Gitea was given in its place.
        self.relays: dict[str, Json] = {}

    def handle(self, request: Request) -> Response:
        if self.url + request.path in self.relays:
            return self.relay(request, self.relays[self.url + request.path])
        if request.path == "/api/forgejo/v1/version":
            return Response(200, {"version": self.described.version})
        if not request.path.startswith(f"{API}/"):
            return self.forward(request)
        method = "GET" if request.method == "HEAD" else request.method
        found = self.described.find(method, request.path.removeprefix(API))
        if found is None:
            self.violation(request, "Forgejo has no such route")
            raise Refusal(404, b"404 page not found\n")
        template, arguments = found
        faults = self.described.check_request(template, arguments, replace(request, method=method))
        if template.endswith(("/hooks", "/hooks/{id}")) and method in ("POST", "PATCH"):
            request = replace(request, body=json.dumps(self.divert(request.json)).encode())

        response = self.forward(request)
        if response.status < 300:
            schema = self.described.answer_schema(method, template, response.status)
            if schema and response.body and "json" in response.headers.get("Content-Type", ""):
                body = self.described.reshape(schema, json.loads(response.body))
                response.body = self.readdress(body, request.origin) if body is not None else b"null"
            if template == "/version":
                response.body = {"version": self.described.version}
            faults += self.described.check_response(
                method, template, Response(response.status, without_unset(response.body))
            )
        for fault in faults:
            self.violation(request, fault)
        return response

    def forward(self, request: Request) -> Response:
        target = request.path + (f"?{request.query_string}" if request.query_string else "")
        sent = {name: value for name, value in request.headers.items() if name not in NOT_PASSED_ON}
        connection = HTTPConnection(urlsplit(self.gitea).netloc)
        # Other calls and deliveries go on meanwhile.
        self.lock.release()
        try:
            connection.request(request.method, target, request.body or None, sent)
            answer = connection.getresponse()
            body = answer.read()
        except (OSError, HTTPException):
            raise Refusal(502) from None
        finally:
            connection.close()
            self.lock.acquire()
        headers = {
            name: value.replace(self.gitea, request.origin)
            for name, value in answer.getheaders()
            if name.lower() not in NOT_PASSED_ON
        }
        return Response(answer.status, body, headers)

    def readdress(self, value: Json, origin: str, key: str = "") -> Json:
        """Puts our address into the fields that hold Gitea's, and leaves people's texts alone."""
        if isinstance(value, dict):
            return {name: self.readdress(each, origin, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self.readdress(each, origin, key) for each in value]
        if not isinstance(value, str) or not key.endswith("url"):
            return value
        if value in self.relays:
            return self.relays[value]["url"]
        return origin + value.removeprefix(self.gitea) if value.startswith(f"{self.gitea}/") else value

    def divert(self, hook: Json) -> Json:
        """The hook that Gitea is asked for in place of this one."""
        if hook.get("type") == "forgejo":
            hook["type"] = "gitea"
        if hook.get("events"):
            hook["events"] = [event for event in hook["events"] if event not in GITEAS_EVENTS]
        if "url" in hook.get("config", {}):
            relay = f"{self.url}/_relay/{secrets.token_hex(8)}"
            self.relays[relay] = hook["config"]
            hook["config"] = hook["config"] | {"url": relay, "content_type": "json"}
        return hook

    def relay(self, request: Request, config: Json) -> Response:
        """The headers are those of Forgejo's services/webhook/shared/payloader.go."""
        payload = request.json
        for key in PARTS.keys() & payload.keys():
            schema = {"$ref": f"#/definitions/{PARTS[key]}"}
            payload[key] = self.described.reshape(schema, payload[key])
            for fault in self.described.faults(schema, without_unset(payload[key] or {})):
                self.violation(f"webhook {request.headers['x-gitea-event-type']}", f"/{key}{fault}")
        body, secret = (
            json.dumps(self.readdress(payload, self.url)).encode(),
            config.get("secret", "").encode(),
        )
        sha1, sha256 = (
            hmac.new(secret, body, name).hexdigest() if secret else "" for name in ("sha1", "sha256")
        )
        headers = {
            "Content-Type": "application/json",
            "X-Hub-Signature": f"sha1={sha1}",
            "X-Hub-Signature-256": f"sha256={sha256}",
            **{f"X-{maker}-Signature": sha256 for maker in ("Forgejo", "Gitea", "Gogs")},
            **{
                f"X-{maker}-{name}": request.headers[f"x-gitea-{name.lower()}"]
                for maker in ("Forgejo", "Gitea", "Gogs", "GitHub")
                for name in ("Delivery", "Event", "Event-Type")
            },
        }
        self.sender.send(config["url"], headers, body)
        return Response(204)
