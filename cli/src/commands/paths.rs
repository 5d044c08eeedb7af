//! The one check that every folder and file on the command line passes.

use std::path::PathBuf;

use clap::ArgMatches;
use clap::error::ErrorKind;

use crate::archiving;

/// The arguments that take a folder or an archive's address.
const FOLDER_OR_ADDRESS: [&str; 2] = ["place", "places"];

/// Swapped arguments must not make a folder called `s3:`, or print an address that has a password in it.
pub fn refuse_urls(matches: &ArgMatches) -> Result<(), clap::Error> {
    for id in matches.ids().filter(|id| !FOLDER_OR_ADDRESS.contains(&id.as_str())) {
        let mut paths = matches.try_get_many::<PathBuf>(id.as_str()).into_iter().flatten().flatten();
        if paths.any(|path| archiving::is_address(path)) {
            let complaint = format!(
                "{} must be a path on this machine, not an archive's address or another URL; \
                 see --help for the order of the arguments\n",
                id.as_str().replace("dirs", "dir").to_uppercase()
            );
            return Err(clap::Error::raw(ErrorKind::ValueValidation, complaint));
        }
    }
    matches.subcommand().map_or(Ok(()), |(_, matches)| refuse_urls(matches))
}
