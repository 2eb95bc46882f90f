"""Cuts a view to a schema, so that a client sees only what the description promises for that answer.

GitHub gives one thing in many shapes. A required field that the fake does not model gets a blank value.
"""

from common.description import Description
from common.web import Json

BLANKS = {"integer": 0, "number": 0, "boolean": False, "array": []}
BLANK_TEXTS = {
    "uri": "http://unmodelled.invalid/",
    "uri-template": "http://unmodelled.invalid/",
    "date-time": "2020-01-01T00:00:00Z",
    "email": "nobody@unmodelled.invalid",
}


class Shaper:
    def __init__(self, description: Description) -> None:
        self.description = description
        # With the schema itself, so that its id stays taken.
        self.flattened: dict[int, tuple[Json, Json]] = {}

    def flat(self, schema: Json) -> Json:
        """The schema without `$ref` and `allOf` at its top, and with a set of `types`."""
        if id(schema) not in self.flattened:
            flat = dict(self.description.follow(schema))
            kinds = flat.get("type", [])
            flat["types"] = {kinds} if isinstance(kinds, str) else set(kinds)
            is_nullable = flat.get("nullable")
            flat["choices"] = flat.get("anyOf") or flat.get("oneOf") or []
            for part in map(self.flat, flat.get("allOf", [])):
                mine, theirs = flat.get("properties", {}), part.get("properties", {})
                both = {name: {"allOf": [mine[name], theirs[name]]} for name in mine if name in theirs}
                types = flat["types"] & part["types"] or flat["types"] or part["types"]
                flat = part | flat | {"types": types, "choices": flat["choices"] or part["choices"]}
                flat["properties"] = mine | theirs | both
                flat["required"] = flat.get("required", []) + part.get("required", [])
            if is_nullable:
                flat["types"] = flat["types"] | {"null"}
            self.flattened[id(schema)] = (schema, flat)
        return self.flattened[id(schema)][1]

    def may_be_null(self, schema: Json) -> bool:
        flat = self.flat(schema)
        return "null" in flat["types"] or any(map(self.may_be_null, flat["choices"]))

    def blank(self, schema: Json) -> Json:
        flat = self.flat(schema)
        if self.may_be_null(schema) and None in flat.get("enum", [None]):
            return None
        if "enum" in flat:
            return flat["enum"][0]
        if flat["choices"]:
            return self.blank(flat["choices"][0])
        if "string" in flat["types"]:
            return BLANK_TEXTS.get(flat.get("format"), "")
        return next((BLANKS[kind] for kind in flat["types"] if kind in BLANKS), self.fit(schema, {}))

    def likeness(self, schema: Json, value: Json) -> int:
        flat = self.flat(schema)
        if isinstance(value, list):
            return "array" in flat["types"]
        if "properties" not in flat:
            return -1000
        lacking = set(flat.get("required", [])) - value.keys()
        return 100 * len(value.keys() & flat["properties"]) - len(lacking)

    def fit(self, schema: Json, value: Json) -> Json:
        if not isinstance(value, dict | list):
            return value
        flat = self.flat(schema)
        if flat["choices"] and not flat.get("properties"):
            return self.fit(max(flat["choices"], key=lambda each: self.likeness(each, value)), value)
        if isinstance(value, list):
            return [self.fit(flat["items"], each) for each in value] if "items" in flat else value
        fields, required = flat.get("properties"), flat.get("required", [])
        if not fields:
            return value
        fitted = {
            name: self.fit(fields[name], each) if name in fields else each
            for name, each in value.items()
            if name in required
            or (name not in fields and flat.get("additionalProperties"))
            or (name in fields and (each is not None or self.may_be_null(fields[name])))
        }
        for name in required:
            if name not in fitted:
                fitted[name] = self.blank(fields[name]) if name in fields else None
        return fitted
