//! An `LD_PRELOAD` library for `selftests/privacy.sh`. It appends the plaintext that a program reads
//! and writes through OpenSSL to the files `$VEILGATE_WIRETAP.read` and `$VEILGATE_WIRETAP.written`,
//! so that the product itself needs no way to give away its control channel.

#![allow(unsafe_code)] // It stands in for two C functions.

use std::ffi::{CStr, c_int, c_void};
use std::fs::OpenOptions;
use std::io::Write;

type Transfer = unsafe extern "C" fn(*mut c_void, *mut u8, usize, *mut usize) -> c_int;

/// # Safety
/// As for OpenSSL's function of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn SSL_read_ex(
    ssl: *mut c_void,
    buffer: *mut u8,
    size: usize,
    done: *mut usize,
) -> c_int {
    // SAFETY: the caller's arguments go on unchanged.
    unsafe { tap(c"SSL_read_ex", "read", ssl, buffer, size, done) }
}

/// # Safety
/// As for OpenSSL's function of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn SSL_write_ex(
    ssl: *mut c_void,
    buffer: *mut u8,
    size: usize,
    done: *mut usize,
) -> c_int {
    // SAFETY: the caller's arguments go on unchanged.
    unsafe { tap(c"SSL_write_ex", "written", ssl, buffer, size, done) }
}

unsafe fn tap(
    function: &CStr,
    extension: &str,
    ssl: *mut c_void,
    buffer: *mut u8,
    size: usize,
    done: *mut usize,
) -> c_int {
    // SAFETY: the next definition is OpenSSL's, which has this signature and which, when it
    // returns 1, has transferred the first `*done` bytes of `buffer`.
    let plaintext = unsafe {
        let real: Option<Transfer> =
            std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, function.as_ptr()));
        match real.expect("OpenSSL is loaded")(ssl, buffer, size, done) {
            1 => std::slice::from_raw_parts(buffer, *done),
            failure => return failure,
        }
    };
    let prefix = std::env::var("VEILGATE_WIRETAP").expect("VEILGATE_WIRETAP is set");
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(format!("{prefix}.{extension}"))
        .and_then(|mut file| file.write_all(plaintext))
        .expect("the wiretap's file can be written");
    1
}
