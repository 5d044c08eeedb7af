//! The file system: names, contents and free space. Cloning it copies no blocks.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::content::Content;
use super::folder::{Folder, Inode};
use super::{BLOCK_BYTES, Loss, errno};

#[derive(Clone, Default)]
pub struct Drive {
    pub folder: Folder,
    /// `None` is plenty.
    pub free_blocks: Option<usize>,
    contents: BTreeMap<Inode, Arc<Content>>,
    next_inode: Inode,
}

impl Drive {
    pub fn find(&self, name: &str) -> io::Result<Inode> {
        self.folder.names().get(name).copied().ok_or_else(|| errno(libc::ENOENT))
    }

    pub fn content(&self, inode: Inode) -> &Content {
        &self.contents[&inode]
    }

    pub fn content_mut(&mut self, inode: Inode) -> &mut Content {
        Arc::make_mut(self.contents.get_mut(&inode).expect("an open file has content"))
    }

    pub fn create(&mut self, name: &str) -> Inode {
        self.next_inode += 1;
        self.contents.insert(self.next_inode, Arc::default());
        self.folder.change(self.next_inode, None, Some(name));
        self.next_inode
    }

    /// Renames `from`, or removes it if there is no `to`.
    pub fn relink(&mut self, from: &str, to: Option<&str>) -> io::Result<()> {
        let inode = self.find(from)?;
        let displaced = to.map_or(Some(inode), |to| self.find(to).ok());
        self.folder.change(inode, Some(from), to);
        if let Some(gone) = displaced.filter(|&inode| self.folder.links(inode) == 0) {
            self.give_back(self.content(gone).block_count());
        }
        Ok(())
    }

    /// Like ext4, a failed attempt keeps all the space that there was.
    pub fn grow(&mut self, inode: Inode, len: usize) -> io::Result<()> {
        let content = self.content(inode);
        if len <= content.len() {
            return Ok(());
        }
        let had = content.block_count();
        let wanted = len.div_ceil(BLOCK_BYTES) - had;
        let got = self.free_blocks.map_or(wanted, |free| free.min(wanted));
        self.free_blocks = self.free_blocks.map(|free| free - got);
        self.content_mut(inode).set_len(len.min((had + got) * BLOCK_BYTES));
        if got < wanted { Err(errno(libc::ENOSPC)) } else { Ok(()) }
    }

    pub fn truncate(&mut self, inode: Inode, len: usize) -> io::Result<()> {
        self.give_back(self.content(inode).block_count().saturating_sub(len.div_ceil(BLOCK_BYTES)));
        self.grow(inode, len)?;
        self.content_mut(inode).set_len(len);
        Ok(())
    }

    pub fn cut_power(&mut self, loss: Loss, rng: &mut Rng) {
        self.folder.cut_power(loss, rng);
        self.contents.retain(|&inode, _| self.folder.links(inode) > 0);
        for content in self.contents.values_mut().filter(|content| !content.is_settled()) {
            Arc::make_mut(content).cut_power(loss, rng);
        }
    }

    fn give_back(&mut self, blocks: usize) {
        self.free_blocks = self.free_blocks.map(|free| free + blocks);
    }
}
