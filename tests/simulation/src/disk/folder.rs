//! The folder's names, and which changes to them a power cut may forget.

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

    pub fn links(&self, inode: Inode) -> usize {
        self.names.values().filter(|&&named| named == inode).count()
    }

    pub fn change(&mut self, inode: Inode, from: Option<&str>, to: Option<&str>) {
        let change = Change { inode, from: from.map(str::to_owned), to: to.map(str::to_owned) };
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
    }

    pub fn cut_power(&mut self, loss: Loss, rng: &mut Rng) {
        let mut survives = || match loss {
            Loss::Everything => false,
            Loss::Random => rng.bool(),
            Loss::Nothing | Loss::Noise => true,
        };
        self.unsynced.retain(|_| survives());
        self.sync();
        self.is_anchored = self.is_anchored || survives();
        if !self.is_anchored {
            self.durable.clear();
        }
        self.names = self.durable.clone();
    }
}
