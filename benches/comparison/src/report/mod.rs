//! The results as people read them.

mod chart;
mod table;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

pub use self::chart::chart;
pub use self::table::tables;
use crate::Cli;

const BEGIN: &str = "<!-- results: begin -->\n";
const END: &str = "<!-- results: end -->";
const CHART: &str = "![The table's comparisons with the peers, as bars](performance.svg)";

/// The hardware and the run's parameters, in a line.
pub fn setting(cli: &Cli) -> Result<String> {
    let field = |path, name: &str| {
        let text = fs::read_to_string(path).ok()?;
        let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
        Some(value.trim().to_owned())
    };
    let processor = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let memory_kib: Option<f64> =
        field("/proc/meminfo", "MemTotal").and_then(|total| total.strip_suffix(" kB")?.parse().ok());
    Ok(format!(
        "{processor}, {} cores, {:.0} GiB, Linux {}, {}. {} turns of {} ms.",
        std::thread::available_parallelism()?,
        memory_kib.context("the kernel reports no MemTotal")? / f64::from(1 << 20),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        storage(&cli.dir).unwrap_or("an unknown file system".into()),
        cli.scale.slices,
        cli.scale.slice_ms,
    ))
}

fn storage(dir: &Path) -> Option<String> {
    let mount = Command::new("findmnt").args(["-no", "FSTYPE,SOURCE", "-T"]).arg(dir).output().ok()?.stdout;
    let (kind, source) = str::from_utf8(&mount).ok()?.lines().last()?.split_once(' ')?;
    let device = source.trim().rsplit('/').next()?;
    let journal = match fs::read_to_string(format!("/sys/fs/ext4/{device}/journal_task")) {
        Ok(task) if task.trim() == "<none>" => " without a journal",
        Ok(_) => " with a journal",
        Err(_) => "",
    };
    let queue = |name: &str| {
        let read = |queue| fs::read_to_string(format!("/sys/class/block/{device}/{queue}/{name}")).ok();
        read("queue").or_else(|| read("../queue"))
    };
    let cache = queue("write_cache").zip(queue("fua")).map(|(cache, fua)| {
        format!(" ({} cache, {})", cache.trim(), if fua.trim() == "1" { "FUA" } else { "no FUA" })
    });
    Some(format!("{kind}{journal} on {device}{}", cache.unwrap_or_default()))
}

/// The page of the manual that holds the results between two markers.
pub struct Page(PathBuf);

impl Page {
    /// Fails now rather than after minutes of measuring.
    pub fn find(docs: &Path) -> Result<Self> {
        let page = Self(docs.join("performance.md"));
        page.with_results("").map(|_| page)
    }

    pub fn rewrite(&self, setting: &str, tables: &str, chart: &str) -> Result<()> {
        fs::write(&self.0, self.with_results(&format!("\n{setting}\n\n{tables}\n{CHART}\n\n"))?)?;
        Ok(fs::write(self.0.with_extension("svg"), chart)?)
    }

    fn with_results(&self, results: &str) -> Result<String> {
        let text = fs::read_to_string(&self.0).with_context(|| format!("cannot read {:?}", self.0))?;
        let parts = text.split_once(BEGIN).and_then(|(head, rest)| Some((head, rest.split_once(END)?.1)));
        let (head, tail) = parts.with_context(|| format!("{:?} lacks {BEGIN:?} or {END:?}", self.0))?;
        Ok([head, BEGIN, results, END, tail].concat())
    }
}
