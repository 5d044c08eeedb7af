//! `firmlog archive` takes a folder or a subcommand, so the parser takes a mistyped subcommand for the
//! folder, and then complains of what follows it.

use std::ffi::OsString;
use std::path::Path;

use clap::Subcommand;
use clap::error::ErrorKind;

/// Blames the word after `archive` if it names no file, and a subcommand in its place would take the rest.
/// Any other complaint is returned as it is.
pub fn blame_subcommand(args: &[OsString], complaint: clap::Error) -> clap::Error {
    let [_, command, word, rest @ ..] = args else { return complaint };
    if command != "archive" || !complaint.use_stderr() || Path::new(word).exists() {
        return complaint;
    }
    let parser = super::Command::augment_subcommands(clap::Command::new("firmlog archive"));
    let takes_rest = |subcommand: &clap::Command| {
        subcommand.clone().no_binary_name(true).try_get_matches_from(rest).is_ok()
    };
    if !parser.get_subcommands().any(takes_rest) {
        return complaint;
    }
    let other = parser.subcommand_required(true).no_binary_name(true).try_get_matches_from([word]).err();
    other.filter(|other| other.kind() == ErrorKind::InvalidSubcommand).unwrap_or(complaint)
}
