"""Turns a Swagger 2 description into as much of OpenAPI 3 as description.py reads."""

from common.web import Json

OUTSIDE_SCHEMA = ("name", "in", "required", "description")


def with_content(part: Json) -> Json:
    """For a body or an answer. A file has no schema."""
    schema = part.get("schema")
    if schema is None or schema.get("type") == "file":
        return part
    return {"required": part.get("required"), "content": {"application/json": {"schema": schema}}}


def from_swagger(document: Json) -> Json:
    """Changes `document` in place. References keep pointing to /definitions and /responses."""
    document["responses"] = {name: with_content(each) for name, each in document.get("responses", {}).items()}
    for operation in (each for methods in document["paths"].values() for each in methods.values()):
        operation["responses"] = {
            str(code): with_content(each) for code, each in operation["responses"].items()
        }
        for parameter in operation.get("parameters", []):
            if parameter["in"] == "body":
                operation["requestBody"] = with_content(parameter)
            elif parameter.get("type") != "file":
                parameter["schema"] = {
                    key: value for key, value in parameter.items() if key not in OUTSIDE_SCHEMA
                }
    return document
