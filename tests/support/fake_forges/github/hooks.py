"""The webhooks of repositories and Apps."""

import hmac
import json
import uuid
from collections.abc import Callable
from urllib.parse import urlencode

from common.web import Json
from github import views
from github.call import REPO, Call, found, invalid, refusal, routes
from github.hub import Hub
from github.model import Account, Hook, Repo


def emit(hub: Hub, repo: Repo, sender: Account, name: str, payload: Callable[[], Json]) -> None:
    """`name` is an event, with its action after a dot if it has one."""
    event, _, action = name.partition(".")
    hooks: list[tuple[Hook, Json]] = [(hook, {}) for hook in repo.hooks]
    hooks += [
        (it.app.hook, {"installation": views.installation(hub, it)})
        for it in hub.installations
        if it.account is repo.owner
    ]
    for hook, more in hooks:
        if hook.active and hook.config.get("url") and {event, "*"} & set(hook.events):
            more |= {"repository": views.repo(hub, repo), "sender": views.user(hub, sender)}
            if repo.owner.type == "Organization":
                more["organization"] = views.user(hub, repo.owner)
            if event == "push":
                # Only here are these times numbers.
                more["repository"] |= {"created_at": 1577836800, "pushed_at": 1577836800}
            deliver(hub, hook, event, ({"action": action} if action else {}) | more | payload())


def deliver(hub: Hub, hook: Hook, event: str, payload: Json) -> None:
    name = "-".join(filter(None, [event, payload.get("action")])).replace("_", "-")
    description = hub.deliveries.description
    schema = description.part("webhooks", name)["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    payload = hub.deliveries.fit(schema, payload)
    for fault in description.faults(schema, payload):
        hub.violation(f"webhook {name}", fault)
    headers = {
        "User-Agent": "GitHub-Hookshot/0000000",
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-GitHub-Hook-ID": str(hook.id),
    }
    body = json.dumps(payload, ensure_ascii=False).encode()
    if hook.config.get("content_type") != "json":
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        body = urlencode({"payload": body}).encode()
    if secret := hook.config.get("secret"):
        for header, digest in (("X-Hub-Signature", "sha1"), ("X-Hub-Signature-256", "sha256")):
            headers[header] = f"{digest}={hmac.new(secret.encode(), body, digest).hexdigest()}"
    hub.sender.send(
        hook.config["url"], headers, body, lambda status: hook.deliveries.insert(0, (event, status))
    )


def deliveries(call: Call, hook: Hook) -> Json:
    return call.page(hook.deliveries, lambda it: {"event": it[0], "status_code": it[1]})


def config_view(hook: Hook) -> Json:
    hidden = {"secret": "********"} if hook.config.get("secret") else {}
    return {"content_type": "form", "insecure_ssl": "0"} | hook.config | hidden


def view(hook: Hook) -> Json:
    fixed = {"type": "Repository", "name": "web"}
    return fixed | {"id": hook.id, "active": hook.active, "events": hook.events, "config": config_view(hook)}


def hooks_of(call: Call) -> list[Hook]:
    if not call.has_role("admin"):
        raise refusal(404, "Not Found")
    call.require("repository_hooks", "read" if call.request.method == "GET" else "write", "admin")
    return call.repo.hooks


def named_hook(call: Call) -> Hook:
    return found(next((hook for hook in hooks_of(call) if hook.id == call.number("hook_id")), None))


@routes(f"GET {REPO}/hooks", needs="repository_hooks")
def list_hooks(call: Call) -> Json:
    return call.page(hooks_of(call), view)


@routes(f"POST {REPO}/hooks", needs="repository_hooks", status=201)
def create_hook(call: Call) -> Json:
    hub, hooks, body = call.hub, hooks_of(call), call.body
    hook = Hook(hub.new_id("hook"), body["config"], body.get("events", ["push"]), body.get("active", True))
    if any(it.config["url"] == hook.config["url"] and set(it.events) & set(hook.events) for it in hooks):
        raise invalid("Hook", "url", message="Hook already exists on this repository")
    hooks.append(hook)
    ping = {"zen": "Keep it logically awesome.", "hook_id": hook.id, "hook": view(hook)}
    about = {"repository": views.repo(hub, call.repo), "sender": views.user(hub, call.actor)}
    deliver(hub, hook, "ping", ping | about)
    return view(hook)


@routes(f"GET {REPO}/hooks/{{hook_id}}/deliveries", needs="repository_hooks")
def list_deliveries(call: Call) -> Json:
    return deliveries(call, named_hook(call))


@routes(f"PATCH {REPO}/hooks/{{hook_id}}", needs="repository_hooks")
def update_hook(call: Call) -> Json:
    hook, body = named_hook(call), call.body
    events = body.get("events", hook.events) + body.get("add_events", [])
    hook.events = [event for event in events if event not in body.get("remove_events", [])]
    hook.config, hook.active = body.get("config", hook.config), body.get("active", hook.active)
    return view(hook)


@routes(f"DELETE {REPO}/hooks/{{hook_id}}", needs="repository_hooks", status=204)
def delete_hook(call: Call) -> None:
    call.repo.hooks.remove(named_hook(call))
