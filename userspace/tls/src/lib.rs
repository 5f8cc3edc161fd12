//! TLS 1.3 as an onlooker sees it: record framing, hello parsing and the key schedule.
//!
//! Nothing here does I/O. [`Observer`] follows one connection from its records alone;
//! [`schedule`] and [`TrafficKeys`] are for a party that also holds a secret.

mod error;
pub mod hello;
mod keys;
mod observer;
pub mod record;
pub mod schedule;
mod suite;

pub use error::Error;
pub use keys::{InnerPlaintext, TrafficKeys};
pub use observer::{Hellos, Observed, Observer};
pub use record::{ContentType, HEADER_LEN, Header, Side};
pub use schedule::Secret;
pub use suite::{IV_LEN, Suite, TAG_LEN};
