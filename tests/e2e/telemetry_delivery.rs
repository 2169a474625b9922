//! What reaches a collector that is slow, busy or away, and what is said when something does not.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::{Answer, ModelServer, OtlpReceiver, Signal};

use crate::support::{Run, Sandbox, echo};
use crate::telemetry::observed;
use crate::telemetry_decoded::Received;

const PROTOCOLS: [&str; 2] = ["grpc", "http"];

/// Each has three spans and two log records.
fn cases(count: usize) -> String {
    let case = |n| format!("{{input: a{n}, assert: [contains: a]}},");
    format!("test_cases: [{}]", String::from_iter((0..count).map(case)))
}

fn shop(model: &ModelServer, block: &str, count: usize) -> Sandbox {
    Sandbox::agent(model, &format!("{block}{}", cases(count)))
}

/// Everything of `count` cases arrived, once.
#[track_caller]
fn assert_whole(receiver: &OtlpReceiver, run: Run, count: usize) {
    run.exits(0).never_says("lost");
    let got = Received::by(receiver);
    let ids: HashSet<_> = got.spans.iter().map(|span| &span.span_id).collect();
    assert_eq!(
        (ids.len(), got.spans.len(), got.logs.len()),
        (3 * count, 3 * count, 2 * count)
    );
    assert_eq!(got.total("holodeck.messages", "user"), count as f64);
}

/// The spans that the warnings count as lost.
fn lost_spans(run: &Run) -> usize {
    let counts = run.stderr.split("telemetry was lost (").skip(1);
    let of_spans = counts.filter_map(|rest| rest.split_once(" span")?.0.parse::<usize>().ok());
    of_spans.sum()
}

#[test]
fn a_collector_that_is_busy_at_the_end_is_asked_again_when_it_says() {
    for protocol in PROTOCOLS {
        let tries = Arc::new(Mutex::new(Vec::new()));
        let noted = tries.clone();
        let receiver = OtlpReceiver::answering(move |export| {
            if export.signal != Signal::Traces {
                return Answer::Accept;
            }
            let mut tries = noted.lock().unwrap();
            tries.push(Instant::now());
            match tries.len() {
                ..=4 => Answer::Busy(None),
                5 => Answer::Busy(Some(3)),
                _ => Answer::Accept,
            }
        });
        let block = observed(&receiver, &format!("protocol: {protocol}"), "");
        assert_whole(&receiver, shop(&echo(), &block, 5).run("test"), 5);
        let tries = tries.lock().unwrap();
        assert!(tries[5] - tries[4] >= Duration::from_secs(3), "{protocol}");
    }
}

#[test]
fn a_slow_collector_gets_every_span() {
    let receiver = OtlpReceiver::answering(|_| Answer::After(Duration::from_millis(900)));
    let block = observed(&receiver, "", "");
    assert_whole(&receiver, shop(&echo(), &block, 600).run("test"), 600);
}

#[test]
fn a_run_waits_for_a_slow_collector_rather_than_fill_its_queue() {
    let receiver = OtlpReceiver::answering(|_| Answer::After(Duration::from_millis(200)));
    let queue = "traces: {max_queue_size: 16, max_export_batch_size: 16}";
    let block = observed(&receiver, "protocol: http", queue);
    assert_whole(&receiver, shop(&echo(), &block, 30).run("test"), 30);
}

#[test]
fn a_collector_that_restarts_under_an_export_gets_it_again() {
    for protocol in PROTOCOLS {
        let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        let [is_asked, is_back] = &*flags;
        let shared = flags.clone();
        let mut receiver = OtlpReceiver::answering(move |export| {
            let [is_asked, is_back] = &*shared;
            is_asked.fetch_or(export.signal == Signal::Traces, SeqCst);
            match is_back.load(SeqCst) {
                true => Answer::Accept,
                false => Answer::After(Duration::from_secs(3600)),
            }
        });
        let model = echo();
        let block = observed(&receiver, &format!("protocol: {protocol}"), "");
        let sandbox = shop(&model, &block, 5);
        let child = sandbox.command("test").spawn().unwrap();
        wait_until("the export", || is_asked.load(SeqCst));
        receiver.restart(|| {
            // Long enough for connections to be refused too.
            std::thread::sleep(Duration::from_millis(1500));
            is_back.store(true, SeqCst);
        });
        assert_whole(&receiver, child.wait_with_output().unwrap().into(), 5);
    }
}

#[test]
fn what_a_collector_never_takes_is_counted_whether_it_was_queued_or_not() {
    let receiver = OtlpReceiver::answering(|_| Answer::Busy(None));
    let queue = "traces: {max_queue_size: 16, max_export_batch_size: 8}";
    let block = observed(&receiver, "protocol: http, timeout_ms: 1000", queue);
    let run = shop(&echo(), &block, 30).run("test").exits(0);
    let run = run.says("filled its queue").says("it answered 503");
    assert_eq!(lost_spans(&run), 90, "{}", run.stderr);
}

#[test]
fn what_a_collector_refuses_is_counted_and_not_sent_again() {
    for protocol in PROTOCOLS {
        for (answer, lost, cause) in [
            (Answer::Unauthorized, 3, "did not reach"),
            (Answer::AllBut(2), 2, "refused a part of it: too old"),
        ] {
            let receiver = OtlpReceiver::answering(move |_| answer);
            // With this limit, a run that tried again would never end.
            let otlp = format!("protocol: {protocol}, timeout_ms: 36000000");
            let block = observed(&receiver, &otlp, "traces: {schedule_delay_millis: 600000}");
            let run = shop(&echo(), &block, 1).run("test").exits(0).says(cause);
            assert_eq!(lost_spans(&run), lost, "{protocol}: {}", run.stderr);
        }
    }
}

#[test]
fn a_collector_that_was_never_there_is_not_given_the_whole_timeout() {
    let (model, mut receiver) = (echo(), OtlpReceiver::start());
    let sandboxes = PROTOCOLS.map(|protocol| {
        let otlp = format!("protocol: {protocol}, timeout_ms: 36000000");
        shop(&model, &observed(&receiver, &otlp, ""), 1)
    });
    receiver.stop();
    for child in sandboxes.each_ref().map(|it| it.command("test").spawn()) {
        let run = Run::from(child.unwrap().wait_with_output().unwrap()).exits(0);
        assert_eq!(lost_spans(&run.says("refused").says("Ctrl-C gives up")), 3);
    }
}

#[test]
#[cfg(unix)]
fn a_signal_ends_the_wait_for_a_collector_and_changes_no_verdict() {
    use std::io::{BufRead, BufReader, Read};

    let (model, receiver) = (echo(), OtlpReceiver::answering(|_| Answer::Busy(None)));
    let sandbox = shop(&model, &observed(&receiver, "timeout_ms: 36000000", ""), 1);
    for name in ["INT", "TERM"] {
        let mut child = sandbox.command("test").spawn().unwrap();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains("Ctrl-C gives up") {
            assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "{said}");
        }
        crate::support::signal(&child, name);
        stderr.read_to_string(&mut said).unwrap();
        let mut run = Run::from(child.wait_with_output().unwrap());
        run.stderr = said;
        assert_eq!(lost_spans(&run.exits(0).says("was interrupted")), 3);
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs otel-tui; .ci/run runs it"]
fn a_real_collector_that_starts_late_accepts_every_signal_over_both_protocols() {
    use crate::support::free_port;
    use crate::telemetry_exporters::get;

    /// Where the Collector serves its own metrics, which otel-tui has no flag for.
    const OWN_METRICS: u16 = 8888;
    let program = std::env::var("HOLODECK_TEST_OTEL_TUI")
        .expect("HOLODECK_TEST_OTEL_TUI is not set; source .ci/peers/otel.sh");
    drop(std::net::TcpListener::bind(("127.0.0.1", OWN_METRICS)).expect("port 8888 is free"));
    let (model, ports) = (echo(), [free_port(), free_port()]);
    let mut sandboxes = Vec::new();
    for (protocol, port) in PROTOCOLS.into_iter().zip(ports) {
        for compression in ["none", "gzip"] {
            let otlp = format!(
                "endpoint: '127.0.0.1:{port}', protocol: {protocol}, compression: {compression}"
            );
            let block =
                format!("observability: {{enabled: true, exporters: {{otlp: {{{otlp}}}}}}}\n");
            sandboxes.push(shop(&model, &block, 5));
        }
    }
    let runs = Vec::from_iter(
        sandboxes
            .iter()
            .map(|it| it.command("test --debug").spawn()),
    );
    wait_until("the cases", || model.request_count() == 20);

    let (mut screen, device) = pty_process::blocking::open().unwrap();
    let [grpc, http] = ports.map(|port| port.to_string());
    let mut collector = pty_process::blocking::Command::new(program)
        .args(["--host", "127.0.0.1", "--grpc", &grpc, "--http", &http])
        .env_clear()
        .env("TERM", "xterm")
        .spawn(device)
        .unwrap();
    std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
    let runs = Vec::from_iter(runs.into_iter().map(|run| run?.wait_with_output()));
    let metrics = get(OWN_METRICS, "/metrics");
    collector.kill().unwrap();
    collector.wait().unwrap();

    for run in runs {
        Run::from(run.unwrap()).exits(0).never_says("lost");
    }
    for protocol in PROTOCOLS {
        let count = |name: &str| {
            let (name, label) = (
                format!("otelcol_receiver_{name}"),
                format!("transport=\"{protocol}\""),
            );
            let line = metrics
                .lines()
                .find(|it| it.starts_with(&name) && it.contains(&label));
            line.unwrap()
                .rsplit(' ')
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        };
        let counts = [
            "accepted_spans",
            "accepted_log_records",
            "refused_spans",
            "refused_metric_points",
        ];
        assert_eq!(counts.map(count), [30, 20, 0, 0], "{metrics}");
        assert!(count("accepted_metric_points") >= 16, "{metrics}");
    }
}
