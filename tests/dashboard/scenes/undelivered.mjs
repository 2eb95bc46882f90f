import assert from "node:assert/strict";

export default async function ({ queued, signedIn, sees }) {
  const page = await signedIn("admin");
  await sees(page.part("Queue"), "the gateway is paused");
  await sees(page.part("Undelivered"), "answered 410");
  await sees(page.part("Undelivered"), "Given up");
  assert.equal(await (await signedIn("bob")).part("Undelivered").count(), 0);

  await page.button("Retry").click();
  await page.part("Undelivered").waitFor({ state: "detached" });

  await page.field("Open a task or thread").fill(queued.slice(0, 4));
  await page.keyboard.press("Enter");
  await sees(page, "is ambiguous");
  await page.open(queued.slice(0, 30));
  await sees(page.part("Task"), "the gateway is paused");
}
