//! OAuth for remote servers. A run uses and renews tokens; only a [`Login`] involves a person.

mod assertion;
mod callback;
mod challenge;
mod client;
mod discovery;
mod error;
mod http;
mod login;
mod renewal;
mod store;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use holodeck_core::Environment;
use holodeck_core::agent::{McpTool, McpTransport, OAuth, OAuthGrant};
use reqwest::header::AUTHORIZATION;
use reqwest::{Response, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use url::Url;

pub(super) use self::assertion::{KEY_RULE, Key};
use self::challenge::Challenge;
use self::error::{AuthError, shown};
use self::http::Http;
pub use self::login::{LoggedOut, Login};
use self::store::{Saved, Store};
use super::endpoint::{Address, Endpoint};

type Scopes = BTreeSet<String>;

/// How long no more tokens are fetched for a server that refuses even new ones.
const REJECTION_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Token {
    pub(super) access_token: String,
    refresh_token: Option<String>,
    /// In Unix time, a little before it expires.
    renew_at: Option<i64>,
    /// Those that were asked for.
    scopes: Scopes,
    /// When the server refused it, though it was new.
    #[serde(skip)]
    rejected_at: Option<Instant>,
}

impl Token {
    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= now())
    }

    fn was_just_rejected(&self) -> bool {
        (self.rejected_at).is_some_and(|time| time.elapsed() < REJECTION_PAUSE)
    }
}

/// The tokens of one server.
pub(super) struct Auth {
    settings: OAuth,
    /// Whether a 401 may well be about a key in `headers`.
    has_other_credentials: bool,
    takes_posts: bool,
    http: Http,
    /// `None` without a home folder.
    store: Option<Store>,
    /// The time of its file, when that was last looked at.
    saved_at: parking_lot::Mutex<Option<SystemTime>>,
    login_command: String,
    token: watch::Sender<Option<Token>>,
    /// Held while the token is renewed.
    renewal: Arc<Mutex<()>>,
    failure: parking_lot::Mutex<Option<renewal::Failure>>,
}

impl Auth {
    /// `None` for a program, and for a server that is given its own `Authorization`.
    pub(super) fn new(tool: &McpTool, endpoint: &Endpoint, env: &Environment) -> Option<Self> {
        let (Address::Http(url) | Address::Sse(url) | Address::WebSocket(url)) = &endpoint.address
        else {
            return None;
        };
        let has_login = !url.username().is_empty() || url.password().is_some();
        if has_login || endpoint.headers.contains_key(AUTHORIZATION) {
            return None;
        }
        let (server, settings) = (as_http(url.clone()), tool.oauth.clone().unwrap_or_default());
        let [issuer, client] = [&settings.issuer, &settings.client_id].map(|it| it.as_deref());
        let key = [Some(server.as_str()), issuer, client].map(Option::unwrap_or_default);
        let store = |folder: std::path::PathBuf| Store::new(&folder, &key.join("\n"));
        let store = env.user_folder().map(store);
        let words = [&tool.name].into_iter().chain(&tool.login_flags);
        let arguments = shlex::try_join(words.map(String::as_str)).unwrap_or_default();
        Some(Self {
            store,
            saved_at: parking_lot::Mutex::default(),
            settings,
            has_other_credentials: tool.oauth.is_none() && !endpoint.headers.is_empty(),
            takes_posts: tool.transport == McpTransport::Http,
            http: Http {
                server,
                headers: endpoint.headers.clone(),
                timeout: endpoint.connect_timeout,
                allow_insecure: tool.allow_insecure,
            },
            login_command: format!("holodeck mcp login {arguments}"),
            token: watch::Sender::new(None),
            renewal: Arc::default(),
            failure: parking_lot::Mutex::default(),
        })
    }

    fn acts_for_itself(&self) -> bool {
        self.settings.grant == OAuthGrant::ClientCredentials
    }

    /// The token in use, however old.
    pub(super) fn held(&self) -> Option<Token> {
        self.token.borrow().clone()
    }

    /// Tells when the token in use has been replaced.
    pub(super) fn changes(&self) -> watch::Receiver<Option<Token>> {
        self.token.subscribe()
    }

    /// The token for the next request. Without a login there is none, and the server may need none.
    pub(super) async fn token(self: &Arc<Self>) -> Result<Option<Token>, AuthError> {
        if !self.acts_for_itself() && !self.follow_login() {
            return Ok(None);
        }
        let held = self.held();
        if held.as_ref().is_none_or(Token::is_due) {
            let renewed = self.renew(held, None).await;
            // An old token may still be good. If it is not, the server's 401 brings us back here.
            if self.held().is_none() {
                renewed?;
            }
        }
        Ok(self.held())
    }

    /// Takes up what another process has done to the login, and says whether there is one.
    fn follow_login(&self) -> bool {
        let mut seen = self.saved_at.lock();
        let before = std::mem::replace(&mut *seen, self.store.as_ref().and_then(Store::saved_at));
        let (Some(store), Some(_)) = (&self.store, *seen) else {
            // A logout ends the use of a token that could not be revoked too.
            self.token.send_if_modified(|token| token.take().is_some());
            return false;
        };
        // The new login may be another person's.
        if before != *seen
            && let Some(held) = self.held()
            && let Ok(Some(saved)) = self.load(store)
            && saved.token.access_token != held.access_token
        {
            self.token.send_replace(Some(saved.token));
        }
        true
    }

    /// What `response` asks of OAuth, if anything.
    pub(super) fn challenge(&self, response: &Response) -> Option<Challenge> {
        let challenge = || Challenge::of(response.headers());
        match response.status() {
            StatusCode::UNAUTHORIZED => {
                let is_about_headers = self.has_other_credentials && self.held().is_none();
                challenge().or((!is_about_headers).then(Challenge::default))
            }
            StatusCode::FORBIDDEN => challenge().filter(|it| it.lacks_scope),
            _ => None,
        }
    }

    /// The error for a `challenge` that new tokens have not met.
    pub(super) fn give_up(&self, challenge: &Challenge) -> AuthError {
        if challenge.lacks_scope {
            return denied(challenge);
        }
        self.note(|token| token.rejected_at = Some(Instant::now()));
        self.rejection()
    }

    fn rejection(&self) -> AuthError {
        match self.acts_for_itself() {
            true => AuthError::TokenRejected,
            false => self.ended("it answered HTTP 401 to a new token"),
        }
    }

    /// Changes what is known of the token in use, which stays the same token.
    fn note(&self, change: impl FnMut(&mut Token)) {
        self.token.send_if_modified(|token| {
            token.iter_mut().for_each(change);
            false
        });
    }

    fn load(&self, store: &Store) -> Result<Option<Saved>, AuthError> {
        let saved = store.load()?;
        if let Some(Saved { client, token, .. }) = &saved {
            let others = [&token.refresh_token, &client.secret].into_iter().flatten();
            let secrets = others.chain([&token.access_token]);
            self.http.mask(secrets.map(String::as_str));
        }
        Ok(saved)
    }

    fn ended(&self, cause: &str) -> AuthError {
        AuthError::LoginEnded {
            cause: cause.to_owned(),
            command: self.login_command.clone(),
        }
    }
}

fn denied(challenge: &Challenge) -> AuthError {
    AuthError::Denied(match joined(&challenge.scopes).as_str() {
        "" => "it names no scope".to_owned(),
        scopes => shown(scopes),
    })
}

fn joined(scopes: &Scopes) -> String {
    Vec::from_iter(scopes.iter().map(String::as_str)).join(" ")
}

/// The URL that a WebSocket's first request goes to.
pub(super) fn as_http(mut url: Url) -> Url {
    // Changing between these schemes cannot fail.
    let _ = url.set_scheme(&url.scheme().replace("ws", "http"));
    url
}

fn now() -> i64 {
    chrono::Utc::now().timestamp()
}
