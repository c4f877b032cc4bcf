//! Blocks kept for reuse, in one list per thread and size class.
//!
//! 4. CLASS: every block of a class is allocated with that class's layout, so any of them serves for any other.
//! 5. LISTED: a listed block belongs to its list, and it begins with a `Listed`.

#[path = "allocator.rs"]
mod allocator;

use std::alloc::Layout;
use std::cell::Cell;
use std::hint::cold_path;
use std::ptr::NonNull;

/// The step between classes, and their alignment.
const GRAIN: usize = 8;
const CLASSES: usize = 128;
/// With 128 classes, a thread keeps at most 16 MiB, and far less unless it uses them all.
const BYTES_KEPT_PER_CLASS: usize = 128 << 10;

type Next = Option<NonNull<Listed>>;

/// The start of a listed block.
#[derive(Clone, Copy)]
struct Listed {
    next: Next,
    /// How many more blocks the list may keep while this one is first. A count in the list itself would make each
    /// call wait for the last one's update.
    room: usize,
}

struct List {
    first: Cell<Next>,
    /// How many blocks it may keep. Zero until `SWEEPER` stands ready to free them, and again after it has.
    capacity: Cell<usize>,
}

thread_local! {
    // It has no destructor of its own, so that reaching it needs no check.
    static LISTS: [List; CLASSES] = const { [const { List { first: Cell::new(None), capacity: Cell::new(0) } }; CLASSES] };
    static SWEEPER: Sweeper = Sweeper::open_lists();
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let class = (layout.size().max(size_of::<Listed>()) - 1) / GRAIN;
    (class < CLASSES && layout.align() <= GRAIN).then_some(class)
}

#[inline]
fn layout_of(class: usize) -> Layout {
    Layout::from_size_align((class + 1) * GRAIN, GRAIN).expect("a small size and a power of two")
}

/// A block that fits `layout`.
#[inline(always)]
pub(super) fn take(layout: Layout) -> NonNull<u8> {
    match class_of(layout) {
        Some(class) => pop(class).unwrap_or_else(|| allocate(class)),
        None => allocator::take(layout),
    }
}

#[inline(always)]
fn pop(class: usize) -> Option<NonNull<u8>> {
    LISTS.with(|lists| {
        let list = &lists[class];
        let block = list.first.get()?;
        // SAFETY: rule LISTED.
        list.first.set(unsafe { block.as_ref().next });
        Some(block.cast())
    })
}

/// It cannot unwind, so the value to be boxed needs no clean-up meanwhile and is built straight in its block.
#[cold]
extern "C" fn allocate(class: usize) -> NonNull<u8> {
    // This fails only while the thread exits, when the lists are rightly closed.
    _ = SWEEPER.try_with(|_| ());
    allocator::take(layout_of(class))
}

/// # Safety
/// `block` came from `take(layout)`, on any thread, and is not used again.
#[inline(always)]
pub(super) unsafe fn give_back(block: NonNull<u8>, layout: Layout) {
    let Some(class) = class_of(layout) else {
        // SAFETY: `take` passed this layout on to the allocator.
        return unsafe { allocator::give_back(block, layout) };
    };
    LISTS.with(|lists| {
        let list = &lists[class];
        let next = list.first.get();
        // SAFETY: rule LISTED.
        let room = next.map_or(list.capacity.get(), |first| unsafe { first.as_ref().room });
        if room == 0 {
            cold_path();
            // SAFETY: rule CLASS.
            return unsafe { allocator::give_back(block, layout_of(class)) };
        }
        // SAFETY: the block is ours, and every class in use has the size and alignment of a `Listed`.
        unsafe { block.cast().write(Listed { next, room: room - 1 }) };
        list.first.set(Some(block.cast()));
    });
}

/// Empties the lists when the thread exits.
struct Sweeper;

impl Sweeper {
    fn open_lists() -> Self {
        for class in 0..CLASSES {
            LISTS.with(|lists| lists[class].capacity.set(BYTES_KEPT_PER_CLASS / layout_of(class).size()));
        }
        Self
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        for class in 0..CLASSES {
            while let Some(block) = pop(class) {
                // SAFETY: rules LISTED and CLASS.
                unsafe { allocator::give_back(block, layout_of(class)) }
            }
            LISTS.with(|lists| lists[class].capacity.set(0));
        }
    }
}
