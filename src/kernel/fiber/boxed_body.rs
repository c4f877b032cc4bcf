//! A body with its type erased, behind one word.
//!
//! `Box<dyn Body>` would add a word to every record, and another to every handle to say what type its output has.
//!
//! 1. TYPED: the pointer is a `Pooled<Block<B>>` given up by `into_raw`, and the block begins with the table for `B`.
//! 2. ONCE: a function that takes the block back, by `from_raw`, is reached only by giving up the `BoxedBody`.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::{Body, Coroutine, ExitInfo, Fiber, JoinError};
use crate::kernel::remote::Requests;
use crate::util::Pooled;

pub(in crate::kernel) struct BoxedBody(Erased);

type Erased = NonNull<&'static Methods>;

#[repr(C)]
struct Block<B> {
    methods: &'static Methods,
    body: B,
}

/// Each needs rule TYPED, and the last three rule ONCE.
struct Methods {
    resume: unsafe fn(Erased, &mut Context<'_>) -> Poll<()>,
    clear: unsafe fn(Erased),
    needs_drop: unsafe fn(Erased) -> bool,
    forward: unsafe fn(Erased, Requests) -> Option<Fiber>,
    /// Its second argument points to room for a `B::Output`, which it fills unless it panics.
    into_output: unsafe fn(Erased, NonNull<()>),
    deliver: unsafe fn(Erased, Result<(), JoinError>, ExitInfo),
    drop: unsafe fn(Erased),
}

impl<B: Body> Block<B> {
    // SAFETY: in each, the caller vouches for what `Methods` asks.
    const METHODS: Methods = unsafe {
        Methods {
            resume: |block, cx| Self::body(block).resume(cx),
            clear: |block| Self::body(block).clear(),
            needs_drop: |block| block.cast::<Self>().as_ref().body.needs_drop(),
            forward: |block, requests| Self::body(block).forward(requests),
            into_output: |block, place| {
                place.cast().write(Self::body(block).output());
                drop(Self::own(block));
            },
            deliver: |block, result, exit_info| {
                let _block = Self::own(block);
                Self::body(block).deliver(result, exit_info);
            },
            drop: |block| drop(Self::own(block)),
        }
    };

    #[inline(always)]
    unsafe fn body<'a>(block: Erased) -> Pin<&'a mut B> {
        // SAFETY: rule TYPED. The block is pinned, its body is never moved out, and the caller has it to itself.
        unsafe { Pin::new_unchecked(&mut (*block.cast::<Self>().as_ptr()).body) }
    }

    #[inline(always)]
    unsafe fn own(block: Erased) -> Pin<Pooled<Self>> {
        // SAFETY: rules TYPED and ONCE.
        unsafe { Pooled::from_raw(block.cast()) }
    }
}

impl BoxedBody {
    #[inline(always)]
    pub(in crate::kernel) fn new<B: Body + 'static>(body: B) -> Self {
        Self(Pooled::into_raw(Pooled::pin(Block { methods: &Block::<B>::METHODS, body })).cast())
    }

    #[inline(always)]
    fn methods(&self) -> &'static Methods {
        // SAFETY: rule TYPED.
        unsafe { self.0.read() }
    }

    /// # Safety
    /// `T` is the body's `Output`, or a supertype of it.
    #[inline(always)]
    pub(super) unsafe fn into_output<T>(self) -> T {
        let (this, mut output) = (ManuallyDrop::new(self), MaybeUninit::<T>::uninit());
        // SAFETY: rules TYPED and ONCE, and the caller vouches for the type.
        unsafe {
            (this.methods().into_output)(this.0, NonNull::from(&mut output).cast());
            output.assume_init()
        }
    }

    pub(in crate::kernel) fn forward(&mut self, requests: Requests) -> Option<Fiber> {
        // SAFETY: rule TYPED.
        unsafe { (self.methods().forward)(self.0, requests) }
    }

    pub(in crate::kernel) fn deliver(self, result: Result<(), JoinError>, exit_info: ExitInfo) {
        let this = ManuallyDrop::new(self);
        // SAFETY: rules TYPED and ONCE.
        unsafe { (this.methods().deliver)(this.0, result, exit_info) }
    }
}

impl Coroutine for BoxedBody {
    #[inline(always)]
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // SAFETY: rule TYPED.
        unsafe { (self.methods().resume)(self.0, cx) }
    }

    fn clear(self: Pin<&mut Self>) {
        // SAFETY: rule TYPED.
        unsafe { (self.methods().clear)(self.0) }
    }

    fn needs_drop(&self) -> bool {
        // SAFETY: rule TYPED.
        unsafe { (self.methods().needs_drop)(self.0) }
    }
}

impl Drop for BoxedBody {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: rules TYPED and ONCE.
        unsafe { (self.methods().drop)(self.0) }
    }
}
