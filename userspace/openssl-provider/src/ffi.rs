//! The calls into and out of `provider.c`.

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;
use std::{ptr, slice};

use openssl::error::ErrorStack;
use openssl::ssl::{SslContextBuilder, SslMethod};
use openssl_sys::{SSL_CTX, SSL_METHOD};

type Deliver = unsafe extern "C" fn(*const u8, *const u8, usize);

unsafe extern "C" {
    fn veilgate_provider_load(callback: Deliver) -> c_int;
    fn SSL_CTX_new_ex(
        library: *mut c_void,
        properties: *const c_char,
        method: *const SSL_METHOD,
    ) -> *mut SSL_CTX;
}

unsafe extern "C" fn deliver(hello_hash: *const u8, secret: *const u8, size: usize) {
    // SAFETY: the provider passes two buffers of `size` bytes that outlive this call.
    let (hello_hash, secret) = unsafe {
        (
            slice::from_raw_parts(hello_hash, size),
            slice::from_raw_parts(secret, size),
        )
    };
    crate::deliver(hello_hash, secret);
}

static LOADED: LazyLock<Result<(), ErrorStack>> = LazyLock::new(|| {
    openssl::init();
    // SAFETY: this runs once, and `deliver` has the type that the provider expects.
    match unsafe { veilgate_provider_load(deliver) } {
        1 => Ok(()),
        _ => Err(ErrorStack::get()),
    }
});

/// A TLS client context whose handshake secrets a [`Capture`](crate::Capture) can see.
///
/// It is otherwise as `SslContext::builder` leaves it: it checks no certificate until told to.
pub fn client_context() -> Result<SslContextBuilder, ErrorStack> {
    LOADED.clone()?;
    let method = SslMethod::tls_client().as_ptr();
    // SAFETY: null names the default library context, and OpenSSL copies the string.
    let context =
        unsafe { SSL_CTX_new_ex(ptr::null_mut(), c"?provider=veilgate".as_ptr(), method) };
    if context.is_null() {
        return Err(ErrorStack::get());
    }
    // SAFETY: the context is valid, and the builder takes over its only reference.
    Ok(unsafe { SslContextBuilder::from_ptr(context) })
}
