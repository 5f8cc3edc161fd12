//! The table of flows, and the loop between them and the mode.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use crate::flow::Flow;
use crate::ledger::{Ledger, Room};
use crate::limits::IDLE_TIMEOUT;
use crate::quarantine::Quarantine;
use crate::{
    Answer, Answers, CloseReason, Direction, Disposition, FlowId, FlowInfo, FlowKey, Limits, Mode,
    Position, Segment, Wire,
};

struct Entry<E> {
    flow: Flow<E>,
    rule: usize,
    /// Whether the mode has been told of it.
    announced: bool,
    mode_timer: Option<Instant>,
    /// Its place in the schedule. That may be too early, but never too late.
    wake: Instant,
    /// The bytes that the ledger has down for it.
    charged: usize,
}

/// Polices the flows of one [`Wire`] under one [`Mode`].
pub struct Gate<M, W: Wire> {
    mode: M,
    wire: W,
    ids: HashMap<FlowKey, FlowId>,
    entries: HashMap<FlowId, Entry<W::Envelope>>,
    next_id: u64,
    ledger: Ledger,
    /// Its flows still count in the ledger, which bounds it.
    quarantine: Quarantine,
    schedule: BTreeSet<(Instant, FlowId)>,
    answers: Answers,
    /// Flows that may have records to show or bytes to release.
    unsettled: BTreeSet<FlowId>,
}

impl<M: Mode, W: Wire> Gate<M, W> {
    pub fn new(mode: M, wire: W, limits: Limits) -> Self {
        Self {
            mode,
            wire,
            ids: HashMap::new(),
            entries: HashMap::new(),
            next_id: 0,
            ledger: Ledger::new(limits),
            quarantine: Quarantine::default(),
            schedule: BTreeSet::new(),
            answers: Answers::default(),
            unsettled: BTreeSet::new(),
        }
    }

    pub fn wire(&mut self) -> &mut W {
        &mut self.wire
    }

    pub fn flows(&self) -> usize {
        self.entries.len()
    }

    /// Bytes of stream buffers.
    pub fn memory(&self) -> usize {
        self.ledger.memory()
    }

    /// When to call [`Self::tick`] next.
    pub fn deadline(&self) -> Option<Instant> {
        self.schedule.first().map(|&(wake, _)| wake)
    }

    /// Takes one segment. What can be released has been by the time this returns.
    pub fn receive(&mut self, segment: &Segment<'_, W::Envelope>, now: Instant) -> Disposition {
        let disposition = self.dispatch(segment, now);
        self.settle(now);
        disposition
    }

    /// Lets the mode answer between its callbacks, and acts on the answers.
    pub fn with_mode<T>(
        &mut self,
        now: Instant,
        call: impl FnOnce(&mut M, &mut Answers) -> T,
    ) -> T {
        let result = call(&mut self.mode, &mut self.answers);
        self.settle(now);
        result
    }

    /// Runs the timers that are due.
    pub fn tick(&mut self, now: Instant) {
        let due = self.schedule.range(..=(now, FlowId(u64::MAX)));
        for (wake, id) in due.copied().collect::<Vec<_>>() {
            let Some(entry) = self.entries.get_mut(&id) else {
                continue;
            };
            if let Err(reason) = entry.flow.expire(now, &mut self.wire) {
                self.close(id, reason, now);
                continue;
            }
            if entry.mode_timer.take_if(|at| *at <= now).is_some() {
                self.mode.timer(id, now, &mut self.answers);
            }
            // Settling brings this forward to the flow's real deadline.
            self.schedule.remove(&(wake, id));
            entry.wake = now + IDLE_TIMEOUT;
            self.schedule.insert((entry.wake, id));
            self.unsettled.insert(id);
        }
        self.settle(now);
    }

    /// Starts to police a connection in mid-stream, at one record boundary for each direction. No
    /// byte from those positions on may have reached its receiver. Earlier bytes pass unjudged
    /// until they are acknowledged. `None` if the flow is known already or there is no room.
    pub fn adopt(
        &mut self,
        info: &FlowInfo,
        positions: [Position; 2],
        now: Instant,
    ) -> Option<FlowId> {
        let (client, server) = (info.client, info.server);
        let key = FlowKey { client, server };
        if self.ids.contains_key(&key) {
            return None;
        }
        let id = self.admit(Flow::adopted(key, positions, now), info.rule, now);
        if id.is_some() {
            self.wire.establish(&key);
        }
        self.settle(now);
        id
    }

    fn dispatch(&mut self, segment: &Segment<'_, W::Envelope>, now: Instant) -> Disposition {
        if segment.syn && (segment.fin || segment.rst) {
            return Disposition::Dropped;
        }
        let opens =
            segment.syn && segment.ack.is_none() && segment.direction == Direction::ToServer;
        if let Some(&id) = self.ids.get(&segment.key)
            && let Some(Entry { flow, .. }) = self.entries.get_mut(&id)
        {
            if !opens || flow.began_with(segment) {
                let allowance = self.ledger.allowance(segment.key.client.ip());
                self.unsettled.insert(id);
                return match flow.receive(segment, now, allowance, &mut self.wire) {
                    Ok(disposition) => disposition,
                    Err(reason) => {
                        self.close(id, reason, now);
                        match reason {
                            CloseReason::Aborted => Disposition::ForwardEmpty,
                            _ => Disposition::Dropped,
                        }
                    }
                };
            }
            let reason = match flow.both_sent_fin() {
                true => CloseReason::Finished,
                false => CloseReason::Replaced,
            };
            self.close(id, reason, now);
        }
        while let Some((key, id)) = self.quarantine.discharge(now) {
            self.ledger.remove(key.client.ip(), id, 0);
        }
        match segment.rule {
            Some(_) if opens && self.quarantine.holds(&segment.key) => Disposition::Dropped,
            Some(rule) if opens => match self.admit(Flow::from_syn(segment, now), rule, now) {
                Some(_) => Disposition::ForwardEmpty,
                None => Disposition::Refuse,
            },
            // It came only because of the flow that it has just replaced: no rule polices it.
            None if opens => Disposition::ForwardEmpty,
            _ => Disposition::Refuse,
        }
    }

    fn admit(&mut self, flow: Flow<W::Envelope>, rule: usize, now: Instant) -> Option<FlowId> {
        let client = flow.key.client.ip();
        match self.ledger.room(client) {
            Room::Free => {}
            Room::InPlaceOf(half_open) => self.close(half_open, CloseReason::Overload, now),
            Room::Full => return None,
        }
        if !self.wire.track(&flow.key) {
            return None;
        }
        let id = FlowId(self.next_id);
        self.next_id += 1;
        let wake = flow.deadline();
        self.ledger.add(client, id);
        self.ids.insert(flow.key, id);
        self.schedule.insert((wake, id));
        self.unsettled.insert(id);
        let entry = Entry {
            flow,
            rule,
            announced: false,
            mode_timer: None,
            wake,
            charged: 0,
        };
        self.entries.insert(id, entry);
        Some(id)
    }

    fn close(&mut self, id: FlowId, reason: CloseReason, now: Instant) {
        let Some(entry) = self.entries.remove(&id) else {
            return;
        };
        let key = entry.flow.key;
        self.ids.remove(&key);
        self.schedule.remove(&(entry.wake, id));
        let client = key.client.ip();
        if entry.flow.is_unconfirmed() {
            self.ledger.opened(client, id);
            self.ledger.recharge(client, entry.charged, 0);
            self.quarantine.add(key, id, now);
        } else {
            self.ledger.remove(client, id, entry.charged);
        }
        // The wire forgets first, so that whatever the resets provoke finds no flow.
        let resets = !matches!(reason, CloseReason::Finished | CloseReason::Aborted);
        let progress = resets.then(|| self.wire.progress(&key));
        self.wire.forget(&key, reason);
        if let Some(progress) = progress {
            entry.flow.reset(progress, &mut self.wire);
        }
        if entry.announced {
            self.mode.close(id, reason, now, &mut self.answers);
        }
    }

    /// Alternates between the mode's answers and its next question until neither is left. A flow
    /// releases last, so that bytes approved together leave together.
    fn settle(&mut self, now: Instant) {
        loop {
            while let Some((id, answer)) = self.answers.pop() {
                self.apply(id, answer, now);
            }
            let Some(&id) = self.unsettled.first() else {
                return;
            };
            match self.ask(id, now) {
                Ok(true) => {}
                Ok(false) => {
                    self.unsettled.remove(&id);
                    self.release(id, now);
                }
                Err(reason) => self.close(id, reason, now),
            }
        }
    }

    /// Tells the mode the next thing that it has to know about a flow, if there is one.
    fn ask(&mut self, id: FlowId, now: Instant) -> Result<bool, CloseReason> {
        let entry = self.entries.get_mut(&id);
        let Some(entry) = entry.filter(|entry| entry.flow.is_open()) else {
            return Ok(false);
        };
        if !std::mem::replace(&mut entry.announced, true) {
            let FlowKey { client, server } = entry.flow.key;
            let info = FlowInfo {
                client,
                server,
                rule: entry.rule,
            };
            self.ledger.opened(client.ip(), id);
            self.mode.open(id, &info, now, &mut self.answers);
            return Ok(true);
        }
        for direction in Direction::BOTH {
            if let Some(half) = entry.flow.half(direction)
                && let Some((number, record)) = half.next_record(now)?
            {
                self.mode
                    .record(id, direction, number, record, now, &mut self.answers);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn apply(&mut self, id: FlowId, answer: Answer, now: Instant) {
        let Some(entry) = self.entries.get_mut(&id).filter(|entry| entry.announced) else {
            return;
        };
        self.unsettled.insert(id);
        match answer {
            Answer::Approve { direction, number } => {
                if let Some(half) = entry.flow.half(direction) {
                    half.records.approve(number);
                }
            }
            Answer::Skip { direction, bytes } => {
                if let Some(half) = entry.flow.half(direction) {
                    half.records.skip(bytes);
                }
            }
            Answer::StopPolicing { direction } => {
                entry.flow.stop_policing(direction, &mut self.wire);
            }
            Answer::SetTimer { at } => entry.mode_timer = at,
            Answer::Refuse => self.close(id, CloseReason::Refused, now),
        }
    }

    fn release(&mut self, id: FlowId, now: Instant) {
        let Some(entry) = self.entries.get_mut(&id) else {
            return;
        };
        entry.flow.release(now, &mut self.wire);

        let memory = entry.flow.memory();
        let before = std::mem::replace(&mut entry.charged, memory);
        self.ledger
            .recharge(entry.flow.key.client.ip(), before, memory);

        // Only ever brought forward, so a busy flow seldom touches the schedule or the host's timer.
        let deadline = entry.flow.deadline();
        let deadline = entry.mode_timer.map_or(deadline, |at| at.min(deadline));
        if deadline < entry.wake {
            self.schedule.remove(&(entry.wake, id));
            self.schedule.insert((deadline, id));
            entry.wake = deadline;
        }
    }
}
