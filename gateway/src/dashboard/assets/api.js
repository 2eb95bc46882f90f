// Talks to the gateway. Only a ticket is stored here; the token is not (see session.rs).

const STORED_AS = `hopgate ticket ${location.pathname}`;
const LONGEST_PAUSE = 30_000;
/** How long the gateway may be silent. A stream has a sign of life every 2 s, and a cancel waits for its turn's end. */
const PATIENCE = { GET: 10_000, POST: 30_000 };

/** Tells of `signed-out`, `changed` (something was done, so views should look again), `me` and `trouble`. */
export const news = new EventTarget();
const announce = (type, detail) => news.dispatchEvent(new CustomEvent(type, { detail }));

/** Who is signed in, with the agents and the actions that the gateway allows them. */
export const me = { agents: [], actions: [] };
export const may = (action, subject = me) => subject.actions.includes(action);

/** Every view says who sees it, so the page follows a reloaded config. */
export function meet(view) {
  const before = JSON.stringify(me);
  Object.assign(me, view.me, { actions: view.actions });
  if (JSON.stringify(me) !== before) announce("me");
}

export const hasSession = () => localStorage.getItem(STORED_AS) !== null;

addEventListener("storage", ({ key }) => key === STORED_AS && location.reload());

/** Gives the pieces of an answer as they come. Silence ends the request, whether it has begun to answer or not. */
async function* request(path, { method = "GET", headers, signal, body } = {}) {
  const ending = new AbortController();
  async function patiently(promise) {
    const timer = setTimeout(() => ending.abort(), PATIENCE[method]);
    try {
      return await promise;
    } catch {
      if (!ending.signal.aborted) throw Object.assign(new Error("The gateway cannot be reached."), { isCut: true });
      throw new Error(`The gateway does not answer.${body ? " It may still do what was asked." : ""}`);
    } finally {
      clearTimeout(timer);
    }
  }
  const response = await patiently(
    fetch(`api/${path}`, {
      method,
      body,
      headers: { "hopgate-ticket": localStorage.getItem(STORED_AS) ?? "", ...headers },
      signal: AbortSignal.any([ending.signal, signal].filter(Boolean)),
    }),
  );
  if (!response.ok) throw refusal(response, await patiently(response.json()).catch(() => null));
  const reader = response.body.getReader();
  for (let piece; !(piece = await patiently(reader.read())).done; ) yield piece.value;
}

function refusal({ status, headers }, body) {
  const message = body?.error?.message ?? `the gateway answered with status ${status}`;
  // Only a plain word gets a capital: a message may start with a name.
  const sentence = message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/[^.?]$/, "$&.");
  if (status === 401 && hasSession()) {
    localStorage.removeItem(STORED_AS);
    announce("signed-out", sentence);
  }
  return Object.assign(new Error(sentence), { status, wait: 1000 * Number(headers.get("retry-after")) || 0 });
}

const whole = async (pieces) => new Blob(await Array.fromAsync(pieces), { type: "application/octet-stream" });
const json = async (pieces) => JSON.parse(await (await whole(pieces)).text());

export const get = (path, query, signal) => json(request(`${path}?${new URLSearchParams(query)}`, { signal }));

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  try {
    return await json(request(path, options));
  } finally {
    announce("changed");
  }
}

/** A call that is no part of a session, and brings a ticket of its own. */
export function postWithTicket(path, ticket, body) {
  const headers = { "content-type": "application/json", "hopgate-ticket": ticket };
  return json(request(path, { method: "POST", headers, body: JSON.stringify(body) }));
}

export const keepSession = (ticket) => localStorage.setItem(STORED_AS, ticket);

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token. Paste it with nothing around it.");
  const { ticket } = await json(request("sign-in", { method: "POST", headers: { authorization: `Bearer ${token}` } }));
  keepSession(ticket);
}

export async function signOut() {
  // Without its ticket a cookie is of no use, so this holds even when the gateway is down.
  const cleared = whole(request("sign-out", { method: "POST" })).catch(() => {});
  localStorage.removeItem(STORED_AS);
  await cleared;
}

export const download = (task, name) =>
  save(`tasks/${task}/file?${new URLSearchParams({ name })}`, { patch: `${task}.patch`, reply: `${task}.txt` }[name] ?? name);

/** Saves an answer as the file `download`. */
export async function save(path, download) {
  const href = URL.createObjectURL(await whole(request(path)));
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
        pause = Math.min(Math.max(pause * 2, error.wait ?? 0), LONGEST_PAUSE);
      }
      setTimeout(wake, document.hidden ? LONGEST_PAUSE : pause);
    }
    await woken;
    round.abort();
  }
}

/** Hands `take` the entries of a task's log, in batches, to the one for which it returns true. */
export function follow(task, signal, take) {
  let after = 0;
  repeat(1000, signal, async (ending, isWell) => {
    const decoder = new TextDecoder();
    let [rest, hasBegun] = ["", false];
    try {
      for await (const piece of request(`tasks/${task}/events?after=${after}`, { signal: ending })) {
        hasBegun = true;
        isWell();
        const lines = (rest + decoder.decode(piece, { stream: true })).split("\n");
        rest = lines.pop();
        const entries = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
        after = entries.at(-1)?.after ?? after;
        if (entries.length && take(entries)) return true;
      }
    } catch (error) {
      // Proxies cut long streams, and the next try shows whether that was all.
      if (!hasBegun || !error.isCut) throw error;
    }
  });
}

export const refresh = () => announce("changed");
