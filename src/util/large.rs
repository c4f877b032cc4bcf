//! Keeping a large future off the stack.

pub(crate) const fn is_large<F>() -> bool {
    size_of::<F>() > 64 << 10
}

/// Evaluates `$use_it` with `$future`, which is an `$F`, first putting that in a `Box` if it is large.
///
/// A debug build copies a value each time that it is passed on or wrapped, and a few copies of a large future overflow
/// the stack. So each function that is given a future to start uses this before anything else.
macro_rules! boxing_if_large {
    ($future:ident: $F:ty => $use_it:expr) => {
        if const { $crate::util::is_large::<$F>() } {
            let $future = Box::pin($future);
            $use_it
        } else {
            $use_it
        }
    };
}
pub(crate) use boxing_if_large;
