// A thread's chains as a graph: a node for each task, and an arrow from whoever asked for it.

import { h, svg } from "./dom.js";
import { address, colour, initials, state, title } from "./parts.js";

/** `ROW` is also the height of `.graph li` in views.css. */
const [ROW, LANE, RADIUS, MARGIN] = [58, 34, 14, 22];
const DEEPEST_LANE = 3;

/** Depth first, a row each. A chain runs straight down, and moves one lane right where it branches. */
function layOut(tasks) {
  const known = new Set(tasks.map((task) => task.id));
  const children = Map.groupBy(tasks, (task) => (known.has(task.parent) ? task.parent : null));
  const nodes = [];
  function place(task, from, lane) {
    const node = { task, from, lane, row: nodes.length };
    nodes.push(node);
    const asked = children.get(task.id) ?? [];
    for (const child of asked) place(child, node, Math.min(lane + (asked.length > 1), DEEPEST_LANE));
  }
  for (const first of children.get(null) ?? []) {
    const asker = { first, lane: 0, row: nodes.length };
    nodes.push(asker);
    place(first, asker, 0);
  }
  return nodes;
}

const centre = ({ lane, row }) => [MARGIN + lane * LANE, (row + 0.5) * ROW];

function edge(node) {
  const [[fromX, fromY], [x, y]] = [centre(node.from), centre(node)];
  const tip = RADIUS + 3;
  const [line, head] =
    x === fromX
      ? [`V${y - tip}`, `M${x - 4} ${y - tip - 5}l4 5l4 -5`]
      : [`V${y - 8}q0 8 8 8H${x - tip}`, `M${x - tip - 5} ${y - 4}l5 4l-5 4`];
  const held = node.task.outcome === "hop-cap";
  const path = (d) => svg("path", { d });
  return svg("g", { class: held ? "edge held" : "edge" }, path(`M${fromX} ${fromY + tip}${line}`), path(head));
}

function dot(node) {
  const [x, y] = centre(node);
  const name = node.task?.worker ?? node.first.author;
  const circle = svg("circle", { cx: x, cy: y, r: RADIUS });
  return svg("g", { class: node.task ? colour(name) : "asker" }, circle, svg("text", { x, y }, initials(name)));
}

const DOORS = { a2a: "asked", forge: "asked in the issue", mcp: "asked over MCP", trigger: "set it off" };

function label({ task, first, lane }, current) {
  const lines = (top, below) => h("span", { class: "lines" }, h("span", {}, top), h("small", {}, below));
  const classes = `row lane-${lane}`;
  if (first) {
    const who = h("strong", {}, first.author);
    const row = first.parent
      ? h("a", { class: classes, href: address(first.parent) }, lines(who, "asked from another task"))
      : h("div", { class: classes }, lines(who, DOORS[first.door] ?? "asked"));
    return h("li", { "data-key": `asker ${first.id}` }, row);
  }
  const place = task.door === "step" ? " step" : task.hop > 0 && ` hop ${task.hop}`;
  const link = { class: classes, href: address(task.id), "aria-current": task.id === current && "page" };
  const name = [h("strong", {}, task.worker), h("span", { class: "quiet" }, place)];
  return h("li", { "data-key": task.id }, h("a", link, lines(name, title(task)), state(task)));
}

export function graph(tasks, current) {
  const nodes = layOut(tasks);
  // Branches share their first stretch, where the shorter one lies on top.
  const edges = nodes.filter((node) => node.from).map(edge).reverse();
  const size = { width: 2 * MARGIN + DEEPEST_LANE * LANE, height: nodes.length * ROW };
  return h(
    "div",
    { class: "graph" },
    h("ol", {}, nodes.map((node) => label(node, current))),
    svg("svg", { ...size, "aria-hidden": "true" }, edges, nodes.map(dot)),
  );
}
