//! In this edition, `impl Trait` would not capture the lifetimes of the arguments, and the last temporaries of a block
//! outlive its variables.

use fiberize::{block_on, fiber};

struct Counter<'a>(&'a mut usize);

#[fiber]
impl Counter<'_> {
    async fn count(&mut self, text: &str) -> usize {
        let Some(rest) = text.get(1..) else { return 0 };
        for _ in 0..2 {
            *self.0 += 1;
        }
        assert_eq!(self.count(rest).await, rest.len());
        String::from(&text[..1]).len() + rest.len()
    }
}

#[test]
fn the_attribute_works() {
    let mut total = 0;
    assert_eq!(block_on(Counter(&mut total).count(&"x".repeat(50_000))), 50_000);
    assert_eq!(total, 100_000);
}

#[test]
fn block_on_sleeps_until_a_timer() {
    let (began, span) = (fiberize::Instant::now(), std::time::Duration::from_millis(25));
    block_on(fiberize::time::sleep(span));
    assert!(began.elapsed() >= span);
}
