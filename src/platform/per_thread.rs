//! Std's thread-locals, in the form that loom's can also take.

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $type = const { $value });
    };
}
pub(crate) use per_thread;
