//! The TCP handshake, in which gate and server must come to agree on where the streams start.

use super::{End, Flow};
use crate::Direction::{ToClient, ToServer};
use crate::half::Origin;
use crate::{CloseReason, Direction, Disposition, Segment, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    SynSent,
    SynAnswered,
    /// The client has acknowledged the server's SYN. A server that uses SYN cookies may still hold
    /// no state, and would accept a client whose numbers are shifted. Its stream would then begin
    /// in the middle of what the gate takes for one unfinished record. So every client segment is
    /// still vetted, bare ACKs included.
    Open,
    /// The server has shown that it holds the connection.
    Established,
}

impl<E: Clone> Flow<E> {
    /// Data on a SYN is left out. Its sender sends it again after the handshake.
    pub(super) fn receive_syn<W: Wire<Envelope = E>>(
        &mut self,
        syn: &Segment<'_, E>,
        wire: &mut W,
    ) -> Result<Disposition, CloseReason> {
        if self.stage == Stage::Established {
            return Ok(Disposition::Dropped);
        }
        match (syn.direction, syn.ack) {
            (ToServer, None) => {
                // The last try may have drawn an ACK from an older connection. Forget that.
                if self.stage == Stage::SynSent && !wire.track(&self.key) {
                    return Err(CloseReason::Overload);
                }
            }
            (ToClient, Some(ack)) if ack != self.end(ToServer).start => {
                return Ok(Disposition::Dropped);
            }
            // A server may answer a repeated SYN with a new number, until one is acknowledged.
            (ToClient, Some(_)) if self.stage < Stage::Open => {
                self.ends[ToClient as usize] = End::after_syn(syn.seq, Origin::Agreed);
                self.stage = Stage::SynAnswered;
            }
            (ToClient, Some(_)) if syn.seq.wrapping_add(1) == self.end(ToClient).start => {}
            _ => return Err(CloseReason::IrregularHandshake),
        }
        Ok(Disposition::ForwardEmpty)
    }

    /// Moves the handshake on. False if the segment does not fit it.
    pub(super) fn completes_handshake<W: Wire>(
        &mut self,
        segment: &Segment<'_, E>,
        wire: &mut W,
    ) -> Result<bool, CloseReason> {
        let (own, peer) = (segment.direction, segment.direction.reverse());
        Ok(match (self.stage, own) {
            (Stage::Established, _) => true,
            (Stage::SynAnswered | Stage::Open, ToServer) => {
                let fits = segment.ack == Some(self.end(peer).start)
                    && (!segment.is_bare() || segment.seq == self.end(own).start);
                if fits {
                    self.stage = Stage::Open;
                }
                fits
            }
            (Stage::Open, ToClient) => {
                let acknowledges = |ack| self.server_may_expect(ack, None);
                let fits = segment.ack.is_some_and(acknowledges);
                if fits {
                    self.acknowledge(ToServer, segment.ack, wire)?;
                    self.establish(wire);
                }
                fits
            }
            _ => false,
        })
    }

    pub(super) fn establish<W: Wire>(&mut self, wire: &mut W) {
        if std::mem::replace(&mut self.stage, Stage::Established) == Stage::Established {
            return;
        }
        wire.establish(&self.key);
        if let Some(half) = self.half(ToServer) {
            half.confirm();
        }
        for direction in Direction::BOTH {
            if self.half(direction).is_none() {
                wire.stop_policing(&self.key, direction);
            }
        }
    }
}
