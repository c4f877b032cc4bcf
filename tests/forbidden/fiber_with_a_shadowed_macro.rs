// `vec` is ambiguous
macro_rules! vec {
    ($item:expr) => {
        [$item]
    };
}

#[fiberize::fiber]
pub async fn items() -> usize {
    vec![items().await].len() // here
}
