fn main() {
    println!("cargo::rerun-if-changed=src/provider.c");
    cc::Build::new()
        .file("src/provider.c")
        // Set by openssl-sys, so that both use the same headers.
        .includes(std::env::var_os("DEP_OPENSSL_INCLUDE"))
        .extra_warnings(true)
        .warnings_into_errors(true)
        .compile("veilgate_provider");
}
