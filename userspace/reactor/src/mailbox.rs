//! A bounded queue from any thread to one event loop.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, mem};

use nix::sys::eventfd::{EfdFlags, EventFd};

struct Shared<T> {
    queue: Mutex<VecDeque<T>>,
    capacity: usize,
    /// Never read: each write wakes the loop anew, and the counter has 64 bits.
    bell: EventFd,
}

impl<T> Shared<T> {
    fn queue(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The receiving end. Pass it to [`Reactor::watch`](crate::Reactor::watch), and call
/// [`take`](Self::take) on each [`Event::Readable`](crate::Event::Readable).
pub struct Mailbox<T>(Arc<Shared<T>>);

/// The sending end.
pub struct Sender<T>(Arc<Shared<T>>);

/// Makes a mailbox for up to `capacity` messages.
pub fn mailbox<T>(capacity: usize) -> io::Result<(Sender<T>, Mailbox<T>)> {
    let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    let shared = Arc::new(Shared {
        queue: Mutex::default(),
        capacity,
        bell,
    });
    Ok((Sender(shared.clone()), Mailbox(shared)))
}

impl<T> Mailbox<T> {
    /// All that has arrived, oldest first. Whatever comes later wakes the loop again.
    pub fn take(&self) -> VecDeque<T> {
        mem::take(&mut self.0.queue())
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.bell.as_fd()
    }
}

impl<T> Sender<T> {
    /// Never blocks. A full mailbox hands the message back.
    pub fn send(&self, message: T) -> Result<(), T> {
        self.push(message, self.0.capacity)
    }

    /// Sends even to a full mailbox. For messages that must not be lost and whose number something
    /// else bounds, such as the last word about a flow or the order to stop.
    pub fn send_anyway(&self, message: T) {
        let _ = self.push(message, usize::MAX);
    }

    fn push(&self, message: T, capacity: usize) -> Result<(), T> {
        let mut queue = self.0.queue();
        if queue.len() >= capacity {
            return Err(message);
        }
        queue.push_back(message);
        let first = queue.len() == 1;
        drop(queue);
        if first {
            self.0.bell.write(1).expect("an eventfd counts to 2^64");
        }
        Ok(())
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
