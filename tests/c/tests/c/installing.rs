//! `make install`, and the ways to link with what it leaves.

use std::fs;
use std::path::Path;
use std::process::Command;

use firmlog_tests::scratch;

use crate::examples::{BASICS, SERVICE, check_basics, check_service};
use crate::prefix::{Prefix, STRICT, checkout, make_install, run};

fn needs_shared_library(program: &Path) -> bool {
    run(Command::new("objdump").arg("-p").arg(program)).contains("libfirmlog.so.1")
}

#[test]
fn pkg_config_links_statically() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let whole = prefix.build_with(BASICS, "-static $(pkg-config --static --cflags --libs firmlog)");
    check_basics(Command::new(whole.path()));
    let flags = "$(pkg-config --static --cflags --libs firmlog | sed s/-lfirmlog/-l:libfirmlog.a/)";
    let service = prefix.build_with(SERVICE, flags);
    assert!(!needs_shared_library(&service.path()));
    check_service(Command::new(service.path()));
}

#[test]
fn cmake_finds_a_staged_install_wherever_it_is() {
    let Some(_tools) = Prefix::or_skip() else { return };
    let (stage, build) = (scratch(), scratch());
    make_install(stage.path(), Path::new("/opt/R&D tools/"));
    let root = stage.path().join("opt/R&D tools");
    let description = fs::read_to_string(root.join("lib/pkgconfig/firmlog.pc")).unwrap();
    assert!(description.starts_with("prefix=/opt/R&D\\ tools\n"), "{description}");

    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(checkout().join("ffi/examples")).arg("-B").arg(build.path());
    configure.env("CMAKE_PREFIX_PATH", &root).env("CFLAGS", format!("-std=c99 {STRICT}"));
    run(configure.env("CXXFLAGS", format!("-std=c++17 {STRICT}")));
    run(Command::new("cmake").arg("--build").arg(build.path()));
    let [basics, service] = ["basics", "journal_service"].map(|name| build.path().join(name));
    assert!(needs_shared_library(&basics) && !needs_shared_library(&service));
    check_basics(Command::new(basics));
    check_service(Command::new(service));
}

#[test]
fn the_command_comes_with_its_manual_and_completions() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let version = run(prefix.command("pkg-config").args(["--modversion", "firmlog"]));
    assert_eq!(
        run(Command::new(prefix.path().join("bin/firmlog")).arg("--version")),
        format!("firmlog {version}")
    );
    for file in [
        "man/man1/firmlog.1",
        "bash-completion/completions/firmlog",
        "zsh/site-functions/_firmlog",
        "fish/vendor_completions.d/firmlog.fish",
    ] {
        assert!(
            fs::read_to_string(prefix.path().join("share").join(file)).unwrap().contains("scrub"),
            "{file}"
        );
    }
}
