//! The io_uring event loop, timers and TLS connections.
//!
//! Each thread makes a [`Reactor`] of its own and runs
//!
//! ```no_run
//! # use veilgate_reactor::{Event, Reactor};
//! # let mut reactor = Reactor::new()?;
//! loop {
//!     reactor.turn(None)?;
//!     while let Some(event) = reactor.next_event() {
//!         match event {
//!             Event::Received { stream, data } => drop(reactor.send(stream, &data)),
//!             Event::Ended(stream) => reactor.finish(stream),
//!             _ => {}
//!         }
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Sends are only queued. They reach the kernel together, in the next
//! [`Reactor::turn`] or [`Reactor::flush`]. [`Tls`] does no I/O: its caller moves the bytes between
//! it and a stream.

mod buffers;
mod datagram;
mod event;
mod mailbox;
mod reactor;
mod ring;
mod sockets;
mod stream;
mod tls;

pub use buffers::Buffer;
pub use datagram::Peer;
pub use event::{Event, Timer, Token};
pub use mailbox::{Mailbox, Sender, mailbox};
pub use nix::sys::signal::Signal;
pub use reactor::Reactor;
pub use stream::{DEFAULT_SEND_LIMIT, SendError};
pub use tls::{Tls, TlsError};
