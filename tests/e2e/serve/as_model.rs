//! A served agent as the model of another agent file.

use super::Served;
use crate::support::{Sandbox, caller};

#[test]
fn the_calls_of_a_served_agent_are_checked() {
    let model = caller();
    let tools = "tools: [{type: mock, name: pay, description: d}]";
    let mocks =
        "mocks: [{tool: pay, when: {amount: 0}, error: declined}, {tool: pay, returns: paid}]";
    let served = Sandbox::agent(&model, &format!("{tools}\n{mocks}"));
    let server = Served::start(&served, "--protocol openai");
    for stream in [true, false] {
        let agent = format!(
            r#"name: Client
model: {{provider: openai, name: Shop, endpoint: '{}/v1', options: {{stream: {stream}}}}}
instructions: {{inline: Help.}}
{tools}
test_cases:
- {{input: 'pay {{"amount": 5}}', forbidden_tools: [pay]}}
- {{input: hello, forbidden_tools: [pay]}}
- {{input: 'pay {{"amount": 5}}', expected_tools: [{{name: pay, args: {{amount: 5}}}}], assert: [max_tool_calls: 1]}}
- {{input: 'pay {{"amount": 0}}', assert: [contains: declined]}}"#,
            server.origin
        );
        let client = Sandbox::new().file("agent.yaml", agent);
        for flags in ["--record recorded", "--replay recorded"] {
            client.run(&format!("test {flags}")).exits(1);
            assert_eq!(
                client.statuses(),
                "failed passed passed passed",
                "stream: {stream}, {flags}"
            );
            assert!(client.results()[3]["tool_invocations"][0]["error"].is_string());
        }
    }
}
