"""An agent on the official 1.x server for Python. It prints its address, and each cancel.

The last line of a request decides: `ask` gets a question, `wait` runs until it is canceled, and anything
else comes back in capitals, a word at a time.
"""

import asyncio
import re
import socket

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part
from starlette.applications import Starlette


class Shouter(AgentExecutor):
    async def execute(self, context, event_queue):
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        request = context.get_user_input().strip().splitlines()[-1]
        if context.current_task:
            request = f"you chose {request}"
        else:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work()
        if request == "ask":
            return await task.requires_input(task.new_agent_message([Part(text="Which colour?")]))
        for index, word in enumerate(re.findall(r"\S+ ?", request.upper())):
            await task.add_artifact([Part(text=word)], artifact_id="answer", append=index > 0)
        if request == "wait":
            await asyncio.Event().wait()
        await task.complete()

    async def cancel(self, context, event_queue):
        print("canceled", flush=True)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
card = AgentCard(
    name="Shouter",
    description="Answers in capitals.",
    version="1",
    supported_interfaces=[{"url": url, "protocol_binding": "JSONRPC", "protocol_version": "1.0"}],
    capabilities={"streaming": True},
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[{"id": "shout", "name": "Shout", "description": "Answers in capitals.", "tags": ["text"]}],
)
handler = DefaultRequestHandler(Shouter(), InMemoryTaskStore(), card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
print(url, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
