// A patch, file by file, as the gateway has read it (see diff.rs).

import { h } from "./dom.js";
import { plural } from "./format.js";

const LONGEST_OPEN = 300;

function file({ name, remarks, counts, rows, leftOut }) {
  const lines = rows.map(([kind, text]) => h("span", { class: kind }, `${text}\n`));
  const rest = leftOut > 0 && h("span", { class: "hunk" }, `The download has ${plural(leftOut, "more line")}.`);
  return h(
    "details",
    { class: "fold file", open: rows.length + leftOut <= LONGEST_OPEN },
    h(
      "summary",
      {},
      h("span", {}, h("code", {}, name), remarks.length > 0 && h("small", {}, remarks.join(" · "))),
      counts && [h("ins", {}, `+${counts[0]}`), h("del", {}, `−${counts[1]}`)],
    ),
    rows.length + leftOut > 0 && h("pre", { class: "diff", tabindex: 0 }, lines, rest),
  );
}

export const diff = ({ files, unlisted }) => [
  files.map(file),
  unlisted > 0 && h("p", { class: "quiet" }, `The download has ${plural(unlisted, "more file")}.`),
];
