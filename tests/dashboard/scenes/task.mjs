import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

export default async function ({ repo, signedIn, sees, gate }) {
  const page = await signedIn("admin");
  const answer = page.locator(".answer");

  await page.field("Repository").fill("not a repository");
  await page.send("coder", `echo first; ${gate.wait}; echo second; echo new > notes`);
  await sees(page.part("Send a task"), "write it as owner/name");
  await page.field("Repository").fill(repo);
  await page.button("Send").click();
  await sees(answer, "first");
  await page.reaches("Running");
  assert.equal(await answer.innerText(), "first");

  // A tab that is hidden drops its stream. It then picks up where it was.
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  gate.open();
  await page.reaches("Done");
  await sees(page.part("Changes").locator(".removed"), "-old");
  await sees(page.part("Changes").locator(".added"), "+new");
  assert.equal(await answer.innerText(), "first\nsecond");
  const [saved] = await Promise.all([page.waitForEvent("download"), page.button("Download patch").click()]);
  assert.match(await readFile(await saved.path(), "utf8"), /^diff --git a\/notes b\/notes\n[^]*\+new\n$/);

  await page.send("claude", "RUN cat notes");
  const tool = page.locator(".tool");
  await sees(tool, "Done");
  await tool.getByText("Bash").click();
  await sees(tool.locator("pre"), /^new\s*$/);
  await page.reaches("Done");
  const facts = await page.locator(".facts").innerText();
  assert.match(facts, /Tokens\s+200 in, 20 out/);
  const [cost] = facts.match(/\$[\d.]+/);
  assert.equal(await page.part("Thread").locator(".edge").count(), 2);

  await page.send("coder", "echo waiting; sleep 600");
  await sees(answer, "waiting");
  await page.button("Cancel task").click();
  await page.reaches("Canceled");
  await page.button("Run again").click();
  await page.reaches("Running");

  await page.home();
  await sees(page.part("Queue"), "1 running · 0 queued");
  await sees(page.part("Agents").getByRole("listitem").filter({ hasText: "claude" }), "Healthy");
  await sees(page.part("Spend").getByRole("listitem").filter({ hasText: "claude" }), cost);
  await page.button("Tokens").click();
  await sees(page.part("Spend").getByRole("listitem").filter({ hasText: "claude" }), "220");
}
