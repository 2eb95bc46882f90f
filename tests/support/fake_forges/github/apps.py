"""Apps: their JWTs, installations and tokens, and the pages on which a person makes and installs one."""

import base64
import json
import re
import secrets
import time
from urllib.parse import parse_qsl, urlencode

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from common.web import Json, Request, Response, Router
from github import accounts, hooks, views
from github.call import REPO, Call, found, refusal, routes
from github.hub import APP_EVENTS, Hub
from github.model import App, Grant, random_text, stamp

# The browser is alice's, and she presses each page's button.
pages = Router()
MANIFEST_KEYS = {
    *("name", "url", "description", "public", "hook_attributes", "default_events", "default_permissions"),
    *("redirect_url", "callback_urls", "setup_url", "setup_on_update", "request_oauth_on_install"),
}


def decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


def signer(hub: Hub, jwt: str) -> App:
    try:
        header, claims, signature = jwt.split(".")
        algorithm, said = json.loads(decode(header))["alg"], json.loads(decode(claims))
        app = next(it for it in hub.apps if str(said["iss"]) in (str(it.id), it.client_id))
        key = serialization.load_pem_public_key(app.public_key)
        assert isinstance(key, rsa.RSAPublicKey)
        key.verify(decode(signature), f"{header}.{claims}".encode(), padding.PKCS1v15(), hashes.SHA256())
    except (ValueError, KeyError, StopIteration, InvalidSignature):
        algorithm = None
    if algorithm != "RS256":
        raise refusal(401, "A JSON web token could not be decoded")
    issued, expires, now = said.get("iat"), said.get("exp"), time.time()
    if not isinstance(issued, int) or issued > now:
        raise refusal(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
    if not isinstance(expires, int) or expires <= now:
        raise refusal(401, "'Expiration time' claim ('exp') must be a numeric value representing the future")
    if expires > now + 600:
        raise refusal(401, "'Expiration time' claim ('exp') is too far in the future")
    return app


@routes("GET /app", login="app")
def get_app(call: Call) -> Json:
    return views.app(call.hub, found(call.app))


@routes("GET /apps/{app_slug}")
def get_named_app(call: Call) -> Json:
    app = next((it for it in call.hub.apps if it.slug == call.arguments["app_slug"]), None)
    return views.app(call.hub, found(app))


@routes("GET /app/hook/config", login="app")
def get_hook(call: Call) -> Json:
    hook = found(call.app).hook
    found(hook.config.get("url"))
    return hooks.config_view(hook)


@routes("GET /app/hook/deliveries", login="app")
def list_deliveries(call: Call) -> Json:
    return hooks.deliveries(call, found(call.app).hook)


@routes("PATCH /app/hook/config", login="app")
def update_hook(call: Call) -> Json:
    found(call.app).hook.config |= call.body
    return get_hook(call)


@routes("GET /app/installations", login="app")
def list_installations(call: Call) -> Json:
    own = [it for it in call.hub.installations if it.app is call.app]
    return call.page(own, lambda it: views.installation(call.hub, it))


@routes(f"GET {REPO}/installation", login="app")
@routes("GET /orgs/{org}/installation", login="app")
@routes("GET /users/{username}/installation", login="app")
def find_installation(call: Call) -> Json:
    if call.target:
        owner = call.repo.owner
    else:
        owner = accounts.organisation(call) if "org" in call.arguments else accounts.named(call, "username")
    return views.installation(call.hub, found(call.hub.installation(found(call.app), owner)))


@routes("POST /app/installations/{installation_id}/access_tokens", login="app", status=201)
def create_token(call: Call) -> Json:
    hub, app, body = call.hub, found(call.app), call.body
    own = {it.id: it for it in hub.installations if it.app is app}
    installation = found(own.get(call.number("installation_id")))
    permissions = body.get("permissions") or app.permissions
    if any(app.permissions.get(name) not in (level, "write") for name, level in permissions.items()):
        raise refusal(422, "The permissions requested are not granted to this installation.")
    wanted = [name.lower() for name in body.get("repositories", [])] + body.get("repository_ids", [])
    reachable = [it for it in hub.repos.values() if it.owner is installation.account]
    chosen = [it for it in reachable if it.name.lower() in wanted or it.id in wanted]
    if len(chosen) < len(set(wanted)):
        message = "There is at least one repository that does not exist or is not accessible"
        raise refusal(422, f"{message} to the parent installation.")
    grant = Grant(installation, permissions | {"metadata": "read"}, chosen or None, time.time() + 3600)
    jwt = f"eyJhbGciOiJFUzI1NiIsInR5cCI6IkpXVCJ9.eyJ{random_text(380)}.{secrets.token_urlsafe(64)}"
    token = f"ghs_{random_text(36)}" if hub.enterprise else f"ghs_{app.id}_{jwt}"
    hub.grants[token] = grant
    return {
        "token": token,
        "expires_at": stamp(grant.expires),
        "permissions": grant.permissions,
        "repository_selection": "selected" if chosen else "all",
        "repositories": [views.repo(hub, it) for it in chosen] or None,
    }


@routes("DELETE /installation/token", status=204)
def revoke_token(call: Call) -> None:
    found(call.grant).expires = 0


@routes("GET /installation/repositories")
def list_repositories(call: Call) -> Json:
    if call.grant is None:
        raise refusal(403, "You must authenticate with an installation access token.")
    covered = [it for it in call.hub.repos.values() if call.grant.covers(it)]
    return call.counted("repositories", covered, lambda it: views.repo(call.hub, it))


@routes("POST /app-manifests/{code}/conversions", login="none", status=201)
def convert_manifest(call: Call) -> Json:
    app = found(call.hub.manifest_codes.pop(call.arguments["code"], None))
    secret = app.hook.config["secret"] if app.hook.config.get("url") else None
    keys = {"pem": app.private_key, "webhook_secret": secret, "client_secret": secrets.token_hex(20)}
    return views.app(call.hub, app) | keys


def manifest_faults(hub: Hub, manifest: Json) -> list[str]:
    permissions = manifest.get("default_permissions", {})
    known = hub.rest.description.part("components", "schemas", "app-permissions")["properties"]
    faults = [f"unknown key {key}" for key in manifest.keys() - MANIFEST_KEYS]
    faults += [f"{key} is missing" for key in ("url", "redirect_url") if not manifest.get(key)]
    if not manifest.get("hook_attributes", {"url": True}).get("url"):
        faults.append("hook_attributes.url is missing")
    if len(manifest.get("name", "")) > 34:
        faults.append("the name is longer than 34 characters")
    for name, level in permissions.items():
        if level not in known.get(name, {}).get("enum", []):
            faults.append(f"there is no permission {name}: {level}")
    for event in manifest.get("default_events", []):
        if not {*permissions, "metadata"} & set(APP_EVENTS.get(event, "").split()):
            faults.append(f"no permission supports the event {event}")
    return faults


def redirect(url: str, request: Request, **parameters: object) -> Response:
    state = {"state": request.query["state"]} if "state" in request.query else {}
    return Response(302, None, {"Location": url + "?&"["?" in url] + urlencode(parameters | state)})


@pages("POST /settings/apps/new")
@pages("POST /organizations/{owner}/settings/apps/new")
def register(hub: Hub, request: Request, owner: str = "alice") -> Response:
    account = found(hub.accounts.get(owner.lower()))
    found((account.type == "Organization") == request.path.startswith("/organizations/") or None)
    manifest = json.loads(dict(parse_qsl(request.body.decode()))["manifest"])
    if faults := manifest_faults(hub, manifest):
        hub.violation(request, "; ".join(faults))
        raise refusal(422, "Invalid GitHub App configuration", errors=faults)
    name = manifest.get("name", "app")
    while re.sub("[^a-z0-9]+", "-", name.lower()) + "[bot]" in hub.accounts:
        name += "-2"  # The page asks for another name.
    app = hub.add_app(
        name, account, manifest.get("default_permissions", {}), manifest.get("default_events", [])
    )
    if hook := manifest.get("hook_attributes"):
        app.hook.config["url"], app.hook.active = hook["url"], hook.get("active", True)
    app.setup_url = manifest.get("setup_url")
    code = secrets.token_hex(20)
    hub.manifest_codes[code] = app
    return redirect(manifest["redirect_url"], request, code=code)


@pages("GET /{apps}/{slug}/installations/new")
def install(hub: Hub, request: Request, apps: str, slug: str) -> Response:
    named = (it for it in hub.apps if views.app(hub, it)["html_url"] == f"{hub.web}/{apps}/{slug}")
    app = found(next(named, None))
    installation = hub.installation(app, app.owner) or hub.install(app, app.owner)
    if app.hook.active and app.hook.config.get("url"):
        about = {"installation": views.installation(hub, installation)}
        sender = views.user(hub, hub.accounts["alice"])
        hooks.deliver(hub, app.hook, "installation", about | {"action": "created", "sender": sender})
    if app.setup_url:
        return redirect(app.setup_url, request, installation_id=installation.id, setup_action="install")
    return Response(200, b"Installed.", {"Content-Type": "text/html"})
