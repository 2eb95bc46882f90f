import assert from "node:assert/strict";

export default async function ({ signedIn, sees }) {
  const page = await signedIn("admin");
  const waiting = (text) => page.part("Waiting for a person").getByRole("listitem").filter({ hasText: text });

  await waiting("Held").waitFor();
  const order = await page.part("Waiting for a person").locator(".pill").allInnerTexts();
  assert.deepEqual(order, ["Needs approval", "Needs approval", "Held"], "an older hop does not bury an approval");
  await waiting("risky one").getByRole("button", { name: "Approve" }).dblclick();
  await waiting("risky one").waitFor({ state: "detached" });
  await waiting("risky two").getByRole("button", { name: "Deny" }).click();
  await sees(page.part("Recent"), "Denied");
  for (const [request, decision] of [["risky one", "Approved by admin."], ["risky two", "Denied by admin."]]) {
    await page.part("Recent").getByText(request).click();
    const notice = page.locator(".notice").filter({ hasText: decision });
    await sees(notice, "It is a gamble.");
    await sees(notice.locator("pre"), request);
    await page.home();
  }

  await waiting("Held").getByRole("link").click();
  await page.reaches("Held");
  const nodes = () => page.part("Thread").locator("li strong").allInnerTexts();
  assert.deepEqual(await nodes(), ["admin", "ping", "pong", "ping"]);
  assert.equal(await page.locator(".edge").count(), 3);
  assert.equal(await page.locator(".edge.held").count(), 1);
  await page.button("Continue").click();
  await page.reaches("Done");
  await sees(page.getByRole("log"), "Continued by admin.");
  await sees(page.part("Thread"), "Held");
  assert.deepEqual(await nodes(), ["admin", "ping", "pong", "ping", "pong"]);

  await page.send("coder", "echo begun; sleep 600");
  await sees(page.locator(".answer"), "begun");
  await page.button("Pause…").click();
  await sees(page.getByRole("dialog"), "Canceling ends 1 running task.");
  await page.button("Pause and cancel").click();
  await page.reaches("Canceled");
  await sees(page.getByRole("log"), "Canceled by admin.");
  await page.send("echo", "after the pause");
  await page.reaches("Queued");
  await page.home();
  await sees(page, "Paused.");
  await sees(page.part("Queue"), "0 running · 1 queued");
  await page.button("Resume").click();
  await sees(page.part("Recent"), "after the pause");

  await page.send("coder", "echo again; sleep 600");
  await sees(page.locator(".answer"), "again");
  await page.button("Pause…").click();
  await page.getByRole("button", { name: "Pause", exact: true }).click();
  await page.button("Cancel tasks…").click();
  await page.button("Cancel these tasks").click();
  await page.reaches("Canceled");
}
