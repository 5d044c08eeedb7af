//! A handle's connection to its archive, made when first needed.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::Chain;
use super::store::Store;
use crate::store::folder::Folder;
use crate::sys::lock;
use crate::{Error, Result, limits};

type Connect = dyn Fn(&str, bool) -> Result<Box<dyn Store>> + Send + Sync;

#[derive(Clone)]
pub struct Connector(pub Arc<Connect>);

impl Connector {
    pub fn connect(&self, url: &str, create: bool, handle: Option<Arc<Folder>>) -> Result<Arc<Chain>> {
        let check = |url: &str| {
            Error::check_limit("the length of an archive's address", url.len(), limits::URL_BYTES)
        };
        check(url)?;
        let store = (self.0)(url, create)?;
        check(store.url())?;
        Ok(Arc::new(Chain::new(store, handle)))
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

pub struct Link {
    folder: Arc<Folder>,
    connector: Option<Connector>,
    chain: Mutex<Option<Arc<Chain>>>,
}

impl Link {
    pub fn new(folder: Arc<Folder>, connector: Option<Connector>) -> Self {
        Self { folder, connector, chain: Mutex::default() }
    }

    pub fn connector(&self) -> Result<&Connector> {
        self.connector.as_ref().ok_or_else(|| {
            let complaint = "this handle cannot reach an archive: the library was built without that part, or \
                             the log was opened without a connector; `firmlog archive` can run beside it";
            Error::Unsupported(complaint.to_owned())
        })
    }

    pub fn connect(&self, url: &str, create: bool) -> Result<Arc<Chain>> {
        self.connector()?.connect(url, create, Some(self.folder.clone()))
    }

    pub fn chain(&self, url: &str) -> Result<Arc<Chain>> {
        let mut kept = lock(&self.chain);
        self.folder.check_open()?;
        match kept.as_ref().filter(|chain| chain.url() == url) {
            Some(chain) => Ok(chain.clone()),
            None => Ok(kept.insert(self.connect(url, false)?).clone()),
        }
    }

    /// Ends the client and its threads. The next call makes a new one.
    pub fn disconnect(&self) {
        let _chain = lock(&self.chain).take();
    }
}
