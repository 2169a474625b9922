//! What a run looks like on a terminal, and in a pipe.

use std::io::Read;
use std::time::Duration;

use holodeck_testkit::{ModelServer, Reply};

use crate::support::{HOLODECK, Sandbox};

const CASES: &str = "test_cases: [{name: good, input: a, assert: [equals: a]}, {name: bad, input: b, assert: [equals: a]}]";
const GREEN: &str = "\u{1b}[32m";

fn model() -> ModelServer {
    ModelServer::start(|request| {
        Reply::text(request.last_user_text()).delay(Duration::from_millis(200))
    })
}

fn on_a_terminal(sandbox: &Sandbox, no_color: &str) -> String {
    let (mut terminal, device) = pty_process::blocking::open().unwrap();
    terminal.resize(pty_process::Size::new(24, 100)).unwrap();
    let command = pty_process::blocking::Command::new(HOLODECK)
        .arg("test")
        .current_dir(sandbox.path(""));
    let mut child = command
        .env_clear()
        .env("TERM", "xterm")
        .env("NO_COLOR", no_color)
        .spawn(device)
        .unwrap();
    let mut screen = Vec::new();
    // Reading ends with an error once the child has closed the terminal.
    let _ = terminal.read_to_end(&mut screen);
    assert_eq!(child.wait().unwrap().code(), Some(1));
    String::from_utf8(screen).unwrap()
}

#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    let model = model();
    let sandbox = Sandbox::agent(&model, CASES);
    let coloured = on_a_terminal(&sandbox, "");
    assert!(
        coloured.contains(GREEN) && coloured.contains("/2 cases"),
        "{coloured}"
    );
    let plain = on_a_terminal(&sandbox, "1");
    assert!(
        !plain.contains(GREEN) && plain.contains("Test 2/2 ✗ FAIL bad"),
        "{plain}"
    );
}

#[test]
fn a_pipe_gets_plain_lines() {
    let model = model();
    let run = Sandbox::agent(&model, CASES)
        .env("TERM", "xterm")
        .run("test")
        .exits(1);
    run.says("[Test 1/2] PASS good")
        .says("Test Results: 1/2 passed (50.0%)\n  Failed: 1")
        .never_says("\u{1b}")
        .never_says("\r");
}
