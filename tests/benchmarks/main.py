"""Measures hopgate beside echo servers on the official SDKs. `scripts/bench.sh` installs and builds first."""

from __future__ import annotations

import argparse
import asyncio
import resource
import signal
import sys
from pathlib import Path

import costs
import turns
import work
from fleet import fleet
from forge import forge
from history import SHORT_HISTORY, history
from history_postgres import history_postgres
from load import Wrong
from repository import repository
from results import Results
from servers import JS, PYTHON, PYTHON_SQLITE, RUST, Bench

ROWS = {
    "echo": costs.echo,
    "chunks": costs.chunks,
    "streams": costs.streams,
    "sandbox": turns.sandbox,
    "claude": turns.claude,
    "repository": repository,
    "mention": work.mention,
    "crowd": work.crowd,
    "history": history,
    "history-postgres": history_postgres,
    "forge": forge,
    "idle": costs.idle,
    "fleet": fleet,
}
PEERS = {"rust": RUST, "js": JS, "python": PYTHON, "python-sqlite": PYTHON_SQLITE}
ROW_SECONDS = 1800
OPEN_FILES = 11_000


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench.sh", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; left out: all")
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=PEERS,
        default=list(PEERS),
        help="after the rows; left out: all. A target needs its peer",
    )
    parser.add_argument(
        "--release-binary",
        type=Path,
        metavar="FILE",
        help="the last release, which `fleet` then measures too",
    )
    parser.add_argument("--stored", type=int, default=1_000_000, help="tasks in the long history")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="write an SVG plot there, unless a row fails"
    )
    chosen = parser.parse_args()
    if unknown := [row for row in chosen.rows if row not in ROWS]:
        parser.error(f"there is no row `{unknown[0]}`; choose from {', '.join(ROWS)}")
    if chosen.stored < SHORT_HISTORY or chosen.stored % 1000:
        parser.error(f"--stored takes whole thousands, from {SHORT_HISTORY}")
    if chosen.release_binary and not chosen.release_binary.is_file():
        parser.error(f"there is no file {chosen.release_binary}; build the release, and name its `hopgate`")
    if chosen.plot and not chosen.plot.parent.is_dir():
        parser.error(f"there is no folder {chosen.plot.parent} for the plot")
    return chosen


def main() -> None:
    chosen = options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < OPEN_FILES:
        sys.exit(f"bench: 10,000 streams need {OPEN_FILES} open files; raise `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, most))

    release = chosen.release_binary and chosen.release_binary.resolve()
    bench = Bench(chosen.binary.resolve(), [PEERS[name] for name in chosen.peers], chosen.stored, release)
    results, failed = Results(), []
    for row in chosen.rows or ROWS:
        print(f"bench: {row}", file=sys.stderr)
        try:
            asyncio.run(asyncio.wait_for(ROWS[row](bench, results), ROW_SECONDS))
        except (Wrong, OSError, EOFError, asyncio.TimeoutError) as error:
            failed.append(f"bench: `{row}` has no figure: {str(error).strip() or type(error).__name__}")
    print(results.markdown(), end="")
    if chosen.plot and results.comparisons and not failed:
        chosen.plot.write_text(results.svg(), encoding="utf-8")
    # A missed target is a result. Only a wrong answer is a failure.
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
