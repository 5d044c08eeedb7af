//! What only several processes can show: locks, kills, forks, other users, and a host's resources.

mod crashing;
mod forking;
mod permissions;
mod resources;
mod restricted;
mod sharing;
