// Finds tasks by words and filters. The address holds the search, so it can be shared and survives a reload.

import { get, me, refresh, repeat } from "./api.js";
import { h, show } from "./dom.js";
import { plural } from "./format.js";
import { OUTCOMES, pager, section, taskRow } from "./parts.js";

const PAGE = 20;
const KEYS = ["search", "repo", "client", "agent", "outcome", "since", "until"];

const wordsField = (value = "") =>
  h("input", { type: "search", name: "search", value, maxlength: 1000, "aria-label": "Search tasks", placeholder: "Words in a request or answer" });

function onsubmit(event) {
  event.preventDefault();
  const typed = [...new FormData(event.target)].filter(([key, value]) => key === "search" || value.trim());
  const address = `#${new URLSearchParams(typed)}`;
  if (address === location.hash) refresh();
  else location.hash = address;
}

/** The box that leads from the overview to the search. */
export const searchBox = () => h("form", { class: "search", onsubmit }, wordsField(), h("button", {}, "Search"));

function filters(asked) {
  const labeled = (label, control) => h("div", {}, h("label", { for: control.id }, label), control);
  const text = (label, name, more) =>
    labeled(label, h("input", { id: `filter-${name}`, name, value: asked[name], spellcheck: "false", ...more }));
  const option = ([value, label]) => h("option", { value, selected: value === asked.outcome }, label);
  const outcomes = h("select", { id: "filter-outcome", name: "outcome" }, [["", "Any"], ...OUTCOMES].map(option));
  return h(
    "div",
    { class: "filters" },
    text("Repository", "repo", { placeholder: "owner/repo" }),
    text("Client", "client"),
    text("Agent", "agent", { list: "known-agents" }),
    labeled("Outcome", outcomes),
    text("Since", "since", { placeholder: "7d or 2026-03-01" }),
    text("Until", "until", { placeholder: "1d or 2026-03-31" }),
  );
}

export function searchView(address, signal, report) {
  const asked = Object.fromEntries(KEYS.map((key) => [key, address.get(key) ?? ""]));
  const agents = h("datalist", { id: "known-agents" });
  const submit = h("button", { class: "primary" }, "Search");
  const form = h("form", { class: "search", onsubmit }, wordsField(asked.search), submit, filters(asked), agents);
  const found = h("div", { class: "stack" }, h("p", { class: "quiet", "data-busy": true }, "Searching…"));
  // The last task of each earlier page, so that new tasks do not shift the pages.
  let passed = [];
  document.title = "Search · hopgate";

  function turnTo(tokens) {
    passed = tokens;
    refresh();
  }

  function results({ tasks, total, isTotalCapped, hasMore, now }) {
    const back = passed.length > 0 && (() => turnTo(passed.slice(0, -1)));
    const earlier = passed;
    const on = hasMore && (() => turnTo([...earlier, `${tasks.at(-1).updatedAt}_${tasks.at(-1).id}`]));
    const rows = tasks.map((task) => h("li", { "data-key": task.id }, taskRow(task, now)));
    return section(
      "Matches",
      total > 0 && h("p", { class: "aside quiet" }, `${isTotalCapped ? "More than " : ""}${plural(total, "task")}`),
      total > 0 ? h("ul", { class: "rows" }, rows) : h("p", { class: "quiet" }, "No task matches. Only whole words are found."),
      pager(`Page ${passed.length + 1}`, back, on),
    );
  }

  repeat(10_000, signal, async (ending) => {
    const view = await get("search", { ...asked, pageSize: PAGE, pageToken: passed.at(-1) ?? "" }, ending).catch((error) => {
      if (error.status !== 400) throw error;
      show(found, section("Matches", h("p", { class: "problem", role: "alert" }, error.message.replaceAll("`", ""))));
    });
    // The top bar needs to know who is signed in, also when the search is refused.
    report(view ?? (await get("overview", {}, ending)));
    show(agents, me.agents.map(({ name }) => h("option", { value: name })));
    if (view) show(found, results(view));
  });

  return h("div", { class: "stack" }, h("h1", { class: "unseen" }, "Search"), section("Search", form), found);
}
