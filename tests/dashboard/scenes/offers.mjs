import assert from "node:assert/strict";

export default async function ({ url, ofBob, ofCoder, visit, signedIn, sees, reconfigure }) {
  const robot = await visit(`${url}/ui`);
  await robot.signIn("robot-token-0123456789");
  await robot.button("Pause…").click();
  await robot.button("Pause").click();
  await sees(robot, "Paused.");
  assert.equal(await robot.button("Resume").count(), 0);

  const bob = await signedIn("bob");
  await bob.open(ofCoder);
  await bob.reaches("Done");
  assert.equal(await bob.button("Run again").count(), 0);
  await bob.open(ofBob);
  await bob.button("Run again").waitFor();

  const page = await signedIn("admin");
  await page.button("Resume").waitFor();
  const fields = ["Request", "Agent", "Skill", "Repository"].map(page.field);
  const draft = () => Promise.all(fields.map((field) => field.inputValue()));
  await page.field("Agent").selectOption("echo");
  await page.field("Request").fill("half a thought");
  await page.field("Agent").selectOption("coder");
  await page.field("Skill").selectOption("review");
  await page.field("Repository").fill("acme/widgets");
  const whole = ["half a thought", "coder", "review", "acme/widgets"];
  await page.open(ofCoder);
  await page.button("Run again").waitFor();
  await page.goBack();
  await page.part("Send a task").waitFor();
  assert.deepEqual(await draft(), whole);
  await page.reload();
  assert.deepEqual(await draft(), whole);

  await reconfigure((config) => config.replaceAll("agents.coder", "agents.writer").replace('agents = ["echo"]', 'agents = ["writer"]'));
  await sees(page.part("Agents"), "writer");
  assert.deepEqual(await page.field("Agent").locator("option").allInnerTexts(), ["writer", "echo", "coder (gone)"]);
  assert.deepEqual(await draft(), whole);
  await bob.button("Run again").waitFor({ state: "detached" });
  await page.open(ofCoder);
  await page.reaches("Done");
  assert.equal(await page.button("Run again").count(), 0);

  await page.button("Sign out").click();
  await page.field("Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
}
