//! The suite's script lives in this process, so the program is a shell line that relays its
//! request to a loopback port and prints what comes back.

#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use holodeck_core::agent::ModelConfig;
use holodeck_core::testing::{Answer, Script, check_backend};
use holodeck_core::{
    BackendConfig, BackendFactory, Checker, ConversationOptions, ErrorKind, TurnContext,
};
use program_backend::ProgramFactory;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

fn program(command: Value) -> ModelConfig {
    let mut model = ModelConfig::new("program", "relay");
    model.options.insert("command".into(), command);
    model
}

async fn follow(script: Script, listener: TcpListener) {
    let mut unanswered = Vec::new();
    while let Ok((mut socket, _)) = listener.accept().await {
        let mut request = String::new();
        BufReader::new(&mut socket)
            .read_line(&mut request)
            .await
            .unwrap();
        let answer = match script.answer(request) {
            Answer::Text(text) => json!({"text": text}),
            Answer::Calls(calls) => {
                let calls = calls
                    .iter()
                    .map(|(name, arguments)| json!({"name": name, "arguments": arguments}));
                json!({"tool_calls": calls.collect::<Value>()})
            }
            Answer::Hang => {
                unanswered.push(socket);
                continue;
            }
            // `Fail`, and any kind that a later version adds.
            _ => continue,
        };
        socket
            .write_all(answer.to_string().as_bytes())
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn the_backend_conforms() {
    let left_out = check_backend(|script, mut config| async move {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        config.model = program(json!([
            "bash",
            "-c",
            format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat >&3; exec cat <&3")
        ]));
        tokio::spawn(follow(script, listener));
        ProgramFactory.create(&config).await.unwrap()
    });
    assert_eq!(left_out.await, Ok(Vec::new()));
}

#[tokio::test]
async fn failures_are_classified() {
    for (command, kind) in [
        (json!(["./no-such-program"]), ErrorKind::Unreachable),
        (json!(["sh", "-c", "echo {}; exit 1"]), ErrorKind::Rejected),
        (json!(["sh", "-c", "exit 75"]), ErrorKind::Transient),
        (
            json!(["echo", r#"{"txet": "Hi"}"#]),
            ErrorKind::InvalidReply,
        ),
    ] {
        let mut config = BackendConfig::new(program(command), "");
        config.retry.max_retries = 0;
        let mut conversation = ProgramFactory
            .create(&config)
            .await
            .unwrap()
            .open(ConversationOptions::default())
            .await
            .unwrap();
        assert_eq!(
            conversation
                .turn("Hello".into(), &TurnContext::default())
                .await
                .unwrap_err()
                .kind(),
            kind
        );
    }
}

#[test]
fn a_model_block_needs_a_command() {
    let mut check = Checker::default();
    ProgramFactory.validate(&program(json!([])), &mut check);
    assert_eq!(
        check.errors(),
        ["`options.command` must list the program and its arguments, such as [python3, model.py]"]
    );
}
