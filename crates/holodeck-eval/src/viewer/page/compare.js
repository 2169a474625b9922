// Two runs side by side, with their cases paired by id.

import { link } from "./address.js";
import { caseView, notice } from "./case.js";
import { headline, passes, runsOf } from "./data.js";
import { h } from "./dom.js";
import { Explorer } from "./explorer.js";
import { dollars, dotted, duration, moment, number, sign, title } from "./format.js";
import { caveat, origin, tile, verdict } from "./run.js";

const CHANGES = ["worse", "better", "changed", "added", "dropped", "same"];

/** Its pass rate in the runs that say something about the agent. NaN if there are none. @param {Case} result */
function judgedRate(result) {
  const judged = runsOf(result).filter((run) => ["passed", "failed"].includes(run.status) || run.error_source === "agent");
  return passes(result) / judged.length;
}

/** @param {Case | undefined} before @param {Case | undefined} after */
function changeOf(before, after) {
  if (!before || !after) return before ? "dropped" : "added";
  const gain = judgedRate(after) - judgedRate(before);
  if (gain) return gain < 0 ? "worse" : "better";
  return before.status === after.status ? "same" : "changed";
}

/** @param {Case | undefined} result */
function standing(result) {
  if (!result) return "Absent";
  return result.repeats ? `${title(result.status)} ${passes(result)}/${runsOf(result).length}` : title(result.status);
}

/** @param {string} label @param {Entry | undefined} entry @param {string} key */
function half(label, entry, key) {
  return h("div", "half", h("div", "label", label), entry ? caseView(entry, key) : h("p", "empty", "Not in this run."));
}

/** @param {Run} base @param {Run} next @returns {Item[]} */
function pairs(base, next) {
  const [before, after] = [base, next].map(({ entries }) => new Map(entries.map((entry) => [entry.key, entry])));
  return [...new Set([...after.keys(), ...before.keys()])].map((id) => {
    const [old, current] = [before.get(id), after.get(id)];
    return {
      id,
      label: (current ?? old)?.label ?? id,
      kind: changeOf(old?.result, current?.result),
      results: [old?.result, current?.result].filter((result) => result !== undefined),
      note: () => dotted(`${standing(old?.result)} → ${standing(current?.result)}`, current?.result && headline(current.result).slice(0, 200)),
      detail: () => h("div", "halves", half("Base", old, "base_repeat"), half("New", current, "repeat")),
    };
  });
}

/** @param {string} label @param {number | null} before @param {number | null} after @param {(value: number) => string} format */
function shift(label, before, after, format) {
  if (before === null || after === null) return null;
  const change = before > 0 && Math.round((100 * (after - before)) / before);
  return tile(label, format(after), dotted(`was ${format(before)}`, !!change && `${change > 0 ? "+" : "−"}${Math.abs(change)}%`));
}

/** @param {string} label @param {string} name @param {Overview} overview */
function contender(label, name, overview) {
  return h("div", "tile verdict",
    h("div", "label", `${label} · `, h("a", { href: link({ run: name }, "") }, moment(overview.timestamp))),
    verdict(overview),
    h("div", "muted", origin(overview)));
}

/** What `holodeck compare` makes of the difference. @param {Significance} significance */
function judgement({ verdict: found, tone, headlines, notes }) {
  const kind = { good: found === "improvement" ? "better" : "same", doubtful: "inconclusive", bad: "worse" }[tone];
  const sentences = headlines.map(([heading, reason]) => [h("b", "", heading), `. ${reason} `]);
  return h("div", `notice ${kind}`, sign(kind), h("div", "", sentences, h("span", "muted", notes.join(" "))));
}

/**
 * @param {[string, string]} names Of the base and the new run.
 * @param {[Run, Run]} runs
 * @param {Significance} significance
 */
export function comparePage(names, runs, significance) {
  const [base, next] = runs.map((run) => run.overview);
  const explorer = new Explorer(pairs(...runs), CHANGES);
  const totals = h("div", "totals",
    contender("Base", names[0], base),
    contender("New", names[1], next),
    shift("Median latency", base.median_ms, next.median_ms, duration),
    shift("Tokens", base.summary.total_tokens, next.summary.total_tokens, number),
    shift("Cost", base.summary.cost_usd, next.summary.cost_usd, dollars));
  const caveats = Object.entries({ Base: caveat(base), New: caveat(next) })
    .map(([side, text]) => text && notice("errored", `${side}: ${text}`));
  return { content: [totals, judgement(significance), caveats, explorer.element], explorer };
}
