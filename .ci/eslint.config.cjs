const js = require("@eslint/js");
const globals = require("globals");

const page = ["crates/holodeck-eval/src/viewer/page/*.js"];
// These run in Node.js, and hand functions to a browser.
const browserTests = ["tests/browser/*.cjs"];

module.exports = [
  js.configs.recommended,
  { ignores: page, languageOptions: { globals: globals.node } },
  { files: [...page, ...browserTests], languageOptions: { globals: globals.browser } },
];
