//! Huge pages for the buffers of direct I/O, ordinary pages for the rest, and when they are given back.
//!
//! A device takes a buffer that is physically in one piece much faster. The cache does without: it
//! grows on demand, and the first touch of a huge page can hold a core up for milliseconds.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::OnceLock;

use millrace_storage::BLOCK;
use mimalloc::{Arena, Heap, MiMalloc, ReserveOptions, sys};

const LARGE_BYTES: usize = 64 << 10;
/// A virtual machine can take longer to provide a page than the broker takes to fill it.
const FREED_MEMORY_KEPT_MS: libc::c_long = 120_000;

static HUGE: OnceLock<Option<Heap>> = OnceLock::new();

/// The allocator for a broker's process.
#[derive(Clone, Copy, Debug)]
pub struct Allocator;

/// From now on, that many bytes of buffers may be on huge pages.
pub(crate) fn use_huge_pages(bytes: usize) {
    // In the mode `always`, allowing the process any would put all its memory on them.
    let mode = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    if mode.is_ok_and(|mode| mode.contains("[madvise]")) && reserve(bytes).is_some() {
        let _ = rustix::thread::disable_transparent_huge_pages(false);
    }
}

/// So that a lull, or a topic's deletion, does not make the next load start on new pages.
pub(crate) fn keep_freed_memory() {
    mimalloc::option_set(sys::mi_option_arena_purge_mult, 1);
    mimalloc::option_set(sys::mi_option_purge_delay, FREED_MEMORY_KEPT_MS);
}

fn reserve(bytes: usize) -> Option<&'static Heap> {
    let heap = HUGE.get_or_init(|| {
        let options = ReserveOptions { exclusive: true, commit: true, allow_large_pages: false };
        let arena = Arena::reserve_from_os(bytes, options)?;
        let area = arena.area();
        // SAFETY: the arena stays mapped for good, and this advice changes none of its contents.
        unsafe { libc::madvise(area.as_ptr().cast(), area.len(), libc::MADV_HUGEPAGE) };
        Heap::try_new_in_arena(arena)
    });
    heap.as_ref()
}

/// Nothing but a buffer for direct I/O is aligned to a block.
#[inline(always)]
fn on_huge_pages(layout: Layout) -> Option<*mut u8> {
    let is_wanted = layout.align() >= BLOCK && layout.size() >= LARGE_BYTES;
    let heap = is_wanted.then(|| HUGE.get()?.as_ref())??;
    Some(heap.alloc(layout)).filter(|block| !block.is_null())
}

// SAFETY: every block comes from one of mimalloc's heaps, and it frees and resizes those of any.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        on_huge_pages(layout).unwrap_or_else(|| unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.realloc(block, layout, bytes) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_aligned_blocks_are_on_the_huge_pages_unless_those_are_full() {
        let heap = reserve(64 << 20).unwrap();
        let is_huge = |(bytes, alignment)| {
            let layout = Layout::from_size_align(bytes, alignment).unwrap();
            // SAFETY: the block is not used, and is given back with its layout.
            unsafe {
                let block = Allocator.alloc(layout);
                assert!(!block.is_null() && block.addr().is_multiple_of(alignment));
                let is_huge = heap.contains(block);
                Allocator.dealloc(block, layout);
                is_huge
            }
        };
        let blocks = [(BLOCK, BLOCK), (1 << 20, 8), (1 << 20, BLOCK), (200 << 20, BLOCK)];
        assert_eq!(blocks.map(is_huge), [false, false, true, false]);
    }
}
