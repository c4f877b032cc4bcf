//! What a runner does between two holds of the graph's lock: the tasks that it has, and the news that it owes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::take;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use super::cell::LocalPage;
use super::page::{Key, Keys, Released};
use super::shared::Shared;
use super::state::{GraphState, Taken};
use super::{TaskError, TaskStatus};
use crate::JoinError;
use crate::platform::StoredWaker;

/// How many pages a runner keeps within reach.
const CACHED_PAGES: usize = 64;
/// A longer list of successors is released under the lock, in pieces.
const MOST_SUCCESSORS: usize = 16;

/// What a runner shares with its tasks' fibers.
pub(super) struct Round {
    graph: Arc<Shared>,
    pages: [RefCell<Option<LocalPage>>; CACHED_PAGES],
    /// The tasks that it has taken under the lock, and not begun.
    pub(super) batch: RefCell<VecDeque<Taken>>,
    /// A successor that it has taken without the lock. There is one only once the batch is empty.
    next: Cell<Option<(LocalPage, Key)>>,
    /// Whether a task that is done now may be ended without the lock.
    pub(super) may_go_on: Cell<bool>,
    pub(super) running: Cell<usize>,
    news: RefCell<News>,
    /// Whether a task has failed since the last report.
    pub(super) has_failure: Cell<bool>,
    /// Whether the news must be told before the next task, which may prove long.
    pub(super) has_urgent_news: Cell<bool>,
    waker: Cell<Option<StoredWaker>>,
}

/// What the holder of the lock has yet to hear.
#[derive(Default)]
struct News {
    /// Tasks that are still to be ended.
    ended: Vec<(Key, TaskStatus, Option<TaskError>)>,
    /// Edges that are still to be released.
    unreleased: Vec<Keys>,
    /// How many tasks were taken without the lock, how many were ended so, and which of those have no handle.
    taken: usize,
    done: usize,
    unheld: Vec<Key>,
}

impl Round {
    pub(super) fn new(graph: Arc<Shared>) -> Self {
        Self {
            graph,
            pages: [const { RefCell::new(None) }; CACHED_PAGES],
            batch: RefCell::default(),
            next: Cell::new(None),
            may_go_on: Cell::new(false),
            running: Cell::new(0),
            news: RefCell::default(),
            has_failure: Cell::new(false),
            has_urgent_news: Cell::new(false),
            waker: Cell::new(None),
        }
    }

    /// Gives the task to start next, with its name.
    #[inline]
    pub(super) fn pop(&self) -> Option<(LocalPage, Key, Option<String>)> {
        if let Some((page, key)) = self.next.take() {
            return Some((page, key, None));
        }
        let Taken { key, name } = self.batch.borrow_mut().pop_front()?;
        Some((self.page_of(key).expect("a task that is running has a page"), key, name))
    }

    #[inline]
    pub(super) fn task_ended(&self, page: &LocalPage, key: Key, outcome: Result<Result<(), TaskError>, JoinError>) {
        self.running.update(|count| count - 1);
        if !(matches!(outcome, Ok(Ok(()))) && self.may_go_on.get() && self.try_finish(page, key)) {
            self.leave_to_the_lock(key, outcome);
        }
    }

    /// Ends a task as `Done`, and takes the first successor that this frees. Returns false if that needs the lock.
    #[inline]
    fn try_finish(&self, page: &LocalPage, key: Key) -> bool {
        let Some((word, successors)) = page.node(key).try_finish() else { return false };
        let mut news = self.news.borrow_mut();
        news.done += 1;
        if !word.is_held() {
            news.unheld.push(key);
        }
        if successors.len() > MOST_SUCCESSORS {
            news.unreleased.push(successors);
            self.has_urgent_news.set(true);
            return true;
        }
        // A second is left for other cores, since the first may prove long.
        let mut next = self.next.take();
        for &successor in &successors {
            let Some(page) = self.page_of(successor) else { continue };
            match page.node(successor).try_release(next.is_none()) {
                Released::Counted => {}
                Released::ToRun => {
                    news.taken += 1;
                    self.has_urgent_news.update(|had| had || !news.ended.is_empty());
                    next = Some((page, successor));
                }
                Released::Refused => {
                    news.unreleased.push(Keys::from_slice(&[successor]));
                    self.has_urgent_news.set(true);
                }
            }
        }
        self.next.set(next);
        true
    }

    fn leave_to_the_lock(&self, key: Key, outcome: Result<Result<(), TaskError>, JoinError>) {
        let (status, error) = match outcome {
            Ok(Ok(())) => (TaskStatus::Done, None),
            Ok(Err(error)) => (TaskStatus::Failed, Some(error)),
            Err(JoinError::Cancelled) => (TaskStatus::Cancelled, None),
            Err(panic) => (TaskStatus::Failed, Some(panic.into())),
        };
        self.has_failure.update(|had| had || error.is_some());
        self.news.borrow_mut().ended.push((key, status, error));
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// `None` if the task is gone.
    #[inline]
    fn page_of(&self, key: Key) -> Option<LocalPage> {
        // The graph may have replaced a page that was empty, and then the task is not in the old one.
        let cached = self.pages[key.page() % CACHED_PAGES].borrow().clone();
        cached.filter(|page| page.number == key.page() && page.node(key).is_here()).or_else(|| self.fetch_page(key))
    }

    #[inline(never)]
    fn fetch_page(&self, key: Key) -> Option<LocalPage> {
        let page = self.graph.state.lock().nodes.page(key)?.clone();
        Some(self.pages[key.page() % CACHED_PAGES].borrow_mut().insert(Rc::new(page)).clone())
    }

    /// Lets go of the cached pages, which the graph may have freed.
    pub(super) fn forget_pages(&self) {
        for page in &self.pages {
            page.take();
        }
    }

    /// Gives the news.
    pub(super) fn tell(&self, state: &mut GraphState) {
        self.has_failure.set(false);
        self.has_urgent_news.set(false);
        let news = &mut *self.news.borrow_mut();
        state.recount(take(&mut news.taken), TaskStatus::Waiting, TaskStatus::Running);
        state.recount(take(&mut news.done), TaskStatus::Running, TaskStatus::Done);
        for key in news.unheld.drain(..) {
            state.free(key);
        }
        for successors in news.unreleased.drain(..) {
            state.release(successors, true);
        }
        for (key, status, error) in news.ended.drain(..) {
            state.end(key, status, error);
        }
    }

    /// Gives the news, and gives back the tasks that have not begun.
    pub(super) fn close(&self, state: &mut GraphState) {
        self.tell(state);
        if let Some((_, key)) = self.next.take() {
            state.give_back(key);
        }
        for task in self.batch.borrow_mut().drain(..) {
            state.give_back(task.key);
        }
    }

    pub(super) fn has_ended_tasks(&self) -> bool {
        !self.news.borrow().ended.is_empty()
    }

    pub(super) async fn next_end(&self) {
        poll_fn(|cx| {
            self.waker.set(Some(StoredWaker::new(cx.waker())));
            if self.has_ended_tasks() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
