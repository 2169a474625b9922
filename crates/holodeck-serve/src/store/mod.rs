//! Where conversations are kept between turns, and where their turns wait in line.

mod memory;
mod pool;
mod postgres;

use std::sync::Arc;

use holodeck_core::{CancellationToken, Notices, Project, Secret, async_trait};
use holodeck_runtime::KeptChat;

use self::memory::Memory;
use self::pool::Address;
use self::postgres::Postgres;
use crate::problem::{Kind, Problem};
use crate::{Limits, ServeError};

const VARIABLE: &str = "HOLODECK_SERVE_STORE";
/// The turns of one conversation that may be running or waiting.
const MAX_QUEUED_TURNS: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) owner: String,
    pub(crate) id: String,
}

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Waits for the conversation's earlier turns. An unknown key starts a conversation.
    async fn claim<'a>(
        &'a self,
        key: &Key,
        cancel: &CancellationToken,
    ) -> Result<(Box<dyn Claim + 'a>, KeptChat), Problem>;

    /// Forgets a conversation. Its turns in flight will fail.
    async fn delete(&self, key: &Key) -> Result<(), Problem>;

    async fn count(&self) -> Result<usize, Problem>;

    /// Expires conversations and renews claims, for as long as it is polled.
    async fn maintain(&self);
}

/// The sole right to add to a conversation.
#[async_trait]
pub(crate) trait Claim: Send {
    async fn commit(self: Box<Self>, chat: KeptChat) -> Result<(), Problem>;

    /// Leaves the conversation as it was.
    async fn release(self: Box<Self>);
}

/// A store that has been chosen and not yet opened.
pub(crate) struct StoreConfig(Option<Address>);

impl StoreConfig {
    pub(crate) fn new(flag: Option<&Secret>, project: &Project, notices: &Notices) -> Result<Self, ServeError> {
        let source = if flag.is_some() { "--store" } else { VARIABLE };
        let Some(url) = flag.cloned().or_else(|| project.env.secret(VARIABLE)).filter(|url| url.expose() != "memory")
        else {
            return Ok(Self(None));
        };
        let mut address = Address::parse(&url, source)?;
        match (address.password(), project.env.get("PGPASSWORD")) {
            (Some(_), _) if flag.is_some() => notices.warn(format!(
                "other users of this machine can see the password in --store; put it in PGPASSWORD, or the URL in {VARIABLE}"
            )),
            (None, Some(password)) => address.set_password(password),
            _ => {}
        }
        Ok(Self(Some(address)))
    }

    pub(crate) fn is_memory(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn password(&self) -> Option<String> {
        self.0.as_ref()?.password()
    }

    pub(crate) async fn open(
        self,
        project: &Arc<Project>,
        limits: Limits,
        notices: &Notices,
    ) -> Result<Box<dyn Store>, ServeError> {
        Ok(match self.0 {
            None => Box::new(Memory::new(limits)),
            Some(address) => Box::new(Postgres::open(&address, project.clone(), limits, notices.clone()).await?),
        })
    }
}

fn too_many_conversations(limit: usize) -> Problem {
    Problem::new(Kind::Capacity(limit), format!("the limit of {limit} conversations is reached; try again later"))
}

fn queue_is_full() -> Problem {
    let message = format!("this conversation has {MAX_QUEUED_TURNS} turns running or waiting; wait for their answers");
    Problem::new(Kind::Capacity(MAX_QUEUED_TURNS), message)
}

fn lost() -> Problem {
    Problem::new(Kind::Conflict, "the conversation was deleted or taken over meanwhile, so this turn was not kept")
}
