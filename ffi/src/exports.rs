//! Keeps the C interface of crc-fast, which object_store brings in, out of the shared library's exports.
//!
//! Rust exports the `no_mangle` functions of every dependency, through a version script that a second
//! one cannot override. But a linker gives a symbol the strictest visibility that any object names.
//! The test of the exports fails if this list lacks one.

macro_rules! hide {
    ($($name:ident)*) => {
        std::arch::global_asm!($(concat!(".hidden crc_fast_", stringify!($name))),*);
    };
}

hide! {
    checksum checksum_combine checksum_combine_with_params checksum_file checksum_file_with_params
    checksum_with_params clear_error crc32_iscsi crc32_iso_hdlc crc64_nvme digest_combine
    digest_finalize digest_finalize_reset digest_free digest_get_amount digest_get_state digest_new
    digest_new_with_init_state digest_new_with_params digest_reset digest_update error_message
    get_calculator_target get_custom_params get_last_error get_version
}
