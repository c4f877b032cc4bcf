//! Std's `UnsafeCell`, in the form that loom's has.

#[derive(Debug)]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<U>(&self, read: impl FnOnce(*const T) -> U) -> U {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<U>(&self, write: impl FnOnce(*mut T) -> U) -> U {
        write(self.0.get())
    }
}
