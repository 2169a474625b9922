//! Logging in through a browser, and logging out.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use holodeck_core::agent::McpTool;
use holodeck_core::{Environment, Redactor};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, Scope};

use super::callback::Callback;
use super::client::Client;
use super::discovery::{AuthServer, is_same_issuer};
use super::error::{AuthError, shown};
use super::store::{Saved, Store};
use super::{Auth, joined};
use crate::{Endpoint, McpError};

const OFFLINE_ACCESS: &str = "offline_access";

/// The login to one server.
pub struct Login {
    name: String,
    auth: Arc<Auth>,
    secrets: Redactor,
}

/// What logging out came to. In every case, no token is left on this machine.
pub enum LoggedOut {
    /// There was no login.
    Already,
    /// The authorisation server has revoked the tokens.
    Revoked,
    /// It has not, for this reason.
    Forgotten(String),
}

impl Login {
    /// Fails if OAuth plays no part in reaching `tool`.
    pub fn new(tool: &McpTool, env: &Environment) -> Result<Self, McpError> {
        let name = tool.name.clone();
        let refusal = |why| McpError::Config(format!("MCP server `{name}` has no login: {why}"));
        if tool.transport == holodeck_core::agent::McpTransport::Stdio {
            return Err(refusal(
                "it is a program, and gets its credentials in `env`",
            ));
        }
        let Endpoint { oauth, secrets, .. } = Endpoint::from_tool(tool, Path::new(""), env)?;
        let auth = oauth.ok_or_else(|| {
            refusal("it has its own credentials, in `url` or in the header `Authorization`")
        })?;
        if auth.store.is_none() && !auth.acts_for_itself() {
            return Err(refusal("there is no home folder to keep it in; set HOME"));
        }
        Ok(Self {
            name,
            auth,
            secrets,
        })
    }

    /// Whether it has client credentials, which [`log_in`](Self::log_in) only tries out.
    pub fn is_automatic(&self) -> bool {
        self.auth.acts_for_itself()
    }

    /// Gives `open` the address for the browser and the scopes that it asks for, and waits for the outcome.
    pub async fn log_in(&self, open: impl FnOnce(&str, &str)) -> Result<(), McpError> {
        let outcome = match self.auth.store.as_ref().filter(|_| !self.is_automatic()) {
            Some(store) => self.authorize(store, open).await,
            None => self.auth.token().await.map(drop),
        };
        outcome.map_err(|error| self.failure(&error))
    }

    async fn authorize(
        &self,
        store: &Store,
        open: impl FnOnce(&str, &str),
    ) -> Result<(), AuthError> {
        let auth = &*self.auth;
        let earlier = auth.load(store)?;
        let found = auth.discover(None).await?;
        let server = &found.server;
        let endpoint = auth.http.checked(authorization_endpoint(server)?)?;

        let mut scopes = found.scopes.clone();
        let client_id = auth.settings.client_id.as_deref();
        match earlier {
            Some(earlier) if is_same_issuer(&earlier.client.issuer, &server.issuer) => {
                scopes.extend(earlier.token.scopes);
                scopes.extend(earlier.wanted_scopes);
            }
            // The URL of a client's metadata is good at any issuer.
            Some(earlier) if client_id.is_some_and(|id| !id.starts_with("https://")) => {
                return Err(AuthError::invalid(format!(
                    "its tokens now come from {}, but `oauth.client_id` was used with {}. If it is registered there too, log out first",
                    shown(&server.issuer),
                    shown(&earlier.client.issuer)
                )));
            }
            _ => {}
        }
        // Alone, it would take the place of the server's default scopes.
        if !scopes.is_empty() && server.scopes_supported.contains(OFFLINE_ACCESS) {
            scopes.insert(OFFLINE_ACCESS.to_owned());
        }

        let callback = Callback::bind(auth.settings.redirect_uri.as_deref()).await?;
        let redirect = callback.uri.clone();
        let client = match client_id {
            Some(id) => Client::new(id, &found),
            // An earlier registration names another port, and may have been dropped.
            None => Client::register(auth, &found, &redirect, &scopes).await?,
        };
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (mut url, state) = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(endpoint))
            .set_redirect_uri(redirect.clone())
            .authorize_url(CsrfToken::new_random)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", client.resource.clone())
            .set_pkce_challenge(challenge)
            .url();
        if scopes.contains(OFFLINE_ACCESS) {
            // Without this, OpenID Connect ignores that scope.
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
        open(url.as_str(), &shown(&joined(&scopes)));

        let code = code_in(callback.receive(state.into_secret()).await?, server)?;
        auth.http.mask([&*code, verifier.secret()]);
        let token = client.redeem(auth, (code, verifier), redirect, scopes);
        let token = token.await?;
        store.lock().await?.save(&Saved::new(client, token))
    }

    /// Deletes the tokens, and has them revoked if that can be done.
    pub async fn log_out(&self) -> Result<LoggedOut, McpError> {
        let Some(store) = self
            .auth
            .store
            .as_ref()
            .filter(|store| store.saved_at().is_some())
        else {
            return Ok(LoggedOut::Already);
        };
        let lock = store.lock().await.map_err(|error| self.failure(&error))?;
        let saved = self.auth.load(store);
        lock.remove().map_err(|error| self.failure(&error))?;
        drop(lock);
        let Ok(Some(Saved { client, token, .. })) = saved else {
            return Ok(LoggedOut::Forgotten("their file could not be read".into()));
        };
        Ok(LoggedOut::Forgotten(
            match client.revoke(&self.auth, &token).await {
                Ok(true) => return Ok(LoggedOut::Revoked),
                Ok(false) => "the authorisation server offers no way to".to_owned(),
                Err(error) => self.failure(&error).to_string(),
            },
        ))
    }

    fn failure(&self, error: &AuthError) -> McpError {
        let message = format!("MCP server `{}` {error}", self.name);
        McpError::Unavailable(self.secrets.text(&message).into_owned())
    }
}

fn authorization_endpoint(server: &AuthServer) -> Result<&str, AuthError> {
    let methods = &server.code_challenge_methods_supported;
    match &server.authorization_endpoint {
        None => Err(AuthError::invalid(
            "its authorisation server has no login for people. Set `oauth.grant: client_credentials`",
        )),
        Some(_) if !methods.iter().any(|method| method == "S256") => Err(AuthError::invalid(
            "its authorisation server does not declare PKCE with S256, which MCP requires",
        )),
        Some(endpoint) => Ok(endpoint),
    }
}

/// The code in the browser's `answer`. Nothing in one from another issuer is used or shown (RFC 9207).
fn code_in(mut answer: HashMap<String, String>, server: &AuthServer) -> Result<String, AuthError> {
    let is_genuine = match answer.get("iss") {
        Some(issuer) => *issuer == server.issuer,
        None => !server.authorization_response_iss_parameter_supported,
    };
    if !is_genuine {
        return Err(AuthError::invalid(format!(
            "the browser's answer does not name {} as its issuer",
            shown(&server.issuer)
        )));
    }
    if let Some(code) = answer.get("error") {
        let description = answer.get("error_description").map(String::as_str);
        return Err(AuthError::refused(code, description));
    }
    let code = answer.remove("code");
    code.ok_or_else(|| AuthError::invalid("the browser's answer has no code"))
}
