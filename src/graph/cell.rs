//! A task's closure, and then its output, kept in the task's page if they are small.
//!
//! A cell's word has its stage, and how many `Reader`s it has. Nothing here relies on the rest of the graph.
//!
//! 1. BUSY: whoever has put the cell in the stage `BUSY` has the use of its contents, and alone may end that stage.
//! 2. TYPE: a cell is filled only while its word is zero, by its page's one `Filler`, and nothing else changes such a word.
//!    So until then the `W` that it was filled with is that of its methods,
//!    and `W::Output` is the `T` of each of its `Reader`s and of its `Writer`.
//! 3. OUTPUT: in the stage `OUTPUT`, readers share the contents. Whoever brings about that stage with no reader takes them.
#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use super::page::{Key, Page};
use super::task::Start;
use crate::kernel::ext::LocalFiber;
use crate::platform::UnsafeCell;
use crate::platform::atomic::AtomicUsize;
use crate::platform::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const EMPTY: usize = 0;
const WORK: usize = 1;
const BUSY: usize = 2;
const OUTPUT: usize = 3;
const STAGE: usize = 3;
const READER: usize = 4;

/// A runner's reference to a page, whose clones cost no atomic operation.
pub(super) type LocalPage = Rc<Arc<Page>>;

pub(super) trait Work: Send + 'static {
    type Output: Send + Sync + 'static;

    /// Starts it as a child of the running fiber, and returns that child unless it has finished already.
    fn start(self, writer: Writer<Self::Output>, site: &'static Location<'static>, start: Start) -> Option<LocalFiber>;
}

pub(super) struct Cell {
    word: AtomicUsize,
    contents: UnsafeCell<MaybeUninit<Contents>>,
}

// SAFETY: the rules order every use of the contents. Work is `Send`, and an output is `Send` and `Sync`.
unsafe impl Sync for Cell {}

struct Contents {
    methods: &'static Methods,
    site: &'static Location<'static>,
    value: Value,
}

/// A value of some type, which is boxed unless it fits.
#[derive(Clone, Copy)]
struct Value(MaybeUninit<[u64; 2]>);

impl Value {
    const fn fits<V>() -> bool {
        size_of::<V>() <= size_of::<Self>() && align_of::<V>() <= align_of::<Self>()
    }

    #[inline(always)]
    fn new<V>(value: V) -> Self {
        let mut this = Self(MaybeUninit::uninit());
        let place = this.0.as_mut_ptr();
        if Self::fits::<V>() {
            // SAFETY: it fits.
            unsafe { place.cast::<V>().write(value) }
        } else {
            // SAFETY: a pointer fits.
            unsafe { place.cast::<*mut V>().write(Box::into_raw(Box::new(value))) }
        }
        this
    }

    /// # Safety
    /// `this` points to a value that was made from a `V`.
    #[inline(always)]
    unsafe fn locate<V>(this: *const Self) -> *const V {
        // SAFETY: `new` has stored a pointer there.
        if Self::fits::<V>() { this.cast() } else { unsafe { this.cast::<*const V>().read() } }
    }

    /// # Safety
    /// It was made from a `V`, and no other copy of it is used again.
    #[inline(always)]
    unsafe fn into_inner<V>(self) -> V {
        // SAFETY: the caller vouches for the type, and gives up the value.
        unsafe {
            let place = Self::locate::<V>(&self);
            if Self::fits::<V>() { place.read() } else { *Box::from_raw(place.cast_mut()) }
        }
    }
}

/// The caller of each has taken the cell from `WORK` to `BUSY`, and gives its contents.
struct Methods {
    start: unsafe fn(&Contents, LocalPage, Key, Start) -> Option<LocalFiber>,
    into_box: unsafe fn(&Contents) -> Box<dyn Send>,
}

impl Methods {
    const fn of<W: Work>() -> Self {
        Self {
            start: |contents, page, key, start| {
                // SAFETY: rules BUSY and TYPE. The writer takes over the stage.
                let work = unsafe { contents.value.into_inner::<W>() };
                work.start(Writer { page, key, output: PhantomData }, contents.site, start)
            },
            // SAFETY: rules BUSY and TYPE.
            into_box: |contents| Box::new(unsafe { contents.value.into_inner::<W>() }),
        }
    }
}

impl Default for Cell {
    fn default() -> Self {
        Self { word: AtomicUsize::new(EMPTY), contents: UnsafeCell::new(MaybeUninit::uninit()) }
    }
}

impl Cell {
    /// Starts the work of a task. Panics if it has none.
    #[inline]
    pub(super) fn start(page: LocalPage, key: Key, start: Start) -> Option<LocalFiber> {
        let contents = page.cell(key).take_work().expect("a task starts once");
        // SAFETY: the work has just been taken.
        unsafe { (contents.methods.start)(&contents, page, key, start) }
    }

    /// Takes out work that will never run, if there is any, for the caller to drop.
    pub(super) fn abandon(&self) -> Option<Box<dyn Send>> {
        let contents = self.take_work()?;
        self.word.fetch_sub(BUSY, Release);
        // SAFETY: the work has just been taken.
        Some(unsafe { (contents.methods.into_box)(&contents) })
    }

    /// Goes from `WORK` to `BUSY`.
    #[inline]
    fn take_work(&self) -> Option<Contents> {
        self.word.fetch_update(Acquire, Relaxed, |word| (word & STAGE == WORK).then(|| word - WORK + BUSY)).ok()?;
        // SAFETY: rule BUSY, and `Filler::fill` has written them.
        Some(self.contents.with_mut(|contents| unsafe { (*contents).assume_init_read() }))
    }

    /// # Safety
    /// The caller has just brought about the stage `OUTPUT` with no reader, and `T` is the cell's.
    unsafe fn take_output<T>(&self) -> T {
        // SAFETY: rules OUTPUT and TYPE.
        let value = self.contents.with_mut(|contents| unsafe { (*contents).assume_init_ref().value });
        self.word.store(EMPTY, Release);
        // SAFETY: as above.
        unsafe { value.into_inner() }
    }
}

/// The right to fill the cells of a page.
pub(super) struct Filler(Arc<Page>);

impl Filler {
    pub(super) fn new(page: Page) -> Self {
        Self(Arc::new(page))
    }

    #[inline]
    pub(super) fn page(&self) -> &Arc<Page> {
        &self.0
    }

    /// Puts `work` in a cell. Panics if that is in use.
    #[inline]
    pub(super) fn fill<W: Work>(&mut self, key: Key, work: W, site: &'static Location<'static>) -> Reader<W::Output> {
        let cell = self.0.cell(key);
        assert!(cell.word.load(Acquire) == EMPTY, "a new task has a vacant cell");
        let contents = Contents { methods: &const { Methods::of::<W>() }, site, value: Value::new(work) };
        // SAFETY: rule TYPE.
        cell.contents.with_mut(|place| unsafe { place.write(MaybeUninit::new(contents)) });
        cell.word.store(WORK + READER, Release);
        Reader { page: self.0.clone(), key, output: PhantomData }
    }
}

/// The right to give a task its output. It holds the stage `BUSY`.
pub(super) struct Writer<T> {
    page: LocalPage,
    key: Key,
    output: PhantomData<fn(T)>,
}

impl<T> Writer<T> {
    /// Stores the output, if there is one, and gives it back if nobody is left to read it. Also gives the task's place.
    #[inline]
    pub(super) fn finish(self, output: Option<T>) -> (Option<T>, LocalPage, Key) {
        let cell = self.page.cell(self.key);
        let Some(output) = output else {
            cell.word.fetch_sub(BUSY, Release);
            return (None, self.page, self.key);
        };
        let value = Value::new(output);
        // SAFETY: rule BUSY, and `Filler::fill` has written the rest.
        cell.contents.with_mut(|contents| unsafe { (*contents).assume_init_mut().value = value });
        let is_unread = cell.word.fetch_add(OUTPUT - BUSY, AcqRel) < READER;
        // SAFETY: rules OUTPUT and TYPE.
        (is_unread.then(|| unsafe { cell.take_output() }), self.page, self.key)
    }
}

/// The right to see a task's output. The last to go calls `Page::let_go`.
pub(super) struct Reader<T> {
    page: Arc<Page>,
    key: Key,
    output: PhantomData<Arc<T>>,
}

impl<T> Reader<T> {
    #[inline]
    pub(super) fn page(&self) -> &Page {
        &self.page
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&T> {
        let cell = self.page.cell(self.key);
        (cell.word.load(Acquire) & STAGE == OUTPUT).then(|| {
            // SAFETY: rules OUTPUT and TYPE, for as long as this reader is there.
            cell.contents.with(|contents| unsafe { &*Value::locate(&raw const (*contents.cast::<Contents>()).value) })
        })
    }
}

impl<T> Clone for Reader<T> {
    fn clone(&self) -> Self {
        let cell = self.page.cell(self.key);
        let counted = cell.word.fetch_update(Relaxed, Relaxed, |word| word.checked_add(READER));
        assert!(counted.is_ok(), "a task has too many handles");
        Self { page: self.page.clone(), key: self.key, output: PhantomData }
    }
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        let cell = self.page.cell(self.key);
        let word = cell.word.fetch_sub(READER, AcqRel) - READER;
        if word < READER {
            // SAFETY: rules OUTPUT and TYPE.
            let output = (word == OUTPUT).then(|| unsafe { cell.take_output::<T>() });
            self.page.let_go(self.key, output);
        }
    }
}
