//! Where telemetry and the log go, and what a collector's failure costs.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::{ModelServer, Reply};
use serde_json::Value;

use crate::support::{Run, Sandbox, echo, free_port};

const CASE: &str = "test_cases: [{name: parrot, input: plum, assert: [equals: plum]}]";

fn exporting(model: &ModelServer, exporter: &str) -> Sandbox {
    Sandbox::agent(
        model,
        &format!("observability: {{enabled: true, exporters: {{{exporter}}}}}\n{CASE}"),
    )
}

/// The whole response, or nothing while the server is not up.
pub(crate) fn get(port: u16, path: &str) -> String {
    let mut response = String::new();
    let _ = TcpStream::connect(("127.0.0.1", port)).and_then(|mut stream| {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut response)
    });
    response
}

#[test]
fn a_dead_collector_costs_one_warning_and_no_verdict() {
    let (model, busy, silent) = (
        echo(),
        ModelServer::start(|_| Reply::status(503, "")),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let addresses = [
        format!("127.0.0.1:{}", free_port()),
        busy.origin(),
        silent.local_addr().unwrap().to_string(),
    ];
    for (address, protocol) in addresses
        .iter()
        .flat_map(|address| [(address, "grpc"), (address, "http")])
    {
        let run = exporting(
            &model,
            &format!("otlp: {{endpoint: '{address}', protocol: {protocol}, timeout_ms: 1000}}"),
        )
        .run("test")
        .exits(0);
        assert!(
            run.stderr.matches("warning: ").count() == 1
                && run.stderr.contains("lost (3 spans, ")
                && run.stderr.contains("did not reach"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn settings_that_cannot_work_are_refused_and_unused_ones_need_no_variable() {
    let model = echo();
    exporting(&model, "otlp: {endpoint: 'ftp://x'}")
        .run("validate")
        .exits(2)
        .says("agent.yaml:4")
        .says("is not an address");
    exporting(
        &model,
        "azure_monitor: {enabled: true, connection_string: nonsense-4417}",
    )
    .run("test")
    .exits(2)
    .says("InstrumentationKey=")
    .never_says("4417");
    exporting(&model, "otlp: {endpoint: '${COLLECTOR}'}")
        .run("test")
        .exits(2)
        .says("COLLECTOR");
    exporting(
        &model,
        "azure_monitor: {enabled: false, connection_string: '${AZURE}'}",
    )
    .run("test")
    .exits(0);
}

#[test]
fn the_console_gets_json_on_stderr() {
    let model = echo();
    let run = exporting(
        &model,
        "console: {pretty_print: false, include_timestamps: false}",
    )
    .run("test")
    .exits(0);
    let entries: Vec<Value> = run
        .stderr
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let spans: Vec<_> = entries
        .iter()
        .filter_map(|entry| entry["span"].as_str())
        .collect();
    assert_eq!(spans, ["chat scripted", "invoke_agent Shop", "case parrot"]);
    assert!(
        entries
            .iter()
            .any(|entry| entry["metric"] == "gen_ai.client.token.usage")
            && entries.iter().all(|entry| entry["time"].is_null())
    );
    assert!(!run.stdout.contains("gen_ai") && !run.stderr.contains("plum"));
    Sandbox::agent(&model, CASE)
        .run("test --debug")
        .exits(0)
        .says("\n  \"span\": \"case parrot\"")
        .says("\n  \"time\": \"")
        .says("plum");
}

#[test]
fn the_log_variables_choose_level_format_and_file() {
    let model = echo();
    let logged = |level: &str, format: &str| {
        Sandbox::agent(&model, CASE)
            .env("HOLODECK_LOG_LEVEL", level)
            .env("HOLODECK_LOG_FORMAT", format)
            .run("test")
            .exits(0)
            .stderr
    };
    assert_eq!([logged("", ""), logged("Warning", "")], ["", ""]);
    assert!(logged("debug", "").contains(" DEBUG holodeck_runtime::spans::turn: turn started"));
    assert!(
        logged("", "<%(levelname)-8s> %(message)s")
            .starts_with("<INFO> turn finished agent=\"Shop\"")
    );
    assert!(
        logged("loud", "%(thread)d")
            .matches("warning: HOLODECK_LOG_")
            .count()
            == 2
    );

    let sandbox = Sandbox::agent(&model, CASE).file(
        ".env",
        "HOLODECK_LOG_FILE=run.log\nHOLODECK_LOG_FORMAT=json",
    );
    assert_eq!(sandbox.run("test").exits(0).stderr, "");
    assert_eq!(sandbox.json("run.log")["message"], "turn finished");
    sandbox
        .env("HOLODECK_LOG_FILE", "agent.yaml/log")
        .run("test")
        .exits(2)
        .says("HOLODECK_LOG_FILE");
}

#[test]
fn azure_monitor_gets_what_an_earlier_run_could_not_send() {
    let model = echo();
    let (down, up) = (
        ModelServer::start(|_| Reply::status(503, "")),
        ModelServer::start(|_| Reply::status(200, "{}")),
    );
    let exporter = |more| {
        format!(
            "azure_monitor: {{enabled: true, connection_string: 'InstrumentationKey=k-4417;IngestionEndpoint={}', {more}}}",
            down.origin()
        )
    };
    let forgetful = exporting(&model, &exporter("disable_offline_storage: true"));
    forgetful
        .run("test")
        .exits(0)
        .says("did not reach Azure Monitor");
    assert!(forgetful.files_in(".holodeck").is_empty());

    let sandbox = exporting(&model, &exporter("storage_directory: spool"));
    assert_eq!(sandbox.run("test").exits(0).stderr.lines().count(), 1);
    let kept: Vec<_> = sandbox
        .files_in("spool")
        .iter()
        .map(|file| crate::telemetry_decoded::gunzip(&std::fs::read(file).unwrap()))
        .collect();
    let items: Vec<_> = kept
        .iter()
        .flat_map(|json| serde_json::from_slice::<Vec<Value>>(json).unwrap())
        .collect();
    let has = |kind: &str, pointer: &str, text: &str| {
        items.iter().any(|item| {
            item["data"]["baseType"] == kind
                && item["data"]["baseData"]
                    .pointer(pointer)
                    .is_some_and(|own| own == text)
        })
    };
    assert!(
        has("RemoteDependencyData", "/name", "chat scripted")
            && has("MessageData", "/message", "turn finished"),
        "{items:?}"
    );
    assert!(
        has("MetricData", "/metrics/0/name", "gen_ai.client.token.usage")
            && items.iter().all(|item| item["iKey"] == "k-4417")
    );

    let sandbox = sandbox.edit(&down.origin(), &up.origin());
    assert_eq!(sandbox.run("test").exits(0).stderr, "");
    assert!(sandbox.files_in("spool").is_empty() && up.request_count() >= kept.len() + 3);
    assert!(
        up.requests()
            .iter()
            .all(|request| request.path.ends_with("/track")
                && request.headers["content-encoding"] == "gzip")
    );
}

#[test]
fn prometheus_text_is_served_at_its_path_and_a_taken_port_only_warns() {
    let (model, port) = (echo(), free_port());
    let sandbox = exporting(
        &model,
        &format!("prometheus: {{enabled: true, port: {port}, path: /own}}"),
    );
    let chat = sandbox.spawn_fed("chat", "a\n");
    wait_until("the metrics", || {
        get(port, "/own").contains("gen_ai_invoke_agent_duration_seconds_count{")
    });
    assert!(get(port, "/metrics").contains(" 404 "));
    sandbox.run("test").exits(0).says("metrics are not served");
    Run::from(chat.wait_with_output().unwrap()).exits(0);
}

#[test]
#[ignore = "needs Prometheus; .ci/run runs it"]
fn a_real_prometheus_scrapes_a_chat() {
    let program = std::env::var("HOLODECK_TEST_PROMETHEUS")
        .expect("HOLODECK_TEST_PROMETHEUS is not set; source .ci/peers/prometheus.sh");
    let (model, ours, theirs) = (echo(), free_port(), free_port());
    let config = format!(
        "scrape_configs: [{{job_name: holodeck, scrape_interval: 1s, static_configs: [{{targets: ['127.0.0.1:{ours}']}}]}}]"
    );
    let sandbox = exporting(
        &model,
        &format!("prometheus: {{enabled: true, port: {ours}}}"),
    )
    .file("prometheus.yml", config);
    let chat = sandbox.spawn_fed("chat", "a\nb\nc\n");
    let mut command = sandbox.program(&program);
    let mut prometheus = command
        .arg(format!("--web.listen-address=127.0.0.1:{theirs}"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let value = |query: &str| {
        let response = get(theirs, &format!("/api/v1/query?query={query}"));
        let body: Value = serde_json::from_str(response.split("\r\n\r\n").nth(1)?).ok()?;
        Some(body["data"]["result"][0]["value"][1].as_str()?.to_owned())
    };
    let scraped = std::panic::catch_unwind(|| {
        wait_until("six messages in Prometheus", || {
            value("sum(holodeck_messages_total)").as_deref() == Some("6")
        });
        [
            "up",
            "sum(gen_ai_client_token_usage_sum)",
            "sum(gen_ai_client_operation_duration_seconds_count)",
        ]
        .map(|query| value(query).unwrap())
    });
    prometheus.kill().unwrap();
    prometheus.wait().unwrap();
    assert_eq!(scraped.unwrap(), ["1", "45", "3"]);
    Run::from(chat.wait_with_output().unwrap()).exits(0);
}
