export default async function ({ task, signedIn, sees }) {
  const page = await signedIn("admin");
  await page.open(task);
  await sees(page.locator(".answer"), "begun");
  await page.getByPlaceholder("Steer coder").fill("use tabs");
  await page.button("Send").click();
  await page.reaches("Done");
  await sees(page.part("Task"), "steered");
}
