// One task: where it stands, what it cost, its live log, and its thread.

import { get, may, me, post, repeat } from "./api.js";
import { compose } from "./compose.js";
import { h, show } from "./dom.js";
import { ago, atLeast, cost, count, duration, plural } from "./format.js";
import { graph } from "./graph.js";
import { log } from "./log.js";
import { action, address, avatar, cancelButton, isSettled, section, state, waitingFor, whyItWaits } from "./parts.js";

/** `name` is a task's id or its start, or a thread's name for its current task. */
export function taskView(name, signal, report) {
  const [main, side, waiting] = [0, 1, 2].map(() => h("div", { class: "stack" }));
  const heading = h("div", { class: "stack" });
  let latest, replyBox, annotate;
  main.append(h("p", { class: "quiet", "data-busy": true }, "Loading…"));

  function open({ task }) {
    history.replaceState(null, "", address(task.id));
    const logged = log(task.id, signal);
    const to = (chosen) => {
      const steers = may("steer", latest) && [task.agent, latest.worker].includes(chosen);
      const adds = (steers || may("answer", latest)) && { task: task.id, agent: task.agent, skill: latest.answerSkill, steers };
      return { context: task.context, ...adds };
    };
    [replyBox, annotate] = [section("Reply", compose(signal, { agent: task.agent, to })), logged.annotate];
    const card = h("section", { class: "card", "aria-label": "Task" }, heading, ...logged.entries, waiting);
    main.replaceChildren(card, logged.files, replyBox);
  }

  repeat(2000, signal, async (ending) => {
    const view = await get("thread", { name: latest?.id ?? name }, ending).catch((error) => {
      // 400 is a prefix that fits several tasks, which the message names.
      if (![400, 404].includes(error.status) || latest) throw error;
      document.title = "Not found · hopgate";
      const search = h("a", { href: `#${new URLSearchParams({ search: name })}` }, "Search for these words");
      show(main, section("Not found", h("p", {}, error.message), search, h("a", { href: "#/" }, "Back to the overview")));
    });
    if (!view) {
      // The top bar still needs to know who is signed in, and whether the gateway is paused.
      report(await get("overview", {}, ending));
      return true;
    }
    const { task, now } = view;
    const isNew = !latest;
    latest = task;
    report(view);
    if (isNew) open(view);
    annotate({ ...view.decisions, unpushed: task.unpushed });
    document.title = `${task.worker} · ${state(task).textContent} · hopgate`;
    show(heading, header(task), facts(task, now));
    show(waiting, task.state === "auth-required" ? waitingFor(task, now) : whyItWaits(task));
    const answers = may("answer", task);
    replyBox.hidden = !answers && !(may("send", task) && me.agents.length > 0);
    main.classList.toggle("answering", answers);
    const next = may("steer", task) ? `Steer ${task.worker}, or choose another agent for a new task` : "Your next message in this thread";
    const placeholder = answers ? "Your answer" : next;
    main.querySelector(".compose textarea")?.setAttribute("placeholder", placeholder);
    show(side, threadCard(view));
  });
  return h("div", { class: "columns" }, main, side);
}

function header(task) {
  const retry = async () => (location.hash = address((await post(`tasks/${task.id}/retry`)).id));
  const name = task.worker === task.agent ? task.agent : `${task.worker}, for ${task.agent}`;
  const button = may("retry", task) ? action("Run again", retry) : cancelButton(task);
  return h(
    "header",
    { class: "spread" },
    h("div", { class: "buttons" }, avatar(task.worker), h("h1", {}, name), h("span", { role: "status" }, state(task))),
    task.outcome !== "hop-cap" && button,
  );
}

const pullLink = (href) => h("a", { href, target: "_blank", rel: "noreferrer" }, `#${href.split("/").at(-1)}`);

function facts(task, now) {
  const { turns, inputTokens, cachedTokens, outputTokens, costUsd } = task.spent;
  const fact = (term, value, title) => h("div", {}, h("dt", {}, term), h("dd", { title }, value));
  const tokens = `${count(inputTokens)} in, ${count(outputTokens)} out`;
  return h(
    "dl",
    { class: "facts" },
    fact("Cost", costUsd === null ? (turns ? "Unknown" : "None") : cost(task.spent)),
    ...task.byAgent.map(([agent, own]) => fact(`Cost of ${agent}`, own.costUsd === null ? "Unknown" : cost(own))),
    inputTokens + outputTokens > 0 && fact("Tokens", tokens, `${count(cachedTokens)} came from a cache`),
    fact("Time", duration((isSettled(task) ? task.updatedAt : now) - task.createdAt)),
    fact("Asked", ago(task.createdAt, now), new Date(task.createdAt).toLocaleString()),
    /^https?:\/\//.test(task.pull) && fact("Pull request", pullLink(task.pull)),
    fact("Id", h("code", {}, task.id)),
  );
}

function threadCard({ thread, tasks, task, hasMore }) {
  const { usd, unknown } = thread.cost;
  const total = usd !== null && ` · ${atLeast(usd, unknown > 0 || hasMore)}`;
  const issue = /^https?:\/\//.test(thread.issueUrl)
    ? h("a", { href: thread.issueUrl, target: "_blank", rel: "noreferrer" }, thread.issue)
    : h("code", {}, thread.repo ?? thread.context);
  return section(
    "Thread",
    h("p", { class: "aside quiet" }, `${thread.hops} of ${thread.cap} hops`, total),
    h("p", { class: "quiet" }, issue),
    usd !== null && unknown > 0 && h("p", { class: "quiet" }, `The cost of ${plural(unknown, "task")} is not known in full.`),
    hasMore && h("p", { class: "quiet" }, `These are its latest ${tasks.length} tasks.`),
    graph(tasks, task.id),
  );
}
