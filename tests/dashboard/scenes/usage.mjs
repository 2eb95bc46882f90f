import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

const rows = (page) => page.locator("tbody tr, tfoot tr").allInnerTexts();

export default async function ({ signedIn, sees }) {
  const admin = await signedIn("admin");
  await admin.getByRole("link", { name: "Usage" }).click();
  const card = admin.part("Usage");
  await sees(card, "The cost of 1 of 2 tasks is unknown");
  assert.deepEqual(await rows(admin), [
    "flat\t1\t100\t10\t$0.25\t0\t0\t0\t–",
    "echo\t1\t0\t0\tUnknown\t0\t0\t0\t–",
    "Total\t2\t100\t10\t$0.25 + unknown\t0\t0\t0\t–",
  ]);

  await admin.button("Model").click();
  await admin.reload();
  await sees(card, "=A1+2");
  const [file] = await Promise.all([admin.waitForEvent("download"), admin.button("Download CSV").click()]);
  assert.match(await readFile(await file.path(), "utf8"), /^model,tasks,.*\n'=A1\+2,1,100,/);
  await admin.field("To").fill("2020-01-31");
  await sees(card, "No tasks from 2020-01-25 00:00 to 2020-02-01 00:00 UTC.");
  await admin.field("From").fill("2021-01-01");
  await sees(card, "The period would end before it begins");

  const alice = await signedIn("alice", { viewport: { width: 390, height: 800 } });
  await alice.getByRole("link", { name: "Usage" }).click();
  await sees(alice.part("Usage"), "for 1 task");
  assert.deepEqual((await rows(alice)).map((row) => row.split("\t")[0]), ["echo", "Total"]);
  await alice.fits();
}
