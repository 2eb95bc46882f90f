// What agent_1.py does, on the official 0.3 server for JavaScript.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import express from "express";

const waiting = new Map();
const text = (words) => [{ kind: "text", text: words }];

const shouter = {
  async execute({ taskId, contextId, userMessage, task }, bus) {
    const report = (state, message) =>
      bus.publish({ kind: "status-update", taskId, contextId, status: { state, message }, final: state !== "working" });
    let request = userMessage.parts.map((part) => part.text).join("\n").trim().split("\n").at(-1);
    if (task) request = `you chose ${request}`;
    else bus.publish({ kind: "task", id: taskId, contextId, status: { state: "submitted" }, history: [userMessage] });
    report("working");

    if (request === "ask") {
      const question = { kind: "message", role: "agent", messageId: randomUUID(), parts: text("Which colour?") };
      report("input-required", question);
    } else {
      for (const [index, word] of request.toUpperCase().match(/\S+ ?/g).entries()) {
        const artifact = { artifactId: "answer", parts: text(word) };
        bus.publish({ kind: "artifact-update", taskId, contextId, artifact, append: index > 0 });
      }
      if (request === "wait") await new Promise((wake) => waiting.set(taskId, wake));
      report(request === "wait" ? "canceled" : "completed");
    }
    bus.finished();
  },

  async cancelTask(taskId) {
    console.log("canceled");
    waiting.get(taskId)?.();
  },
};

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const card = {
  name: "Shouter",
  description: "Answers in capitals.",
  version: "1",
  protocolVersion: "0.3.0",
  url: `http://127.0.0.1:${server.address().port}/`,
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "shout", name: "Shout", description: "Answers in capitals.", tags: ["text"] }],
};
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), shouter);
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
console.log(card.url);
