"""The base of a fake: its records, and the controls under /_fake that need no knowledge of the forge.

GET  violations  what did not fit the maker's description, calls to missing routes, and crashes
GET  calls       every call, with its status, account and time
GET  notified    how often the gateway's accounts mentioned each name
GET  disobeyed   the calls that were made although a rate limit had been announced
POST limit       {account, kind, status, seconds, headers}: refuses an account's calls for a time
POST rotate      {account, at: "now" or "push"}: replaces an account's token
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from common.web import Json, Refusal, Request, Response

PEOPLE = ("alice", "bob", "carol")
MACHINES = ("gateway", "claude", "codex")
# Calls that were already on their way when a limit was announced.
GRACE_SECONDS = 0.5


@dataclass
class Limit:
    kind: str
    status: int
    until: float
    headers: bool = True
    announced: float | None = None


class Site:
    """A fake implements `handle`. A method `control_NAME(body)` answers /_fake/NAME."""

    def __init__(self) -> None:
        self.url = ""
        # Held during `handle` and the controls.
        self.lock = threading.RLock()
        self.violations: list[str] = []
        self.calls: list[Json] = []
        self.notified: Counter[str] = Counter()
        self.disobeyed: list[str] = []
        self.limits: dict[str, Limit] = {}
        self.tokens: dict[str, str] = {}
        self.before_next_push: list[Callable[[], None]] = []

    def greeting(self) -> Json:
        return {"url": self.url}

    def handle(self, request: Request) -> Response:
        raise NotImplementedError

    def new_token(self, account: str) -> str:
        raise NotImplementedError

    def violation(self, where: object, what: str) -> None:
        self.violations.append(f"{where}: {what}")

    def limit_on(self, request: Request) -> Limit | None:
        """The limit for which this call must be refused, if any."""
        limit, now = self.limits.get(request.account or ""), time.time()
        if limit is None or now >= limit.until:
            return None
        if limit.announced is None:
            limit.announced = now
        elif now > limit.announced + GRACE_SECONDS:
            self.disobeyed.append(f"{request.account}: {request}")
        return limit

    def at(self, moment: str, action: Callable[[], None]) -> None:
        """Acts "now", or at the next "push", between its two requests."""
        if moment == "push":
            self.before_next_push.append(action)
        else:
            action()

    def push_begins(self) -> None:
        """To be called before the login of a POST to git-receive-pack is checked."""
        while self.before_next_push:
            self.before_next_push.pop()()

    def control(self, request: Request) -> Response:
        method = getattr(self, "control_" + request.path.removeprefix("/_fake/"), None)
        if method is None:
            raise Refusal(404, {"message": "no such control"})
        answer = method(request.json)
        return Response(200, {} if answer is None else answer)

    def control_violations(self, _: Json) -> Json:
        return self.violations

    def control_calls(self, _: Json) -> Json:
        return self.calls

    def control_notified(self, _: Json) -> Json:
        return self.notified

    def control_disobeyed(self, _: Json) -> Json:
        return self.disobeyed

    def control_limit(self, body: Json) -> None:
        self.limits[body["account"]] = Limit(
            body.get("kind", "secondary"),
            body.get("status", 429),
            time.time() + body["seconds"],
            body.get("headers", True),
        )

    def control_rotate(self, body: Json) -> Json:
        token = self.new_token(body["account"])
        # The new token works at once, and the old one until the moment comes.
        old = [known for known, account in self.tokens.items() if account == body["account"]]
        self.tokens[token] = body["account"]

        def revoke() -> None:
            for known in old:
                self.tokens.pop(known, None)

        self.at(body.get("at", "now"), revoke)
        return {"token": token}
