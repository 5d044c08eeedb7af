//! The largest record, in a process with little address space to spare.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc;

use firmlog::objects::{Reply, Store};
use firmlog::{Archive, Batch, Mode, RestoreTo, Trim, limits};
use firmlog_tests::{Line, Site, role};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::meddling::answer;
use crate::place::{Place, everything, on_directory, quietly, segment_of};

/// A store without threads or copies, so that the limit falls on the engine's own allocations.
struct Files(String);

impl Store for Files {
    fn url(&self) -> &str {
        &self.0
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        let path = Path::new(&self.0).join(name);
        answer(if path.exists() { Ok(false) } else { fs::write(path, bytes).map(|()| true) })
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        let read = |file: File| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(max_bytes.min(file.metadata()?.len() as usize))?;
            file.take(max_bytes as u64).read_to_end(&mut bytes)?;
            io::Result::Ok(bytes)
        };
        answer(File::open(Path::new(&self.0).join(name)).ok().map(read).transpose())
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        let (sender, replies) = mpsc::channel();
        let files = fs::read_dir(&self.0).unwrap().map(Result::unwrap);
        let entries =
            files.map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().len()));
        entries.map(Some).chain([None]).for_each(|entry| sender.send(Ok(entry)).unwrap());
        replies
    }

    fn delete(&self, _: Vec<String>) -> Reply<()> {
        unreachable!("nothing is pruned")
    }
}

fn files(url: &str, _: bool) -> firmlog::Result<Box<dyn Store>> {
    Ok(Box::new(Files(url.to_owned())))
}

/// Runs `work` with more and more address space, until it succeeds. Until then it has to fail with ENOMEM.
fn with_little_memory<T>(name: &str, mut work: impl FnMut() -> firmlog::Result<T>) {
    let (_, hard) = getrlimit(Resource::RLIMIT_AS).unwrap();
    for spare_mib in (30..).step_by(70) {
        let pages: u64 =
            fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
        setrlimit(Resource::RLIMIT_AS, pages * 4096 + (spare_mib << 20), hard).unwrap();
        let result = work().map(drop);
        setrlimit(Resource::RLIMIT_AS, hard, hard).unwrap();
        match result {
            Ok(()) => return assert!(spare_mib > 30, "{name} needs no memory"),
            Err(error) => assert_eq!(error.errno(), Some(libc::ENOMEM), "{name}: {error}"),
        }
    }
}

fn use_archive(site: &Site, parent: &Line) {
    let url = Place::hear(parent).url;
    let log = site.options().mode(Mode::Maintain).connector(files).open(&site.path).unwrap();
    let archive = Archive::open(&url, files).unwrap();
    with_little_memory("fold", || log.archive());
    with_little_memory("verify", || log.verify_archive(quietly));
    with_little_memory("restore", || archive.restore(site.beside("restored").path, RestoreTo::End));
    // The repair then needs only a part of the frame that has the large record.
    log.trim(Trim::new().before(1).exact(true)).unwrap();
    fs::remove_file(segment_of(site, 1)).unwrap();
    with_little_memory("repair", || log.repair_from_archive(false, quietly));
    assert_eq!(log.scrub().unwrap().damaged, []);
    log.trim(everything()).unwrap();
    with_little_memory("read", || {
        assert_eq!(log.read_archived(Some(1))?.next_record()?.unwrap().data.len(), limits::RECORD_BYTES);
        Ok(())
    });
}

#[test]
fn a_fold_a_restore_a_repair_and_a_read_of_the_largest_record_fail_without_aborting() {
    let user = role("user", use_archive);
    on_directory(|site, place| {
        let records = [vec![1], vec![2; limits::RECORD_BYTES]];
        place.writer(site).append_batch(Batch::new(&records)).unwrap();
        let child = user.start(site);
        place.tell(&child);
        child.finish();
    });
}
