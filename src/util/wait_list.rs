//! A queue of waiting futures, each of which can leave at any time.

use std::collections::{BTreeMap, btree_map};
use std::mem;
use std::ops::RangeBounds;

use crate::platform::StoredWaker;

/// Waiters in the order of their keys. The owner picks the keys, and usually counts upwards.
///
/// The list is kept under its owner's lock. Waking or dropping a waker runs user code, so the list does neither: every
/// method hands back the wakers that it takes out, for the caller to deal with once it has unlocked.
pub(crate) struct WaitList<T = (), K = u64>(BTreeMap<K, Waiter<T>>);

/// A waker, and what the list's owner keeps with it.
pub(crate) struct Waiter<T = ()> {
    pub(crate) waker: StoredWaker,
    pub(crate) value: T,
}

impl<T> Waiter<T> {
    pub(crate) fn wake(self) {
        self.waker.wake();
    }
}

impl<T, K> Default for WaitList<T, K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T, K: Ord + Copy> WaitList<T, K> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, key: K) -> bool {
        self.0.contains_key(&key)
    }

    /// Adds a waiter under a key that is not in use.
    pub(crate) fn push(&mut self, key: K, waker: StoredWaker, value: T) {
        let replaced = self.replace(key, waker, value);
        assert!(replaced.is_none(), "two waiters have the same key");
    }

    /// Adds a waiter, and returns the one that had its key.
    #[must_use]
    pub(crate) fn replace(&mut self, key: K, waker: StoredWaker, value: T) -> Option<Waiter<T>> {
        self.0.insert(key, Waiter { waker, value })
    }

    /// Exchanges `waker` for the waiter's earlier one. Returns false if that waiter has left the list.
    pub(crate) fn swap_waker(&mut self, key: K, waker: &mut StoredWaker) -> bool {
        let Some(waiter) = self.0.get_mut(&key) else { return false };
        mem::swap(&mut waiter.waker, waker);
        true
    }

    #[must_use]
    pub(crate) fn remove(&mut self, key: K) -> Option<Waiter<T>> {
        self.0.remove(&key)
    }

    #[must_use]
    pub(crate) fn pop_first(&mut self) -> Option<Waiter<T>> {
        self.0.pop_first().map(|(_, waiter)| waiter)
    }

    /// The first waiter whose key is in `keys`.
    pub(crate) fn first_in(&self, keys: impl RangeBounds<K>) -> Option<(K, &T)> {
        self.0.range(keys).next().map(|(&key, waiter)| (key, &waiter.value))
    }

    /// Takes the waker of the first waiter whose key is in `keys`. The waiter stays, so that it can fetch its value.
    #[must_use]
    pub(crate) fn take_waker_in(&mut self, keys: impl RangeBounds<K>) -> Option<(K, StoredWaker)> {
        let (&key, waiter) = self.0.range_mut(keys).next()?;
        Some((key, mem::replace(&mut waiter.waker, StoredWaker::noop())))
    }
}

impl<T, K> IntoIterator for WaitList<T, K> {
    type Item = Waiter<T>;
    type IntoIter = btree_map::IntoValues<K, Waiter<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_values()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::util::waker_fn;

    #[test]
    fn waiters_leave_in_order_of_key_with_their_latest_wakers_and_none_is_woken_inside() {
        let (sender, wakes) = mpsc::channel();
        let waker = |name: char| -> StoredWaker {
            let sender = sender.clone();
            waker_fn(move || sender.send(name).unwrap()).into()
        };
        let mut list = WaitList::default();
        for (key, name) in [(3_u64, 'c'), (1, 'a'), (2, 'b'), (4, 'd')] {
            list.push(key, waker(name), 10 * key);
        }
        let mut swapped = waker('B');
        assert!(list.swap_waker(2, &mut swapped) && !list.swap_waker(9, &mut waker('x')));
        assert_eq!(list.remove(3).map(|waiter| waiter.value), Some(30));
        assert_eq!(list.first_in(3..), Some((4, &40)));
        let (key, taken) = list.take_waker_in(3..).unwrap();
        assert!(key == 4 && list.contains(4));
        let first = list.pop_first().unwrap();
        assert_eq!(wakes.try_iter().count(), 0);

        swapped.wake();
        taken.wake();
        first.wake();
        for waiter in list {
            waiter.wake();
        }
        assert_eq!(wakes.try_iter().collect::<String>(), "bdaB");
    }
}
