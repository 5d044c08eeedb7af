//! Folding, restoring and waiting for the archive, each beside the plain requests that it cannot do
//! without. It prints the table of docs/archive.md.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use firmlog::objects::Store;
use firmlog::{Archive, Log, Options, RestoreTo};
use firmlog_tests::{S3Server, fill, payload, scratch};

const BYTES: usize = 1 << 30;
const RECORD_BYTES: usize = 256;
const PIECE_BYTES: usize = 8 << 20;
const PIECES: usize = BYTES / PIECE_BYTES;
const ROUNDS: usize = 3;
const WAITS: usize = 1000;
/// A plain transfer counts with whichever of these is faster.
const IN_FLIGHT: [usize; 2] = [1, 4];

#[derive(Clone)]
struct Place {
    root: String,
    variables: Vec<(&'static str, String)>,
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

    fn open(&self, path: &Path) -> Log {
        Options::new().connector(self.connector()).open(path).unwrap()
    }
}

fn main() {
    let (folder, server) = (scratch(), S3Server::or_skip());
    let directory = Place { root: folder.path().display().to_string(), variables: Vec::new() };
    let s3 = server
        .as_ref()
        .map(|server| ("S3", Place { root: "s3://logs".into(), variables: server.variables() }));
    println!("| Work | Archive | firmlog | Plain | Ratio | Peak memory |\n|---|---|--:|--:|--:|--:|");
    for (name, place) in s3.into_iter().chain([("directory", directory)]) {
        transfer(name, &place, scratch().path());
        wait(name, &place, scratch().path());
    }
}

fn transfer(name: &str, place: &Place, folder: &Path) {
    let (log_path, file_path, restored) = (folder.join("log"), folder.join("file"), folder.join("restored"));
    fill(&place.open(&log_path), (BYTES / RECORD_BYTES / 1024) as u64, 1024, RECORD_BYTES);
    let mut file = File::create_new(&file_path).unwrap();
    (0..PIECES).for_each(|piece| file.write_all(&payload(piece as u64, PIECE_BYTES)).unwrap());
    file.sync_all().unwrap();

    let (mut times, mut peaks) = ([(); 4].map(|()| Vec::new()), [0; 2]);
    for round in 0..ROUNDS {
        let own = format!("own-{round}");
        let log = place.open(&log_path);
        log.set_archive(Some(&place.url(&own))).unwrap();
        times[0].push(with_peak(&mut peaks[0], || _ = log.archive().unwrap()));
        drop(log);
        let archive = Archive::open(&place.url(&own), place.connector()).unwrap();
        times[2].push(with_peak(&mut peaks[1], || _ = archive.restore(&restored, RestoreTo::End).unwrap()));
        fs::remove_dir_all(&restored).unwrap();
        empty(&*place.store(&own));

        let plain = IN_FLIGHT.map(|in_flight| {
            let store = place.store("plain");
            let up = seconds(|| upload(&*store, &file, in_flight));
            let down = seconds(|| download(&*store, &restored, in_flight));
            fs::remove_file(&restored).unwrap();
            empty(&*store);
            (up, down)
        });
        times[1].push(plain[0].0.min(plain[1].0));
        times[3].push(plain[0].1.min(plain[1].1));
    }
    let [fold, up, restore, down] = times.map(|times| BYTES as f64 / 1e6 / median(times));
    for (work, own, plain, peak) in [("Fold", fold, up, peaks[0]), ("Restore", restore, down, peaks[1])] {
        println!(
            "| {work} 1 GiB | {name} | {own:.0} MB/s | {plain:.0} MB/s | {:.2} | {} MiB |",
            own / plain,
            peak >> 10
        );
    }
}

fn upload(store: &dyn Store, file: &File, in_flight: usize) {
    let mut replies = VecDeque::<firmlog::objects::Reply<bool>>::new();
    for piece in 0..PIECES {
        let mut bytes = vec![0; PIECE_BYTES];
        file.read_exact_at(&mut bytes, (piece * PIECE_BYTES) as u64).unwrap();
        if replies.len() == in_flight {
            assert!(replies.pop_front().unwrap().recv().unwrap().unwrap());
        }
        replies.push_back(store.create(&piece.to_string(), bytes));
    }
    assert!(replies.into_iter().all(|reply| reply.recv().unwrap().unwrap()));
}

fn download(store: &dyn Store, path: &Path, in_flight: usize) {
    let mut requests = (0..PIECES).map(|piece| store.get(&piece.to_string(), PIECE_BYTES));
    let mut replies: VecDeque<_> = requests.by_ref().take(in_flight).collect();
    let mut file = File::create_new(path).unwrap();
    while let Some(reply) = replies.pop_front() {
        let bytes = reply.recv().unwrap().unwrap().unwrap();
        replies.extend(requests.next());
        file.write_all(&bytes).unwrap();
    }
    file.sync_all().unwrap();
}

fn empty(store: &dyn Store) {
    let names = store.list().iter().map_while(Result::unwrap).map(|(name, _)| name).collect();
    store.delete(names).recv().unwrap().unwrap();
}

fn wait(name: &str, place: &Place, folder: &Path) {
    let [archived, local] = ["archived", "local"].map(|name| place.open(&folder.join(name)));
    archived.set_archive(Some(&place.url("waited"))).unwrap();
    let (store, record) = (place.store("small"), payload(0, RECORD_BYTES));
    let (own, plain): (Vec<_>, Vec<_>) = (0..WAITS)
        .map(|number| {
            let own = seconds(|| archived.wait_archived(archived.append(&record).unwrap(), None).unwrap());
            let plain = seconds(|| {
                local.append(&record).unwrap();
                assert!(store.create(&number.to_string(), record.clone()).recv().unwrap().unwrap());
            });
            (own, plain)
        })
        .unzip();
    let [own, plain] = [own, plain].map(|times| 1e3 * median(times));
    println!(
        "| `append` and `wait_archived` | {name} | {own:.2} ms | {plain:.2} ms | {:.2} | |",
        own / plain
    );
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Times `work`, and raises `peak_kib` to the most that the process had resident meanwhile.
fn with_peak(peak_kib: &mut u64, work: impl FnOnce()) -> f64 {
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let seconds = seconds(work);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    *peak_kib = peak.unwrap_or(u64::MAX).max(*peak_kib);
    seconds
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
