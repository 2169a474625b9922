// What the page reads. The Rust side of each is in `result.rs`, `summary.rs` and `viewer/lines.rs`.

type Status = "passed" | "failed" | "errored" | "unchecked" | "skipped";
type Child = Node | string | false | null | undefined | Child[];

interface Check {
  name: string;
  status: Status;
  expected: string | null;
  actual: string | null;
  reason: string | null;
}

interface Metric {
  metric_name: string;
  status: Status;
  score: number | null;
  threshold: number | null;
  expected: string | null;
  actual: string | null;
  reasoning: string | null;
  error: string | null;
  model_used: string | null;
  details: unknown;
}

/** A check or a metric, as it is shown. */
interface Finding extends Check {
  turn?: number;
  metric?: Metric;
}

interface Call {
  name: string;
  args: unknown;
  unreadable_args: string | null;
  result: string | null;
  error: string | null;
  started_ms: number | null;
  duration_ms: number | null;
  status: "ok" | "error" | "fault" | "rejected" | null;
  retrieved?: boolean;
}

interface StateChange {
  path: string[];
  from?: unknown;
  to?: unknown;
}

/** A file or a command that was checked. */
interface Reading {
  file?: string;
  command?: string[];
  found: "nothing" | "text" | "other" | "exit" | "error";
  text?: string;
  is_partial?: boolean;
  kind?: string;
  code?: number;
  output?: string;
  cause?: string;
}

interface World {
  state?: unknown;
  changes?: StateChange[];
  is_partial?: boolean;
  readings?: Reading[];
}

/** What a case and a turn have in common. */
interface Judged {
  world?: World;
  status: Status;
  ground_truth: string | null;
  retrieval_context?: string[];
  also_said?: string[];
  expected_tools: unknown;
  tools_matched: boolean | null;
  tool_calls: string[];
  tool_invocations: Call[];
  checks: Check[];
  metric_results: Metric[];
  errors: string[];
  execution_time_ms: number;
  token_usage: { total_tokens: number } | null;
  cost_usd: number | null;
}

interface Turn extends Judged {
  input: string;
  response: string | null;
  skipped?: boolean;
  arg_match_details?: { unmatched_reason: string | null }[] | null;
}

interface Said {
  user?: string;
  assistant?: string;
}

/** What a sweep did to a run, and what came of it. A first run has no `fault`. */
interface Swept {
  case: string;
  verdict: string;
  tool?: string;
  fault?: string;
  reason?: string;
  call?: number;
}

interface SweepGrid {
  headline: string;
  notes: string[];
  faults: string[];
  /** Of each fault, the number of runs with each verdict, the gravest first. */
  rows: { tool: string; cells: Record<string, Record<string, number>> }[];
}

interface Case extends Judged {
  id: string;
  history?: Said[];
  sweep?: Swept;
  test_input: string;
  agent_response: string | null;
  turns: Turn[] | null;
  processed_files: ({ original?: Record<string, unknown> | null; markdown_content?: unknown; content_id?: string } | null)[];
  warnings: string[];
  tags: string[];
  skip_reason?: string | null;
  repeats?: { min_pass_rate: number; interval?: [number, number]; flaky?: boolean; runs: Case[] };
}

/** A case of a run. One that did not finish has no result. */
interface Entry {
  /** Its id, numbered if the run has that id twice, as it can once secrets are removed. */
  key: string;
  label: string;
  result?: Case;
  /** The case that reproduces a sweep's finding, as YAML. */
  finding?: string;
}

interface Summary {
  total_tests: number;
  passed: number;
  /** Includes `errored`. */
  failed: number;
  errored: number;
  unchecked: number;
  skipped: number;
  not_run: number;
  over_budget?: string | null;
  total_tokens: number;
  cost_usd: number | null;
  average_scores: Record<string, number>;
  sweep?: SweepGrid;
  repeats?: {
    count: number;
    pass_rate: number;
    interval: [number, number];
    pass_at_k: number[];
    pass_hat_k: number[];
  } | null;
}

interface Overview {
  agent_name: string;
  model: string | null;
  timestamp: string;
  prompt_version: string | null;
  git_commit: string | null;
  variant: { name: string; index: number; count: number } | null;
  /** Why it has only some of the cases, if it has. */
  scope: string | null;
  outcome: "passed" | "failed" | "inconclusive" | "unreachable" | "interrupted" | "over_budget";
  median_ms: number | null;
  p95_ms: number | null;
  summary: Summary;
}

interface Run {
  overview: Overview;
  entries: Entry[];
}

interface Listing {
  agent_name: string;
  /** Newest first. */
  runs: { name: string; overview: Overview; figures?: Record<"pass_rate" | "tokens" | "cost_usd", number | null> }[];
  unreadable: { name: string; error: string }[];
}

type Tone = "good" | "doubtful" | "bad";

interface ChangedCase {
  id: string;
  base: { passed: number };
  new: { passed: number };
  p_value: number;
  significant: boolean;
}

/** What `holodeck compare` makes of two runs. */
interface Comparison {
  verdict: string;
  tone: Tone;
  /** A title and a reason each, the gravest first. */
  headlines: [string, string][];
  /** A name, the base's figure, the new one and the change each. */
  measures: [string, string, string, string][];
  notes: string[];
  paired: number;
  /** The clearest first. */
  worse: ChangedCase[];
  better: ChangedCase[];
  dropped: { id: string }[];
  dropped_checks: { id: string }[];
}

/** A line of the table of variants. */
interface Standing {
  name: string;
  model: string;
  pass_rate: number;
  interval: [number, number];
  pass_hat_k: number | null;
  errored_runs: number;
  scores: Record<string, number>;
  tokens: number | null;
  cost_usd: number | null;
  latency_ms: { p50: number; p95: number } | null;
  against_base: { change: number; p_value: number; significant: boolean } | null;
}

interface Table {
  verdict: string;
  winner: string | null;
  tone: Tone;
  headline: [string, string];
  notes: string[];
  cases: number;
  repeats: number;
  variants: Standing[];
  differences: { key: string; values: (string | null)[] }[];
}

/** A line in the list of cases. */
interface Item {
  id: string;
  label: string;
  /** One of the explorer's kinds. */
  kind: string;
  results: Case[];
  /** Its place within its kind. By default the flaky come first. */
  rank?: number;
  flag?: string;
  /** In a grid, its result under each variant. */
  cells?: (Case | undefined)[];
  note?(): Child;
  detail(column: number): Child;
  /** What a search looks in, made on the first search. */
  text?: string;
}

interface JSON {
  rawJSON?(text: string): unknown;
  parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): any;
}
