//! The CLI sets itself up in each new config folder, which adds about a quarter to a short
//! conversation. Later subprocesses start from the first one's result.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use serde_json::{Map, Value};

const FOLDER: &str = "config";
const STATE: &str = ".claude.json";

#[derive(Default)]
pub(crate) struct ConfigCache(OnceLock<String>);

impl ConfigCache {
    /// Makes a config folder in `scratch`.
    pub(super) fn config_folder(&self, scratch: &Path) -> io::Result<PathBuf> {
        let folder = scratch.join(FOLDER);
        fs::create_dir(&folder)?;
        if let Some(state) = self.0.get() {
            fs::write(folder.join(STATE), state)?;
        }
        Ok(folder)
    }

    /// Keeps the state of a subprocess that has ended, unless one is kept already.
    pub(crate) fn keep_state(&self, scratch: &Path) {
        if self.0.get().is_none()
            && let Ok(bytes) = fs::read(scratch.join(FOLDER).join(STATE))
            && let Ok(mut state) = serde_json::from_slice::<Map<String, Value>>(&bytes)
        {
            // What it noted of its conversation must not reach another.
            state.remove("projects");
            self.0.get_or_init(|| Value::from(state).to_string());
        }
    }
}
