"""Issues, and what pull requests share with them: comments, labels, assignees, events and reactions."""

import re
from collections.abc import Iterable
from typing import TypeVar

from common.web import Json, Response
from github import views
from github.call import REPO, Call, checked_body, found, invalid, refusal, routes
from github.hooks import emit
from github.hub import Hub
from github.model import Account, Comment, Event, Issue, Pull, Repo, Review, Text, stamp

T = TypeVar("T", bound=Text)
ISSUE = f"{REPO}/issues/{{issue_number}}"
COMMENT = f"{REPO}/issues/comments/{{comment_id}}"
EITHER = "issues pull_requests"
CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+"
    r"(?:([\w.-]+/[\w.-]+)?#|GH-|https?://[^/\s]+/([\w.-]+/[\w.-]+)/issues/)(\d+)\b",
    re.IGNORECASE,
)


def announce(hub: Hub, issue: Issue, actor: Account, action: str, **more: Json) -> None:
    issue.updated_at = stamp()
    if issue.pull:
        name, key, view = "pull_request", "pull_request", views.pull
    else:
        name, key, view = "issues", "issue", views.issue
    more["number"] = issue.number
    emit(hub, issue.repo, actor, f"{name}.{action}", lambda: {key: view(hub, issue)} | more)


def record(hub: Hub, issue: Issue, actor: Account, name: str, **details: Json) -> None:
    issue.history.append(Event(hub.new_id("event"), name, actor, details))


def rewrite(call: Call, text: Text, body: str) -> Json:
    """The `changes` of the webhook, which are empty if the body is the same."""
    before = text.body
    if body == before:
        return {}
    text.edits = text.edits or [(text.user, text.created_at, before)]
    text.body, text.updated_at = body, stamp()
    text.edits.append((call.actor, text.updated_at, body))
    call.hub.notify(call.actor, body, before)
    return {"body": {"from": before}}


def require_own(call: Call, text: Text, role: str = "write") -> None:
    if text.user is not call.actor and not call.has_role(role):
        raise refusal(403, "Must have admin rights to Repository.")


def require_write(call: Call, issue: Issue) -> None:
    """An installation needs the permission for this kind of item."""
    call.require("pull_requests" if issue.pull else "issues", "write")


def in_order(call: Call, texts: Iterable[T], direction: str) -> list[T]:
    query = call.query
    since = query.get("since", "")[:19]
    key = "updated_at" if query.get("sort") == "updated" else "created_at"
    recent = [it for it in texts if it.updated_at >= since]
    return sorted(recent, key=lambda it: (getattr(it, key), it.id), reverse=direction == "desc")


def set_state(
    hub: Hub,
    issue: Issue,
    actor: Account,
    state: str,
    reason: str | None = None,
    closer: Issue | str | None = None,
) -> None:
    """`closer` is the pull request or the commit whose words close the issue."""
    if state == issue.state:
        return
    action = "closed" if state == "closed" else "reopened"
    issue.closed_at, issue.closed_by = (stamp(), actor) if state == "closed" else (None, None)
    if not issue.pull:
        issue.state_reason = reason or ("completed" if state == "closed" else "reopened")
    pull, commit = (closer, None) if isinstance(closer, Issue) else (None, closer)
    record(hub, issue, actor, action, state_reason=issue.state_reason, commit_id=commit, pull=pull)
    announce(hub, issue, actor, action)


def obey_closing_words(hub: Hub, repo: Repo, actor: Account, text: str, closer: Issue | str) -> None:
    for short, long, number in CLOSING.findall(text):
        place = hub.repo_named(short or long or repo.full_name)
        if place and (issue := place.issues.get(int(number))):
            set_state(hub, issue, actor, "closed", closer=closer)


def label_named(call: Call, name: str) -> Json:
    """Makes it if need be."""
    if len(name) > 50:
        raise invalid("Label", "name", "invalid")
    if name.lower() not in call.repo.labels:
        number = call.hub.new_id("label")
        label = {"id": number, "node_id": views.node_id("LA", number), "name": name, "color": "ededed"}
        call.repo.labels[name.lower()] = label | {"description": "", "default": False}
    return call.repo.labels[name.lower()]


def names_in(labels: Json) -> list[str]:
    listed = labels.get("labels", []) if isinstance(labels, dict) else labels
    return [it["name"] if isinstance(it, dict) else it for it in listed]


def set_labels(call: Call, issue: Issue, names: list[str]) -> None:
    wanted = [label_named(call, name) for name in names]
    for label in issue.labels + wanted:
        if (label in wanted) != (label in issue.labels):
            action = "labeled" if label in wanted else "unlabeled"
            (issue.labels.append if label in wanted else issue.labels.remove)(label)
            record(call.hub, issue, call.actor, action, label=label)
            announce(call.hub, issue, call.actor, action, label=label)


def set_assignees(call: Call, issue: Issue, logins: list[str]) -> None:
    """Those who cannot be assigned are left out in silence."""
    hub = call.hub
    involved = [issue.user, *(it.user for it in issue.comments)]
    named = [hub.accounts[login.lower()] for login in logins if login.lower() in hub.accounts]
    wanted = [
        it
        for it in named
        if it.type == "User" and (it in involved or views.association(issue.repo, it) != "NONE")
    ]
    for account in issue.assignees + wanted:
        if (account in wanted) != (account in issue.assignees):
            action = "assigned" if account in wanted else "unassigned"
            (issue.assignees.append if account in wanted else issue.assignees.remove)(account)
            record(hub, issue, call.actor, action, assignee=account, assigner=call.actor)
            announce(hub, issue, call.actor, action, assignee=views.user(hub, account))


def checked_title(title: object) -> str:
    if not str(title).strip():
        raise invalid("Issue", "title", "missing_field")
    if len(str(title)) > 256:
        raise invalid("Issue", "title", message="title is too long (maximum is 256 characters)")
    return str(title).strip()


def add_issue(call: Call, pull: Pull | None = None) -> Issue:
    hub, repo = call.hub, call.repo
    title, body = checked_title(call.body.get("title", "")), checked_body("Issue", call.body.get("body"))
    number = next(repo.numbers)
    repo.issues[number] = issue = Issue(
        id=hub.new_id("issue"), user=call.actor, body=body, repo=repo, number=number, title=title, pull=pull
    )
    hub.notify(call.actor, body)
    announce(hub, issue, call.actor, "opened")
    return issue


def triage(call: Call, issue: Issue) -> None:
    """Without the right to, labels and assignees are dropped in silence."""
    if call.has_role("triage"):
        if "labels" in call.body:
            set_labels(call, issue, names_in(call.body["labels"]))
        if "assignees" in call.body:
            set_assignees(call, issue, call.body["assignees"])


def edit(call: Call, issue: Issue) -> None:
    body = call.body
    require_write(call, issue)
    require_own(call, issue, "write" if {"title", "body"} & body.keys() else "triage")
    if body.get("state") == "open" and issue.pull and issue.pull.merged_by:
        raise invalid("PullRequest", "state", message="state cannot be changed. It has been merged.")
    title = checked_title(body.get("title") or issue.title)
    changes = rewrite(call, issue, checked_body("Issue", body.get("body", issue.body)))
    if title != issue.title:
        record(call.hub, issue, call.actor, "renamed", rename={"from": issue.title, "to": title})
        changes["title"], issue.title = {"from": issue.title}, title
    if changes:
        announce(call.hub, issue, call.actor, "edited", changes=changes)
    triage(call, issue)
    set_state(call.hub, issue, call.actor, body.get("state", issue.state), body.get("state_reason"))


def delete_issue(call: Call, issue: Issue) -> None:
    call.require("administration", "write", "admin")
    announce(call.hub, issue, call.actor, "deleted")
    del issue.repo.issues[issue.number]
    issue.repo.deleted_issues.add(issue.number)


@routes(f"POST {REPO}/issues", needs="issues", status=201)
def create_issue(call: Call) -> Json:
    if not call.repo.settings["has_issues"]:
        raise refusal(410, "Issues has been disabled in this repository.")
    issue = add_issue(call)
    triage(call, issue)
    return views.issue(call.hub, issue)


@routes(f"GET {REPO}/issues", needs=EITHER)
def list_issues(call: Call) -> Json:
    query = call.query
    labels = set(filter(None, query.get("labels", "").lower().split(",")))
    issues = [
        it
        for it in call.repo.issues.values()
        if query.get("state", "open") in ("all", it.state)
        and query.get("creator", it.user.login).lower() == it.user.login
        and labels <= {label["name"].lower() for label in it.labels}
    ]
    issues = in_order(call, issues, query.get("direction", "desc"))
    return call.page(issues, lambda it: views.issue(call.hub, it))


@routes(f"GET {ISSUE}", needs=EITHER)
def get_issue(call: Call) -> Json:
    return views.issue(call.hub, call.issue())


@routes(f"PATCH {ISSUE}", needs=EITHER)
def update_issue(call: Call) -> Json:
    edit(call, call.issue())
    return get_issue(call)


@routes(f"POST {ISSUE}/assignees", needs=EITHER, status=201)
def add_assignees(call: Call) -> Json:
    issue = call.issue()
    if call.has_role("triage"):
        set_assignees(call, issue, [it.login for it in issue.assignees] + call.body.get("assignees", []))
    return get_issue(call)


@routes(f"DELETE {ISSUE}/assignees", needs=EITHER)
def remove_assignees(call: Call) -> Json:
    issue, gone = call.issue(), call.body.get("assignees", [])
    if call.has_role("triage"):
        set_assignees(call, issue, [it.login for it in issue.assignees if it.login not in gone])
    return get_issue(call)


def announce_comment(call: Call, comment: Comment, action: str, **more: Json) -> None:
    hub = call.hub

    def payload() -> Json:
        return {"issue": views.issue(hub, comment.issue), "comment": views.comment(hub, comment)} | more

    emit(hub, call.repo, call.actor, f"issue_comment.{action}", payload)


def add_comment(call: Call, issue: Issue) -> Comment:
    require_write(call, issue)
    body = checked_body("IssueComment", call.body["body"], required=True)
    comment = Comment(id=call.hub.new_id("comment"), user=call.actor, body=body, issue=issue)
    issue.comments.append(comment)
    issue.history.append(comment)
    issue.updated_at = comment.created_at
    call.hub.notify(call.actor, body)
    announce_comment(call, comment, "created")
    return comment


def all_comments(repo: Repo) -> list[Comment]:
    return [comment for issue in repo.issues.values() for comment in issue.comments]


def named_comment(call: Call) -> Comment:
    return found({it.id: it for it in all_comments(call.repo)}.get(call.number("comment_id")))


@routes(f"POST {ISSUE}/comments", needs=EITHER, status=201)
def create_comment(call: Call) -> Json:
    return views.comment(call.hub, add_comment(call, call.issue()))


@routes(f"GET {ISSUE}/comments", needs=EITHER)
def list_comments(call: Call) -> Json:
    return call.page(in_order(call, call.issue().comments, "asc"), lambda it: views.comment(call.hub, it))


@routes(f"GET {REPO}/issues/comments", needs=EITHER)
def list_all_comments(call: Call) -> Json:
    direction = call.query.get("direction", "asc") if "sort" in call.query else "asc"
    comments = in_order(call, all_comments(call.repo), direction)
    return call.page(comments, lambda it: views.comment(call.hub, it))


@routes(f"GET {COMMENT}", needs=EITHER)
def get_comment(call: Call) -> Json:
    return views.comment(call.hub, named_comment(call))


@routes(f"PATCH {COMMENT}", needs=EITHER)
def update_comment(call: Call) -> Json:
    comment = named_comment(call)
    require_own(call, comment)
    # GitHub does not promise that this moves the issue's `updated_at`, so here it does not.
    if changes := rewrite(call, comment, checked_body("IssueComment", call.body["body"], required=True)):
        announce_comment(call, comment, "edited", changes=changes)
    return get_comment(call)


@routes(f"DELETE {COMMENT}", needs=EITHER, status=204)
def delete_comment(call: Call) -> None:
    comment = named_comment(call)
    require_own(call, comment)
    comment.issue.comments.remove(comment)
    comment.issue.history.remove(comment)
    announce_comment(call, comment, "deleted")


@routes(f"GET {ISSUE}/events", needs=EITHER)
def list_events(call: Call) -> Json:
    issue = call.issue()

    def view(event: Event) -> Json:
        # On this route alone, the actor of an assignment is the assignee.
        assignee = event.details.get("assignee")
        return views.event(call.hub, issue, event) | {"actor": views.user(call.hub, assignee or event.actor)}

    return call.page([it for it in issue.history if isinstance(it, Event)], view)


@routes(f"GET {ISSUE}/timeline", needs=EITHER)
def list_timeline(call: Call) -> Json:
    hub, issue = call.hub, call.issue()

    def view(it: str | Event | Comment | Review) -> Json:
        if isinstance(it, str):
            return views.git_commit(hub, call.repo, it) | {"event": "committed"}
        if isinstance(it, Comment):
            return views.comment(hub, it) | {"event": "commented", "actor": views.user(hub, it.user)}
        if isinstance(it, Review):
            return views.review(hub, it) | {"event": "reviewed", "state": it.state.lower()}
        return views.event(hub, issue, it)

    commits = [sha for sha, _ in views.commits(issue, issue.pull)] if issue.pull else []
    return call.page([*commits, *issue.history], view)


@routes(f"GET {REPO}/labels", needs=EITHER)
def list_labels(call: Call) -> Json:
    return call.page(list(call.repo.labels.values()), dict)


@routes(f"GET {REPO}/labels/{{name}}", needs=EITHER)
def get_label(call: Call) -> Json:
    return found(call.repo.labels.get(call.arguments["name"].lower()))


@routes(f"POST {REPO}/labels", needs=EITHER, role="write", status=201)
def create_label(call: Call) -> Json:
    if call.body["name"].lower() in call.repo.labels:
        raise invalid("Label", "name", "already_exists")
    if not re.fullmatch("[0-9a-fA-F]{6}", call.body.get("color", "ededed")):
        raise invalid("Label", "color", "invalid")
    if len(call.body.get("description", "")) > 100:
        raise invalid("Label", "description", message="description is too long (maximum is 100 characters)")
    label = label_named(call, call.body["name"])
    label |= call.body
    emit(call.hub, call.repo, call.actor, "label.created", lambda: {"label": label})
    return label


@routes(f"GET {ISSUE}/labels", needs=EITHER)
def list_issue_labels(call: Call) -> Json:
    return call.page(call.issue().labels, dict)


@routes(f"POST {ISSUE}/labels", needs=EITHER, role="triage")
@routes(f"PUT {ISSUE}/labels", needs=EITHER, role="triage")
def add_labels(call: Call) -> Json:
    issue = call.issue()
    kept = issue.labels if call.request.method == "POST" else []
    set_labels(call, issue, names_in(kept) + names_in(call.body))
    return issue.labels


@routes(f"DELETE {ISSUE}/labels/{{name}}", needs=EITHER, role="triage")
def remove_label(call: Call) -> Json:
    issue = call.issue()
    kept = [name for name in names_in(issue.labels) if name.lower() != call.arguments["name"].lower()]
    if len(kept) == len(issue.labels):
        raise refusal(404, "Label does not exist")
    set_labels(call, issue, kept)
    return issue.labels


def reactions_of(call: Call) -> list[tuple[int, Account, str]]:
    return (named_comment(call) if "comment_id" in call.arguments else call.issue()).reactions


def reaction_view(hub: Hub, reaction: tuple[int, Account, str]) -> Json:
    return {"id": reaction[0], "user": views.user(hub, reaction[1]), "content": reaction[2]}


@routes(f"GET {ISSUE}/reactions", needs=EITHER)
@routes(f"GET {COMMENT}/reactions", needs=EITHER)
def list_reactions(call: Call) -> Json:
    return call.page(reactions_of(call), lambda it: reaction_view(call.hub, it))


@routes(f"POST {ISSUE}/reactions", needs=EITHER)
@routes(f"POST {COMMENT}/reactions", needs=EITHER)
def react(call: Call) -> Response:
    reactions, content = reactions_of(call), call.body["content"]
    if same := [it for it in reactions if it[1:] == (call.actor, content)]:
        return Response(200, reaction_view(call.hub, same[0]))
    reactions.append((call.hub.new_id("reaction"), call.actor, content))
    return Response(201, reaction_view(call.hub, reactions[-1]))
