// lifetime may not live long enough
use fiberize::host::{Lendable, with_scoped};

pub struct Reader<'a>(&'a str);

impl Lendable for Reader<'static> {
    type At<'a> = Reader<'a>;
}

pub fn misuse() -> &'static str {
    with_scoped::<Reader, _>(|reader| reader.0).unwrap() // here
}
