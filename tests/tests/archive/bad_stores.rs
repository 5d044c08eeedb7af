//! Addresses, credentials and stores that cannot hold an archive.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use firmlog::objects::{Reply, Store};
use firmlog::{Archive, Error, Mode, RestoreTo};
use firmlog_tests::{S3Server, Site, assert_fails, each_backend, fill};

use crate::place::{Place, everything, everywhere, fold_tens, on_directory, quietly};

/// The refusal to set this archive on a new log.
fn refusal(site: &Site, place: &Place) -> String {
    let log = place.open(site, Mode::Append);
    let refusal = assert_fails!(log.set_archive(Some(&place.url)), Error::Archive { .. });
    assert!(log.status().unwrap().archive.is_none());
    refusal
}

/// Stands in for a cloud's metadata service. It tells which paths it was asked for.
fn metadata_service(
    answer: impl Fn(&str) -> Option<String> + Send + 'static,
) -> (String, mpsc::Receiver<String>) {
    let (listener, (asked, paths)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, body) =
                answer(path).map_or(("404 Not Found", String::new()), |body| ("200 OK", body));
            asked.send(path.to_owned()).ok();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    (endpoint, paths)
}

#[test]
fn a_missing_bucket_and_wrong_or_absent_credentials_are_named_and_no_secret_is_kept() {
    let Some(server) = S3Server::or_skip() else { return };
    each_backend(|site| {
        let place = Place::on(&server, &format!("logs/{}", site.io));
        assert!(refusal(site, &Place::on(&server, "nowhere/a")).contains("the bucket does not exist"));
        let wrong = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| place.with(name, "hunter2"));
        for place in &wrong {
            let refusal = refusal(site, place);
            assert!(refusal.contains("refuses the credentials") && !refusal.contains("hunter2"), "{refusal}");
        }
        assert!(refusal(site, &place.with("AWS_ALLOW_HTTP", "")).contains("AWS_ALLOW_HTTP"));

        let without_keys = |metadata: &str| {
            place
                .with("AWS_METADATA_ENDPOINT", metadata)
                .with("AWS_ACCESS_KEY_ID", "")
                .with("AWS_SECRET_ACCESS_KEY", "")
        };
        let (empty, asked) = metadata_service(|_| None);
        assert!(refusal(site, &without_keys(&empty)).contains("there are no credentials"));
        assert_eq!(asked.recv().unwrap(), "/latest/api/token");

        let [key, secret] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
            .map(|wanted| place.variables.iter().find(|(name, _)| name == wanted).unwrap().1.clone());
        let grant = format!(
            r#"{{"AccessKeyId":"{key}","SecretAccessKey":"{secret}","Token":"","Expiration":"2100-01-01T00:00:00Z"}}"#
        );
        let (granting, _asked) = metadata_service(move |path| {
            Some(if path.ends_with("/role") { grant.clone() } else { "role".into() })
        });
        fold_tens(&without_keys(&granting).writer(site), 1);

        // Credentials that stop working leave the watermark where it is.
        let log = wrong[1].open(site, Mode::Append);
        fill(&log, 1, 10, 100);
        assert_fails!(log.archive(), Error::Archive { .. });
        assert!(
            log.status().unwrap().archive.unwrap().last_error.unwrap().contains("refuses the credentials")
        );
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 10);
        drop(log);
        for bytes in site.contents().values() {
            let text = String::from_utf8_lossy(bytes);
            assert!(!text.contains("hunter2") && !text.contains(&key) && !text.contains(&secret));
        }
    });
}

#[test]
fn a_prefix_that_belongs_to_another_log_is_refused() {
    everywhere(|site, place| {
        fold_tens(&place.writer(&site.beside("first")), 1);
        assert!(refusal(site, place).contains("belongs to another log"));
        assert_eq!(place.count_objects(), 2);

        let nested = Place { url: format!("{}/nested", place.url), ..place.clone() };
        fold_tens(&nested.writer(site), 3);
        assert_eq!(place.archive().verify(quietly).unwrap().next_position, 10);
    });
}

/// What a server does that ignores `If-None-Match`.
struct Overwriting(Box<dyn Store>);

impl Store for Overwriting {
    fn url(&self) -> &str {
        self.0.url()
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        self.0.delete(vec![name.to_owned()]).recv().unwrap().unwrap();
        self.0.create(name, bytes)
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        self.0.get(name, max_bytes)
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        self.0.list()
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        self.0.delete(names)
    }
}

#[test]
fn a_store_without_conditional_put_is_refused() {
    everywhere(|site, place| {
        let connect = place.connector();
        let options =
            site.options().connector(move |url, create| Ok(Box::new(Overwriting(connect(url, create)?))));
        let log = options.open(&site.path).unwrap();
        assert!(
            assert_fails!(log.set_archive(Some(&place.url)), Error::Archive { .. })
                .contains("conditional PUT")
        );
        assert!(log.status().unwrap().archive.is_none());
    });
}

#[test]
fn an_address_without_an_archive_is_no_empty_log() {
    on_directory(|site, place| {
        assert_fails!(Archive::open(&place.url, place.connector()), Error::Archive { .. });
        std::fs::create_dir(&place.url).unwrap();
        for to in [RestoreTo::End, RestoreTo::TakeOver] {
            assert!(
                assert_fails!(place.archive().restore(&site.path, to), Error::Archive { .. })
                    .contains("no archive here")
            );
        }
        assert!(!site.path.exists());
        assert!(refusal(site, &Place::beside(site, "log")).contains("own folder"));
        assert_fails!(
            place.open(site, Mode::Append).set_archive(Some(&"a".repeat(3000))),
            Error::TooLarge { .. }
        );
    });
}
