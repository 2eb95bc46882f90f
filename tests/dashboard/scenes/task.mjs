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
  assert.match(facts, /Cost\s+\$0\.\d*[1-9]/);
  assert.equal(await page.part("Thread").locator(".edge").count(), 2);
  await sees(page.part("Thread"), /at least \$0\.\d*[1-9]/);
  await sees(page.part("Thread"), "The cost of 1 task is not known in full.");

  await page.send("claude", 'CALL ask_caller {"text": "Which branch?"}');
  await sees(page.locator(".notice"), "Which branch?");
  await page.reaches("Has a question");
  const asking = page.url();
  await page.field("Request").fill("release-2");
  await page.button("Send").click();
  await sees(answer, "release-2");
  await page.reaches("Done");
  assert.equal(page.url(), asking);

  await page.send("coder", "seq 200000");
  await page.button("Download the answer").waitFor();
  assert.equal(await answer.evaluate((node) => node.textContent.length), 500_000);

  await page.send("coder", "echo waiting; sleep 600");
  await sees(answer, "waiting");
  await page.button("Cancel task").click();
  await page.reaches("Canceled");
  await page.button("Run again").click();
  await page.reaches("Running");

  await page.home();
  await sees(page.part("Queue"), "1 running · 0 queued");
  await sees(page.part("Agents").getByRole("listitem").filter({ hasText: "claude" }), "Healthy");
  await sees(page.part("Spend").getByRole("listitem").filter({ hasText: "claude" }), /\$0\.\d*[1-9]/);
  await page.button("Tokens").click();
  await sees(page.part("Spend").getByRole("listitem").filter({ hasText: "claude" }), "440");
}
