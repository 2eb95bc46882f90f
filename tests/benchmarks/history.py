"""Whether a long history slows calls, searches, `usage` or the start.

A thousand tasks go through the gateway, and SQL copies their rows with older ids and times.
"""

from __future__ import annotations

import contextlib
import random
import sqlite3
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from statistics import median

from load import Connection, Json, Wrong, check, reply_of, text_of
from results import Results, number
from servers import Bench, Gateway

SEED_TASKS, SHORT_HISTORY = 1000, 10_000
ROUNDS, STARTS = 5, 21
COPIED = ["threads", "members", "tasks", "events", "audit", "repeats", "listings"]
IDS = {"id", "context", "thread", "task", "chain"}
# The first eight digits of an id count steps of 65.5 s. The copies span a year.
STEP_MS, YEAR_STEPS = 1 << 16, 480_000

# As in the ledger's migration.
COUNT = """INSERT INTO listing_counts SELECT reader, :span, agent, state, at - at % :span, 0, COUNT(*)
    FROM listings GROUP BY 1, 3, 4, 5"""

# Each search has so many tasks to find, spread over the history, however long that is.
MARKED = 100
MARKS = [
    "UPDATE events SET body = json_set(body, '$.asked.text', 'a rare word') WHERE task = ? AND seq = 1",
    "UPDATE threads SET repo = 'acme/rare' WHERE id = (SELECT thread FROM tasks WHERE id = ?)",
    "UPDATE tasks SET terms = json_set(terms, '$.caller.client', 'rare') WHERE id = ?",
    "UPDATE tasks SET agent = 'rare' WHERE id = ?",
    "UPDATE tasks SET outcome = 'quota' WHERE id = ?",
]
MOST_COUNTED = 10_000
# The gateway indexes the copies itself, as it does after an upgrade.
UNINDEX = [
    "DELETE FROM search_tasks",
    "DELETE FROM search_backlog",
    "INSERT INTO search_backlog SELECT id, 0 FROM tasks",
]

Call = Callable[[Connection], Awaitable[object]]


@dataclass(frozen=True)
class Filled:
    count: int
    some_ids: list[str]
    # A time with about half of the tasks after it, and how many exactly.
    middle: str
    after_middle: int
    # `since` and `until` around one copy of the seed tasks.
    period: Json


def written(at: int) -> str:
    return f"{datetime.fromtimestamp(at // 1000, timezone.utc):%Y-%m-%dT%H:%M:%S}.{at % 1000:03}Z"


def copy_of(column: str) -> str:
    if column in IDS:
        return f":prefix || substr({column}, 9)"
    if column == "at" or column.endswith("_at"):
        return f"{column} - :age"
    return "lower(hex(randomblob(length(digest) / 2)))" if column == "digest" else column


async def fill(bench: Bench, folder: Path, count: int) -> Filled:
    """Leaves a ledger with `count` tasks in the folder."""
    with bench.gateway(folder=folder) as gateway:
        await gateway.agent().repeat(SEED_TASKS, Connection.echo)
    with contextlib.closing(sqlite3.connect(folder / "data/ledger.db", isolation_level=None)) as ledger:
        ledger.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000; BEGIN")
        statements = []
        for name in COPIED:
            ledger.execute(f"CREATE TEMP TABLE seed_{name} AS SELECT * FROM {name}")
            columns = [copy_of(row[1]) for row in ledger.execute(f"PRAGMA table_info({name})")]
            statements.append(f"INSERT INTO {name} SELECT {', '.join(columns)} FROM seed_{name}")
            ledger.execute(f"DELETE FROM {name}")
        ids = [row[0] for row in ledger.execute("SELECT id FROM seed_tasks")]
        copies, sample = count // SEED_TASKS, []
        for copy in range(copies, 0, -1):
            steps = copy * YEAR_STEPS // copies
            prefix = f"{int(ids[0][:8], 16) - steps:08x}"
            for statement in statements:
                ledger.execute(statement, {"prefix": prefix, "age": steps * STEP_MS})
            sample += [prefix + each[8:] for each in random.sample(ids, max(SHORT_HISTORY // copies, 1))]
        tasks = [row[0] for row in ledger.execute("SELECT id FROM tasks ORDER BY id")]
        for first, mark in enumerate(MARKS):
            ledger.executemany(mark, [(task,) for task in tasks[first :: count // MARKED]])
        for statement in UNINDEX:
            ledger.execute(statement)
        spans = ledger.execute("SELECT DISTINCT span FROM listing_counts").fetchall()
        ledger.execute("DELETE FROM listing_counts")
        for (span,) in spans:
            ledger.execute(COUNT, {"span": span})
        times = [row[0] for row in ledger.execute("SELECT at FROM listings WHERE reader = '*' ORDER BY at")]
        ledger.execute("COMMIT")
        ledger.execute("PRAGMA journal_mode = WAL")
    # Inside a burst, where the most tasks have to be counted one by one.
    middle = times[count // 2 + SEED_TASKS // 2]
    burst = times[copies // 2 * SEED_TASKS :][:SEED_TASKS]
    period = {"since": written(burst[0]), "until": written(burst[-1] + 1)}
    return Filled(count, sample, written(middle), count - times.index(middle), period)


async def index_seconds(bench: Bench, folder: Path, keys: str = "") -> float:
    """Runs a gateway until a search is answered."""
    with bench.gateway(keys=keys, folder=folder) as gateway:
        began = time.perf_counter()
        while True:
            try:
                await gateway.agent().repeat(1, lambda connection: connection.get("/tasks:search", {}), 1)
                return time.perf_counter() - began
            except Wrong as refusal:
                check("http/1.1 503" in str(refusal), "a search failed", refusal)


def reports(filled: Filled) -> dict[str, tuple[int, Call]]:
    """Searches and `usage`. All but the last search match as many tasks in any history."""

    def search(query: Json, total: int = MARKED) -> Call:
        async def call(connection: Connection) -> None:
            found = await connection.get("/tasks:search", query)
            seen = (len(found["tasks"]), found["totalSize"])
            check(seen == (50, total), f"a wrong page for {query}", seen)

        return call

    def usage(by: str) -> Call:
        async def call(connection: Connection) -> None:
            report = await connection.get("/admin/usage", filled.period | {"by": by})
            check(report["total"]["tasks"] == SEED_TASKS, "a wrong report", report)

        return call

    return {
        "Search by words": (64, search({"search": "rare word"})),
        "Search by repository": (64, search({"repo": "acme/rare"})),
        "Search by client": (64, search({"client": "rare"})),
        "Search by agent": (64, search({"agent": "rare"})),
        "Search by outcome": (64, search({"outcome": "quota"})),
        "Search by period": (64, search(filled.period, SEED_TASKS)),
        "Search by words and common filters": (
            64,
            search({"search": "rare", "agent": "echo", "outcome": "ok"}),
        ),
        "Search that matches every task": (32, search({}, MOST_COUNTED)),
        "Usage by agent": (32, usage("agent")),
        "Usage by repository": (32, usage("repo")),
    }


def calls(filled: Filled) -> dict[str, tuple[int, Call]]:
    """Each call, and how often a round makes it."""

    async def get(connection: Connection) -> None:
        wanted = random.choice(filled.some_ids)
        task = await connection.call("GetTask", {"id": wanted})
        check(task["id"] == wanted and reply_of(task) == text_of(task["history"][0]), "a wrong task", task)

    def page(params: Json, total: int) -> Call:
        async def call(connection: Connection) -> None:
            found = await connection.call("ListTasks", params)
            seen = (len(found["tasks"]), found["totalSize"])
            check(seen == (50, total), "a wrong page", seen)

        return call

    # Sending comes last, as it changes the totals.
    return {
        "List": (64, page({}, filled.count)),
        "List since a time": (64, page({"statusTimestampAfter": filled.middle}, filled.after_middle)),
        "Get": (2000, get),
        "Send": (2000, Connection.echo),
    }


def limit_of(name: str) -> float:
    """How many times its cost in the short history a call may cost in the long one."""
    return 3 if name.startswith(("Search", "Usage")) else 1.5


def disk_reads(gateway: Gateway) -> int:
    """The bytes so far that the page cache did not have."""
    counts = Path(f"/proc/{gateway.process.pid}/io").read_text()
    return int(counts.split("\nread_bytes:")[1].split()[0])


async def cost(gateway: Gateway, count: int, call: Call) -> float:
    before = gateway.cpu()
    await gateway.agent().repeat(count, call)
    return (gateway.cpu() - before) / count * 1e3


async def start_ms(bench: Bench, folder: Path) -> float:
    with bench.gateway(folder=folder) as gateway:
        await gateway.agent().repeat(1, lambda connection: connection.call("ListTasks", {}), 1)
        return gateway.start_seconds * 1e3


async def history(bench: Bench, results: Results) -> None:
    with bench.folder() as empty, bench.folder() as short, bench.folder() as long:
        filled = await fill(bench, short, SHORT_HISTORY), await fill(bench, long, bench.stored)
        few, many = (reports(each) | calls(each) for each in filled)
        await index_seconds(bench, short)
        indexing = await index_seconds(bench, long)
        size = (long / "data/ledger.db").stat().st_size / bench.stored

        starts = [(await start_ms(bench, long), await start_ms(bench, empty)) for _ in range(1 + STARTS)]
        with bench.gateway(folder=long) as large, bench.gateway(folder=short) as small:
            reads = [[f"With {bench.stored:,} tasks", "Bytes read from the disk for each call"]]
            for name in many:
                before = disk_reads(large)
                rounds = [
                    (await cost(large, *many[name]), await cost(small, *few[name])) for _ in range(ROUNDS)
                ]
                ours, other = map(median, zip(*rounds, strict=True))
                title = f"{name}: CPU with {bench.stored:,} tasks, to that with {SHORT_HISTORY:,}"
                results.ratio(title, ours, other, "ms", limit_of(name))
                reads.append([name, number((disk_reads(large) - before) / ROUNDS / many[name][0])])
    ours, other = map(median, zip(*starts[1:], strict=True))
    results.ratio(f"Start-up with {bench.stored:,} tasks, to that with none", ours, other, "ms", 2)
    results.others.append(reads)
    stored = ["An `echo` task, with its audit and its search terms", f"{size:,.0f}"]
    results.others.append([["Stored", "Bytes on disk"], stored])
    results.others.append([["Indexed for search", "Seconds"], [f"{bench.stored:,} tasks", number(indexing)]])
