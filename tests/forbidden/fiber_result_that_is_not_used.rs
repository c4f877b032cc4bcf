// unused `Result`
#![deny(unused_must_use)]

#[fiberize::fiber]
pub async fn eval() -> Result<(), ()> {
    eval().await; // here
    Ok(())
}
