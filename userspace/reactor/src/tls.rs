//! An OpenSSL connection over memory.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::ptr;

use foreign_types::ForeignTypeRef;
use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslRef, SslStream};
use openssl::x509::X509VerifyResult;

const MAX_PLAINTEXT: usize = 1 << 14;
/// AES-GCM is good for 2^24.5 records under one key (RFC 8446, section 5.5), which a busy control
/// channel passes within hours. OpenSSL does not count them.
const RECORDS_PER_KEY: u32 = 1 << 23;

unsafe extern "C" {
    fn SSL_key_update(ssl: *mut c_void, update_type: c_int) -> c_int;
}

/// Why a connection cannot go on. [`Tls::output`] may hold an alert for the peer.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("certificate refused: {0}")]
    Certificate(X509VerifyResult),
    #[error("TLS: {0}")]
    Protocol(String),
}

impl From<ErrorStack> for TlsError {
    fn from(stack: ErrorStack) -> Self {
        Self::from(ssl::Error::from(stack))
    }
}

impl From<ssl::Error> for TlsError {
    fn from(error: ssl::Error) -> Self {
        let reason = error
            .ssl_error()
            .and_then(|stack| stack.errors().first()?.reason());
        Self::Protocol(reason.map_or_else(|| error.to_string(), String::from))
    }
}

/// What OpenSSL takes for its socket.
struct Wire {
    input: *const [u8],
    output: Vec<u8>,
}

// SAFETY: `input` is empty except during `Tls::receive`, which has the only reference.
unsafe impl Send for Wire {}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `input` is empty, or part of a slice that `Tls::receive` is borrowing.
        let mut input = unsafe { &*self.input };
        if input.is_empty() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let count = input.read(buffer)?;
        self.input = input;
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes the input back from OpenSSL when the borrow ends, even by a panic.
struct Lent<'a>(&'a mut Tls);

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        self.0.stream.get_mut().input = ptr::from_ref(&[]);
    }
}

/// One end of a TLS connection, with no I/O of its own. The caller gives it what came from the
/// wire and takes what should go there, so it sees every byte and decides when each one leaves.
pub struct Tls {
    stream: SslStream<Wire>,
    established: bool,
    peer_closed: bool,
    records_under_key: u32,
}

impl Tls {
    /// Starts a handshake. The ClientHello is in [`output`](Self::output).
    pub fn client(mut ssl: Ssl) -> Result<Self, TlsError> {
        ssl.set_connect_state();
        let mut tls = Self::new(ssl)?;
        tls.receive(&[], &mut Vec::new())?;
        Ok(tls)
    }

    pub fn server(mut ssl: Ssl) -> Result<Self, TlsError> {
        ssl.set_accept_state();
        Self::new(ssl)
    }

    fn new(ssl: Ssl) -> Result<Self, TlsError> {
        let wire = Wire {
            input: ptr::from_ref(&[]),
            output: Vec::new(),
        };
        Ok(Self {
            stream: SslStream::new(ssl, wire)?,
            established: false,
            peer_closed: false,
            records_under_key: 0,
        })
    }

    /// Takes all of `wire`, cut anywhere, and appends the application data in it to `plaintext`.
    /// Feed it a record at a time to learn which one ended the handshake.
    pub fn receive(&mut self, wire: &[u8], plaintext: &mut Vec<u8>) -> Result<(), TlsError> {
        self.stream.get_mut().input = wire;
        let error = Lent(self).0.read_until_stopped(plaintext);
        match error.code() {
            ErrorCode::WANT_READ => Ok(()),
            ErrorCode::ZERO_RETURN => {
                self.peer_closed = true;
                Ok(())
            }
            _ => match self.ssl().verify_result() {
                verdict if !self.established && verdict != X509VerifyResult::OK => {
                    Err(TlsError::Certificate(verdict))
                }
                _ => Err(error.into()),
            },
        }
    }

    fn read_until_stopped(&mut self, plaintext: &mut Vec<u8>) -> ssl::Error {
        if !self.established {
            if let Err(error) = self.stream.do_handshake() {
                return error;
            }
            self.established = true;
        }
        loop {
            plaintext.reserve(MAX_PLAINTEXT);
            match self.stream.ssl_read_uninit(plaintext.spare_capacity_mut()) {
                // SAFETY: OpenSSL has filled this much of the spare capacity.
                Ok(count) => unsafe { plaintext.set_len(plaintext.len() + count) },
                Err(error) => return error,
            }
        }
    }

    /// Appends `plaintext` to the output, as one record if it is at most 16 KB. The handshake must
    /// have ended.
    pub fn write(&mut self, plaintext: &[u8]) -> Result<(), TlsError> {
        for record in plaintext.chunks(MAX_PLAINTEXT) {
            if self.records_under_key == RECORDS_PER_KEY {
                self.update_key()?;
            }
            self.records_under_key += 1;
            self.stream
                .write_all(record)
                .map_err(|error| TlsError::Protocol(error.to_string()))?;
        }
        Ok(())
    }

    fn update_key(&mut self) -> Result<(), TlsError> {
        const NOT_REQUESTED: c_int = 0;
        // SAFETY: the pointer is to a live `SSL` that nothing else is using.
        if unsafe { SSL_key_update(self.ssl().as_ptr().cast(), NOT_REQUESTED) } != 1 {
            return Err(ErrorStack::get().into());
        }
        self.records_under_key = 0;
        Ok(())
    }

    /// Appends `close_notify` to the output, if the connection is in a state to say it.
    pub fn close(&mut self) {
        let _ = self.stream.shutdown();
    }

    /// Whole records that wait to be sent. Any call but this one may add some. Empty it, as with
    /// [`Reactor::send_buffer`](crate::Reactor::send_buffer).
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.stream.get_mut().output
    }

    pub fn is_established(&self) -> bool {
        self.established
    }

    /// Whether the peer has sent `close_notify`.
    pub fn peer_closed(&self) -> bool {
        self.peer_closed
    }

    pub fn ssl(&self) -> &SslRef {
        self.stream.ssl()
    }
}

#[cfg(test)]
mod tests;
