// The box that sends a task. It lives outside what is refreshed, so typing is never disturbed.

import { me, news, post } from "./api.js";
import { h, show } from "./dom.js";
import { address, once } from "./parts.js";

const STORED_AS = `hopgate draft ${location.pathname}\n`;

/** Unsent drafts by thread. The tab's storage has them too, for a reload, unless one is too large for it. */
const drafts = new Map();

function keep(key, draft) {
  drafts.set(key, draft);
  sessionStorage.removeItem(key);
  try {
    if (draft) sessionStorage.setItem(key, JSON.stringify(draft));
  } catch {
    // It then lasts as long as the page.
  }
}

export function forgetDrafts() {
  drafts.clear();
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(STORED_AS)) sessionStorage.removeItem(key);
}

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A choice that has left the config stays, marked, since the draft must not go to another unasked. */
function offer(select, names, chosen) {
  const value = chosen ?? names[0] ?? "";
  const option = (name, label) => h("option", { value: name, "data-key": name }, label);
  const gone = value && !names.includes(value) && option(value, `${value} (gone)`);
  show(select, names.map((name) => option(name, name || "No skill")), gone);
  if (select.value !== value) select.value = value;
}

/** `to(agent)` gives the thread's `context` and, where the text answers or steers a task, its `task`, `agent` and `skill`. */
export function compose(signal, { agent: preferred, to = () => ({}) } = {}) {
  const { context } = to();
  const key = `${STORED_AS}${me.id}\n${context}`;
  const draft = drafts.get(key) ?? JSON.parse(sessionStorage.getItem(key)) ?? {};
  const text = h("textarea", { "aria-label": "Request", placeholder: "What should it do?", rows: 2, required: true });
  const agent = h("select", { "aria-label": "Agent" });
  const skill = h("select", { "aria-label": "Skill" });
  const repo = h("input", { "aria-label": "Repository", title: "Optional", placeholder: "owner/repo", spellcheck: "false" });
  const send = h("button", { class: "primary", title: "Ctrl+Enter" }, "Send");
  const problem = h("p", { class: "problem", role: "alert" });
  // It changes only with the draft, so sending again after a lost answer finds the first task.
  let messageId = draft.messageId ?? newId();

  const find = (name) => me.agents.find((agent) => agent.name === name);

  function drawChoices(chosenAgent, chosenSkill) {
    offer(agent, me.agents.map(({ name }) => name), chosenAgent || null);
    offer(skill, [...(me.limitedToSkills ? [] : [""]), ...(find(agent.value)?.skills ?? [])], chosenSkill || null);
    skill.hidden = ![...skill.options].some((option) => option.value);
    repo.hidden = Boolean(context) || !(me.hasRepos || repo.value);
  }

  [text.value, repo.value] = [draft.text ?? "", draft.repo ?? ""];
  drawChoices(draft.agent ?? find(preferred)?.name, draft.skill);
  news.addEventListener("me", () => drawChoices(agent.value, skill.value), { signal });

  const typed = () => ({ agent: agent.value, skill: skill.value || null, repo: repo.value.trim() || null, text: text.value });

  function oninput({ target }) {
    if (target === agent) drawChoices(agent.value);
    messageId = newId();
    keep(key, { ...typed(), messageId });
  }

  async function submit() {
    show(problem);
    const sent = messageId;
    try {
      const { id } = await post("tasks", { ...typed(), messageId, ...to(agent.value) });
      // What was typed during the wait is the next draft.
      if (drafts.get(key)?.messageId === sent || !drafts.get(key)) {
        keep(key, null);
        [text.value, messageId] = ["", newId()];
      }
      if (!signal.aborted) location.hash = address(id);
    } catch (error) {
      show(problem, error.message);
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    once(send, submit);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) send.click();
  }

  const controls = h("div", { class: "buttons" }, agent, skill, repo, send);
  return h("form", { class: "compose", onsubmit, oninput, onkeydown }, text, controls, problem);
}
