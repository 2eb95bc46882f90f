// A task's events as they arrive: the request, the answer, tool calls, and the files that it made.

import { download, follow, refresh } from "./api.js";
import { diff } from "./diff.js";
import { h, show } from "./dom.js";
import { bytes } from "./format.js";
import { inline, markdown } from "./markdown.js";
import { action, isSettled, pill, section, standing } from "./parts.js";

const MOST_ENTRIES = 2000;
const MOST_CHARACTERS = 500_000;
const TOOL_STATES = { started: ["Running", "busy"], done: ["Done", "good"], failed: ["Failed", "bad"] };

export function log(task, signal) {
  const entries = h("div", { class: "log", role: "log" });
  const overflow = h("div", { class: "buttons" });
  const files = h("div", { class: "stack" });
  const [running, artifacts, unformatted] = [new Map(), new Map(), new Map()];
  let [passage, room] = [null, MOST_CHARACTERS];

  function tooMuch(what) {
    const whole = action("Download the answer", () => download(task, "reply"), "", { leaves: false });
    show(overflow, h("span", { class: "quiet" }, what), whole);
  }

  function add(entry) {
    passage = null;
    entries.append(entry);
    if (entries.childElementCount > MOST_ENTRIES) {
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

  const tell = {
    asked({ author, text, cut, files }) {
      const attached = files.length > 0 && h("small", {}, `With ${files.join(", ")}`);
      add(h("div", { class: "request" }, h("small", {}, author), h("p", {}, text, cut && "…"), attached));
    },
    text(piece) {
      if (piece.length > room) tooMuch("The answer goes on.");
      if (room <= 0) return;
      passage ??= { entry: add(h("div", { class: "answer" })), text: "" };
      passage.text += piece.slice(0, room);
      room -= piece.length;
      unformatted.set(passage.entry, passage.text);
    },
    tool(call) {
      const tool = running.get(call.id) ?? { entry: add(h("details", { class: "fold tool" })), call };
      tool.call = { ...call, name: call.name || tool.call.name, input: call.input || tool.call.input };
      if (call.state === "started") running.set(call.id, tool);
      else running.delete(call.id);
      drawTool(tool, TOOL_STATES[call.state] ?? [call.state, "idle"]);
    },
    note: (note) => add(h("p", { class: "quiet", "data-note": note }, inline(note))),
    refused: (what) => add(h("p", { class: "notice warn" }, `Refused: ${what}`)),
    status(status) {
      const [word, tone] = standing(status);
      // What a task waits for stands below the log, with its buttons, for as long as it waits.
      const words = status.state === "auth-required" ? "" : status.note;
      if (status.outcome && (words || status.outcome !== "ok")) {
        if (words && entries.lastChild?.dataset.note === words.trim()) entries.lastChild.remove();
        add(h("p", { class: `notice ${tone}` }, h("strong", {}, `${word}. `), inline(words)));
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
    unformatted.forEach((text, entry) => show(entry, markdown(text)));
    unformatted.clear();
    if (follows) scrollTo(0, document.body.scrollHeight);
    const status = updates.findLast(({ event }) => event.status)?.event.status;
    if (status) refresh();
    return status && isSettled(status);
  });
  return { entries: [entries, overflow], files };
}

function fileCards(task, artifacts) {
  const patch = artifacts.get("patch");
  const others = [...artifacts.values()].filter((file) => file !== patch);
  const button = (label, name) => action(label, () => download(task, name), "", { leaves: false });
  const row = ({ name, size }) =>
    h("li", { class: "spread", "data-key": name }, h("code", {}, name), button(`Download ${bytes(size)}`, name));
  return [
    patch && section("Changes", h("div", { class: "aside" }, button("Download patch", "patch")), diff(patch.diff, patch.cut)),
    others.length > 0 && section("Files", h("ul", { class: "stack" }, others.map(row))),
  ];
}
