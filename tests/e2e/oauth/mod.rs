//! Remote MCP servers: logins, tokens, busy servers and addresses that are not encrypted.

mod conformance;
mod login;
mod remote;
mod server;
mod tokens;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Child;

use holodeck_testkit::ModelServer;

use self::server::Server;
use crate::support::{Run, Sandbox, caller, http_client};

/// A server, and an agent that has it as `shop`.
struct Shop {
    server: Server,
    sandbox: Sandbox,
    _model: ModelServer,
}

impl Shop {
    /// `keys` go to the server's entry, with its address for `ORIGIN`. Each of `tools` is called by one case.
    fn new(keys: &str, tools: &[&str]) -> Self {
        let (server, model) = (Server::start(), caller());
        let case = |(index, tool)| {
            format!("{{name: c{index}, input: '{tool} {{}}', assert: [contains: done]}}")
        };
        let cases = Vec::from_iter(tools.iter().enumerate().map(case)).join(", ");
        let entry =
            format!("{{type: mcp, name: shop, transport: http, url: 'ORIGIN/mcp', {keys}}}");
        let entry = entry.replace("ORIGIN", &server.origin);
        let sandbox = Sandbox::agent(&model, &format!("tools: [{entry}]\ntest_cases: [{cases}]"))
            .file("chain.yaml", format!("servers: [{entry}]"));
        Self {
            server,
            sandbox,
            _model: model,
        }
    }

    fn run(&self, arguments: &str) -> Run {
        self.sandbox.run(arguments).never_says(server::SECRET)
    }

    /// A login that is waiting for the browser, and the address to open.
    fn begin(&self, flags: &str) -> (Child, String) {
        let command = format!("mcp login shop --no-browser {flags}");
        let mut child = self.sandbox.command(&command).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.as_mut().unwrap());
        let mut lines = stdout.lines().map_while(Result::ok);
        match lines.find(|line| line.starts_with("http")) {
            Some(url) => (child, url),
            None => panic!("{}", finish(child).stderr),
        }
    }

    fn log_in(&self, flags: &str) -> Run {
        let (child, url) = self.begin(flags);
        assert_eq!(browse(&url), 200);
        finish(child).exits(0).says("Logged in to `shop`")
    }

    fn login_files(&self) -> Vec<PathBuf> {
        let mut files = self.sandbox.files_in("home/.holodeck/oauth");
        files.retain(|file| file.extension().is_some_and(|end| end == "json"));
        files
    }
}

fn finish(child: Child) -> Run {
    Run::from(child.wait_with_output().unwrap()).never_says(server::SECRET)
}

/// Follows `url` to its end, and gives the status there.
fn browse(url: &str) -> u16 {
    server::runtime().block_on(async {
        let browser = http_client();
        let page = browser.build().unwrap().get(url).send().await;
        page.unwrap().status().as_u16()
    })
}
