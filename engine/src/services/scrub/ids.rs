//! Checking the index of ids.

use crate::core::ids::{list, table};
use crate::core::read::views::Views;
use crate::format::names;
use crate::io::wait::check_interrupt;
use crate::{Error, Result};

/// What is wrong with the index, and the salts of the files that the writer should make anew.
pub fn inspect(views: &Views) -> Result<(Vec<Error>, Vec<u64>)> {
    let (folder, view) = (&*views.folder, views.view()?);
    let Some(ids) = &view.root().ids else { return Ok(Default::default()) };
    let mut damaged = Vec::new();
    if !list::read(folder, &ids.list, 0, drop)? {
        damaged.push((ids.list.salt, names::ID_LIST.to_owned()));
    }
    for info in &ids.tables {
        if !table::is_intact(&*folder.disk, info, &|| folder.check_open().and_then(|()| check_interrupt()))? {
            damaged.push((info.salt, names::id_table(info.salt)));
        }
    }
    // A live writer may have emptied the list or merged a table meanwhile.
    let view = views.view()?;
    let is_in_use = |salt| {
        view.root()
            .ids
            .iter()
            .any(|ids| ids.list.salt == salt || ids.tables.iter().any(|table| table.salt == salt))
    };
    damaged.retain(|(salt, _)| is_in_use(*salt));
    let findings =
        damaged.iter().map(|(_, name)| view.damaged_ids(name)).chain(view.check_no_id_is_missing().err());
    Ok((findings.collect(), damaged.iter().map(|(salt, _)| *salt).collect()))
}
