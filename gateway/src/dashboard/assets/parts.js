// The pieces that several views share.

import { may, me, post, refresh, repeat } from "./api.js";
import { h, show } from "./dom.js";
import { ago, cost, duration, plural } from "./format.js";

const COLOURS = 8;

/** By outcome, else by state: the word for it, and its tone. */
const STANDINGS = {
  submitted: ["Queued", "idle"],
  working: ["Running", "busy"],
  ok: ["Done", "good"],
  error: ["Failed", "bad"],
  login: ["Login failed", "bad"],
  quota: ["Out of quota", "bad"],
  timeout: ["Timed out", "bad"],
  limit: ["Over a limit", "bad"],
  sandbox: ["No sandbox", "bad"],
  environment: ["Environment failed", "bad"],
  interrupted: ["Interrupted", "bad"],
  canceled: ["Canceled", "idle"],
  denied: ["Denied", "bad"],
  budget: ["Over budget", "bad"],
  "hop-cap": ["Held", "warn"],
  approval: ["Needs approval", "warn"],
  question: ["Has a question", "warn"],
};

/** Each outcome, with the word for it. */
export const OUTCOMES = Object.entries(STANDINGS)
  .filter(([name]) => !["submitted", "working"].includes(name))
  .map(([name, [word]]) => [name, word]);

const UNPUSHED = { pending: ["Push pending", "warn"], refused: ["Not pushed", "bad"] };

export const standing = ({ outcome, state, unpushed }) =>
  UNPUSHED[unpushed?.state] ?? STANDINGS[outcome ?? state] ?? [outcome ?? state, "idle"];

export const isSettled = ({ state }) => ["completed", "failed", "canceled", "rejected"].includes(state);

export const pill = (word, tone) => h("span", { class: `pill ${tone}` }, word);

export const state = (task) => (task.canceling && !isSettled(task) ? pill("Canceling", "idle") : pill(...standing(task)));

export const title = (task) => (task.title === null ? "A long request" : task.title || "Files with no text");

export const address = (name) => `#${new URLSearchParams({ task: name })}`;

/** The class that gives an agent the same colour everywhere. */
export function colour(name) {
  const index = me.agents.findIndex((agent) => agent.name === name);
  return `colour-${Math.max(index, 0) % COLOURS}`;
}

export const initials = (name) => [...name].slice(0, 2).join("").toUpperCase();

export const avatar = (name) => h("span", { class: `avatar ${colour(name)}`, "aria-hidden": "true" }, initials(name));

export function taskRow(task, now) {
  const facts = [
    `${task.author} → ${task.worker}`,
    task.hop > 0 && `hop ${task.hop}`,
    task.state === "working" ? `for ${duration(now - task.updatedAt)}` : ago(task.updatedAt, now),
    task.spent.costUsd !== null && cost(task.spent),
  ];
  return h(
    "a",
    { class: "row", href: address(task.id) },
    avatar(task.worker),
    h("span", { class: "lines" }, h("span", {}, title(task)), h("small", {}, facts.filter(Boolean).join(" · "))),
    state(task),
  );
}

export const section = (heading, ...children) =>
  h("section", { class: "card", "aria-label": heading, "data-key": heading }, h("h2", {}, heading), children);

let toastTimer;

export function toast(error) {
  const place = document.querySelector("#toast");
  show(place, h("p", {}, error.message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(place), 8000);
}

/** Shows `button` as busy while `act` runs, and does nothing if it is busy already. */
export async function once(button, act) {
  if (button.hasAttribute("data-busy")) return;
  button.toggleAttribute("data-busy", true);
  try {
    await act();
  } finally {
    button.toggleAttribute("data-busy", false);
  }
}

/** A button that does something at the gateway, once at a time. */
export function action(label, act, tone = "", { leaves = true } = {}) {
  async function onclick({ currentTarget: button, detail: clicks }) {
    // The second half of a double click could land on whatever has moved into this place.
    if (clicks > 1) return;
    await once(button, () => act().catch(toast));
    // The next refresh may remove this button, and the keyboard's place with it.
    if (clicks === 0 && button === document.activeElement && leaves) {
      document.querySelector("#view").focus({ preventScroll: true });
    }
  }
  return h("button", { type: "button", class: tone, "data-key": label, onclick }, label);
}

/** The way through a list that has several pages. `back` and `on` each turn one, where there is one to turn to. */
export function pager(place, back, on) {
  const button = (label, turn) =>
    h("button", { type: "button", class: "plain", "data-key": label, "aria-disabled": !turn && "true", onclick: turn || null }, label);
  return (back || on) && h("div", { class: "spread pager" }, button("Previous", back), h("small", {}, place), button("Next", on));
}

/** Reads a list every 5 s with `load`, and shows `card(view, from, turnTo)` for as long as that gives a view. */
export function pagedCard(signal, load, card) {
  const place = h("div", { class: "stack" });
  let from = 0;
  function turnTo(first) {
    from = first;
    refresh();
  }
  repeat(5000, signal, async (ending) => {
    const view = await load(ending);
    show(place, view && card(view, from, turnTo));
  });
  return place;
}

/** A pager for a list that is paged by position. */
export function numberedPager({ from, size, count }, turnTo) {
  const [first, last, all] = [from + 1, Math.min(from + size, count), count].map((number) => number.toLocaleString("en"));
  const back = from > 0 && (() => turnTo(from - size));
  return pager(`${first}–${last} of ${all}`, back, from + size < count && (() => turnTo(from + size)));
}

export const cancelButton = (task) => may("cancel", task) && action("Cancel task", () => post(`tasks/${task.id}/cancel`));

/** What holds up a task that waits for no person. */
export const whyItWaits = ({ wait }) => wait && h("p", { class: "waiting quiet" }, wait.replaceAll("`", ""));

/** What a task waits for, and the buttons that this caller may press. */
export function waitingFor(task, now) {
  const { approval } = task;
  const buttons = (...all) => h("div", { class: "buttons" }, all);
  if (approval) {
    const answer = (word) => () => post(`admin/approvals/${approval.id}/${word}`);
    // Blank lines could push the part that matters out of the box's sight.
    const lines = approval.summary.split("\n").length;
    const isLong = lines > 8 || approval.summary.length > 400;
    const expiry = Number.isSafeInteger(approval.expiresAt) && `Expires in ${duration(approval.expiresAt - now)}.`;
    return h(
      "div",
      { class: "waiting", "data-key": approval.id },
      approval.reason && h("p", {}, approval.reason),
      h("pre", { tabindex: 0 }, approval.summary),
      isLong && h("p", { class: "notice warn" }, `This has ${plural(lines, "line")}. Read it to its end.`),
      h(
        "details",
        {},
        h("summary", {}, "Every detail"),
        h("pre", { tabindex: 0 }, JSON.stringify(approval.detail, null, 2)),
      ),
      buttons(
        may("decide", task)
          ? [action("Approve", answer("approve"), "primary"), action("Deny", answer("deny"))]
          : h("span", { class: "quiet" }, "Only a person with the scope agent:admin can answer."),
        h("span", { class: "quiet" }, expiry),
      ),
    );
  }
  const waiting = (content) => h("div", { class: "waiting", "data-key": task.outcome }, content);
  const answer = may("answer", task) && h("a", { href: address(task.id) }, "Answer…");
  if (task.outcome !== "hop-cap") return waiting([h("p", {}, task.note), answer]);
  const release = () => post(`admin/hops/reset?${new URLSearchParams({ thread: task.context })}`);
  return waiting(
    buttons(
      may("continue", task) && action("Continue", release, "primary"),
      cancelButton(task),
      h("span", { class: "quiet" }, "The hop cap is reached."),
    ),
  );
}
