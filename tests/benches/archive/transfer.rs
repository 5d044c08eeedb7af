//! Folding and restoring many bytes.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use firmlog::objects::{Reply, Store};
use firmlog::{Log, RestoreTo};
use firmlog_tests::{fill, payload};

use crate::{Place, seconds};

const RECORD_BYTES: usize = 256;
const PIECE_BYTES: usize = 8 << 20;
const TURNS: usize = 7;
/// A plain transfer counts with whichever of these is faster.
const IN_FLIGHT: [usize; 2] = [1, 4];

pub fn fold(place: &Place, folder: &Path) {
    let (log, file) = make_sources(place, folder);
    drop(log);
    compare(place, "Fold", |turn, peak_kib| {
        let (name, log) = (format!("folded-{turn}"), place.open(&folder.join("log")));
        log.set_archive(Some(&place.url(&name))).unwrap();
        let own = with_peak(peak_kib, || _ = log.archive().unwrap());
        place.empty(&name);
        let plain = IN_FLIGHT.map(|in_flight| {
            let store = place.store("plain");
            let plain = seconds(|| upload(&*store, &file, pieces(place), in_flight));
            place.empty("plain");
            plain
        });
        (own, plain)
    });
}

pub fn restore(place: &Place, folder: &Path) {
    let ((log, file), store, target) =
        (make_sources(place, folder), place.store("plain"), folder.join("target"));
    log.set_archive(Some(&place.url("restored"))).unwrap();
    log.archive().unwrap();
    drop(log);
    upload(&*store, &file, pieces(place), 1);
    let archive = place.archive("restored");
    compare(place, "Restore", |_, peak_kib| {
        let own = with_peak(peak_kib, || _ = archive.restore(&target, RestoreTo::End).unwrap());
        fs::remove_dir_all(&target).unwrap();
        let plain = IN_FLIGHT.map(|in_flight| {
            let plain = seconds(|| download(&*store, &target, pieces(place), in_flight));
            fs::remove_file(&target).unwrap();
            plain
        });
        (own, plain)
    });
    ["restored", "plain"].into_iter().for_each(|name| place.empty(name));
}

/// `turn` returns firmlog's seconds, and those of the plain transfers.
fn compare(place: &Place, work: &str, mut turn: impl FnMut(usize, &mut u64) -> (f64, [f64; 2])) {
    let (mut peak_kib, rate) = (0, |seconds: f64| place.turn_bytes as f64 / 1e6 / seconds);
    let turns = (0..TURNS).map(|number| turn(number, &mut peak_kib));
    let rates = Vec::from_iter(turns.map(|(own, plain)| (rate(own), rate(plain[0].min(plain[1])))));
    let work = format!("{work} {} MiB", place.turn_bytes >> 20);
    place.report(&work, &rates, |rate| format!("{rate:.0} MB/s"), &format!("{} MiB", peak_kib >> 10));
}

fn pieces(place: &Place) -> usize {
    place.turn_bytes / PIECE_BYTES
}

/// A log and a file that have the same number of bytes.
fn make_sources(place: &Place, folder: &Path) -> (Log, File) {
    let (log, mut file) = (place.open(&folder.join("log")), File::create_new(folder.join("file")).unwrap());
    fill(&log, (place.turn_bytes / RECORD_BYTES / 1024) as u64, 1024, RECORD_BYTES);
    (0..pieces(place)).for_each(|piece| file.write_all(&payload(piece as u64, PIECE_BYTES)).unwrap());
    file.sync_all().unwrap();
    (log, file)
}

fn upload(store: &dyn Store, file: &File, pieces: usize, in_flight: usize) {
    let mut replies = VecDeque::<Reply<bool>>::new();
    for piece in 0..pieces {
        let mut bytes = vec![0; PIECE_BYTES];
        file.read_exact_at(&mut bytes, (piece * PIECE_BYTES) as u64).unwrap();
        if replies.len() == in_flight {
            assert!(replies.pop_front().unwrap().recv().unwrap().unwrap());
        }
        replies.push_back(store.create(&piece.to_string(), bytes));
    }
    assert!(replies.into_iter().all(|reply| reply.recv().unwrap().unwrap()));
}

fn download(store: &dyn Store, path: &Path, pieces: usize, in_flight: usize) {
    let mut file = File::create_new(path).unwrap();
    let names = (0..pieces).map(|piece| piece.to_string());
    fetch(store, names, in_flight, |bytes| file.write_all(&bytes).unwrap());
    file.sync_all().unwrap();
}

pub fn fetch(
    store: &dyn Store,
    names: impl Iterator<Item = String>,
    in_flight: usize,
    mut take: impl FnMut(Vec<u8>),
) {
    let mut requests = names.map(|name| store.get(&name, PIECE_BYTES));
    let mut replies: VecDeque<_> = requests.by_ref().take(in_flight).collect();
    while let Some(reply) = replies.pop_front() {
        let bytes = reply.recv().unwrap().unwrap().unwrap();
        replies.extend(requests.next());
        take(bytes);
    }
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
