//! Running a generator with no executor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use super::Generator;

/// A generator, owned or borrowed, as an [`Iterator`].
///
/// # Panics
/// If the body waits for anything, such as a timer.
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Items<G> {
    generator: G,
    woken: Arc<Woken>,
    waker: Waker,
}

#[derive(Debug, Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<G> Items<G> {
    pub(super) fn new(generator: G) -> Self {
        let woken = Arc::<Woken>::default();
        Self { generator, waker: woken.clone().into(), woken }
    }

    #[inline(always)]
    fn next_by<T>(&mut self, resume: impl Fn(&mut G, &mut Context<'_>) -> Poll<Option<T>>) -> Option<T> {
        loop {
            if let Poll::Ready(item) = resume(&mut self.generator, &mut Context::from_waker(&self.waker)) {
                return item;
            }
            assert!(
                self.woken.0.swap(false, Relaxed),
                "a generator that was used as an iterator had to wait; use it as a `Stream` in a fiber"
            );
        }
    }
}

impl<T, F: Future> Iterator for Items<Generator<T, F>> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.next_by(Generator::resume)
    }
}

impl<T, F: Future> Iterator for Items<&mut Generator<T, F>> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.next_by(|generator, cx| generator.resume(cx))
    }
}

impl<T, F: Future> IntoIterator for Generator<T, F> {
    type Item = T;
    type IntoIter = Items<Self>;

    fn into_iter(self) -> Items<Self> {
        Items::new(self)
    }
}
