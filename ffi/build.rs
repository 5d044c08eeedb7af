fn main() {
    // The number changes only when a program built for the last one would break.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libfirmlog.so.1");
    // `dlclose` must not unmap the code under the library's threads and fork handlers.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
