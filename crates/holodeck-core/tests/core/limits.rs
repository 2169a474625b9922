use holodeck_core::{Environment, Project};

use crate::{HEAD, assert_has, load, load_files, refusal};

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("  a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb = format!(
        "response_format:\n  a0: &a0 x\n{}",
        (1..30).map(level).collect::<String>()
    );
    assert_has(&refusal(load(&bomb)), &["1,000,000"]);
    let wide = format!(
        "response_format:\n  a: &a {}\n  b: [{}]",
        "x".repeat(100_000),
        "*a, ".repeat(2000)
    );
    assert_has(&refusal(load(&wide)), &["128 MiB"]);
    assert_has(
        &refusal(load("response_format: &a {b: *a}")),
        &["inside the value"],
    );
}

#[test]
fn a_large_suite_may_share_one_anchor() {
    let cases = format!(
        "test_cases:\n- {{input: a, assert: &checks [contains: a]}}\n{}",
        "- {input: a, assert: *checks}\n".repeat(3000)
    );
    assert_eq!(load(&cases).unwrap().agent.test_cases.len(), 3001);
}

#[test]
fn nesting_is_bounded_in_yaml_in_json_and_through_aliases() {
    let nested =
        |depth: usize, core: &str| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    load(&format!("response_format: {{a: {}}}", nested(126, ""))).unwrap();
    for depth in [127, 100_000] {
        assert_has(
            &refusal(load(&format!(
                "response_format: {{a: {}}}",
                nested(depth, "")
            ))),
            &["128 levels"],
        );
    }
    let aliased = format!(
        "response_format: {{a: &a {}, b: {}}}",
        nested(100, ""),
        nested(100, "*a")
    );
    assert_has(&refusal(load(&aliased)), &["128 levels"]);
    let agent = format!("{HEAD}test_cases_file: a.json");
    let quoted = format!(r#"[{{"input": "\"{}\\"}}]"#, "[".repeat(200));
    load_files(
        &[
            ("agent.yaml", agent.as_bytes()),
            ("a.json", quoted.as_bytes()),
        ],
        &[],
    )
    .unwrap();
    let json = nested(10_000, "");
    assert_has(
        &refusal(load_files(
            &[
                ("agent.yaml", agent.as_bytes()),
                ("a.json", json.as_bytes()),
            ],
            &[],
        )),
        &["128 levels"],
    );
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(64 * 1024 * 1024 + 1).unwrap();
    assert_has(
        &refusal(Project::load(file.path(), Environment::default())),
        &["64 MiB"],
    );
}
