//! The chart: a panel of bars for each row in which the peers take part.

use clap::ValueEnum;

use crate::Scale;
use crate::contenders::Contender;
use crate::results::Results;
use crate::rows::Row;
use crate::targets;

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 330;
const PANEL_HEIGHT: usize = 166;
const NAME_WIDTH: usize = 100;
const LONGEST_BAR: f64 = 145.0;
const BAR_PITCH: usize = 18;

pub fn chart(results: &Results, scale: Scale) -> String {
    let panels: Vec<_> = Row::value_variants().iter().filter_map(|&row| panel(results, row, scale)).collect();
    let (width, height) = (COLUMNS * PANEL_WIDTH + 10, panels.len().div_ceil(COLUMNS) * PANEL_HEIGHT + 10);
    let place = |(number, panel): (usize, &String)| {
        let (x, y) = (number % COLUMNS * PANEL_WIDTH + 10, number / COLUMNS * PANEL_HEIGHT + 10);
        format!("<g transform='translate({x} {y})'>\n{panel}</g>\n")
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <title>firmlog beside its peers and the bare drive</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        panels.iter().enumerate().map(place).collect::<String>()
    )
}

fn panel(results: &Results, row: Row, scale: Scale) -> Option<String> {
    let line = targets::lines(row, Contender::Firmlog, scale).remove(0);
    results.best_peer(row, line.figure)?;
    let bars: Vec<_> = Contender::value_variants()
        .iter()
        .filter_map(|&contender| Some((contender, results.total(row, contender, line.figure)?)))
        .collect();
    let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
    let better = if line.figure.more_is_better() { "longer" } else { "shorter" };
    let mut svg = format!(
        "<text y='14' font-size='13' font-weight='bold'>{}</text>\n\
         <text y='29' font-size='11' fill='#59636e'>{better} is better</text>\n",
        line.title
    );
    for (number, &(contender, value)) in bars.iter().enumerate() {
        let (top, length) = (38 + number * BAR_PITCH, (value / longest * LONGEST_BAR).max(1.0));
        svg += &format!(
            "<text x='{}' y='{baseline}' text-anchor='end'>{}</text>\
             <rect x='{NAME_WIDTH}' y='{top}' width='{length:.1}' height='14' fill='{}'/>\
             <text x='{:.1}' y='{baseline}'>{}</text>\n",
            NAME_WIDTH - 6,
            contender.name(),
            colour(contender),
            NAME_WIDTH as f64 + length + 5.0,
            line.figure.show(value),
            baseline = top + 11,
        );
    }
    Some(svg)
}

fn colour(contender: Contender) -> &'static str {
    match contender {
        Contender::Firmlog => "#0b5cad",
        Contender::FirmlogSync => "#5fa3e8",
        Contender::Drive => "#d9962b",
        _ => "#a8b0b9",
    }
}
