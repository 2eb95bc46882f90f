"""One call to the REST API: its parameters, what its path names, and the forms of its answer.

A route declares its parameters in `takes`: `name` is a text, `name:int` has a type, `name=a|b` one of some
values, and `name!` is required. As in GitLab they may come in the query, as JSON or as a form. GitLab
ignores any other, and here it is a violation.
"""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from email import message_from_bytes, policy
from functools import cached_property
from typing import TypeVar
from urllib.parse import parse_qsl

from common.web import Json, Refusal, Request, Response, Router
from gitlab.entities import Entities
from gitlab.model import Item, Lab, MergeRequest, Project, Record, User

T = TypeVar("T")
R = TypeVar("R", bound=Record)
routes = Router()
PAGES = "page:int per_page:int"
PROJECT = "/projects/{id}"
ISSUE = f"{PROJECT}/issues/{{issue_iid}}"
REQUEST = f"{PROJECT}/merge_requests/{{merge_request_iid}}"


def on_items(call: str, **options: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Adds a route for issues and for merge requests, whose path is in the place of ITEM."""

    def add(handler: Callable[..., T]) -> Callable[..., T]:
        for path in (ISSUE, REQUEST):
            routes(call.replace("ITEM", path), **options)(handler)
        return handler

    return add


def refusal(status: int, message: Json = None) -> Refusal:
    usual = {
        401: "401 Unauthorized",
        403: "403 Forbidden",
        404: "404 Not found",
        405: "405 Method Not Allowed",
    }
    return Refusal(status, {"message": message or usual[status]})


def found(thing: T | None, what: str = "") -> T:
    if thing is None:
        raise refusal(404, what and f"404 {what} Not Found")
    return thing


def sent_parameters(request: Request) -> Json:
    pairs: list[tuple[str, Json]] = list(parse_qsl(request.query_string, keep_blank_values=True))
    kind = request.headers.get("content-type", "")
    body: Json = {}
    if kind.startswith("multipart/"):
        form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + request.body, policy=policy.HTTP)
        for part in form.iter_parts():
            content: Json = part.get_payload(decode=True)
            value = (part.get_filename(), content) if part.get_filename() else content.decode()
            pairs.append((str(part.get_param("name", header="content-disposition")), value))
    elif "json" in kind:
        try:
            body = request.json or {}
        except ValueError:
            raise Refusal(400, {"error": "Invalid JSON format"}) from None
    else:
        pairs += parse_qsl(request.body.decode(), keep_blank_values=True)
    sent: Json = {}
    for key, value in pairs:
        name, _, inner = key.removesuffix("]").partition("[")
        if inner:
            sent.setdefault(name, {})[inner] = value
        elif name != key:
            sent.setdefault(name, []).append(value)
        else:
            sent[name] = value
    return sent | body


def as_time(text: str) -> datetime:
    at = datetime.fromisoformat(
        re.sub(r"\.(\d+)", lambda part: f".{part[1]:0<6.6}", text).replace("Z", "+00:00")
    )
    return at if at.tzinfo else at.replace(tzinfo=timezone.utc)


def as_list(value: Json) -> list[str]:
    words = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return [word.strip() for word in words.split(",") if word.strip()]


TYPES: dict[str, Callable[[Json], Json]] = {
    "": lambda value: str(value) if isinstance(value, int) else value + "",
    "int": int,
    "bool": lambda value: {"true": True, "1": True, "false": False, "0": False}[str(value).lower()],
    "time": as_time,
    "list": as_list,
    "ints": lambda value: [int(word) for word in as_list(value)],
    "any": lambda value: value,
}


class Call:
    def __init__(
        self, lab: Lab, request: Request, viewer: User | None, path: dict[str, str], takes: str
    ) -> None:
        self.lab, self.request, self.viewer, self.path = lab, request, viewer, path
        self.show = Entities(lab, viewer)
        self.params: Json = {}
        sent = sent_parameters(request)
        sent.pop("private_token", None)
        for name, required, kind, values in re.findall(r"(\w+)(!?)(?::(\w+))?(?:=(\S+))?", takes):
            value = sent.pop(name, None)
            if value is None:
                if required:
                    raise self.invalid(f"{name} is missing")
                continue
            try:
                self.params[name] = TYPES[kind](value)
            except (ValueError, TypeError, KeyError):
                raise self.invalid(f"{name} is invalid") from None
            if values and value not in values.split("|"):
                raise self.invalid(f"{name} does not have a valid value")
        for name in sent:
            lab.violation(request, f"the fake knows no parameter {name}")

    def invalid(self, error: str) -> Refusal:
        self.lab.violation(self.request, error)
        return Refusal(400, {"error": error})

    @property
    def user(self) -> User:
        if self.viewer is None:
            raise refusal(401)
        return self.viewer

    @cached_property
    def project(self) -> Project:
        key, request = self.path["id"], self.request
        project = self.lab.project(key)
        project = found(project if project and project.is_visible(self.viewer) else None, "Project")
        if key.lower() in (str(project.id), project.full_path.lower()):
            return project
        if request.method != "GET":
            raise refusal(405, "Non GET methods are not allowed for moved projects")
        path = re.sub("/projects/[^/]+", f"/projects/{project.id}", request.path, count=1)
        url = request.origin + path + (f"?{request.query_string}" if request.query_string else "")
        text = f"This resource has been moved permanently to {url}"
        raise Refusal(301, text.encode(), {"Location": url, "Content-Type": "text/plain"})

    def need(self, level: int) -> Project:
        if self.project.level(self.user) < level:
            raise refusal(403)
        return self.project

    def need_unarchived(self) -> None:
        if self.project.settings["archived"]:
            raise refusal(403)

    @cached_property
    def item(self) -> Item:
        if self.request.method != "GET":
            self.need_unarchived()
        if "issue_iid" in self.path:
            number, among = self.path["issue_iid"], self.project.issues
        else:
            number, among = self.path["merge_request_iid"], list(self.project.merge_requests)
        return found(next((i for i in among if str(i.iid) == number and i.is_visible(self.viewer)), None))

    @property
    def merge_request(self) -> MergeRequest:
        assert isinstance(self.item, MergeRequest)
        return self.item

    def pick(self, records: Sequence[R], parameter: str, what: str = "") -> R:
        return found(next((each for each in records if str(each.id) == self.path[parameter]), None), what)

    def ordered(self, records: Sequence[R], sort: str = "desc") -> list[R]:
        field = self.params.get("order_by", "id")
        return sorted(
            records,
            key=lambda each: (getattr(each, field, 0), each.id),
            reverse=self.params.get("sort", sort) == "desc",
        )

    def page(self, rows: Sequence[T], show: Callable[[T], Json]) -> Response:
        number, size = max(self.params.get("page", 1), 1), min(self.params.get("per_page", 20), 100)
        if size < 1:
            raise self.invalid("per_page does not have a valid value")
        last = max(-(-len(rows) // size), 1)
        before, after = number - 1 if 1 < number <= last else "", number + 1 if number < last else ""
        pages = {"prev": before, "next": after, "first": 1, "last": last}
        links = [
            f'<{self.request.link(page=n, per_page=size)}>; rel="{rel}"' for rel, n in pages.items() if n
        ]
        headers = {
            "Link": ", ".join(links),
            "X-Page": number,
            "X-Per-Page": size,
            "X-Prev-Page": before,
            "X-Next-Page": after,
            "X-Total": len(rows),
            "X-Total-Pages": last,
        }
        body = [show(row) for row in rows[(number - 1) * size : number * size]]
        return Response(200, body, {name: str(value) for name, value in headers.items()})
