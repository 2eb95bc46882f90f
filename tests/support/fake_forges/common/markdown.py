"""The prose of a Markdown text, where a forge looks for mentions and closing words."""

import re
from html.parser import HTMLParser

UNSEARCHED = ("pre", "code", "a", "style", "script")


class Prose(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self.inside: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in UNSEARCHED:
            self.inside.append(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in self.inside:
            self.inside.remove(tag)

    def handle_data(self, data: str) -> None:
        if not self.inside:
            self.texts.append(data)


def prose(markdown: str) -> list[str]:
    """The text nodes of the rendered text, but for those in code and links."""
    from markdown_it import MarkdownIt

    parser = Prose()
    parser.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
    parser.close()
    return parser.texts


def mentions(markdown: str, pattern: re.Pattern[str]) -> set[str]:
    """The names, in lower case, that the one group of the forge's `pattern` finds."""
    if not re.search("@|&#|&commat", markdown):
        return set()
    return {name.lower() for text in prose(markdown) for name in pattern.findall(text)}
