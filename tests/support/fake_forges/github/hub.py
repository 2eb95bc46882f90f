"""The state of one GitHub, and the accounts that it starts with."""

import itertools
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from common.description import TOOLS, Description
from common.markdown import mentions
from common.site import MACHINES, PEOPLE, Site
from common.webhooks import Sender
from github.model import Account, App, Grant, Hook, Installation, Job, Repo, random_text
from github.shape import Shaper

# As in html-pipeline, which GitHub published: a name or a team, after anything but a word's character.
MENTION = re.compile(
    r"(?<!\w)@([a-z0-9][a-z0-9-]*(?:/[a-z0-9][\w-]*)?)(?![\w/-]|\.+\w)", re.IGNORECASE | re.ASCII
)
PERMISSIONS = dict.fromkeys(("contents", "issues", "pull_requests", "statuses"), "write") | dict.fromkeys(
    ("actions", "checks", "members", "metadata"), "read"
)
# The events that an App can ask for, and the permissions of which each needs one.
APP_EVENTS = {
    "check_run": "checks",
    "check_suite": "checks",
    "create": "contents",
    "delete": "contents",
    "issue_comment": "issues pull_requests",
    "issues": "issues",
    "label": "metadata",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "push": "contents",
    "repository": "metadata",
    "status": "statuses",
    "workflow_job": "actions",
    "workflow_run": "actions",
}


class Hub(Site):
    def __init__(self, folder: Path, enterprise: bool) -> None:
        super().__init__()
        self.folder, self.enterprise = folder, enterprise
        self.prefix = "/api/v3" if enterprise else "/api"
        edition = "ghes" if enterprise else "api.github.com"
        self.rest = Shaper(Description(TOOLS / f"github-api/openapi-{edition}.sqlite"))
        self.deliveries = Shaper(Description(TOOLS / f"github-api/openapi-webhooks-{edition}.sqlite"))
        self.sender = Sender(self)
        # The addresses by which the present caller knows the site and its API.
        self.web = self.api = ""

        # Each kind has its own series, so a line comment and a comment may have the same id.
        self.series: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(5_000_000_001))
        self.accounts: dict[str, Account] = {}
        self.repos: dict[int, Repo] = {}
        self.former_names: dict[str, int] = {}
        self.apps: list[App] = []
        self.installations: list[Installation] = []
        self.grants: dict[str, Grant] = {}
        self.manifest_codes: dict[str, App] = {}
        self.log_links: dict[str, tuple[Job, float]] = {}

        for login in PEOPLE + MACHINES:
            self.add_account(login)
            self.tokens[self.new_token(login)] = login
        acme = self.add_account("acme", "Organization")
        acme.members = {"alice": "admin"} | dict.fromkeys(("carol", *MACHINES), "write")
        acme.teams = {"maintainers": ["carol"]}
        self.app = self.add_app("hopgate", acme, PERMISSIONS, list(APP_EVENTS))
        self.install(self.app, acme)
        bot = self.add_account("github-actions[bot]", "Bot")
        self.actions = App(15368, "GitHub Actions", "github-actions", acme, bot, {}, Hook(0, {}, []))

    def new_id(self, kind: str) -> int:
        return next(self.series[kind])

    def new_token(self, account: str) -> str:
        if account == "gateway":
            return f"github_pat_{random_text(22)}_{random_text(59)}"
        return f"ghp_{random_text(36)}"

    def add_account(self, login: str, kind: str = "User") -> Account:
        self.accounts[login] = Account(1001 + len(self.accounts), login, kind)
        return self.accounts[login]

    def add_app(self, name: str, owner: Account, permissions: dict[str, str], events: list[str]) -> App:
        slug = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
        hook = Hook(self.new_id("hook"), {"content_type": "json", "secret": secrets.token_hex(20)}, events)
        bot = self.add_account(f"{slug}[bot]", "Bot")
        app = App(len(self.apps) + 1, name, slug, owner, bot, permissions | {"metadata": "read"}, hook)
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        pkcs1 = serialization.PrivateFormat.TraditionalOpenSSL
        app.private_key = key.private_bytes(pem, pkcs1, serialization.NoEncryption()).decode()
        app.public_key = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.apps.append(app)
        return app

    def installation(self, app: App, account: Account) -> Installation | None:
        return next((it for it in self.installations if it.app is app and it.account is account), None)

    def install(self, app: App, account: Account) -> Installation:
        self.installations.append(Installation(self.new_id("installation"), app, account))
        return self.installations[-1]

    def repo_named(self, name: str) -> Repo | None:
        """Also by a name that it had, until another takes that."""
        named = (repo for repo in self.repos.values() if repo.full_name.lower() == name.lower())
        return next(named, self.repos.get(self.former_names.get(name.lower(), 0)))

    def notify(self, author: Account, markdown: str, before: str = "") -> None:
        """An edit notifies only those whom it adds."""
        if is_machine(author):
            self.notified.update(mentions(markdown, MENTION) - mentions(before, MENTION))

    def notify_of_commit(self, pusher: Account, message: str) -> None:
        """A commit's message is no Markdown, so backticks do not help."""
        if is_machine(pusher):
            self.notified.update({name.lower() for name in MENTION.findall(message)})


def is_machine(account: Account) -> bool:
    return account.type == "Bot" or account.login in MACHINES
