// write `async fn fib`
#[fiberize::fiber]
pub fn fib() {} // here
