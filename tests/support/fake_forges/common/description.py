"""Holds requests, answers and webhooks against a maker's OpenAPI 3 description."""

import json
import re
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common.web import Json, Request, Response

TOOLS = Path(__file__).resolve().parents[4] / ".tools"


class Description:
    def __init__(self, source: Path | Json) -> None:
        """`source` is a whole description, or an index of one by scripts/index_description.py."""
        self.index = None
        self.parts: dict[str, Json] = {}
        self.validators: dict[str, Any] = {}
        if isinstance(source, Path):
            self.index = sqlite3.connect(f"{source.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        else:
            self.document = source

    def part(self, *keys: str) -> Json:
        """Such as ("paths", "/user") or ("components", "schemas", "issue"). None if there is none."""
        name = "/".join(keys)
        if name not in self.parts:
            if self.index:
                row = self.index.execute("SELECT json FROM parts WHERE name = ?", [name]).fetchone()
                self.parts[name] = row and json.loads(row[0])
            else:
                found = self.document
                for key in keys:
                    found = found and found.get(key)
                self.parts[name] = found
        return self.parts[name]

    def follow(self, node: Json) -> Json:
        while isinstance(node, dict) and isinstance(node.get("$ref"), str):
            node = self.part(*node["$ref"].split("/")[1:])
        return node

    def operation(self, method: str, template: str) -> Json:
        return (self.part("paths", template) or {}).get(method.lower())

    def json_schema(self, node: Json, definitions: dict[str, Json]) -> Json:
        """OpenAPI's dialect as plain JSON Schema. What it refers to is added to `definitions`."""
        if not isinstance(node, dict):
            return node
        plain: Json = {}
        for key, value in node.items():
            if key == "$ref":
                name = value.rpartition("/")[2]
                if name not in definitions:
                    definitions[name] = {}
                    definitions[name] = self.json_schema(self.follow(node), definitions)
                plain["allOf"] = [{"$ref": f"#/definitions/{name}"}]
            elif key == "properties":
                plain[key] = {name: self.json_schema(each, definitions) for name, each in value.items()}
            elif key in ("allOf", "anyOf", "oneOf"):
                # The makers' alternatives overlap, so that real answers fit more than one.
                plain[key.replace("one", "any")] = [self.json_schema(each, definitions) for each in value]
            elif key in ("items", "additionalProperties", "not"):
                plain[key] = self.json_schema(value, definitions)
            elif key not in ("example", "examples", "default", "discriminator", "id"):
                plain[key] = value
        return {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") else plain

    def faults(self, schema: Json, value: Json) -> list[str]:
        import jsonschema_rs

        key = json.dumps(schema)
        if key not in self.validators:
            definitions: dict[str, Json] = {}
            root = {"allOf": [self.json_schema(schema, definitions)], "definitions": definitions}
            # Real addresses, such as a bot's with its brackets, are looser than the format.
            formats = {"email": lambda text: "@" in text}
            self.validators[key] = jsonschema_rs.Draft4Validator(root, formats=formats, validate_formats=True)
        return [fault for error in self.validators[key].iter_errors(value) for fault in causes(error)][:5]

    def field_names(self, schema: Json) -> set[str]:
        schema = self.follow(schema)
        inner = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, [])]
        return set(schema.get("properties", {})).union(*map(self.field_names, inner))

    def check_request(self, template: str, arguments: Mapping[str, str], request: Request) -> list[str]:
        """Stricter than a server, which would ignore a parameter or field that it does not know."""
        operation = self.operation(request.method, template)
        if operation is None:
            return ["the description has no such operation"]
        faults, query = [], request.query
        shared = self.part("paths", template).get("parameters", [])
        for parameter in map(self.follow, shared + operation.get("parameters", [])):
            name, place = parameter["name"], parameter["in"]
            if place not in ("path", "query"):
                continue
            text = arguments.get(name) if place == "path" else query.pop(name, query.pop(f"{name}[]", None))
            if text is not None:
                schema = parameter.get("schema", {})
                found = [self.faults(schema, value) for value in readings(text)]
                faults += [f"parameter {name}: {fault}" for fault in found[0] if all(found)]
            elif parameter.get("required"):
                faults.append(f"parameter {name} is missing")
        faults += [f"unknown parameter {name}" for name in query]

        body = self.follow(operation.get("requestBody", {}))
        schema = body.get("content", {}).get("application/json", {}).get("schema")
        if schema is None or request.headers.get("content-type", "").startswith("multipart/"):
            return faults
        if not request.body.strip():
            return faults + ["the body is missing"] * bool(body.get("required"))
        try:
            value = request.json
        except ValueError:
            return [*faults, "the body is not JSON"]
        if isinstance(value, dict) and (known := self.field_names(schema)):
            faults += [f"unknown field {name}" for name in value if name not in known]
        return faults + [f"request{fault}" for fault in self.faults(schema, value)]

    def answer_schema(self, method: str, template: str, status: int) -> Json:
        answer = self.follow((self.operation(method, template) or {}).get("responses", {}).get(str(status)))
        return (answer or {}).get("content", {}).get("application/json", {}).get("schema")

    def check_response(self, method: str, template: str, response: Response) -> list[str]:
        """The makers list few of the redirects and refusals that they send, so those may be unlisted."""
        listed = (self.operation(method, template) or {}).get("responses", {})
        if response.status < 300 and str(response.status) not in listed:
            return [f"the description has no answer {response.status}"]
        schema = self.answer_schema(method, template, response.status)
        if schema is None or isinstance(response.body, bytes):
            return []
        return [f"answer {response.status}{fault}" for fault in self.faults(schema, response.body)]


def readings(text: str) -> list[Json]:
    """What the text of a parameter may stand for."""
    typed = [json.loads(text)] if re.fullmatch(r"-?(0|[1-9][0-9]*)|true|false", text) else []
    return [text, *typed, text.split(","), typed or [text]]


def causes(error: Any) -> list[str]:
    """Of alternatives that all failed, the faults of the one that got furthest."""
    alternatives = [each for each in getattr(error.kind, "context", None) or [] if each]
    if not alternatives:
        return ["".join(f"/{key}" for key in error.instance_path) + f": {error.message[-200:]}"]
    best = max(alternatives, key=lambda errors: max(len(each.instance_path) for each in errors))
    return [fault for each in best for fault in causes(each)]
