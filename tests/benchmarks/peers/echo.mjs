// The agent of echo.py, on the official JavaScript SDK with its store in memory.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { TaskState } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import express from "express";

const { promise: released, resolve: release } = Promise.withResolvers();

const echo = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const say = (value, append) => {
      const artifact = { artifactId: "reply", parts: [{ content: { $case: "text", value } }] };
      bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, append }));
    };
    const working = { state: TaskState.TASK_STATE_WORKING };
    bus.publish(AgentEvent.task({ id: taskId, contextId, status: working, artifacts: [], history: [userMessage] }));

    const request = userMessage.parts[0].content.value;
    const [verb, count, pause] = request.split(" ");
    if (verb === "release") release();
    if (verb === "hold") await released;
    if (verb === "chunks") {
      const start = performance.now();
      for (let index = 0; index < Number(count); index++) {
        const early = start + index * Number(pause) - performance.now();
        if (early > 0) await sleep(early);
        say(`${String(index).padStart(63, "0")} `, index > 0);
      }
    } else {
      say(request, false);
    }
    bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: { state: TaskState.TASK_STATE_COMPLETED } }));
    bus.finished();
  },

  async cancelTask() {
    throw new Error("this agent cancels nothing");
  },
};

const app = express();
const server = app.listen({ port: 0, host: "127.0.0.1", backlog: 4096 });
server.keepAliveTimeout = 600_000;
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const card = {
  name: "echo",
  supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  capabilities: { streaming: true, extensions: [] },
};
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), echo);
app.use("/", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
console.log(`listening on ${url}`);
