"""Cuts an OpenAPI description into a SQLite file, so that a fake forge reads only the parts that it uses.

usage: index_description.py DESCRIPTION.json INDEX
"""

import json
import sqlite3
import sys
from pathlib import Path


def main(source: str, target: str) -> None:
    document = json.loads(Path(source).read_bytes())
    groups = {name: document.get(name, {}) for name in ("paths", "webhooks")}
    groups |= {f"components/{name}": parts for name, parts in document["components"].items()}
    groups.pop("components/examples", None)
    with sqlite3.connect(target) as index:
        index.execute("CREATE TABLE parts (name TEXT PRIMARY KEY, json TEXT)")
        for group, parts in groups.items():
            rows = [(f"{group}/{name}", json.dumps(part)) for name, part in parts.items()]
            index.executemany("INSERT INTO parts VALUES (?, ?)", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
