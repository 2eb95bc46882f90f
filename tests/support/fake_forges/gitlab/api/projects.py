"""Projects, with their labels, uploads and hooks."""

import base64
import re
import secrets
from contextlib import suppress

from common.git import Git
from common.web import Json, Response
from gitlab.api.accounts import find_group
from gitlab.call import PAGES, PROJECT, Call, found, refusal, routes
from gitlab.entities import stamp
from gitlab.model import GUEST, MAINTAINER, OWNER, REPORTER, Hook, Label, Namespace, Project, Upload

DEFAULTS = {
    "description": None,
    "default_branch": "main",
    "visibility": "private",
    "archived": False,
    "issues_access_level": "enabled",
    "merge_requests_access_level": "enabled",
    "merge_method": "merge",
    "squash_option": "default_off",
    "only_allow_merge_if_pipeline_succeeds": False,
    "remove_source_branch_after_merge": True,
    "autoclose_referenced_issues": True,
}
SETTINGS = (
    "name path description default_branch visibility=private|internal|public issues_enabled:bool "
    "issues_access_level=disabled|private|enabled merge_requests_access_level=disabled|private|enabled "
    "merge_method=merge|rebase_merge|ff squash_option=never|always|default_on|default_off "
    "only_allow_merge_if_pipeline_succeeds:bool remove_source_branch_after_merge:bool "
    "autoclose_referenced_issues:bool"
)
LISTING = (
    "archived:bool simple:bool search min_access_level:int sort=asc|desc "
    f"order_by=id|name|path|created_at|updated_at|last_activity_at {PAGES}"
)
# git runs this for each ref of a push.
PROTECTION = """#!/bin/sh
[ "$1" != "$PROTECTED_REF" ] && exit
echo "GitLab: You are not allowed to push code to protected branches on this project." >&2
exit 1
"""


def settings(call: Call) -> Json:
    given = {key: value for key, value in call.params.items() if key in (*DEFAULTS, "name", "path")}
    if "issues_enabled" in call.params:
        given["issues_access_level"] = "enabled" if call.params["issues_enabled"] else "disabled"
    return given


def claim(call: Call, space: Namespace, path: str, status: int = 400) -> None:
    if not re.fullmatch(r"\w([\w.-]*\w)?", path, re.ASCII) or path.endswith((".git", ".atom")):
        raise refusal(400, {"path": ["can only include non-accented letters, digits, '_', '-' and '.'."]})
    full_path = f"{space.full_path}/{path}".lower()
    if call.lab.namespace(full_path) or any(p.full_path.lower() == full_path for p in call.lab.projects):
        raise refusal(status, {"path": ["has already been taken"]})
    call.lab.old_paths.pop(full_path, None)


def own_namespace(call: Call, key: object) -> Namespace:
    space = found(call.lab.namespace(key or call.user.username), "Namespace")
    if space.all_members().get(call.user, 0) < MAINTAINER:
        raise refusal(403)
    return space


def add_project(call: Call, space: Namespace, chosen: Json, taken_status: int) -> Project:
    claim(call, space, chosen["path"], taken_status)
    git = Git(call.lab.folder, "refs/merge-requests", chosen["default_branch"])
    (git.path / "hooks/update").write_text(PROTECTION)
    (git.path / "hooks/update").chmod(0o755)
    call.lab.projects.append(Project(space, git, chosen))
    return call.lab.projects[-1]


@routes("POST /projects", takes=f"{SETTINGS} namespace_id:int initialize_with_readme:bool")
def create(call: Call) -> Json:
    name = call.params.get("name") or call.params.get("path")
    if not name:
        raise call.invalid("name, path are missing, at least one parameter must be provided")
    chosen = DEFAULTS | {"name": name, "path": name.lower().replace(" ", "-")} | settings(call)
    project = add_project(call, own_namespace(call, call.params.get("namespace_id")), chosen, 400)
    if call.params.get("initialize_with_readme"):
        first = project.git.commit(
            None, {"README.md": f"# {name}\n".encode()}, "Initial commit", call.user.person
        )
        project.git.set_ref(f"refs/heads/{project.default_branch}", first)
    return call.show.project(project)


@routes(
    f"POST {PROJECT}/fork",
    takes="name path namespace_id:int namespace_path visibility=private|internal|public",
)
def fork(call: Call) -> Json:
    space = own_namespace(call, call.params.get("namespace_id") or call.params.get("namespace_path"))
    project = add_project(call, space, call.project.settings | settings(call), 409)
    project.forked_from = call.project
    project.git.fetch(call.project.git, "refs/heads/*:refs/heads/*")
    return call.show.project(project)


@routes(f"GET {PROJECT}", takes="license:bool statistics:bool with_custom_attributes:bool")
def read(call: Call) -> Json:
    return call.show.project(call.project, with_access=True)


@routes(f"PUT {PROJECT}", takes=SETTINGS)
def edit(call: Call) -> Json:
    project = call.need(MAINTAINER)
    if call.params.get("path", project.settings["path"]).lower() != project.settings["path"].lower():
        claim(call, project.namespace, call.params["path"])
        call.lab.old_paths[project.full_path.lower()] = project
    project.settings |= settings(call)
    (project.git.path / "HEAD").write_text(f"ref: refs/heads/{project.default_branch}\n")
    return call.show.project(project)


@routes(f"PUT {PROJECT}/transfer", takes="namespace!")
def transfer(call: Call) -> Json:
    project, space = call.need(OWNER), own_namespace(call, call.params["namespace"])
    claim(call, space, project.settings["path"])
    call.lab.old_paths[project.full_path.lower()] = project
    project.namespace = space
    return call.show.project(project)


@routes(f"POST {PROJECT}/archive")
@routes(f"POST {PROJECT}/unarchive")
def archive(call: Call) -> Json:
    call.need(OWNER).settings["archived"] = call.request.path.endswith("/archive")
    return call.show.project(call.project)


@routes(f"DELETE {PROJECT}", takes="permanently_remove:bool full_path")
def delete(call: Call) -> Response:
    """At once, where GitLab first keeps it for some days under another path."""
    call.lab.projects.remove(call.need(OWNER))
    return Response(202, {"message": "202 Accepted"})


def listing(call: Call, projects: list[Project], with_access: bool = False) -> Response:
    rows = [
        project
        for project in projects
        if project.is_visible(call.viewer)
        and project.level(call.viewer)
        >= call.params.get("min_access_level", call.params.get("membership", 0))
        and call.params.get("archived") in (None, project.settings["archived"])
        and call.params.get("search", "").lower() in project.settings["path"].lower()
    ]
    if call.params.get("simple"):
        return call.page(call.ordered(rows), call.show.simple_project)
    return call.page(call.ordered(rows), lambda project: call.show.project(project, with_access))


@routes("GET /projects", takes=f"membership:bool {LISTING}")
def all_projects(call: Call) -> Response:
    return listing(call, call.lab.projects, with_access=True)


@routes("GET /users/{user_id}/projects", takes=LISTING)
def projects_of_user(call: Call) -> Response:
    user = found(call.lab.user(call.path["user_id"]), "User")
    return listing(
        call, [each for each in call.lab.projects if each.namespace.user is user], with_access=True
    )


@routes("GET /groups/{id}/projects", takes=f"include_subgroups:bool with_shared:bool {LISTING}")
def projects_of_group(call: Call) -> Response:
    """These come without `permissions`."""
    group = find_group(call)
    rows = [each for each in call.lab.projects if each.full_path.startswith(f"{group.full_path}/")]
    return listing(
        call, [each for each in rows if call.params.get("include_subgroups") or each.namespace is group]
    )


@routes(f"GET {PROJECT}/labels", takes=f"search include_ancestor_groups:bool with_counts:bool {PAGES}")
def labels(call: Call) -> Response:
    rows = [
        label for label in call.project.labels if call.params.get("search", "").lower() in label.name.lower()
    ]
    return call.page(sorted(rows, key=lambda label: label.name), call.show.label)


@routes(f"GET {PROJECT}/labels/{{name}}", takes="include_ancestor_groups:bool")
def label(call: Call) -> Json:
    named = (each for each in call.project.labels if call.path["name"] in (each.name, str(each.id)))
    return call.show.label(found(next(named, None), "Label"))


@routes(f"POST {PROJECT}/labels", takes="name! color! description")
def create_label(call: Call) -> Json:
    known = call.need(REPORTER).labels
    if any(each.name == call.params["name"] for each in known):
        raise refusal(409, "Label already exists")
    if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}|[a-z]+", call.params["color"]):
        raise refusal(400, {"color": ["must be a valid color code"]})
    known.append(Label(**call.params))
    return call.show.label(known[-1])


@routes(f"POST {PROJECT}/uploads", takes="file!:any")
def upload(call: Call) -> Json:
    if not isinstance(call.params["file"], tuple):
        raise call.invalid("file is invalid")
    name, content = call.params["file"]
    new = Upload(secrets.token_hex(16), re.sub(r"[^\w.+-]", "_", name.rpartition("/")[2]), content, call.user)
    call.project.uploads.append(new)
    url = f"/uploads/{new.secret}/{new.filename}"
    is_image = new.filename.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp"))
    alt = new.filename.rpartition(".")[0] if is_image else new.filename
    return {
        "id": new.id,
        "alt": alt,
        "url": url,
        "full_path": f"/-/project/{call.project.id}{url}",
        "markdown": f"{'!' * is_image}[{alt}]({url})",
    }


@routes(f"GET {PROJECT}/uploads", takes=PAGES)
def uploads(call: Call) -> Response:
    return call.page(
        call.ordered(call.need(MAINTAINER).uploads),
        lambda each: {
            "id": each.id,
            "size": len(each.content),
            "filename": each.filename,
            "created_at": stamp(each.created_at),
            "uploaded_by": {"id": each.user.id, "name": each.user.person[0], "username": each.user.username},
        },
    )


def find_upload(call: Call) -> Upload:
    if "upload_id" in call.path:
        return call.pick(call.need(MAINTAINER).uploads, "upload_id")
    key = call.path["secret"], call.path["filename"]
    return found(
        next((each for each in call.need(GUEST).uploads if (each.secret, each.filename) == key), None)
    )


@routes(f"GET {PROJECT}/uploads/{{upload_id}}")
@routes(f"GET {PROJECT}/uploads/{{secret}}/{{filename}}")
def download(call: Call) -> Response:
    return Response(200, find_upload(call).content, {"Content-Type": "application/octet-stream"})


@routes(f"DELETE {PROJECT}/uploads/{{upload_id}}")
@routes(f"DELETE {PROJECT}/uploads/{{secret}}/{{filename}}")
def delete_upload(call: Call) -> None:
    call.need(MAINTAINER).uploads.remove(find_upload(call))


SWITCHES = [
    f"{kind}_events"
    for kind in (
        *("push", "tag_push", "issues", "confidential_issues", "merge_requests", "note", "confidential_note"),
        *("job", "pipeline", "wiki_page", "deployment", "feature_flag", "releases", "emoji"),
    )
]
HOOK = "url! name description token signing_token enable_ssl_verification:bool " + " ".join(
    f"{switch}:bool" for switch in SWITCHES
)


def hook_settings(call: Call) -> Json:
    if token := call.params.get("signing_token"):
        with suppress(ValueError):
            if token.startswith("whsec_") and len(base64.b64decode(token[6:], validate=True)) == 32:
                return call.params
        raise refusal(422, {"signing_token": ["is invalid"]})
    return call.params


@routes(f"POST {PROJECT}/hooks", takes=HOOK)
def add_hook(call: Call) -> Json:
    defaults = dict.fromkeys(SWITCHES, False) | {"push_events": True, "enable_ssl_verification": True}
    call.need(MAINTAINER).hooks.append(Hook(defaults | hook_settings(call)))
    return call.show.hook(call.project, call.project.hooks[-1])


@routes(f"GET {PROJECT}/hooks", takes=PAGES)
def hooks(call: Call) -> Response:
    return call.page(call.need(MAINTAINER).hooks, lambda hook: call.show.hook(call.project, hook))


@routes(f"GET {PROJECT}/hooks/{{hook_id}}")
@routes(f"PUT {PROJECT}/hooks/{{hook_id}}", takes=HOOK.replace("!", ""))
def edit_hook(call: Call) -> Json:
    hook = call.pick(call.need(MAINTAINER).hooks, "hook_id")
    if call.params.get("url", hook.settings["url"]) != hook.settings["url"]:
        hook.settings.pop("token", None)
    hook.settings |= hook_settings(call)
    return call.show.hook(call.project, hook)


@routes(f"DELETE {PROJECT}/hooks/{{hook_id}}")
def delete_hook(call: Call) -> None:
    call.project.hooks.remove(call.pick(call.need(MAINTAINER).hooks, "hook_id"))
