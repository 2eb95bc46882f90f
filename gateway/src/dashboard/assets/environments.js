// How each repository's environment stands on this node.

import { get, may } from "./api.js";
import { h } from "./dom.js";
import { ago, plural } from "./format.js";
import { numberedPager, pagedCard, pill, section } from "./parts.js";

const STATES = { building: ["Setting up", "warn"], ready: ["Ready", "good"], failed: ["Failed", "bad"] };
const PAGE = 20;

export function environments(signal) {
  async function load(ending) {
    const view = may("environments") && (await get("environments", {}, ending));
    return view && view.environments.length > 0 && view;
  }
  return pagedCard(signal, load, card);
}

function card({ environments, now }, wanted, turnTo) {
  const repos = [...Map.groupBy(environments, (record) => record.repo)];
  const from = wanted < repos.length ? wanted : 0;
  const rows = repos.slice(from, from + PAGE).map(([repo, records]) => row(repo, records, now));
  const pages = numberedPager({ from, size: PAGE, count: repos.length }, turnTo);
  return section("Environments", h("ul", { class: "rows" }, rows), pages);
}

/** The records come with the last used first. The default branch's speaks for the repository. */
function row(repo, records, now) {
  const latest = records.find((record) => record.thread === null) ?? records[0];
  const ready = records.filter((record) => record.state === "ready");
  const mebibytes = Math.ceil(ready.reduce((sum, record) => sum + record.size, 0) / 2 ** 20);
  const facts = [plural(ready.length, "snapshot"), `${mebibytes.toLocaleString("en")} MiB`, ago(latest.usedAt, now)];
  const lines = h("span", { class: "lines" }, h("strong", {}, repo), h("small", {}, facts.join(" · ")));
  return h(
    "li",
    { "data-key": repo },
    h("div", { class: "row" }, lines, pill(...STATES[latest.state])),
    latest.reason && h("p", { class: "failure" }, latest.reason.replaceAll("`", "")),
  );
}
