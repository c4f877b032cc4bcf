//! Dropping large values a piece at a time.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};

use super::iter;
use crate::kernel::ext::{Handle, RemoteHandle};
use crate::platform::unwind;
use crate::util::job::{self, Job};

/// A collection or a tree that is dropped a piece at a time, between turns, however its owner ends.
///
/// A cancel drops a job's variables in one step, which takes tens of milliseconds for a million strings, and overflows
/// the stack for a deep tree. Keep such a value in this wrapper, which leaves it to the executor instead.
///
/// ```
/// use fiberize::{block_on, checkpoint, compute::Gradual};
///
/// block_on(async {
///     let mut lines = Gradual::new(Vec::new());
///     for number in 0..10_000 {
///         lines.push(format!("line {number}"));
///         checkpoint().await;
///     }
/// });
/// ```
///
/// The pieces are dropped by the executor whose slice is in progress, or else by the one on which the wrapper was made,
/// if that is on this thread. So the host can drop a job's result too. With neither, they are dropped at once, in a loop.
/// A panic of a piece's destructor is printed, and goes no further.
pub struct Gradual<T: 'static> {
    /// Absent once it has been unwrapped.
    value: Option<T>,
    take_apart: Box<dyn Fn(T) -> Job + Send + Sync>,
    made_on: Option<RemoteHandle>,
}

impl<T: IntoIterator> Gradual<T> {
    /// Wraps a collection, whose items are the pieces. For a collection of large collections, wrap each of those too.
    pub fn new(collection: T) -> Self {
        Self::taken_apart_by(collection, |collection| {
            let mut collection = Some(collection);
            if let Some(vector) = (&mut collection as &mut dyn Any).downcast_mut::<Option<Vec<T::Item>>>() {
                let mut vector = vector.take().unwrap_or_default();
                return Box::new(move || drop_last(&mut vector));
            }
            Box::new(job::for_each(collection.into_iter().flatten(), unwind::discard))
        })
    }
}

/// Drops the last item of `vector`, or returns false if it is empty. Its memory goes back in pieces too, since freeing
/// tens of megabytes takes milliseconds.
fn drop_last<T>(vector: &mut Vec<T>) -> bool {
    const PIECE_BYTES: usize = 512 << 10;

    if (vector.capacity() - vector.len()).saturating_mul(size_of::<T>()) >= PIECE_BYTES {
        vector.shrink_to(vector.capacity() - PIECE_BYTES.div_ceil(size_of::<T>()));
        return true;
    }
    let Some(last) = vector.pop() else { return false };
    unwind::discard(last);
    true
}

impl<T> Gradual<T> {
    /// Wraps a tree of any depth, whose nodes are the pieces. `into_children` gives up a node, and returns its children.
    ///
    /// ```
    /// use fiberize::compute::Gradual;
    ///
    /// struct Node(Vec<Node>);
    ///
    /// let deep = (0..1_000_000).fold(Node(vec![]), |child, _| Node(vec![child]));
    /// drop(Gradual::tree(deep, |node| node.0));
    /// ```
    pub fn tree<I: IntoIterator<Item = T> + 'static>(root: T, into_children: fn(T) -> I) -> Self {
        Self::taken_apart_by(root, move |root| {
            let mut tree = Dismantling::new(root, into_children);
            Box::new(move || tree.drop_node_ignoring_panic())
        })
    }

    fn taken_apart_by(value: T, take_apart: impl Fn(T) -> Job + Send + Sync + 'static) -> Self {
        let made_on = Handle::active().map(|executor| executor.remote());
        Self { value: Some(value), take_apart: Box::new(take_apart), made_on }
    }

    /// Unwraps the value, which is then dropped as any other.
    pub fn into_inner(mut this: Self) -> T {
        this.value.take().expect("only giving up the wrapper empties it")
    }
}

impl<T: IntoIterator + Default> Default for Gradual<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for Gradual<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.as_ref().expect("only giving up the wrapper empties it")
    }
}

impl<T> DerefMut for Gradual<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("only giving up the wrapper empties it")
    }
}

impl<T> Drop for Gradual<T> {
    fn drop(&mut self) {
        let Some(value) = self.value.take() else { return };
        let mut drop_piece = (self.take_apart)(value);
        let mut after_piece = merging_freed_memory();
        let mut job: Job = Box::new(move || {
            after_piece();
            drop_piece()
        });
        match Handle::active().or_else(|| self.made_on.as_ref()?.if_here()) {
            Some(executor) => executor.defer(job),
            None => while job() {},
        }
    }
}

/// Makes a function to call after each piece, which has the allocator merge what has been freed as it goes. That of glibc
/// puts this off until it is next asked for a large block, and then does it all at once: 40 ms after two million strings.
/// So this asks for one now and then.
fn merging_freed_memory() -> impl FnMut() {
    let mut pieces = 0_u32;
    move || {
        pieces = pieces.wrapping_add(1);
        if pieces.is_multiple_of(256) {
            std::hint::black_box(Vec::<u8>::with_capacity(4096));
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Gradual<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A tree that is being dropped. Dropping this drops the rest in a loop, and so with no recursion.
struct Dismantling<T, I: IntoIterator<Item = T>, F: FnMut(T) -> I> {
    root: Option<T>,
    /// The children that are left at each level, outermost first.
    levels: Vec<I::IntoIter>,
    into_children: F,
}

impl<T, I: IntoIterator<Item = T>, F: FnMut(T) -> I> Dismantling<T, I, F> {
    fn new(root: T, into_children: F) -> Self {
        Self { root: Some(root), levels: Vec::new(), into_children }
    }

    /// Drops one node, or one level that has none left. Returns false once the tree is gone.
    fn drop_node(&mut self) -> bool {
        let Some(node) = self.root.take().or_else(|| self.levels.last_mut()?.next()) else {
            return self.levels.pop().is_some();
        };
        // A level with nothing more in it goes now, so that a list needs no room for each of its nodes.
        self.levels.pop_if(|siblings| siblings.size_hint().1 == Some(0));
        self.levels.push((self.into_children)(node).into_iter());
        true
    }

    fn drop_node_ignoring_panic(&mut self) -> bool {
        let mut has_more = true;
        unwind::ignore(|| has_more = self.drop_node());
        has_more
    }
}

impl<T, I: IntoIterator<Item = T>, F: FnMut(T) -> I> Drop for Dismantling<T, I, F> {
    fn drop(&mut self) {
        while self.drop_node_ignoring_panic() {}
    }
}

/// Drops a collection an item at a time, where `drop` would take one long step. Unlike a [`Gradual`], it may borrow.
///
/// Dropping the future, as a cancel does, drops the rest at once.
///
/// ```
/// use std::rc::Rc;
///
/// let shared = Rc::new(());
/// fiberize::block_on(fiberize::compute::drop_gradually(vec![shared.clone(); 100_000]));
/// assert_eq!(Rc::strong_count(&shared), 1);
/// ```
#[track_caller]
pub fn drop_gradually(collection: impl IntoIterator) -> impl Future<Output = ()> {
    let mut after_piece = merging_freed_memory();
    iter(collection).for_each(move |item| {
        drop(item);
        after_piece();
    })
}

/// Drops a tree of any depth a node at a time, as [`Gradual::tree`] would, but the tree may borrow.
///
/// Dropping the future, as a cancel does, drops the rest at once, in a loop.
///
/// ```
/// struct Node<'a>(&'a str, Option<Box<Node<'a>>>);
///
/// let text = String::from("borrowed");
/// let list = (0..1_000_000).fold(Node(&text, None), |next, _| Node(&text, Some(Box::new(next))));
/// fiberize::block_on(fiberize::compute::drop_tree_gradually(list, |node| node.1.map(|next| *next)));
/// ```
#[track_caller]
pub fn drop_tree_gradually<T, I: IntoIterator<Item = T>>(
    root: T,
    into_children: impl FnMut(T) -> I,
) -> impl Future<Output = ()> {
    let mut tree = Dismantling::new(root, into_children);
    drop_gradually(std::iter::from_fn(move || tree.drop_node().then_some(())))
}
