//! TLS as PostgreSQL's own client has it: only `sslmode=verify-…` checks the certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::CONNECT_LIMIT;
use crate::error::{KnowledgeError, Result};

/// How to reach the server that `url` names. No error quotes it.
pub fn postgres_connection(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    // Python programs name their driver in the scheme, as in `postgresql+asyncpg://`.
    let plain = match url.trim().split_once("://") {
        Some((scheme, rest)) if scheme.starts_with("postgresql+") => format!("postgresql://{rest}"),
        _ => url.trim().to_owned(),
    };
    let text = plain
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    // The parser's own message may quote a part of the password.
    let mut config: Config = text.parse().map_err(|_| {
        KnowledgeError::config(
            "must be a URL such as postgresql://user:password@localhost:5432/name, \
             with special characters percent-encoded, and no certificate files among its options",
        )
    })?;
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_LIMIT);
    }
    Ok((config, connector(text != plain)?))
}

fn connector(verifies: bool) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let any = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.and_then(|builder| {
        if verifies {
            builder.with_platform_verifier()
        } else {
            Ok(builder.dangerous().with_custom_certificate_verifier(any))
        }
    });
    let builder =
        builder.map_err(|error| KnowledgeError::failed(format!("cannot set up TLS: {error}")))?;
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

/// Takes the server's word for who it is, but still has it prove that it holds the key.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
