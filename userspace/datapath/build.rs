//! Compiles `bpf/` and generates its skeleton.

use std::env;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../bpf");
    println!("cargo::rerun-if-env-changed=CLANG");

    // Debian keeps <asm/types.h> under the architecture's name.
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    let include = format!("-I/usr/include/{architecture}-linux-gnu");
    let mut arguments = vec!["-mcpu=v3", "-Wall", "-Wextra", "-Werror", &include];
    if cfg!(feature = "xdp") {
        arguments.push("-DVEILGATE_XDP");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    libbpf_cargo::SkeletonBuilder::new()
        .source("../../bpf/veilgate.bpf.c")
        .obj(out.join("veilgate.bpf.o"))
        .clang(env::var("CLANG").unwrap_or("clang-19".into()))
        .clang_args(arguments)
        .build_and_generate(out.join("skeleton.rs"))?;
    Ok(())
}
