import assert from "node:assert/strict";

export default async function ({ task, pull, signedIn, sees }) {
  const page = await signedIn("admin");
  // The gateway learns the pull request's number a moment after the forge has it.
  const path = `thread?${new URLSearchParams({ name: pull })}`;
  while ((await page.call("GET", path)) === 404) await page.waitForResponse(/overview/);
  await page.field("Open a task or thread").fill(pull);
  await page.keyboard.press("Enter");
  await sees(page.locator(".facts"), task);
  await page.reaches("Done");
  const link = page.locator(".facts").getByRole("link");
  assert.ok((await link.getAttribute("href")).endsWith(pull.replace("#", "/pulls/")));

  const stranger = await signedIn("bob");
  assert.equal(await stranger.call("GET", path), 404);
}
