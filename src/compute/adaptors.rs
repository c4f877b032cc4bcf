//! Loops that can be preempted.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use futures_lite::{Stream, StreamExt};
use pin_project_lite::pin_project;

use crate::checkpoint;
use crate::kernel::ext::{Call, Toll};

/// Enough that the checkpoints vanish, and few enough that a chunk of arithmetic takes microseconds.
const CHUNK: usize = 4096;

/// Makes an iterator cooperative: each item costs a reduction.
///
/// ```
/// let sum = fiberize::compute::iter(1..=100).fold(0, |sum, n| sum + n);
/// assert_eq!(fiberize::block_on(sum), 5050);
/// ```
///
/// An adaptor such as `filter` that passes over many items does so within one step. Filter the result instead.
pub fn iter<I: IntoIterator>(items: I) -> Cooperative<impl Stream<Item = I::Item> + Unpin> {
    stream(futures_lite::stream::iter(items))
}

/// Makes a stream cooperative: each item costs a reduction, so one that is always ready cannot hog the executor.
pub fn stream<S: Stream>(items: S) -> Cooperative<S> {
    Cooperative { items, toll: Toll::default() }
}

pin_project! {
    /// The stream of [`iter`] and [`stream`].
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Cooperative<S> {
        #[pin]
        items: S,
        toll: Toll,
    }
}

impl<S: Stream> Stream for Cooperative<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        if !this.toll.pay(Call::Checkpoint, cx.waker()) {
            return Poll::Pending;
        }
        let item = ready!(this.items.poll_next(cx));
        *this.toll = Toll::default();
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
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

/// As [`Iterator::fold`], with a reduction for each 4,096 items, which leaves the compiler free to vectorise the loop.
///
/// It suits items that take nanoseconds. For a size of your own, use `iter(slice.chunks(size))`.
///
/// ```
/// let numbers = vec![1_u32; 100_000];
/// let sum = fiberize::compute::fold_chunked(&numbers, 0, |sum, n| sum + n);
/// assert_eq!(fiberize::block_on(sum), 100_000);
/// ```
pub async fn fold_chunked<I: IntoIterator, T>(items: I, first: T, mut combine: impl FnMut(T, I::Item) -> T) -> T {
    let (mut items, mut folded) = (items.into_iter(), (first, CHUNK));
    while folded.1 == CHUNK {
        checkpoint().await;
        folded = fold_one_chunk(&mut items, folded.0, &mut combine);
    }
    folded.0
}

/// Also gives the number of items. Out of line, the compiler can tell that nothing else changes `items`.
#[inline(never)]
fn fold_one_chunk<I: Iterator, T>(items: &mut I, first: T, combine: &mut impl FnMut(T, I::Item) -> T) -> (T, usize) {
    items.take(CHUNK).fold((first, 0), |(folded, count), item| (combine(folded, item), count + 1))
}

/// Drops a collection an item at a time, where `drop` would take one long step. A cancel drops the rest at once.
pub async fn drop_gradually(collection: impl IntoIterator) {
    iter(collection).for_each(drop).await;
}
