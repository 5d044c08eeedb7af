//! Which names a bookmark may have.

use std::collections::BTreeSet;
use std::fs;

use firmlog::{Error, limits};
use firmlog_tests::{assert_fails, each_backend};

use crate::plain;

#[test]
fn an_accepted_name_needs_no_quoting_as_a_file_or_a_label_and_the_rest_leave_no_trace() {
    let characters = (0..=0x7f).map(char::from).chain(['é', '\u{202e}', '\u{feff}', '／', '٣']);
    let mut names: BTreeSet<_> = characters.flat_map(|c| [format!("{c}a"), format!("a{c}")]).collect();
    let odd =
        ["", ".", "..", "../a", "/a", "a/b", "a.group", "a.consumer", "a.new", ".a.new", "firmlog.control"];
    names.extend(odd.map(str::to_owned));
    names.extend([0, 1, 1 << 20].map(|excess| "n".repeat(limits::CONSUMER_NAME_BYTES + excess)));
    let is_safe = |name: &&String| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'))
            && name.len() <= 128
    };
    let (safe, unsafe_names): (Vec<_>, Vec<_>) = names.iter().partition(is_safe);

    each_backend(|site| {
        let log = site.writer();
        let files = site.files();
        for name in &unsafe_names {
            let message = assert_fails!(log.consumer(name, plain()), Error::InvalidArgument(_));
            assert!(message.len() < 500 && !message.contains(char::is_control), "{message:?}");
            assert_fails!(log.group(name, plain()), Error::InvalidArgument(_));
            assert_fails!(log.delete_consumer(name), Error::InvalidArgument(_));
        }
        safe.iter().for_each(|name| drop(log.consumer(name, plain()).unwrap()));
        let listed = log.status().unwrap().consumers;
        assert_eq!(Vec::from_iter(listed.iter().map(|consumer| &consumer.name)), safe);
        assert_eq!(fs::read_dir(site.path.join("consumers")).unwrap().count(), safe.len());
        assert_eq!(site.files(), files);
    });
}

#[test]
fn consumers_and_groups_share_their_names_and_a_deleted_one_is_gone_for_every_handle() {
    each_backend(|site| {
        let log = site.writer();
        let consumer = log.consumer("billing", plain()).unwrap();
        let message = assert_fails!(log.group("billing", plain()), Error::InvalidArgument(_));
        assert!(message.contains("is a consumer"), "{message}");
        log.delete_consumer("billing").unwrap();
        assert_fails!(log.delete_consumer("billing"), Error::NoConsumer { .. });
        log.group("billing", plain()).unwrap();
        assert_fails!(consumer.commit(0), Error::NoConsumer { .. });
        assert_fails!(consumer.delete(), Error::NoConsumer { .. });
        assert!(log.status().unwrap().consumers[0].is_group);
    });
}
