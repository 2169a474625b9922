//! Each kind of JUnit report, against the schema that Jenkins' xUnit plugin holds reports to.

use crate::support::{Run, Sandbox, caller, peer};

const AGENT: &str = r#"
    tools: [{type: mock, name: lookup, description: d}]
    mocks: [{tool: lookup, returns: found}]
    variants: {other: {instructions: {inline: Be brief.}}}
    test_cases:
      - {name: good, input: 'lookup {}', assert: [contains: found]}
      - {name: "<bad> & \e", input: "\"]]>\uFFFE", assert: [equals: other]}
      - {name: unscored, input: a, ground_truth: x, evaluations: [metric: numeric]}
      - {name: unchecked, input: a}
      - {name: later, input: a, skip: not yet, assert: [equals: a]}"#;

#[test]
#[ignore = "needs the schema and a validator; .ci/run runs it"]
fn every_report_is_valid_for_jenkins() {
    let model = caller();
    let sandbox = Sandbox::agent(&model, AGENT);
    let commands = [
        "test --output run.json",
        "test --fail-fast",
        "test --repeat 2",
        "test --shard 1/2 --output 1.json",
        "test --shard 2/2 --output 2.json",
        "merge 1.json 2.json",
        "rescore run.json",
        "test --variant all",
        "sweep --faults --filter good",
    ];
    let mut reports = Vec::new();
    for (index, command) in commands.iter().enumerate() {
        let name = format!("{index}.xml");
        let run = sandbox.run(&format!("{command} --junit {name}"));
        assert!(sandbox.path(&name).exists(), "{command}: {}", run.stderr);
        reports.push(name);
    }
    let wrong = sandbox
        .read("0.xml")
        .replace("<testsuites ", "<testsuites skipped=\"2\" ");
    let sandbox = sandbox.file("wrong.xml", wrong);
    let validate = |files: &[String]| {
        let mut validator = sandbox.program(&peer("HOLODECK_TEST_XMLSCHEMA"));
        validator.args(["-v", "--schema", &peer("HOLODECK_TEST_JUNIT_XSD")]);
        Run::from(validator.args(files).output().unwrap())
    };
    let valid = validate(&reports).exits(0).stdout;
    assert_eq!(valid.matches(" is valid").count(), commands.len());
    validate(&["wrong.xml".to_owned()]).exits(1).says("skipped");
}

#[test]
fn only_a_suite_counts_its_skipped_cases() {
    let model = caller();
    let sandbox = Sandbox::agent(&model, AGENT);
    sandbox.run("test --variant all --junit r.xml").exits(1);
    let text = sandbox.read("r.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let counted = document
        .descendants()
        .filter(|it| it.has_attribute("tests"));
    let skipped = Vec::from_iter(counted.map(|it| it.attribute("skipped")));
    assert_eq!(skipped, [None, Some("2"), Some("2")]);
}
