//! What a parallel loop can run over.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::buffer::Part;

/// What a parallel loop runs over: a `Vec`, whose items are moved; an `Arc<[T]>`, whose items are lent; or a range of
/// integers. It is sealed.
#[diagnostic::on_unimplemented(
    note = "a parallel loop runs over a `Vec`, an `Arc<[T]>` or a range, since it cannot borrow"
)]
pub trait Items: Send + 'static {
    /// What the loop's function is given.
    type Item<'a>;

    #[doc(hidden)]
    type Source: for<'a> Source<Item<'a> = Self::Item<'a>>;

    #[doc(hidden)]
    fn into_source(self, _: Key) -> Self::Source;
}

/// Other crates can neither name nor make this, and so can neither implement `Items` nor call its hidden method.
#[derive(Debug)]
pub struct Key(pub(super) ());

/// The items that one fiber has yet to visit.
pub trait Source: Send + Sized + 'static {
    type Item<'a>;

    fn len(&self) -> usize;

    fn next(&mut self) -> Option<Self::Item<'_>>;

    /// Gives away all but the first `kept`.
    fn split_off(&mut self, kept: usize) -> Self;
}

impl<T: Send + 'static> Items for Vec<T> {
    type Item<'a> = T;
    type Source = Part<T>;

    fn into_source(self, _: Key) -> Part<T> {
        self.into()
    }
}

impl<T: Send + 'static> Source for Part<T> {
    type Item<'a> = T;

    #[inline]
    fn len(&self) -> usize {
        self.len()
    }

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.pop_front()
    }

    fn split_off(&mut self, kept: usize) -> Self {
        self.split_off(kept)
    }
}

pub struct Lent<T> {
    items: Arc<[T]>,
    indices: Counted<Range<usize>>,
}

impl<T> std::fmt::Debug for Lent<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lent").finish_non_exhaustive()
    }
}

impl<T: Send + Sync + 'static> Items for Arc<[T]> {
    type Item<'a> = &'a T;
    type Source = Lent<T>;

    fn into_source(self, _: Key) -> Lent<T> {
        Lent { indices: Counted::new(0..self.len()), items: self }
    }
}

impl<T: Send + Sync + 'static> Source for Lent<T> {
    type Item<'a> = &'a T;

    #[inline]
    fn len(&self) -> usize {
        self.indices.len()
    }

    #[inline]
    fn next(&mut self) -> Option<&T> {
        self.items.get(self.indices.next()?)
    }

    fn split_off(&mut self, kept: usize) -> Self {
        Self { items: self.items.clone(), indices: self.indices.split_off(kept) }
    }
}

// These are not written for each type of integer, so that the compiler can infer that of a range such as `0..10`.
impl<N: Send + 'static> Items for Range<N>
where
    Self: Iterator<Item = N> + Clone,
{
    type Item<'a> = N;
    type Source = Counted<Self>;

    fn into_source(self, _: Key) -> Counted<Self> {
        Counted::new(self)
    }
}

impl<N: Send + 'static> Items for RangeInclusive<N>
where
    Self: Iterator<Item = N> + Clone,
{
    type Item<'a> = N;
    type Source = Counted<Self>;

    fn into_source(self, _: Key) -> Counted<Self> {
        Counted::new(self)
    }
}

/// The first items of a range.
#[derive(Debug)]
pub struct Counted<R> {
    range: R,
    count: usize,
}

impl<R: Iterator> Counted<R> {
    fn new(range: R) -> Self {
        Self { count: range.size_hint().1.expect("a parallel loop's range has more than `usize::MAX` items"), range }
    }
}

impl<R: Iterator + Clone + Send + 'static> Source for Counted<R> {
    type Item<'a> = R::Item;

    #[inline]
    fn len(&self) -> usize {
        self.count
    }

    #[inline]
    fn next(&mut self) -> Option<R::Item> {
        self.count = self.count.checked_sub(1)?;
        self.range.next()
    }

    fn split_off(&mut self, kept: usize) -> Self {
        let mut range = self.range.clone();
        if let Some(last_kept) = kept.checked_sub(1) {
            range.nth(last_kept);
        }
        Self { range, count: std::mem::replace(&mut self.count, kept) - kept }
    }
}
