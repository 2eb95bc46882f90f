"""What pushes, approvals and merges do."""

import re

from common.git import ZERO
from common.web import Json
from gitlab import hooks, items, texts
from gitlab.model import Lab, MergeRequest, Project, User, Version, now


def refresh(request: MergeRequest) -> None:
    """Takes the source branch's tip as the newest version."""
    git, ref = request.project.git, f"refs/merge-requests/{request.iid}/head"
    head, start = request.source.git.tip(request.source_branch), git.tip(request.target_branch)
    if not head or not start:
        return
    if request.source is request.project:
        git.set_ref(ref, head)
    else:
        git.fetch(request.source.git, f"refs/heads/{request.source_branch}:{ref}")
    base = git.call("merge-base", start, head).stdout.decode().strip()
    request.versions.append(Version(base or start, start, head))


def move_branch(lab: Lab, project: Project, user: User, branch: str, commit: str | None) -> None:
    old = project.git.tip(branch)
    project.git.set_ref(f"refs/heads/{branch}", commit)
    pushed(lab, project, user, f"refs/heads/{branch}", old or ZERO, commit or ZERO)


def pushed(lab: Lab, project: Project, user: User, ref: str, old: str, new: str) -> None:
    branch, git = ref.removeprefix("refs/heads/"), project.git
    known = (
        old if old != ZERO else git.tip(project.default_branch) if branch != project.default_branch else None
    )
    commits = [] if new == ZERO else git.messages(new, *([f"^{known}"] if known else []))
    hooks.pushed(lab, project, user, ref, old, new, [sha for sha, _ in commits])
    for sha, message in commits:
        texts.notify(lab, user, message)
        if branch == project.default_branch:
            items.close_issues(lab, project, user, message, sha)

    for request in [each for home in lab.projects for each in home.merge_requests if each.state == "opened"]:
        if request.source is project and request.source_branch == branch:
            if new == ZERO:
                items.set_state(lab, request, user, "closed")
                continue
            refresh(request)
            rows = "".join(
                f"<li>{sha[:8]} - {message.splitlines()[0]}</li>" for sha, message in commits if message
            )
            count = f"{len(commits)} commit{'s' * (len(commits) != 1)}"
            items.system_note(request, user, f"added {count}\n\n<ul>{rows}</ul>")
            request.updated_at = now()
            hooks.item_changed(lab, request, user, "update", oldrev=old)
        elif request.project is project and request.target_branch == branch and request.head in dict(commits):
            finish(lab, request, user)


def finish(lab: Lab, request: MergeRequest, user: User) -> None:
    items.set_state(lab, request, user, "merged")
    if request.target_branch == request.project.default_branch:
        items.close_issues(lab, request.project, user, closing_text(request), request)


def closing_text(request: MergeRequest) -> str:
    commits = request.project.git.messages(f"{request.versions[-1].base}..{request.head}")
    return "\n".join([request.title, request.description or "", *(message for _, message in commits)])


def merge(lab: Lab, request: MergeRequest, user: User, options: Json) -> None:
    """Merges one that is `mergeable`."""
    project, git, head = request.project, request.project.git, request.head
    target = git.tip(request.target_branch)
    assert target
    wish = options.get("squash", request.squash)
    request.squash = {"always": True, "never": False}.get(project.settings["squash_option"], wish)
    if request.squash:
        message = options.get("squash_commit_message") or request.title
        base = request.versions[-1].base
        head = request.squash_commit = git.commit_tree(
            f"{head}^{{tree}}", [base], message, request.author.person
        )
    if project.settings["merge_method"] != "ff":
        message = options.get("merge_commit_message") or (
            f"Merge branch '{request.source_branch}' into '{request.target_branch}'\n\n{request.title}\n\n"
            f"See merge request {project.full_path}!{request.iid}"
        )
        tree = git.merged_tree(target, head)
        assert tree
        head = request.merge_commit = git.commit_tree(tree, [target, head], message, user.person)
    git.set_ref(f"refs/heads/{request.target_branch}", head)
    finish(lab, request, user)
    pushed(lab, project, user, f"refs/heads/{request.target_branch}", target, head)
    is_unwanted = options.get("should_remove_source_branch", request.remove_source_branch)
    if is_unwanted and request.source.may_push(user, request.source_branch):
        move_branch(lab, request.source, user, request.source_branch, None)


def may_approve(request: MergeRequest, user: User) -> bool:
    """By default an author may not."""
    is_free = request.state == "opened" and user not in request.approvals
    return is_free and request.may_triage(user) and user is not request.author


def set_approval(lab: Lab, request: MergeRequest, user: User, is_given: bool) -> None:
    word = "approved" if is_given else "unapproved"
    if is_given:
        request.approvals[user] = now()
    else:
        del request.approvals[user]
    if user in request.reviewers:
        request.reviewers[user] = word
    items.system_note(request, user, f"{word} this merge request")
    hooks.item_changed(lab, request, user, word)


def set_review_state(lab: Lab, request: MergeRequest, user: User, state: str) -> None:
    """`reviewed` or `requested_changes`. An author counts only as one of the reviewers."""
    if not request.may_update(user) or (user is request.author and user not in request.reviewers):
        return
    before = hooks.watched(request)
    if state == "requested_changes" and user in request.approvals:
        set_approval(lab, request, user, False)
    request.reviewers[user] = state
    items.system_note(request, user, "left review comments" if state == "reviewed" else "requested changes")
    hooks.item_changed(lab, request, user, "update", before)


def is_on_diff(request: MergeRequest, position: Json) -> bool:
    """An added line has only a new number, a removed one only an old, and any other needs both."""
    shas = tuple(position.get(f"{name}_sha") for name in ("base", "start", "head"))
    paths = [position.get("old_path"), position.get("new_path")]
    if not all(paths) or shas not in [(each.base, each.start, each.head) for each in request.versions]:
        return False
    diff = request.project.git.run(
        "--literal-pathspecs", "diff", "-M", "-U1000000", shas[0], shas[2], "--", *paths
    )
    if position["position_type"] == "file":
        return bool(diff)
    old = new = 0
    for line in re.split(r"(?m)^@@.*\n", diff)[-1].split("\n") if "\n@@" in diff else []:
        in_old, in_new = line[:1] in (" ", "-"), line[:1] in (" ", "+")
        old, new = old + in_old, new + in_new
        numbers = (old if in_old else None, new if in_new else None)
        if any(numbers) and numbers == (position["old_line"], position["new_line"]):
            return True
    return False
