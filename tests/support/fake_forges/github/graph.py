"""GraphQL, executed against GitHub's schema. A field that the fake does not model is null or blank."""

import re
from dataclasses import replace
from typing import Any

import graphql

from common.web import Json, Refusal
from github import issues, pulls, views
from github.call import Call, found, refusal
from github.graph_schema import schema_for
from github.model import Account, Comment, Event, Issue, LineComment, Pull, Repo, Review, Text

BLANKS = {"Int": 0, "Float": 0.0, "Boolean": False}
# GitHub lets `state` be of one type on an issue and another on a pull request, and `gh` relies on it.
RULES = [it for it in graphql.specified_rules if it is not graphql.OverlappingFieldsCanBeMergedRule]
ERROR_TYPES = {403: "FORBIDDEN", 404: "NOT_FOUND"}


def actor(it: Account | None) -> Json:
    """Here a bot's login has no "[bot]"."""
    if it is None:
        return None
    names = {"login": it.login.removesuffix("[bot]"), "id": views.node_id("U", it.id), "databaseId": it.id}
    return {"__typename": it.type} | names


def text(call: Call, it: Text) -> Json:
    editor, edited_at, _ = it.edits[-1] if it.edits else (None, None, None)
    edits = [
        {"editor": actor(by), "editedAt": at, "createdAt": at, "diff": body} for by, at, body in it.edits
    ]
    view = {
        "id": views.node_of(it),
        "fullDatabaseId": str(it.id),
        "author": actor(it.user),
        "body": it.body,
        "createdAt": it.created_at,
        "updatedAt": it.updated_at,
        "lastEditedAt": edited_at,
        "editor": actor(editor),
        "includesCreatedEdit": bool(edits),
        "userContentEdits": edits[::-1],
        "viewerDidAuthor": it.user is call.actor,
    }
    if isinstance(it, Issue):
        return view | item(call, it) | (pull_request(call, it, it.pull) if it.pull else {})
    if isinstance(it, Comment):
        return view | {"__typename": "IssueComment", "url": views.comment(call.hub, it)["html_url"]}
    if isinstance(it, Review):
        return view | {"__typename": "PullRequestReview", "state": it.state, "submittedAt": it.created_at}
    assert isinstance(it, LineComment)
    return view | {"__typename": "PullRequestReviewComment", "path": it.place["path"]}


def item(call: Call, it: Issue) -> Json:
    return {
        "__typename": "Issue",
        "number": it.number,
        "title": it.title,
        "url": views.html_url(call.hub, it),
        "state": it.state.upper(),
        "closed": bool(it.closed_at),
        "closedAt": it.closed_at,
        "labels": [label | {"id": label["node_id"]} for label in it.labels],
        **{name: [actor(each) for each in it.assignees] for name in ("assignees", "assignedActors")},
        "comments": lambda **_: [text(call, each) for each in it.comments],
        "repository": lambda: repository(call, it.repo),
    }


def pull_request(call: Call, it: Issue, pull: Pull) -> Json:
    def can_merge() -> bool:
        return pulls.merged_tree(it, pull) is not None

    return {
        "__typename": "PullRequest",
        "state": "MERGED" if pull.merged_by else it.state.upper(),
        "merged": pull.merged_by is not None,
        "isDraft": pull.draft,
        "isCrossRepository": pull.source is not it.repo,
        "baseRefName": pull.base,
        "baseRefOid": pull.base_sha,
        "headRefName": pull.head,
        "headRefOid": pull.head_sha,
        "headRepository": lambda: repository(call, pull.source),
        "headRepositoryOwner": actor(pull.source.owner),
        "mergeable": lambda: "MERGEABLE" if can_merge() else "CONFLICTING",
        "mergeStateStatus": lambda: (it.repo.unmet_rule or ("clean" if can_merge() else "dirty")).upper(),
        "isMergeQueueEnabled": it.repo.merge_queue is not None,
        "commits": lambda **_: [{"commit": {"oid": sha}} for sha, _ in views.commits(it, pull)],
        "reviews": lambda **_: [text(call, each) for each in it.reviews if each.state != "PENDING"],
    }


def repository(call: Call, it: Repo) -> Json:
    def numbered(number: int, is_pull: bool | None = None) -> Json:
        issue = found(it.issues.get(number))
        return text(call, found(issue if is_pull in (None, bool(issue.pull)) else None))

    def listed(kind: str, states: list[str] | None = None, **filters: Json) -> list[Json]:
        branches = {name: filters[name] for name in ("headRefName", "baseRefName") if filters.get(name)}
        return [
            view
            for view in (text(call, each) for each in it.issues.values())
            if view["__typename"] == kind
            and view["state"] in (states or [view["state"]])
            and branches.items() <= view.items()
        ]

    return {
        "__typename": "Repository",
        "id": views.node_id("R", it.id),
        "name": it.name,
        "nameWithOwner": it.full_name,
        "owner": actor(it.owner),
        "url": f"{call.hub.web}/{it.full_name}",
        "isPrivate": it.settings["private"],
        "hasIssuesEnabled": it.settings["has_issues"],
        "viewerPermission": None if call.grant else it.role_of(call.actor).upper(),
        "defaultBranchRef": {"name": it.default_branch},
        "mergeCommitAllowed": it.settings["allow_merge_commit"],
        "squashMergeAllowed": it.settings["allow_squash_merge"],
        "rebaseMergeAllowed": it.settings["allow_rebase_merge"],
        "issueOrPullRequest": numbered,
        "issue": lambda number: numbered(number, False),
        "pullRequest": lambda number: numbered(number, True),
        "issues": lambda **filters: listed("Issue", **filters),
        "pullRequests": lambda **filters: listed("PullRequest", **filters),
    }


def closed_event(call: Call, it: Event) -> Json:
    commit = it.details["commit_id"] and {"__typename": "Commit", "oid": it.details["commit_id"]}
    return {
        "__typename": "ClosedEvent",
        "id": views.node_id("E", it.id),
        "actor": actor(it.actor),
        "closer": text(call, it.details["pull"]) if it.details["pull"] else commit,
    }


def root(call: Call) -> Json:
    hub = call.hub
    repos = {views.node_id("R", it.id): it for it in hub.repos.values() if call.can_see(it)}
    texts: dict[str, Text] = {
        views.node_of(it): it
        for repo in repos.values()
        for issue in repo.issues.values()
        for it in (issue, *issue.comments, *issue.reviews, *issue.lines)
    }

    closings = {
        views.node_id("E", it.id): it
        for repo in repos.values()
        for issue in repo.issues.values()
        for it in issue.history
        if isinstance(it, Event) and it.name == "closed"
    }

    def unknown(node: str) -> Refusal:
        return refusal(404, f"Could not resolve to a node with the global id of '{node}'")

    def node(id: str) -> Json:
        """An exception in a list fails only its own place."""
        if id in repos:
            return repository(call, repos[id])
        if id in closings:
            return closed_event(call, closings[id])
        return text(call, texts[id]) if id in texts else unknown(id)

    def named(owner: str, name: str, **_: Json) -> Json:
        repo = hub.repo_named(f"{owner}/{name}")
        return repository(call, found(repo if repo in repos.values() else None))

    def on_issue(node: str, **body: Json) -> tuple[Call, Issue]:
        if not isinstance(issue := texts.get(node), Issue):
            raise unknown(node)
        return replace(call, target=issue.repo, body={k: v for k, v in body.items() if v is not None}), issue

    def on_repo(input: Json, needs: str, **more: Json) -> Call:
        inner = replace(call, target=found(repos.get(input["repositoryId"])), body=input | more)
        inner.require(needs, "write")
        return inner

    def create_pull(input: Json) -> Json:
        inner = on_repo(input, "pull_requests", head=input["headRefName"], base=input["baseRefName"])
        return {"pullRequest": text(call, pulls.add_pull(inner))}

    def add_comment(input: Json) -> Json:
        comment = issues.add_comment(*on_issue(input["subjectId"], body=input["body"]))
        return {"commentEdge": {"node": text(call, comment)}}

    def set_state(input: Json, state: str) -> Json:
        inner, issue = on_issue(input["issueId"], state=state)
        issues.edit(inner, issue)
        return {"issue": text(call, issue)}

    def delete_issue(input: Json) -> Json:
        inner, issue = on_issue(input["issueId"])
        if issue.pull:
            raise unknown(input["issueId"])
        issues.delete_issue(inner, issue)
        return {}

    def merge(input: Json) -> Json:
        inner, issue = on_issue(
            input["pullRequestId"],
            sha=input.get("expectedHeadOid"),
            merge_method=input["mergeMethod"].lower(),
            commit_title=input.get("commitHeadline"),
            commit_message=input.get("commitBody"),
        )
        pulls.merge(inner, issue, found(issue.pull))
        return {"pullRequest": text(call, issue)}

    def enqueue(input: Json) -> Json:
        inner, issue = on_issue(input["pullRequestId"])
        inner.require("contents", "write", "write")
        queue, head = issue.repo.merge_queue, found(issue.pull).head_sha
        if queue is None or issue.closed_at or input.get("expectedHeadOid", head) != head:
            raise refusal(422, "Pull request cannot be added to a merge queue")
        if issue in queue:
            raise refusal(422, "Pull request is already in the queue")
        queue.append(issue)
        return {}

    def mark_ready(input: Json) -> Json:
        inner, issue = on_issue(input["pullRequestId"])
        issues.require_write(inner, issue)
        issues.require_own(inner, issue)
        if issue.pull and issue.pull.draft:
            issue.pull.draft = False
            issues.record(hub, issue, call.actor, "ready_for_review")
            issues.announce(hub, issue, call.actor, "ready_for_review")
        return {"pullRequest": text(call, issue)}

    return {
        "viewer": actor(call.actor) | {"login": call.actor.login},
        "node": node,
        "nodes": lambda ids: [node(it) for it in ids] if len(ids) <= 100 else refusal(422, "Over 100 ids."),
        "repository": named,
        "createIssue": lambda input: {"issue": text(call, issues.add_issue(on_repo(input, "issues")))},
        "createPullRequest": create_pull,
        "addComment": add_comment,
        "closeIssue": lambda input: set_state(input, "closed"),
        "reopenIssue": lambda input: set_state(input, "open"),
        "deleteIssue": delete_issue,
        "mergePullRequest": merge,
        "enqueuePullRequest": enqueue,
        "markPullRequestReadyForReview": mark_ready,
    }


def connection(nodes: list[Json], arguments: Json) -> Json:
    start = int(arguments.get("after") or 0)
    end = min(start + (arguments.get("first") or len(nodes)), len(nodes))
    start = max(start, end - (arguments.get("last") or end))
    return {
        "totalCount": len(nodes),
        "nodes": nodes[start:end],
        "edges": [{"node": it} for it in nodes[start:end]],
        "pageInfo": {"hasNextPage": end < len(nodes), "hasPreviousPage": start > 0, "endCursor": str(end)},
    }


def resolve(source: Json, info: Any, **arguments: Json) -> Json:
    name, kind = info.field_name, graphql.get_nullable_type(info.return_type)
    if info.path.prev is None and name not in source:
        raise NotImplementedError(f"the fake has no {name}")
    value = source.get(name)
    value = value(**arguments) if callable(value) else value
    if str(kind).endswith("Connection"):
        return connection(value or [], arguments)
    if value is not None or kind is info.return_type:
        return value
    if isinstance(kind, graphql.GraphQLEnumType):
        return next(iter(kind.values))
    if isinstance(kind, graphql.GraphQLScalarType):
        return BLANKS.get(kind.name, "")
    return [] if isinstance(kind, graphql.GraphQLList) else {}


def execute(call: Call) -> Json:
    query, variables = call.request.json["query"], call.request.json.get("variables")
    schema = schema_for(frozenset(re.findall(r"\w+", query)))
    document, data = graphql.parse(query), None
    faults = graphql.validate(schema, document, RULES)
    if not faults:
        result = graphql.execute_sync(schema, document, root(call), None, variables, field_resolver=resolve)
        data, faults = result.data, result.errors or []
    errors = []
    for error in faults:
        cause, shown = error.original_error, dict(error.formatted)
        if isinstance(cause, Refusal):
            kind = ERROR_TYPES.get(cause.response.status, "UNPROCESSABLE")
            shown |= {"type": kind, "message": cause.response.body["message"]}
        else:
            call.hub.violation(call.request, f"{error.message} at {error.path}")
        errors.append(shown)
    return ({"data": data} if data is not None else {}) | ({"errors": errors} if errors else {})
