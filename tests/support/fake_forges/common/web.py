"""Requests, answers and routes."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlencode

Json = Any
Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass
class Request:
    method: str
    path: str  # Still percent-encoded.
    query_string: str
    headers: dict[str, str]  # By names in lower case.
    body: bytes
    account: str | None = None  # Set by the fake, for the list of calls.

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.query_string, keep_blank_values=True))

    @property
    def origin(self) -> str:
        """The address by which the caller knows us, which may be a proxy's."""
        return f"http://{self.headers.get('host', '')}"

    @property
    def json(self) -> Json:
        return json.loads(self.body) if self.body.strip() else {}

    def link(self, **changes: object) -> str:
        """This request's address with other query parameters."""
        return f"{self.origin}{self.path}?{urlencode(self.query | changes)}"

    def __str__(self) -> str:
        return f"{self.method} {self.path}" + (f"?{self.query_string}" if self.query_string else "")


@dataclass
class Response:
    status: int = 200
    body: Json = None  # Bytes are sent as they are, None as nothing, and all else as JSON.
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """Ends a handler with this answer."""

    def __init__(self, status: int, body: Json = None, headers: dict[str, str] | None = None) -> None:
        self.response = Response(status, body, headers or {})


def compile_template(template: str) -> re.Pattern[str]:
    """`{name}` matches one segment, and `{name*}` any number."""
    parts = re.split(r"\{([^}]+)\}", template)
    return re.compile(
        "".join(
            re.escape(part) if i % 2 == 0 else "(.*)" if part.endswith("*") else "([^/]+)"
            for i, part in enumerate(parts)
        )
    )


@dataclass
class Route:
    method: str
    template: str
    handler: Callable[..., Any]
    options: dict[str, Any]

    @property
    def described_as(self) -> str:
        return self.template.replace("*}", "}")


class Router:
    """`@routes("GET /users/{name}", option=...)` adds a handler."""

    def __init__(self) -> None:
        self.routes: list[Route] = []

    def __call__(self, call: str, **options: Any) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            method, template = call.split()
            self.routes.append(Route(method, template, handler, options))
            return handler

        return add

    def find(self, method: str, path: str) -> tuple[Route, dict[str, str]] | None:
        """The route with the fewest parameters that fits, and their decoded values."""
        for route in sorted(self.routes, key=lambda route: route.template.count("{")):
            if route.method != method or route.template.rpartition("}")[2] not in path:
                continue
            if found := compile_template(route.template).fullmatch(path):
                names = re.findall(r"\{([^}*]+)", route.template)
                return route, dict(zip(names, map(unquote, found.groups()), strict=True))
        return None
