"""GitHub's primary and secondary rate limits. Enterprise Server has none unless they are switched on."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field

from common.site import Limit
from common.web import Json
from github.call import Call, refusal
from github.hub import is_machine

HOURLY, POINTS_A_MINUTE, CREATIONS = 5000, 900, {60: 80, 3600: 500}


@dataclass
class Quota:
    reset: int = 0
    used: int = 0

    def view(self) -> Json:
        if time.time() >= self.reset:
            self.reset, self.used = int(time.time()) + 3600, 0
        return {
            "limit": HOURLY,
            "used": self.used,
            "remaining": max(HOURLY - self.used, 0),
            "reset": self.reset,
        }


@dataclass
class Usage:
    quotas: dict[str, Quota] = field(default_factory=lambda: defaultdict(Quota))
    points: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # By endpoint.
    # GitHub does not say which calls create content, so here every write does.
    creations: list[float] = field(default_factory=list)

    def exceeded(self, resource: str, endpoint: str, is_write: bool) -> Limit | None:
        now, quota, cost = time.time(), self.quotas[resource].view(), 5 if is_write else 1
        if quota["remaining"] == 0:
            return Limit("primary", 403, quota["reset"])
        self.points[endpoint] = points = [at for at in self.points[endpoint] if at > now - 60]
        if len(points) + cost > (2000 if resource == "graphql" else POINTS_A_MINUTE):
            return Limit("secondary", 403, now + 60)
        for span, most in CREATIONS.items():
            if is_write and sum(at > now - span for at in self.creations) >= most:
                return Limit("secondary", 403, now + 60)
        points += [now] * cost
        self.creations += [now] * is_write
        return None


def quota_headers(resource: str, quota: Json) -> dict[str, str]:
    return {f"X-RateLimit-{name.title()}": str(it) for name, it in (quota | {"resource": resource}).items()}


def admit(call: Call, usage: Usage, resource: str, endpoint: str, is_write: bool) -> None:
    hub, account = call.hub, call.account
    limit = hub.limit_on(call.request)
    is_counted = account and is_machine(account) and not hub.enterprise
    if account and is_counted and not limit and (over := usage.exceeded(resource, endpoint, is_write)):
        hub.limits[account.login] = over
        limit = hub.limit_on(call.request)
    if limit is None:
        return
    if limit.kind == "primary":
        spent = {"limit": HOURLY, "used": HOURLY, "remaining": 0, "reset": math.ceil(limit.until)}
        refused = refusal(limit.status, f"API rate limit exceeded for user ID {call.actor.id}.")
        headers = quota_headers(resource, spent)
    else:
        message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
        refused = refusal(limit.status, message)
        headers = {"Retry-After": str(math.ceil(limit.until - time.time()))}
    refused.response.headers = headers if limit.headers else {}
    raise refused
