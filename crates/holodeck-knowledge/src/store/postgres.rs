//! A table in PostgreSQL with pgvector. It has no vector index, so searches are exact.

use std::collections::HashSet;
use std::sync::Arc;

use holodeck_core::agent::Database;
use holodeck_core::async_trait;
use holodeck_core::error_text::with_causes;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Collection, Contents, Entry, FORMAT_VERSION, Key, REQUEST_LIMIT, Store, postgres_connection};
use crate::error::{KnowledgeError, Result};

pub(crate) struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    client: Mutex<Option<Arc<Client>>>,
    /// Its name has only letters, digits and `_`, and its embedder is a hash: both can stand in SQL.
    collection: Collection,
    /// Whether the table's contents count.
    is_current: bool,
}

impl Postgres {
    pub(crate) async fn open(database: &Database, collection: Collection) -> Result<(Self, Contents)> {
        let (config, tls) = settings(database)?;
        let mut store = Self { config, tls, client: Mutex::default(), collection, is_current: false };
        let table = store.collection.name.clone();
        // Runs on other machines wait here. The lock ends with `finish` or with the connection.
        let locking = format!("SELECT pg_advisory_lock(hashtext('{table}'))");
        store.client().await?.batch_execute(&locking).await.map_err(failure)?;

        let comment = store.query(&format!("SELECT obj_description(to_regclass('{table}'), 'pg_class')"), &[]).await?;
        let comment = comment.first().and_then(|row| row.try_get(0).ok());
        let about: Value = comment.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let (version, embedder) = (about["format_version"].as_u64(), about["embedder"].as_str());
        let place = format!("the PostgreSQL table {table}");
        store.is_current =
            store.collection.accepts(&place, version.unwrap_or_default(), embedder.unwrap_or_default())?;
        let mut contents = Contents::default();
        if store.is_current {
            for row in store.query(&format!("SELECT id FROM {table}"), &[]).await? {
                contents.keys.insert(Key::parse(row.try_get(0).map_err(failure)?)?);
            }
            let first = store.query(&format!("SELECT vector_dims(embedding) FROM {table} LIMIT 1"), &[]).await?;
            contents.dimensions = first.first().and_then(|row| row.try_get(0).ok()).map(|count: i32| count as usize);
        } else {
            store.require_pgvector().await?;
        }
        Ok((store, contents))
    }

    async fn require_pgvector(&self) -> Result<()> {
        // The lock is for two tools that both find the extension missing.
        let sql = "SELECT pg_advisory_xact_lock(hashtext('holodeck')); CREATE EXTENSION IF NOT EXISTS vector";
        let fix = "install pgvector, and run `CREATE EXTENSION vector` as the database's owner";
        let created = limited(self.client().await?.batch_execute(sql)).await;
        created.map_err(|error| error.reworded(|cause| format!("{cause}; {fix}")))
    }

    /// The connection, made again if the server has closed it.
    async fn client(&self) -> Result<Arc<Client>> {
        let mut current = self.client.lock().await;
        if let Some(client) = current.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let fix = "check `database.connection_string`, or pass `--embedded-index`";
        let connected = limited(self.config.connect(self.tls.clone())).await;
        let (client, connection) = connected.map_err(|error| error.reworded(|cause| format!("{cause}; {fix}")))?;
        tokio::spawn(connection);
        Ok(current.insert(Arc::new(client)).clone())
    }

    async fn query(&self, sql: &str, values: &[(&(dyn ToSql + Sync), Type)]) -> Result<Vec<Row>> {
        limited(self.client().await?.query_typed(sql, values)).await
    }
}

#[async_trait]
impl Store for Postgres {
    async fn add(&mut self, entries: &[Entry<'_>]) -> Result<()> {
        let table = &self.collection.name;
        if !self.is_current {
            let about = json!({"format_version": FORMAT_VERSION, "embedder": self.collection.embedder});
            // Statements that are sent together are one transaction.
            let sql = format!(
                "DROP TABLE IF EXISTS {table};
                 CREATE TABLE {table} (id text PRIMARY KEY, content text NOT NULL, embedding vector NOT NULL);
                 COMMENT ON TABLE {table} IS '{about}'"
            );
            limited(self.client().await?.batch_execute(&sql)).await?;
            self.is_current = true;
        }
        let column = |value: fn(&Entry<'_>) -> String| entries.iter().map(value).collect::<Vec<_>>();
        let ids = column(|entry| entry.key.to_string());
        let texts = column(|entry| entry.chunk.text().replace('\0', ""));
        let vectors = column(|entry| format!("{:?}", entry.vector));
        let sql = format!(
            "INSERT INTO {table} SELECT id, content, embedding::vector
             FROM unnest($1, $2, $3) AS added (id, content, embedding) ON CONFLICT DO NOTHING"
        );
        self.query(&sql, &[(&ids, Type::TEXT_ARRAY), (&texts, Type::TEXT_ARRAY), (&vectors, Type::TEXT_ARRAY)]).await?;
        Ok(())
    }

    async fn finish(&mut self, stale: HashSet<Key>) -> Result<()> {
        let ids: Vec<_> = stale.iter().map(Key::to_string).collect();
        if !ids.is_empty() {
            let sql = format!("DELETE FROM {} WHERE id = ANY($1)", self.collection.name);
            self.query(&sql, &[(&ids, Type::TEXT_ARRAY)]).await?;
        }
        limited(self.client().await?.batch_execute("SELECT pg_advisory_unlock_all()")).await
    }

    async fn nearest(&self, query: Vec<f32>, count: usize) -> Result<Vec<(Key, f32)>> {
        let table = &self.collection.name;
        let sql = format!("SELECT id, embedding <=> (SELECT $1::vector) FROM {table} ORDER BY 2, 1 LIMIT {count}");
        let hit = |row: &Row| {
            let distance: f64 = row.try_get(1).map_err(failure)?;
            Ok((Key::parse(row.try_get(0).map_err(failure)?)?, 1.0 - distance as f32))
        };
        self.query(&sql, &[(&format!("{query:?}"), Type::TEXT)]).await?.iter().map(hit).collect()
    }
}

fn settings(database: &Database) -> Result<(Config, MakeRustlsConnect)> {
    let Some(secret) = &database.connection_string else {
        let example = "such as postgresql://user:password@localhost:5432/name";
        return Err(KnowledgeError::config(format!("`database` needs a `connection_string`, {example}")));
    };
    postgres_connection(secret.expose()).map_err(|error| match error.is_config() {
        true => error.reworded(|cause| format!("`database.connection_string` {cause}")),
        false => error,
    })
}

async fn limited<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    let late = |_| KnowledgeError::failed(format!("PostgreSQL did not answer within {REQUEST_LIMIT:?}"));
    tokio::time::timeout(REQUEST_LIMIT, work).await.map_err(late)?.map_err(failure)
}

fn failure(error: tokio_postgres::Error) -> KnowledgeError {
    KnowledgeError::failed(format!("PostgreSQL: {}", postgres_cause(&error)))
}

/// What the server said, or else why it could not be asked.
pub fn postgres_cause(error: &tokio_postgres::Error) -> String {
    error.as_db_error().map_or_else(|| with_causes(error), |error| error.message().to_owned())
}
