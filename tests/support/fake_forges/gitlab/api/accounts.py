"""Users, tokens, groups and members."""

from datetime import timedelta

from common.site import MACHINES
from common.web import Json, Response
from gitlab.call import PAGES, PROJECT, Call, found, refusal, routes
from gitlab.entities import stamp
from gitlab.model import MAINTAINER, OWNER, VERSION, Namespace, Project, User, now


@routes("GET /version", login=True)
@routes("GET /metadata", login=True)
def version(_: Call) -> Json:
    return {"version": VERSION, "revision": "0123456789a", "enterprise": False}


def profile(call: Call, user: User) -> Json:
    is_bot = user.username in MACHINES or user.service_group is not None
    return call.show.user(user) | {"created_at": stamp(user.created_at), "bot": is_bot}


@routes("GET /user")
def own_user(call: Call) -> Json:
    return profile(call, call.user) | dict.fromkeys(("email", "commit_email"), call.user.person[1])


@routes("GET /users", takes=f"username search {PAGES}")
def users(call: Call) -> Response:
    name, part = call.params.get("username"), call.params.get("search", "").lower()
    rows = [user for user in call.lab.users.values() if part in user.username]
    return call.page([user for user in rows if name is None or user.username == name.lower()], call.show.user)


@routes("GET /users/{id}", login=True)
def user_by_id(call: Call) -> Json:
    if not call.path["id"].isdigit():
        raise refusal(404, "404 Not Found")
    return profile(call, found(call.lab.user(call.path["id"]), "User"))


@routes("GET /personal_access_tokens/self")
def own_token(call: Call) -> Json:
    return {
        "id": call.user.id,
        "name": "tests",
        "revoked": False,
        "active": True,
        "scopes": ["api"],
        "user_id": call.user.id,
        "created_at": stamp(call.user.created_at),
        "last_used_at": stamp(now()),
        "expires_at": (call.user.created_at + timedelta(days=365)).date().isoformat(),
    } | call.user.token_facts


@routes("GET /namespaces/{id}")
def namespace(call: Call) -> Json:
    """Only members see one, even if it is public."""
    space = call.lab.namespace(call.path["id"])
    return call.show.namespace(
        found(space if space and call.user in space.all_members() else None, "Namespace")
    )


def find_group(call: Call) -> Namespace:
    space = call.lab.namespace(call.path["id"])
    return found(None if space and space.user else space, "Group")


@routes("GET /groups/{id}", takes="with_projects:bool")
def group(call: Call) -> Json:
    return call.show.group(find_group(call))


@routes("POST /groups", takes="name! path! parent_id:int visibility=private|internal|public")
def create_group(call: Call) -> Json:
    parent = (
        found(call.lab.namespace(call.params["parent_id"]), "Group") if "parent_id" in call.params else None
    )
    if parent and parent.all_members().get(call.user, 0) < MAINTAINER:
        raise refusal(403)
    new = Namespace(call.params["path"], parent, members={call.user: OWNER})
    if call.lab.namespace(new.full_path):
        raise refusal(400, 'Failed to save group {:path=>["has already been taken"]}')
    call.lab.namespaces.append(new)
    return call.show.group(new)


def service_accounts(call: Call) -> list[User]:
    space = find_group(call)
    if space.all_members().get(call.user, 0) < OWNER:
        raise refusal(403)
    if space.parent:
        raise refusal(400, "400 Bad request - Group must be a top-level group")
    return [user for user in call.lab.users.values() if user.service_group is space]


def service_account(user: User) -> Json:
    return {"id": user.id, "username": user.username, "name": user.service_name, "email": user.person[1]}


@routes("GET /groups/{id}/service_accounts", takes=PAGES)
def list_service_accounts(call: Call) -> Response:
    return call.page(service_accounts(call), service_account)


@routes("POST /groups/{id}/service_accounts", takes="username! name")
def create_service_account(call: Call) -> Json:
    service_accounts(call)
    login = call.params["username"].lower()
    if call.lab.user(login) or call.lab.namespace(login):
        raise refusal(400, "400 Bad request - Username has already been taken")
    call.lab.users[login] = User(login, call.params.get("name", "Service account user"), find_group(call))
    return service_account(call.lab.users[login])


@routes("POST /groups/{id}/service_accounts/{user_id}/personal_access_tokens", takes="name! scopes!:list")
def create_service_token(call: Call) -> Json:
    user = call.pick(service_accounts(call), "user_id", "User")
    token = call.lab.new_token(user.username)
    call.lab.tokens[token], user.token_facts = user.username, {"scopes": call.params["scopes"]}
    return {"name": call.params["name"], "user_id": user.id, "token": token} | user.token_facts


def source(call: Call) -> Namespace | Project:
    return call.project if call.request.path.startswith("/api/v4/projects/") else find_group(call)


def levels(call: Call) -> dict[User, int]:
    return source(call).all_members() if "/members/all" in call.request.path else source(call).members


@routes("GET /groups/{id}/members", takes=f"query {PAGES}", login=True)
@routes("GET /groups/{id}/members/all", takes=f"query {PAGES}", login=True)
@routes(f"GET {PROJECT}/members", takes=f"query {PAGES}", login=True)
@routes(f"GET {PROJECT}/members/all", takes=f"query {PAGES}", login=True)
def members(call: Call) -> Response:
    rows = [row for row in levels(call).items() if call.params.get("query", "").lower() in row[0].username]
    return call.page(rows, lambda row: call.show.member(*row))


@routes("GET /groups/{id}/members/{user_id}", login=True)
@routes("GET /groups/{id}/members/all/{user_id}", login=True)
@routes(f"GET {PROJECT}/members/{{user_id}}", login=True)
@routes(f"GET {PROJECT}/members/all/{{user_id}}", login=True)
def member(call: Call) -> Json:
    user = call.pick(list(levels(call)), "user_id")
    return call.show.member(user, levels(call)[user])


def managed(call: Call) -> dict[User, int]:
    home = source(call)
    if home.all_members().get(call.user, 0) < (MAINTAINER if isinstance(home, Project) else OWNER):
        raise refusal(403)
    return home.members


@routes("POST /groups/{id}/members", takes="user_id:int username access_level!:int")
@routes(f"POST {PROJECT}/members", takes="user_id:int username access_level!:int")
def add_member(call: Call) -> Json:
    user = found(call.lab.user(call.params.get("user_id") or call.params.get("username")), "User")
    if user in managed(call):
        raise refusal(409, "Member already exists")
    managed(call)[user] = call.params["access_level"]
    return call.show.member(user, call.params["access_level"])


@routes("PUT /groups/{id}/members/{user_id}", takes="access_level!:int")
@routes(f"PUT {PROJECT}/members/{{user_id}}", takes="access_level!:int")
def edit_member(call: Call) -> Json:
    managed(call)[call.pick(list(managed(call)), "user_id")] = call.params["access_level"]
    return member(call)


@routes("DELETE /groups/{id}/members/{user_id}")
@routes(f"DELETE {PROJECT}/members/{{user_id}}")
def remove_member(call: Call) -> None:
    del managed(call)[call.pick(list(managed(call)), "user_id")]
