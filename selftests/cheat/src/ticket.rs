//! The uses of a session ticket for which the `openssl` crate has no safe call.

use foreign_types::ForeignType;
use openssl::error::ErrorStack;
use openssl::ssl::{SslRef, SslSession};

/// Offers to resume the serialised session, as if its ticket allowed early data.
pub fn resume(ssl: &mut SslRef, session: &[u8]) -> Result<(), ErrorStack> {
    let session = SslSession::from_der(session)?;
    // SAFETY: the pointer is to a live session that nothing else uses yet.
    unsafe { openssl_sys::SSL_SESSION_set_max_early_data(session.as_ptr(), 1024) };
    // SAFETY: a session fresh from DER belongs to no other context.
    unsafe { ssl.set_session(&session) }
}
