//! What the gate asks of a mode, and what a mode may answer.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Instant;

/// Names one TCP connection within one gate. Never reused, not even when its 4-tuple is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub u64);

/// One half of a connection. The client is on the LAN side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    ToServer,
    ToClient,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::ToServer, Self::ToClient];

    pub fn reverse(self) -> Self {
        match self {
            Self::ToServer => Self::ToClient,
            Self::ToClient => Self::ToServer,
        }
    }
}

/// What is known of a flow before its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowInfo {
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// The index of the rule that matched.
    pub rule: usize,
}

/// Why a flow ended. The gate resets both ends for all but the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CloseReason {
    /// Both ends closed, and each acknowledged the other's FIN.
    Finished,
    /// One of the ends sent a reset.
    Aborted,
    /// The mode refused it.
    Refused,
    VerdictTimeout,
    Idle,
    NotTls,
    DifferingRetransmission,
    UrgentData,
    /// Bytes after a FIN, or a FIN before bytes already seen.
    MisplacedFin,
    /// An end acknowledged bytes that the gate never released.
    FalseAcknowledgement,
    /// A simultaneous open, or a server that changed its initial sequence number.
    IrregularHandshake,
    /// A new connection took over the 4-tuple.
    Replaced,
    Overload,
}

impl CloseReason {
    pub const ALL: [Self; 13] = [
        Self::Finished,
        Self::Aborted,
        Self::Refused,
        Self::VerdictTimeout,
        Self::Idle,
        Self::NotTls,
        Self::DifferingRetransmission,
        Self::UrgentData,
        Self::MisplacedFin,
        Self::FalseAcknowledgement,
        Self::IrregularHandshake,
        Self::Replaced,
        Self::Overload,
    ];

    /// The name of its counter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "closed_finished",
            Self::Aborted => "closed_aborted",
            Self::Refused => "closed_refused",
            Self::VerdictTimeout => "closed_verdict_timeout",
            Self::Idle => "closed_idle",
            Self::NotTls => "closed_not_tls",
            Self::DifferingRetransmission => "closed_differing_retransmission",
            Self::UrgentData => "closed_urgent_data",
            Self::MisplacedFin => "closed_misplaced_fin",
            Self::FalseAcknowledgement => "closed_false_acknowledgement",
            Self::IrregularHandshake => "closed_irregular_handshake",
            Self::Replaced => "closed_replaced",
            Self::Overload => "closed_overload",
        }
    }
}

/// A source of verdicts. One object serves all of a gate's flows.
///
/// A flow gets one `open`, then records and timers, then one `close`. Any call may answer for any
/// flow, and so may the mode's host between calls. Answers for a closed flow are ignored. A record
/// that stays unanswered for too long resets its flow.
pub trait Mode {
    /// The TCP handshake is complete. Both directions start out policed.
    fn open(&mut self, flow: FlowId, info: &FlowInfo, now: Instant, answers: &mut Answers);

    /// A whole record, header included, shown once and in order, even while earlier ones are
    /// unanswered. `number` counts every record of the direction from 0, whatever its type.
    fn record(
        &mut self,
        flow: FlowId,
        direction: Direction,
        number: u64,
        record: &[u8],
        now: Instant,
        answers: &mut Answers,
    );

    /// The time given to [`Answers::set_timer`] has come.
    fn timer(&mut self, flow: FlowId, now: Instant, answers: &mut Answers);

    /// The flow is gone, for whatever reason, the mode's own refusal included.
    fn close(&mut self, flow: FlowId, reason: CloseReason, now: Instant, answers: &mut Answers);
}

/// One entry of [`Answers`], whose methods say what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Approve { direction: Direction, number: u64 },
    Refuse,
    Skip { direction: Direction, bytes: u64 },
    StopPolicing { direction: Direction },
    SetTimer { at: Option<Instant> },
}

/// A mode's answers. The gate applies them in order, before it shows the next record.
#[derive(Debug, Default)]
pub struct Answers(VecDeque<(FlowId, Answer)>);

impl Answers {
    /// Approves one record that has been shown. Records may be approved in any order; the receiver
    /// gets one only when all before it are approved too.
    pub fn approve(&mut self, flow: FlowId, direction: Direction, number: u64) {
        self.push(flow, Answer::Approve { direction, number });
    }

    /// Resets the flow. Whatever is still held is dropped.
    pub fn refuse(&mut self, flow: FlowId) {
        self.push(flow, Answer::Refuse);
    }

    /// Approves, unseen, every record that begins within `bytes` bytes of the end of the last one
    /// shown. Skipped records still take their numbers.
    pub fn skip(&mut self, flow: FlowId, direction: Direction, bytes: u64) {
        self.push(flow, Answer::Skip { direction, bytes });
    }

    /// Releases all that the direction holds, unanswered records included, and leaves the rest of
    /// it to the kernel for good.
    pub fn stop_policing(&mut self, flow: FlowId, direction: Direction) {
        self.push(flow, Answer::StopPolicing { direction });
    }

    /// Sets the flow's one timer, replacing any earlier setting.
    pub fn set_timer(&mut self, flow: FlowId, at: Instant) {
        self.push(flow, Answer::SetTimer { at: Some(at) });
    }

    pub fn cancel_timer(&mut self, flow: FlowId) {
        self.push(flow, Answer::SetTimer { at: None });
    }

    /// Takes the oldest answer.
    pub fn pop(&mut self) -> Option<(FlowId, Answer)> {
        self.0.pop_front()
    }

    fn push(&mut self, flow: FlowId, answer: Answer) {
        self.0.push_back((flow, answer));
    }
}
