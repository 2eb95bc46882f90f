import assert from "node:assert/strict";

export default async function ({ signedIn, sees }) {
  const page = await signedIn("alice", { viewport: { width: 390, height: 800 } });
  const matches = page.part("Matches");
  const rows = matches.getByRole("listitem");

  await page.field("Search tasks").fill("<b>CAFE</b>");
  await page.keyboard.press("Enter");
  await sees(matches, "21 tasks");
  assert.equal(await rows.count(), 20);
  await page.button("Next").click();
  await sees(matches, "<b>café</b> 0.");
  assert.equal(await rows.count(), 1);
  await page.fits();

  await page.field("Since").fill("lately");
  await page.button("Search").click();
  await sees(matches, "is not a time");

  await page.field("Since").fill("7d");
  await page.field("Outcome").selectOption("Failed");
  await page.button("Search").click();
  await sees(matches, /^1 task$/);
  await page.reload();
  await sees(matches, /^1 task$/);
  assert.equal(await page.field("Outcome").inputValue(), "error");
  await rows.getByRole("link").click();
  await page.reaches("Failed");

  await page.field("Open a task or thread").fill("belongs elsewhere");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Search for these words" }).click();
  await sees(matches, "No task matches");
}
