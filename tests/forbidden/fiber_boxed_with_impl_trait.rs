// cannot return `impl Trait`
#[fiberize::fiber(boxed)]
pub async fn items()
-> impl Sized { // here
}
