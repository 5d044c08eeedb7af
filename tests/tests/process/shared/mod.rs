//! Many processes append to one log.

mod heirs;
mod kills;
mod lifecycle;
mod neighbours;
mod pauses;
mod resources;

use firmlog::Mode;
use firmlog_tests::Site;

fn host_pid(site: &Site) -> Option<u32> {
    site.open(Mode::Read).status().unwrap().writer_pid
}
