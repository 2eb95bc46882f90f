"""What follows when a ref moves, whether by git, by the API or by a merge."""

from common.git import ZERO
from common.web import Json
from github import views
from github.hooks import emit
from github.hub import Hub
from github.issues import announce, obey_closing_words, record, set_state
from github.model import Account, Issue, Pull, Repo, stamp


def move(hub: Hub, repo: Repo, actor: Account, ref: str, new: str | None, is_merge: bool = False) -> None:
    old = repo.git.refs().get(ref, ZERO)
    repo.git.set_ref(ref, new)
    moved(hub, repo, actor, ref, old, new or ZERO, is_merge)


def publish_head(issue: Issue, pull: Pull) -> None:
    issue.repo.git.set_ref(f"refs/pull/{issue.number}/head", pull.head_sha)


def copy_head(repo: Repo, source: Repo, sha: str) -> None:
    if source is not repo:
        repo.git.fetch(source.git, sha)


def moved(hub: Hub, repo: Repo, actor: Account, ref: str, old: str, new: str, is_merge: bool = False) -> None:
    git, branch = repo.git, ref.removeprefix("refs/heads/")
    forced = ZERO not in (old, new) and not git.is_ancestor(old, new)
    known = old if old != ZERO else git.tip(repo.default_branch) if branch != repo.default_branch else None
    commits = [] if new in (ZERO, known) else git.messages(new, *([f"^{known}"] if known else []))
    kind = "pr_merge" if is_merge else "force_push" if forced else "push"
    kind = "branch_creation" if old == ZERO else "branch_deletion" if new == ZERO else kind
    span = {"ref": ref, "before": old, "after": new}
    repo.activity.append(
        span | {"id": hub.new_id("activity"), "timestamp": stamp(), "activity_type": kind, "actor": actor}
    )

    def payload() -> Json:
        listed = [views.git_commit(hub, repo, sha) | {"distinct": True} for sha, _ in commits[-20:]]
        return span | {
            "created": old == ZERO,
            "deleted": new == ZERO,
            "forced": forced,
            "commits": listed,
            "head_commit": None if new == ZERO else views.git_commit(hub, repo, new),
            "pusher": {"name": actor.login, "email": actor.person[1]},
        }

    emit(hub, repo, actor, "push", payload)
    if ZERO in (old, new):
        about = {"ref": ref.split("/", 2)[2], "ref_type": "tag" if branch == ref else "branch"}
        about |= {"pusher_type": "user", "master_branch": repo.default_branch}
        emit(hub, repo, actor, "create" if old == ZERO else "delete", lambda: about)
    for sha, message in commits:
        hub.notify_of_commit(actor, message)
        if branch == repo.default_branch:
            obey_closing_words(hub, repo, actor, message, sha)

    for issue, pull in [it for place in hub.repos.values() for it in place.pulls() if not it[0].closed_at]:
        is_head = (pull.source, pull.head) == (repo, branch)
        if not is_head and (issue.repo, pull.base) != (repo, branch):
            continue
        pull.mergeable = None
        if new == ZERO:
            set_state(hub, issue, actor, "closed")
        elif is_head:
            copy_head(issue.repo, repo, new)
            pull.head_sha, pull.base_sha = new, issue.repo.git.tip(pull.base) or pull.base_sha
            pull.changes = pull.commits = None
            publish_head(issue, pull)
            if forced:
                record(hub, issue, actor, "head_ref_force_pushed", commit_id=new)
            announce(hub, issue, actor, "synchronize", before=old, after=new)
