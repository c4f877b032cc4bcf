// call to unsafe function `danger`
async unsafe fn danger() {}

#[fiberize::fiber]
pub async fn eval() {
    danger().await; // here
}
