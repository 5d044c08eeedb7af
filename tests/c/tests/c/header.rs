//! The committed header is the one that the sources give.

use std::{env, fs};

use crate::prefix::checkout;

#[test]
fn the_header_has_not_drifted() {
    let (ffi, path) = (checkout().join("ffi"), checkout().join("include/firmlog.h"));
    let config = cbindgen::Config::from_file(ffi.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(ffi.join("src/lib.rs")).generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);
    // Every struct has a typedef, which reads better.
    let generated = String::from_utf8(generated).unwrap().replace("struct firmlog", "firmlog");
    let generated = generated.replace("typedef firmlog", "typedef struct firmlog");
    if env::var_os("FIRMLOG_WRITE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == generated,
        "include/firmlog.h is out of date; run `make header`"
    );
}
