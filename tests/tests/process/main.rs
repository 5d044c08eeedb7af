//! What only several processes can show: locks, kills, forks, other users, and a host's resources.

mod backups;
mod changing_logs;
mod crashing;
mod dozing;
mod forking;
mod good_guest;
mod large_logs;
mod permissions;
mod read_only_users;
mod replaced_files;
mod resources;
mod restricted;
mod shared;
mod sharing;
mod stopped_sides;
mod surroundings;
mod sync_counts;
mod wakers_without_threads;
mod watched_disk;
