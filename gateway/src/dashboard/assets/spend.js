// Spend by day, as stacked bars.

import { get, refresh, repeat } from "./api.js";
import { h, show, svg } from "./dom.js";
import { count, day, dollars } from "./format.js";
import { colour, section } from "./parts.js";

const MEASURES = { cost: ["Cost", dollars], tokens: ["Tokens", count], turns: ["Turns", count] };
const RANGES = [7, 30, 90];
const [WIDTH, HEIGHT] = [360, 110];

/** The reader's choices, kept from view to view. With none, the measure is the first that has a value. */
const chosen = { measure: null, days: 30 };

export function spend(signal) {
  const place = h("div", { class: "stack" });
  repeat(15_000, signal, async (ending) => {
    show(place, card(await get("spend", { days: chosen.days }, ending)));
  });
  return place;
}

function choice(key, current, options) {
  const button = ([value, word]) => {
    const onclick = () => {
      chosen[key] = value;
      refresh();
    };
    return h("button", { type: "button", "aria-pressed": String(value === current), onclick }, word);
  };
  return h("div", { class: "choice", role: "group", "aria-label": key }, options.map(button));
}

function card({ today, days, rows }) {
  const measure = chosen.measure ?? Object.keys(MEASURES).find((key) => rows.some((row) => row[key] > 0)) ?? "cost";
  const format = MEASURES[measure][1];
  const sum = (some) => some.reduce((total, row) => total + row[measure], 0);
  const byDay = Map.groupBy(rows, (row) => row.day);
  const peak = Math.max(0, ...[...byDay.values()].map(sum));
  const [first, step] = [today - days + 1, WIDTH / days];

  const bars = [...byDay].flatMap(([number, parts]) => {
    let y = HEIGHT;
    return parts.map((row) => {
      const height = peak && (row[measure] / peak) * HEIGHT;
      const box = { x: (number - first + 0.12) * step, y: (y -= height), width: step * 0.76, height };
      const words = `${day(number)}, ${row.name}: ${format(row[measure])}`;
      return svg("rect", { ...box, class: colour(row.name) }, svg("title", {}, words));
    });
  });
  const label = `${MEASURES[measure][0]} by day, at most ${format(peak)}`;
  const total = (own) => (measure === "cost" && sum(own) === 0 ? "Unknown" : format(sum(own)));
  const legend = [...Map.groupBy(rows, (row) => row.name)].map(([name, own]) =>
    h("li", {}, h("i", { class: colour(name) }), name, h("span", {}, total(own))),
  );
  const todays = sum(byDay.get(today) ?? []);
  const isUnpriced = measure === "cost" && rows.some((row) => row.tokens > 0 && row.cost === 0);

  return section(
    "Spend",
    h("div", { class: "aside" }, choice("days", days, RANGES.map((range) => [range, `${range} d`]))),
    h(
      "div",
      { class: "spread" },
      h("p", {}, h("strong", { class: "figure" }, format(sum(rows))), h("small", {}, `${format(todays)} of it today`)),
      choice("measure", measure, Object.entries(MEASURES).map(([key, [word]]) => [key, word])),
    ),
    h("small", { class: "peak" }, peak > 0 ? `Peak ${format(peak)}` : "Nothing in these days"),
    svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label }, bars),
    h("small", { class: "spread" }, h("span", {}, day(first)), h("span", {}, `${day(today)} (UTC)`)),
    h("ul", { class: "legend" }, legend),
    isUnpriced && h("small", {}, "Some tokens have no known cost. An agent's prices setting gives them one."),
  );
}
