//! A chain described by a file or a command line, as `holodeck proxy` runs it.

mod file;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use holodeck_core::{CancellationToken, Checker, Document, Environment, Notices};

pub use self::file::ChainFile;
use crate::client::{LineSink, secrets_among};
use crate::metadata::{OtherName, name_of};
use crate::middleware::{self, ServerKeys, Setup, TOKEN_VARIABLE, replays};
use crate::servers::CLASH_SEPARATOR;
use crate::{
    Context, Endpoint, External, HttpService, McpError, Merged, Metadata, Middleware, Next,
    RpcError, Server, Service, mcp_chain,
};

/// A chain that is ready to be served. No server has been started yet.
pub struct Proxy {
    service: Service,
    /// The servers at its end, without their middleware.
    externals: Vec<Next>,
    /// The error of the first server whose program is missing.
    programs_exist: Result<(), RpcError>,
    /// Whether every server and program is behind `auth`.
    pub has_auth: bool,
    setup: Setup,
}

/// What a [`Proxy`] has to report once it has served.
pub struct ProxyEnd(Setup);

impl ProxyEnd {
    /// Fails if a mock named no tool, or a recording was missing or could not be written.
    /// If all went well, it warns of the mocks that answered no call.
    pub fn report(self, served: Result<(), McpError>) -> Result<(), McpError> {
        self.0.take_failure().and(served)?;
        self.0.report_idle_mocks();
        Ok(())
    }
}

/// Where a [`Proxy`] reports, since stdout is the protocol's.
pub struct ProxyOutput {
    notices: Notices,
    server_log: LineSink,
}

impl ProxyOutput {
    /// Warnings go to `notices`, and each line of the servers' stderr to `server_log`.
    pub fn new(notices: Notices, server_log: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            notices,
            server_log: Arc::new(server_log),
        }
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

    fn read(
        path: &Path,
        env: Environment,
        output: &ProxyOutput,
        dry_run: bool,
    ) -> Result<Self, McpError> {
        let base_dir = path.parent().unwrap_or(Path::new(""));
        let env = env.with_dotenv_files(base_dir)?;
        let document = Document::read(path, &env)?;
        let mut file: ChainFile = document.parse()?;
        for server in &mut file.servers {
            server.login_flags = vec!["--chain".to_owned(), path.display().to_string()];
        }
        document.require_variables(|path| file.needs(path))?;
        let mut warnings = document.check(|check| file.check(base_dir, &env, check))?;
        warnings.extend(
            file.servers
                .iter()
                .flat_map(|it| it.env_file_warnings(base_dir, &env)),
        );
        for warning in document.warnings().iter().chain(&warnings) {
            output.notices.warn(warning.to_string());
        }

        let mut setup = Setup::new(base_dir, &output.notices, document.redactor());
        setup.dry_run = dry_run;
        let (mut externals, mut programs_exist) = (Vec::new(), Ok(()));
        let endpoint_of = |server| Endpoint::from_tool(server, base_dir, &env);
        let endpoints: Vec<_> = file.servers.iter().map(endpoint_of).collect();
        // A replay masks requests as the recording did, so it too needs the secrets.
        for endpoint in endpoints.iter().flatten() {
            setup.secrets.add(&endpoint.secrets);
        }
        for command in &file.commands {
            setup.secrets.add(&secrets_among(&command.env));
        }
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
        let mut service = Service::new(Merged::new());
        document
            .check(|check| service.server = assemble(&file, &externals, &setup, &env, check))?;
        (service.name, service.token) = (file.name.clone(), env.secret(TOKEN_VARIABLE));
        Ok(Self {
            service,
            externals,
            programs_exist,
            has_auth: file.has_auth(),
            setup,
        })
    }

    /// One server and no middleware. The proxy stands where the server stood, so the server
    /// gets all of `env`.
    pub fn command(
        program: OsString,
        args: &[OsString],
        env: &Environment,
        output: &ProxyOutput,
    ) -> Self {
        let mut endpoint = Endpoint::command(program, args);
        for (name, value) in env.iter() {
            endpoint = endpoint.env(name, value);
        }
        endpoint.secrets.add(&env.redactor());
        let programs_exist = endpoint.check_program();
        let server = output.external(endpoint);
        Self {
            service: Service::new(server.clone()),
            externals: vec![server],
            programs_exist,
            has_auth: false,
            setup: Setup::default(),
        }
    }

    /// Sends requests through `chain` first.
    #[must_use]
    pub fn behind(mut self, chain: crate::Chain) -> Self {
        self.service.server = chain.then(self.service.server);
        self
    }

    /// What to ask once serving has ended.
    pub fn end(&self) -> ProxyEnd {
        ProxyEnd(self.setup.clone())
    }

    /// The chain as a server, to be called without serving it.
    pub fn into_server(self) -> Next {
        self.service.server
    }

    /// Serves one client on stdio. The servers start with its first request, which tells them
    /// what it supports.
    pub async fn stdio(self, stop: CancellationToken) -> Result<(), McpError> {
        self.programs_exist?;
        self.service.until(stop).stdio().await
    }

    /// Starts the servers side by side, and listens.
    pub async fn listen(
        self,
        address: SocketAddr,
        stop: CancellationToken,
    ) -> Result<HttpService, McpError> {
        let service = self.service.until(stop).bind(address).await?;
        let mut cx = Context::default().with_lists(&[]);
        Arc::make_mut(&mut cx.caller).shared = true;
        let start = async {
            try_join_all(self.externals.iter().map(|server| server.get_metadata(&cx))).await?;
            self.setup.check_mock_names(&cx).await;
            self.setup.take_failure()
        };
        if let Err(error) = start.await {
            join_all(self.externals.iter().map(Next::shutdown)).await;
            return Err(error);
        }
        Ok(service)
    }
}

fn assemble(
    file: &ChainFile,
    externals: &[Next],
    setup: &Setup,
    env: &Environment,
    check: &mut Checker,
) -> Next {
    let build = |steps, check: &mut Checker| middleware::build("middleware", steps, setup, check);
    if replays(&file.middleware) {
        return build(&file.middleware, check).then(Merged::new());
    }
    let mut members = Vec::new();
    for (index, (server, external)) in file.servers.iter().zip(externals).enumerate() {
        let own = check.item("servers", index, |check| build(&server.middleware, check));
        let chain = mcp_chain().then(ServerKeys::of(server)).then(own);
        members.push((server.name.as_str(), chain.then(external.clone())));
    }
    if !file.commands.is_empty() {
        let tools = file.command_tools(&setup.base_dir, env);
        members.push((file::COMMANDS, Next::new(tools)));
    }
    let mut chain = build(&file.middleware, check);
    if let [(name, only)] = members.as_slice() {
        if !file.middleware.is_empty() {
            chain = chain.then(Qualify(format!("{name}{CLASH_SEPARATOR}")));
        }
        return chain.then(only.clone());
    }
    let mut merged = Merged::new().notices(setup.notices.clone());
    for (name, server) in members {
        merged = merged.with(name, server);
    }
    chain.then(merged)
}

/// Lets patterns match the tools of a lone server as `SERVER__NAME`, as they do among several.
struct Qualify(String);

#[async_trait]
impl Middleware for Qualify {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        for name in metadata.tools.iter().map(name_of) {
            let other_name = metadata.other_names.entry(name.to_owned());
            other_name.or_insert_with(|| OtherName::Qualified([&self.0, name].concat()));
        }
        Ok(metadata)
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
            (
                format!("servers: [{{name: a, command: a, {auth}}}, {{name: b, command: b}}]"),
                false,
            ),
        ] {
            std::fs::write(&path, &file).unwrap();
            let output = ProxyOutput::new(Notices::default(), |_| {});
            assert_eq!(
                Proxy::load(&path, Environment::from_process(), &output)
                    .unwrap()
                    .has_auth,
                expected,
                "{file}"
            );
        }
    }
}
