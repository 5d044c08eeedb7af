//! The tables, in Markdown that also lines up on a terminal.

use clap::ValueEnum;

use crate::Scale;
use crate::contenders::Contender;
use crate::figures::Figure;
use crate::results::{Ratio, Results};
use crate::rows::Row;
use crate::targets::{self, Line, RESIDENT_MIB, Reference};

const BACK_ENDS: [(Contender, &str); 2] = [(Contender::Firmlog, "uring"), (Contender::FirmlogSync, "sync")];

pub fn tables(results: &Results, scale: Scale) -> String {
    format!("{}\n{}", lay_out(&totals(results, scale)), lay_out(&verdicts(results, scale)))
}

/// Each contender's figure over all of its turns.
fn totals(results: &Results, scale: Scale) -> Vec<Vec<String>> {
    let contenders = Contender::value_variants();
    let names = contenders.iter().map(|contender| contender.name());
    let mut grid = vec![["Work"].into_iter().chain(names).map(String::from).collect()];
    for &row in Row::value_variants() {
        for line in targets::lines(row, Contender::Firmlog, scale) {
            let cell = |&one| results.total(row, one, line.figure).map(|total| line.figure.show(total));
            let cells: Vec<_> = contenders.iter().map(cell).collect();
            if cells.iter().any(Option::is_some) {
                grid.push(
                    [line.title]
                        .into_iter()
                        .chain(cells.into_iter().map(Option::unwrap_or_default))
                        .collect(),
                );
            }
        }
    }
    grid
}

/// firmlog against its targets, with a line for each back end.
fn verdicts(results: &Results, scale: Scale) -> Vec<Vec<String>> {
    let header = ["Work", "Back end", "Median", "Middle half", "Totals", "Target", "Verdict"];
    let mut grid = vec![header.map(String::from).to_vec()];
    let mut add = |title: &str, back_end: &str, cells: Option<[String; 5]>| {
        grid.extend(cells.map(|cells| [title.into(), back_end.into()].into_iter().chain(cells).collect()));
    };
    for &row in Row::value_variants() {
        for (contender, back_end) in BACK_ENDS {
            for line in targets::lines(row, contender, scale) {
                add(&line.title, back_end, verdict(results, row, &line, contender));
            }
        }
    }
    for (contender, back_end) in BACK_ENDS {
        let rows = Row::value_variants().iter().filter(|&&row| row != Row::Idle);
        let peak = rows.filter_map(|&row| results.total(row, contender, Figure::Resident)).reduce(f64::max);
        add(
            "peak memory with one log",
            back_end,
            peak.map(|mib| within(Figure::Resident, mib, RESIDENT_MIB)),
        );
    }
    grid
}

/// `None` if the run left out what the target refers to.
fn verdict(results: &Results, row: Row, line: &Line, contender: Contender) -> Option<[String; 5]> {
    let ((factor, reference), figure) = (line.target?, line.figure);
    let (rival, rival_figure, words) = match reference {
        Reference::Rival(rival) => (rival, figure, rival.name().to_owned()),
        Reference::BestPeer => {
            let peer = results.best_peer(row, figure)?;
            (peer, figure, format!("best peer ({})", peer.name()))
        }
        Reference::OwnMedian(words) => (contender, Figure::P50, words.to_owned()),
        Reference::Unit => return Some(within(figure, results.total(row, contender, figure)?, factor)),
    };
    let ratio =
        Ratio::between((results.turns(row, contender), figure), (results.turns(row, rival), rival_figure))?;
    let meets = |ratio| if figure.more_is_better() { ratio >= factor } else { ratio <= factor };
    let show = |ratio: f64| format!("{ratio:.*}", if ratio < 10.0 { 2 } else { 1 });
    Some([
        show(ratio.median),
        format!("{} to {}", show(ratio.middle_half.0), show(ratio.middle_half.1)),
        show(ratio.of_totals),
        format!("{} {factor} x {words}", if figure.more_is_better() { ">=" } else { "<=" }),
        met_or_missed(meets(ratio.median) && meets(ratio.of_totals)).into(),
    ])
}

/// The cells for a figure that has a fixed limit.
fn within(figure: Figure, value: f64, limit: f64) -> [String; 5] {
    let target = format!("<= {}", figure.show(limit));
    [String::new(), String::new(), figure.show(value), target, met_or_missed(value <= limit).into()]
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
