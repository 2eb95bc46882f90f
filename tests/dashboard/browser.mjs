// Plays one scene in Chromium: node browser.mjs SCENE FACTS. mod.rs starts it.
// A scene fails if any page throws, opens an alert, or breaks the content policy unannounced.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const [scene, facts] = [process.argv[2], JSON.parse(process.argv[3])];
const timeout = 500 * Number(process.env.HOPGATE_TEST_PATIENCE ?? 180);
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2"],
  timeout,
});
const faults = [];

/** A page in a browser profile of its own. */
async function visit(url, options = {}) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(timeout);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  await page.goto(url);
  return Object.assign(page, {
    part: (name) => page.getByRole("region", { name, exact: true }),
    button: (name) => page.getByRole("button", { name, exact: true }),
    field: (name) => page.getByLabel(name, { exact: true }),
    open: (task) => page.goto(`${page.url().split("#")[0]}#task=${task}`),
    home: () => page.getByRole("link", { name: "hopgate", exact: true }).click(),
    async signIn(token) {
      await page.field("Token").fill(token);
      await page.keyboard.press("Enter");
    },
    async send(agent, text) {
      await page.field("Agent").selectOption(agent);
      await page.field("Request").fill(text);
      await page.button("Send").click();
    },
    reaches: (state) => sees(page.part("Task").getByRole("status"), state),
    fits: async () => assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize().width),
    /** Calls the API as the page itself does, and gives the status. */
    call: (method, path) =>
      page.evaluate(
        async ([method, path]) =>
          (await fetch(`api/${path}`, { method, headers: { "hopgate-ticket": Object.values(localStorage)[0] } })).status,
        [method, path],
      ),
  });
}

async function signedIn(name, options) {
  const page = await visit(`${facts.url}/ui`, options);
  await page.signIn(facts.tokens[name]);
  await page.part("Agents").waitFor();
  return page;
}

const sees = (place, text) => place.getByText(text).filter({ visible: true }).first().waitFor();

/** Serves `handle` on loopback, and gives its address. */
async function serve(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

const gate = { wait: facts.wait, open: () => console.log("open the gate") };

/** Gives the gateway another config, whose effect the scene then waits for. */
async function reconfigure(change) {
  await writeFile(facts.config, change(await readFile(facts.config, "utf8")));
  process.kill(facts.pid, "SIGHUP");
}

try {
  const { default: play } = await import(`./scenes/${scene}.mjs`);
  await play({ ...facts, visit, signedIn, sees, serve, gate, reconfigure, faults });
  assert.deepEqual(faults, []);
} catch (error) {
  process.exitCode = 1;
  console.log(error, faults);
  for (const page of browser.contexts().flatMap((context) => context.pages())) {
    console.log(`--- ${page.url()}\n${await page.locator("body").innerText()}`);
  }
}
await browser.close();
process.exit();
