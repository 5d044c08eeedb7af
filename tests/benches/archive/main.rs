//! Work on an archive, each kind beside the plain requests that it cannot do without. It prints the tables of
//! docs/performance.md. Arguments choose among the kinds of work and the places, as in `fold directory`.

mod small;
mod tail;
mod transfer;

use std::path::Path;
use std::time::Instant;

use firmlog::objects::Store;
use firmlog::{Archive, Log, Options};
use firmlog_tests::{S3Server, scratch};

type Work = fn(&Place, &Path);

const WORK: [(&str, Work); 4] = [
    ("fold", transfer::fold),
    ("restore", transfer::restore),
    ("tiny", small::restore),
    ("wait", small::wait),
];

struct Place {
    name: &'static str,
    root: String,
    variables: Vec<(&'static str, String)>,
    /// How much one turn of a transfer moves.
    turn_bytes: usize,
}

impl Place {
    fn connector(&self) -> impl Fn(&str, bool) -> firmlog::Result<Box<dyn Store>> + Send + Sync + use<> {
        let variables = self.variables.clone();
        move |url, create| firmlog_archive::connect_with(url, create, variables.clone())
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    fn store(&self, name: &str) -> Box<dyn Store> {
        self.connector()(&self.url(name), true).unwrap()
    }

    fn archive(&self, name: &str) -> Archive {
        Archive::open(&self.url(name), self.connector()).unwrap()
    }

    fn open(&self, path: &Path) -> Log {
        Options::new().connector(self.connector()).open(path).unwrap()
    }

    fn empty(&self, name: &str) {
        let store = self.store(name);
        let names = store.list().iter().map_while(Result::unwrap).map(|(name, _)| name).collect();
        store.delete(names).recv().unwrap().unwrap();
    }

    /// Prints a row from pairs of figures, firmlog's first, that were measured one right after the other.
    fn report(&self, work: &str, turns: &[(f64, f64)], show: impl Fn(f64) -> String, memory: &str) {
        let [own, plain] = [|turn: &(f64, f64)| turn.0, |turn: &(f64, f64)| turn.1]
            .map(|side| show(spread(turns.iter().map(side))[1]));
        let [low, ratio, high] = spread(turns.iter().map(|(own, plain)| own / plain));
        println!(
            "| {work} | {} | {own} | {plain} | {ratio:.2} ({low:.2} to {high:.2}) | {memory} |",
            self.name
        );
    }
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let is_named = |name: &str| arguments.iter().any(|argument| argument == name);
    let is_any_work = !is_named("tail") && !WORK.iter().any(|(name, _)| is_named(name));
    let measure = |place: Place| {
        for (_, work) in WORK.iter().filter(|(name, _)| is_any_work || is_named(name)) {
            work(&place, scratch().path());
        }
    };
    println!("| Work | Archive | firmlog | Plain | Ratio | Peak memory |\n|---|---|--:|--:|--:|--:|");
    if let Some(server) = (is_named("S3") || !is_named("directory")).then(S3Server::or_skip).flatten() {
        let variables = server.variables();
        measure(Place { name: "S3", root: "s3://logs".into(), variables, turn_bytes: 256 << 20 });
    }
    if is_named("directory") || !is_named("S3") {
        let folder = scratch();
        let root = folder.path().display().to_string();
        measure(Place { name: "directory", root, variables: Vec::new(), turn_bytes: 512 << 20 });
    }
    if is_any_work || is_named("tail") {
        tail::count_requests();
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The lowest value, the median and the highest.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    [0, values.len() / 2, values.len() - 1].map(|index| values[index])
}
