use std::sync::Arc;

/// A limit on how many of something there are. Only one thread at a time takes seats.
pub(in crate::node) struct Seats {
    taken: Arc<()>,
    limit: usize,
}

/// Dropping it frees it.
pub(in crate::node) struct Seat(#[expect(dead_code, reason = "it is counted")] Arc<()>);

impl Seats {
    pub(super) fn new(limit: usize) -> Self {
        Self { taken: Arc::default(), limit }
    }

    pub(super) fn are_all_taken(&self) -> bool {
        Arc::strong_count(&self.taken) > self.limit
    }

    pub(in crate::node) fn take(&self) -> Option<Seat> {
        (!self.are_all_taken()).then(|| Seat(self.taken.clone()))
    }
}
