//! The file that holds one server's login, which only its owner can read.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use holodeck_core::notation::hex;
use holodeck_core::replace_file;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use super::client::Client;
use super::error::AuthError;
use super::{Scopes, Token};

const FORMAT_VERSION: u64 = 1;
const LOCK_WAIT: Duration = Duration::from_secs(120);
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    format_version: u64,
    pub(super) client: Client,
    pub(super) token: Token,
    /// What the server has since asked for, and the next login adds.
    pub(super) wanted_scopes: Scopes,
}

impl Saved {
    pub(super) fn new(client: Client, token: Token) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            client,
            token,
            wanted_scopes: Scopes::new(),
        }
    }
}

pub(super) struct Store {
    path: PathBuf,
}

/// The right to change the file. The system frees it if its process dies.
pub(super) struct Lock<'a> {
    store: &'a Store,
    _file: File,
}

impl Store {
    /// The login is found again only with the same `key`.
    pub(super) fn new(user_folder: &Path, key: &str) -> Self {
        let digest = Sha256::digest(key);
        let name = hex(&digest[..16]);
        let path = user_folder.join("oauth").join(name + ".json");
        Self { path }
    }

    fn error(&self, cause: impl Display) -> AuthError {
        let (path, cause) = (self.path.clone(), cause.to_string());
        AuthError::Store { path, cause }
    }

    /// `None` if there is no login.
    pub(super) fn saved_at(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).and_then(|it| it.modified()).ok()
    }

    pub(super) fn load(&self) -> Result<Option<Saved>, AuthError> {
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(self.error(cause)),
        };
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let cause = match json["format_version"].as_u64() {
            Some(version) if version > FORMAT_VERSION => {
                "a newer HoloDeck wrote it; upgrade, or log out and in again"
            }
            // The parser's own message might quote a token.
            _ => "it is damaged; log out and in again",
        };
        let saved = serde_json::from_value::<Saved>(json).ok();
        match saved.filter(|saved| saved.format_version == FORMAT_VERSION) {
            None => Err(self.error(cause)),
            saved => Ok(saved),
        }
    }

    pub(super) async fn lock(&self) -> Result<Lock<'_>, AuthError> {
        let file = self.lock_file().map_err(|cause| self.error(cause))?;
        let start = Instant::now();
        loop {
            let cause = match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => cause,
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_WAIT => {
                    sleep(LOCK_POLL).await;
                    continue;
                }
                Err(_) => io::Error::other("another process has held its lock for 2 minutes"),
            };
            return Err(self.error(cause));
        }
        Ok(Lock {
            store: self,
            _file: file,
        })
    }

    /// It is never removed, since two processes might then each lock a file of this name.
    fn lock_file(&self) -> io::Result<File> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs::create_dir_all(folder)?;
        keep_private(folder, 0o700)?;
        File::create(self.path.with_extension("lock"))
    }
}

impl Lock<'_> {
    pub(super) fn save(&self, saved: &Saved) -> Result<(), AuthError> {
        let path = &self.store.path;
        let write = || -> io::Result<()> {
            if path.exists() {
                keep_private(path, 0o600)?;
            }
            replace_file(path, &serde_json::to_vec_pretty(saved)?)
        };
        write().map_err(|cause| self.store.error(cause))
    }

    pub(super) fn remove(&self) -> Result<(), AuthError> {
        match fs::remove_file(&self.store.path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(self.store.error(cause)),
            _ => Ok(()),
        }
    }
}

#[cfg(unix)]
fn keep_private(path: &Path, mode: u32) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// What is under a user's profile is that user's alone.
#[cfg(not(unix))]
fn keep_private(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A login is lost if its file gets another name.
    #[test]
    fn the_name_of_a_file_is_that_of_format_1() {
        let store = Store::new(Path::new(""), "abc");
        let expected = Path::new("oauth/ba7816bf8f01cfea414140de5dae2223.json");
        assert_eq!(store.path, expected);
    }
}
