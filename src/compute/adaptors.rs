//! Loops that can be preempted.

use std::fmt;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use futures_lite::{Stream, StreamExt};
use pin_project_lite::pin_project;

use crate::kernel::Call;
use crate::kernel::ext::Coop;

/// Enough that the checkpoints vanish, and few enough that a chunk of arithmetic takes microseconds.
const CHUNK: usize = 8192;

/// Makes an iterator cooperative: each item costs a reduction.
///
/// ```
/// let sum = fiberize::compute::iter(1..=100).fold(0, |sum, n| sum + n);
/// assert_eq!(fiberize::block_on(sum), 5050);
/// ```
///
/// An adaptor such as `filter` that passes over many items does so within one step. Filter the result instead.
#[track_caller]
pub fn iter<I: IntoIterator>(items: I) -> Cooperative<impl Stream<Item = I::Item> + Unpin> {
    stream(futures_lite::stream::iter(items))
}

/// Makes a stream cooperative: each item costs a reduction, so one that is always ready cannot hog the executor.
///
/// ```
/// let always_ready = futures_util::stream::iter(["a", "b", "c"]);
/// let text: String = fiberize::block_on(fiberize::compute::stream(always_ready).collect());
/// assert_eq!(text, "abc");
/// ```
#[track_caller]
pub fn stream<S: Stream>(items: S) -> Cooperative<S> {
    Cooperative { inner: items, coop: Coop::default(), site: Location::caller() }
}

/// Makes another crate's future cooperative: it costs a reduction, as this crate's own do. So a loop over a channel that
/// is always ready cannot hog the executor.
///
/// ```
/// use fiberize::{block_on, compute};
///
/// let (sender, receiver) = async_channel::unbounded();
/// sender.try_send(42).unwrap();
/// assert_eq!(block_on(compute::future(receiver.recv())), Ok(42));
/// ```
///
/// The reduction is charged before the future is first polled, so it is as safe to abandon as the future itself.
#[track_caller]
pub fn future<F: IntoFuture>(future: F) -> Cooperative<F::IntoFuture> {
    Cooperative { inner: future.into_future(), coop: Coop::default(), site: Location::caller() }
}

pin_project! {
    /// The stream of [`iter`] and [`stream`], and the future of [`future`].
    ///
    /// It charges a reduction before it takes an item, so abandoning a wait for one loses none. Dropping the future of one of its loops
    /// drops the items that remain, and what the loop had gathered.
    #[must_use = "streams and futures do nothing unless polled"]
    pub struct Cooperative<S> {
        #[pin]
        inner: S,
        coop: Coop,
        site: &'static Location<'static>,
    }
}

impl<S: Stream> Stream for Cooperative<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        ready!(this.coop.poll_proceed_at(Call::Checkpoint, this.site, cx.waker()));
        let item = ready!(this.inner.poll_next(cx));
        *this.coop = Coop::default();
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inner.size_hint()
    }
}

impl<F: Future> Future for Cooperative<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        ready!(this.coop.poll_proceed_at(Call::Checkpoint, this.site, cx.waker()));
        this.inner.poll(cx)
    }
}

impl<S: Stream> Cooperative<S> {
    /// As [`Iterator::for_each`].
    pub async fn for_each(self, each: impl FnMut(S::Item)) {
        StreamExt::for_each(self, each).await;
    }

    /// As [`Iterator::try_for_each`].
    ///
    /// # Errors
    /// The first that `each` gives.
    pub async fn try_for_each<E>(self, each: impl FnMut(S::Item) -> Result<(), E>) -> Result<(), E> {
        StreamExt::try_for_each(&mut pin!(self), each).await
    }

    /// As [`Iterator::fold`].
    pub async fn fold<T>(self, first: T, combine: impl FnMut(T, S::Item) -> T) -> T {
        StreamExt::fold(self, first, combine).await
    }

    /// As [`Iterator::collect`]. A collection regrows within one step; to avoid that, `fold` into one that has room.
    pub async fn collect<C: Default + Extend<S::Item>>(self) -> C {
        StreamExt::collect(self).await
    }
}

impl<S> fmt::Debug for Cooperative<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cooperative").finish_non_exhaustive()
    }
}

/// A slice in chunks of 8,192 items, with a reduction for each. The loop over a chunk is a plain one, which the
/// compiler is free to vectorise.
///
/// It suits items that take nanoseconds. For a size of your own, use `iter(items.chunks(size))`.
///
/// ```
/// let numbers = vec![1_u32; 100_000];
/// let sum = fiberize::compute::chunks(&numbers).fold(0, |sum, chunk| sum + chunk.iter().sum::<u32>());
/// assert_eq!(fiberize::block_on(sum), 100_000);
/// ```
#[track_caller]
pub fn chunks<T>(items: &[T]) -> Cooperative<impl Stream<Item = &[T]> + Unpin> {
    iter(items.chunks(CHUNK))
}

/// As [`chunks`], for changing the items.
///
/// ```
/// let mut pixels = vec![0_u8; 100_000];
/// fiberize::block_on(fiberize::compute::chunks_mut(&mut pixels).for_each(|chunk| chunk.fill(255)));
/// assert!(pixels.iter().all(|&pixel| pixel == 255));
/// ```
#[track_caller]
pub fn chunks_mut<T>(items: &mut [T]) -> Cooperative<impl Stream<Item = &mut [T]> + Unpin> {
    iter(items.chunks_mut(CHUNK))
}
