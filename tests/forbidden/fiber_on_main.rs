// `main` cannot be a fiber
#[fiberize::fiber]
async fn main() {} // here
