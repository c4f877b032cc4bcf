//! Parallel loops that a fiber awaits.
//!
//! | Module | Job |
//! |---|---|
//! | this one | `map`, `for_each`, `reduce` and their fallible forms |
//! | `sort` | the merge sort |
//! | `split` | running any of them, and splitting it on demand |
//! | `items` | what they run over |
//! | `buffer` | a `Vec` that several cores empty or fill |

mod buffer;
mod items;
mod sort;
mod split;

use std::convert::Infallible;
use std::panic::Location;
use std::sync::Arc;

use buffer::Room;
pub use items::Items;
use items::{Key, Source};
pub use sort::{sort, sort_by, sort_by_key};
use split::{Share, run_loop};

/// Calls `transform` with each item, on as many cores as are free, and gives the results in the items' order. For work that
/// awaits, [`fork`](super::fork) each item instead.
///
/// It needs no size of chunk: a core splits what it has left whenever another could use work. Each call is a step, so every
/// core keeps its deadline and runs its other fibers. Outside [`Cores`](super), and so on wasm, the caller does it all.
///
/// Dropping the future, or cancelling its fiber, stops the loop on every core. What is left of the items and the results is
/// then dropped one at a step.
///
/// ```
/// use fiberize::cores::{self, Cores};
///
/// let cores = Cores::new()?;
/// // A host polls this handle, or a fiber of its own awaits it, and no frame is held up.
/// let squares = cores.spawn(async || cores::map(0..100_000_u64, |n| n * n).await);
/// assert_eq!(fiberize::block_on(squares)?[12], 144);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
/// With the panic of `transform`, which stops the loop too. The memory for all the results is reserved first, as by
/// `Vec::with_capacity`.
#[track_caller]
pub fn map<I: Items, U: Send + 'static>(
    items: I,
    transform: impl Fn(I::Item<'_>) -> U + Send + Sync + 'static,
) -> impl Future<Output = Vec<U>> {
    infallible(try_map(items, move |item| Ok(transform(item))))
}

/// As [`map`], and it stops at an error. It returns once the calls that were under way on other cores have ended.
///
/// ```
/// let texts = vec!["1", "two", "3"];
/// assert!(fiberize::block_on(fiberize::cores::try_map(texts, |text| text.parse::<u8>())).is_err());
/// ```
///
/// # Errors
/// With one that `transform` gave. If several items would fail, it need not be that of the first.
#[track_caller]
pub fn try_map<I: Items, U: Send + 'static, E: Send + 'static>(
    items: I,
    transform: impl Fn(I::Item<'_>) -> Result<U, E> + Send + Sync + 'static,
) -> impl Future<Output = Result<Vec<U>, E>> {
    let source = items.into_source(Key(()));
    run_loop(
        Mapping::<I, _, _> { results: Room::new(source.len()), source, transform: Arc::new(transform) },
        Location::caller(),
    )
}

/// As [`map`], for a function that gives nothing. The calls come in any order.
#[track_caller]
pub fn for_each<I: Items>(items: I, visit: impl Fn(I::Item<'_>) + Send + Sync + 'static) -> impl Future<Output = ()> {
    infallible(try_for_each(items, move |item| {
        visit(item);
        Ok(())
    }))
}

/// As [`for_each`], and it stops at an error.
///
/// ```
/// let check = |text: &str| {
///     text.parse::<u8>()?;
///     Ok::<_, std::num::ParseIntError>(())
/// };
/// assert!(fiberize::block_on(fiberize::cores::try_for_each(vec!["1", "2"], check)).is_ok());
/// ```
///
/// # Errors
/// As [`try_map`].
#[track_caller]
pub fn try_for_each<I: Items, E: Send + 'static>(
    items: I,
    visit: impl Fn(I::Item<'_>) -> Result<(), E> + Send + Sync + 'static,
) -> impl Future<Output = Result<(), E>> {
    let units = try_map(items, visit);
    async { units.await.map(drop) }
}

/// As [`map`], and it joins the results with `combine`. With no items, it gives `None`.
///
/// The results keep their order, but are grouped as the loop happens to be split. So `combine` should be associative: a sum of
/// floats can differ in its last digits from run to run.
///
/// ```
/// use std::sync::Arc;
///
/// let words: Arc<[String]> = ["all", "cores"].map(String::from).into();
/// let letters = fiberize::cores::reduce(words, |word| word.len(), |a, b| a + b);
/// assert_eq!(fiberize::block_on(letters), Some(8));
/// ```
#[track_caller]
pub fn reduce<I: Items, U: Send + 'static>(
    items: I,
    transform: impl Fn(I::Item<'_>) -> U + Send + Sync + 'static,
    combine: impl Fn(U, U) -> U + Send + Sync + 'static,
) -> impl Future<Output = Option<U>> {
    infallible(try_reduce(items, move |item| Ok(transform(item)), move |a, b| Ok(combine(a, b))))
}

/// As [`reduce`], and it stops at an error.
///
/// # Errors
/// As [`try_map`], from either function.
#[track_caller]
pub fn try_reduce<I: Items, U: Send + 'static, E: Send + 'static>(
    items: I,
    transform: impl Fn(I::Item<'_>) -> Result<U, E> + Send + Sync + 'static,
    combine: impl Fn(U, U) -> Result<U, E> + Send + Sync + 'static,
) -> impl Future<Output = Result<Option<U>, E>> {
    let source = items.into_source(Key(()));
    run_loop(
        Reducing::<I, _, _, _> { source, total: None, functions: Arc::new((transform, combine)) },
        Location::caller(),
    )
}

async fn infallible<T>(outcome: impl Future<Output = Result<T, Infallible>>) -> T {
    let Ok(output) = outcome.await;
    output
}

const HAS_A_STEP: &str = "a share takes a step only while it has one";

struct Mapping<I: Items, U: 'static, F> {
    source: I::Source,
    results: Room<U>,
    transform: Arc<F>,
}

impl<I: Items, U: Send, E: Send, F: Fn(I::Item<'_>) -> Result<U, E> + Send + Sync + 'static> Share
    for Mapping<I, U, F>
{
    type Output = Vec<U>;
    type Error = E;

    #[inline]
    fn len(&self) -> usize {
        self.source.len()
    }

    #[inline]
    fn step(&mut self) -> Result<(), E> {
        self.results.push((self.transform)(self.source.next().expect(HAS_A_STEP))?);
        Ok(())
    }

    fn split(&mut self) -> Self {
        let kept = self.len() / 2;
        Self {
            source: self.source.split_off(kept),
            results: self.results.split_off(kept),
            transform: self.transform.clone(),
        }
    }

    fn append(&mut self, later: Self) -> Result<(), E> {
        self.results.append(later.results);
        Ok(())
    }

    fn finish(self) -> Vec<U> {
        self.results.into_vec()
    }
}

struct Reducing<I: Items, U, F, C> {
    source: I::Source,
    total: Option<U>,
    functions: Arc<(F, C)>,
}

impl<I: Items, U, E, F, C: Fn(U, U) -> Result<U, E>> Reducing<I, U, F, C> {
    #[inline]
    fn add(&mut self, later: U) -> Result<(), E> {
        let (_, combine) = &*self.functions;
        self.total = Some(match self.total.take() {
            Some(earlier) => combine(earlier, later)?,
            None => later,
        });
        Ok(())
    }
}

impl<I: Items, U: Send + 'static, E: Send, F, C> Share for Reducing<I, U, F, C>
where
    F: Fn(I::Item<'_>) -> Result<U, E> + Send + Sync + 'static,
    C: Fn(U, U) -> Result<U, E> + Send + Sync + 'static,
{
    type Output = Option<U>;
    type Error = E;

    #[inline]
    fn len(&self) -> usize {
        self.source.len()
    }

    #[inline]
    fn step(&mut self) -> Result<(), E> {
        let (transform, _) = &*self.functions;
        let value = transform(self.source.next().expect(HAS_A_STEP))?;
        self.add(value)
    }

    fn split(&mut self) -> Self {
        Self { source: self.source.split_off(self.len() / 2), total: None, functions: self.functions.clone() }
    }

    fn append(&mut self, later: Self) -> Result<(), E> {
        later.total.map_or(Ok(()), |total| self.add(total))
    }

    fn finish(self) -> Option<U> {
        self.total
    }
}
