//! A safe face on liburing. The ring owns the descriptor and the memory of each operation until
//! the kernel is done with them.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem, ptr};

use liburing_rs as uring;
use slab::Slab;
use socket2::SockAddr;

use crate::buffers::{self, Buffer, Pool};
use crate::datagram::{self, Outgoing, Peer};
use crate::event::Token;

const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 4096;
/// Streams and datagrams draw on separate pools, so that a flood of one cannot starve the other.
const STREAM_POOL: usize = 0;
const DATAGRAM_POOL: usize = 1;

pub(crate) enum Operation {
    /// Multishot.
    Accept,
    /// Multishot.
    Poll,
    /// Multishot.
    ReceiveFrom,
    Receive,
    Connect(Box<SockAddr>),
    /// Sends the bytes from an offset on.
    Send(Vec<u8>, usize),
    SendTo(Box<Outgoing>),
    /// Cancels every operation on the descriptor.
    Cancel,
}

/// What a successful operation yielded.
pub(crate) enum Output {
    Count(usize),
    Connection(OwnedFd),
    Bytes(Buffer),
    Datagram(Peer, Buffer),
}

pub(crate) struct Completion {
    pub token: Token,
    pub result: io::Result<Output>,
    /// The operation, unless it is multishot and goes on.
    pub finished: Option<Operation>,
}

struct InFlight {
    token: Token,
    operation: Operation,
    _fd: Rc<OwnedFd>,
}

pub(crate) struct Ring {
    raw: Box<uring::io_uring>,
    in_flight: Slab<InFlight>,
    pools: [Rc<Pool>; 2],
    datagram_layout: Box<uring::msghdr>,
}

fn check(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

impl Ring {
    pub(crate) fn new() -> io::Result<Self> {
        let mut raw = Box::<uring::io_uring>::default();
        let mut parameters = uring::io_uring_params {
            cq_entries: COMPLETIONS,
            // Completions are processed only when asked for, and so interrupt no computation.
            flags: uring::IORING_SETUP_SINGLE_ISSUER
                | uring::IORING_SETUP_DEFER_TASKRUN
                | uring::IORING_SETUP_SUBMIT_ALL
                | uring::IORING_SETUP_CQSIZE,
            ..Default::default()
        };
        // SAFETY: both pointers are to live values.
        check(unsafe {
            uring::io_uring_queue_init_params(SUBMISSIONS, &mut *raw, &mut parameters)
        })?;
        let mut ring = Self {
            raw,
            in_flight: Slab::new(),
            pools: [Pool::new(), Pool::new()],
            datagram_layout: Box::new(datagram::layout()),
        };
        for (group, pool) in (0..).zip(&ring.pools) {
            let mut request = uring::io_uring_buf_reg {
                ring_addr: pool.ring() as u64,
                ring_entries: buffers::COUNT.into(),
                bgid: group,
                ..Default::default()
            };
            // SAFETY: the pool outlives every operation.
            check(unsafe { uring::io_uring_register_buf_ring(&mut *ring.raw, &mut request, 0) })?;
        }
        Ok(ring)
    }

    /// Queues an operation. The caller has checked `is_full`.
    pub(crate) fn queue(&mut self, token: Token, fd: Rc<OwnedFd>, operation: Operation) {
        let raw_fd = fd.as_raw_fd();
        let entry = self.in_flight.vacant_entry();
        // SAFETY: every pointer is into heap memory which, like the descriptor, `self` keeps
        // unchanged until the operation's last completion.
        unsafe {
            let sqe = uring::io_uring_get_sqe(&mut *self.raw);
            assert!(!sqe.is_null(), "the submission queue is full");
            let use_pool = |pool: usize| {
                uring::io_uring_sqe_set_flags(sqe, uring::IOSQE_BUFFER_SELECT);
                uring::io_uring_sqe_set_buf_group(sqe, pool as i32);
            };
            match &operation {
                Operation::Accept => {
                    let (address, length) = (ptr::null_mut(), ptr::null_mut());
                    uring::io_uring_prep_multishot_accept(
                        sqe,
                        raw_fd,
                        address,
                        length,
                        libc::SOCK_CLOEXEC,
                    );
                }
                Operation::Poll => {
                    uring::io_uring_prep_poll_multishot(sqe, raw_fd, libc::POLLIN as u32)
                }
                Operation::ReceiveFrom => {
                    uring::io_uring_prep_recvmsg_multishot(
                        sqe,
                        raw_fd,
                        &mut *self.datagram_layout,
                        0,
                    );
                    use_pool(DATAGRAM_POOL);
                }
                Operation::Receive => {
                    uring::io_uring_prep_recv(sqe, raw_fd, ptr::null_mut(), 0, 0);
                    use_pool(STREAM_POOL);
                }
                Operation::Connect(to) => {
                    uring::io_uring_prep_connect(sqe, raw_fd, to.as_ptr().cast(), to.len())
                }
                Operation::Send(bytes, offset) => {
                    let rest = &bytes[*offset..];
                    uring::io_uring_prep_send(
                        sqe,
                        raw_fd,
                        rest.as_ptr().cast(),
                        rest.len(),
                        libc::MSG_NOSIGNAL,
                    );
                }
                Operation::SendTo(datagram) => uring::io_uring_prep_sendmsg(
                    sqe,
                    raw_fd,
                    &datagram.header,
                    libc::MSG_DONTWAIT as u32,
                ),
                Operation::Cancel => {
                    uring::io_uring_prep_cancel_fd(sqe, raw_fd, uring::IORING_ASYNC_CANCEL_ALL)
                }
            }
            uring::io_uring_sqe_set_data64(sqe, entry.key() as u64);
        }
        entry.insert(InFlight {
            token,
            operation,
            _fd: fd,
        });
    }

    /// How many operations the kernel has not been given yet.
    pub(crate) fn queued(&mut self) -> u32 {
        // SAFETY: the ring is initialised.
        unsafe { uring::io_uring_sq_ready(&mut *self.raw) }
    }

    pub(crate) fn is_full(&mut self) -> bool {
        self.queued() == SUBMISSIONS
    }

    /// Submits what is queued and waits for a completion, at most for `timeout`.
    pub(crate) fn enter(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let raw = &raw mut *self.raw;
        // SAFETY: the ring is initialised, and the other pointers are to live values or optional.
        let result = unsafe {
            match timeout {
                None => uring::io_uring_submit_and_wait(raw, 1),
                Some(Duration::ZERO) => uring::io_uring_submit_and_get_events(raw),
                Some(timeout) => {
                    let mut timeout = uring::__kernel_timespec {
                        tv_sec: timeout.as_secs() as i64,
                        tv_nsec: timeout.subsec_nanos().into(),
                    };
                    uring::io_uring_submit_and_wait_timeout(
                        raw,
                        &mut ptr::null_mut(),
                        1,
                        &mut timeout,
                        ptr::null_mut(),
                    )
                }
            }
        };
        match -result {
            libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN => Ok(()),
            _ => check(result).map(drop),
        }
    }

    pub(crate) fn next_completion(&mut self) -> Option<Completion> {
        let mut cqe = ptr::null_mut();
        // SAFETY: the entry is read only if there is one, and before it is given back.
        let (key, result, flags) = unsafe {
            uring::__io_uring_peek_cqe(&mut *self.raw, &mut cqe, ptr::null_mut());
            let fields = cqe
                .as_ref()
                .map(|cqe| (cqe.user_data as usize, cqe.res, cqe.flags))?;
            uring::io_uring_cqe_seen(&mut *self.raw, cqe);
            fields
        };
        let InFlight {
            token, operation, ..
        } = &self.in_flight[key];
        let token = *token;
        let buffer = |pool: usize| {
            let id = (flags >> uring::IORING_CQE_BUFFER_SHIFT) as u16;
            // SAFETY: the flag says that the kernel hands over this buffer, filled this far.
            (flags & uring::IORING_CQE_F_BUFFER != 0)
                .then(|| unsafe { self.pools[pool].take(id, result.max(0) as usize) })
        };
        let output = match operation {
            Operation::Accept if result >= 0 => {
                // SAFETY: a successful accept returns a descriptor that nobody else owns.
                Some(Output::Connection(unsafe { OwnedFd::from_raw_fd(result) }))
            }
            Operation::Receive => buffer(STREAM_POOL)
                .filter(|data| !data.is_empty())
                .map(Output::Bytes),
            Operation::ReceiveFrom => buffer(DATAGRAM_POOL)
                .filter(|_| result > 0)
                .and_then(datagram::split)
                .map(|(peer, data)| Output::Datagram(peer, data)),
            _ => None,
        };
        Some(Completion {
            token,
            result: check(result).map(|count| output.unwrap_or(Output::Count(count))),
            finished: (flags & uring::IORING_CQE_F_MORE == 0)
                .then(|| self.in_flight.remove(key).operation),
        })
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        while !self.in_flight.is_empty() {
            let mut everything = uring::io_uring_sync_cancel_reg {
                flags: uring::IORING_ASYNC_CANCEL_ANY,
                timeout: uring::__kernel_timespec {
                    tv_sec: -1,
                    tv_nsec: -1,
                },
                ..Default::default()
            };
            // SAFETY: both pointers are to live values.
            unsafe { uring::io_uring_register_sync_cancel(&mut *self.raw, &mut everything) };
            if self.enter(Some(Duration::ZERO)).is_err() {
                // The kernel may still use this memory, so it must never be freed.
                mem::forget((mem::take(&mut self.in_flight), self.pools.clone()));
                break;
            }
            while self.next_completion().is_some() {}
        }
        // SAFETY: the ring is initialised and is not used again.
        unsafe { uring::io_uring_queue_exit(&mut *self.raw) }
    }
}
