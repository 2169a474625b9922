//! A project that was committed on one system, with its recordings and runs, and checked out on Windows.

use std::fs;

use crate::support::{Sandbox, caller};

const AGENT: &str = r#"
tools:
  - {type: vectorstore, name: faq, description: d, source: faq.md}
  - {type: prompt, name: greet, description: d, file: greet.txt, parameters: {who: string}}
test_cases_file: cases.csv"#;
const CASES: &str = r#"name,input,equals,contains
lines,"one
two","one
two",
search,"faq_search {""query"": ""tides""}",,"turn
at noon"
prompt,"greet {""who"": ""Ada""}","Hello,
Ada",
"#;

fn with_crlf(sandbox: &Sandbox, start: &str) {
    for file in sandbox
        .files_in("")
        .into_iter()
        .filter(|file| !file.starts_with(sandbox.path(".holodeck")))
    {
        let text = fs::read_to_string(&file)
            .unwrap()
            .replace(['\r', '\u{feff}'], "");
        fs::write(file, format!("{start}{}", text.replace('\n', "\r\n"))).unwrap();
    }
}

#[test]
fn line_endings_and_byte_order_marks_change_no_verdict() {
    let model = caller();
    let sandbox = Sandbox::agent(&model, AGENT)
        .edit("inline: Help.", "file: prompt.md")
        .file("cases.csv", CASES);
    let sandbox = sandbox
        .file("prompt.md", "Help.\nBe brief.\n")
        .file("faq.md", "The tides turn\nat noon.\n");
    let sandbox = sandbox.file("greet.txt", "Hello,\n{{who}}");
    sandbox.run("test --record tape --output old.json").exits(0);
    sandbox.run("test --shard 1/2 --output first.json").exits(0);
    for start in ["", "\u{feff}"] {
        with_crlf(&sandbox, start);
        sandbox
            .run("test --baseline old.json")
            .exits(0)
            .says("3/3 passed");
        sandbox
            .run("test --replay tape")
            .exits(0)
            .says("3/3 passed");
        sandbox.run("rescore old.json").exits(0).says("3/3 passed");
        sandbox
            .run("test --shard 2/2 --output second.json")
            .exits(0);
        sandbox
            .run("merge first.json second.json")
            .exits(0)
            .says("3/3 passed");
    }
}
