"""An echo agent on the official Python SDK. Given a file, it keeps its tasks there with SQLite.

It answers with the request, but for these:

    chunks N MS    N numbered chunks of 64 bytes, MS milliseconds apart
    hold ...       stays working until a `release` comes, and then answers with the request
"""

import asyncio
import socket
import sys
import time

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, InMemoryTaskStore, TaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, Part
from sqlalchemy.ext.asyncio import create_async_engine  # type: ignore[import-not-found, unused-ignore]
from starlette.applications import Starlette


class Echo(AgentExecutor):
    def __init__(self) -> None:
        self.released = asyncio.Event()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        request = context.get_user_input()
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        verb, *arguments = request.split(" ")
        if verb == "release":
            self.released.set()
        if verb == "hold":
            await self.released.wait()
        if verb == "chunks":
            start, (count, pause) = time.monotonic(), map(int, arguments)
            for index in range(count):
                if pause:
                    await asyncio.sleep(start + index * pause / 1000 - time.monotonic())
                await task.add_artifact([Part(text=f"{index:063} ")], artifact_id="reply", append=index > 0)
        else:
            await task.add_artifact([Part(text=request)], artifact_id="reply")
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise NotImplementedError("this agent cancels nothing")


async def open_store() -> TaskStore:
    if len(sys.argv) == 1:
        return InMemoryTaskStore()
    url = f"sqlite+aiosqlite:///{sys.argv[1]}"
    store = DatabaseTaskStore(create_async_engine(url, connect_args={"timeout": 120}, pool_timeout=120))
    await store.initialize()
    return store


async def serve() -> None:
    card = AgentCard(name="echo", capabilities=AgentCapabilities(streaming=True))
    handler = DefaultRequestHandler(Echo(), await open_store(), card)
    app = Starlette(routes=create_jsonrpc_routes(handler, "/"))
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_keep_alive=600)).serve([listener])


asyncio.run(serve())
