"""Repositories, their collaborators, and their files, branches and commits."""

import base64
import hashlib
import re

from common.git import Git
from common.web import Json, Response
from github import accounts, views
from github.call import REPO, Call, found, invalid, refusal, routes
from github.diffs import changed_files, diff
from github.hooks import emit
from github.model import Account, Repo
from github.pushes import move

SETTINGS = {
    "private": False,
    "description": None,
    "default_branch": "main",
    "archived": False,
    "has_issues": True,
    "allow_squash_merge": True,
    "allow_merge_commit": True,
    "allow_rebase_merge": True,
    "delete_branch_on_merge": False,
}
# Runs in git, for an installation token that lacks the permission.
WORKFLOW_GUARD = """#!/bin/sh
[ -n "$NO_WORKFLOWS" ] || exit 0
case $3 in *[!0]*) ;; *) exit 0 ;; esac
set -- $(git log --format= --name-only "$3" --not --all -- .github/workflows)
file=$1
[ -z "$file" ] && exit 0
echo "refusing to allow a GitHub App to create or update workflow \\`$file\\`" \\
  "without \\`workflows\\` permission"
exit 1
"""


def view(call: Call, repo: Repo) -> Json:
    """An installation is told that it has no permissions, whatever it may do."""
    role = "none" if call.grant else repo.role_of(call.account)
    shown = views.repo(call.hub, repo) | ({"permissions": views.permissions(role)} if call.account else {})
    may_write = call.grant.allows("contents", "write") if call.grant else views.permissions(role)["push"]
    return {name: value for name, value in shown.items() if may_write or not name.startswith("allow_")}


def checked_name(call: Call, owner: Account, name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)
    if any(it.owner is owner and it.name.lower() == name.lower() for it in call.hub.repos.values()):
        raise invalid("Repository", "name", message="name already exists on this account")
    return name


def add_repo(call: Call, owner: Account, name: str, settings: Json) -> Repo:
    hub = call.hub
    if owner is not accounts.person(call) and call.actor.login not in owner.members:
        raise refusal(403, "You need admin access to the organization before adding a repository to it.")
    repo = Repo(
        hub.new_id("repo"), owner, checked_name(call, owner, name), Git(hub.folder, "refs/pull"), settings
    )
    (repo.git.path / "hooks/update").write_text(WORKFLOW_GUARD)
    (repo.git.path / "hooks/update").chmod(0o755)
    hub.repos[repo.id] = repo
    hub.former_names.pop(repo.full_name.lower(), None)
    return repo


@routes("POST /orgs/{org}/repos", status=201)
@routes("POST /user/repos", status=201)
def create_repo(call: Call) -> Json:
    owner, body = accounts.organisation(call) if call.arguments else call.actor, call.body
    settings = {name: body.get(name, value) for name, value in SETTINGS.items()}
    settings["private"] |= body.get("visibility", "public") != "public"
    repo = add_repo(call, owner, body["name"], settings)
    if body.get("auto_init"):
        files = {"README.md": f"# {repo.name}\n".encode()}
        repo.git.set_ref("refs/heads/main", repo.git.commit(None, files, "Initial commit", call.actor.person))
    return view(call, repo)


@routes(f"POST {REPO}/forks", needs="administration", status=202)
def fork(call: Call) -> Json:
    hub, body = call.hub, call.body or {}
    owner = found(hub.accounts.get(body.get("organization", call.actor.login)))
    repo = next((it for it in hub.repos.values() if it.parent is call.repo and it.owner is owner), None)
    if repo is None:
        settings = call.repo.settings | {"has_issues": False}
        repo = add_repo(call, owner, body.get("name", call.repo.name), settings)
        repo.parent = call.repo
        repo.git.fetch(call.repo.git, "refs/heads/*:refs/heads/*")
    return view(call, repo)


@routes("GET /orgs/{org}/repos")
@routes("GET /users/{username}/repos")
@routes("GET /user/repos")
def list_repos(call: Call) -> Json:
    repos = [it for it in call.hub.repos.values() if call.can_see(it)]
    if "org" in call.arguments:
        owner = accounts.organisation(call)
        repos = [it for it in repos if it.owner is owner]
    elif "username" in call.arguments:
        owner = accounts.named(call, "username")
        repos = [it for it in repos if it.owner is owner and not it.settings["private"]]
    else:
        caller = accounts.person(call)
        repos = [it for it in repos if views.association(it, caller) != "NONE"]
    return call.page(repos, lambda it: view(call, it))


@routes(f"GET {REPO}")
def get_repo(call: Call) -> Json:
    return view(call, call.repo)


@routes(f"PATCH {REPO}", needs="administration", role="admin")
def update_repo(call: Call) -> Json:
    hub, repo, before = call.hub, call.repo, call.repo.name
    repo.settings |= {name: value for name, value in call.body.items() if name in SETTINGS}
    (repo.git.path / "HEAD").write_text(f"ref: refs/heads/{repo.default_branch}\n")
    if call.body.get("name", before) != before:
        name = checked_name(call, repo.owner, call.body["name"])
        hub.former_names[repo.full_name.lower()], repo.name = repo.id, name
        changes = {"repository": {"name": {"from": before}}}
        emit(hub, repo, call.actor, "repository.renamed", lambda: {"changes": changes})
    return view(call, repo)


@routes(f"DELETE {REPO}", needs="administration", role="admin", status=204)
def delete_repo(call: Call) -> None:
    emit(call.hub, call.repo, call.actor, "repository.deleted", dict)
    del call.hub.repos[call.repo.id]


@routes(f"GET {REPO}/collaborators/{{username}}/permission", role="write")
def get_permission(call: Call) -> Json:
    account = accounts.named(call, "username")
    role = call.repo.role_of(account)
    user = views.user(call.hub, account) | {"permissions": views.permissions(role), "role_name": role}
    legacy = {"maintain": "write", "triage": "read"}.get(role, role)
    return {"permission": legacy, "role_name": role, "user": user}


@routes(f"PUT {REPO}/collaborators/{{username}}", needs="administration", role="admin", status=204)
def add_collaborator(call: Call) -> None:
    """The invitation is accepted at once."""
    role = call.body.get("permission", "push")
    role = {"pull": "read", "push": "write"}.get(role, role)
    call.repo.collaborators[accounts.named(call, "username").login] = role


@routes(f"DELETE {REPO}/collaborators/{{username}}", needs="administration", role="admin", status=204)
def remove_collaborator(call: Call) -> None:
    call.repo.collaborators.pop(accounts.named(call, "username").login, None)


def commit_named(call: Call, name: str, status: int = 404) -> str:
    if sha := call.repo.git.resolve(name):
        return sha
    raise refusal(status, f"No commit found for SHA: {name}")


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def file_view(path: str, content: bytes) -> Json:
    is_small = len(content) <= 1 << 20
    return {
        "type": "file",
        "name": path.rpartition("/")[2],
        "path": path,
        "size": len(content),
        "sha": blob_id(content),
        "encoding": "base64" if is_small else "none",
        "content": base64.encodebytes(content).decode() if is_small else "",
    }


@routes(f"GET {REPO}/contents/{{path*}}", needs="contents")
def get_content(call: Call) -> Json:
    git, path = call.repo.git, call.arguments["path"].strip("/")
    commit = commit_named(call, call.query.get("ref", call.repo.default_branch))
    if (content := git.read(commit, path)) is not None:
        raw = Response(200, content, {"Content-Type": "application/vnd.github.raw+json"})
        return raw if call.accepts("raw") else file_view(path, content)
    listing = git.call("ls-tree", "-z", f"{commit}:{path}").stdout.decode()
    entries = re.findall(r"\d+ (\w+) (\w+)\t([^\0]+)\0", listing)
    return [
        {"type": "dir" if kind == "tree" else "file", "sha": sha, "name": name}
        | {"path": f"{path}/{name}".lstrip("/")}
        for kind, sha, name in found(entries or None)
    ]


@routes(f"PUT {REPO}/contents/{{path*}}", needs="contents", role="write")
@routes(f"DELETE {REPO}/contents/{{path*}}", needs="contents", role="write")
def put_content(call: Call) -> Response:
    repo, path, body = call.repo, call.arguments["path"], call.body
    if path.startswith(".github/workflows/"):
        call.require("workflows", "write")
    branch = body.get("branch", repo.default_branch)
    parent = repo.git.tip(branch)
    if parent is None and repo.git.refs():
        raise refusal(404, f"Branch {branch} not found")
    old = repo.git.read(parent, path) if parent else None
    if old is not None and "sha" not in body:
        raise refusal(422, 'Invalid request.\n\n"sha" wasn\'t supplied.')
    if old is not None and body["sha"] != blob_id(old):
        raise refusal(409, f"{path} does not match {body['sha']}")
    new = base64.b64decode(body["content"]) if call.request.method == "PUT" else None
    found(old if new is None else new)
    commit = repo.git.commit(parent, {path: new}, body["message"], call.actor.person)
    move(call.hub, repo, call.actor, f"refs/heads/{branch}", commit)
    content = None if new is None else file_view(path, new)
    answer = {"content": content, "commit": views.git_commit(call.hub, repo, commit)}
    return Response(201 if old is None else 200, answer)


def ref_view(repo: Repo, ref: str) -> Json:
    return {"ref": ref, "object": {"type": "commit", "sha": found(repo.git.refs().get(ref))}}


@routes(f"GET {REPO}/git/ref/{{ref*}}", needs="contents")
def get_ref(call: Call) -> Json:
    if not call.repo.git.refs():
        raise refusal(409, "Git Repository is empty.")
    return ref_view(call.repo, "refs/" + call.arguments["ref"])


@routes(f"POST {REPO}/git/refs", needs="contents", role="write", status=201)
def create_ref(call: Call) -> Json:
    ref = call.body["ref"]
    if ref in call.repo.git.refs():
        raise refusal(422, "Reference already exists")
    move(call.hub, call.repo, call.actor, ref, commit_named(call, call.body["sha"], 422))
    return ref_view(call.repo, ref)


def existing_ref(call: Call) -> str:
    ref = "refs/" + call.arguments["ref"]
    if ref not in call.repo.git.refs():
        raise refusal(422, "Reference does not exist")
    return ref


@routes(f"PATCH {REPO}/git/refs/{{ref*}}", needs="contents", role="write")
def update_ref(call: Call) -> Json:
    ref, sha = existing_ref(call), commit_named(call, call.body["sha"], 422)
    if not call.body.get("force") and not call.repo.git.is_ancestor(ref, sha):
        raise refusal(422, "Update is not a fast forward")
    move(call.hub, call.repo, call.actor, ref, sha)
    return ref_view(call.repo, ref)


@routes(f"DELETE {REPO}/git/refs/{{ref*}}", needs="contents", role="write", status=204)
def delete_ref(call: Call) -> None:
    move(call.hub, call.repo, call.actor, existing_ref(call), None)


def branch_view(call: Call, name: str) -> Json:
    return {"name": name, "commit": views.commit(call.hub, call.repo, found(call.repo.git.tip(name)))}


@routes(f"GET {REPO}/branches", needs="contents")
def list_branches(call: Call) -> Json:
    refs = sorted(ref for ref in call.repo.git.refs() if ref.startswith("refs/heads/"))
    return call.page(refs, lambda ref: branch_view(call, ref.removeprefix("refs/heads/")))


@routes(f"GET {REPO}/branches/{{branch*}}", needs="contents")
def get_branch(call: Call) -> Json:
    return branch_view(call, call.arguments["branch"])


@routes(f"GET {REPO}/commits", needs="contents")
def list_commits(call: Call) -> Json:
    commits = call.repo.git.messages(commit_named(call, call.query.get("sha", call.repo.default_branch)))
    return call.page(commits[::-1], lambda it: views.commit(call.hub, call.repo, it[0]))


@routes(f"GET {REPO}/commits/{{ref}}", needs="contents")
def get_commit(call: Call) -> Json:
    return views.commit(call.hub, call.repo, commit_named(call, call.arguments["ref"], 422))


@routes(f"GET {REPO}/compare/{{basehead*}}", needs="contents")
def compare(call: Call) -> Json:
    hub, repo, git = call.hub, call.repo, call.repo.git
    base, _, head = call.arguments["basehead"].partition("...")
    base, head = commit_named(call, base), commit_named(call, head)
    if call.accepts("diff"):
        return Response(200, diff(git, base, head), {"Content-Type": "application/vnd.github.diff"})
    ahead, behind = git.messages(f"{base}..{head}"), git.messages(f"{head}..{base}")
    return {
        "status": ("identical", "ahead", "behind", "diverged")[bool(ahead) + 2 * bool(behind)],
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "base_commit": views.commit(hub, repo, base),
        "merge_base_commit": views.commit(hub, repo, git.run("merge-base", base, head)),
        "commits": call.page(ahead, lambda it: views.commit(hub, repo, it[0])),
        "files": changed_files(git, base, head)[:300],
    }


@routes(f"GET {REPO}/activity", needs="contents")
def list_activity(call: Call) -> Json:
    query = call.query
    chosen = [
        it
        for it in call.repo.activity
        if query.get("ref", it["ref"]) in (it["ref"], it["ref"].removeprefix("refs/heads/"))
        and query.get("activity_type", it["activity_type"]) == it["activity_type"]
    ]
    # This route pages by cursors.
    chosen = chosen if query.get("direction") == "asc" else chosen[::-1]
    start = int(query.get("after", 0))
    end = start + min(int(query.get("per_page", 30)), 100)
    if end < len(chosen):
        call.headers["Link"] = f'<{call.request.link(after=end)}>; rel="next"'
    return [it | {"actor": views.user(call.hub, it["actor"])} for it in chosen[start:end]]
