"""Each thing with all that the fake knows of it. shape.py cuts that to the answer or webhook at hand."""

import base64
from functools import cache

from common.git import Git
from common.web import Json
from github.diffs import changed_files
from github.hub import Hub
from github.model import (
    ROLES,
    Account,
    App,
    Comment,
    Event,
    Installation,
    Issue,
    LineComment,
    Pull,
    Repo,
    Review,
    Text,
)

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "eyes", "rocket")


def node_id(prefix: str, number: int) -> str:
    return f"{prefix}_{base64.urlsafe_b64encode(number.to_bytes(9, 'big')).decode()}"


def node_of(it: Text) -> str:
    if isinstance(it, Issue):
        return node_id("PR", it.pull.id) if it.pull else node_id("I", it.id)
    return node_id({Comment: "IC", Review: "PRR", LineComment: "PRRC"}[type(it)], it.id)


def user(hub: Hub, it: Account | None) -> Json:
    if it is None:
        return None
    return {
        "id": it.id,
        "node_id": node_id("U", it.id),
        "login": it.login,
        "type": it.type,
        "url": f"{hub.api}/users/{it.login.replace('[bot]', '%5Bbot%5D')}",
        "html_url": f"{hub.web}/{'apps/' * (it.type == 'Bot')}{it.login.removesuffix('[bot]')}",
    }


def app(hub: Hub, it: App) -> Json:
    return {
        "id": it.id,
        "node_id": node_id("A", it.id),
        "client_id": it.client_id,
        "slug": it.slug,
        "name": it.name,
        "owner": user(hub, it.owner),
        "html_url": f"{hub.web}/{'github-apps' if hub.enterprise else 'apps'}/{it.slug}",
        "permissions": it.permissions,
        "events": it.hook.events,
        "installations_count": sum(each.app is it for each in hub.installations),
    }


def app_behind(hub: Hub, account: Account) -> Json:
    view = next((app(hub, it) for it in hub.apps if it.bot is account), None)
    # The webhooks' description has an old list of events in this place.
    return view and view | {"events": [event for event in view["events"] if event != "workflow_job"]}


def installation(hub: Hub, it: Installation) -> Json:
    return {
        "id": it.id,
        "node_id": node_id("II", it.id),
        "account": user(hub, it.account),
        "target_id": it.account.id,
        "target_type": it.account.type,
        "app_id": it.app.id,
        "app_slug": it.app.slug,
        "client_id": it.app.client_id,
        "repository_selection": "all",
        "permissions": it.app.permissions,
        "events": it.app.hook.events,
        "access_tokens_url": f"{hub.api}/app/installations/{it.id}/access_tokens",
        "repositories_url": f"{hub.api}/installation/repositories",
    }


def permissions(role: str) -> Json:
    names = ("pull", "triage", "push", "maintain", "admin")
    return {name: ROLES.index(role) > rank for rank, name in enumerate(names)}


def repo_url(hub: Hub, it: Repo) -> str:
    return f"{hub.api}/repos/{it.full_name}"


def repo(hub: Hub, it: Repo) -> Json:
    view = {
        "id": it.id,
        "node_id": node_id("R", it.id),
        "name": it.name,
        "full_name": it.full_name,
        "owner": user(hub, it.owner),
        "url": repo_url(hub, it),
        "html_url": f"{hub.web}/{it.full_name}",
        "clone_url": f"{hub.web}/{it.full_name}.git",
        "fork": it.parent is not None,
        "visibility": "private" if it.settings["private"] else "public",
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), it.created_at),
        **it.settings,
    }
    return view | ({"parent": repo(hub, it.parent)} if it.parent else {})


def association(place: Repo, account: Account) -> str:
    if account is place.owner:
        return "OWNER"
    if account.login in place.owner.members:
        return "MEMBER"
    return "COLLABORATOR" if account.login in place.collaborators else "NONE"


def text(hub: Hub, it: Text, place: Repo, path: str) -> Json:
    url = f"{repo_url(hub, place)}/{path}"
    counts = {name: sum(content == name for _, _, content in it.reactions) for name in REACTIONS}
    return {
        "id": it.id,
        "node_id": node_of(it),
        "url": url,
        "user": user(hub, it.user),
        "body": it.body,
        "created_at": it.created_at,
        "updated_at": it.updated_at,
        "author_association": association(place, it.user),
        "performed_via_github_app": app_behind(hub, it.user),
        "reactions": {"url": f"{url}/reactions", "total_count": len(it.reactions), **counts},
    }


def html_url(hub: Hub, it: Issue) -> str:
    return f"{hub.web}/{it.repo.full_name}/{'pull' if it.pull else 'issues'}/{it.number}"


def issue_url(hub: Hub, it: Issue, kind: str = "issues") -> str:
    return f"{repo_url(hub, it.repo)}/{kind}/{it.number}"


def issue(hub: Hub, it: Issue) -> Json:
    assignees = [user(hub, each) for each in it.assignees]
    view = text(hub, it, it.repo, f"issues/{it.number}") | {
        "number": it.number,
        "title": it.title,
        "body": it.body or None,
        "state": it.state,
        "state_reason": it.state_reason,
        "locked": False,
        "closed_at": it.closed_at,
        "closed_by": user(hub, it.closed_by),
        "labels": it.labels,
        "assignee": next(iter(assignees), None),
        "assignees": assignees,
        "comments": len(it.comments),
        "html_url": html_url(hub, it),
        "repository_url": repo_url(hub, it.repo),
        **{f"{name}_url": f"{issue_url(hub, it)}/{name}" for name in ("comments", "events", "timeline")},
    }
    if it.pull:
        view["draft"] = it.pull.draft
        view["pull_request"] = {
            "url": issue_url(hub, it, "pulls"),
            "html_url": view["html_url"],
            "diff_url": view["html_url"] + ".diff",
            "patch_url": view["html_url"] + ".patch",
            "merged_at": it.closed_at if it.pull.merged_by else None,
        }
    return view


def changes(it: Issue, of: Pull) -> list[Json]:
    if of.changes is None:
        of.changes = changed_files(it.repo.git, of.base_sha, of.head_sha)
    return of.changes


def commits(it: Issue, of: Pull) -> list[tuple[str, str]]:
    if of.commits is None:
        of.commits = it.repo.git.messages(f"{of.base_sha}..{of.head_sha}")
    return of.commits


def branch(hub: Hub, place: Repo, name: str, sha: str) -> Json:
    return {
        "label": f"{place.owner.login}:{name}",
        "ref": name,
        "sha": sha,
        "user": user(hub, place.owner),
        "repo": repo(hub, place),
    }


def pull(hub: Hub, it: Issue) -> Json:
    assert it.pull
    view, of = issue(hub, it), it.pull
    view |= view.pop("pull_request")
    return view | {
        "id": of.id,
        "issue_url": issue_url(hub, it),
        "head": branch(hub, of.source, of.head, of.head_sha),
        "base": branch(hub, it.repo, of.base, of.base_sha),
        "requested_reviewers": [user(hub, each) for each in of.reviewers],
        "requested_teams": [],
        "merged": of.merged_by is not None,
        "merged_by": user(hub, of.merged_by),
        "merge_commit_sha": of.merge_commit,
        "mergeable": of.mergeable,
        "mergeable_state": it.repo.unmet_rule
        or {None: "unknown", True: "clean", False: "dirty"}[of.mergeable],
        "review_comments": len(it.lines),
        "commits": len(commits(it, of)),
        "changed_files": len(changes(it, of)),
        **{name: sum(file[name] for file in changes(it, of)) for name in ("additions", "deletions")},
    }


def comment(hub: Hub, it: Comment) -> Json:
    return text(hub, it, it.issue.repo, f"issues/comments/{it.id}") | {
        "html_url": f"{html_url(hub, it.issue)}#issuecomment-{it.id}",
        "issue_url": issue_url(hub, it.issue),
    }


def review(hub: Hub, it: Review) -> Json:
    return text(hub, it, it.issue.repo, f"pulls/{it.issue.number}/reviews/{it.id}") | {
        "state": it.state,
        "commit_id": it.commit,
        "submitted_at": None if it.state == "PENDING" else it.created_at,
        "html_url": f"{html_url(hub, it.issue)}#pullrequestreview-{it.id}",
        "pull_request_url": issue_url(hub, it.issue, "pulls"),
    }


def line_comment(hub: Hub, it: LineComment) -> Json:
    view = text(hub, it, it.issue.repo, f"pulls/comments/{it.id}") | {
        "pull_request_review_id": it.review.id,
        "in_reply_to_id": it.reply_to,
        "commit_id": it.review.commit,
        "original_commit_id": it.review.commit,
        "original_line": it.place["line"],
        "original_position": it.place["position"],
        "subject_type": "line",
        "html_url": f"{html_url(hub, it.issue)}#discussion_r{it.id}",
        "pull_request_url": issue_url(hub, it.issue, "pulls"),
    }
    return view | it.place


def event(hub: Hub, place: Issue, it: Event) -> Json:
    return {
        "id": it.id,
        "node_id": node_id("E", it.id),
        "url": f"{repo_url(hub, place.repo)}/issues/events/{it.id}",
        "event": it.name,
        "actor": user(hub, it.actor),
        "created_at": it.created_at,
        "commit_id": None,
        "commit_url": None,
        "performed_via_github_app": None,
        **{
            name: user(hub, each) if isinstance(each, Account) else each
            for name, each in it.details.items()
            if name != "pull"
        },
    }


@cache
def commit_fields(git: Git, sha: str) -> list[str]:
    form = "--format=%T%n%P%n%an%n%ae%n%ad%n%cn%n%ce%n%cd%n%B"
    return git.run("log", "-1", "--date=format-local:%FT%TZ", form, sha, env={"TZ": "UTC"}).split("\n", 8)


def git_commit(hub: Hub, place: Repo, sha: str) -> Json:
    tree, parents, *people, message = commit_fields(place.git, sha)
    author, committer = (dict(zip(("name", "email", "date"), people[i:], strict=False)) for i in (0, 3))
    return {
        "sha": sha,
        "id": sha,
        "url": f"{repo_url(hub, place)}/git/commits/{sha}",
        "html_url": f"{hub.web}/{place.full_name}/commit/{sha}",
        "message": message.strip(),
        "author": author,
        "committer": committer,
        "timestamp": committer["date"],
        "tree": {"sha": tree},
        "tree_id": tree,
        "parents": [{"sha": parent} for parent in parents.split()],
    }


def commit(hub: Hub, place: Repo, sha: str) -> Json:
    inner = git_commit(hub, place, sha)
    by_address = {it.person[1]: it for it in hub.accounts.values()}
    people = {role: user(hub, by_address.get(inner[role]["email"])) for role in ("author", "committer")}
    return inner | people | {"commit": inner, "url": f"{repo_url(hub, place)}/commits/{sha}"}
