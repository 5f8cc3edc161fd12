//! The loop itself: turns, timers, signals and watched descriptors.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, mem};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::event::{Event, Timer, Token};
use crate::ring::{Completion, Operation, Output, Ring};
use crate::stream::Stream;

/// How long a multishot operation rests after an error, such as having no descriptor left.
const RETRY: Duration = Duration::from_millis(100);

pub(crate) struct Source {
    pub fd: Rc<OwnedFd>,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Stream(Stream),
    Listener,
    Datagrams,
    Watched,
    Signals(SignalFd),
}

/// What a timer does when it fires.
pub(crate) enum Alarm {
    Report,
    Listen,
    Close,
}

/// One thread's event loop. It cannot move to another thread.
pub struct Reactor {
    ring: Ring,
    /// An error from submitting in mid-turn, which the next turn reports.
    broken: Option<io::Error>,
    last_token: u64,
    pub(crate) sources: HashMap<Token, Source>,
    pub(crate) events: VecDeque<Event>,
    pub(crate) timers: BTreeMap<Timer, Alarm>,
    /// Sources that start to listen for input in the next turn.
    pub(crate) to_listen: VecDeque<Token>,
    /// Streams that found no receive buffer in the last turn.
    pub(crate) starved: Vec<Token>,
    /// Streams with bytes to send, in the order in which they got them.
    pub(crate) to_send: VecDeque<Token>,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        let ring = Ring::new().map_err(|error| {
            let advice =
                "it needs Linux 6.1 or newer, and no sysctl or seccomp filter that forbids it";
            io::Error::new(
                error.kind(),
                format!("cannot set up io_uring ({advice}): {error}"),
            )
        })?;
        Ok(Self {
            ring,
            broken: None,
            last_token: 0,
            sources: HashMap::new(),
            events: VecDeque::new(),
            timers: BTreeMap::new(),
            to_listen: VecDeque::new(),
            starved: Vec::new(),
            to_send: VecDeque::new(),
        })
    }

    /// Submits what is queued and waits until something happens or `deadline` comes. A deadline
    /// that has passed makes the turn non-blocking. A turn may end with no event.
    pub fn turn(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        self.start_sends();
        for token in mem::take(&mut self.starved)
            .into_iter()
            .chain(mem::take(&mut self.to_listen))
        {
            self.listen(token);
        }
        let first_timer = self.timers.keys().next().map(|timer| timer.deadline);
        let idle = self.events.is_empty() && self.to_listen.is_empty() && self.starved.is_empty();
        let timeout = if idle && self.to_send.is_empty() {
            let wake = deadline.into_iter().chain(first_timer).min();
            wake.map(|wake| wake.saturating_duration_since(Instant::now()))
        } else {
            Some(Duration::ZERO)
        };
        self.enter(timeout);
        self.fire_timers();
        self.broken.take().map_or(Ok(()), Err)
    }

    /// Gives the kernel all that it will take of what is queued, without waiting. Call it before a
    /// long computation. It can add events, as a turn does.
    pub fn flush(&mut self) {
        self.start_sends();
        while self.ring.queued() > 0 && self.broken.is_none() {
            self.enter(Some(Duration::ZERO));
            self.start_sends();
        }
    }

    /// The next event. Take them all between one turn and the next.
    pub fn next_event(&mut self) -> Option<Event> {
        while let Some(event) = self.events.pop_front() {
            let Some(token) = event.token() else {
                return Some(event);
            };
            let reported = self
                .sources
                .get(&token)
                .is_some_and(|source| match &source.kind {
                    Kind::Stream(stream) => !stream.is_finishing(),
                    _ => true,
                });
            match event {
                Event::Failed { stream, .. } => self.close(stream),
                Event::Accepted { stream, .. } if !reported => self.close(stream),
                _ => {}
            }
            if reported {
                return Some(event);
            }
        }
        None
    }

    /// Closes a socket or descriptor at once, with whatever is still queued on it.
    pub fn close(&mut self, token: Token) {
        if let Some(source) = self.sources.remove(&token)
            && Rc::strong_count(&source.fd) > 1
        {
            self.submit(token, source.fd, Operation::Cancel);
        }
    }

    /// Asks for an [`Event::Timer`] at `deadline`.
    pub fn set_timer(&mut self, deadline: Instant) -> Timer {
        let timer = Timer {
            deadline,
            token: self.new_token(),
        };
        self.timers.insert(timer, Alarm::Report);
        timer
    }

    /// After this the timer is not reported, even if it is due.
    pub fn cancel_timer(&mut self, timer: Timer) {
        if self.timers.remove(&timer).is_none() {
            self.events
                .retain(|event| !matches!(event, Event::Timer(due) if *due == timer));
        }
    }

    /// Asks for an [`Event::Readable`] whenever the kernel wakes the readers of `fd`, such as a
    /// BPF ring buffer or a [`Mailbox`](crate::Mailbox).
    pub fn watch(&mut self, fd: impl AsFd) -> io::Result<Token> {
        Ok(self.add(fd.as_fd().try_clone_to_owned()?, Kind::Watched))
    }

    /// Turns these signals into events. Call it before starting any thread: threads inherit the
    /// signal mask, and one that does not block a signal would receive it.
    pub fn catch_signals(&mut self, signals: &[Signal]) -> io::Result<()> {
        let set: SigSet = signals.iter().copied().collect();
        set.thread_block()?;
        let reader = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        self.add(reader.as_fd().try_clone_to_owned()?, Kind::Signals(reader));
        Ok(())
    }

    fn new_token(&mut self) -> Token {
        self.last_token += 1;
        Token(self.last_token)
    }

    pub(crate) fn add(&mut self, fd: OwnedFd, kind: Kind) -> Token {
        let token = self.new_token();
        self.sources.insert(
            token,
            Source {
                fd: Rc::new(fd),
                kind,
            },
        );
        self.to_listen.push_back(token);
        token
    }

    pub(crate) fn submit(&mut self, token: Token, fd: Rc<OwnedFd>, operation: Operation) {
        while self.ring.is_full() {
            if self.broken.is_some() {
                return;
            }
            self.enter(Some(Duration::ZERO));
        }
        self.ring.queue(token, fd, operation);
    }

    fn listen(&mut self, token: Token) {
        let Some(Source { fd, kind }) = self.sources.get_mut(&token) else {
            return;
        };
        let operation = match kind {
            Kind::Stream(stream) => stream.start_receiving().then_some(Operation::Receive),
            Kind::Listener => Some(Operation::Accept),
            Kind::Datagrams => Some(Operation::ReceiveFrom),
            Kind::Watched | Kind::Signals(_) => Some(Operation::Poll),
        };
        if let Some(operation) = operation {
            let fd = fd.clone();
            self.submit(token, fd, operation);
        }
    }

    fn enter(&mut self, timeout: Option<Duration>) {
        if let Err(error) = self.ring.enter(timeout) {
            self.broken = Some(error);
        }
        while let Some(completion) = self.ring.next_completion() {
            self.complete(completion);
        }
    }

    fn complete(
        &mut self,
        Completion {
            token,
            result,
            finished,
        }: Completion,
    ) {
        let Some(source) = self.sources.get(&token) else {
            return;
        };
        match finished {
            Some(Operation::Receive) => return self.received(token, result),
            Some(Operation::Connect(_)) => return self.connected(token, result),
            Some(Operation::Send(bytes, offset)) => return self.sent(token, bytes, offset, result),
            Some(Operation::SendTo(_) | Operation::Cancel) | None => {}
            Some(Operation::Accept | Operation::Poll | Operation::ReceiveFrom) => match &result {
                Err(error) if error.raw_os_error() != Some(libc::ENOBUFS) => {
                    self.timers.insert(
                        Timer {
                            deadline: Instant::now() + RETRY,
                            token,
                        },
                        Alarm::Listen,
                    );
                }
                _ => self.to_listen.push_back(token),
            },
        }
        match (result, &source.kind) {
            (Ok(Output::Connection(fd)), _) => self.accepted(token, fd),
            (Ok(Output::Datagram(peer, data)), _) => self.events.push_back(Event::Datagram {
                socket: token,
                peer,
                data,
            }),
            (Ok(_), Kind::Watched) => self.events.push_back(Event::Readable(token)),
            (Ok(_), Kind::Signals(reader)) => {
                while let Ok(Some(info)) = reader.read_signal() {
                    self.events
                        .extend(Signal::try_from(info.ssi_signo as i32).map(Event::Signal));
                }
            }
            _ => {}
        }
    }

    fn fire_timers(&mut self) {
        let now = Instant::now();
        while let Some(first) = self
            .timers
            .first_entry()
            .filter(|first| first.key().deadline <= now)
        {
            match first.remove_entry() {
                (timer, Alarm::Report) => self.events.push_back(Event::Timer(timer)),
                (timer, Alarm::Listen) => self.to_listen.push_back(timer.token),
                (timer, Alarm::Close) => self.close(timer.token),
            }
        }
    }
}
