// A task's events as they arrive: the request, the answer, tool calls, and the files that it made.

import { download, follow, refresh } from "./api.js";
import { diff } from "./diff.js";
import { h, show } from "./dom.js";
import { bytes } from "./format.js";
import { characters, markdown } from "./markdown.js";
import { action, isSettled, pill, section, standing } from "./parts.js";

const MOST_ENTRIES = 2000;
const MOST_CHARACTERS = 500_000;
const TOOL_STATES = { started: ["Running", "busy"], done: ["Done", "good"], failed: ["Failed", "bad"] };
const ANSWERS = {
  approved: (by) => [`Approved by ${by}`, "good"],
  denied: (by) => [`Denied by ${by}`, "bad"],
  expired: () => ["Not approved in time", "bad"],
  withdrawn: () => ["Ended before its approval", "idle"],
};

/** A status as its heading, its tone and what follows. `known` is what has come of the task since. */
function notice(status, known) {
  const decided = known.approvals[status.approval];
  if (decided) {
    const why = [decided.reason && h("p", {}, decided.reason), h("pre", { tabindex: 0 }, decided.summary)];
    return [...ANSWERS[decided.answer](decided.by), why];
  }
  if (status.outcome === "hop-cap" && known.continuedBy) {
    return [`Continued by ${known.continuedBy}`, "good", h("p", {}, "It was held at the hop cap.")];
  }
  // What a task waits for stands below the log, with its buttons, for as long as it waits.
  if (status.state === "auth-required") return standing(status);
  const words = markdown(status.rows);
  if (status.outcome === "canceled" && known.canceledBy) return [`Canceled by ${known.canceledBy}`, "idle", words];
  if (status.outcome !== "ok") return [...standing(status), words];
  const { unpushed } = known;
  if (!unpushed && !status.note) return [];
  return [...standing({ ...status, unpushed }), [words, unpushed?.reason && h("p", {}, unpushed.reason)]];
}

export function log(task, signal) {
  const entries = h("div", { class: "log", role: "log" });
  const overflow = h("div", { class: "buttons" });
  const files = h("div", { class: "stack" });
  const [running, artifacts, notices, changed] = [new Map(), new Map(), new Map(), new Set()];
  let [passage, known] = [null, { approvals: {} }];

  function tooMuch(what) {
    const whole = action("Download the answer", () => download(task, "reply"), "", { leaves: false });
    show(overflow, h("span", { class: "quiet" }, what), whole);
  }

  function add(entry) {
    entries.append(entry);
    if (entries.childElementCount > MOST_ENTRIES) {
      notices.delete(entries.children[1]);
      entries.children[1].remove();
      tooMuch("Earlier steps are left out.");
    }
    return entry;
  }

  function drawTool({ entry, call }, words) {
    const brief = h("code", {}, call.input.slice(0, 200));
    show(
      entry,
      h("summary", {}, h("strong", {}, call.name), brief, pill(...words)),
      [call.input, call.output].map((text) => text && h("pre", { tabindex: 0 }, text)),
    );
  }

  function drawNotice(status, entry) {
    const [word, tone, rest] = notice(status, known);
    entry.className = `notice ${tone}`;
    show(entry, word && h("strong", {}, `${word}. `), rest);
  }

  function drawPassage({ entry, rows, room }) {
    if (characters(rows) > room) tooMuch("The answer goes on.");
    show(entry, markdown(rows, room));
  }

  /** Adds what the events do not say: who decided, and how a push came out. */
  function annotate(latest) {
    if (JSON.stringify(latest) === JSON.stringify(known)) return;
    known = latest;
    notices.forEach(drawNotice);
  }

  const tell = {
    asked({ author, text, cut, files }) {
      const attached = files.length > 0 && h("small", {}, `With ${files.join(", ")}`);
      add(h("div", { class: "request" }, h("small", {}, author), h("p", {}, text, cut && "…"), attached));
    },
    text({ passage: id, keep, rows }) {
      if (passage?.id !== id) {
        const room = passage ? passage.room - characters(passage.rows) : MOST_CHARACTERS;
        if (room <= 0) return tooMuch("The answer goes on.");
        passage = { id, room, rows: [], entry: add(h("div", { class: "answer" })) };
      }
      passage.rows = passage.rows.slice(0, keep ?? Infinity).concat(rows);
      changed.add(passage);
    },
    tool(call) {
      const tool = running.get(call.id) ?? { entry: add(h("details", { class: "fold tool" })), call };
      tool.call = { ...call, name: call.name || tool.call.name, input: call.input || tool.call.input };
      if (call.state === "started") running.set(call.id, tool);
      else running.delete(call.id);
      drawTool(tool, TOOL_STATES[call.state] ?? [call.state, "idle"]);
    },
    note({ note, rows }) {
      // The approval's own notice says so, with the reason.
      if (notices.get(entries.lastChild)?.approval && note.endsWith(" approved.")) return;
      add(h("div", { class: "note quiet", "data-note": note }, markdown(rows)));
    },
    refused: (what) => add(h("p", { class: "notice warn" }, `Refused: ${what}`)),
    status(status) {
      if (status.outcome) {
        if (entries.lastChild?.dataset.note === status.note.trim()) entries.lastChild.remove();
        const entry = add(h("div"));
        notices.set(entry, status);
        drawNotice(status, entry);
      }
      if (isSettled(status)) running.forEach((tool) => drawTool(tool, ["Unfinished", "idle"]));
    },
    artifact(file) {
      artifacts.set(file.name, file);
      show(files, fileCards(task, artifacts));
    },
  };

  follow(task, signal, (updates) => {
    const follows = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 40;
    for (const { event } of updates) Object.entries(event).forEach(([kind, body]) => tell[kind]?.(body));
    changed.forEach(drawPassage);
    changed.clear();
    if (follows) scrollTo(0, document.body.scrollHeight);
    const status = updates.findLast(({ event }) => event.status)?.event.status;
    if (status) refresh();
    return status && isSettled(status);
  });
  return { entries: [entries, overflow], files, annotate };
}

function fileCards(task, artifacts) {
  const patch = artifacts.get("patch");
  const others = [...artifacts.values()].filter((file) => file !== patch);
  const button = (label, name) => action(label, () => download(task, name), "", { leaves: false });
  const row = ({ name, size }) =>
    h("li", { class: "spread", "data-key": name }, h("code", {}, name), button(`Download ${bytes(size)}`, name));
  return [
    patch && section("Changes", h("div", { class: "aside" }, button("Download patch", "patch")), diff(patch.diff)),
    others.length > 0 && section("Files", h("ul", { class: "stack" }, others.map(row))),
  ];
}
