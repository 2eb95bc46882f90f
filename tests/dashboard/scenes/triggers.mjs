import assert from "node:assert/strict";

export default async function ({ signedIn, sees }) {
  const admin = await signedIn("admin");
  const card = admin.part("Triggers");
  await sees(card, "schedule 0 0 29 2 * UTC → coder");
  await sees(card, "never fired · next in");
  await admin.button("Run now").click();
  await sees(card, "working");
  await admin.button("Run now").click();
  await sees(card, "the last run has not ended");
  await card.getByRole("link", { name: "run by admin" }).click();
  await admin.reaches("Running");

  const alice = await signedIn("alice");
  assert.equal(await alice.call("GET", "admin/triggers"), 403);
}
