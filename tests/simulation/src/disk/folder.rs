//! The folder's names, and which changes to them a power cut may forget. A subfolder's name ends
//! with a slash, and its files' names start with that.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::Loss;

pub type Inode = u64;
type Names = BTreeMap<String, Inode>;

/// A creation has no `from`, and a removal no `to`. A rename is atomic.
#[derive(Clone)]
struct Change {
    inode: Inode,
    from: Option<String>,
    to: Option<String>,
}

impl Change {
    fn folder(&self) -> &str {
        split(self.from.as_ref().or(self.to.as_ref()).expect("a change has a name")).0
    }

    fn apply(&self, names: &mut Names) {
        if let Some(from) = self.from.as_ref().filter(|&from| names.get(from) == Some(&self.inode)) {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.inode)));
    }
}

#[derive(Clone, Default)]
pub struct Folder {
    names: Names,
    durable: Names,
    unsynced: Vec<Change>,
    /// The folder's own entry in its parent is durable.
    pub is_anchored: bool,
}

impl Folder {
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// Every name but those of subfolders.
    pub fn files(&self) -> impl Iterator<Item = (&String, Inode)> {
        self.names.iter().filter(|(name, _)| !name.ends_with('/')).map(|(name, &inode)| (name, inode))
    }

    /// The entries of one folder, as it lists them.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.names.keys().map(|name| split(name)).filter(|entry| entry.0 == folder);
        entries.map(|entry| entry.1.to_owned()).collect()
    }

    pub fn links(&self, inode: Inode) -> usize {
        self.names.values().filter(|&&named| named == inode).count()
    }

    pub fn change(&mut self, inode: Inode, from: Option<&str>, to: Option<&str>) {
        let change = Change { inode, from: from.map(str::to_owned), to: to.map(str::to_owned) };
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }

    /// Says nothing of the folders above or below.
    pub fn sync(&mut self, folder: &str) {
        let synced = self.unsynced.extract_if(.., |change| change.folder() == folder);
        synced.for_each(|change| change.apply(&mut self.durable));
    }

    pub fn sync_all(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
    }

    pub fn cut_power(&mut self, loss: Loss, rng: &mut Rng) {
        let mut survives = || match loss {
            Loss::Everything => false,
            Loss::Random => rng.bool(),
            Loss::Nothing | Loss::Noise => true,
        };
        self.unsynced.retain(|_| survives());
        self.sync_all();
        self.is_anchored = self.is_anchored || survives();
        if !self.is_anchored {
            self.durable.clear();
        }
        let is_reachable = |name: &str| split(name).0.is_empty() || self.durable.contains_key(split(name).0);
        self.names = self.durable.clone().into_iter().filter(|(name, _)| is_reachable(name)).collect();
        self.durable = self.names.clone();
    }
}

/// The folder that has an entry for `name`, and that entry.
fn split(name: &str) -> (&str, &str) {
    let name = name.trim_end_matches('/');
    name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
}
