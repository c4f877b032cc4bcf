//! What a frame holds before its footer: one call's body, and then its output.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Position;
use super::chunk::WORD;

/// The vtable of a frame. Each function needs the frame to hold what it names, and rule INNERMOST.
pub(super) struct Methods {
    pub(super) size: usize,
    /// Polls the body. On `Ready`, the frame holds the output instead.
    pub(super) poll_body: unsafe fn(Position, &mut Context<'_>) -> Poll<()>,
    pub(super) drop_body: unsafe fn(Position),
    pub(super) drop_output: unsafe fn(Position),
}

/// The functions of a frame whose body is an `F`.
pub(super) struct Frame<F>(PhantomData<F>);

const fn larger(one: usize, other: usize) -> usize {
    if one > other { one } else { other }
}

impl<F: Future> Frame<F> {
    const CONTENTS_SIZE: usize = larger(size_of::<F>(), size_of::<F::Output>()).next_multiple_of(WORD);
    const ALIGN: usize = larger(larger(align_of::<F>(), align_of::<F::Output>()), WORD);
    /// The frame's bytes: the most padding that the contents can need, the contents, and the footer.
    pub(super) const SIZE: usize = (Self::ALIGN - WORD) + Self::CONTENTS_SIZE + WORD;

    // SAFETY: in each, the caller vouches for what `Methods` asks. The output replaces a body that is spent (rule SPENT).
    pub(super) const METHODS: Methods = unsafe {
        Methods {
            size: Self::SIZE,
            poll_body: |frame, cx| {
                let output = ready!(Self::poll(frame, cx));
                Self::contents::<F::Output>(frame).write(output);
                Poll::Ready(())
            },
            drop_body: |frame| Self::contents::<F>(frame).drop_in_place(),
            drop_output: |frame| Self::contents::<F::Output>(frame).drop_in_place(),
        }
    };

    /// Points to the body or to the output, which are in the same place.
    #[inline(always)]
    fn contents<T>(frame: Position) -> *mut T {
        let latest = frame.footer_address().wrapping_sub(Self::CONTENTS_SIZE);
        if const { Self::ALIGN > WORD } {
            latest.map_addr(|address| address & !(Self::ALIGN - 1)).cast()
        } else {
            latest.cast()
        }
    }

    /// Makes the body of a frame that has just been placed.
    ///
    /// # Safety
    /// `frame` has `SIZE` bytes, and holds nothing.
    #[inline(always)]
    pub(super) unsafe fn build<A>(frame: Position, start: fn(A, Position) -> F, arguments: A) {
        // SAFETY: the caller vouches for the room.
        build_in(unsafe { &mut *Self::contents(frame) }, start, arguments, frame);
    }

    /// # Safety
    /// `frame` holds its body, and has no live child.
    #[inline(always)]
    pub(super) unsafe fn poll(frame: Position, cx: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: a frame never moves, and its room is reused only once its body is spent or dropped.
        unsafe { Pin::new_unchecked(&mut *Self::contents::<F>(frame)) }.poll(cx)
    }

    /// # Safety
    /// `frame` holds its output, which is not used again.
    #[inline(always)]
    pub(super) unsafe fn take_output(frame: Position) -> F::Output {
        // SAFETY: the caller vouches for that.
        unsafe { Self::contents::<F::Output>(frame).read() }
    }
}

/// Makes a body in `place`. As a function of its own, with a `&mut`, it lets the compiler write only the fields that a
/// new body has, where it would otherwise build the whole future on the stack and copy it.
#[inline]
fn build_in<A, F>(place: &mut MaybeUninit<F>, start: fn(A, Position) -> F, arguments: A, position: Position) {
    place.write(start(arguments, position));
}
