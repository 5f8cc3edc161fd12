//! Takes each client query to exactly one reply: from the policy, the cache, the resolver or a
//! time-out.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use hickory_proto::op::{Header, MessageType, ResponseCode};
use hickory_proto::serialize::binary::BinDecodable;

use super::answer::{Answer, Failure};
use super::cache::Cache;
use super::query::{Question, Request, Transport};
use super::wire::{self, Layout};

/// Just under the five seconds after which the C library gives up without a reason.
pub(super) const TIMEOUT: Duration = Duration::from_secs(4);
/// About as many as can be proved within the time-out.
pub(super) const MAX_LOOKUPS: usize = 4096;
pub(super) const MAX_WAITERS: usize = 8192;
pub(super) const MAX_IN_FLIGHT: usize = 128;
/// How many connections may close with the same query first in line.
pub(super) const MAX_LOSSES: u8 = 3;
/// Short names that a resolver answers without asking another server, in order of preference.
const PROBE_NAMES: [&[u8]; 3] = [b"\x09localhost\0", b"\0", b"\x07invalid\0"];

/// Says whether a wire-format name is allowed, or `None` while the policy is unknown.
pub(crate) trait Policy: Fn(&[u8]) -> Option<bool> {}
impl<F: Fn(&[u8]) -> Option<bool>> Policy for F {}

/// One question for the resolver, and every client that waits for its answer.
struct Lookup<C> {
    question: Question,
    /// Empty for a probe.
    waiters: Vec<(C, Request)>,
    deadline: Instant,
    upstream_id: Option<u16>,
    losses: u8,
    /// The count of policy changes when it was sent.
    sent_under: Option<u64>,
}

/// A query to send in a TLS record of its own.
pub(crate) struct Outgoing {
    /// With its length prefix.
    pub bytes: Vec<u8>,
    pub is_probe: bool,
}

/// `C` is whatever the caller needs to route a reply to its client.
pub(crate) struct Lookups<C> {
    cache: Cache,
    padding: usize,
    /// By serial number, which is also the order of their deadlines.
    lookups: BTreeMap<u64, Lookup<C>>,
    by_question: HashMap<Question, u64>,
    unsent: BTreeSet<u64>,
    in_flight: HashMap<u16, u64>,
    waiters: usize,
    next_serial: u64,
    next_id: u16,
    policy_changes: u64,
    last_name_sent: Option<Vec<u8>>,
    replies: VecDeque<(C, Vec<u8>)>,
}

impl<C> Lookups<C> {
    pub fn new(cache_entries: usize, padding: usize) -> Self {
        Self {
            cache: Cache::new(cache_entries),
            padding,
            lookups: BTreeMap::new(),
            by_question: HashMap::new(),
            unsent: BTreeSet::new(),
            in_flight: HashMap::new(),
            waiters: 0,
            next_serial: 0,
            next_id: 0,
            policy_changes: 0,
            last_name_sent: None,
            replies: VecDeque::new(),
        }
    }

    /// How long the machine has slept in all, which the `Instant`s given here leave out.
    pub fn set_time_suspended(&mut self, total: Duration) {
        self.cache.time_suspended = total;
    }

    /// Takes a client's message. Returns false if it is no query and will get no reply.
    pub fn ask(
        &mut self,
        client: C,
        message: &[u8],
        transport: Transport,
        policy: impl Policy,
        now: Instant,
    ) -> bool {
        let Some((request, question)) = Request::parse(message, transport) else {
            return false;
        };
        let reply = match question.map(|question| (policy(question.name()), question)) {
            Err(code) => Answer::error(code).reply(&request, 0),
            Ok((Some(false), _)) => Answer::blocked().reply(&request, 0),
            Ok((_, question)) if question.is_transfer() => {
                Answer::error(ResponseCode::NotImp).reply(&request, 0)
            }
            Ok((allowed, question)) => {
                if let Some((answer, age)) = allowed.and_then(|_| self.cache.get(&question, now)) {
                    answer.reply(&request, age)
                } else if self.waiters < MAX_WAITERS
                    && let Some(lookup) = self.join_or_start(question, now)
                {
                    lookup.waiters.push((client, request));
                    self.waiters += 1;
                    return true;
                } else {
                    Answer::failed(Failure::Overloaded).reply(&request, 0)
                }
            }
        };
        self.replies.push_back((client, reply));
        true
    }

    /// Queues a cheap allowed query that no client waits for, if there is one.
    pub fn probe(&mut self, policy: impl Policy, now: Instant) {
        // The resolver has already seen the last name, so repeating it tells it nothing.
        let mut names = PROBE_NAMES
            .iter()
            .copied()
            .chain(self.last_name_sent.as_deref());
        if let Some(name) = names.find(|name| policy(name) == Some(true)) {
            self.join_or_start(Question::address_of(name), now);
        }
    }

    fn join_or_start(&mut self, question: Question, now: Instant) -> Option<&mut Lookup<C>> {
        if let Some(serial) = self.by_question.get(&question) {
            return self.lookups.get_mut(serial);
        }
        if self.lookups.len() == MAX_LOOKUPS {
            return None;
        }
        self.next_serial += 1;
        self.by_question.insert(question.clone(), self.next_serial);
        self.unsent.insert(self.next_serial);
        Some(self.lookups.entry(self.next_serial).or_insert(Lookup {
            question,
            waiters: Vec::new(),
            deadline: now + TIMEOUT,
            upstream_id: None,
            losses: 0,
            sent_under: None,
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.lookups.is_empty()
    }

    fn can_send(&self) -> bool {
        !self.unsent.is_empty() && self.in_flight.len() < MAX_IN_FLIGHT
    }

    /// The oldest unsent query that the policy allows at this moment.
    pub fn next_query(&mut self, policy: impl Policy) -> Option<Outgoing> {
        while self.can_send() {
            let serial = *self.unsent.first()?;
            let lookup = &self.lookups[&serial];
            let sent_under = lookup.sent_under.unwrap_or(self.policy_changes);
            let answer = match policy(lookup.question.name())? {
                true if sent_under == self.policy_changes => return self.send(serial),
                // Sending it again would give the gateway a second bit of the name.
                true => Answer::failed(Failure::Unreachable),
                false => Answer::blocked(),
            };
            self.finish(serial, &answer);
        }
        None
    }

    fn send(&mut self, serial: u64) -> Option<Outgoing> {
        let lookup = self.lookups.get_mut(&serial)?;
        self.next_id = self.next_id.wrapping_add(1);
        while self.in_flight.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        self.unsent.remove(&serial);
        self.in_flight.insert(self.next_id, serial);
        lookup.upstream_id = Some(self.next_id);
        lookup.sent_under = Some(self.policy_changes);

        let (name, is_probe) = (lookup.question.name(), lookup.waiters.is_empty());
        // A probe with a well-known name has nothing to hide, and costs less to prove unpadded.
        let padding = if is_probe && PROBE_NAMES.contains(&name) {
            0
        } else {
            self.last_name_sent = Some(name.to_vec());
            self.padding
        };
        let bytes = wire::framed(&lookup.question.encode(self.next_id, padding));
        Some(Outgoing { bytes, is_probe })
    }

    /// Takes a message from the resolver. Returns the idle time-out that it announces, if any.
    pub fn receive(&mut self, message: &[u8], now: Instant) -> Option<Duration> {
        let header = Header::from_bytes(message).ok()?;
        let serial = *self.in_flight.get(&header.id)?;
        if header.message_type != MessageType::Response {
            return None;
        }
        let Some(layout) = Layout::parse(message) else {
            self.finish(serial, &Answer::failed(Failure::BadAnswer));
            return None;
        };
        let asked = &self.lookups[&serial].question;
        if layout.question.is_some_and(|echo| !asked.is_spelt(echo)) {
            return None;
        }
        let answer = Answer::from_resolver(message, &layout);
        let question = self.finish(serial, &answer)?;
        self.cache.insert(question, answer, now);

        let tenths = layout
            .opt?
            .option(wire::OPTION_KEEPALIVE)?
            .try_into()
            .ok()?;
        Some(Duration::from_millis(100) * u16::from_be_bytes(tenths).into())
    }

    /// Queues the unanswered queries for the next connection, and forgets probes.
    pub fn connection_lost(&mut self) {
        // Only the oldest takes the blame, or a resolver that closes after every few answers
        // would fail queries that it never read.
        let oldest = self.in_flight.values().min().copied();
        self.unsent
            .extend(self.in_flight.drain().map(|(_, serial)| serial));
        for (&serial, lookup) in &mut self.lookups {
            lookup.upstream_id = None;
            lookup.losses += u8::from(Some(serial) == oldest);
        }
        self.finish_all(&Answer::failed(Failure::Unreachable), |lookup| {
            lookup.waiters.is_empty() || lookup.losses == MAX_LOSSES
        });
    }

    /// Answers every waiting query that a new policy blocks.
    pub fn policy_changed(&mut self, policy: impl Policy) {
        self.policy_changes += 1;
        self.finish_all(&Answer::blocked(), |lookup| {
            policy(lookup.question.name()) == Some(false)
        });
    }

    pub fn fail_all(&mut self, failure: Failure) {
        self.finish_all(&Answer::failed(failure), |_| true);
    }

    pub fn deadline(&self) -> Option<Instant> {
        Some(self.lookups.first_key_value()?.1.deadline)
    }

    /// Fails the queries whose time is up.
    pub fn expire(&mut self, failure: Failure, now: Instant) {
        while let Some((&serial, lookup)) = self.lookups.first_key_value()
            && lookup.deadline <= now
        {
            self.finish(serial, &Answer::failed(failure));
        }
    }

    pub fn next_reply(&mut self) -> Option<(C, Vec<u8>)> {
        self.replies.pop_front()
    }

    fn finish_all(&mut self, answer: &Answer, wanted: impl Fn(&Lookup<C>) -> bool) {
        let chosen = self.lookups.iter().filter(|(_, lookup)| wanted(lookup));
        for serial in chosen.map(|(&serial, _)| serial).collect::<Vec<_>>() {
            self.finish(serial, answer);
        }
    }

    fn finish(&mut self, serial: u64, answer: &Answer) -> Option<Question> {
        let lookup = self.lookups.remove(&serial)?;
        self.by_question.remove(&lookup.question);
        self.unsent.remove(&serial);
        if let Some(id) = lookup.upstream_id {
            self.in_flight.remove(&id);
        }
        self.waiters -= lookup.waiters.len();
        for (client, request) in lookup.waiters {
            self.replies.push_back((client, answer.reply(&request, 0)));
        }
        Some(lookup.question)
    }
}
