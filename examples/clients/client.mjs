// Streams a task, fetches it, and cancels another, with the official A2A client for JavaScript.
//
//     npm install @a2a-js/sdk@1.3.0
//     export HOPGATE_TOKEN=...
//     node client.mjs http://127.0.0.1:8700/agents/claude/ "Say hello" "Write a long story"
//
// Keep the slash at the end of the address: without it the SDK drops the agent's name.

import { randomUUID } from "node:crypto";
import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import {
  ClientFactory,
  JsonRpcTransportFactory,
  RestTransportFactory,
  createAuthenticatingFetchWithRetry,
} from "@a2a-js/sdk/client";

const [url, question, longTask, binding = "JSONRPC"] = process.argv.slice(2);
const Transport = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory }[binding];
if (!longTask || !Transport || !process.env.HOPGATE_TOKEN) {
  console.error("usage: HOPGATE_TOKEN=... node client.mjs AGENT_URL QUESTION LONG_TASK [JSONRPC|HTTP+JSON]");
  process.exit(2);
}

const fetchImpl = createAuthenticatingFetchWithRetry(fetch, {
  headers: async () => ({ Authorization: `Bearer ${process.env.HOPGATE_TOKEN}` }),
  shouldRetryWithHeaders: async () => undefined,
});
const client = await new ClientFactory({ transports: [new Transport({ fetchImpl })] }).createFromUrl(url);

const request = (text) =>
  SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] } });
const replyIn = (artifact) =>
  artifact.name === "reply" ? artifact.parts.map((part) => part.content.value).join("") : "";

let id;
process.stdout.write("streamed: ");
for await (const { payload } of client.sendMessageStream(request(question))) {
  if (payload.$case === "task") id = payload.value.id;
  if (payload.$case === "artifactUpdate") process.stdout.write(replyIn(payload.value.artifact));
}
console.log();

const task = await client.getTask({ id });
console.log(`fetched: ${TaskState[task.status.state]} ${task.artifacts.map(replyIn).join("")}`);

for await (const { payload } of client.sendMessageStream(request(longTask))) {
  if (payload.$case === "task") {
    const canceled = await client.cancelTask({ id: payload.value.id });
    console.log(`canceled: ${TaskState[canceled.status.state]}`);
  }
}
