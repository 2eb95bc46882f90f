import assert from "node:assert/strict";

export default async function ({ signedIn, sees }) {
  const page = await signedIn("admin", { viewport: { width: 390, height: 800 } });
  const rows = (list) => page.part(list).getByRole("listitem");
  const turn = (list, name) => page.part(list).getByRole("button", { name }).click();

  assert.deepEqual([await page.title(), await rows("Waiting for a person").count()], ["(2) hopgate", 2]);
  await sees(page.part("Queue"), "1 running · 205 queued");
  for (let last = 20; last < 206; last += 20) {
    await sees(page.part("Queue"), `${last - 19}–${last} of 206`);
    await turn("Queue", "Next");
  }
  await sees(page.part("Queue"), "201–206 of 206");
  assert.equal(await rows("Queue").count(), 6);

  await sees(page.part("Recent"), "13 ended");
  assert.equal(await rows("Recent").count(), 12);
  await turn("Recent", "Next");
  await sees(page.part("Recent"), "ended 0.");
  assert.equal(await rows("Recent").count(), 1);
  await turn("Recent", "Previous");
  await sees(page.part("Recent"), "ended 12.");

  await page.fits();
  for (const button of await page.locator(".banner button").all()) {
    const { x, width } = await button.boundingBox();
    assert.ok(x + width <= 390);
  }
  await page.button("Cancel tasks…").click();
  await sees(page.getByRole("dialog"), "Canceling ends 1 running task and 2 tasks waiting for an answer.");
  await page.button("Cancel these tasks").click();
  await sees(page.part("Recent"), "16 ended");
  await sees(page.part("Queue"), "0 running · 205 queued");
}
