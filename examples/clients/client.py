"""Streams a task, fetches it, and cancels another, with the official A2A client for Python.

pip install 'a2a-sdk==1.4.1'
export HOPGATE_TOKEN=...
python client.py http://127.0.0.1:8700/agents/claude/ "Say hello" "Write a long story"

For gRPC, install 'a2a-sdk[grpc]==1.4.1' and add GRPC to that command.
"""

import argparse
import asyncio
import os
from functools import partial
from typing import Any

from a2a.client import AuthInterceptor, ClientCallContext, ClientConfig, CredentialService, create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, Role, SendMessageRequest, TaskState


class TokenFromEnvironment(CredentialService):
    async def get_credentials(self, security_scheme_name: str, context: ClientCallContext | None) -> str:
        return os.environ["HOPGATE_TOKEN"]


def request(text: str) -> SendMessageRequest:
    return SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))


def grpc_channel(address: str, tls: bool) -> Any:
    import grpc  # The other bindings work without it.

    if tls:
        return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials())
    return grpc.aio.insecure_channel(address)


async def main(url: str, question: str, long_task: str, binding: str) -> None:
    config = ClientConfig(supported_protocol_bindings=[binding])
    # The card gives gRPC's address as HOST:PORT, which does not say whether to use TLS.
    config.grpc_channel_factory = partial(grpc_channel, tls=url.startswith("https:"))
    async with await create_client(url, config, [AuthInterceptor(TokenFromEnvironment())]) as client:
        # Stream, because a blocking send would outlast the client's read timeout of five seconds.
        task_id = ""
        print("streamed: ", end="")
        async for event in client.send_message(request(question)):
            if event.HasField("task"):
                task_id = event.task.id
            elif event.artifact_update.artifact.name == "reply":
                print(get_artifact_text(event.artifact_update.artifact, ""), end="", flush=True)
        print()

        task = await client.get_task(GetTaskRequest(id=task_id))
        reply = "".join(get_artifact_text(each, "") for each in task.artifacts if each.name == "reply")
        print(f"fetched: {TaskState.Name(task.status.state)} {reply}")

        async for event in client.send_message(request(long_task)):
            if event.HasField("task"):
                task = await client.cancel_task(CancelTaskRequest(id=event.task.id))
                print(f"canceled: {TaskState.Name(task.status.state)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url", help="the agent's address")
    parser.add_argument("question", help="a request to stream and fetch")
    parser.add_argument("long_task", help="a request to cancel")
    parser.add_argument("binding", nargs="?", default="JSONRPC", choices=["JSONRPC", "HTTP+JSON", "GRPC"])
    asyncio.run(main(**vars(parser.parse_args())))
