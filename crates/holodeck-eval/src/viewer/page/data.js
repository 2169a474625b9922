// Reading runs, and what can be told from a case.

/** Whole numbers of this length, such as ids in a tool's arguments, may not fit a float. */
const LONG_NUMBER = /[:,[]-?\d{16,}[,}\]]/;

/** @param {string} line @returns {Omit<Entry, "key"> | {overview: Overview} | {error: string}} */
function parseLine(line) {
  const raw = JSON.rawJSON;
  if (!raw || !LONG_NUMBER.test(line)) return JSON.parse(line);
  /** @type {(key: string, value: unknown, context: {source: string}) => unknown} */
  const exact = (_, value, { source }) => (typeof value === "number" && /^-?\d{16,}$/.test(source) ? raw(source) : value);
  return JSON.parse(line, exact);
}

/**
 * A run from its JSON lines: the cases, and last the overview.
 * @param {Iterable<string> | AsyncIterable<string>} pieces Cut anywhere.
 * @returns {Promise<Run>}
 */
export async function readRun(pieces) {
  const entries = [];
  /** @type {Map<string, number>} */
  const occurrences = new Map();
  let unfinished = "";
  for await (const piece of pieces) {
    const lines = piece.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines.map(parseLine)) {
      if ("error" in line) throw new Error(line.error);
      if ("overview" in line) return { overview: line.overview, entries };
      const id = line.result?.id ?? line.label;
      const earlier = occurrences.get(id) ?? 0;
      occurrences.set(id, earlier + 1);
      entries.push({ ...line, key: earlier > 0 ? `${id}\n${earlier}` : id });
    }
  }
  throw new Error("The run's data ends early.");
}

/** @param {string} path */
async function request(path) {
  const response = await fetch(path).catch(() => {
    throw new Error("The server does not answer. Start it again with `holodeck test view`.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {string} path */
export async function fetchJson(path) {
  return (await request(path)).json();
}

/** @param {string} name */
export async function fetchRun(name) {
  const { body } = await request(`runs/${encodeURIComponent(name)}`);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  async function* pieces() {
    for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) yield next.value;
  }
  return readRun(pieces());
}

/** Each time that the case ran. @param {Case} result */
export function runsOf(result) {
  return result.repeats?.runs ?? [result];
}

/** @param {Case} result */
export function passes(result) {
  return runsOf(result).filter((run) => run.status === "passed").length;
}

/** @param {Case} result @returns {Turn[]} */
export function turnsOf(result) {
  return result.turns ?? [{ ...result, input: result.test_input, response: result.agent_response }];
}

/** @param {Metric} metric @returns {Finding} */
function ofMetric(metric) {
  const { metric_name: name, status, expected, actual } = metric;
  return { name, status, expected, actual, reason: metric.error ?? metric.reasoning, metric };
}

/** Runs of version 0.7 have no `checks`, and say only whether the tools matched. @param {Turn} turn @returns {Check[]} */
function checksOf(turn) {
  if (turn.checks.length > 0 || turn.tools_matched === null || turn.response === null) return turn.checks;
  const reasons = (turn.arg_match_details ?? []).flatMap((match) => match.unmatched_reason ?? []);
  return [{
    name: "expected_tools",
    status: turn.tools_matched ? "passed" : "failed",
    expected: JSON.stringify(turn.expected_tools),
    actual: turn.tools_matched ? null : turn.tool_calls.join(", ") || "no calls",
    reason: reasons.join("\n") || null,
  }];
}

/** Every check and metric of one run of a case. @param {Case} result @returns {Finding[]} */
export function findingsOf(result) {
  /** @type {Finding[]} */
  const ofTurns = turnsOf(result).flatMap((turn, index) =>
    [...checksOf(turn), ...turn.metric_results.map(ofMetric)].map((finding) =>
      result.turns ? { ...finding, turn: index + 1 } : finding));
  if (!result.turns) return ofTurns;
  // A metric of the turns appears again on the case, as their mean.
  const repeated = new Set(ofTurns.map((finding) => finding.metric?.metric_name));
  const own = result.metric_results.filter((metric) => !repeated.has(metric.metric_name));
  return [...ofTurns, ...result.checks, ...own.map(ofMetric)];
}

/** The run that best explains the case's verdict. @param {Case} result */
export function tellingRun(result) {
  const runs = runsOf(result);
  const unpassed = runs.filter((run) => run.status !== "passed");
  return unpassed.find((run) => run.status === result.status) ?? unpassed[0] ?? runs[0] ?? result;
}

/** The first thing that went wrong, or else the input. @param {Case} result */
export function headline(result) {
  const run = tellingRun(result);
  if (result.status === "skipped") return result.skip_reason ?? "";
  if (run.status === "unchecked") return "No check that could fail";
  const failure = run.status === "failed" && findingsOf(run).find((finding) => finding.status === "failed");
  if (!failure) return run.errors[0] ?? run.turns?.[0]?.input ?? run.test_input;
  const wanted = failure.expected && `expected ${failure.expected}`;
  return `${failure.name}: ${(failure.metric ? failure.reason ?? wanted : wanted) ?? "failed"}`;
}

/** All the words of a case that a search should find. @param {Case} result */
export function wordsOf(result) {
  const texts = runsOf(result).flatMap((run) => [
    ...run.errors,
    ...run.warnings,
    ...turnsOf(run).flatMap((turn) => [turn.input, turn.response, turn.ground_truth]),
    ...run.tool_invocations.flatMap((call) => [call.name, argumentsOf(call), call.result, call.error]),
    ...findingsOf(run).flatMap((finding) => [finding.name, finding.expected, finding.actual, finding.reason]),
  ]);
  return [...new Set(texts), result.id, result.skip_reason, ...result.tags].join("\n");
}

/** @param {Call} call */
export function argumentsOf(call, indent = 0) {
  return call.unreadable_args ?? JSON.stringify(call.args, null, indent);
}
