import assert from "node:assert/strict";
import { request } from "node:http";

export default async function ({ url, other, tokens, visit, sees, serve }) {
  // It takes turns between two gateways, and strips its prefix for one of them.
  const strays = [];
  let [turn, isDown] = [0, false];
  const proxy = await serve((asked, answer) => {
    if (!asked.url.startsWith("/ai/")) strays.push(asked.url);
    if (isDown) return answer.writeHead(502).end();
    const { method, headers } = asked;
    const passed = request([url, `${other}/ai`][turn++ % 2] + asked.url.slice(3), { method, headers }, (got) =>
      got.pipe(answer.writeHead(got.statusCode, got.headers)),
    );
    asked.pipe(passed);
  });

  const page = await visit(`${proxy}/ai/ui`);
  assert.equal(await page.call("GET", "overview"), 401);
  await page.signIn("a-wrong-token");
  await sees(page, "The token is not known here");
  await page.signIn(` Bearer ${tokens.alice} `);
  await sees(page.part("Agents"), "echo");
  await page.reload();
  await sees(page.getByRole("banner"), "alice");

  isDown = true;
  await sees(page, "Trying again");
  isDown = false;
  await page.getByText("Trying again").waitFor({ state: "detached" });
  assert.deepEqual([await page.call("GET", "overview"), await page.call("GET", "overview")], [200, 200]);

  const [cookie] = await page.context().cookies();
  assert.deepEqual([cookie.httpOnly, cookie.sameSite, cookie.path], [true, "Strict", "/ai/ui/api"]);
  const [ticket] = await page.evaluate(() => Object.values(localStorage));
  for (const kept of [ticket, cookie.value]) {
    assert.ok(!kept.includes(tokens.alice) && !Buffer.from(kept, "base64url").includes(tokens.alice));
  }

  await page.button("Sign out").click();
  await page.field("Token").waitFor();
  assert.deepEqual(await page.context().cookies(), []);
  await page.signIn(tokens.bob);
  await sees(page.getByRole("banner"), "bob");
  await page.context().clearCookies();
  await sees(page, "The session has ended");
  assert.deepEqual(strays.filter((path) => path !== "/favicon.ico"), []);

  const grant = { grant_type: "client_credentials", client_id: "ci", client_secret: "a-long-secret" };
  async function signInWith(scope) {
    const issued = await fetch(`${url}/oauth/token`, { method: "POST", body: new URLSearchParams({ ...grant, scope }) });
    await page.signIn((await issued.json()).access_token);
  }
  await page.goto(`${url}/ai/ui`);
  await signInWith("agent:execute");
  await sees(page, "needs the scope `agent:read`");
  await signInWith("agent:read");
  await page.part("Agents").waitFor();
  assert.equal(await page.part("Send a task").count(), 0);
}
