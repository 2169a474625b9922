// A run of three cases that was interrupted after one had passed.

const { browse } = require("./harness.cjs");

browse(async ({ shows, photograph }) => {
  await shows(".verdict-line > *", ["Interrupted", "1 of 3 passed", "33.3%"]);
  await shows("main > .notice", ["The run was interrupted. 2 cases did not run."]);
  await photograph("stopped");
  const isReport = process.argv[2].startsWith("file:");
  await shows(".chip", isReport ? ["All 3", "Not run 2", "Passed 1"] : ["All 1", "Passed 1"]);
});
