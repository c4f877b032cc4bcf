//! A coroutine that yields values.

mod items;

use std::cell::Cell;
use std::fmt;
use std::hint::cold_path;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use futures_lite::Stream;
pub use items::Items;

use crate::kernel::Call;
use crate::kernel::ext::{Coop, PollScope};

/// Makes a coroutine that yields values through its [`Yielder`], and ends with a return value.
///
/// In a fiber it is a [`Stream`], whose items each cost a reduction. Elsewhere, iterate over it. Its body may recurse
/// through [`run`](crate::run), and nothing is allocated for an item.
///
/// ```
/// use fiberize::compute::{Yielder, generator};
///
/// async fn moves(out: Yielder<(u8, u8)>, discs: u32, from: u8, to: u8) {
///     if discs > 0 {
///         let spare = 3 - from - to;
///         fiberize::run(moves(out.clone(), discs - 1, from, spare)).await;
///         out.give((from, to)).await;
///         fiberize::run(moves(out, discs - 1, spare, to)).await;
///     }
/// }
///
/// let mut hanoi = generator(async |out| {
///     moves(out, 2, 0, 2).await;
///     "solved"
/// });
/// assert_eq!(hanoi.iter().collect::<Vec<_>>(), [(0, 1), (0, 2), (1, 2)]);
/// assert_eq!(hanoi.into_output(), Some("solved"));
/// ```
///
/// To recurse over borrowed data, call [`with_stack`](crate::with_stack) inside the body, not around the generator.
/// Generators that are nested in one another nest on the native stack, so recurse with `run` instead.
///
/// Abandoning a wait for an item loses none. Dropping the generator drops its body, wherever that is suspended.
///
/// # Panics
/// The body's panic unwinds into whoever asked for the item.
#[track_caller]
pub fn generator<T, F: Future>(body: impl FnOnce(Yielder<T>) -> F) -> Generator<T, F> {
    let slot = Rc::new(YieldSlot { item: Cell::new(None), consumer: Cell::new(std::ptr::null()) });
    let body = Some(Box::pin(body(Yielder(slot.clone()))));
    Generator { body, output: None, slot, coop: Coop::default(), site: Location::caller() }
}

/// Where an item passes from the body to the consumer.
struct YieldSlot<T> {
    item: Cell<Option<T>>,
    /// The address of the waker with which the body is being polled.
    consumer: Cell<*const ()>,
}

impl<T> YieldSlot<T> {
    #[cold]
    fn wake_or_refuse(&self, waker: &Waker) {
        if PollScope::owner() != std::ptr::from_ref(self).cast() {
            self.item.take();
            panic!(
                "a `Yielder` was used outside its own generator; give items from its body, and call `with_stack` inside that"
            );
        }
        // A deep call or a combinator polls only what has woken it.
        waker.wake_by_ref();
    }
}

/// The coroutine of [`generator`].
#[must_use = "a generator does nothing until its items are asked for"]
pub struct Generator<T, F: Future> {
    body: Option<Pin<Box<F>>>,
    output: Option<F::Output>,
    slot: Rc<YieldSlot<T>>,
    coop: Coop,
    site: &'static Location<'static>,
}

impl<T, F: Future> Unpin for Generator<T, F> {}

impl<T, F: Future> Generator<T, F> {
    /// Iterates over the items, in code that is not `async`. A generator is no `Iterator` itself, or `next` and `map`
    /// would be ambiguous.
    ///
    /// # Panics
    /// The iterator does, if the body waits for anything, such as a timer. Use the generator as a `Stream` then.
    pub fn iter(&mut self) -> Items<&mut Self> {
        Items::new(self)
    }

    /// What the body returned. `None` if it has not.
    pub fn into_output(self) -> Option<F::Output> {
        self.output
    }

    #[inline(always)]
    fn resume(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        self.slot.consumer.set(cx.waker().data());
        let scope = PollScope::begin(Rc::as_ptr(&self.slot).cast());
        let polled = body.as_mut().poll(cx);
        drop(scope);
        match polled {
            Poll::Pending => self.slot.item.take().map_or(Poll::Pending, |item| Poll::Ready(Some(item))),
            Poll::Ready(output) => {
                self.body = None;
                self.output = Some(output);
                Poll::Ready(self.slot.item.take())
            }
        }
    }
}

impl<T, F: Future> Stream for Generator<T, F> {
    type Item = T;

    #[inline(always)]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let site = self.site;
        ready!(self.coop.poll_proceed_at(Call::Checkpoint, site, cx.waker()));
        let item = ready!(self.resume(cx));
        self.coop = Coop::default();
        Poll::Ready(item)
    }
}

impl<T, F: Future> fmt::Debug for Generator<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("has_ended", &self.body.is_none()).finish_non_exhaustive()
    }
}

/// A generator's way to yield. Clone it for the children that its body calls.
pub struct Yielder<T>(Rc<YieldSlot<T>>);

impl<T> Yielder<T> {
    /// Yields `item`, and resumes when the next one is asked for.
    ///
    /// Dropping the future before it has suspended drops the item. [`generator`] has an example.
    ///
    /// # Panics
    /// If it is awaited anywhere but in its own generator's body, or a call that the body has made.
    #[inline(always)]
    pub fn give(&self, item: T) -> Give<'_, T> {
        Give { slot: &self.0, item: Some(item) }
    }
}

impl<T> Clone for Yielder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Yielder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Yielder").finish_non_exhaustive()
    }
}

/// The future of [`Yielder::give`].
#[must_use = "futures do nothing unless awaited"]
pub struct Give<'a, T> {
    slot: &'a YieldSlot<T>,
    item: Option<T>,
}

impl<T> Unpin for Give<'_, T> {}

impl<T> Future for Give<'_, T> {
    type Output = ();

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let slot = self.slot;
        let Some(item) = self.item.take() else { return Poll::Ready(()) };
        if let Some(earlier) = slot.item.replace(Some(item)) {
            // Another `give` in the same poll came first.
            cold_path();
            self.item = slot.item.replace(Some(earlier));
        }
        if PollScope::owner() != std::ptr::from_ref(slot).cast() || cx.waker().data() != slot.consumer.get() {
            slot.wake_or_refuse(cx.waker());
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Give<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Give").finish_non_exhaustive()
    }
}
