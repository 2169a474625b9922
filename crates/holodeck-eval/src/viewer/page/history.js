// All saved runs: charts over time, and a table to open or compare them from.

import { link } from "./address.js";
import { notice } from "./case.js";
import { h, some, svg } from "./dom.js";
import { badge, count, dollars, dotted, duration, moment, number, percent } from "./format.js";
import { chosenCases, origin, passRate, statusBar } from "./run.js";

const CHARTED_RUNS = 60;
const PLOT = { left: 58, right: 388, top: 10, bottom: 110 };

/** @typedef {Listing["runs"][number]} Listed */

/** A round number that is at least `value`. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return value > 0 ? 2 * Math.ceil(value / unit / 2) * unit : 2;
}

/**
 * @param {string} label
 * @param {Listed[]} runs Oldest first.
 * @param {(overview: Overview) => number | null} measure
 * @param {(value: number) => string} format
 * @param {number} [top]
 */
function chart(label, runs, measure, format, top) {
  const values = runs.map(({ overview }) => measure(overview));
  const highest = top ?? ceiling(Math.max(...values.map(Number)));
  /** @param {number} value */
  const height = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * value) / highest;
  const points = runs.flatMap((run, index) => {
    const value = values[index];
    const x = PLOT.left + ((PLOT.right - PLOT.left) * (index + 0.5)) / runs.length;
    return value === null ? [] : [{ ...run, value, x, y: height(value) }];
  });
  const grid = [0, highest / 2, highest].map((value) => [
    svg("line", { x1: PLOT.left, x2: PLOT.right, y1: height(value), y2: height(value) }),
    svg("text", { x: PLOT.left - 8, y: height(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  // The table below has the same links for the keyboard.
  const dots = points.map(({ name, overview, value, x, y }) => svg("a", { href: link({ run: name }, ""), tabindex: -1 },
    svg("title", {}, dotted(format(value), moment(overview.timestamp), overview.summary.not_run > 0 && "stopped early")),
    svg("circle", { class: overview.summary.not_run > 0 && "partial", cx: x, cy: y, r: runs.length > 30 ? 2.5 : 4 })));
  const latest = values.at(-1) ?? null;
  return h("figure", "tile chart",
    h("figcaption", "", h("div", "label", label), h("span", "value", latest === null ? "–" : format(latest)), h("span", "muted", " latest")),
    svg("svg", { viewBox: "0 0 400 132", role: "group", "aria-label": `${label} over ${count(runs.length, "run")}` },
      grid,
      svg("polyline", { points: points.map(({ x, y }) => `${x},${y}`).join(" ") }),
      dots,
      svg("text", { x: PLOT.left, y: 128 }, "older"),
      svg("text", { x: PLOT.right, y: 128, "text-anchor": "end" }, "newer")));
}

/** @param {Listed[]} runs */
function charts(runs) {
  const recent = runs.slice(0, CHARTED_RUNS).reverse();
  return h("div", "charts",
    chart("Pass rate", recent, ({ summary }) => passRate(summary), percent, 1),
    recent.some(({ overview }) => overview.summary.cost_usd !== null)
      ? chart("Cost", recent, ({ summary }) => summary.cost_usd, dollars)
      : chart("Tokens", recent, ({ summary }) => summary.total_tokens, number),
    chart("Median latency", recent, (overview) => overview.median_ms, duration));
}

/** @param {Listed[]} runs */
function runTable(runs) {
  /** @type {Set<number>} */
  const picked = new Set();
  const compare = h("button", { class: "primary", disabled: true }, "Compare two runs");
  compare.addEventListener("click", () => {
    location.hash = link({ base: runs[Math.max(...picked)].name, run: runs[Math.min(...picked)].name }, "");
  });
  /** @param {Child[]} cells */
  const line = (cells, role = "cell") => h("div", { role: "row" }, cells.map((cell) => h("div", { role }, cell)));
  /** @param {Listed} run @param {number} index */
  const runLine = ({ name, overview }, index) => {
    const { summary } = overview;
    const when = moment(overview.timestamp);
    const onchange = () => {
      if (!picked.delete(index)) picked.add(index);
      compare.disabled = picked.size !== 2;
    };
    return line([
      h("input", { type: "checkbox", "aria-label": `Pick the run of ${when}`, onchange }),
      [h("a", { class: "open", href: link({ run: name }, "") }, when), h("div", "muted", origin(overview))],
      badge(overview.outcome),
      [h("div", "", `${number(summary.passed)} of ${number(chosenCases(summary))} `,
        h("span", "muted", dotted(percent(passRate(summary)), summary.repeats && `${summary.repeats.count} repeats`))),
      statusBar(summary)],
      duration(overview.median_ms),
      number(summary.total_tokens),
      dollars(summary.cost_usd),
      runs[index + 1] && h("a", { href: link({ base: runs[index + 1].name, run: name }, "") }, "Compare with previous"),
    ]);
  };
  return h("section", "runs",
    h("header", "", h("h2", "", count(runs.length, "saved run")), h("span", "muted", "Tick two to see them side by side"), compare),
    h("div", { role: "table", "aria-label": "Saved runs" },
      line(["", "Started", "Outcome", "Passed", "Latency", "Tokens", "Cost", ""], "columnheader"),
      some(runs, 100, runLine)));
}

/** @param {Listing} listing */
export function historyPage({ runs, unreadable }) {
  const problems = some(unreadable, 5, ({ error }) => notice("errored", error));
  const none = h("p", "empty", "No runs are saved yet. Run ", h("code", "", "holodeck test"), " and reload this page.");
  return { content: h("div", "history", runs.length > 0 ? [charts(runs), problems, runTable(runs)] : [problems, none]) };
}
