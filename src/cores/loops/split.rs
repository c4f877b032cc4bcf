//! Splitting a loop on demand.
//!
//! A fiber works through its share from the front. Whenever it reads the clock, it also asks whether another core could use a
//! fork, and if so forks the back half. Then it joins its forks in order, and runs those that nobody has taken.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::cores::pass_on;
use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle};

/// One fiber's share of a loop.
pub(super) trait Share: Send + Sized + 'static {
    type Output: Send;
    type Error: Send;

    /// How many steps are left.
    fn len(&self) -> usize;

    /// Takes a step, of which there is one left at least.
    fn step(&mut self) -> Result<(), Self::Error>;

    /// Gives away about half of its steps, which are two at least. They are the later ones.
    fn split(&mut self) -> Self;

    /// Takes over the output of the share that comes next, once it has no step left itself.
    fn append(&mut self, later: Self) -> Result<(), Self::Error>;

    fn finish(self) -> Self::Output;
}

/// What a share gives: `None` if it has stopped because another has failed.
type Outcome<S> = Result<Option<S>, <S as Share>::Error>;

/// Runs a whole loop, with the caller as the fiber of its first share.
pub(super) async fn run_loop<S: Share>(whole: S, site: &'static Location<'static>) -> Result<S::Output, S::Error> {
    let done = run_share(whole, Arc::default(), site).await?;
    Ok(done.expect("a share stops only for an error, which is passed up in its place").finish())
}

/// Tells the other shares to stop, unless it is forgotten. That is only a hint, and orders no memory.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

async fn run_share<S: Share>(mut share: S, must_stop: Arc<AtomicBool>, site: &'static Location<'static>) -> Outcome<S> {
    let on_unwind = StopOnDrop(&must_stop);
    let mut forks = Vec::new();
    let mut outcome = Ok(());
    while outcome.is_ok() && share.len() > 0 && !must_stop.load(Relaxed) {
        Coop::proceed(Call::Checkpoint).await;
        while share.len() > 1 && Handle::wants_forks() {
            let (later, must_stop) = (share.split(), must_stop.clone());
            forks.push(Handle::fork(site, move || run_boxed(later, must_stop, site)).cancel_on_drop());
        }
        outcome = take_steps(&mut share);
    }
    // Every fork is joined even after an error, so that none still calls the user's function once the loop has returned.
    let mut is_whole = share.len() == 0;
    loop {
        if outcome.is_err() {
            must_stop.store(true, Relaxed);
        }
        let Some(fork) = forks.pop() else { break };
        match fork.await {
            Ok(Ok(Some(later))) if is_whole && outcome.is_ok() => {
                Coop::proceed(Call::Checkpoint).await;
                outcome = share.append(later);
            }
            Ok(Ok(_)) => is_whole = false,
            Ok(Err(error)) => outcome = outcome.and(Err(error)),
            Err(error) => pass_on(error).await,
        }
    }
    std::mem::forget(on_unwind);
    outcome.map(|()| is_whole.then_some(share))
}

/// Takes a step that has been paid for, and more until the clock is due to be read.
#[inline(never)]
fn take_steps<S: Share>(share: &mut S) -> Result<(), S::Error> {
    share.step()?;
    while share.len() > 0 && Coop::try_spend() {
        share.step()?;
    }
    Ok(())
}

fn run_boxed<S: Share>(
    share: S,
    must_stop: Arc<AtomicBool>,
    site: &'static Location<'static>,
) -> Pin<Box<dyn Future<Output = Outcome<S>>>> {
    Box::pin(run_share(share, must_stop, site))
}
