//! A scratch project, and what a run of `holodeck` in it came to.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use holodeck_testkit::{ModelServer, Reply};
use serde_json::Value;
use tempfile::TempDir;

/// A model that repeats the user's input.
pub(crate) fn echo() -> ModelServer {
    ModelServer::start(|request| Reply::text(request.last_user_text()))
}

/// A model that reads the input as `tool {json}; tool {json}`, makes those calls, and then
/// replies with their results. It repeats any other input.
pub(crate) fn caller() -> ModelServer {
    ModelServer::start(|request| {
        let (input, results) = (request.last_user_text(), request.tool_results());
        let calls = input.split(';').map(|call| {
            let (name, arguments) = call.trim().split_once(' ')?;
            Some((
                name.to_owned(),
                serde_json::from_str::<Value>(arguments).ok()?,
            ))
        });
        match calls.collect::<Option<Vec<_>>>() {
            None => Reply::text(input),
            Some(calls) if results.is_empty() => Reply::calls(calls),
            Some(_) => Reply::text(results.join(" | ")),
        }
    })
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// The start of a client for servers on loopback.
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

/// The value of a variable that a script of `.ci/peers` sets.
pub(crate) fn peer(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!("{variable} is not set; source the script in .ci/peers that sets it")
    })
}

const WIDTH: &str = "HOLODECK_PARALLEL_TEST_CASES";

/// A folder to run in, with a home folder of its own and an empty environment.
pub(crate) struct Sandbox {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            variables: Vec::new(),
        }
    }

    /// Has an `agent.yaml` of three lines that names `model`, followed by `rest`.
    pub(crate) fn agent(model: &ModelServer, rest: &str) -> Self {
        let model = format!(
            "{{provider: openai, name: scripted, endpoint: '{}'}}",
            model.url()
        );
        // A scripted model gives its replies in order.
        Self::new().env(WIDTH, "1").file(
            "agent.yaml",
            format!(
                "name: Shop\nmodel: {model}\ninstructions: {{inline: Help.}}\n{}",
                dedent(rest)
            ),
        )
    }

    /// Leaves the number of cases at once to `holodeck`, which [`agent`](Self::agent) does not.
    pub(crate) fn at_default_width(self) -> Self {
        self.env(WIDTH, "")
    }

    pub(crate) fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Replaces `from` with `to` in `agent.yaml`.
    pub(crate) fn edit(self, from: &str, to: &str) -> Self {
        let text = self.read("agent.yaml");
        assert!(text.contains(from), "{from} is not in {text}");
        self.file("agent.yaml", text.replace(from, to))
    }

    pub(crate) fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Every file below `folder`, sorted.
    pub(crate) fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.path(folder)]);
        while let Some(folder) = folders.pop() {
            for path in folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
            {
                if path.is_dir() {
                    folders.push(path)
                } else {
                    files.push(path)
                }
            }
        }
        files.sort();
        files
    }

    /// The files of the saved runs, oldest first.
    pub(crate) fn saved_runs(&self) -> Vec<PathBuf> {
        self.files_in("results")
            .into_iter()
            .filter(|path| path.extension().is_some_and(|end| end == "json"))
            .collect()
    }

    /// The latest saved run.
    pub(crate) fn saved_run(&self) -> Value {
        self.json(
            self.saved_runs()
                .last()
                .expect("no run was saved")
                .to_str()
                .unwrap(),
        )
    }

    /// The results of the latest saved run.
    pub(crate) fn results(&self) -> Vec<Value> {
        self.saved_run()["report"]["results"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Their statuses, with spaces between them.
    pub(crate) fn statuses(&self) -> String {
        self.results()
            .iter()
            .map(|result| result["status"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// `program`, set up to run here.
    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env_clear()
            .env("HOME", self.path("home"));
        command
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .envs(self.variables.iter().cloned());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// `holodeck` with `arguments`, which are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(&binary());
        command.args(arguments.split_whitespace());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.command(arguments).output().unwrap().into()
    }
}

pub(crate) const HOLODECK: &str = env!("CARGO_BIN_EXE_holodeck-under-test");

/// The program that [`Sandbox::command`] runs. `.ci/full` names the release binary.
pub(crate) fn binary() -> String {
    std::env::var("HOLODECK_TEST_BINARY").unwrap_or_else(|_| HOLODECK.to_owned())
}

/// Sends a signal such as `INT` to `child` alone.
pub(crate) fn signal(child: &Child, name: &str) {
    let sent = Command::new("sh")
        .args(["-c", &format!("kill -{name} {}", child.id())])
        .status();
    assert!(sent.unwrap().success());
}

/// Checks that `new` has every key and value of `old`, a fixture of a stored format.
pub(crate) fn assert_covers(new: &Value, old: &Value, path: &str) {
    const VOLATILE: [&str; 8] = [
        "format_version",
        "timestamp",
        "_ms",
        "endpoint",
        "endpoints",
        "holodeck_version",
        "git_commit",
        "execution_config",
    ];
    match old {
        Value::Object(entries) => entries.iter().for_each(|(key, old)| {
            let new = new
                .get(key)
                .unwrap_or_else(|| panic!("{path}.{key} is gone"));
            if !VOLATILE.iter().any(|end| key.ends_with(end)) {
                assert_covers(new, old, &format!("{path}.{key}"));
            }
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, old)| assert_covers(&new[index], old, path)),
        _ => assert_eq!(new, old, "{path}"),
    }
}

pub(crate) fn dedent(text: &str) -> String {
    let text = text.strip_prefix('\n').unwrap_or(text);
    let indent = text.len() - text.trim_start_matches(' ').len();
    text.lines()
        .flat_map(|line| [line.get(indent..).unwrap_or_default(), "\n"])
        .collect()
}

pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    /// `text` is on stdout or stderr.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.all().contains(text),
            "{text:?} is not in:\n{}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(
            !self.all().contains(text),
            "{text:?} is in:\n{}",
            self.all()
        );
        self
    }
}
