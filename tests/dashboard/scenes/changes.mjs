import assert from "node:assert/strict";

export default async function ({ signedIn, sees }) {
  const page = await signedIn("admin", { viewport: { width: 390, height: 800 } });
  await page.part("Recent").getByText("Not pushed").click();
  await page.reaches("Not pushed");
  await sees(page.locator(".notice.bad"), "is not pushed to");

  await sees(page.part("Changes").locator(".added"), "+z");
  const headings = await page.part("Changes").locator("summary").allInnerTexts();
  assert.deepEqual(
    headings.map((heading) => heading.replace(/\s+/g, " ")),
    ["a b/c.txt New +1 −0", "big.txt New +6000 −0", "bytes New · Binary", "résumé.md New +1 −0", "zz.txt New +1 −0"],
  );
  const answer = page.locator(".answer");
  assert.equal(await answer.locator("p").innerText(), "2 ** 3 ** 4 is large");
  assert.deepEqual(await answer.locator("strong, li").allInnerTexts(), ["large", "one", "two"]);
  await page.fits();
}
