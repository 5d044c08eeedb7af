//! Where a test keeps its archive.

use std::fs;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use firmlog::objects::Store;
use firmlog::{Archive, Log, Mode, Options, Progress, Restore, RestoreReport, RestoreTo, Trim, limits};
use firmlog_tests::{Line, S3Server, Site, each_backend, fill, payload, tag_of};

pub use firmlog_tests::eventually;

#[derive(Clone)]
pub struct Place {
    pub url: String,
    pub variables: Vec<(String, String)>,
}

/// Runs `test` with each back end, on a directory.
pub fn on_directory(mut test: impl FnMut(&Site, &Place)) {
    each_backend(|site| test(site, &Place::beside(site, "archive")));
}

/// Runs `test` with each back end on a directory, and then on S3, once in a bucket with object lock.
pub fn everywhere(mut test: impl FnMut(&Site, &Place)) {
    on_directory(&mut test);
    let Some(server) = S3Server::or_skip() else { return };
    let mut buckets = ["locked", "logs"].into_iter();
    each_backend(|site| test(site, &Place::on(&server, &format!("{}/a/b", buckets.next().unwrap()))));
}

pub fn everything() -> Trim {
    Trim::new().max_records(0).exact(true)
}

pub fn quietly(_: Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

impl Place {
    pub fn beside(site: &Site, name: &str) -> Self {
        Self { url: site.beside(name).path.display().to_string(), variables: Vec::new() }
    }

    pub fn on(server: &S3Server, bucket_and_prefix: &str) -> Self {
        let variables =
            server.variables().into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self { url: format!("s3://{bucket_and_prefix}"), variables }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut place = self.clone();
        place.variables.retain(|(other, _)| other != name);
        place.variables.push((name.to_owned(), value.to_owned()));
        place
    }

    pub fn tell(&self, child: &Line) {
        let variables = self.variables.iter().map(|(name, value)| format!("\t{name}={value}"));
        child.say(self.url.clone() + &variables.collect::<String>());
    }

    pub fn hear(parent: &Line) -> Self {
        let line: String = parent.hear();
        let mut parts = line.split('\t');
        let variable =
            |part: &str| part.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        Self { url: parts.next().unwrap().to_owned(), variables: parts.filter_map(variable).collect() }
    }

    pub fn connector(&self) -> impl Fn(&str, bool) -> firmlog::Result<Box<dyn Store>> + Send + Sync + use<> {
        let variables = self.variables.clone();
        move |url, create| {
            let has_endpoint = variables.iter().any(|(name, _)| name == "AWS_ENDPOINT_URL");
            assert!(has_endpoint || !url.starts_with("s3:"), "a test talks only to its own server");
            firmlog_archive::connect_with(url, create, variables.iter().cloned())
        }
    }

    pub fn options(&self, site: &Site) -> Options {
        site.options().connector(self.connector())
    }

    #[track_caller]
    pub fn open(&self, site: &Site, mode: Mode) -> Log {
        self.options(site).mode(mode).open(&site.path).unwrap()
    }

    /// A writer with the smallest segments, and this archive set.
    #[track_caller]
    pub fn writer(&self, site: &Site) -> Log {
        let log = self.options(site).segment_bytes(limits::MIN_SEGMENT_BYTES).open(&site.path).unwrap();
        log.set_archive(Some(&self.url)).unwrap();
        log
    }

    pub fn archive(&self) -> Archive {
        Archive::open(&self.url, self.connector()).unwrap()
    }

    /// Restores into a new folder beside the site, and opens that.
    #[track_caller]
    pub fn restored(&self, site: &Site, to: RestoreTo) -> Log {
        let (log, _) = self.restored_as(site, to.into());
        assert_eq!(log.status().unwrap().damage, [""; 0]);
        log
    }

    /// Also checks that a dry run foretells the report.
    #[track_caller]
    pub fn rehearsed_and_restored(&self, site: &Site, request: Restore) -> (Log, RestoreReport) {
        let (path, names) = (site.beside("rehearsed").path, self.names());
        let mut rehearsed = self.archive().restore_as(&path, request.dry_run(true), quietly).unwrap();
        assert!(!path.exists() && self.names() == names);
        let (log, report) = self.restored_as(site, request);
        rehearsed.id = report.id;
        assert_eq!(rehearsed, report);
        (log, report)
    }

    #[track_caller]
    fn restored_as(&self, site: &Site, request: Restore) -> (Log, RestoreReport) {
        let unused =
            (0..).map(|number| site.beside(&format!("restored-{number}"))).find(|site| !site.path.exists());
        let site = unused.unwrap();
        let report = self.archive().restore_as(&site.path, request, quietly).unwrap();
        let log = self.open(&site, Mode::Append);
        assert_eq!(log.scrub().unwrap().findings.len(), usize::from(report.ids_lost));
        (log, report)
    }

    /// In a directory.
    pub fn object(&self, sequence: u64) -> PathBuf {
        Path::new(&self.url).join(format!("{sequence:020}.fold"))
    }

    pub fn count_objects(&self) -> usize {
        self.names_ending(".fold").len()
    }

    pub fn names(&self) -> Vec<String> {
        self.names_ending("")
    }

    /// In order.
    pub fn names_ending(&self, suffix: &str) -> Vec<String> {
        let store = self.connector()(&self.url, false).unwrap();
        let mut names: Vec<_> = store.list().iter().map_while(Result::unwrap).map(|(name, _)| name).collect();
        names.retain(|name| name.ends_with(suffix));
        names.sort();
        names
    }
}

pub fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

/// Flips a bit in the record that is tagged with `position`, where it lies in a segment's home blocks.
pub fn rot_record(site: &Site, position: u64, len: usize) {
    let path = segment_of(site, position);
    let (bytes, record) = (fs::read(&path).unwrap(), payload(position, len));
    let at = bytes.windows(len).rposition(|window| window == record).filter(|&at| at > 32 << 10).unwrap();
    let file = fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
    file.sync_all().unwrap();
}

pub fn segment_of(site: &Site, position: u64) -> PathBuf {
    let first = site.segment_starts().into_iter().rfind(|&first| first <= position).unwrap();
    site.path.join(format!("{first:020}.flog"))
}

/// Appends records of 1,000 bytes, each in a frame of its own.
pub fn append_each(log: &Log, records: u64) {
    (0..records).for_each(|_| fill(log, 1, 1, 1000));
}

/// Folds `objects` times, each time 10 records of 100 bytes.
pub fn fold_tens(log: &Log, objects: u64) {
    for _ in 0..objects {
        fill(log, 1, 10, 100);
        log.archive().unwrap();
    }
}

/// Asserts that the archive and the log together hold exactly `positions`, each tagged with its own.
#[track_caller]
pub fn assert_history(log: &Log, positions: Range<u64>) {
    let mut reader = log.read_archived(None).unwrap();
    for position in positions {
        let record = reader.next_record().unwrap().expect("a record");
        assert_eq!((record.position, tag_of(record.data)), (position, position));
    }
    assert!(reader.next_record().unwrap().is_none());
}
