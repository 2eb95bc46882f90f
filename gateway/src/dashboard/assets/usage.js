// Usage: what the tasks of a period cost, and what became of their pull requests. The address holds the choices.

import { get, repeat, save } from "./api.js";
import { h, show } from "./dom.js";
import { count, dollars, plural } from "./format.js";
import { action, section } from "./parts.js";

const GROUPS = { agent: "Agent", client: "Client", repo: "Repository", model: "Model", day: "Day" };
const PERIODS = { "24h": "24 h", "7d": "7 d", "30d": "30 d", "90d": "90 d" };
const COLUMNS = ["Tasks", "Tokens in", "Tokens out", "Cost", "PRs opened", "Merged", "Closed", "Cost per merged"];

export function usageView(address, signal, report) {
  const by = Object.hasOwn(GROUPS, address.get("usage")) ? address.get("usage") : "agent";
  const until = address.get("until") ?? "";
  const chosen = { by, since: address.get("since") ?? (until ? "" : "7d"), until };
  const [buttons, result] = [h("div", { class: "buttons" }), h("div", { class: "stack" })];
  const dates = { since: dateField("since"), until: dateField("until") };
  let loading;

  function dateField(key) {
    const field = h("input", { type: "date", min: "1970-01-01", max: "9999-12-31", value: chosen[key] });
    // While a year is being typed, the field holds years such as 0002.
    field.onchange = () => field.validity.valid && choose({ [key]: field.value, ...(key === "until" && { since: dates.since.value }) });
    return field;
  }

  function choose(change) {
    Object.assign(chosen, change);
    const { by: usage, ...period } = chosen;
    const given = Object.entries({ usage, ...period }).filter(([, value]) => value);
    history.replaceState(null, "", `#${new URLSearchParams(given)}`);
    load();
  }

  function choosePeriod(since) {
    dates.since.value = dates.until.value = "";
    choose({ since, until: "" });
  }

  function load() {
    show(buttons, choice("Group by", GROUPS, chosen.by, (by) => choose({ by })), choice("Period", PERIODS, chosen.since, choosePeriod));
    show(result, h("p", { class: "quiet", "data-busy": true, "data-key": "loading" }, "Loading…"));
    // An answer for the earlier choices must not be shown under these.
    loading?.abort();
    loading = new AbortController();
    repeat(60_000, AbortSignal.any([signal, loading.signal]), async (ending) => {
      try {
        show(result, summary(await get("admin/usage", chosen, ending)));
      } catch (error) {
        if (error.status !== 400) throw error;
        show(result, h("p", { class: "problem", role: "alert" }, error.message.replaceAll("`", "")));
      }
    });
  }

  document.title = "Usage · hopgate";
  load();
  // For the top bar and the banner of a pause.
  repeat(5000, signal, async (ending) => report(await get("overview", { recent: 0 }, ending)));

  const csv = action("Download CSV", () => save(`admin/usage?${new URLSearchParams({ ...chosen, format: "csv" })}`, `usage-by-${chosen.by}.csv`), "", { leaves: false });
  const controls = h("div", { class: "buttons usage-controls" }, buttons, h("label", {}, "From", dates.since), h("label", {}, "To", dates.until), csv);
  return h("div", { class: "stack" }, h("h1", { class: "unseen" }, "Usage"), section("Usage", controls, result));
}

function choice(label, options, current, choose) {
  const button = ([value, word]) =>
    h("button", { type: "button", "aria-pressed": String(value === current), onclick: () => choose(value) }, word);
  return h("div", { class: "choice", role: "group", "aria-label": label }, Object.entries(options).map(button));
}

function cost({ costUsd, knownCostUsd }) {
  if (costUsd !== null) return dollars(costUsd);
  return knownCostUsd > 0 ? `${dollars(knownCostUsd)} + unknown` : "Unknown";
}

function perMerged({ costPerMergedUsd, pullsMerged, pullsUnknown }) {
  if (costPerMergedUsd !== null) return dollars(costPerMergedUsd);
  return pullsMerged + pullsUnknown > 0 ? "Unknown" : "–";
}

function line(name, row) {
  const exact = (number) => number.toLocaleString("en");
  const cell = (text, title) => h("td", { title }, text);
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, name),
    cell(exact(row.tasks)),
    cell(count(row.inputTokens), `${exact(row.inputTokens)}, of which ${exact(row.cachedTokens)} cached`),
    cell(count(row.outputTokens), exact(row.outputTokens)),
    cell(cost(row), row.tasksOfUnknownCost > 0 && `${plural(row.tasksOfUnknownCost, "task")} of unknown cost`),
    [row.pullsOpened, row.pullsMerged, row.pullsClosed].map((number) => cell(exact(number))),
    cell(perMerged(row)),
  );
}

function summary({ by, since, until, rows, total }) {
  const minute = (time) => time.slice(0, 16).replace("T", " ");
  const period = `${minute(since)} to ${minute(until)} UTC`;
  if (rows.length === 0) return h("p", { class: "quiet" }, `No tasks from ${period}.`);
  const figure = (value, words) => h("p", {}, h("strong", { class: "figure" }, value), h("small", {}, words));
  const table = h(
    "table",
    {},
    h("thead", {}, h("tr", {}, [by === "day" ? "Day (UTC)" : GROUPS[by], ...COLUMNS].map((word) => h("th", { scope: "col" }, word)))),
    h("tbody", {}, rows.map((row) => line(row.name ?? "(none)", row))),
    h("tfoot", {}, line("Total", total)),
  );
  const notes = [
    `From ${period}. A task counts when it ended, and a pull request with the task that opened it.`,
    total.tasksOfUnknownCost > 0 &&
      `The cost of ${total.tasksOfUnknownCost} of ${plural(total.tasks, "task")} is unknown. Where a CLI reports tokens and no cost, set its agent's prices.`,
    total.pullsUnknown > 0 && `The forge has not said what became of ${plural(total.pullsUnknown, "pull request")}.`,
  ];
  return [
    h(
      "div",
      { class: "usage-figures" },
      figure(cost(total), `for ${plural(total.tasks, "task")}`),
      figure(`${total.pullsMerged} of ${total.pullsOpened}`, "pull requests merged"),
      figure(perMerged(total), "per merged pull request"),
    ),
    h("div", { class: "usage-table", tabindex: 0, role: "group", "aria-label": `Usage by ${GROUPS[by].toLowerCase()}` }, table),
    h("div", {}, notes.filter(Boolean).map((note) => h("p", {}, h("small", {}, note)))),
  ];
}
