//! A handle's connection to its archive, made when first needed.

use std::sync::{Arc, Mutex};

use super::chain::Chain;
use crate::core::read::views::Views;
use crate::core::store::folder::Folder;
use crate::io::lock;
use crate::options::Connector;
use crate::{Error, Result, limits};

/// Reaches the archive at `url`. Closing `handle` ends every wait for it.
pub fn connect(
    connector: &Connector,
    url: &str,
    create: bool,
    handle: Option<Arc<Folder>>,
) -> Result<Arc<Chain>> {
    let check =
        |url: &str| Error::check_limit("the length of an archive's address", url.len(), limits::URL_BYTES);
    check(url)?;
    let store = (connector.0)(url, create)?;
    check(store.url())?;
    Ok(Arc::new(Chain::new(store, handle)))
}

pub struct Link {
    pub folder: Arc<Folder>,
    pub views: Arc<Views>,
    connector: Option<Connector>,
    chain: Mutex<Option<Arc<Chain>>>,
}

impl Link {
    pub fn new(views: Arc<Views>, connector: Option<Connector>) -> Self {
        Self { folder: views.folder.clone(), views, connector, chain: Mutex::default() }
    }

    pub fn connector(&self) -> Result<&Connector> {
        self.connector.as_ref().ok_or_else(|| {
            let complaint = "this handle cannot reach an archive: the library was built without that part, or \
                             the log was opened without a connector; `firmlog archive` can run beside it";
            Error::Unsupported(complaint.to_owned())
        })
    }

    pub fn connect(&self, url: &str, create: bool) -> Result<Arc<Chain>> {
        connect(self.connector()?, url, create, Some(self.folder.clone()))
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
