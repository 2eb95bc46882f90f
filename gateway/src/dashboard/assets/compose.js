// The box that sends a task. It lives outside what is refreshed, so typing is never disturbed.

import { me, post } from "./api.js";
import { h, show } from "./dom.js";
import { address } from "./parts.js";

/** Unsent text by thread, kept while the page lives. */
const drafts = new Map();

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** `to()` gives the thread's `context` and, where the text answers a question, its `task` and `agent`. */
export function compose({ agent: preferred, to = () => ({}) } = {}) {
  const { context } = to();
  const draftKey = `${me.id}\n${context}`;
  const option = (name) => h("option", { selected: name === preferred }, name);
  const text = h("textarea", { "aria-label": "Request", placeholder: "What should it do?", rows: 2, required: true });
  const agent = h("select", { "aria-label": "Agent" }, me.agents.map(({ name }) => option(name)));
  const skill = h("select", { "aria-label": "Skill" });
  const repo = h("input", { "aria-label": "Repository", title: "Optional", placeholder: "owner/repo", spellcheck: "false" });
  const send = h("button", { class: "primary", title: "Ctrl+Enter" }, "Send");
  const problem = h("p", { class: "problem", role: "alert" });
  // It changes only with the draft, so sending again after a lost answer finds the first task.
  let messageId = newId();

  agent.onchange = () => {
    const { skills } = me.agents[agent.selectedIndex];
    skill.hidden = !skills.length;
    skill.replaceChildren(...(me.limitedToSkills ? [] : [h("option", { value: "" }, "No skill")]), ...skills.map(option));
  };
  agent.onchange();
  text.value = drafts.get(draftKey) ?? "";

  function oninput() {
    messageId = newId();
    drafts.set(draftKey, text.value);
  }

  async function onsubmit(event) {
    event.preventDefault();
    show(problem);
    const chosen = { agent: agent.value, skill: skill.value || null, repo: repo.value.trim() || null };
    try {
      const { id } = await post("tasks", { ...chosen, text: text.value, messageId, ...to() });
      text.value = "";
      drafts.delete(draftKey);
      location.hash = address(id);
    } catch (error) {
      show(problem, error.message);
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) send.click();
  }

  const controls = h("div", { class: "buttons" }, agent, skill, me.hasRepos && !context && repo, send);
  return h("form", { class: "compose", onsubmit, oninput, onkeydown }, text, controls, problem);
}
