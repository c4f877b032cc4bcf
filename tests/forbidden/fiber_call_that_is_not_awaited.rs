// does nothing unless its call is awaited
#![deny(unused_must_use)]

#[fiberize::fiber]
pub async fn eval() {
    eval(); // here
}
