// incompatible return type for trait
#[fiberize::fiber]
pub trait Eval {
    async fn eval(&self) -> u8;
}

impl Eval for u8 {
    async fn eval(&self) -> u8 { *self } // here
}
