//! Against a real Ollama, which `.ci/peers/ollama.sh` installs.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use holodeck_core::{ErrorKind, TurnContext};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// An Ollama server of our own that has the model `blue`.
struct Ollama {
    server: Child,
    address: SocketAddr,
    home: TempDir,
}

impl Ollama {
    fn start() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let home = TempDir::new().unwrap();
        let log = fs::File::create(home.path().join("log")).unwrap();
        let server = command(&home, address).arg("serve").stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let mut ollama = Self { server, address, home };
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(address).is_err() {
            assert!(Instant::now() < deadline && ollama.server.try_wait().unwrap().is_none(), "Ollama did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        let modelfile = include_str!("Modelfile").replace("./model", &variable("HOLODECK_TEST_OLLAMA_MODEL"));
        fs::write(ollama.home.path().join("Modelfile"), modelfile).unwrap();
        let created = command(&ollama.home, address).args(["create", "blue"]).output().unwrap();
        assert!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        ollama
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        // On SIGTERM the server also stops the process that holds the model.
        let _ = Command::new("sh").args(["-c", "kill $0", &self.server.id().to_string()]).status();
        let _ = self.server.wait();
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.home.path().join("log")).unwrap_or_default());
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; source .ci/peers/ollama.sh"))
}

fn command(home: &TempDir, address: SocketAddr) -> Command {
    let mut command = Command::new(variable("HOLODECK_TEST_OLLAMA"));
    command.env_clear().current_dir(home).env("HOME", home.path()).env("TMPDIR", home.path());
    command.env("OLLAMA_NO_CLOUD", "1").env("OLLAMA_HOST", address.to_string());
    command
}

#[tokio::test]
#[ignore = "needs Ollama and a model; .ci/run runs it"]
async fn a_real_ollama_streams_counts_keeps_a_format_and_calls_a_tool() {
    let ollama = Ollama::start();
    for api in BOTH_APIS {
        let mut config = config_at("ollama", &format!("http://{}", ollama.address));
        (config.model.api, config.model.temperature, config.model.max_tokens) = (Some(api), Some(0.0), Some(4));

        let story = run(&config, "Tell a long story.", TurnContext::default()).await;
        let usage = story.outcome().usage.unwrap();
        assert!(story.outcome().truncated && story.text().contains(' ') && story.text() == story.streamed, "{story:?}");
        assert!(usage.prompt_tokens > 10 && usage.completion_tokens == 4, "{usage:?}");

        config.model.max_tokens = Some(40);
        let tide = run(&config, "How is the tide in Brest?", with_tools()).await;
        assert_eq!(tide.calls(), [r#"tide{"port":"Brest"}"#], "{tide:?}");
        assert!(!tide.text().is_empty());

        let water = json!({"water": {"type": "string", "enum": ["ebb", "flood"]}});
        config.response_format =
            Some(json!({"type": "object", "properties": water, "required": ["water"], "additionalProperties": false}));
        let formatted = run(&config, "How is the tide?", TurnContext::default()).await;
        let answer: Value = serde_json::from_str(formatted.text()).unwrap();
        assert!(answer["water"] == "ebb" || answer["water"] == "flood", "{answer}");

        // The limit that the backend warns of.
        assert_eq!(run(&config, "How is the tide in Brest?", with_tools()).await.calls(), [""; 0]);

        config.model.name = "green".into();
        ask(&config).await.assert_fails(ErrorKind::Rejected, "run `ollama pull green`");
    }
}
