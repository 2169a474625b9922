//! A chain described by a file or a command line, as `holodeck proxy` runs it.

mod file;
mod qualify;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use holodeck_core::agent::McpTool;
use holodeck_core::{CancellationToken, Checker, Document, Environment, Notices, Secret};

use self::file::ChainFile;
use self::qualify::Qualify;
use crate::client::LineSink;
use crate::middleware::{self, Findings, MockSteps, ServerKeys, Setup, TOKEN_VARIABLE, replays};
use crate::servers::CLASH_SEPARATOR;
use crate::{
    Caller, Context, Endpoint, External, HttpService, McpError, Merged, Next, RpcError, Server, Service, mcp_chain,
};

/// A chain that is ready to be served. No server has been started yet.
pub struct Proxy {
    chain: Next,
    /// The servers at its end, without their middleware.
    externals: Vec<Next>,
    /// The error of the first server whose program is missing.
    programs_exist: Result<(), RpcError>,
    name: Option<String>,
    /// Whether every server and program is behind `auth`.
    pub has_auth: bool,
    token: Option<Secret>,
    end: ProxyEnd,
}

/// What a [`Proxy`] has to report once it has served.
#[derive(Clone, Default)]
pub struct ProxyEnd {
    findings: Arc<Findings>,
    mocks: MockSteps,
}

impl ProxyEnd {
    /// Fails if a mock named no tool, or a recording was missing or could not be written.
    /// If all went well, it warns of the mocks that answered no call.
    pub fn report(self, served: Result<(), McpError>) -> Result<(), McpError> {
        self.findings.take().and(served).inspect(|()| self.mocks.report_idle())
    }
}

/// Where a [`Proxy`] reports, since stdout is the protocol's.
#[derive(Clone)]
pub struct ProxyOutput {
    notices: Notices,
    server_log: LineSink,
}

impl ProxyOutput {
    /// Warnings go to `notices`, and each line of the servers' stderr to `server_log`.
    pub fn new(notices: Notices, server_log: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notices, server_log: Arc::new(server_log) }
    }

    fn external(&self, mut endpoint: Endpoint) -> Next {
        endpoint.stderr = Some(self.server_log.clone());
        Next::new(External::new(endpoint.notices(self.notices.clone())))
    }
}

impl Proxy {
    /// Loads and checks a chain file, with the `.env` beside it.
    pub fn load(path: &Path, env: Environment, output: &ProxyOutput) -> Result<Self, McpError> {
        Self::read(path, env, output, false)
    }

    /// Checks a chain file and that its programs exist, and creates nothing.
    pub fn check(path: &Path, env: Environment, output: &ProxyOutput) -> Result<(), McpError> {
        Ok(Self::read(path, env, output, true)?.programs_exist?)
    }

    fn read(path: &Path, env: Environment, output: &ProxyOutput, dry_run: bool) -> Result<Self, McpError> {
        let base_dir = path.parent().unwrap_or(Path::new(""));
        let env = env.with_dotenv_files(base_dir)?;
        let document = Document::read(path, &env)?;
        let file: ChainFile = document.parse()?;
        document.require_variables(|path| file.needs(path))?;
        let warnings = document.check(|check| file.check(base_dir, &env, check))?;
        document.warnings().iter().chain(&warnings).for_each(|warning| output.notices.warn(warning.to_string()));

        let mut setup = Setup { dry_run, ..Setup::new(base_dir, &output.notices, document.redactor().clone()) };
        let (mut externals, mut programs_exist) = (Vec::new(), Ok(()));
        let endpoints: Vec<_> = file.servers.iter().map(|server| Endpoint::from_tool(server, base_dir, &env)).collect();
        // A replay masks requests as the recording did, so it too needs the secrets.
        endpoints.iter().flatten().for_each(|endpoint| setup.secrets.add(&endpoint.secrets));
        setup.secrets.add(&file.command_secrets());
        for (server, endpoint) in file.servers.iter().zip(endpoints) {
            if file.replays(server) {
                externals.push(Next::new(Merged::new()));
                continue;
            }
            let mut endpoint = endpoint?;
            endpoint.secrets = setup.secrets.clone();
            programs_exist = programs_exist.and_then(|()| endpoint.check_program());
            externals.push(output.external(endpoint));
        }
        let mut chain = Next::new(Merged::new());
        document.check(|check| chain = assemble(&file, &externals, &setup, &env, check))?;
        Ok(Self {
            chain,
            externals,
            programs_exist,
            has_auth: file.has_auth(),
            name: file.name,
            token: env.secret(TOKEN_VARIABLE),
            end: ProxyEnd { findings: setup.findings, mocks: setup.mocks },
        })
    }

    /// One server and no middleware. The proxy stands where the server stood, so the server
    /// gets all of `env`.
    pub fn command(program: OsString, args: &[OsString], env: &Environment, output: &ProxyOutput) -> Self {
        let mut endpoint =
            env.iter().fold(Endpoint::command(program, args), |endpoint, (name, value)| endpoint.env(name, value));
        endpoint.secrets.add(&crate::middleware::secrets_of(env));
        let programs_exist = endpoint.check_program();
        let server = output.external(endpoint);
        Self {
            chain: server.clone(),
            externals: vec![server],
            programs_exist,
            name: None,
            has_auth: false,
            token: None,
            end: ProxyEnd::default(),
        }
    }

    /// Sends requests through `chain` first.
    #[must_use]
    pub fn behind(self, chain: crate::Chain) -> Self {
        Self { chain: chain.then(self.chain), ..self }
    }

    /// What to ask once serving has ended.
    pub fn end(&self) -> ProxyEnd {
        self.end.clone()
    }

    /// The chain as a server, to be called without serving it.
    pub fn into_server(self) -> Next {
        self.chain
    }

    /// Serves one client on stdio. The servers start with its first request, which tells them
    /// what it supports.
    pub async fn stdio(self, stop: CancellationToken) -> Result<(), McpError> {
        self.programs_exist.clone()?;
        self.service(stop).stdio().await
    }

    /// Starts the servers side by side, and listens.
    pub async fn listen(self, address: SocketAddr, stop: CancellationToken) -> Result<HttpService, McpError> {
        let (externals, end) = (self.externals.clone(), self.end());
        let service = self.service(stop).bind(address).await?;
        let cx = Context {
            caller: Arc::new(Caller { shared: true, ..Caller::local() }),
            ..Context::default().with_lists(&[])
        };
        let start = async {
            try_join_all(externals.iter().map(|server| server.get_metadata(&cx))).await?;
            end.mocks.check_names(&cx).await;
            end.findings.take()
        };
        if let Err(error) = start.await {
            join_all(externals.iter().map(Next::shutdown)).await;
            return Err(error);
        }
        Ok(service)
    }

    fn service(self, stop: CancellationToken) -> Service {
        Service { server: self.chain, name: self.name, stop, token: self.token }
    }
}

fn assemble(file: &ChainFile, externals: &[Next], setup: &Setup<'_>, env: &Environment, check: &mut Checker) -> Next {
    if replays(&file.middleware) {
        return middleware::build("middleware", &file.middleware, setup, check).then(Merged::new());
    }
    let mut members = Vec::new();
    for (index, (server, external)) in file.servers.iter().zip(externals).enumerate() {
        let McpTool { name, middleware: steps, .. } = server;
        let chain = check.item("servers", index, |check| middleware::build("middleware", steps, setup, check));
        members.push((name.as_str(), mcp_chain().then(ServerKeys::of(server)).then(chain).then(external.clone())));
    }
    if !file.commands.is_empty() {
        members.push((file::COMMANDS, Next::new(file.command_tools(setup.base_dir, env))));
    }
    let chain = middleware::build("middleware", &file.middleware, setup, check);
    match members.as_slice() {
        [(_, only)] if file.middleware.is_empty() => chain.then(only.clone()),
        [(name, only)] => chain.then(Qualify(format!("{name}{CLASH_SEPARATOR}"))).then(only.clone()),
        _ => chain.then(
            members
                .into_iter()
                .fold(Merged::new().notices(setup.notices.clone()), |merged, (name, server)| merged.with(name, server)),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_servers_auth_does_not_count_for_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("chain.yaml");
        let auth = "middleware: [{auth: [{name: ada, token: ada-4417}]}]";
        for (file, expected) in [
            (format!("servers: [{{name: a, command: a, {auth}}}]"), true),
            (format!("servers: [{{name: a, command: a}}]\n{auth}"), true),
            (format!("servers: [{{name: a, command: a, {auth}}}, {{name: b, command: b}}]"), false),
        ] {
            std::fs::write(&path, &file).unwrap();
            let output = ProxyOutput::new(Notices::default(), |_| {});
            assert_eq!(Proxy::load(&path, Environment::from_process(), &output).unwrap().has_auth, expected, "{file}");
        }
    }
}
