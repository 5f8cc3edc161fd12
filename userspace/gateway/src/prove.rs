//! `prove` mode: a client's record goes on once its agent has proved that it complies.
//!
//! [`Flows`] runs on each packet worker and holds the records. A [`Session`] runs on an agent
//! thread for each connected agent and verifies. Their hosts carry [`ToSession`] and [`ToFlows`]
//! between them, in order and without loss. Neither does I/O or reads a clock.

mod flows;
mod memory;
mod messages;
mod policies;
mod session;
mod shared;
mod usage;

pub use flows::Flows;
pub use memory::{EQUAL_SHARE, MAX_SESSIONS};
pub use messages::{SessionId, ToFlows, ToSession};
pub use policies::{Policies, PolicyError};
pub use session::{Output, Session, SessionError};
pub use shared::Shared;
