// The little Markdown that makes an answer readable. Links, images and HTML stay as they were typed.

import { h } from "./dom.js";

/** Longer text is shown plain, since it is formatted again with each piece that streams in. */
const LONGEST_FORMATTED = 50_000;

/** Code spans and bold. */
export function inline(text) {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece.startsWith("`") ? h("code", {}, piece.slice(1, -1)) : h("strong", {}, piece.slice(2, -2));
  });
}

export function markdown(text) {
  if (text.length > LONGEST_FORMATTED) return h("p", {}, text);
  const blocks = [];
  let [lines, fence] = [[], null];
  function close() {
    const block = lines.join("\n");
    if (lines.length) blocks.push(fence ? h("pre", { tabindex: 0 }, block) : h("p", {}, inline(block)));
    lines = [];
  }
  for (const line of text.split(/\r?\n/)) {
    const marks = line.match(/^\s*(`{3,})[^`]*$/)?.[1];
    const heading = !fence && line.match(/^#{1,6} (.+)/)?.[1];
    if (marks && marks.length >= (fence?.length ?? 0)) {
      close();
      fence = fence ? null : marks;
    } else if (heading || (!fence && !line.trim())) {
      close();
      if (heading) blocks.push(h("p", {}, h("strong", {}, inline(heading))));
    } else {
      lines.push(fence ? line : line.replace(/^( *)[-*] /, "$1• "));
    }
  }
  close();
  return blocks;
}
