// goes on an `async fn`
#[fiberize::fiber]
pub struct Parser; // here
