"""Users, organisations and teams."""

from common.web import Json
from github import views
from github.call import Call, found, refusal, routes
from github.model import Account


def named(call: Call, argument: str) -> Account:
    return found(call.hub.accounts.get(call.arguments[argument].lower()))


def organisation(call: Call) -> Account:
    account = named(call, "org")
    return found(account if account.type == "Organization" else None)


def person(call: Call) -> Account:
    """The caller, on a route that is closed to installations."""
    if call.grant:
        raise refusal(403, "Resource not accessible by integration")
    return call.actor


def team(call: Call) -> list[str]:
    org, grant = organisation(call), call.grant
    if grant and not (grant.installation.account is org and grant.allows("members", "read")):
        raise refusal(403, "Resource not accessible by integration")
    teams = org.teams if grant or call.actor.login in org.members else {}
    return found(teams.get(call.arguments["team_slug"].lower()))


@routes("GET /user")
def get_caller(call: Call) -> Json:
    return views.user(call.hub, person(call))


@routes("GET /users/{username}")
def get_user(call: Call) -> Json:
    return views.user(call.hub, named(call, "username"))


@routes("GET /orgs/{org}")
def get_organisation(call: Call) -> Json:
    return views.user(call.hub, organisation(call))


@routes("GET /orgs/{org}/teams/{team_slug}/members")
def list_team(call: Call) -> Json:
    return call.page(team(call), lambda login: views.user(call.hub, call.hub.accounts[login]))


@routes("GET /orgs/{org}/teams/{team_slug}/memberships/{username}")
def get_membership(call: Call) -> Json:
    found(named(call, "username").login in team(call) or None)
    return {"role": "member", "state": "active"}


@routes("GET /meta")
def get_meta(call: Call) -> Json:
    return {"verifiable_password_authentication": False, "installed_version": "3.19.0"}
