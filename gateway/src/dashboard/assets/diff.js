// A patch, file by file.

import { h } from "./dom.js";

const MOST_LINES = 5000;
const LONGEST_OPEN = 300;

function parse(lines) {
  const files = [];
  let inHunks = false;
  for (const text of lines) {
    const file = files.at(-1);
    if (text.startsWith("diff --git ")) {
      files.push({ name: text.slice(text.lastIndexOf(" b/") + 1).replace(/^b\//, ""), lines: [] });
      inHunks = false;
    } else if (file && (inHunks ||= text.startsWith("@@"))) {
      file.lines.push({ text, kind: { "+": "added", "-": "removed", "@": "hunk" }[text[0]] });
    } else if (/^(rename from|(old|new|deleted) (file )?mode|GIT binary patch|Binary files) ?/.test(text)) {
      file?.lines.push({ text, kind: "hunk" });
    }
  }
  return files;
}

/** `cut` says that `patch` is only the start. */
export function diff(patch, cut) {
  const all = patch.replace(/\n$/, "").split(/\r?\n/);
  const files = parse(all.slice(0, MOST_LINES)).map(({ name, lines }) => {
    const number = (kind) => lines.filter((line) => line.kind === kind).length;
    const counts = [h("ins", {}, `+${number("added")}`), h("del", {}, `−${number("removed")}`)];
    const rows = lines.map(({ text, kind }) => h("span", { class: kind }, `${text}\n`));
    return h(
      "details",
      { class: "fold", open: lines.length <= LONGEST_OPEN },
      h("summary", {}, h("code", {}, name), counts),
      h("pre", { class: "diff", tabindex: 0 }, rows),
    );
  });
  return [files, (cut || all.length > MOST_LINES) && h("p", { class: "quiet" }, "The download has the rest.")];
}
