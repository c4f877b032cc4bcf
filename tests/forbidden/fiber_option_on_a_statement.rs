// on a loop or a block
#[fiberize::fiber]
pub async fn sum() {
    #[fiber(no_checkpoint)] // here
    let _total = 0;
}
