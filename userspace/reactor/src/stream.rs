//! Connected TCP and Unix sockets.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, mem};

use crate::event::{Event, Timer, Token};
use crate::reactor::{Alarm, Kind, Reactor};
use crate::ring::{Operation, Output};

/// How many unsent bytes a stream may hold, until [`Reactor::set_send_limit`] says otherwise.
pub const DEFAULT_SEND_LIMIT: usize = 1 << 20;
/// A larger send buffer is freed after use, so that one burst does not cost memory for good.
const KEPT_CAPACITY: usize = 1 << 20;
/// How long [`Reactor::finish`] waits for a peer that does not read.
const LINGER: Duration = Duration::from_secs(5);

/// Why nothing was queued.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("the peer is not reading what is sent to it")]
    Full,
    #[error("the connection is closed")]
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Connecting,
    Open,
    Finishing,
}

pub(crate) struct Stream {
    phase: Phase,
    paused: bool,
    receiving: bool,
    ended: bool,
    /// Why a send failed. It is reported after what the peer had sent, which often says why.
    broken: Option<io::Error>,
    /// Bytes that no operation has taken yet.
    queue: Vec<u8>,
    /// Bytes that an operation has taken but not sent.
    sending: usize,
    /// The next `queue`.
    spare: Vec<u8>,
    /// A buffer that was sent only up to an offset.
    partly_sent: Option<(Vec<u8>, usize)>,
    limit: usize,
}

impl Stream {
    pub(crate) fn new(phase: Phase) -> Self {
        Self {
            phase,
            paused: false,
            receiving: false,
            ended: false,
            broken: None,
            queue: Vec::new(),
            sending: 0,
            spare: Vec::new(),
            partly_sent: None,
            limit: DEFAULT_SEND_LIMIT,
        }
    }

    pub(crate) fn is_finishing(&self) -> bool {
        self.phase == Phase::Finishing
    }

    pub(crate) fn start_receiving(&mut self) -> bool {
        let wanted =
            self.phase == Phase::Open && !self.ended && (!self.paused || self.broken.is_some());
        wanted && !mem::replace(&mut self.receiving, true)
    }

    fn unsent(&self) -> usize {
        self.queue.len() + self.sending
    }

    fn next_send(&mut self) -> Option<Operation> {
        if let Some((bytes, offset)) = self.partly_sent.take() {
            return Some(Operation::Send(bytes, offset));
        }
        if self.phase == Phase::Connecting || self.sending > 0 || self.queue.is_empty() {
            return None;
        }
        self.sending = self.queue.len();
        Some(Operation::Send(
            mem::replace(&mut self.queue, mem::take(&mut self.spare)),
            0,
        ))
    }
}

impl Reactor {
    /// Queues a copy of `bytes`: all of them or none. The stream may still be connecting.
    pub fn send(&mut self, stream: Token, bytes: &[u8]) -> Result<(), SendError> {
        self.queue_with_room(stream, bytes.len())?
            .extend_from_slice(bytes);
        Ok(())
    }

    /// Like [`send`](Self::send), but empties `bytes`, as a rule by trading buffers, with no copy.
    pub fn send_buffer(&mut self, stream: Token, bytes: &mut Vec<u8>) -> Result<(), SendError> {
        if bytes.is_empty() {
            return Ok(());
        }
        let queue = self.queue_with_room(stream, bytes.len())?;
        if queue.is_empty() {
            mem::swap(queue, bytes);
        } else {
            queue.append(bytes);
        }
        Ok(())
    }

    /// How many queued bytes the kernel has not taken. [`Event::Drained`] tells when none is left.
    pub fn unsent(&self, stream: Token) -> usize {
        match self.sources.get(&stream).map(|source| &source.kind) {
            Some(Kind::Stream(stream)) => stream.unsent(),
            _ => 0,
        }
    }

    pub fn set_send_limit(&mut self, stream: Token, bytes: usize) {
        if let Some(stream) = self.stream(stream) {
            stream.limit = bytes;
        }
    }

    /// Stops or resumes reading, so that a peer is held back by TCP itself. One buffer may still
    /// arrive, unless this is called while handling the stream's [`Event::Received`].
    pub fn set_paused(&mut self, token: Token, paused: bool) {
        if let Some(stream) = self.stream(token)
            && mem::replace(&mut stream.paused, paused)
            && !paused
        {
            self.to_listen.push_back(token);
        }
    }

    /// Closes a stream once what is queued has been sent, or after five seconds. No event follows.
    pub fn finish(&mut self, token: Token) {
        match self.stream(token) {
            Some(stream)
                if stream.phase != Phase::Connecting
                    && stream.broken.is_none()
                    && stream.unsent() > 0 =>
            {
                stream.phase = Phase::Finishing;
                self.timers.insert(
                    Timer {
                        deadline: Instant::now() + LINGER,
                        token,
                    },
                    Alarm::Close,
                );
            }
            _ => self.close(token),
        }
    }

    /// Takes a stream out, for another reactor to [`adopt`](Self::adopt). That works while handling
    /// its [`Event::Received`], with nothing unsent. At any other time the stream is closed.
    pub fn give_up(&mut self, token: Token) -> Option<OwnedFd> {
        if self
            .stream(token)
            .is_none_or(|stream| stream.receiving || stream.unsent() > 0)
        {
            self.close(token);
            return None;
        }
        Rc::into_inner(self.sources.remove(&token)?.fd)
    }

    /// Takes in a connected socket.
    pub fn adopt(&mut self, socket: OwnedFd) -> Token {
        self.add(socket, Kind::Stream(Stream::new(Phase::Open)))
    }

    fn stream(&mut self, token: Token) -> Option<&mut Stream> {
        match &mut self.sources.get_mut(&token)?.kind {
            Kind::Stream(stream) => Some(stream),
            _ => None,
        }
    }

    fn queue_with_room(&mut self, token: Token, length: usize) -> Result<&mut Vec<u8>, SendError> {
        let Some(Kind::Stream(stream)) =
            self.sources.get_mut(&token).map(|source| &mut source.kind)
        else {
            return Err(SendError::Closed);
        };
        if stream.is_finishing() {
            return Err(SendError::Closed);
        }
        if stream.unsent() + length > stream.limit {
            return Err(SendError::Full);
        }
        if stream.unsent() == 0 {
            self.to_send.push_back(token);
        }
        Ok(&mut stream.queue)
    }

    pub(crate) fn start_sends(&mut self) {
        while let Some(token) = self.to_send.pop_front() {
            if let Some(operation) = self.stream(token).and_then(Stream::next_send) {
                self.submit(token, self.sources[&token].fd.clone(), operation);
            }
        }
    }

    pub(crate) fn connected(&mut self, token: Token, result: io::Result<Output>) {
        let Some(stream) = self.stream(token) else {
            return;
        };
        if let Err(error) = result {
            return self.events.push_back(Event::Failed {
                stream: token,
                error,
            });
        }
        stream.phase = Phase::Open;
        self.to_listen.push_back(token);
        self.to_send.push_back(token);
        self.events.push_back(Event::Connected(token));
    }

    pub(crate) fn received(&mut self, token: Token, result: io::Result<Output>) {
        let Some(stream) = self.stream(token) else {
            return;
        };
        stream.receiving = false;
        let event = match result {
            Ok(Output::Bytes(data)) => {
                self.to_listen.push_back(token);
                Event::Received {
                    stream: token,
                    data,
                }
            }
            Ok(_) => {
                stream.ended = true;
                stream
                    .broken
                    .take()
                    .map_or(Event::Ended(token), |error| Event::Failed {
                        stream: token,
                        error,
                    })
            }
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                return self.starved.push(token);
            }
            Err(error) => Event::Failed {
                stream: token,
                error,
            },
        };
        self.events.push_back(event);
    }

    pub(crate) fn sent(
        &mut self,
        token: Token,
        mut bytes: Vec<u8>,
        offset: usize,
        result: io::Result<Output>,
    ) {
        let Some(stream) = self.stream(token) else {
            return;
        };
        let count = match result {
            Ok(Output::Count(count)) => count,
            Ok(_) => unreachable!("a send yields a count"),
            Err(error) if !stream.ended && !stream.is_finishing() => {
                stream.broken = Some(error);
                // Reading then ends as soon as nothing is left, whatever the peer does.
                let _ = self
                    .socket(token)
                    .and_then(|socket| socket.shutdown(Shutdown::Read));
                return self.to_listen.push_back(token);
            }
            Err(error) => {
                return self.events.push_back(Event::Failed {
                    stream: token,
                    error,
                });
            }
        };
        stream.sending -= count;
        if stream.sending > 0 {
            stream.partly_sent = Some((bytes, offset + count));
        } else if bytes.capacity() <= KEPT_CAPACITY {
            bytes.clear();
            stream.spare = bytes;
        }
        if stream.unsent() > 0 {
            self.to_send.push_back(token);
        } else if stream.is_finishing() {
            self.close(token);
        } else {
            self.events.push_back(Event::Drained(token));
        }
    }
}
