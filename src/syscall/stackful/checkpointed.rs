//! A way to put checkpoints into code that has no callback, but reads, writes or iterates.

use std::io::{self, BufRead, Read, Seek, Write};

use super::checkpoint;

/// The most bytes that one call passes on, so that a caller with a large buffer comes back for the next checkpoint.
const MOST_BYTES: usize = 4096;

/// A reader, writer or iterator that calls [`checkpoint`] each time that it is used.
///
/// A read or a write passes on at most 4 KiB. Put a `BufReader` or `BufWriter` *around* it if the code takes a few
/// bytes at a time.
///
/// ```
/// use fiberize::{block_on, stackful};
/// use std::io::{BufReader, Cursor};
///
/// let reader = BufReader::new(stackful::Checkpointed::new(Cursor::new("[1, 2, 3]")));
/// let numbers: Vec<u32> = block_on(stackful::run(move || serde_json::from_reader(reader)))?;
/// assert_eq!(numbers, [1, 2, 3]);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Checkpointed<T>(T);

impl<T> Checkpointed<T> {
    /// Wraps `inner`.
    pub fn new(inner: T) -> Self {
        Self(inner)
    }

    /// What it wraps.
    pub fn get_ref(&self) -> &T {
        &self.0
    }

    /// What it wraps. Using that directly makes no checkpoint.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.0
    }

    /// Unwraps it.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<R: Read> Read for Checkpointed<R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        checkpoint();
        let length = buffer.len().min(MOST_BYTES);
        self.0.read(&mut buffer[..length])
    }
}

impl<R: BufRead> BufRead for Checkpointed<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        checkpoint();
        self.0.fill_buf().map(|bytes| &bytes[..bytes.len().min(MOST_BYTES)])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.0.consume(amount);
    }
}

impl<W: Write> Write for Checkpointed<W> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        checkpoint();
        self.0.write(&bytes[..bytes.len().min(MOST_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<S: Seek> Seek for Checkpointed<S> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

impl<I: Iterator> Iterator for Checkpointed<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        checkpoint();
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Checkpointed<I> {
    #[inline]
    fn next_back(&mut self) -> Option<I::Item> {
        checkpoint();
        self.0.next_back()
    }
}

impl<I: ExactSizeIterator> ExactSizeIterator for Checkpointed<I> {}
