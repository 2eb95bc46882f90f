import assert from "node:assert/strict";

export default async function ({ url, task, signedIn, sees, serve, faults }) {
  const page = await signedIn("admin");
  const smuggled = page.locator("#view").locator("img, script, b, a:not([href^='#'])");
  await sees(page.part("Waiting for a person").locator("pre"), "<script>alert(2)</script>");
  await sees(page.part("Waiting for a person").locator("pre"), "<U+202E>txt.exe");
  await sees(page.part("Waiting for a person"), "Read it to its end.");
  assert.equal(await smuggled.count(), 0);
  await page.open(task);
  await sees(page.locator(".answer"), "<img src=x onerror=alert(1)>");
  await sees(page.locator(".answer strong"), "<b>bold</b>");
  await sees(page.part("Thread"), "<i>context</i>");
  assert.equal(await smuggled.count(), 0);
  assert.deepEqual(faults, []);

  // Another port of the same host is the hard case: the browser counts it as the same site, and sends the cookie.
  const heard = [];
  const elsewhere = await serve((asked, answer) => {
    heard.push(asked.url);
    answer.setHeader("content-type", "text/html");
    answer.end(`<form method="post" action="${url}/ui/api/admin/pause"><button>Go</button></form>`);
  });

  // Were there a slip in the page, the policy would still allow it no markup and no call out.
  const allowed = await page.evaluate(async (elsewhere) => {
    const attempts = [
      () => (document.body.innerHTML = "<b>markup</b>"),
      () => (document.createElement("script").text = "1"),
      () => fetch(`${elsewhere}/leak`, { mode: "no-cors" }),
      () => Object.assign(new Image(), { src: `${elsewhere}/leak` }).decode(),
    ];
    const results = await Promise.allSettled(attempts.map(async (attempt) => attempt()));
    return results.filter(({ status }) => status === "fulfilled").length;
  }, elsewhere);
  assert.deepEqual([allowed, heard], [0, []]);
  const policy = (await fetch(`${url}/ui/`)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);

  const [ticket] = await page.evaluate(() => Object.values(localStorage));
  const [{ name, value }] = await page.context().cookies();
  const other = await page.context().newPage();
  await other.goto(elsewhere);
  const pause = ([url, ticket]) =>
    fetch(`${url}/ui/api/admin/pause`, { method: "POST", credentials: "include", headers: { "hopgate-ticket": ticket } });
  await assert.rejects(other.evaluate(pause, [url, ticket]));
  const [posted] = await Promise.all([other.waitForResponse(/pause$/), other.getByText("Go").click()]);
  assert.equal(posted.status(), 403);

  // An old browser does not say where a request is from. The cookie alone is still not enough, nor is the ticket.
  const [cookie, header] = [{ cookie: `${name}=${value}` }, { "hopgate-ticket": ticket }];
  for (const headers of [cookie, header]) {
    assert.equal((await fetch(`${url}/ui/api/admin/pause`, { method: "POST", headers })).status, 401);
  }
  const overview = await fetch(`${url}/ui/api/overview`, { headers: { ...cookie, ...header } });
  assert.equal((await overview.json()).paused, false);
  assert.ok(faults.splice(0).length > 0, "the browser reports what the policy stopped");
}
