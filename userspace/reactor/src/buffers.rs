//! Receive buffers that the kernel picks from, so that an idle socket holds none.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::{fmt, slice};

use liburing_rs as uring;

pub(crate) const COUNT: u16 = 32;
/// Room for the largest datagram and what the kernel puts before it.
const SIZE: usize = 68 << 10;
/// The ring of free buffers must start a page, and arm64 has pages this large.
const PAGE: usize = 64 << 10;
const LAYOUT: Layout = match Layout::from_size_align(PAGE + COUNT as usize * SIZE, PAGE) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};

/// A ring of free buffers, followed by the buffers.
pub(crate) struct Pool(*mut u8);

impl Pool {
    pub(crate) fn new() -> Rc<Self> {
        // SAFETY: the layout is not empty.
        let memory = unsafe { alloc::alloc(LAYOUT) };
        if memory.is_null() {
            alloc::handle_alloc_error(LAYOUT);
        }
        // SAFETY: the ring lies within the allocation. All zeros is an empty ring.
        unsafe { memory.write_bytes(0, usize::from(COUNT) * size_of::<uring::io_uring_buf>()) };
        let pool = Rc::new(Self(memory));
        (0..COUNT).for_each(|id| pool.give_back(id));
        pool
    }

    pub(crate) fn ring(&self) -> *mut uring::io_uring_buf_ring {
        self.0.cast()
    }

    fn start(&self, id: u16) -> *mut u8 {
        self.0.wrapping_add(PAGE + usize::from(id) * SIZE)
    }

    fn give_back(&self, id: u16) {
        let (start, mask) = (self.start(id).cast(), i32::from(COUNT - 1));
        // SAFETY: each buffer is in the ring at most once, so there is a free slot.
        unsafe {
            uring::io_uring_buf_ring_add(self.ring(), start, SIZE as u32, id, mask, 0);
            uring::io_uring_buf_ring_advance(self.ring(), 1);
        }
    }

    /// # Safety
    /// A completion must have handed over buffer `id`, with `length` bytes written.
    pub(crate) unsafe fn take(self: &Rc<Self>, id: u16, length: usize) -> Buffer {
        Buffer {
            pool: self.clone(),
            id,
            range: 0..length,
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: allocated in `new`. The io_uring keeps its pools until it has no operation left.
        unsafe { alloc::dealloc(self.0, LAYOUT) }
    }
}

/// Received bytes, where the kernel wrote them. Drop it before the next turn: buffers are few.
pub struct Buffer {
    pool: Rc<Pool>,
    id: u16,
    range: Range<usize>,
}

impl Buffer {
    /// Leaves out the first `count` bytes.
    pub(crate) fn skip(mut self, count: usize) -> Self {
        self.range.start = self.range.end.min(self.range.start + count);
        self
    }

    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.pool.start(self.id).wrapping_add(self.range.start)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the kernel wrote this range and leaves it alone until the buffer is given back.
        unsafe { slice::from_raw_parts(self.as_ptr(), self.range.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.give_back(self.id);
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.range.len())
    }
}
