//! The stub's listening sockets, and its clients' TCP connections.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use veilgate_reactor::{Event, Peer, Reactor, Token};

use crate::Error;
use crate::dns::{Frames, Transport, framed};

const MAX_CONNECTIONS: usize = 256;
/// A connection with this many unanswered queries, or this many unread bytes of replies, is not
/// read from until it has fewer.
const MAX_PIPELINED: usize = 64;
const MAX_UNSENT: usize = 64 << 10;
/// Counted from the last whole query, so that a trickle of bytes holds nothing open.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a reply goes.
#[derive(Clone, Copy)]
pub(crate) enum Client {
    Udp { socket: Token, peer: Peer },
    Tcp(Token),
}

/// Takes a client's message, and says whether a reply will follow.
pub(crate) trait Ask: FnMut(Client, &[u8], Transport) -> bool {}
impl<F: FnMut(Client, &[u8], Transport) -> bool> Ask for F {}

struct Connection {
    queries: Frames,
    unanswered: usize,
    /// The client has shut down its side, and only waits for replies.
    ended: bool,
    deadline: Instant,
}

pub(crate) struct Clients {
    sockets: HashSet<Token>,
    connections: HashMap<Token, Connection>,
    /// Connections that may have a query to read, or be finished.
    stirred: BTreeSet<Token>,
}

impl Clients {
    pub fn listen(addresses: &[SocketAddr], reactor: &mut Reactor) -> Result<Self, Error> {
        let mut sockets = HashSet::new();
        for &address in addresses {
            let failed = |error| Error::Listen { address, error };
            sockets.insert(reactor.bind_udp(address).map_err(failed)?);
            sockets.insert(reactor.listen_tcp(address, None).map_err(failed)?);
        }
        Ok(Self {
            sockets,
            connections: HashMap::new(),
            stirred: BTreeSet::new(),
        })
    }

    pub fn owns(&self, token: Token) -> bool {
        self.sockets.contains(&token) || self.connections.contains_key(&token)
    }

    /// Takes an event for a token that it [`owns`](Self::owns).
    pub fn handle(&mut self, event: Event, reactor: &mut Reactor, mut ask: impl Ask, now: Instant) {
        match event {
            Event::Datagram { socket, peer, data } => {
                ask(Client::Udp { socket, peer }, &data, Transport::Udp);
            }
            Event::Accepted { stream, .. } => self.accept(stream, reactor, now),
            Event::Received { stream, data } => {
                reactor.set_paused(stream, true);
                self.stir(stream, |connection| connection.queries.push(&data));
            }
            Event::Ended(stream) => self.stir(stream, |connection| connection.ended = true),
            Event::Drained(stream) => self.stir(stream, |_| ()),
            Event::Failed { stream, .. } => self.close(stream, reactor),
            _ => {}
        }
    }

    fn accept(&mut self, stream: Token, reactor: &mut Reactor, now: Instant) {
        if self.connections.len() == MAX_CONNECTIONS {
            let idlest = self
                .connections
                .iter()
                .min_by_key(|(_, connection)| (connection.unanswered > 0, connection.deadline));
            if let Some((&idlest, _)) = idlest {
                self.close(idlest, reactor);
            }
        }
        let connection = Connection {
            queries: Frames::default(),
            unanswered: 0,
            ended: false,
            deadline: now + IDLE_TIMEOUT,
        };
        self.connections.insert(stream, connection);
    }

    fn stir(&mut self, stream: Token, change: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.connections.get_mut(&stream) {
            change(connection);
            self.stirred.insert(stream);
        }
    }

    fn close(&mut self, stream: Token, reactor: &mut Reactor) {
        self.connections.remove(&stream);
        reactor.close(stream);
    }

    /// Takes the queries that TCP clients have room for, and closes connections that are over.
    pub fn tick(&mut self, reactor: &mut Reactor, mut ask: impl Ask, now: Instant) {
        for stream in std::mem::take(&mut self.stirred) {
            if let Some(connection) = self.connections.get_mut(&stream)
                && !connection.read(stream, reactor, &mut ask, now)
            {
                self.connections.remove(&stream);
                reactor.finish(stream);
            }
        }
        let idle = self
            .connections
            .extract_if(|_, connection| connection.deadline <= now);
        idle.for_each(|(stream, _)| reactor.close(stream));
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let idle = self
            .connections
            .values()
            .map(|connection| connection.deadline);
        idle.chain(self.stirred.first().map(|_| now)).min()
    }

    pub fn reply(&mut self, client: Client, reply: Vec<u8>, reactor: &mut Reactor) {
        match client {
            Client::Udp { socket, peer } => reactor.send_to(socket, peer, reply),
            Client::Tcp(stream) => match reactor.send(stream, &framed(&reply)) {
                Ok(()) => self.stir(stream, |connection| connection.unanswered -= 1),
                Err(_) => self.close(stream, reactor),
            },
        }
    }
}

impl Connection {
    /// Returns whether the connection is still of use.
    fn read(
        &mut self,
        stream: Token,
        reactor: &mut Reactor,
        ask: &mut impl Ask,
        now: Instant,
    ) -> bool {
        while self.unanswered < MAX_PIPELINED && reactor.unsent(stream) < MAX_UNSENT {
            let Some(message) = self.queries.pop() else {
                reactor.set_paused(stream, false);
                return !self.ended || self.unanswered > 0;
            };
            if ask(Client::Tcp(stream), message, Transport::Tcp) {
                self.unanswered += 1;
                self.deadline = now + IDLE_TIMEOUT;
            }
        }
        true
    }
}
