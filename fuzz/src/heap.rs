//! Bounds the memory that Rust code holds at once. The C library for zstd is not seen.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Bytes held now, and the most that were held.
    static USE: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn note(change: isize) {
    let (held, peak) = USE.get();
    USE.set((held + change, peak.max(held + change)));
}

struct Gauge;

#[global_allocator]
static GAUGE: Gauge = Gauge;

// SAFETY: the system's allocator does all the work, under the caller's own guarantees.
unsafe impl GlobalAlloc for Gauge {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[track_caller]
pub(crate) fn within<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> T {
    USE.set((0, 0));
    let result = work();
    let (_, peak) = USE.get();
    assert!(peak as usize <= limit_bytes, "{peak} bytes were held, over {limit_bytes}");
    result
}
