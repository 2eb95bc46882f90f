// What examples/clients/client.mjs does, with the official 0.3 client for JavaScript.

import { randomUUID } from "node:crypto";
import { ClientFactory, JsonRpcTransportFactory, createAuthenticatingFetchWithRetry } from "@a2a-js/sdk/client";

const [url, question, longTask] = process.argv.slice(2);
const fetchImpl = createAuthenticatingFetchWithRetry(fetch, {
  headers: async () => ({ Authorization: `Bearer ${process.env.HOPGATE_TOKEN}` }),
  shouldRetryWithHeaders: async () => undefined,
});
const factory = new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] });
const client = await factory.createFromUrl(url);

const request = (text) => ({
  message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }] },
});
const replyIn = (artifact) => (artifact.name === "reply" ? artifact.parts.map((part) => part.text).join("") : "");

let id;
let streamed = "";
for await (const event of client.sendMessageStream(request(question))) {
  if (event.kind === "task") id = event.id;
  if (event.kind === "artifact-update") streamed += replyIn(event.artifact);
}
console.log(`streamed: ${streamed}`);

const task = await client.getTask({ id });
console.log(`fetched: ${task.status.state} ${task.artifacts.map(replyIn).join("")}`);

for await (const event of client.sendMessageStream(request(longTask))) {
  if (event.kind === "task") console.log(`canceled: ${(await client.cancelTask({ id: event.id })).status.state}`);
}
