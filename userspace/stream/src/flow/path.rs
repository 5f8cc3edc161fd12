//! A flow must not outlive its path to the server.
//!
//! Once a NAT has dropped a flow's mapping, it may give the same outside port to another of the
//! client's connections, and later to this flow again. Bytes that the gate takes for part of an
//! unfinished record would then be whole records of that other connection. So the flow ends with
//! any reset that a NAT has seen, and before a NAT can tire of the server's silence.

use std::time::Instant;

use super::{Flow, Stage};
use crate::Direction::{ToClient, ToServer};
use crate::limits::{CLOSING_ROLL_CALL, ROLL_CALL};
use crate::{CloseReason, Disposition, Segment, Wire};

/// When the gate last looked for packets from the server, and what it found.
pub(super) struct RollCall {
    at: Instant,
    packets: u64,
    probed: bool,
}

impl RollCall {
    pub fn new(at: Instant) -> Self {
        Self {
            at,
            packets: 0,
            probed: false,
        }
    }
}

impl<E: Clone> Flow<E> {
    pub(super) fn receive_reset<W: Wire<Envelope = E>>(
        &self,
        reset: &Segment<'_, E>,
        wire: &mut W,
    ) -> Result<Disposition, CloseReason> {
        let ends_flow = match (self.stage, reset.direction) {
            (Stage::SynSent, ToClient) => reset.ack == Some(self.end(ToServer).start),
            (_, ToClient) => true,
            (_, ToServer) => self.server_may_expect(reset.seq, reset.peer_ack),
        };
        if ends_flow {
            Err(CloseReason::Aborted)
        } else if self.stage == Stage::SynSent || self.end(ToServer).half.is_none() {
            // It may be about an older connection, or about bytes that the gate has not seen.
            Ok(Disposition::ForwardEmpty)
        } else {
            // A client that has really gone answers the server's ACK with an exact reset.
            self.probe_server(wire);
            Ok(Disposition::Dropped)
        }
    }

    pub(super) fn next_roll_call(&self) -> Option<Instant> {
        let client = self.end(ToServer);
        let interval = match self.is_closing() {
            true => CLOSING_ROLL_CALL,
            false => ROLL_CALL,
        };
        (self.is_open() && client.half.is_some() && client.envelope.is_some())
            .then(|| self.roll_call.at + interval)
    }

    /// Probes a server that has been silent since the last call, and gives up at the next.
    pub(super) fn call_roll<W: Wire<Envelope = E>>(
        &mut self,
        now: Instant,
        wire: &mut W,
    ) -> Result<(), CloseReason> {
        let server = wire.progress(&self.key)[ToClient as usize];
        let silent = server.packets == self.roll_call.packets;
        if silent && self.roll_call.probed {
            return Err(CloseReason::Idle);
        }
        if silent {
            self.acknowledge(ToServer, server.ack, wire)?;
            self.probe_server(wire);
        }
        self.roll_call = RollCall {
            at: now,
            packets: server.packets,
            probed: silent,
        };
        Ok(())
    }

    fn probe_server<W: Wire<Envelope = E>>(&self, wire: &mut W) {
        let client = self.end(ToServer);
        if let (Some(half), Some(envelope)) = (&client.half, &client.envelope) {
            half.probe(envelope, wire);
        }
    }
}
