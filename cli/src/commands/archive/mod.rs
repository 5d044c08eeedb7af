//! `firmlog archive`.

mod fold;
pub mod mistyped;
mod prune;
mod verify;

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use firmlog::{Log, Mode, Options};
use serde_json::json;

use crate::failure::Result;
use crate::{report, terminal};

/// Copy a log's records to its archive, and set, verify and prune that archive
///
/// With only a folder, it folds all that is durable now into the archive. All of this works beside a
/// running writer. S3 is configured by the AWS_* variables, which are never stored or printed.
#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Archive {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    fold: fold::Fold,
}

#[derive(Subcommand)]
enum Command {
    /// Give a log an archive, in place of any other
    ///
    /// From now on no trim passes what has been folded. This command folds nothing itself.
    Set {
        #[command(flatten)]
        target: Target,

        /// A directory, which is made if it is missing, or s3://bucket/prefix
        #[arg(value_hint = ValueHint::DirPath)]
        url: String,
    },
    /// Stop archiving, so that trims no longer wait; the archive keeps what it has
    Unset(Target),
    Verify(verify::Verify),
    Prune(prune::Prune),
}

#[derive(Args)]
struct Target {
    /// The log's folder
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Archive {
    pub fn run(self) -> Result<()> {
        match self.command {
            None => self.fold.run(),
            Some(Command::Set { target, url }) => target.change(Some(&url)),
            Some(Command::Unset(target)) => target.change(None),
            Some(Command::Verify(command)) => command.run(),
            Some(Command::Prune(command)) => command.run(),
        }
    }
}

impl Target {
    fn change(&self, url: Option<&str>) -> Result<()> {
        let options =
            Options::new().mode(Mode::Maintain).connector(firmlog_archive::connector_for(&self.dir));
        let log = options.open(&self.dir)?;
        log.set_archive(url)?;
        self.show(&log).map_err(|failure| failure.and("the change itself is stored"))?;
        Ok(log.close()?)
    }

    fn show(&self, log: &Log) -> Result<()> {
        let status = log.status()?;
        if !self.json {
            return terminal::print(terminal::table(&report::archive::rows(&status, &self.dir)));
        }
        terminal::print_json(&json!({
            "archive": report::archive::json(&status),
            "former_archive": report::archive::former_json(&status),
        }))
    }
}
