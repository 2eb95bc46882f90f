// Each trigger, its latest events, and why one did not fire.

import { get, may, post } from "./api.js";
import { h } from "./dom.js";
import { ago, duration } from "./format.js";
import { action, address, numberedPager, pagedCard, pill, section } from "./parts.js";

const PAGE = 10;
const EVENTS = 5;

export function triggers(signal) {
  async function load(ending) {
    const view = may("triggers") && (await get("admin/triggers", { events: EVENTS }, ending));
    return view && view.triggers.length > 0 && view;
  }
  return pagedCard(signal, load, card);
}

function card({ triggers, now }, wanted, turnTo) {
  const from = wanted < triggers.length ? wanted : 0;
  const rows = triggers.slice(from, from + PAGE).map((trigger) => row(trigger, now));
  const pages = numberedPager({ from, size: PAGE, count: triggers.length }, turnTo);
  return section("Triggers", h("ul", { class: "rows" }, rows), pages);
}

function row({ name, on, agent, detail, lastFiredAt, nextAt, events }, now) {
  const rule = [on, detail, `→ ${agent ?? "the agent that last pushed"}`].filter(Boolean).join(" ");
  const times = [lastFiredAt ? `fired ${ago(lastFiredAt, now)}` : "never fired", nextAt && `next in ${duration(nextAt - now)}`];
  const facts = [rule, times.filter(Boolean).join(" · ")].map((words) => h("small", { title: words }, words));
  const run = on === "schedule" && action("Run now", () => post(`admin/triggers/${encodeURIComponent(name)}/run`), "", { leaves: false });
  return h(
    "li",
    { "data-key": name },
    h("div", { class: "row" }, h("span", { class: "lines" }, h("strong", {}, name), facts), run),
    events.map((event) => eventRow(event, now)),
  );
}

function eventRow({ at, what, task, state, reason }, now) {
  const lines = h("span", { class: "lines" }, h("small", { title: what }, what), h("small", {}, [ago(at, now), state].filter(Boolean).join(" · ")));
  return [
    task
      ? h("a", { class: "row", href: address(task) }, lines, pill("Fired", "good"))
      : h("div", { class: "row" }, lines, pill("Not fired", "idle")),
    reason && h("p", { class: "failure" }, reason.replaceAll("`", "")),
  ];
}
