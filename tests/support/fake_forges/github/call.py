"""One call to the API, as a handler sees it, and GitHub's refusals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import urlencode

from common.web import Json, Refusal, Request, Router
from github.hub import Hub
from github.model import ROLES, Account, App, Grant, Issue, Pull, Repo

T = TypeVar("T")
REPO = "/repos/{owner}/{repo}"
MAX_BODY = 65536

# A route's options:
#   status   of its usual answer, if not 200
#   login    "app" for an App's JWT, "none" if a write needs no token
#   role     that a person needs on the repository, if more than "read"
#   needs    the permissions of which an installation token needs one
routes = Router()


def refusal(status: int, message: str, **more: Json) -> Refusal:
    body = {"message": message, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
    return Refusal(status, body | more)


def invalid(resource: str, field: str, code: str = "custom", message: str = "") -> Refusal:
    error = {"resource": resource, "field": field, "code": code} | ({"message": message} if message else {})
    return refusal(422, "Validation Failed", errors=[error])


def found(thing: T | None) -> T:
    if thing is None:
        raise refusal(404, "Not Found")
    return thing


def checked_body(resource: str, body: str | None, required: bool = False) -> str:
    if len(body or "") > MAX_BODY:
        raise invalid(resource, "body", message=f"Body is too long (maximum is {MAX_BODY} characters)")
    if required and not (body or "").strip():
        raise invalid(resource, "body", message="Body cannot be blank")
    return body or ""


@dataclass
class Call:
    hub: Hub
    request: Request
    account: Account | None = None
    grant: Grant | None = None
    app: App | None = None  # Only if it signed the call itself.
    target: Repo | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    body: Json = None
    headers: dict[str, str] = field(default_factory=dict)  # Of the answer.

    @property
    def actor(self) -> Account:
        if self.account is None:
            raise refusal(401, "Requires authentication")
        return self.account

    @property
    def repo(self) -> Repo:
        return found(self.target)

    @property
    def query(self) -> dict[str, str]:
        return self.request.query

    def number(self, name: str) -> int:
        return int(self.arguments[name]) if self.arguments[name].isdecimal() else 0

    def accepts(self, media: str) -> bool:
        return f".{media}" in self.request.headers.get("accept", "")

    def can_see(self, repo: Repo) -> bool:
        return repo.role_of(self.account) != "none" or bool(self.grant and self.grant.covers(repo))

    def has_role(self, role: str) -> bool:
        """An installation token has no role. It is judged by `require` alone."""
        return bool(self.grant) or ROLES.index(self.repo.role_of(self.account)) >= ROLES.index(role)

    def require(self, needs: str, level: str, role: str = "read") -> None:
        repo, grant = self.repo, self.grant
        if level == role == "read" and not repo.settings["private"]:
            return
        if grant and not (grant.covers(repo) and any(grant.allows(it, level) for it in needs.split())):
            self.headers["X-Accepted-GitHub-Permissions"] = "; ".join(f"{it}={level}" for it in needs.split())
            raise refusal(403, "Resource not accessible by integration")
        if not self.has_role(role):
            raise refusal(403, f"Must have {'push' if role == 'write' else role} access to repository.")

    def issue(self) -> Issue:
        number = self.number("issue_number")
        if number in self.repo.deleted_issues:
            raise refusal(410, "This issue was deleted")
        return found(self.repo.issues.get(number))

    def pull(self) -> tuple[Issue, Pull]:
        issue = found(self.repo.issues.get(self.number("pull_number")))
        return issue, found(issue.pull)

    def page(self, items: Sequence[T], view: Callable[[T], Json]) -> list[Json]:
        size = min(max(int(self.query.get("per_page", 30)), 1), 100)
        page, last = max(int(self.query.get("page", 1)), 1), max(-(-len(items) // size), 1)
        url = self.request.origin + self.request.path
        if self.target:
            # GitHub's links name a repository by its id.
            name = f"/repos/{self.arguments['owner']}/{self.arguments['repo']}/"
            url = url.replace(name, f"/repositories/{self.repo.id}/", 1)
        links = {"prev": page - 1, "first": 1} if page > 1 else {}
        links |= {"next": page + 1, "last": last} if page < last else {}
        if links:
            self.headers["Link"] = ", ".join(
                f'<{url}?{urlencode(self.query | {"page": to})}>; rel="{rel}"' for rel, to in links.items()
            )
        return [view(item) for item in items[(page - 1) * size : page * size]]

    def counted(self, name: str, items: Sequence[T], view: Callable[[T], Json]) -> Json:
        return {"total_count": len(items), name: self.page(items, view)}
