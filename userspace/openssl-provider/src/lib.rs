//! Gets the TLS 1.3 handshake secret out of OpenSSL, through a provider that wraps `TLS13-KDF`.
//!
//! Make the connection from [`client_context`], run each step of its handshake inside
//! [`Capture::during`], then [`Capture::take`] the secret. A secret that is derived outside
//! `during`, such as the control channel's, is never copied.

#[allow(unsafe_code)]
mod ffi;

use std::cell::RefCell;

use zeroize::Zeroizing;

pub use ffi::client_context;

/// A handshake secret, wiped when dropped.
pub type Secret = Zeroizing<Vec<u8>>;

/// Holds the secret of one connection's handshake.
#[derive(Default)]
pub struct Capture {
    latest: Option<Handshake>,
}

struct Handshake {
    hello_hash: Vec<u8>,
    secret: Secret,
}

thread_local! {
    static LISTENING: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

impl Capture {
    /// Runs `step`, and keeps the last handshake secret that it derives on this thread.
    pub fn during<T>(&mut self, step: impl FnOnce() -> T) -> T {
        struct Listening<'a>(&'a mut Capture, Option<Capture>);
        impl Drop for Listening<'_> {
            fn drop(&mut self) {
                *self.0 = LISTENING.replace(self.1.take()).unwrap_or_default();
            }
        }
        let outer = LISTENING.replace(Some(std::mem::take(self)));
        let _listening = Listening(self, outer);
        step()
    }

    /// Gives up the secret, if it belongs to the handshake whose transcript hash through
    /// ServerHello is `hello_hash`.
    pub fn take(&mut self, hello_hash: &[u8]) -> Option<Secret> {
        self.latest
            .take_if(|handshake| handshake.hello_hash == hello_hash)
            .map(|handshake| handshake.secret)
    }
}

fn deliver(hello_hash: &[u8], secret: &[u8]) {
    LISTENING.with_borrow_mut(|listening| {
        if let Some(capture) = listening {
            capture.latest = Some(Handshake {
                hello_hash: hello_hash.to_vec(),
                secret: Zeroizing::new(secret.to_vec()),
            });
        }
    });
}
