import assert from "node:assert/strict";

export default async function ({ pid, signedIn, sees, gate }) {
  const page = await signedIn("admin");
  await page.clock.install();

  const limited = { status: 429, headers: { "retry-after": "1" }, json: { error: { message: "too many requests" } } };
  await page.route("**/api/**", (route) => route.fulfill(limited));
  await page.reload();
  await sees(page, "Too many requests. Trying again");
  assert.ok(await page.field("Token").isHidden());
  await page.unrouteAll();

  /** Lets the page's time fly until `text` shows. */
  async function inTime(text) {
    while (!(await page.getByText(text).isVisible())) await page.clock.fastForward(2000);
  }

  await page.send("coder", `echo '**begun**'; ${gate.wait}; echo ended`);
  await sees(page.locator(".answer"), "begun");
  await page.reaches("Running");
  process.kill(pid, "SIGSTOP");
  try {
    await inTime("The gateway does not answer. What is shown may be out of date.");
    await page.locator(".stale .pill.busy").first().waitFor();
    await page.button("Pause…").click();
    await page.button("Pause").click();
    await sees(page, "Pausing…");
    // If it arrived in the end, it would steer the task.
    await page.route("**/api/tasks", () => {});
    await page.field("Request").fill("true");
    await page.button("Send").click();
    await page.locator(".compose button[data-busy]").waitFor();
    await page.clock.fastForward(30_000);
    await sees(page.part("Reply"), "It may still do what was asked.");
    assert.equal(await page.locator("[data-busy]").count(), 0);
  } finally {
    process.kill(pid, "SIGCONT");
  }
  gate.open();
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await page.reaches("Done");
  await sees(page.locator(".answer"), "ended");
  assert.equal(await page.locator(".answer").innerText(), "begun\nended");
  await page.getByText("Trying again").waitFor({ state: "detached" });
}
