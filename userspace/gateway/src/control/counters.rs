//! What `veilgate status` shows of the control channel.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use veilgate_protocol::{Channel, Refusal};
use veilgate_reactor::{Reactor, SendError, Token};

macro_rules! counters {
    ($($name:ident),* $(,)?) => {
        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub(super) $name: Counter),*
        }

        impl Counters {
            pub(super) fn read(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name.0.load(Relaxed))),*]
            }
        }
    };
}

counters! {
    bytes_received,
    bytes_sent,
    enrolments,
    sessions_started,
    dropped_bad_tls,
    dropped_crowded,
    dropped_timeout,
    refused_version,
    refused_not_enrolled,
    refused_bad_token,
    refused_too_soon,
    refused_busy,
    refused_replaced,
    refused_malformed,
    refused_failed_check,
    refused_misbehaved,
}

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

impl Counters {
    pub(super) fn refusals(&self, refusal: Refusal) -> &Counter {
        match refusal {
            Refusal::Version { .. } => &self.refused_version,
            Refusal::NotEnrolled => &self.refused_not_enrolled,
            Refusal::BadToken => &self.refused_bad_token,
            Refusal::TooSoon { .. } => &self.refused_too_soon,
            Refusal::Busy => &self.refused_busy,
            Refusal::Replaced => &self.refused_replaced,
            Refusal::Malformed => &self.refused_malformed,
            Refusal::FailedCheck => &self.refused_failed_check,
            Refusal::Misbehaved => &self.refused_misbehaved,
        }
    }

    /// Queues a channel's output on its stream, and counts it.
    pub(super) fn transmit(
        &self,
        reactor: &mut Reactor,
        stream: Token,
        channel: &mut Channel,
    ) -> Result<(), SendError> {
        let length = channel.output().len();
        reactor
            .send_buffer(stream, channel.output())
            .inspect(|()| self.bytes_sent.add(length))
    }

    /// Closes a connection after a last message, if the peer can still be told.
    pub(super) fn dismiss(
        &self,
        reactor: &mut Reactor,
        stream: Token,
        mut channel: Channel,
        message: &impl serde::Serialize,
    ) {
        if channel.send(message).is_ok() && self.transmit(reactor, stream, &mut channel).is_ok() {
            reactor.finish(stream);
        } else {
            reactor.close(stream);
        }
    }
}
