"""What GitLab stores, and who may see it."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path

from common.git import Git, Person
from common.site import MACHINES, PEOPLE, Site
from common.web import Json
from common.webhooks import Sender

VERSION = "19.2.0"
GUEST, REPORTER, DEVELOPER, MAINTAINER, OWNER = 10, 20, 30, 40, 50
DRAFT = re.compile(r"\s*(\[draft\]|\(draft\)|draft:)\s*", re.IGNORECASE)
# One series for everything, far from the numbers of issues, so that no id works in another's place.
next_id = itertools.count(1001).__next__


def now() -> datetime:
    return datetime.now(timezone.utc)


@dataclass(eq=False, kw_only=True)
class Record:
    id: int = field(default_factory=next_id)
    created_at: datetime = field(default_factory=now)


@dataclass(eq=False)
class User(Record):
    username: str
    # A service account has a name of its own, and belongs to a top-level group.
    service_name: str | None = None
    service_group: Namespace | None = None
    # What is not as usual about its token: `scopes`, `expires_at`.
    token_facts: Json = field(default_factory=dict)

    @property
    def person(self) -> Person:
        return self.username.title(), f"{self.username}@example.com"


@dataclass(eq=False)
class Namespace(Record):
    """A group, or the space of one user."""

    path: str
    parent: Namespace | None = None
    user: User | None = None
    members: dict[User, int] = field(default_factory=dict)

    @property
    def full_path(self) -> str:
        return f"{self.parent.full_path}/{self.path}" if self.parent else self.path

    def all_members(self) -> dict[User, int]:
        return highest(self.parent.all_members() if self.parent else {}, self.members)


def highest(inherited: dict[User, int], direct: dict[User, int]) -> dict[User, int]:
    return {user: max(inherited.get(user, 0), direct.get(user, 0)) for user in inherited | direct}


@dataclass(eq=False)
class Label(Record):
    name: str
    color: str = "#6699cc"
    description: str | None = None


@dataclass(eq=False)
class Award(Record):
    name: str
    user: User


@dataclass(eq=False)
class Note(Record):
    author: User
    body: str
    discussion: str
    type: str | None = None
    system: bool = False
    internal: bool = False
    position: Json = None
    edited_at: datetime | None = None
    edited_by: User | None = None
    awards: list[Award] = field(default_factory=list)
    awarded_at: datetime | None = None

    @property
    def updated_at(self) -> datetime:
        """An emoji moves it too, so it does not prove an edit."""
        return max(at for at in (self.created_at, self.edited_at, self.awarded_at) if at)


@dataclass(eq=False)
class Event(Record):
    """A change of state, or with `label` one of labels."""

    user: User
    what: str
    label: Label | None = None
    # What closed an issue: the id of a commit, or a merge request.
    source: str | MergeRequest | None = None


@dataclass(eq=False)
class Item(Record):
    """An issue, or what a merge request has in common with one."""

    project: Project
    iid: int
    author: User
    title: str
    description: str | None = None
    state: str = "opened"
    confidential: bool = False
    locked: bool = False
    updated_at: datetime = field(default_factory=now)
    updated_by: User | None = None
    edited_at: datetime | None = None
    edited_by: User | None = None
    ended: Event | None = None
    labels: list[Label] = field(default_factory=list)
    assignees: list[User] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    awards: list[Award] = field(default_factory=list)

    kind, route, sign = "Issue", "issues", "#"

    def touch(self) -> None:
        """GitLab's ThrottledTouch."""
        if now() - self.updated_at > timedelta(minutes=1):
            self.updated_at = now()

    def is_visible(self, user: User | None) -> bool:
        is_party = user is self.author or user in self.assignees
        return not self.confidential or is_party or self.project.level(user) >= REPORTER

    def notes_for(self, user: User | None) -> list[Note]:
        return [note for note in self.notes if not note.internal or self.project.level(user) >= REPORTER]

    def may_triage(self, user: User) -> bool:
        return self.project.level(user) >= (REPORTER if self.kind == "Issue" else DEVELOPER)

    def may_update(self, user: User) -> bool:
        return user is self.author or user in self.assignees or self.may_triage(user)


@dataclass(eq=False)
class Version(Record):
    """A merge request's diff after one push."""

    base: str
    start: str
    head: str


@dataclass(eq=False, kw_only=True)
class MergeRequest(Item):
    source: Project
    source_branch: str
    target_branch: str
    versions: list[Version] = field(default_factory=list)
    reviewers: dict[User, str] = field(default_factory=dict)
    approvals: dict[User, datetime] = field(default_factory=dict)
    drafts: list[Note] = field(default_factory=list)
    squash: bool = False
    remove_source_branch: bool = False
    merge_commit: str | None = None
    squash_commit: str | None = None

    kind, route, sign = "MergeRequest", "merge_requests", "!"

    @property
    def head(self) -> str:
        return self.versions[-1].head

    @property
    def is_draft(self) -> bool:
        return bool(DRAFT.match(self.title))

    def head_pipeline(self) -> Pipeline | None:
        refs = (self.source_branch, f"refs/merge-requests/{self.iid}/head")
        found = self.source.pipelines_of(self.head) + self.project.pipelines_of(self.head)
        return max((each for each in found if each.ref in refs), key=lambda each: each.id, default=None)

    def may_merge(self, user: User | None) -> bool:
        return self.project.level(user) >= DEVELOPER

    def merge_status(self) -> str:
        """The `detailed_merge_status`."""
        git, pipeline = self.project.git, self.head_pipeline()
        target = git.tip(self.target_branch)
        if self.state != "opened":
            return "not_open"
        if self.is_draft:
            return "draft_status"
        if not target or not self.source.git.tip(self.source_branch) or self.versions[-1].base == self.head:
            return "commits_status"
        if self.project.settings["only_allow_merge_if_pipeline_succeeds"]:
            if pipeline and pipeline.status in ("pending", "running"):
                return "ci_still_running"
            if not pipeline or pipeline.status != "success":
                return "ci_must_pass"
        if target == self.versions[-1].base:
            return "mergeable"
        if self.project.settings["merge_method"] != "merge":
            return "need_rebase"
        return "mergeable" if git.merged_tree(target, self.head) else "conflict"


@dataclass(eq=False)
class Job(Record):
    """A `build` of GitLab's CI, a `bridge` to a child pipeline, or an `external` commit status."""

    kind: str
    name: str
    user: User
    status: str = "created"
    allow_failure: bool = False
    retried: bool = False
    description: str | None = None
    target_url: str | None = None
    log: str = ""
    finished_at: datetime | None = None
    child: Pipeline | None = None


@dataclass(eq=False)
class Pipeline(Record):
    iid: int
    sha: str
    ref: str
    source: str
    user: User
    jobs: list[Job] = field(default_factory=list)

    @property
    def status(self) -> str:
        states = {job.status for job in self.jobs if not job.retried and not job.allow_failure}
        if states in ({"pending"}, {"skipped"}):
            return states.pop()
        if states & {"pending", "running"}:
            return "running"
        return next((state for state in ("failed", "canceled") if state in states), "success")


@dataclass(eq=False)
class Upload(Record):
    secret: str
    filename: str
    content: bytes
    user: User


@dataclass(eq=False)
class Hook(Record):
    settings: dict[str, Json]


@dataclass(eq=False)
class Project(Record):
    namespace: Namespace
    git: Git
    settings: dict[str, Json]
    forked_from: Project | None = None
    members: dict[User, int] = field(default_factory=dict)
    issues: list[Item] = field(default_factory=list)
    merge_requests: list[MergeRequest] = field(default_factory=list)
    last_issue: int = 0
    labels: list[Label] = field(default_factory=list)
    pipelines: list[Pipeline] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)

    @property
    def full_path(self) -> str:
        return f"{self.namespace.full_path}/{self.settings['path']}"

    @property
    def default_branch(self) -> str:
        return str(self.settings["default_branch"])

    def all_members(self) -> dict[User, int]:
        return highest(self.namespace.all_members(), self.members)

    def level(self, user: User | None) -> int:
        return self.all_members().get(user, 0) if user else 0

    def is_visible(self, user: User | None) -> bool:
        visibility = self.settings["visibility"]
        return visibility == "public" or (visibility == "internal" and bool(user)) or self.level(user) > 0

    def may_push(self, user: User | None, branch: str) -> bool:
        """The default branch is protected: Developers may merge into it, but not push."""
        needed = MAINTAINER if branch == self.default_branch else DEVELOPER
        return self.level(user) >= needed and not self.settings["archived"]

    def pipelines_of(self, sha: str) -> list[Pipeline]:
        """Oldest first, and without children."""
        return [each for each in self.pipelines if each.sha == sha and each.source != "parent_pipeline"]


class Lab(Site):
    """The whole instance."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.sender = Sender(self)
        # The address by which the present caller knows us.
        self.origin = ""
        self.users = {name: User(name) for name in PEOPLE + MACHINES}
        writers = {self.users[name]: DEVELOPER for name in ("carol", *MACHINES)}
        acme = Namespace("acme", members={self.users["alice"]: OWNER, **writers})
        self.namespaces = [
            acme,
            Namespace("maintainers", acme, members={self.users["carol"]: MAINTAINER}),
            Namespace("platform", acme),
            *(Namespace(name, user=user, members={user: OWNER}) for name, user in self.users.items()),
        ]
        self.projects: list[Project] = []
        self.old_paths: dict[str, Project] = {}

    def user(self, key: object) -> User | None:
        return next((u for u in self.users.values() if str(key).lower() in (str(u.id), u.username)), None)

    def namespace(self, key: object) -> Namespace | None:
        return next(
            (n for n in self.namespaces if str(key).lower() in (str(n.id), n.full_path.lower())), None
        )

    def project(self, key: str) -> Project | None:
        found = next((p for p in self.projects if key.lower() in (str(p.id), p.full_path.lower())), None)
        moved = self.old_paths.get(key.lower())
        return found or (moved if moved in self.projects else None)
