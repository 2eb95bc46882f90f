"""Serves a stateful fake of a forge on loopback, until standard input closes.

It prints one line of JSON with its address and its accounts' tokens. common/site.py has the controls.
"""

import argparse
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True


def main() -> None:
    from common.server import serve

    parser = argparse.ArgumentParser(description=__doc__)
    forges = parser.add_subparsers(dest="forge", required=True)
    forges.add_parser("github").add_argument("--enterprise", action="store_true")
    forges.add_parser("gitlab")
    forges.add_parser("forgejo").add_argument("--gitea", required=True, metavar="URL")
    forge, *options = vars(parser.parse_args()).values()

    with tempfile.TemporaryDirectory(prefix="fake-forge-", ignore_cleanup_errors=True) as folder:
        site = importlib.import_module(forge).start(Path(folder), *options)
        serve(site)
        print(json.dumps(site.greeting()), flush=True)
        sys.stdin.buffer.read()
    # Threads may still hold connections.
    os._exit(0)


if __name__ == "__main__":
    main()
