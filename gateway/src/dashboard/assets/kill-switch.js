// The kill switch: its button, the dialog that says what it would cancel, and the banner of a pause.

import { may, post } from "./api.js";
import { h, show } from "./dom.js";
import { plural } from "./format.js";
import { action, toast } from "./parts.js";

const dialog = document.querySelector("#kill-switch");
const button = document.querySelector("#pause");
const part = (selector) => dialog.querySelector(selector);

/** What is under way, in words. */
let doing = null;
let latest = {};

function cancelable() {
  const { running = 0, waiting = 0, queued = 0 } = latest.cancelable ?? {};
  const parts = [
    running && plural(running, "running task"),
    waiting && `${plural(waiting, "task")} waiting for an answer`,
    queued && `${plural(queued, "queued task")} that these asked for`,
  ];
  return new Intl.ListFormat("en").format(parts.filter(Boolean));
}

/** Draws it for the latest `view`. */
export function killSwitch(view) {
  latest = view;
  const [{ paused }, what] = [view, cancelable()];
  button.hidden = paused || !may("pause") || doing !== null;
  show(part("h2"), paused ? "Cancel what has begun?" : "Pause all agents?");
  show(part("#cancelable"), what ? `Canceling ends ${what}.` : "No task is running just now.");
  show(part(".danger"), paused ? "Cancel these tasks" : "Pause and cancel");
  part(".primary").hidden = part("#pause-help").hidden = Boolean(paused);
  // Until the pause, a task may begin at any moment.
  part(".danger").hidden = Boolean(paused) && !what;

  const buttons = [
    may("pause") && what && h("button", { type: "button", class: "danger", onclick: ask }, "Cancel tasks…"),
    may("resume") && action("Resume", () => post("admin/resume")),
  ];
  show(
    document.querySelector("#paused"),
    doing && h("p", { class: "banner busy", "data-key": "doing" }, h("span", { "data-busy": true }, doing)),
    paused &&
      h(
        "p",
        { class: "banner warn", "data-key": "paused" },
        h("span", {}, h("strong", {}, "Paused. "), "Nothing new starts, and tasks wait in the queue."),
        h("span", { class: "buttons" }, buttons),
      ),
  );
}

function ask() {
  dialog.showModal();
  // Enter must not cancel anything unread.
  if (latest.paused) part(".plain").focus();
}

button.onclick = ask;
part(".buttons").onclick = async ({ target }) => {
  if (target.tagName !== "BUTTON") return;
  dialog.close();
  if (!target.value) return;
  const cancels = target.value === "cancel-running";
  doing = cancels ? "Canceling…" : "Pausing…";
  killSwitch(latest);
  // The button that opened the dialog has gone, or is about to.
  document.querySelector("#view").focus({ preventScroll: true });
  await post(`admin/pause?cancelRunning=${cancels}`).catch(toast);
  doing = null;
  killSwitch(latest);
};
