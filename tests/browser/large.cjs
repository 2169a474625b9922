// A report of 10,000 cases. The last fails, after 300 tool calls.

const { assert, browse } = require("./harness.cjs");

const MAX_ELEMENTS = 1500;

browse(async ({ page, shows }) => {
  const isBounded = async () => {
    const elements = await page.evaluate(() => document.querySelectorAll("*").length);
    assert(elements < MAX_ELEMENTS, `${elements} elements`);
  };
  await shows(".side [role=status]", ["1–100 of 10,000"]);
  await shows("h2", ["case 9999"]);
  await shows(".verdict-line > *", ["Failed", "9,999 of 10,000 passed", "99.9%"]);
  await isBounded();
  await page.getByText("Show more (280 left)").click();
  await shows(".timeline .more", ["Show more (260 left)"]);

  await page.getByRole("button", { name: "Next" }).click();
  await shows(".side [role=status]", ["101–200 of 10,000"]);
  await page.keyboard.press("k");
  await shows("h2", ["case 98"]);
  await shows(".side [role=status]", ["1–100 of 10,000"]);
  await isBounded();

  await page.getByLabel("Search").fill("parcel-7777");
  await shows(".row .name", ["case 7777"]);
  await page.getByLabel("Search").fill("parcel-");
  await shows(".side [role=status]", ["1–100 of 9,999"]);
  await isBounded();
});
