"""Merge requests: their diffs, reviewers, approvals and merging."""

import re

from common.web import Json, Response
from gitlab import merges, texts
from gitlab.api import issues
from gitlab.call import PAGES, PROJECT, REQUEST, Call, found, refusal, routes
from gitlab.entities import stamp
from gitlab.model import DEVELOPER, MergeRequest, Version

FIELDS = f"reviewer_ids:ints squash:bool remove_source_branch:bool allow_collaboration:bool {issues.FIELDS}"


@routes(
    f"GET {PROJECT}/merge_requests",
    takes=f"state=opened|closed|locked|merged|all source_branch target_branch source_project_id:int "
    f"{issues.FILTERS}",
)
def listing(call: Call) -> Response:
    wanted = call.params.get
    rows = [
        each
        for each in call.project.merge_requests
        if wanted("source_branch") in (None, each.source_branch)
        and wanted("target_branch") in (None, each.target_branch)
        and wanted("source_project_id") in (None, each.source.id)
    ]
    return issues.listing(call, rows)


@routes(
    f"POST {PROJECT}/merge_requests",
    takes=f"title! source_branch! target_branch! target_project_id:int {FIELDS}",
)
def create(call: Call) -> Json:
    source, params = call.need(DEVELOPER), call.params
    call.need_unarchived()
    target = found(call.lab.project(str(params.get("target_project_id", source.id))), "Project")
    if target not in (source, source.forked_from):
        raise refusal(422, ["Source project is not a fork of the target project"])
    branches = params["source_branch"], params["target_branch"]
    if source is target and branches[0] == branches[1]:
        raise refusal(400, ["You can't use same project/branch for source and target"])
    for project, field in ((source, "source_branch"), (target, "target_branch")):
        if not project.git.tip(params[field]):
            raise refusal(400, {field: ["does not exist"]})
    for other in target.merge_requests:
        if (
            other.state == "opened"
            and other.source is source
            and (other.source_branch, other.target_branch) == branches
        ):
            raise refusal(
                409, [f"Another open merge request already exists for this source branch: !{other.iid}"]
            )
    commands = issues.take_commands(call)
    request = MergeRequest(
        target,
        len(target.merge_requests) + 1,
        call.user,
        params["title"].strip(),
        source=source,
        source_branch=branches[0],
        target_branch=branches[1],
        squash=params.get("squash", target.settings["squash_option"] in ("always", "default_on")),
        remove_source_branch=params.get("remove_source_branch", False),
    )
    merges.refresh(request)
    target.merge_requests.append(request)
    issues.announce(call, request, commands)
    # GitLab works out the diff only after it has answered.
    unprepared = {"merge_status": "checking", "detailed_merge_status": "preparing"}
    return call.show.item(request) | unprepared | {"diff_refs": None, "prepared_at": None}


@routes(f"PUT {REQUEST}", takes=f"target_branch {issues.EDITS} {FIELDS}")
def edit(call: Call) -> Json:
    request = call.merge_request
    issues.edit(call)
    request.squash = call.params.get("squash", request.squash)
    request.remove_source_branch = call.params.get("remove_source_branch", request.remove_source_branch)
    if "target_branch" in call.params or call.params.get("state_event") == "reopen":
        request.target_branch = call.params.get("target_branch", request.target_branch)
        merges.refresh(request)
    return call.show.item(request)


def check_sha(call: Call) -> None:
    if call.params.get("sha") not in (None, "", call.merge_request.head):
        raise refusal(409, f"SHA does not match HEAD of source branch: {call.merge_request.head}")


@routes(
    f"PUT {REQUEST}/merge",
    takes="sha squash:bool merge_commit_message squash_commit_message should_remove_source_branch:bool "
    "auto_merge:bool merge_when_pipeline_succeeds:bool",
)
def merge(call: Call) -> Json:
    request = call.merge_request
    if not request.may_merge(call.user):
        raise refusal(401)
    if request.merge_status() != "mergeable":
        raise refusal(405)
    check_sha(call)
    if request.project.settings["squash_option"] == "always" and not call.params.get(
        "squash", request.squash
    ):
        raise refusal(422, "Branch cannot be merged")
    merges.merge(call.lab, request, call.user, call.params)
    return call.show.item(request)


def diff(call: Call, version: Version, *options: str) -> bytes:
    return call.project.git.call("diff", "-M", "--full-index", *options, version.base, version.head).stdout


@routes(f"GET {REQUEST}/raw_diffs")
def raw_diffs(call: Call) -> Response:
    return Response(
        200, diff(call, call.merge_request.versions[-1]), {"Content-Type": "text/plain; charset=utf-8"}
    )


def file_diffs(call: Call, version: Version) -> list[Json]:
    words, rows = iter(diff(call, version, "--raw", "-z").decode().split("\0")[:-1]), []
    for patch in re.split(r"(?m)^diff --git .*\n", diff(call, version).decode(errors="replace"))[1:]:
        old_mode, new_mode, _, _, change = next(words)[1:].split()
        old_path = next(words)
        start = re.search(
            r"(?m)^(Binary files |--- )" if call.params.get("unidiff") else r"(?m)^(Binary files |@@ )", patch
        )
        rows.append(
            {
                "diff": patch[start.start() :] if start else "",
                "old_path": old_path,
                "new_path": next(words) if change[0] == "R" else old_path,
                "a_mode": str(int(old_mode)),
                "b_mode": str(int(new_mode)),
                "new_file": change == "A",
                "renamed_file": change[0] == "R",
                "deleted_file": change == "D",
                **dict.fromkeys(("collapsed", "too_large", "generated_file"), False),
            }
        )
    return rows


@routes(f"GET {REQUEST}/diffs", takes=f"unidiff:bool {PAGES}")
def diffs(call: Call) -> Response:
    return call.page(file_diffs(call, call.merge_request.versions[-1]), lambda row: row)


def show_version(call: Call, version: Version) -> Json:
    return {
        "id": version.id,
        **{key.replace("_", "_commit_"): sha for key, sha in call.show.diff_refs(version).items()},
        "created_at": stamp(version.created_at),
        "merge_request_id": call.item.id,
        "state": "collected",
    }


def commits_of(request: MergeRequest, version: Version) -> list[str]:
    return request.project.git.run("rev-list", f"{version.base}..{version.head}").split()


@routes(f"GET {REQUEST}/versions", takes=PAGES)
def versions(call: Call) -> Response:
    return call.page(call.ordered(call.merge_request.versions), lambda each: show_version(call, each))


@routes(f"GET {REQUEST}/versions/{{version_id}}", takes="unidiff:bool")
def one_version(call: Call) -> Json:
    version = call.pick(call.merge_request.versions, "version_id")
    shown = [call.show.commit(call.project, sha) for sha in commits_of(call.merge_request, version)]
    return show_version(call, version) | {"commits": shown, "diffs": file_diffs(call, version)}


@routes(f"GET {REQUEST}/commits", takes=PAGES)
def commits(call: Call) -> Response:
    rows = commits_of(call.merge_request, call.merge_request.versions[-1])
    return call.page(rows, lambda sha: call.show.commit(call.project, sha))


@routes(
    f"GET {PROJECT}/repository/commits/{{sha}}/merge_requests",
    takes=f"state=opened|closed|locked|merged {PAGES}",
)
def with_commit(call: Call) -> Response:
    sha = found(call.project.git.resolve(call.path["sha"]), "Commit")
    rows = [
        each
        for each in call.project.merge_requests
        if sha in (each.merge_commit, each.squash_commit, *commits_of(each, each.versions[-1]))
    ]
    return issues.listing(call, rows)


@routes(f"GET {REQUEST}/closes_issues", takes=PAGES)
def closes_issues(call: Call) -> Response:
    return call.page(
        texts.closed_by(call.lab, call.project, merges.closing_text(call.merge_request)), call.show.item
    )


@routes(f"GET {REQUEST}/reviewers", takes=PAGES)
def reviewers(call: Call) -> Response:
    return call.page(
        list(call.merge_request.reviewers.items()),
        lambda row: {
            "user": call.show.user(row[0]),
            "state": row[1],
            "created_at": stamp(call.item.created_at),
        },
    )


@routes(f"GET {REQUEST}/approvals")
def approvals(call: Call) -> Json:
    request = call.merge_request
    return {
        "user_has_approved": call.user in request.approvals,
        "user_can_approve": merges.may_approve(request, call.user),
        "approved": bool(request.approvals),
        "approved_by": [
            {"user": call.show.user(user), "approved_at": stamp(at)} for user, at in request.approvals.items()
        ],
    }


@routes(f"POST {REQUEST}/approve", takes="sha")
def approve(call: Call) -> Json:
    check_sha(call)
    if not merges.may_approve(call.merge_request, call.user):
        raise refusal(401)
    merges.set_approval(call.lab, call.merge_request, call.user, True)
    return approvals(call)


@routes(f"POST {REQUEST}/unapprove")
def unapprove(call: Call) -> Json:
    if call.user not in call.merge_request.approvals:
        raise refusal(404)
    merges.set_approval(call.lab, call.merge_request, call.user, False)
    return approvals(call)
