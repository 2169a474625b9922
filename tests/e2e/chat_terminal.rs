//! `holodeck chat` on a pseudo-terminal.

use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use holodeck_mcp_fixtures::wait_until;
use holodeck_testkit::{ModelServer, Reply};
use pty_process::blocking::{Command, Pty, open};
use serde_json::json;

use crate::chat::{calc, last_context};
use crate::support::{HOLODECK, Sandbox, caller, echo, signal};

const CTRL_C: &str = "\x03";
const UP: &str = "\x1b[A";
const LEFT: &str = "\x1b[D";

struct Terminal {
    pty: Arc<Pty>,
    child: Child,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been looked at.
    seen: usize,
}

impl Terminal {
    fn chat(sandbox: &Sandbox) -> Self {
        let (pty, device) = open().unwrap();
        pty.resize(pty_process::Size::new(24, 100)).unwrap();
        let command = Command::new(HOLODECK)
            .arg("chat")
            .current_dir(sandbox.path(""));
        let child = command
            .env_clear()
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .spawn(device)
            .unwrap();
        let (pty, screen) = (Arc::new(pty), Arc::<Mutex<Vec<u8>>>::default());
        let (source, sink) = (pty.clone(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = (&*source).read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            pty,
            child,
            screen,
            seen: 0,
        }
    }

    /// Waits for `text` after what was last waited for.
    fn shows(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("{text:?} on the screen"), || {
            let screen = self.screen.lock().unwrap();
            let found = screen[self.seen..]
                .windows(text.len())
                .position(|bytes| bytes == text.as_bytes());
            found.map(|at| self.seen += at + text.len()).is_some()
        });
        self
    }

    fn press(&mut self, keys: impl AsRef<[u8]>) -> &mut Self {
        (&*self.pty).write_all(keys.as_ref()).unwrap();
        self
    }

    fn answer(&mut self, keys: impl AsRef<[u8]>) -> &mut Self {
        self.shows("You: ").press(keys)
    }

    fn exits(&mut self, code: i32) {
        self.shows("Goodbye!");
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
    }
}

impl Drop for Terminal {
    #[expect(clippy::print_stdout, reason = "a failed test shows its screen")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "{:?}",
                String::from_utf8_lossy(
                    &self
                        .screen
                        .lock()
                        .unwrap_or_else(|poisoned| poisoned.into_inner())
                )
            );
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn lines_are_edited_recalled_and_pasted() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, "");
    let mut terminal = Terminal::chat(&sandbox);
    terminal
        .shows("Chatting with Shop")
        .answer(format!("helo{LEFT}l\r"))
        .shows("Agent: hello");
    terminal
        .answer(format!("{UP} again\r"))
        .shows("Agent: hello again");
    terminal
        .answer("\x1b[200~one\rexit\r\ttwo\x1b[201~\r")
        .shows("Agent: one");
    terminal.answer(b"\xff").shows("not valid UTF-8");
    terminal
        .answer("\r")
        .shows("Please enter a message")
        .answer("\x04")
        .exits(0);
    let sent: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.last_user_text())
        .collect();
    assert_eq!(sent, ["hello", "hello again", "one\nexit\n\ttwo"]);
}

#[test]
fn ctrl_c_cancels_a_streaming_turn_and_then_leaves() {
    let start = json!({"choices": [{"index": 0, "delta": {"content": "Once upon"}}]});
    let endless = Reply::raw([format!("data: {start}\n\n")]).then_hang();
    let model = ModelServer::replying([Reply::text("one"), endless, Reply::text("three")]);
    let sandbox = Sandbox::agent(&model, "");
    let mut terminal = Terminal::chat(&sandbox);
    terminal
        .answer("a\r")
        .shows("Agent: one")
        .answer("b\r")
        .shows("Agent: Once upon")
        .press(CTRL_C)
        .shows("[Cancelled");
    terminal
        .answer("c\r")
        .shows("Agent: three")
        .answer(CTRL_C)
        .exits(130);
    assert_eq!(
        last_context(&model),
        "system:Help. user:a assistant:one user:c"
    );
}

#[test]
fn ctrl_c_during_a_tool_call_spares_its_server() {
    let model = caller();
    let sandbox = Sandbox::agent(&model, &calc());
    let mut terminal = Terminal::chat(&sandbox);
    terminal.answer("count {}\r").shows("Agent: 1");
    terminal
        .answer("slow {\"steps\": 600, \"ms\": 100}\r")
        .shows("[Tool Call] slow")
        .press(CTRL_C)
        .shows("[Cancelled");
    terminal
        .answer("count {}\r")
        .shows("Agent: 2")
        .answer("Exit\r")
        .exits(0);
}

#[test]
fn sigterm_at_the_prompt_gives_the_terminal_back() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, "");
    let mut terminal = Terminal::chat(&sandbox);
    signal(&terminal.shows("You: ").child, "TERM");
    terminal.shows("\x1b[?2004l").exits(130);
    let modes = rustix::termios::tcgetattr(&*terminal.pty)
        .unwrap()
        .local_modes;
    assert!(
        modes.contains(rustix::termios::LocalModes::ECHO | rustix::termios::LocalModes::ICANON)
    );
}
