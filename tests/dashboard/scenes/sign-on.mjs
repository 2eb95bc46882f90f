import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";

export default async function ({ url, other, port, task, visit, sees }) {
  // A sign-in begins on one node and ends on the other. All else takes turns.
  let turn = 0;
  const proxy = createServer((asked, answer) => {
    if (!asked.url.startsWith("/ai/")) return answer.writeHead(404).end();
    const node = { "start-sign-on": 0, "finish-sign-on": 1 }[asked.url.split("/").at(-1)] ?? turn++ % 2;
    const { method, headers } = asked;
    const passed = request([url, `${other}/ai`][node] + asked.url.slice(3), { method, headers }, (got) =>
      got.pipe(answer.writeHead(got.statusCode, got.headers)),
    );
    asked.pipe(passed);
  });
  await once(proxy.listen(port, "127.0.0.1"), "listening");
  const home = `http://127.0.0.1:${port}/ai/ui/`;

  const page = await visit(`${url}/ui/#task=${task}`);
  const context = page.context();
  const leave = (tab) => tab.getByRole("button", { name: "Sign in with Acme" }).click();
  async function signInAs(tab, name) {
    await tab.getByLabel("Name").fill(name);
    await tab.keyboard.press("Enter");
  }
  const cookies = async () => (await context.cookies()).filter(({ domain }) => domain === "127.0.0.1");
  const forgetAtProvider = () => context.clearCookies({ domain: "127.0.0.2" });

  // A node's own address leads to the public one.
  await page.getByRole("link", { name: home }).click();
  for (const [name, refusal] of [["nobody", "<i>not today</i>"], ["bob", "no client in the gateway's config"]]) {
    await leave(page);
    await signInAs(page, name);
    await sees(page.getByRole("alert"), refusal);
    assert.deepEqual(await cookies(), []);
  }
  await forgetAtProvider();

  const callbacks = [];
  page.on("request", (asked) => asked.url().includes("/callback?") && callbacks.push(asked.url()));
  const second = await context.newPage();
  await second.goto(home);
  await leave(page);
  await leave(second);
  await signInAs(page, "alice");
  await page.reaches("Done");
  assert.equal(page.url(), `${home}#task=${task}`);
  await signInAs(second, "alice");
  await sees(second.getByRole("region", { name: "Recent" }), "a shared link");
  await sees(second.getByRole("banner"), "alice");
  for (const { httpOnly, sameSite, path } of await cookies()) {
    assert.deepEqual([httpOnly, sameSite, path], [true, "Strict", "/ai/ui/api"]);
  }

  // The way back, opened again, is refused and ends no session.
  await second.goto(callbacks[0]);
  await sees(second.getByRole("alert"), "was not begun in this tab");
  await second.getByRole("button", { name: "Sign out" }).click();
  await page.button("Sign in with Acme").waitFor();
  await second.close();
  assert.equal(await page.call("GET", "overview"), 401);

  await forgetAtProvider();
  await leave(page);
  await signInAs(page, "carol");
  await sees(page.getByRole("banner"), "b Carol b admin 山田");
  await page.home();
  await page.part("Agents").waitFor();
  assert.equal(await page.getByText("a shared link").count(), 0);
  assert.deepEqual([await page.call("GET", "overview"), await page.call("GET", "admin/approvals")], [200, 403]);
}
