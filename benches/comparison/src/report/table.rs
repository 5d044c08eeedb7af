//! The table, in Markdown that also lines up on a terminal.

use clap::ValueEnum;

use crate::Scale;
use crate::contenders::Contender;
use crate::figures::{Figure, Results};
use crate::rows::{Line, RESIDENT_MIB, Reference, Row};

const BACK_ENDS: [Contender; 2] = [Contender::Firmlog, Contender::FirmlogSync];

pub fn table(results: &Results, scale: Scale) -> String {
    let contenders = Contender::value_variants();
    let memory = format!("Peak MiB (<= {RESIDENT_MIB})");
    let names = contenders.iter().map(|contender| contender.name());
    let header = ["Work"].into_iter().chain(names).chain(["Target", "uring", "sync", &memory]);
    let mut grid = vec![header.map(String::from).collect::<Vec<_>>()];
    for &row in Row::value_variants() {
        for (number, line) in row.lines(scale).into_iter().enumerate() {
            let medians: Vec<_> =
                contenders.iter().map(|&one| results.median(row, one, line.figure)).collect();
            if medians.iter().all(Option::is_none) {
                continue;
            }
            let mut cells = vec![line.title.clone()];
            cells
                .extend(medians.iter().map(|median| median.map_or(String::new(), |it| line.figure.show(it))));
            cells.push(target(&line).unwrap_or_default());
            cells.extend(BACK_ENDS.map(|one| verdict(results, row, &line, one).unwrap_or_default()));
            let shows_memory = number == 0 && line.figure != Figure::Resident;
            cells.push(peak_memory(results, row).filter(|_| shows_memory).unwrap_or_default());
            grid.push(cells);
        }
    }
    lay_out(&grid)
}

fn target(line: &Line) -> Option<String> {
    let (factor, reference) = line.target?;
    let sign = if line.figure.more_is_better() { ">=" } else { "<=" };
    let words = match reference {
        Reference::Drive => "drive",
        Reference::BestPeer => "best peer",
        Reference::BestPeerIn(_, words) | Reference::Own(_, words) => words,
        Reference::Unit => return Some(format!("{sign} {}", line.figure.show(factor))),
    };
    Some(format!("{sign} {factor} x {words}"))
}

/// `None` if the run left out what the target refers to.
fn verdict(results: &Results, row: Row, line: &Line, contender: Contender) -> Option<String> {
    let (factor, reference) = line.target?;
    let base = match reference {
        Reference::Drive => results.median(row, Contender::Drive, line.figure)?,
        Reference::BestPeer => results.best_peer(row, line.figure)?,
        Reference::BestPeerIn(other, _) => results.best_peer(other, line.figure)?,
        Reference::Own(other, _) => results.median(row, contender, other)?,
        Reference::Unit => 1.0,
    };
    let ratio = results.median(row, contender, line.figure)? / base;
    let word = met_or_missed(if line.figure.more_is_better() { ratio >= factor } else { ratio <= factor });
    Some(if matches!(reference, Reference::Unit) { word.into() } else { format!("{ratio:.2} {word}") })
}

/// The highest of any round on either back end.
fn peak_memory(results: &Results, row: Row) -> Option<String> {
    let peaks = BACK_ENDS.iter().flat_map(|&one| results.all(row, one, Figure::Resident));
    peaks.reduce(f64::max).map(|mib| format!("{mib:.0} {}", met_or_missed(mib <= RESIDENT_MIB)))
}

fn met_or_missed(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// Leaves out the columns that have nothing under their heading.
fn lay_out(grid: &[Vec<String>]) -> String {
    let used = (0..grid[0].len()).filter(|&column| grid[1..].iter().any(|cells| !cells[column].is_empty()));
    let columns: Vec<_> = used
        .map(|column| (column, grid.iter().map(|cells| cells[column].len()).fold(0, usize::max)))
        .collect();
    let join = |cell: &dyn Fn(usize, usize) -> String| {
        columns.iter().map(|&(column, width)| format!("| {} ", cell(column, width))).collect::<String>()
            + "|\n"
    };
    let line = |cells: &Vec<String>| {
        join(&|column, width| match column {
            0 => format!("{:<width$}", cells[column]),
            _ => format!("{:>width$}", cells[column]),
        })
    };
    let rule = join(&|column, width| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    line(&grid[0]) + &rule + &grid[1..].iter().map(line).collect::<String>()
}
