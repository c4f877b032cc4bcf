// expected `u8`, found `&str`
#[fiberize::fiber]
pub async fn eval() -> u8 {
    for _ in 0..1 {}
    "text" // here
}
