// The first screen: what waits for a person, the queue, recent tasks, the agents and their spend.

import { get, may, me, post, refresh, repeat } from "./api.js";
import { compose } from "./compose.js";
import { h, show } from "./dom.js";
import { environments } from "./environments.js";
import { ago, plural } from "./format.js";
import { action, address, avatar, numberedPager, pager, pill, section, standing, taskRow, waitingFor, whyItWaits } from "./parts.js";
import { searchBox } from "./search.js";
import { spend } from "./spend.js";
import { triggers } from "./triggers.js";

const RECENT_PAGE = 12;

const HEALTH = {
  unknown: ["No tasks yet", "idle"],
  healthy: ["Healthy", "good"],
  unsteady: ["Last task failed", "warn"],
  failing: ["Failing", "bad"],
};

export function overview(signal, report) {
  const [waiting, lists, agents, side] = [0, 1, 2, 3].map(() => h("div", { class: "stack" }));
  const loading = h("p", { class: "quiet", "data-busy": true }, "Loading…");
  // Ended tasks are paged by the last task of each earlier page, so that new ones do not shift them.
  let pages = { waiting: 0, queue: 0, passed: [] };
  let sendBox;

  const turn = (list) => (place) => {
    pages = { ...pages, [list]: place };
    refresh();
  };

  async function draw(ending) {
    const { passed, ...places } = pages;
    const view = await get("overview", { recent: RECENT_PAGE, ...places, ...passed.at(-1) }, ending);
    report(view);
    if (!sendBox) {
      sendBox = section("Send a task", compose(signal));
      loading.replaceWith(sendBox);
      side.append(agents, triggers(signal), environments(signal), spend(signal));
    }
    sendBox.hidden = !may("send") || me.agents.length === 0;
    document.title = view.waiting.count ? `(${view.waiting.count}) hopgate` : "hopgate";
    show(
      waiting,
      view.waiting.count > 0 && waitingList(view, turn("waiting")),
      view.undelivered?.count > 0 && undeliveredList(view),
    );
    show(lists, queue(view, turn("queue")), recentList(view, passed, turn("passed")));
    show(agents, section("Agents", h("ul", { class: "rows" }, me.agents.map((agent) => agentRow(agent, view)))));
  }
  // A hidden tab keeps the count in its title fresh.
  repeat(2000, signal, draw, { whileHidden: true });

  const main = h("div", { class: "stack" }, waiting, loading, lists);
  return h("div", { class: "columns" }, h("h1", { class: "unseen" }, "Overview"), main, side);
}

const list = (tasks, draw) =>
  h("ul", { class: "rows" }, tasks.map((task) => h("li", { "data-key": task.id }, draw(task))));

const aside = (words) => h("p", { class: "aside quiet" }, words);

function waitingList({ waiting, now }, turnTo) {
  const rows = list(waiting.tasks, (task) => [taskRow(task, now), waitingFor(task, now)]);
  const card = section("Waiting for a person", rows, numberedPager(waiting, turnTo));
  card.classList.add("attention");
  return card;
}

function undeliveredList({ undelivered: { count, untried, entries }, now }) {
  const row = ({ state, attempts, error, at }) => [
    h(
      "div",
      { class: "spread" },
      h("small", {}, `Written ${ago(at, now)} · ${plural(attempts, "attempt")}`),
      state === "stuck" ? pill("Given up", "bad") : pill("Still trying", "warn"),
    ),
    h("p", {}, error),
  ];
  const card = section(
    "Undelivered",
    aside(`${count.toLocaleString("en")} failed${untried ? ` · ${untried.toLocaleString("en")} not tried yet` : ""}`),
    list(entries, row),
    count > entries.length && h("p", { class: "quiet" }, `These are the oldest ${entries.length}.`),
    h("div", { class: "buttons" }, action("Retry", () => post("admin/outbox/retry"), "primary")),
  );
  card.classList.add("attention", "undelivered");
  return card;
}

function queue({ queue, counts, now }, turnTo) {
  const row = (task) => [taskRow(task, now), whyItWaits(task)];
  return section(
    "Queue",
    aside(`${counts.running} running · ${counts.queued.toLocaleString("en")} queued`),
    queue.count ? list(queue.tasks, row) : h("p", { class: "quiet" }, "Nothing is running."),
    numberedPager(queue, turnTo),
  );
}

function recentList({ recent: { tasks, count, hasMore }, now }, passed, turnTo) {
  const back = passed.length > 0 && (() => turnTo(passed.slice(0, -1)));
  const on = hasMore && (() => turnTo([...passed, { beforeAt: tasks.at(-1).updatedAt, beforeId: tasks.at(-1).id }]));
  return section(
    "Recent",
    count > 0 && aside(`${count.toLocaleString("en")} ended`),
    searchBox(),
    count ? list(tasks, (task) => taskRow(task, now)) : h("p", { class: "quiet" }, "No task has ended yet."),
    pager(`Page ${passed.length + 1}`, back, on),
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
