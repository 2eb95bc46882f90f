"""Holds the REST API against GitLab's own description, if HOPGATE_TEST_GITLAB_OPENAPI names a copy.

No package carries it. It is doc/api/openapi/openapi_v2.yaml in GitLab's repository. That file is generated
from code that declares few of its answers' types, so `loosen` allows for what it gets wrong. In return, an
answer may have no field that it does not name.
"""

import json
import re
from datetime import datetime
from pathlib import Path

from common.description import Description
from common.swagger import from_swagger
from common.web import Json, Response

# Documented in doc/api, but left out of some editions of the description.
UNDESCRIBED = re.compile(
    r"/user$|/users(/\{id\})?$|/(notes|discussions|labels|resource_(label|state)_events)\b"
)
# Newer than some editions: the hooks' of 19.0, and bulk_publish's of 19.2.
NEWER = {"signing_token", "token_present", "signing_token_present", "reviewer_state", "note", "internal"}


def shape(template: str) -> str:
    return re.sub(r"\{[^}]*\}", "{}", template.removeprefix("/api/v4"))


def loosen(schema: Json) -> Json:
    """It gives an undeclared type as a string, a list of entities as one, and nothing as nullable."""
    if "$ref" in schema:
        return {"anyOf": [schema, {"type": "array", "items": schema}], "nullable": True}
    if "properties" in schema:
        fields: Json = {name: {} for name in NEWER} | {
            name: loosen(each) for name, each in schema["properties"].items()
        }
        return {"type": "object", "properties": fields, "additionalProperties": False, "nullable": True}
    if schema.get("type") == "array":
        return {"type": "array", "items": loosen(schema.get("items", {})), "nullable": True}
    if schema.get("type") in ("integer", "boolean", "number") or schema.get("format") == "date-time":
        return {key: schema[key] for key in ("type", "format") if key in schema} | {"nullable": True}
    return {}


class Described:
    def __init__(self, file: Path) -> None:
        import yaml

        document = from_swagger(yaml.load(file.read_bytes(), yaml.CSafeLoader))
        for name, schema in document["definitions"].items():
            if not re.match("(post|put|patch|delete)Api", name):
                document["definitions"][name] = loosen(schema)
        # It requires of each action of a commit what only some kinds of action need.
        if commit := document["definitions"].get("postApiV4ProjectsIdRepositoryCommits"):
            commit["properties"]["actions"]["items"]["required"] = ["action", "file_path"]
        self.description = Description(json.loads(json.dumps(document, default=str)))
        self.templates = {
            (method.upper(), shape(template)): template
            for template, methods in document["paths"].items()
            for method in methods
        }

    def faults(self, method: str, route: str, parameters: Json, response: Response) -> list[str]:
        template = self.templates.get((method, shape(route)))
        if template is None:
            return [] if UNDESCRIBED.search(route) else ["the description has no such operation"]
        described, operation = self.description, self.description.operation(method, template)
        schemas = {each["name"]: each.get("schema", {}) for each in operation.get("parameters", [])}
        if content := operation.get("requestBody", {}).get("content"):
            schemas |= described.follow(content["application/json"]["schema"]).get("properties", {})
        faults = [f"unknown parameter {name}" for name in parameters if name not in {*schemas, *NEWER}]
        for name, value in parameters.items():
            if name in schemas and not isinstance(value, tuple):
                sent = value.isoformat() if isinstance(value, datetime) else value
                faults += [f"parameter {name}{fault}" for fault in described.faults(schemas[name], sent)]

        # It often gives one status of success for another, so any of them names the answer's form.
        for status in (200, 201) if isinstance(response.body, dict | list) and response.status != 202 else ():
            if schema := described.answer_schema(method, template, status):
                faults += [f"answer{fault}" for fault in described.faults(loosen(schema), response.body)]
        return faults
