// Builds the elements for Markdown that the gateway has parsed (see markdown.rs).

import { h } from "./dom.js";

/** Only the first `room` characters are shown. */
export function markdown(rows, room = Infinity) {
  const open = [{ children: [] }];
  function close() {
    const { row, children } = open.pop();
    open.at(-1).children.push(h(row.open, { start: row.start, tabindex: row.open === "pre" && 0 }, children));
  }
  for (const row of rows) {
    const { children } = open.at(-1);
    if (room <= 0) break;
    if (row === null) close();
    else if (row.open) open.push({ row, children: [] });
    else {
      // Joined, so that no character or line end is judged in halves.
      children.push((typeof children.at(-1) === "string" ? children.pop() : "") + row.slice(0, room));
      room -= row.length;
    }
  }
  while (open.length > 1) close();
  return open[0].children;
}

export const characters = (rows) => rows.reduce((sum, row) => sum + (row?.length ?? 0), 0);
