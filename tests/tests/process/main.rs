//! What only several processes can show: locks, kills, forks, other users, and a host's resources.

mod crashing;
mod forking;
mod good_guest;
mod permissions;
mod replaced_files;
mod resources;
mod restricted;
mod sharing;
mod surroundings;
