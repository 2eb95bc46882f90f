import assert from "node:assert/strict";

export default async function ({ task, context, signedIn, sees }) {
  const alice = await signedIn("alice");
  await sees(alice.part("Recent"), "alice's plan");
  await sees(alice.part("Agents"), "Last task failed");
  await sees(alice.part("Waiting for a person"), "Only a person with the scope agent:admin can answer.");
  await sees(alice.part("Spend").getByRole("listitem"), "alice");
  assert.equal(await alice.getByRole("button", { name: /Approve|Pause/ }).count(), 0);
  assert.equal(await alice.call("POST", "admin/pause"), 403);

  const bob = await signedIn("bob");
  await sees(bob.part("Agents"), "No tasks yet");
  await sees(bob.part("Spend"), "Nothing in these days");
  assert.doesNotMatch(await bob.locator("#app").innerText(), /alice|coder|Waiting/);
  for (const [method, path] of [
    ["GET", `thread?name=${task}`],
    ["GET", `thread?name=${context}`],
    ["GET", `tasks/${task}/events`],
    ["GET", `tasks/${task}/file?name=reply`],
    ["POST", `tasks/${task}/retry`],
  ]) {
    assert.deepEqual([await alice.call(method, path), await bob.call(method, path)], [200, 404], path);
  }
  assert.equal(await bob.call("POST", `tasks/${task}/cancel`), 404);
  await bob.open(task);
  await bob.part("Not found").waitFor();
  await bob.reload();
  await sees(bob.getByRole("banner"), "bob");
}
