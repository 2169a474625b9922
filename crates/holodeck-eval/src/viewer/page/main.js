// Chooses the page that the address names. A report has its run inside it; otherwise a server has them.

import { setting } from "./address.js";
import { notice } from "./case.js";
import { comparePage } from "./compare.js";
import { fetchJson, fetchRun, readRun } from "./data.js";
import { fill, h, spellOut } from "./dom.js";
import { moment } from "./format.js";
import { historyPage } from "./history.js";
import { runPage } from "./run.js";

/** @typedef {{agent: string, place: string, content: Child, explorer?: import("./explorer.js").Explorer}} Page */

const isReport = document.body.dataset.page === "report";
const crumbs = h("nav", { class: "crumbs", "aria-label": "Place" });
const main = h("main");
/** The runs on show, and their page once it has loaded. @type {{key: string, page?: Page} | undefined} */
let current;

/** @param {string} base @param {string} name @returns {Promise<Page>} */
async function load(base, name) {
  if (isReport) {
    const run = await readRun([...document.querySelectorAll("script.run")].map((script) => script.textContent ?? ""));
    return { agent: run.overview.agent_name, place: "Test report", ...runPage(run) };
  }
  if (!name) {
    /** @type {Listing} */
    const listing = await fetchJson("runs");
    return { agent: listing.agent_name, place: "", ...historyPage(listing) };
  }
  if (!base) {
    const run = await fetchRun(name);
    return { agent: run.overview.agent_name, place: moment(run.overview.timestamp), ...runPage(run) };
  }
  /** @type {Promise<Significance>} */
  const comparing = fetchJson(`compare/${encodeURIComponent(base)}/${encodeURIComponent(name)}`);
  const [before, after, significance] = await Promise.all([fetchRun(base), fetchRun(name), comparing]);
  return { agent: after.overview.agent_name, place: "Comparison", ...comparePage([base, name], [before, after], significance) };
}

/** @param {unknown} error @returns {Page} */
function errorPage(error) {
  return { agent: "HoloDeck", place: "Error", content: notice("errored", error instanceof Error ? error.message : String(error)) };
}

async function route() {
  const [base, name] = isReport ? ["", ""] : [setting("base"), setting("run")];
  const key = `${base}/${name}`;
  if (current?.key !== key) {
    const loading = (current = { key });
    fill(main, h("p", { class: "empty", role: "status" }, "Loading…"));
    const page = await load(base, name).catch(errorPage);
    if (current !== loading) return;
    current.page = page;
    document.title = spellOut(`${page.agent} · ${page.place || "Runs"}`);
    fill(crumbs, h("h1", "", page.agent), !isReport && h("a", { href: "#" }, "Runs"), page.place && h("span", "", page.place));
    fill(main, page.content);
  }
  current.page?.explorer?.update();
}

function themeButton() {
  const root = document.documentElement;
  /** Storage may be refused, and the choice then lasts until the page is closed. @param {() => void} use */
  const withStorage = (use) => {
    try {
      use();
    } catch {
      return;
    }
  };
  withStorage(() => (root.style.colorScheme = localStorage.getItem("holodeck-theme") ?? ""));
  const onclick = () => {
    const isDark = root.style.colorScheme ? root.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.style.colorScheme = isDark ? "light" : "dark";
    withStorage(() => localStorage.setItem("holodeck-theme", root.style.colorScheme));
  };
  return h("button", { class: "theme", "aria-label": "Switch between light and dark", title: "Light or dark", onclick });
}

document.body.prepend(h("header", "top", h("span", "brand", "HoloDeck"), crumbs, themeButton()), main);
addEventListener("hashchange", route);
addEventListener("keydown", (event) => current?.page?.explorer?.onKey(event));
route();
