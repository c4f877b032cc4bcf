//! What a parallel loop can run over.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::Part;

/// What a parallel loop runs over: a `Vec`, whose items are moved; an `Arc<[T]>`, whose items are lent; or a range of
/// integers. It is sealed.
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

#[expect(missing_debug_implementations, reason = "users cannot name it")]
pub struct Lent<T> {
    items: Arc<[T]>,
    indices: Range<usize>,
}

impl<T: Send + Sync + 'static> Items for Arc<[T]> {
    type Item<'a> = &'a T;
    type Source = Lent<T>;

    fn into_source(self, _: Key) -> Lent<T> {
        Lent { indices: 0..self.len(), items: self }
    }
}

impl<T: Send + Sync + 'static> Source for Lent<T> {
    type Item<'a> = &'a T;

    #[inline]
    fn len(&self) -> usize {
        Source::len(&self.indices)
    }

    #[inline]
    fn next(&mut self) -> Option<&T> {
        self.items.get(Iterator::next(&mut self.indices)?)
    }

    fn split_off(&mut self, kept: usize) -> Self {
        Self { items: self.items.clone(), indices: self.indices.split_off(kept) }
    }
}

// One implementation for all, so that the compiler can infer the type of a range such as `0..10`.
impl<N: Send + 'static> Items for Range<N>
where
    Self: Iterator<Item = N> + Clone,
{
    type Item<'a> = N;
    type Source = Self;

    fn into_source(self, _: Key) -> Self {
        assert!(self.size_hint().1.is_some(), "a parallel loop's range has more than `usize::MAX` items");
        self
    }
}

impl<N: Send + 'static> Source for Range<N>
where
    Self: Iterator<Item = N> + Clone,
{
    type Item<'a> = N;

    #[inline]
    fn len(&self) -> usize {
        self.size_hint().0
    }

    #[inline]
    fn next(&mut self) -> Option<N> {
        Iterator::next(self)
    }

    fn split_off(&mut self, kept: usize) -> Self {
        let mut rest = self.clone();
        if let Some(last_kept) = kept.checked_sub(1) {
            rest.nth(last_kept);
        }
        self.end = rest.clone().start;
        rest
    }
}
