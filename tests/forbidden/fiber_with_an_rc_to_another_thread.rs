// cannot be sent between threads
#[fiberize::fiber]
async fn inner() {
    let shared = std::rc::Rc::new(0);
    fiberize::yield_now().await;
    drop(shared);
}

#[fiberize::fiber]
async fn outer() {
    inner().await;
}

pub fn send() {
    let call = outer();
    std::thread::spawn(move || drop(call)); // here
}
