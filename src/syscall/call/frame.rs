//! One call's body and then its output, with what the chain needs to run it without knowing their types.

use std::alloc::Layout;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};

use super::Position;

#[repr(C)]
pub(super) struct Frame<F: Future> {
    /// Written only when the frame first suspends, which most never do.
    header: MaybeUninit<Header>,
    contents: Contents<F>,
}

#[repr(C)]
union Contents<F: Future> {
    body: ManuallyDrop<F>,
    output: ManuallyDrop<F::Output>,
}

pub(super) struct Header {
    /// Absent for the outermost frame.
    pub(super) caller: Option<NonNull<Header>>,
    pub(super) methods: &'static Methods,
}

/// The vtable of a frame. Each entry needs the frame to hold what it names, and rule INNERMOST.
pub(super) struct Methods {
    /// Polls the body. On `Ready`, the frame holds the output instead.
    pub(super) poll_body: unsafe fn(NonNull<Header>, &mut Context<'_>) -> Poll<()>,
    pub(super) drop_body: unsafe fn(NonNull<Header>),
    pub(super) drop_output: unsafe fn(NonNull<Header>),
}

impl<F: Future> Frame<F> {
    pub(super) const LAYOUT: Layout = Layout::new::<Self>();

    // SAFETY: in each, the caller vouches for what `Methods` asks. The output replaces a body that is spent (rule SPENT).
    pub(super) const METHODS: Methods = unsafe {
        Methods {
            poll_body: |frame, cx| {
                let output = ready!(Self::poll(frame.cast(), cx));
                Self::contents::<F::Output>(frame.cast()).write(output);
                Poll::Ready(())
            },
            drop_body: |frame| Self::contents::<F>(frame.cast()).drop_in_place(),
            drop_output: |frame| Self::contents::<F::Output>(frame.cast()).drop_in_place(),
        }
    };

    /// Points to the body or to the output, which are in the same place.
    #[inline(always)]
    fn contents<T>(frame: NonNull<Self>) -> *mut T {
        frame.as_ptr().wrapping_byte_add(std::mem::offset_of!(Self, contents)).cast()
    }

    /// Builds a frame at `position`.
    ///
    /// # Safety
    /// No live frame lies beyond `position`, whose chunk has not been freed.
    #[inline(always)]
    pub(super) unsafe fn push<A>(position: Position, start: fn(A, Position) -> F, arguments: A) -> NonNull<Self> {
        // SAFETY: the caller vouches for the position, and the room fits this frame.
        unsafe {
            let (frame, after) = position.make_room(Self::LAYOUT);
            build_in(&mut *Self::contents(frame.cast()), start, arguments, after);
            frame.cast()
        }
    }

    /// Fills in the header of a frame that the chain is about to take over, and returns it.
    ///
    /// # Safety
    /// `frame` came from `push`, and is live.
    #[inline(always)]
    pub(super) unsafe fn header(frame: NonNull<Self>) -> NonNull<Header> {
        // SAFETY: the header comes first in the frame.
        unsafe { frame.cast().write(Header { caller: None, methods: &Self::METHODS }) };
        frame.cast()
    }

    /// # Safety
    /// `frame` holds its body, and has no live child.
    #[inline(always)]
    pub(super) unsafe fn poll(frame: NonNull<Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: a frame never moves, and its room is reused only once its body is spent or dropped.
        unsafe { Pin::new_unchecked(&mut *Self::contents::<F>(frame)) }.poll(cx)
    }

    /// # Safety
    /// `frame` holds its output, which is not used again.
    #[inline(always)]
    pub(super) unsafe fn take_output(frame: NonNull<Self>) -> F::Output {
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
