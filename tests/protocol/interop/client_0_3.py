"""What examples/clients/client.py does, with the official 0.3 client for Python."""

import asyncio
import os
import sys

from a2a.client import AuthInterceptor, ClientFactory, CredentialService, create_text_message_object
from a2a.types import TaskArtifactUpdateEvent, TaskIdParams, TaskQueryParams


class TokenFromEnvironment(CredentialService):
    async def get_credentials(self, security_scheme_name, context):
        return os.environ["HOPGATE_TOKEN"]


def reply_in(artifact):
    return "".join(part.root.text for part in artifact.parts) if artifact.name == "reply" else ""


async def main(url, question, long_task):
    client = await ClientFactory.connect(url, interceptors=[AuthInterceptor(TokenFromEnvironment())])

    streamed = task_id = ""
    async for task, update in client.send_message(create_text_message_object(content=question)):
        task_id = task.id
        if isinstance(update, TaskArtifactUpdateEvent):
            streamed += reply_in(update.artifact)
    print("streamed:", streamed)

    task = await client.get_task(TaskQueryParams(id=task_id))
    print("fetched:", task.status.state.value, "".join(map(reply_in, task.artifacts)))

    async for task, update in client.send_message(create_text_message_object(content=long_task)):
        if update is None:
            canceled = await client.cancel_task(TaskIdParams(id=task.id))
            print("canceled:", canceled.status.state.value)


asyncio.run(main(*sys.argv[1:]))
