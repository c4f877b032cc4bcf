// takes the options `boxed` and `no_checkpoint`
#[fiberize::fiber(dynamic)] // here
pub async fn eval() {}
