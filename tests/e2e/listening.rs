//! A command that listens on a port, and requests to it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use reqwest::{Client, RequestBuilder, Url};

use crate::support::{Run, Sandbox, http_client, signal};

/// It is killed when this is dropped.
pub(crate) struct Listening {
    pub(crate) child: Child,
    /// As the command printed it.
    pub(crate) url: String,
    pub(crate) origin: String,
    /// Its stderr so far.
    pub(crate) log: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Listening {
    pub(crate) fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::spawn(&mut sandbox.command(arguments))
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let log = Arc::<Mutex<String>>::default();
        let (written, (sender, urls)) = (log.clone(), mpsc::channel());
        let reader = std::thread::spawn(move || {
            for line in stderr.lines().map(Result::unwrap) {
                written.lock().unwrap().extend([&line, "\n"]);
                if let Some(url) = line.strip_prefix("listening on ") {
                    let _ = sender.send(url.to_owned());
                }
            }
        });
        let url = urls
            .recv()
            .unwrap_or_else(|_| panic!("it did not start:\n{}", log.lock().unwrap()));
        let port = Url::parse(&url).unwrap().port().unwrap();
        Self {
            child,
            url,
            origin: format!("http://127.0.0.1:{port}"),
            log,
            reader: Some(reader),
        }
    }

    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn stop(mut self) -> Run {
        signal(&self.child, "TERM");
        let stdout = std::io::read_to_string(self.child.stdout.take().unwrap()).unwrap();
        let code = self.child.wait().unwrap().code();
        self.reader.take().unwrap().join().unwrap();
        Run {
            code,
            stdout,
            stderr: self.log(),
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The status and the body of the answer to a request.
pub(crate) fn ask(request: impl FnOnce(Client) -> RequestBuilder) -> (u16, String) {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let client = http_client().build().unwrap();
            let response = request(client).send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
}
