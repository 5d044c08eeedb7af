//! The back end that a writer would get.

use firmlog::{Error, Io};
use serde::{Deserialize, Serialize};

use crate::failure::Result;

#[derive(Serialize, Deserialize)]
pub struct Backend {
    pub backend: String,
    pub reason: String,
}

impl Backend {
    pub fn choose() -> Result<Self> {
        let (backend, reason) = match Io::Auto.probe() {
            Err(Error::Unsupported(why)) => {
                (Io::Sync, format!("FIRMLOG_IO demands io_uring, so no writer will start: {why}"))
            }
            probed => probed?,
        };
        Ok(Self { backend: backend.to_string(), reason })
    }
}
