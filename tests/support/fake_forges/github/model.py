"""What GitHub stores."""

import itertools
import secrets
import string
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from common.git import Git, Person
from common.web import Json

ROLES = ("none", "read", "triage", "write", "maintain", "admin")


def stamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def random_text(length: int) -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(length))


@dataclass(eq=False)
class Account:
    id: int
    login: str
    type: str = "User"
    members: dict[str, str] = field(default_factory=dict)  # An organisation's, with their role on its code.
    teams: dict[str, list[str]] = field(default_factory=dict)

    @property
    def person(self) -> Person:
        return self.login, f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass(eq=False)
class Hook:
    id: int
    config: Json
    events: list[str]
    active: bool = True
    # The event and the answer's status, newest first.
    deliveries: list[tuple[str, int]] = field(default_factory=list)


@dataclass(eq=False)
class App:
    id: int
    name: str
    slug: str
    owner: Account
    bot: Account
    permissions: dict[str, str]
    hook: Hook
    private_key: str = ""
    public_key: bytes = b""
    setup_url: str | None = None
    client_id: str = field(default_factory=lambda: "Iv23li" + random_text(14))


@dataclass(eq=False)
class Installation:
    id: int
    app: App
    account: Account


@dataclass(eq=False)
class Grant:
    """What an installation token may do."""

    installation: Installation
    permissions: dict[str, str]
    repositories: list["Repo"] | None
    expires: float

    def covers(self, repo: "Repo") -> bool:
        is_chosen = self.repositories is None or repo in self.repositories
        return repo.owner is self.installation.account and is_chosen

    def allows(self, permission: str, level: str) -> bool:
        return self.permissions.get(permission) in (level, "write")


@dataclass(eq=False, kw_only=True)
class Text:
    """Anything with an author and a body."""

    id: int
    user: Account
    body: str
    created_at: str = field(default_factory=stamp)
    updated_at: str = field(default_factory=stamp)
    edits: list[tuple[Account, str, str]] = field(default_factory=list)  # Who, when, and the new body.
    reactions: list[tuple[int, Account, str]] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Comment(Text):
    issue: "Issue"


@dataclass(eq=False, kw_only=True)
class Review(Text):
    issue: "Issue"
    state: str
    commit: str


@dataclass(eq=False, kw_only=True)
class LineComment(Text):
    issue: "Issue"
    review: Review
    place: Json  # The path, line, side, position and hunk, by their names in the API.
    reply_to: int | None = None


@dataclass(eq=False)
class Event:
    id: int
    name: str
    actor: Account
    details: Json
    created_at: str = field(default_factory=stamp)


@dataclass(eq=False)
class Pull:
    id: int
    source: "Repo"
    head: str
    head_sha: str
    base: str
    base_sha: str
    draft: bool
    reviewers: list[Account] = field(default_factory=list)
    merged_by: Account | None = None
    merge_commit: str | None = None
    # Found out only when somebody asks, and forgotten when either branch moves.
    mergeable: bool | None = None
    changes: list[Json] | None = None
    commits: list[tuple[str, str]] | None = None


@dataclass(eq=False, kw_only=True)
class Issue(Text):
    repo: "Repo"
    number: int
    title: str
    pull: Pull | None = None
    state_reason: str | None = None
    closed_at: str | None = None
    closed_by: Account | None = None
    labels: list[Json] = field(default_factory=list)
    assignees: list[Account] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    lines: list[LineComment] = field(default_factory=list)
    history: list[Event | Comment | Review] = field(default_factory=list)

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "open"


@dataclass(eq=False)
class Run:
    """A run of a workflow, which is also a check suite."""

    id: int
    suite_id: int
    workflow_id: int
    name: str
    sha: str
    jobs: list["Job"] = field(default_factory=list)  # One for each attempt.
    created_at: str = field(default_factory=stamp)


@dataclass(eq=False)
class Job:
    """A job, which is also a check run with the same id."""

    id: int
    run: Run
    log: str = ""
    conclusion: str | None = None
    started_at: str = field(default_factory=stamp)
    completed_at: str | None = None


@dataclass(eq=False)
class Repo:
    id: int
    owner: Account
    name: str
    git: Git
    settings: Json
    parent: "Repo | None" = None
    created_at: str = field(default_factory=stamp)
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    collaborators: dict[str, str] = field(default_factory=dict)
    issues: dict[int, Issue] = field(default_factory=dict)
    deleted_issues: set[int] = field(default_factory=set)
    labels: dict[str, Json] = field(default_factory=dict)  # By their names in lower case.
    hooks: list[Hook] = field(default_factory=list)
    statuses: list[Json] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    activity: list[Json] = field(default_factory=list)
    merge_queue: list[Issue] | None = None  # If it has one. Nothing ever leaves it.
    unmet_rule: str | None = None  # The `mergeable_state` that a branch rule gives each pull request.

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def default_branch(self) -> str:
        return str(self.settings["default_branch"])

    def role_of(self, account: Account | None) -> str:
        roles = ["none" if self.settings["private"] else "read"]
        if account is self.owner:
            return "admin"
        if account:
            roles += [group.get(account.login, "none") for group in (self.owner.members, self.collaborators)]
        return max(roles, key=ROLES.index)

    def pulls(self) -> list[tuple[Issue, Pull]]:
        return [(issue, issue.pull) for issue in self.issues.values() if issue.pull]
