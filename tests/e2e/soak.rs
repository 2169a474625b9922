//! A run full of faults accounts for each case once, passes none falsely and leaves no process.
//!
//! `.ci/full soak` sets `HOLODECK_TEST_SOAK_CASES` to 10,000. `HOLODECK_TEST_SOAK_SEED` picks other faults.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use holodeck_mcp_fixtures::program;
use holodeck_testkit::{ModelServer, Reply, Request};
use serde_json::json;

use crate::processes::assert_none_left;
use crate::support::Sandbox;

const RETRIES: usize = 2;
/// Only so many cases, the last, meet 429s. Those slow a run to a few cases at once.
const BUSY_CASES: usize = 1000;

/// What one request meets in place of its answer.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// The stream ends in good order, after text that would pass and before the answer does.
    Ends,
    /// The connection breaks there.
    Drops,
    /// Nothing more comes there.
    Stalls,
    Hangs,
    Busy,
    Down,
}

/// What happens to one case.
#[derive(Debug)]
struct Fate {
    /// Called first. Whatever comes of it, the model goes on to its answer.
    tool: Option<&'static str>,
    faults: Vec<Fault>,
    is_answer_right: bool,
}

impl Fate {
    fn draw(random: &mut fastrand::Rng, is_busy: bool) -> Self {
        use Fault::{Busy, Down, Drops, Ends, Hangs, Stalls};
        let tool = match random.u8(..100) {
            0..20 => Some("echo"),
            20..24 => Some("count"),
            24..28 => Some("crash"),
            28..32 => Some("dies"),
            _ => None,
        };
        let count = if random.bool() {
            0
        } else {
            random.usize(1..=RETRIES + 2)
        };
        let kinds = [
            [Ends; 6].as_slice(),
            &[Drops; 6],
            &[Down; 6],
            &[Stalls, Hangs, if is_busy { Busy } else { Down }],
        ]
        .concat();
        let faults = (0..count)
            .map(|_| kinds[random.usize(..kinds.len())])
            .collect();
        Self {
            tool,
            faults,
            is_answer_right: random.u8(..4) > 0,
        }
    }

    /// The oracle, which knows the manual and nothing of the run: a silence errors a case, and
    /// any other fault but a 429 uses up a retry.
    fn allows_an_answer(&self) -> bool {
        !self
            .faults
            .iter()
            .any(|fault| matches!(fault, Fault::Stalls | Fault::Hangs))
            && self
                .faults
                .iter()
                .filter(|fault| **fault != Fault::Busy)
                .count()
                <= RETRIES
    }

    fn can_pass(&self) -> bool {
        self.allows_an_answer()
            && self.is_answer_right
            && !matches!(self.tool, Some("crash" | "dies"))
    }
}

/// What the model has done for one case.
#[derive(Debug, Clone, Default)]
struct Served {
    faults: usize,
    answers: usize,
}

fn reply(request: &Request, fates: &[Fate], ledger: &Mutex<Vec<Served>>) -> Reply {
    let index: usize = request.last_user_text().parse().unwrap();
    let (fate, served) = (&fates[index], &mut ledger.lock().unwrap()[index]);
    if let Some(tool) = fate.tool.filter(|_| request.tool_results().is_empty()) {
        return Reply::call(tool, json!({"text": index.to_string()}));
    }
    let right = format!("yes {index}");
    let Some(fault) = fate.faults.get(served.faults) else {
        served.answers += 1;
        return Reply::text(if fate.is_answer_right {
            right
        } else {
            right + ", or rather no"
        });
    };
    served.faults += 1;
    let partial = Reply::raw([format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": {"content": right}}]})
    )]);
    match fault {
        Fault::Ends => partial,
        Fault::Drops => partial.then_drop(),
        Fault::Stalls => partial.then_hang(),
        Fault::Hangs => Reply::hang(),
        Fault::Busy => Reply::error(429, "busy").header("retry-after-ms", "1"),
        Fault::Down => Reply::error(500, "down"),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn seeded_faults_lose_no_case_and_pass_none_falsely() {
    let (count, seed) = (
        setting("HOLODECK_TEST_SOAK_CASES", 120) as usize,
        setting("HOLODECK_TEST_SOAK_SEED", 1),
    );
    let mut random = fastrand::Rng::with_seed(seed);
    let fates: Arc<[Fate]> = (0..count)
        .map(|index| Fate::draw(&mut random, index + BUSY_CASES >= count))
        .collect();
    let ledger = Arc::new(Mutex::new(vec![Served::default(); count]));
    let (their_fates, their_ledger) = (fates.clone(), ledger.clone());
    let model = ModelServer::start(move |request| reply(request, &their_fates, &their_ledger))
        .without_recording();

    // Each tool that crashes leaves a child behind, which HoloDeck has to end.
    let server = program().display();
    let rest = format!(
        "
        execution: {{parallel_test_cases: 200, llm_timeout: 3, max_retries: {RETRIES}}}
        test_cases_file: cases.jsonl
        tools:
          - {{type: mcp, name: steady, command: '{server}', args: [--tools, echo]}}
          - {{type: mcp, name: frail, command: sh, args: [-c, 'sleep 600 & exec \"$0\" --tools count,crash', '{server}']}}
          - {{type: command, name: dies, description: d, command: sh, args: [-c, 'sleep 600 & echo fine; kill -9 $$']}}"
    );
    let case = |index: usize| {
        let checks = json!([{"equals": format!("yes {index}")}]);
        format!(
            "{}\n",
            json!({"name": format!("c{index}"), "input": index.to_string(), "assert": checks})
        )
    };
    let sandbox =
        Sandbox::agent(&model, &rest).file("cases.jsonl", (0..count).map(case).collect::<String>());
    let run = sandbox
        .run("test -q --output run.json --junit run.xml")
        .exits(1);
    assert_none_left(&sandbox);

    let (report, junit) = (sandbox.json("run.json"), sandbox.read("run.xml"));
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let testcases: Vec<_> = junit
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
        .collect();
    let results = report["results"].as_array().unwrap();
    assert_eq!((results.len(), testcases.len()), (count, count));
    assert!(
        *results == sandbox.results(),
        "the saved run differs from the report"
    );

    let (ledger, mut tally) = (ledger.lock().unwrap(), BTreeMap::<&str, usize>::new());
    for (index, result) in results.iter().enumerate() {
        let (fate, served, testcase) = (&fates[index], &ledger[index], testcases[index]);
        let (name, status) = (format!("c{index}"), result["status"].as_str().unwrap());
        let story = format!("seed {seed}: {fate:?}, {served:?}, {result}");
        assert!(
            result["test_name"] == name && testcase.attribute("name") == Some(&name),
            "{story}"
        );
        assert!(served.answers <= 1, "it ran twice; {story}");
        let was_answered = fate.allows_an_answer() && served.answers == 1;
        match status {
            "passed" => assert!(was_answered && fate.can_pass(), "a false pass; {story}"),
            "failed" => assert!(
                was_answered && !fate.is_answer_right,
                "a false failure; {story}"
            ),
            _ => assert_eq!(status, "errored", "{story}"),
        }
        let has = |tag: &str| testcase.children().any(|node| node.has_tag_name(tag));
        assert_eq!(
            (has("failure"), has("error")),
            (status == "failed", status == "errored"),
            "{story}"
        );
        *tally.entry(status).or_default() += 1;
    }
    assert_eq!(report["summary"]["passed"], tally["passed"]);
    run.says(&format!("{}/{count} passed", tally["passed"]));

    // A run that errors everything has no false pass either. Some sound cases do error: they share
    // the frail server, or a busy machine takes them past the time limit.
    let possible = fates.iter().filter(|fate| fate.can_pass()).count();
    println!("{count} cases, seed {seed}: {tally:?}; {possible} could have passed");
    assert!(tally["passed"] * 2 > possible);
}
