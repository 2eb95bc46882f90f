// The first screen: what waits for a person, the queue, recent tasks, the agents and their spend.

import { get, may, me, refresh, repeat } from "./api.js";
import { compose } from "./compose.js";
import { h, show } from "./dom.js";
import { environments } from "./environments.js";
import { ago, dollars, duration, plural } from "./format.js";
import { address, avatar, pill, section, standing, state, title, waitingFor } from "./parts.js";
import { spend } from "./spend.js";

const FIRST_WAITING = 4;
const FIRST_RECENT = 12;
const MOST_RECENT = 200;

const HEALTH = {
  unknown: ["No tasks yet", "idle"],
  healthy: ["Healthy", "good"],
  unsteady: ["Last task failed", "warn"],
  failing: ["Failing", "bad"],
};

export function overview(signal, report) {
  const [waiting, lists, agents] = [0, 1, 2].map(() => h("div", { class: "stack" }));
  let [recent, mostWaiting] = [FIRST_RECENT, FIRST_WAITING];

  function more() {
    recent = Math.min(recent * 4, MOST_RECENT);
    refresh();
  }

  function allWaiting() {
    mostWaiting = Infinity;
    refresh();
  }

  async function draw(ending) {
    const view = await get("overview", { recent }, ending);
    report(view);
    document.title = view.waiting.count ? `(${view.waiting.count}) hopgate` : "hopgate";
    show(waiting, view.waiting.count > 0 && waitingList(view, mostWaiting, allWaiting));
    show(lists, queue(view), recentList(view, more));
    show(agents, section("Agents", h("ul", { class: "rows" }, me.agents.map((agent) => agentRow(agent, view)))));
  }
  // A hidden tab keeps the count in its title fresh.
  repeat(2000, signal, draw, { whileHidden: true });

  const sendBox = may("execute") && me.agents.length > 0 && section("Send a task", compose());
  return h(
    "div",
    { class: "columns" },
    h("h1", { class: "unseen" }, "Overview"),
    h("div", { class: "stack" }, waiting, sendBox, lists),
    h("div", { class: "stack" }, agents, may("admin") && environments(signal), spend(signal)),
  );
}

function taskRow(task, now) {
  const facts = [
    `${task.author} → ${task.worker}`,
    task.hop > 0 && `hop ${task.hop}`,
    task.state === "working" ? `for ${duration(now - task.updatedAt)}` : ago(task.updatedAt, now),
    task.spent.costUsd !== null && dollars(task.spent.costUsd),
  ];
  return h(
    "a",
    { class: "row", href: address(task.id) },
    avatar(task.worker),
    h("span", { class: "lines" }, h("span", {}, title(task)), h("small", {}, facts.filter(Boolean).join(" · "))),
    state(task),
  );
}

const list = (tasks, draw) =>
  h("ul", { class: "rows" }, tasks.map((task) => h("li", { "data-key": task.id }, draw(task))));

const unlisted = ({ count, tasks }, what) =>
  count > tasks.length && h("p", { class: "quiet" }, `And ${(count - tasks.length).toLocaleString("en")} more ${what}.`);

const moreButton = (label, onclick) => h("button", { type: "button", class: "plain", onclick }, label);

function waitingList({ waiting, now }, most, all) {
  const rows = list(waiting.tasks.slice(0, most), (task) => [taskRow(task, now), waitingFor(task, now)]);
  const rest = waiting.count > most ? moreButton(`${waiting.count - most} more…`, all) : unlisted(waiting, "waiting");
  const card = section("Waiting for a person", rows, rest);
  card.classList.add("attention");
  return card;
}

function queue({ running, queued, now }) {
  const tasks = [...running.tasks, ...queued.tasks];
  return section(
    "Queue",
    h("p", { class: "aside quiet" }, `${running.count} running · ${queued.count.toLocaleString("en")} queued`),
    tasks.length ? list(tasks, (task) => taskRow(task, now)) : h("p", { class: "quiet" }, "Nothing is running."),
    unlisted(running, "running"),
    unlisted(queued, "queued"),
  );
}

function recentList({ recent, hasMore, now }, more) {
  return section(
    "Recent",
    recent.length ? list(recent, (task) => taskRow(task, now)) : h("p", { class: "quiet" }, "No task has ended yet."),
    hasMore && moreButton("Show more", more),
  );
}

function agentRow({ name, description }, view) {
  const { health = "unknown", running = 0, outcomes = [], failure } = view.agents[name] ?? {};
  const standings = outcomes.toReversed().map((outcome) => standing({ outcome }));
  const label = `Latest outcomes: ${standings.map(([word]) => word).join(", ")}`;
  const ticks = standings.map(([word, tone]) => h("i", { class: tone, title: word }));
  return h(
    "li",
    { "data-key": name },
    h(
      "div",
      { class: "row" },
      avatar(name),
      h(
        "span",
        { class: "lines" },
        h(
          "span",
          {},
          h("strong", {}, name),
          ticks.length > 0 && h("span", { class: "ticks", role: "img", "aria-label": label }, ticks),
        ),
        h("small", { title: description }, running ? `${plural(running, "task")} running` : description),
      ),
      pill(...HEALTH[health]),
    ),
    failure && h("a", { class: "failure", href: address(failure.id) }, (failure.note || standing(failure)[0]).replaceAll("`", "")),
  );
}
