export default async function ({ url, password, person, visit, sees }) {
  const page = await visit(`${url}/ui`);
  // Gitea's forms work without its scripts and styles, which take long to load.
  await page.route("**/assets/**", (route) => route.fulfill({ body: "" }));
  await page.button("Sign in with Gitea").click();
  await page.locator("#user_name").fill("carol");
  await page.locator("#password").fill(password);
  await page.keyboard.press("Enter");
  await page.button("Authorize Application").click();
  await sees(page.getByRole("banner"), "carol");

  await page.send("echo", "a risky request");
  await page.button("Approve").click();
  await page.reaches("Done");
  await sees(page.getByRole("log"), `Approved by ${person}.`);
}
