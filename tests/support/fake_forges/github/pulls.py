"""Pull requests and their merges."""

from common.markdown import prose
from common.web import Json, Response
from github import issues, pushes, views
from github.call import REPO, Call, invalid, refusal, routes
from github.diffs import diff
from github.model import Issue, Pull

PULL = f"{REPO}/pulls/{{pull_number}}"
STYLES = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}


def add_pull(call: Call) -> Issue:
    hub, repo, base = call.hub, call.repo, call.body["base"]
    owner, _, head = call.body["head"].rpartition(":")
    network = [repo, *(it for it in hub.repos.values() if it.parent is repo)]
    source = next((it for it in network if owner.lower() in ("", it.owner.login)), None)
    head_sha, base_sha = source.git.tip(head) if source else None, repo.git.tip(base)
    if not source or not head_sha or not base_sha:
        raise invalid("PullRequest", "head" if base_sha else "base", "invalid")
    if source is repo and not call.has_role("write"):
        raise invalid("PullRequest", "head", message="must be a collaborator")
    if any(
        (it.source, it.head, it.base) == (source, head, base) and not i.closed_at for i, it in repo.pulls()
    ):
        message = f"A pull request already exists for {source.owner.login}:{head}."
        raise invalid("PullRequest", "base", message=message)
    pushes.copy_head(repo, source, head_sha)
    if repo.git.is_ancestor(head_sha, base_sha):
        raise invalid("PullRequest", "base", message=f"No commits between {base} and {head}")
    pull = Pull(hub.new_id("pull"), source, head, head_sha, base, base_sha, bool(call.body.get("draft")))
    issue = issues.add_issue(call, pull)
    pushes.publish_head(issue, pull)
    return issue


def merged_tree(issue: Issue, pull: Pull) -> str | None:
    tree = issue.repo.git.merged_tree(f"refs/heads/{pull.base}", pull.head_sha)
    pull.mergeable = tree is not None
    return tree


def merge(call: Call, issue: Issue, pull: Pull) -> None:
    hub, repo, git, body = call.hub, call.repo, call.repo.git, call.body or {}
    call.require("contents", "write", "write")
    style = body.get("merge_method", "merge")
    if body.get("sha", pull.head_sha) != pull.head_sha:
        raise refusal(409, "Head branch was modified. Review and try the merge again.")
    may_bypass = repo.role_of(call.account) == "admin"
    if repo.unmet_rule and not may_bypass:
        raise refusal(405, "Repository rule violations found")
    if repo.merge_queue is not None and not may_bypass:
        raise refusal(405, "Repository rule violations found\n\nChanges must be made through the merge queue")
    if pull.draft:
        raise refusal(405, "Pull Request is still a draft")
    if not repo.settings[STYLES[style]]:
        raise refusal(405, f"{style.title()} merges are not allowed on this repository.")
    tip, tree = git.tip(pull.base), None if issue.closed_at else merged_tree(issue, pull)
    if not tip or not tree:
        raise refusal(405, "Pull Request is not mergeable")

    commits = views.commits(issue, pull)
    if style == "rebase":
        for sha, message in commits:
            author = views.git_commit(hub, repo, sha)["author"]
            step = git.merged_tree(f"refs/heads/{pull.base}", sha) or tree
            tip = git.commit_tree(step, [tip], message, (author["name"], author["email"]))
    else:
        if style == "squash":
            title, parents, by = f"{issue.title} (#{issue.number})", [tip], issue.user
            details = "\n\n".join(f"* {message}" for _, message in commits)
        else:
            title = f"Merge pull request #{issue.number} from {pull.source.owner.login}/{pull.head}"
            details, parents, by = issue.title, [tip, pull.head_sha], call.actor
        message = f"{body.get('commit_title', title)}\n\n{body.get('commit_message', details)}"
        tip = git.commit_tree(tree, parents, message.strip() + "\n", by.person)

    pull.merged_by, pull.merge_commit, pull.mergeable = call.actor, tip, None
    issues.record(hub, issue, call.actor, "merged", commit_id=tip)
    issues.set_state(hub, issue, call.actor, "closed")
    if pull.base == repo.default_branch:
        issues.obey_closing_words(hub, repo, call.actor, "".join(prose(issue.body)), issue)
    pushes.move(hub, repo, call.actor, f"refs/heads/{pull.base}", tip, is_merge=True)
    if repo.settings["delete_branch_on_merge"] and pull.source is repo:
        pushes.move(hub, repo, call.actor, f"refs/heads/{pull.head}", None)


@routes(f"POST {REPO}/pulls", needs="pull_requests", status=201)
def create_pull(call: Call) -> Json:
    return views.pull(call.hub, add_pull(call))


@routes(f"GET {REPO}/pulls", needs="pull_requests")
def list_pulls(call: Call) -> Json:
    query = call.query
    # Without its owner, a head filters nothing.
    owner, _, head = query.get("head", "").rpartition(":")
    chosen = [
        issue
        for issue, pull in call.repo.pulls()
        if query.get("state", "open") in ("all", issue.state)
        and query.get("base", pull.base) == pull.base
        and (not owner or (owner.lower(), head) == (pull.source.owner.login, pull.head))
    ]
    direction = query.get("direction", "desc" if query.get("sort", "created") == "created" else "asc")
    return call.page(issues.in_order(call, chosen, direction), lambda it: views.pull(call.hub, it))


@routes(f"GET {PULL}", needs="pull_requests contents")
def get_pull(call: Call) -> Json:
    issue, pull = call.pull()
    if call.accepts("diff"):
        text = diff(call.repo.git, pull.base_sha, pull.head_sha)
        if len(views.changes(issue, pull)) > 300 or text.count(b"\n") > 20_000:
            errors = [{"resource": "PullRequest", "field": "diff", "code": "too_large"}]
            raise refusal(406, "Sorry, the diff exceeded the maximum size.", errors=errors)
        return Response(200, text, {"Content-Type": "application/vnd.github.diff; charset=utf-8"})
    if pull.mergeable is None and not issue.closed_at:
        merged_tree(issue, pull)
    return views.pull(call.hub, issue)


@routes(f"PATCH {PULL}", needs="pull_requests")
def update_pull(call: Call) -> Json:
    issue, pull = call.pull()
    issues.edit(call, issue)
    if (base := call.body.get("base", pull.base)) != pull.base:
        if not (sha := call.repo.git.tip(base)):
            raise invalid("PullRequest", "base", "invalid")
        changes = {"base": {"ref": {"from": pull.base}, "sha": {"from": pull.base_sha}}}
        pull.base, pull.base_sha = base, sha
        pull.mergeable = pull.changes = pull.commits = None
        issues.announce(call.hub, issue, call.actor, "edited", changes=changes)
    return views.pull(call.hub, issue)


@routes(f"GET {PULL}/files", needs="pull_requests")
def list_files(call: Call) -> Json:
    return call.page(views.changes(*call.pull())[:3000], dict)


@routes(f"GET {PULL}/commits", needs="pull_requests")
def list_commits(call: Call) -> Json:
    return call.page(views.commits(*call.pull())[:250], lambda it: views.commit(call.hub, call.repo, it[0]))


@routes(f"PUT {PULL}/merge", needs="contents")
def merge_pull(call: Call) -> Json:
    issue, pull = call.pull()
    merge(call, issue, pull)
    return {"sha": pull.merge_commit, "merged": True, "message": "Pull Request successfully merged"}


@routes(f"POST {PULL}/requested_reviewers", needs="pull_requests", role="triage", status=201)
def request_reviewers(call: Call) -> Json:
    hub, (issue, pull) = call.hub, call.pull()
    for login in call.body.get("reviewers", []):
        account = hub.accounts.get(login.lower())
        if account is issue.user:
            raise refusal(422, "Review cannot be requested from pull request author.")
        if not account or views.association(call.repo, account) == "NONE":
            raise refusal(422, "Reviews may only be requested from collaborators.")
        if account not in pull.reviewers:
            pull.reviewers.append(account)
            people = {"requested_reviewer": account, "review_requester": call.actor}
            issues.record(hub, issue, call.actor, "review_requested", **people)
            asked = views.user(hub, account)
            issues.announce(hub, issue, call.actor, "review_requested", requested_reviewer=asked)
    return views.pull(hub, issue)


@routes(f"GET {PULL}/requested_reviewers", needs="pull_requests")
def list_reviewers(call: Call) -> Json:
    return {"users": [views.user(call.hub, it) for it in call.pull()[1].reviewers], "teams": []}
