import assert from "node:assert/strict";

export default async function ({ ready, failed, signedIn, sees }) {
  const admin = await signedIn("admin");
  const row = (repo) => admin.part("Environments").getByRole("listitem").filter({ has: admin.getByText(repo, { exact: true }) });
  await sees(row(ready), "Ready");
  await sees(row(failed), "Set-up exited with code 7");
  await sees(admin.part("Recent"), "Environment failed");
  // The agent is not to blame for a repository's set-up.
  await sees(admin.part("Agents"), "Healthy");

  const alice = await signedIn("alice");
  await sees(alice.part("Agents"), "No tasks yet");
  assert.equal(await alice.call("GET", "environments"), 403);
}
