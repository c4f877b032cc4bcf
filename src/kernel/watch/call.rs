use std::fmt;

/// An operation that costs a reduction: a syscall, or another of this library's futures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// [`join`](crate::join), or awaiting a handle.
    Join,
    /// [`park`](crate::park).
    Park,
    /// A [timer](crate::time).
    Sleep,
    /// [`next_frame`](crate::host::next_frame).
    NextFrame,
    /// Taking permits from a [`Semaphore`](crate::sync::Semaphore).
    Acquire,
    /// Receiving from a [`Mailbox`](crate::actor::Mailbox).
    Receive,
    /// Waiting for room in a bounded mailbox.
    Send,
    /// Awaiting a [`Promise`](crate::actor::Promise).
    Promise,
    /// [`AnyPid::exited`](crate::actor::AnyPid::exited).
    Exited,
    /// Any form of [`run`](crate::run).
    Run,
    /// [`spawn`](crate::spawn).
    Spawn,
    /// [`unpark`](crate::unpark).
    Unpark,
    /// [`checkpoint`](crate::checkpoint), or an item of [`compute`](crate::compute).
    Checkpoint,
}

impl Call {
    /// They come first in the enum, so that each has a bit in a fiber's flags.
    pub(in crate::kernel) const THAT_WAIT: [Self; 9] = [
        Self::Join,
        Self::Park,
        Self::Sleep,
        Self::NextFrame,
        Self::Acquire,
        Self::Receive,
        Self::Send,
        Self::Promise,
        Self::Exited,
    ];
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Join => "join",
            Self::Park => "park",
            Self::Sleep => "sleep",
            Self::NextFrame => "next_frame",
            Self::Acquire => "acquire",
            Self::Receive => "recv",
            Self::Send => "send_wait",
            Self::Promise => "a promise",
            Self::Exited => "exited",
            Self::Run => "run",
            Self::Spawn => "spawn",
            Self::Unpark => "unpark",
            Self::Checkpoint => "checkpoint",
        })
    }
}
