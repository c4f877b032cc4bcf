//! A fiber's code, and the same with its type erased behind one word.
//!
//! `Box<dyn Body>` would add a word to every record, and another to every handle to say what type its output has.
//!
//! 1. TYPED: the pointer is a `Pooled<Block<B>>` given up by `into_raw`, and the block begins with the table for `B`.
//! 2. ONCE: a function that takes the block back, by `from_raw`, is reached only by giving up the `BoxedBody`.
#![expect(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::arena::FiberRef;
use super::control::Requests;
use super::fiber::Fiber;
use super::forks::Fork;
use super::lifecycle::ExitInfo;
use crate::kernel::error::JoinError;
use crate::util::Pooled;

/// Code that a turn can run and drop, whoever owns it.
pub trait Coroutine {
    /// Runs the code. On `Ready`, its output is kept inside.
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;

    /// Drops the code's state, or its output.
    fn clear(self: Pin<&mut Self>);

    /// Whether it holds code or an output that has a destructor.
    fn needs_drop(&self) -> bool;

    /// The addresses at which the code's state is pinned.
    fn bytes(&self) -> Range<usize> {
        let start = std::ptr::from_ref(self).addr();
        start..start + size_of_val(self)
    }
}

/// A coroutine that the kernel owns. Its outcome leaves through `output` or through `deliver`.
pub trait Body: Coroutine {
    type Output;

    /// Takes out the output, for the fiber's join handle.
    fn output(self: Pin<&mut Self>) -> Self::Output {
        unreachable!("a fiber with a callback has no join handle")
    }

    /// Passes the outcome of the finished fiber to its callback.
    fn deliver(self: Pin<&mut Self>, _result: Result<(), JoinError>, _exit_info: ExitInfo) {}

    /// Moves a fork's work to where other executors can take it, unless it is there already or has started.
    fn share(self: Pin<&mut Self>, _fiber: FiberRef) -> Option<Arc<dyn Fork>> {
        None
    }

    /// Tells a stealable fork's work of `requests`. Returns the fiber that has the work, if another executor has taken it.
    fn forward(self: Pin<&mut Self>, _requests: Requests) -> Option<Fiber> {
        None
    }
}

pin_project! {
    /// A future, and then its output.
    #[project = StageRef]
    #[project_replace = OwnedStage]
    pub enum Stage<F: Future> {
        Running { #[pin] future: F },
        Returned { output: F::Output },
        Empty,
    }
}

impl<F: Future> Coroutine for Stage<F> {
    #[inline]
    fn resume(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let StageRef::Running { future } = self.as_mut().project() {
            let output = ready!(future.poll(cx));
            self.set(Self::Returned { output });
        }
        Poll::Ready(())
    }

    fn clear(mut self: Pin<&mut Self>) {
        self.set(Self::Empty);
    }

    fn needs_drop(&self) -> bool {
        match self {
            Self::Running { .. } => std::mem::needs_drop::<F>(),
            Self::Returned { .. } => std::mem::needs_drop::<F::Output>(),
            Self::Empty => false,
        }
    }
}

impl<F: Future> Body for Stage<F> {
    type Output = F::Output;

    #[inline]
    fn output(self: Pin<&mut Self>) -> F::Output {
        match self.project_replace(Self::Empty) {
            OwnedStage::Returned { output } => output,
            OwnedStage::Running { .. } | OwnedStage::Empty => unreachable!("a fiber that finished well has an output"),
        }
    }
}

pin_project! {
    /// The body of a fiber that has no join handle, and gives its outcome to a callback.
    pub struct WithCallback<F: Future, C> {
        #[pin]
        stage: Stage<F>,
        callback: Option<C>,
    }
}

impl<F: Future, C: FnOnce(Result<F::Output, JoinError>, ExitInfo)> WithCallback<F, C> {
    pub fn new(future: F, callback: C) -> Self {
        Self { stage: Stage::Running { future }, callback: Some(callback) }
    }
}

impl<F: Future, C> Coroutine for WithCallback<F, C> {
    #[inline]
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.project().stage.resume(cx)
    }

    fn clear(self: Pin<&mut Self>) {
        self.project().stage.clear();
    }

    fn needs_drop(&self) -> bool {
        self.stage.needs_drop()
    }
}

impl<F: Future, C: FnOnce(Result<F::Output, JoinError>, ExitInfo)> Body for WithCallback<F, C> {
    type Output = ();

    fn deliver(self: Pin<&mut Self>, result: Result<(), JoinError>, exit_info: ExitInfo) {
        let this = self.project();
        let callback = this.callback.take().expect("a fiber finishes once");
        callback(result.map(|()| this.stage.output()), exit_info);
    }
}

/// What a layer above does around each poll of a future, and at the end of its fiber. The two can share one state.
pub trait Hooks {
    /// What the future gives.
    type Output;

    fn poll<F: Future<Output = Self::Output>>(&mut self, future: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<()>;

    /// Called between turns, once the fiber has finished. `error` is why it did not finish well.
    fn on_exit(&mut self, error: Option<JoinError>, exit_info: ExitInfo);
}

pin_project! {
    /// The body of a fiber that has no join handle, and is polled through its hooks.
    pub struct WithHooks<F, H> {
        #[pin]
        future: Option<F>,
        hooks: H,
    }
}

impl<F, H> WithHooks<F, H> {
    #[inline(always)]
    pub fn new(future: F, hooks: H) -> Self {
        Self { future: Some(future), hooks }
    }
}

impl<F: Future, H: Hooks<Output = F::Output>> Coroutine for WithHooks<F, H> {
    #[inline]
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        if let Some(future) = this.future.as_mut().as_pin_mut() {
            ready!(this.hooks.poll(future, cx));
            this.future.set(None);
        }
        Poll::Ready(())
    }

    fn clear(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }

    fn needs_drop(&self) -> bool {
        self.future.is_some() && std::mem::needs_drop::<F>()
    }
}

impl<F: Future, H: Hooks<Output = F::Output>> Body for WithHooks<F, H> {
    type Output = ();

    fn deliver(self: Pin<&mut Self>, result: Result<(), JoinError>, exit_info: ExitInfo) {
        self.project().hooks.on_exit(result.err(), exit_info);
    }
}

/// A `Body` of any type, in the thread's pool.
pub struct BoxedBody(Erased);

type Erased = NonNull<&'static Methods>;

#[repr(C)]
struct Block<B> {
    methods: &'static Methods,
    body: B,
}

/// The vtable of a `Block`. Every entry needs rule TYPED, and `into_output`, `deliver` and `drop` need rule ONCE too.
struct Methods {
    size: usize,
    resume: unsafe fn(Erased, &mut Context<'_>) -> Poll<()>,
    clear: unsafe fn(Erased),
    needs_drop: unsafe fn(Erased) -> bool,
    share: unsafe fn(Erased, FiberRef) -> Option<Arc<dyn Fork>>,
    forward: unsafe fn(Erased, Requests) -> Option<Fiber>,
    /// Moves the output to the second argument, which points to room for a `B::Output`, unless it panics.
    into_output: unsafe fn(Erased, NonNull<()>),
    deliver: unsafe fn(Erased, Result<(), JoinError>, ExitInfo),
    drop: unsafe fn(Erased),
}

impl<B: Body> Block<B> {
    // SAFETY: in each, the caller vouches for what `Methods` asks.
    const METHODS: Methods = unsafe {
        Methods {
            size: size_of::<Self>(),
            resume: |block, cx| Self::body(block).resume(cx),
            clear: |block| Self::body(block).clear(),
            needs_drop: |block| block.cast::<Self>().as_ref().body.needs_drop(),
            share: |block, fiber| Self::body(block).share(fiber),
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
    pub fn new<B: Body + 'static>(body: B) -> Self {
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
    pub unsafe fn into_output<T>(self) -> T {
        let this = ManuallyDrop::new(self);
        let mut output = MaybeUninit::<T>::uninit();
        // SAFETY: rules TYPED and ONCE, and the caller vouches for the type.
        unsafe {
            (this.methods().into_output)(this.0, NonNull::from(&mut output).cast());
            output.assume_init()
        }
    }

    pub fn share(&mut self, fiber: FiberRef) -> Option<Arc<dyn Fork>> {
        // SAFETY: rule TYPED.
        unsafe { (self.methods().share)(self.0, fiber) }
    }

    pub fn forward(&mut self, requests: Requests) -> Option<Fiber> {
        // SAFETY: rule TYPED.
        unsafe { (self.methods().forward)(self.0, requests) }
    }

    pub fn deliver(self, result: Result<(), JoinError>, exit_info: ExitInfo) {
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

    fn bytes(&self) -> Range<usize> {
        self.0.addr().get()..self.0.addr().get() + self.methods().size
    }
}

impl Drop for BoxedBody {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: rules TYPED and ONCE.
        unsafe { (self.methods().drop)(self.0) }
    }
}
