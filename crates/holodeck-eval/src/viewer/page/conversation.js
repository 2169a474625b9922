// What was said in a case, with each turn's tool calls on a timeline.

import { argumentsOf, turnsOf } from "./data.js";
import { disclosure, h, prose, some } from "./dom.js";
import { badge, duration } from "./format.js";

/** @param {string} label @param {Child} content */
export function field(label, content, style = "") {
  return h("div", `field ${style}`, h("div", "label", label), content);
}

/** @param {Call} call @param {number} span The length of the timeline. */
function callRow(call, span) {
  const status = call.status ?? (call.error === null ? "ok" : "error");
  const [start, length] = [call.started_ms ?? 0, call.duration_ms ?? 0].map((ms) => (100 * ms) / span);
  const bar = h("span", { class: "span", style: `left: min(${start}%, 100% - 4px); width: ${length}%` });
  const summary = [
    h("code", "invocation", h("b", "", call.name), " ", argumentsOf(call).slice(0, 200)),
    call.started_ms === null ? h("span") : h("span", { class: "track", title: `Started at ${duration(call.started_ms)}` }, bar),
    h("span", "time", call.duration_ms !== null && duration(call.duration_ms)),
    h("span", "answer", status === "ok" ? "→ " : h("b", "", `${status}: `), (call.error ?? call.result ?? "").slice(0, 200)),
  ];
  return disclosure(`call ${status === "ok" ? "" : "failed"}`, summary, () => [
    field(call.unreadable_args === null ? "Arguments" : "Arguments (not a JSON object)", prose(argumentsOf(call, 2), "code")),
    field(call.error === null ? "Result" : "Error", prose(call.error ?? call.result ?? "", "code")),
  ]);
}

/** @param {Turn} turn */
function timeline({ tool_invocations: calls, tool_calls: names, execution_time_ms: took }) {
  if (calls.length === 0) return names.length > 0 && field("Tools", prose(names.join(", "), "code"), "message");
  const span = calls.reduce((end, call) => Math.max(end, (call.started_ms ?? 0) + (call.duration_ms ?? 0)), took || 1);
  const isTimed = calls.some((call) => call.started_ms !== null);
  const axis = isTimed && h("div", "axis", h("span", "ticks", h("span", "", "0"), h("span", "", duration(span))));
  return field("Tools", h("div", "timeline", axis, some(calls, 20, (call) => callRow(call, span))), "message");
}

/** @param {Turn} turn */
function reply(turn) {
  const missing = h("div", "prose muted", turn.skipped ? "This turn was skipped." : "No reply.");
  return [
    field("Agent", turn.response === null ? missing : prose(turn.response, "bubble agent"), "message"),
    turn.ground_truth !== null && field("Ground truth", prose(turn.ground_truth, "bubble truth"), "message"),
  ];
}

/** @param {Case["processed_files"][number]} file */
function attachment(file) {
  const name = String(file?.original?.path ?? file?.original?.url ?? "Attached file");
  return disclosure("file", h("code", "", name), () => prose(String(file?.markdown_content ?? ""), "code"));
}

/** @param {Case} result */
export function conversation(result) {
  const turns = turnsOf(result);
  /** @param {Turn} turn @param {number} index */
  const show = (turn, index) => h("div", "turn",
    result.turns && h("div", "turn-head",
      h("b", "", `Turn ${index + 1} of ${turns.length}`),
      // A turn that only leads up to a later one has no verdict worth showing.
      turn.status !== "unchecked" && badge(turn.skipped ? "not_run" : turn.status),
      !turn.skipped && h("span", "muted", duration(turn.execution_time_ms))),
    field("User", prose(turn.input, "bubble user"), "message"),
    timeline(turn),
    reply(turn));
  const files = result.processed_files;
  return [files.length > 0 && field("Files", h("div", "", some(files, 10, attachment)), "message"), some(turns, 20, show)];
}
