//! Connections to PostgreSQL. Each is held for one statement.

use std::time::Duration;

use deadpool_postgres::{Manager, Object, PoolError};
use holodeck_core::Secret;
use holodeck_knowledge::{postgres_cause, postgres_connection};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, Row};

use crate::ServeError;

const FORMAT_VERSION: i32 = 1;
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Why the database did not answer a statement.
#[derive(Debug, thiserror::Error)]
pub(super) enum QueryError {
    #[error("no answer within {} s", TIME_LIMIT.as_secs())]
    Timeout(#[from] Elapsed),
    #[error("{}", postgres_cause(.0))]
    Database(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Pool(PoolError),
}

pub(super) struct Address {
    config: Config,
    manager: Box<dyn Fn(Config) -> Manager + Send + Sync>,
}

impl Address {
    /// `source` is the flag or variable that gave `url`.
    pub(super) fn parse(url: &Secret, source: &str) -> Result<Self, ServeError> {
        if !url.expose().trim().starts_with("postgres") {
            let message = format!("{source} must be `memory`, or a URL such as postgres://user@localhost:5432/name");
            return Err(ServeError::Config(message));
        }
        let (config, tls) =
            postgres_connection(url.expose()).map_err(|error| ServeError::Config(format!("{source} {error}")))?;
        Ok(Self { config, manager: Box::new(move |config| Manager::new(config, tls.clone())) })
    }

    pub(super) fn password(&self) -> Option<String> {
        self.config.get_password().map(|password| String::from_utf8_lossy(password).into_owned())
    }

    pub(super) fn set_password(&mut self, password: &str) {
        self.config.password(password);
    }
}

pub(super) struct Pool(deadpool_postgres::Pool);

impl Pool {
    pub(super) fn new(address: &Address, size: usize) -> Result<Self, ServeError> {
        let pool = deadpool_postgres::Pool::builder((address.manager)(address.config.clone())).max_size(size).build();
        pool.map(Self).map_err(|error| ServeError::Unavailable(error.to_string()))
    }

    async fn client(&self) -> Result<Object, QueryError> {
        timeout(TIME_LIMIT, self.0.get()).await?.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            error => QueryError::Pool(error),
        })
    }

    pub(super) async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, QueryError> {
        let client = self.client().await?;
        match timeout(TIME_LIMIT, client.query_typed(sql, parameters)).await {
            Ok(rows) => Ok(rows?),
            Err(elapsed) => {
                // The next statement would wait behind this one.
                drop(Object::take(client));
                Err(elapsed.into())
            }
        }
    }

    /// Makes the tables if there are none, and refuses those of a newer HoloDeck.
    pub(super) async fn prepare(&self) -> Result<(), ServeError> {
        let version = async { Ok::<_, QueryError>(timeout(TIME_LIMIT, create(self.client().await?)).await??) };
        match version.await {
            Ok(version) if version <= FORMAT_VERSION => Ok(()),
            Ok(version) => Err(ServeError::Config(format!(
                "the store has format {version}, and this HoloDeck reads up to {FORMAT_VERSION}; upgrade it"
            ))),
            Err(cause) => Err(ServeError::Unavailable(format!(
                "cannot use the PostgreSQL store: {cause}; check its URL and PGPASSWORD"
            ))),
        }
    }
}

async fn create(mut client: Object) -> Result<i32, tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    // Replicas that start together wait here.
    transaction.batch_execute("SELECT pg_advisory_xact_lock(hashtext('holodeck_serve'))").await?;
    if transaction.query_one("SELECT to_regclass('holodeck_serve_format') IS NULL", &[]).await?.try_get(0)? {
        transaction.batch_execute(include_str!("schema.sql")).await?;
    }
    let version = transaction.query_one("SELECT format_version FROM holodeck_serve_format", &[]).await?.try_get(0)?;
    transaction.commit().await.map(|()| version)
}
