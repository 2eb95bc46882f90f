// The frame: signing in, the top bar, what goes wrong, and which view the address names.

import { hasSession, me, meet, news, signIn, signOut } from "./api.js";
import { forgetDrafts } from "./compose.js";
import { h, show } from "./dom.js";
import { killSwitch } from "./kill-switch.js";
import { overview } from "./overview.js";
import { once, toast } from "./parts.js";
import { searchView } from "./search.js";
import { finishSignOn, offerProviders } from "./sign-on.js";
import { taskView } from "./task.js";
import { usageView } from "./usage.js";

const element = (selector) => document.querySelector(selector);
const troubles = new Map();
let leaving = new AbortController();

function drawTrouble() {
  const trouble = [...troubles.values()].find(Boolean);
  const words = `${trouble} ${me.id ? "What is shown may be out of date. " : ""}Trying again…`;
  element("#view").classList.toggle("stale", Boolean(trouble));
  show(element("#trouble"), trouble && h("p", { class: "banner bad" }, words));
}

/** What every view learns with each refresh. */
function report(view) {
  meet(view);
  show(element("#who"), me.name ?? me.id);
  element("#who").title = me.name ? `${me.id}, as the client ${me.client}` : "";
  killSwitch(view);
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  const address = new URLSearchParams(location.hash.slice(1));
  const view = element("#view");
  if (address.get("task")) view.replaceChildren(taskView(address.get("task"), leaving.signal, report));
  else if (address.has("search")) view.replaceChildren(searchView(address, leaving.signal, report));
  else if (address.has("usage")) view.replaceChildren(usageView(address, leaving.signal, report));
  else view.replaceChildren(overview(leaving.signal, report));
  return view;
}

function askForToken(problem = "") {
  leaving.abort();
  onhashchange = null;
  document.title = "Sign in · hopgate";
  element("#view").replaceChildren();
  report({ me: { id: null, name: null, agents: [] }, actions: [] });
  element("#kill-switch").close();
  element("#app").hidden = true;
  element("#sign-in").hidden = false;
  show(element("#sign-in .problem"), problem);
  element("#token").focus();
  offerProviders(element("#providers"), (error) => askForToken(error.message));
}

/** It asks the gateway nothing. The views do, again and again, so only a refused session leads back to the form. */
function enter() {
  document.title = "hopgate";
  element("#token").value = "";
  element("#sign-in").hidden = true;
  element("#app").hidden = false;
  route();
  onhashchange = () => {
    route().focus();
    scrollTo(0, 0);
  };
}

element("#sign-in form").onsubmit = (event) => {
  event.preventDefault();
  const token = element("#token").value.trim().replace(/^bearer\s+/i, "");
  once(element("#use-token"), () => signIn(token).then(enter, (error) => askForToken(error.message)));
};

element("#sign-out").onclick = async () => {
  leaving.abort();
  forgetDrafts();
  element("#view").replaceChildren();
  await once(element("#sign-out"), signOut);
  history.replaceState(null, "", location.pathname);
  askForToken();
};

element("#find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = new URLSearchParams({ task: element("#find input").value.trim() });
  event.target.reset();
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
  drawTrouble();
});

// A sign-in that fails leaves a session alone, or any link could end one.
const failure = await finishSignOn().catch((error) => error);
if (hasSession()) enter();
else askForToken(failure?.message);
if (failure && hasSession()) toast(failure);
