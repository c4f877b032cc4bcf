// write `async` before each `fn`
pub struct Parser;

#[fiberize::fiber]
impl Parser { // here
    pub fn list() {}
}
