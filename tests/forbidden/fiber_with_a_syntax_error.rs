// expected
#[fiberize::fiber]
pub async fn eval() {
    let total = ; // here
}
