"""Branches, commits and files."""

import base64

from common.web import Json, Response
from gitlab import merges
from gitlab.call import PAGES, PROJECT, Call, found, refusal, routes

REPOSITORY = f"{PROJECT}/repository"


@routes(f"GET {REPOSITORY}/branches", takes=f"search {PAGES}")
def branches(call: Call) -> Response:
    heads = {ref[11:]: sha for ref, sha in call.project.git.refs().items() if ref.startswith("refs/heads/")}
    rows = sorted(row for row in heads.items() if call.params.get("search", "") in row[0])
    return call.page(rows, lambda row: call.show.branch(call.project, *row))


@routes(f"GET {REPOSITORY}/branches/{{branch}}")
def branch(call: Call) -> Json:
    name = call.path["branch"]
    return call.show.branch(call.project, name, found(call.project.git.tip(name), "Branch"))


def need_push(call: Call, name: str) -> None:
    if not call.project.may_push(call.user, name):
        raise refusal(403, "403 Forbidden - You are not allowed to push into this branch")


@routes(f"POST {REPOSITORY}/branches", takes="branch! ref!")
def create_branch(call: Call) -> Json:
    name, commit = call.params["branch"], call.project.git.resolve(call.params["ref"])
    need_push(call, name)
    if call.project.git.tip(name):
        raise refusal(400, "Branch already exists")
    if not commit:
        raise refusal(400, f"Invalid reference name: {call.params['ref']}")
    merges.move_branch(call.lab, call.project, call.user, name, commit)
    return call.show.branch(call.project, name, commit)


@routes(f"DELETE {REPOSITORY}/branches/{{branch}}")
def delete_branch(call: Call) -> None:
    need_push(call, call.path["branch"])
    found(call.project.git.tip(call.path["branch"]), "Branch")
    merges.move_branch(call.lab, call.project, call.user, call.path["branch"], None)


def write(call: Call, actions: Json) -> str:
    git, name, params = call.project.git, call.params["branch"], call.params
    need_push(call, name)
    start = params.get("start_sha") or params.get("start_branch", name)
    parent = git.resolve(start)
    if start != name and git.tip(name) and not params.get("force"):
        raise refusal(
            400, f"A branch called '{name}' already exists. Switch to that branch in order to make changes"
        )
    if not parent and git.refs():
        raise refusal(400, "You can only create or edit files when you are on a branch")
    files: dict[str, bytes | None] = {}
    for action in actions:
        kind, path, text = action["action"], action["file_path"], action.get("content", "")
        if kind not in ("create", "update", "delete"):
            raise call.invalid("actions[0][action] does not have a valid value")
        exists = bool(parent and git.read(parent, path) is not None)
        if exists == (kind == "create"):
            raise refusal(400, "A file with this name " + ("already exists" if exists else "doesn't exist"))
        content = base64.b64decode(text) if action.get("encoding") == "base64" else text.encode()
        files[path] = None if kind == "delete" else content
    commit = git.commit(parent, files, params["commit_message"], call.user.person)
    merges.move_branch(call.lab, call.project, call.user, name, commit)
    return commit


@routes(
    f"POST {REPOSITORY}/commits",
    takes="branch! commit_message! actions!:any start_branch start_sha force:bool",
)
def create_commit(call: Call) -> Json:
    return call.show.commit(call.project, write(call, call.params["actions"]))


FILE = "branch! commit_message! content! start_branch encoding=text|base64"


@routes(f"POST {REPOSITORY}/files/{{file_path}}", takes=FILE)
@routes(f"PUT {REPOSITORY}/files/{{file_path}}", takes=FILE)
def write_file(call: Call) -> Json:
    action = "create" if call.request.method == "POST" else "update"
    write(call, [call.params | {"action": action, "file_path": call.path["file_path"]}])
    return {"file_path": call.path["file_path"], "branch": call.params["branch"]}


def resolve(call: Call, name: str) -> str:
    return found(call.project.git.resolve(name), "Commit")


@routes(f"GET {REPOSITORY}/commits", takes=f"ref_name {PAGES}")
def commits(call: Call) -> Response:
    tip = call.project.git.resolve(call.params.get("ref_name", "HEAD"))
    rows = call.project.git.messages(tip)[::-1] if tip else []
    return call.page(rows, lambda row: call.show.commit(call.project, row[0]))


@routes(f"GET {REPOSITORY}/commits/{{sha}}", takes="stats:bool")
def commit(call: Call) -> Json:
    sha = resolve(call, call.path["sha"])
    last = next(reversed(call.project.pipelines_of(sha)), None)
    return call.show.commit(call.project, sha) | {
        "project_id": call.project.id,
        "status": last and last.status,
        "last_pipeline": last and call.show.pipeline(call.project, last),
    }


@routes(f"GET {REPOSITORY}/files/{{file_path}}/raw", takes="ref lfs:bool")
def raw_file(call: Call) -> Response:
    content = call.project.git.read(resolve(call, call.params.get("ref", "HEAD")), call.path["file_path"])
    return Response(200, found(content, "File"), {"Content-Type": "text/plain; charset=utf-8"})


@routes(f"GET {REPOSITORY}/files/{{file_path}}", takes="ref!")
def file(call: Call) -> Json:
    content, path = raw_file(call).body, call.path["file_path"]
    return {
        "file_name": path.rpartition("/")[2],
        "file_path": path,
        "size": len(content),
        "encoding": "base64",
        "content": base64.b64encode(content).decode(),
        "ref": call.params["ref"],
        "commit_id": resolve(call, call.params["ref"]),
    }
