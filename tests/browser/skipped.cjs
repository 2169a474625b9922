// The report of a run with one case that passed and one that was skipped.

const { assert, browse } = require("./harness.cjs");

browse(async ({ page, shows, problems }) => {
  await shows(".verdict-line .value", ["1 of 1 passed"]);
  await shows(".chip", ["All 2", "Skipped 1", "Passed 1"]);
  await page.locator(".row.skipped").click();
  await shows(".case-head .badge", ["Skipped"]);
  await shows(".detail .notice", ["waits for the new prices"]);
  assert.deepEqual(problems, []);
});
