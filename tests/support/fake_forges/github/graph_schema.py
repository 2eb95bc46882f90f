"""GitHub's GraphQL schema, cut to the fields that a query names, since the whole takes a second to build."""

import re
from functools import cache
from typing import Any

import graphql

from common.description import TOOLS

# The types that an interface may turn out to be.
OBJECTS = (
    *("User", "Bot", "Organization", "Repository", "Issue", "IssueComment", "ClosedEvent"),
    *("PullRequest", "PullRequestReview", "PullRequestReviewComment"),
)


@cache
def definitions() -> dict[str, str]:
    text = "".join((TOOLS / "github-api/schema.graphql").read_text().split('"""')[::2])
    parts = re.split(r"\n(?=(?:type|interface|union|enum|input|scalar|directive) )", "\n" + text)[1:]
    return {part.split(None, 2)[1]: part for part in parts}


def pruned(name: str, words: frozenset[str]) -> str:
    """A field starts a line, two spaces in."""
    text = definitions()[name]
    if not text.startswith(("type", "interface")):
        return text
    head, *fields = re.split(r"\n  (?=\w)", text.rstrip().removesuffix("}"))
    kept = [field for field in fields if re.split(r"\W", field, maxsplit=1)[0] in words]
    return head.partition("{")[0] + ("{" + "\n".join(kept) + "}" if kept else "")


@cache
def schema_for(words: frozenset[str]) -> Any:
    known = definitions()
    if words & {"__type", "__schema"}:
        texts = {name: text for name, text in known.items() if name[0] != "@"}
    else:
        texts, waiting = {}, {"Query", "Mutation", *OBJECTS, *(words & known.keys())}
        while waiting:
            name = waiting.pop()
            texts[name] = pruned(name, words)
            waiting |= (set(re.findall(r"\b[A-Z]\w+", texts[name])) & known.keys()) - texts.keys()
    document = graphql.parse("\n".join(texts.values()), no_location=True)
    return graphql.build_ast_schema(document, assume_valid=True, assume_valid_sdl=True)
