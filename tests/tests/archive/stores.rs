//! The stores on their own: beside each other, among foreign files, and in an unkind host.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use firmlog::Io;
use firmlog::objects::{Reply, Store};
use firmlog_tests::{S3Server, Site, role, scratch, skip};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, Uid, close, geteuid, setgid, setgroups, setuid};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;

use crate::mock::{self, s3_error};
use crate::place::{Place, eventually, everywhere};

const SERVICE: u32 = 65534;
#[cfg(target_arch = "x86_64")]
const CHOWN_CALLS: &[i64] = &[libc::SYS_chown, libc::SYS_lchown, libc::SYS_fchown, libc::SYS_fchownat];
#[cfg(not(target_arch = "x86_64"))]
const CHOWN_CALLS: &[i64] = &[libc::SYS_fchown, libc::SYS_fchownat];

pub fn connect(place: &Place) -> Box<dyn Store> {
    place.connector()(&place.url, true).unwrap()
}

pub fn wait<T>(reply: Reply<T>) -> io::Result<T> {
    reply.recv().unwrap()
}

pub fn names(store: &dyn Store) -> Vec<String> {
    let mut names: Vec<_> = store.list().iter().map_while(Result::unwrap).map(|(name, _)| name).collect();
    names.sort();
    names
}

/// A scratch folder, and a site whose path is `name` inside it.
fn site(name: &str) -> (TempDir, Site) {
    let folder = scratch();
    let site = Site { path: folder.path().join(name), io: Io::Sync };
    (folder, site)
}

fn directory(path: &Path) -> Box<dyn Store> {
    firmlog_archive::connect(path.to_str().unwrap(), true).unwrap()
}

fn is_root() -> bool {
    geteuid().is_root() || {
        skip("becoming another user needs root");
        false
    }
}

fn become_service() {
    setgroups(&[]).unwrap();
    setgid(Gid::from_raw(SERVICE)).unwrap();
    setuid(Uid::from_raw(SERVICE)).unwrap();
}

fn filter_calls(calls: &[i64], action: SeccompAction) {
    let rules: BTreeMap<_, _> = calls.iter().map(|&call| (call, Vec::new())).collect();
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, arch).unwrap();
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn of_several_uploads_of_one_name_to_a_directory_one_wins_and_none_fails() {
    let folder = scratch();
    for round in 0..100 {
        let (name, stores) = (format!("{round}.fold"), [0, 1, 2].map(|_| directory(folder.path())));
        let replies =
            [0, 1, 2].map(|index| stores[index].create(&name, vec![index as u8; 1 << (8 + 4 * index)]));
        let won = replies.map(|reply| wait(reply).unwrap());
        let [winner] = (0..3).filter(|&index| won[index]).collect::<Vec<_>>()[..] else { panic!("{won:?}") };
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), vec![winner as u8; 1 << (8 + 4 * winner)]);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 100);
}

#[test]
fn the_staged_file_of_a_killed_upload_goes_once_its_name_is_taken() {
    let folder = scratch();
    let files = ["1.fold#1", "1.fold#83112", "2.fold#7", "1.fold#notes"].map(|name| folder.path().join(name));
    files.iter().for_each(|file| fs::write(file, "half").unwrap());
    let store = directory(folder.path());
    assert!(wait(store.create("1.fold", vec![1])).unwrap());
    assert_eq!(files.map(|file| file.exists()), [false, false, true, true]);
    assert_eq!(names(&*store), ["1.fold", "1.fold#notes"]);
}

#[test]
fn a_user_lists_a_directory_that_holds_lost_and_found() {
    let user = role("user", |site, _| {
        become_service();
        let store = directory(&site.path);
        assert!(wait(store.create("name", vec![1])).unwrap());
        assert_eq!(names(&*store), ["name"]);
    });
    if !is_root() {
        return;
    }
    let (_folder, site) = site("drive");
    fs::create_dir_all(site.path.join("lost+found")).unwrap();
    fs::set_permissions(site.path.join("lost+found"), fs::Permissions::from_mode(0o700)).unwrap();
    chown(&site.path, Some(SERVICE), Some(SERVICE)).unwrap();
    user.start(&site).finish();
}

#[test]
fn a_listing_leaves_out_an_archive_that_is_nested_below() {
    let (_folder, site) = site("log");
    let server = S3Server::or_skip();
    let buckets = server.iter().flat_map(|server| ["logs/a b", "locked"].map(|url| Place::on(server, url)));
    for place in buckets.chain([Place::beside(&site, "archive")]) {
        let nested = Place { url: format!("{}/nested", place.url), ..place.clone() };
        let (outer, inner) = (connect(&place), connect(&nested));
        assert!(
            wait(outer.create("outer", vec![1])).unwrap() && wait(inner.create("inner", vec![])).unwrap()
        );
        assert_eq!([names(&*outer), names(&*inner)], [["outer"], ["inner"]]);
        assert_eq!(wait(inner.get("inner", 10)).unwrap(), Some(vec![]));
    }
}

#[test]
fn a_service_can_use_what_root_created_in_its_folder_whatever_the_umask() {
    let root = role("root", |site, _| {
        umask(Mode::from_bits_truncate(0o277));
        assert!(wait(directory(&site.path).create("by-root", vec![1])).unwrap());
    });
    let service = role("service", |site, _| {
        become_service();
        let store = directory(&site.path);
        assert_eq!(wait(store.get("by-root", 10)).unwrap(), Some(vec![1]));
        assert!(wait(store.create("by-service", vec![2])).unwrap());
        wait(store.delete(vec!["by-root".into()])).unwrap();
        assert_eq!(names(&*store), ["by-service"]);
    });
    if !is_root() {
        return;
    }
    // The folder is the service's as its owner, and then through its group.
    for (owner, mode) in [(SERVICE, 0o755), (0, 0o770)] {
        let (folder, site) = site("backups/of/log");
        chown(folder.path(), Some(owner), Some(SERVICE)).unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(mode)).unwrap();
        root.start(&site).finish();
        service.start(&site).finish();
        assert_eq!(site.path.metadata().unwrap().mode() & 0o007, 0, "root's umask keeps all others out");
    }
}

#[test]
fn a_directory_works_under_a_filter_that_kills_on_chown() {
    let host = role("host", |site, parent| {
        if parent.hear() {
            become_service();
        }
        filter_calls(CHOWN_CALLS, SeccompAction::KillProcess);
        assert!(wait(directory(&site.path).create("name", vec![1])).unwrap());
    });
    for as_service in [false, true] {
        if as_service && !is_root() {
            return;
        }
        let (folder, site) = site("new/archive");
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let child = host.start(&site);
        child.say(as_service);
        child.finish();
    }
}

#[test]
fn a_directory_without_hard_links_is_refused_by_name_and_left_empty() {
    let host = role("host", |site, parent| {
        // That is what Linux answers on FAT and exFAT.
        filter_calls(&[libc::SYS_linkat], SeccompAction::Errno(libc::EPERM as u32));
        parent.say(wait(directory(&site.path).create("name", vec![1])).unwrap_err());
    });
    let (_folder, site) = site("archive");
    let failure: String = host.start(&site).hear();
    assert!(failure.contains("hard links") && failure.contains("s3://"), "{failure}");
    assert_eq!(fs::read_dir(&site.path).unwrap().count(), 0);
}

#[test]
fn without_memory_a_download_fails_and_an_upload_needs_none() {
    const OBJECT_BYTES: usize = 48 << 20;
    let host = role("host", |_, parent| {
        let store = connect(&Place::hear(parent));
        // The store's threads get their own memory first.
        assert!(wait(store.create("small", vec![1])).unwrap());
        let object = vec![7; OBJECT_BYTES];
        let pages: u64 =
            fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
        let limit = pages * 4096 + (16 << 20);
        setrlimit(Resource::RLIMIT_AS, limit, limit).unwrap();
        assert!(wait(store.create("large", object)).unwrap());
        parent.say(wait(store.get("huge", 512 << 20)).unwrap_err());
    });
    let (_folder, site) = site("archive");
    fs::create_dir(&site.path).unwrap();
    fs::File::create(site.path.join("huge")).unwrap().set_len(400 << 20).unwrap();
    let bucket = mock::bucket(|request| match request.starts_with("PUT") {
        true => mock::answer(200, "etag: \"1\"\r\n", ""),
        false => format!(
            "HTTP/1.1 206 -\r\netag: \"1\"\r\nlast-modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
             content-range: bytes 0-419430399/419430400\r\ncontent-length: 419430400\r\n\r\n{}",
            "x".repeat(1 << 20)
        ),
    });
    for place in [Place::beside(&site, "archive"), bucket] {
        let child = host.start(&site);
        place.tell(&child);
        let failure: String = child.hear();
        assert!(failure.contains("not enough memory"), "{failure}");
    }
}

fn close_standard_streams() {
    for descriptor in 0..=2 {
        close(descriptor).ok();
    }
}

#[test]
fn what_a_host_prints_to_its_closed_streams_lands_in_no_object() {
    let host = role("host", |site, _| {
        let (store, done) = (directory(&site.path), AtomicBool::new(false));
        close_standard_streams();
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::SeqCst) {
                    nix::unistd::write(io::stdin(), b"!").ok();
                    nix::unistd::write(io::stdout(), b"!").ok();
                }
            });
            (0..20).for_each(|number| drop(wait(store.create(&number.to_string(), vec![0; 1 << 20]))));
            done.store(true, Ordering::SeqCst);
        });
    });
    let (_folder, site) = site("archive");
    host.start(&site).finish();
    for number in 0..20 {
        assert!(fs::read(site.path.join(number.to_string())).unwrap() == [0; 1 << 20], "object {number}");
    }
}

#[test]
fn no_socket_takes_the_place_of_a_closed_stream() {
    let host = role("host", |_, parent| {
        let place = Place::hear(parent);
        close_standard_streams();
        let store = connect(&place);
        assert_eq!(wait(store.get("name", 10)).unwrap(), None);
        close_standard_streams();
        assert_eq!(wait(store.get("name", 10)).unwrap(), None);
    });
    let (pid, (saw, seen)) = (Arc::new(OnceLock::new()), mpsc::channel());
    let client = pid.clone();
    let place = mock::bucket(move |_| {
        let link = |descriptor| fs::read_link(format!("/proc/{}/fd/{descriptor}", client.wait())).ok();
        saw.send([0, 1, 2].map(link)).unwrap();
        s3_error(404, "NoSuchKey", "")
    });
    let (_folder, site) = site("unused");
    let child = host.start(&site);
    pid.set(child.pid()).unwrap();
    place.tell(&child);
    for _ in 0..2 {
        let links = seen.recv_timeout(firmlog_tests::PATIENCE).unwrap();
        assert!(links.iter().flatten().all(|link| link == Path::new("/dev/null")), "{links:?}");
    }
    child.finish();
}

#[test]
fn a_prepared_upload_takes_its_name_only_when_it_is_told_to() {
    everywhere(|_, place| {
        let store = connect(place);
        let [first, second, dropped] =
            [("a", 1), ("a", 2), ("b", 3)].map(|(name, byte)| store.prepare(name, vec![byte; 100]));
        // These come after the three, and the three must not hold them up.
        assert!(["c", "d", "e"].into_iter().all(|name| wait(store.create(name, Vec::new())).unwrap()));
        if place.url.starts_with("s3://logs") {
            // A request that is held for this long is made anew.
            thread::sleep(Duration::from_millis(1100));
        }
        drop(dropped);
        assert_eq!(names(&*store), ["c", "d", "e"]);
        assert_eq!([second, first].map(|create| wait(create()).unwrap()), [true, false]);
        assert_eq!(wait(store.get("a", 999)).unwrap(), Some(vec![2; 100]));
        assert_eq!(names(&*store), ["a", "c", "d", "e"]);
        if Path::new(&place.url).is_dir() {
            eventually(|| fs::read_dir(&place.url).unwrap().count() == 4);
        }
    });
}
