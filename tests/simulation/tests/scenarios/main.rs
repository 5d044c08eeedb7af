//! Situations that have broken other logs, each built on purpose.

mod archive;
mod backup;
mod bookmarks;
mod carrying;
mod compression;
mod disk_model;
mod groups;
mod ids;
mod large_log;
mod recovery;
mod stale_bytes;
mod support;
mod sync_errors;
mod torn_first_commit;
mod torn_writes;
mod trim;
mod unreadable;
mod upgrade;
