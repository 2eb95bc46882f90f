"""Diffs as GitHub gives them, and the places in them that can take a comment."""

import re

from common.git import Git
from common.web import Json

STATUS = {"A": "added", "D": "removed", "R": "renamed", "M": "modified"}


def diff(git: Git, base: str, head: str) -> bytes:
    return git.call("diff", "--find-renames", f"{base}...{head}").stdout


def changed_files(git: Git, base: str, head: str) -> list[Json]:
    output = git.run("diff", "--find-renames", "--raw", "-z", "--no-abbrev", "--patch", f"{base}...{head}")
    listing, _, patches = output.partition("\0\0")
    words, files = iter(listing.split("\0")), []
    for patch in re.split(r"^diff --git ", patches, flags=re.MULTILINE)[1:]:
        if not (entry := next(words, "")):
            break
        *_, blob, status = entry.split()
        file: Json = {"previous_filename": next(words)} if status[0] == "R" else {}
        hunks = patch[patch.find("\n@@") + 1 :].removesuffix("\n") if "\n@@" in patch else None
        added, removed = ((hunks or "").count("\n" + sign) for sign in "+-")
        file |= {"filename": next(words), "sha": blob, "status": STATUS.get(status[0], "changed")}
        files.append(file | {"additions": added, "deletions": removed, "changes": added + removed})
        files[-1]["patch"] = hunks
    return files


def places(file: Json) -> list[Json]:
    """An unchanged line has a place on either side."""
    found, old, new, start = [], 0, 0, 0
    lines = (file["patch"] or "").split("\n")
    for position, line in enumerate(lines):
        if header := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
            old, new, start = int(header[1]), int(header[2]), position
            continue
        place = {"path": file["filename"], "position": position}
        place["diff_hunk"] = "\n".join(lines[start : position + 1])
        if line.startswith((" ", "+")):
            found.append(place | {"side": "RIGHT", "line": new})
            new += 1
        if line.startswith((" ", "-")):
            found.append(place | {"side": "LEFT", "line": old})
            old += 1
    return found
