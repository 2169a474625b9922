//! The start of every HTTP client that speaks to one address.

use reqwest::{Client, ClientBuilder, redirect};
use url::Url;

use crate::is_loopback;

pub const USER_AGENT: &str = concat!("holodeck/", env!("CARGO_PKG_VERSION"));

/// A client for `url` alone. It follows no redirect, which would take its headers elsewhere, and
/// uses no proxy for this machine.
pub fn client_for(url: &Url) -> ClientBuilder {
    unnamed_client_for(url).user_agent(USER_AGENT)
}

/// The same with no `User-Agent`, for requests that are another program's.
pub fn unnamed_client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder().redirect(redirect::Policy::none());
    match (is_loopback(url), url.scheme()) {
        // Loading the system's roots is slow, and fails where there are none.
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}
