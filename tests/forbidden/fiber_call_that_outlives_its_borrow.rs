// does not live long enough
#[fiberize::fiber]
pub async fn read(_: &u8) {}

#[fiberize::fiber]
pub async fn eval() {
    let call = {
        let local = 0;
        read(&local) // here
    };
    call.await;
}
