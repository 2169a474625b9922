// Opens the address that is the script's argument in Chromium, and fails on any error of the page.

const assert = require("node:assert/strict");
const path = require("node:path");
const { setTimeout: pause } = require("node:timers/promises");
const { chromium } = require(process.env.HOLODECK_TEST_PLAYWRIGHT);

/** Waits until `read` gives `expected`, which may be a pattern. */
async function becomes(read, expected) {
  for (const deadline = Date.now() + 30_000; ; await pause(20)) {
    const actual = await read();
    try {
      return expected instanceof RegExp ? assert.match(String(actual), expected) : assert.deepEqual(actual, expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function browse(script, address = process.argv[2]) {
  const browser = await chromium.launch({
    executablePath: process.env.HOLODECK_TEST_CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, locale: "en-GB", timezoneId: "UTC" });
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    page.on("request", (request) => request.url().startsWith(address.split(/[?#]/)[0]) || problems.push(`asked for ${request.url()}`));
    await page.goto(address);
    const folder = process.env.HOLODECK_TEST_SCREENSHOTS;
    await script({
      page,
      address,
      problems,
      /** The elements of `selector` come to have these texts. */
      shows: (selector, expected) => becomes(() => page.locator(selector).allTextContents(), expected),
      photograph: (name) => folder && page.screenshot({ path: path.join(folder, `${name}.png`) }),
    }).finally(() => problems.forEach((problem) => console.error(problem)));
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}

module.exports = { assert, becomes, browse };
