// The frame: signing in, the top bar, the kill switch, and which view the address names.

import { get, hasSession, may, me, news, post, signIn, signOut } from "./api.js";
import { h, show } from "./dom.js";
import { overview } from "./overview.js";
import { action, toast } from "./parts.js";
import { taskView } from "./task.js";

const element = (selector) => document.querySelector(selector);
const troubles = new Map();
let paused = false;
let leaving = new AbortController();

function drawFrame() {
  const trouble = [...troubles.values()].find(Boolean);
  element("#pause").hidden = paused || !may("admin");
  show(
    element("#banners"),
    trouble && h("p", { class: "banner bad", "data-key": "trouble" }, `${trouble} Trying again…`),
    paused &&
      h(
        "p",
        { class: "banner warn", "data-key": "paused" },
        h("span", {}, h("strong", {}, "Paused. "), "Nothing new starts, and tasks wait in the queue."),
        may("admin") &&
          h(
            "span",
            { class: "buttons" },
            action("Cancel running tasks", () => post("admin/pause?cancelRunning=true"), "danger"),
            action("Resume", () => post("admin/resume")),
          ),
      ),
  );
}

/** What every view learns with each refresh. */
function report(view) {
  paused = view.paused;
  drawFrame();
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  const name = new URLSearchParams(location.hash.slice(1)).get("task");
  const view = element("#view");
  view.replaceChildren(name ? taskView(name, leaving.signal, report) : overview(leaving.signal, report));
  return view;
}

function askForToken(problem = "") {
  leaving.abort();
  onhashchange = null;
  document.title = "Sign in · hopgate";
  element("#view").replaceChildren();
  element("#kill-switch").close();
  element("#app").hidden = true;
  element("#sign-in").hidden = false;
  show(element("#sign-in .problem"), problem);
  element("#token").focus();
}

async function enter() {
  Object.assign(me, await get("me"));
  show(element("#who"), me.id);
  element("#token").value = "";
  element("#sign-in").hidden = true;
  element("#app").hidden = false;
  drawFrame();
  route();
  onhashchange = () => {
    route().focus();
    scrollTo(0, 0);
  };
}

element("#sign-in form").onsubmit = (event) => {
  event.preventDefault();
  const token = element("#token").value.trim().replace(/^bearer\s+/i, "");
  signIn(token)
    .then(enter)
    .catch((error) => askForToken(error.message));
};

element("#sign-out").onclick = async () => {
  leaving.abort();
  await signOut();
  history.replaceState(null, "", location.pathname);
  askForToken();
};

element("#find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = new URLSearchParams({ task: element("#find input").value.trim() });
  event.target.reset();
};

element("#pause").onclick = () => element("#kill-switch").showModal();
element("#kill-switch .buttons").onclick = ({ target }) => {
  if (target.tagName !== "BUTTON") return;
  element("#kill-switch").close();
  if (!target.value) return;
  post(`admin/pause?cancelRunning=${target.value === "cancel-running"}`).catch(toast);
  // The button that opened the dialog is about to go.
  element("#view").focus({ preventScroll: true });
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const selector = { "/": "#find input", n: ".compose textarea" }[event.key];
  if (!selector) return;
  event.preventDefault();
  element(selector)?.focus();
});

news.addEventListener("signed-out", ({ detail }) => askForToken(detail));
news.addEventListener("trouble", ({ detail: { source, message } }) => {
  if (message) troubles.set(source, message);
  else if (!troubles.delete(source)) return;
  drawFrame();
});

if (hasSession()) enter().catch((error) => askForToken(error.message));
else askForToken();
