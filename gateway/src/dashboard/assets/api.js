// Talks to the gateway. Only a ticket is stored here; the token is not (see session.rs).

const STORED_AS = `hopgate ticket ${location.pathname}`;
const LONGEST_PAUSE = 30_000;

/** Tells of `signed-out`, `changed` (something was done, so views should look again) and `trouble`. */
export const news = new EventTarget();
const announce = (type, detail) => news.dispatchEvent(new CustomEvent(type, { detail }));

/** Who is signed in, and the agents that they may use. */
export const me = {};
export const may = (scope) => me.scopes.includes(`agent:${scope}`);

export const hasSession = () => localStorage.getItem(STORED_AS) !== null;

addEventListener("storage", ({ key }) => key === STORED_AS && location.reload());

async function request(path, { headers, ...options } = {}) {
  const ticket = localStorage.getItem(STORED_AS) ?? "";
  const response = await fetch(`api/${path}`, { ...options, headers: { "hopgate-ticket": ticket, ...headers } }).catch(
    () => Promise.reject(new Error("The gateway cannot be reached.")),
  );
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the gateway answered with status ${response.status}`;
  // Only a plain word gets a capital: a message may start with a name.
  const sentence = message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/[^.?]$/, "$&.");
  if (response.status === 401 && hasSession()) {
    localStorage.removeItem(STORED_AS);
    announce("signed-out", sentence);
  }
  throw Object.assign(new Error(sentence), { status: response.status });
}

export const get = async (path, query, signal) =>
  (await request(`${path}?${new URLSearchParams(query)}`, { signal })).json();

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  try {
    return await (await request(path, options)).json();
  } finally {
    announce("changed");
  }
}

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token. Paste it with nothing around it.");
  const response = await request("sign-in", { method: "POST", headers: { authorization: `Bearer ${token}` } });
  localStorage.setItem(STORED_AS, (await response.json()).ticket);
}

export async function signOut() {
  // Without its ticket a cookie is of no use, so this holds even when the gateway is down.
  const cleared = request("sign-out", { method: "POST" }).catch(() => {});
  localStorage.removeItem(STORED_AS);
  await cleared;
}

export async function download(task, name) {
  const response = await request(`tasks/${task}/file?${new URLSearchParams({ name })}`);
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  const download = { patch: `${task}.patch`, reply: `${task}.txt` }[name] ?? name;
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Runs `step` every `interval` until it returns true or `signal` ends it. It runs at once after a change, less
 * often while it fails, and seldom or never in a hidden tab: a browser has only six connections to share.
 */
export async function repeat(interval, signal, step, { whileHidden = false } = {}) {
  const source = {};
  let pause = interval;
  signal.addEventListener("abort", () => announce("trouble", { source }));
  while (!signal.aborted) {
    const round = new AbortController();
    const ending = AbortSignal.any([signal, round.signal]);
    const { promise: woken, resolve: wake } = Promise.withResolvers();
    news.addEventListener("changed", wake, { signal: ending });
    document.addEventListener("visibilitychange", () => round.abort(), { signal: ending });
    ending.addEventListener("abort", wake);
    if (!document.hidden || whileHidden) {
      const isWell = () => announce("trouble", { source });
      try {
        const done = await step(ending, isWell);
        isWell();
        if (done) return round.abort();
        // The gateway is back, so the others need not wait out their pauses.
        if (pause > interval) announce("changed");
        pause = interval;
      } catch (error) {
        if (!ending.aborted) announce("trouble", { source, message: error.message });
        pause = Math.min(pause * 2, LONGEST_PAUSE);
      }
      setTimeout(wake, document.hidden ? LONGEST_PAUSE : pause);
    }
    await woken;
    round.abort();
  }
}

/** Hands `take` each of a task's events once, in batches, to the one for which it returns true. */
export function follow(task, signal, take) {
  let after = 0;
  repeat(1000, signal, async (ending, isWell) => {
    const response = await request(`tasks/${task}/events?after=${after}`, { signal: ending });
    isWell();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done) return false;
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      const updates = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
      after = updates.at(-1)?.seq ?? after;
      if (updates.length && take(updates)) return true;
    }
  });
}

export const refresh = () => announce("changed");
