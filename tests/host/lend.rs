use std::fmt::Write;

use fiberize::host::{
    LendError, Lendable, lend, lend_ref, lend_scoped, try_with, try_with_ref, with, with_ref, with_scoped,
};
use fiberize::yield_now;

use crate::support::{Rig, ms, result, test};

fn read<S: Copy + 'static>() -> Option<S> {
    with(|state: &mut S| *state)
}

#[test]
fn a_fiber_sees_what_is_lent_during_each_slice_and_nothing_after() {
    let mut rig = Rig::new();
    let mut seen = rig.spawn(async {
        with(|count: &mut u32| *count += 1);
        yield_now().await;
        read::<u32>()
    });
    let mut count = 6_u32;
    lend(&mut count, || rig.step());
    rig.run_for(ms(1));
    assert_eq!((count, result(&mut seen)), (7, None));
}

#[test]
fn loans_nest_and_the_inner_of_a_type_hides_the_outer() {
    lend(&mut 1_u8, || {
        lend(&mut 'a', || {
            lend(&mut 2_u8, || assert_eq!((read::<u8>(), read::<char>(), read::<u16>()), (Some(2), Some('a'), None)));
            assert_eq!(read::<u8>(), Some(1));
        });
    });
}

#[test]
fn borrowed_state_is_refused_unless_it_is_lent_on() {
    let mut state = 1_u8;
    lend(&mut state, || {
        with(|state: &mut u8| {
            assert_eq!(read::<u8>(), None);
            lend(state, || with(|state: &mut u8| *state += 1));
        });
        assert_eq!(read::<u8>(), Some(2));
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_ends_the_borrow_and_the_loan() {
    use crate::support::panic_of;
    lend(&mut 1_u8, || {
        panic_of(|| lend(&mut 2_u8, || panic!("in a loan")));
        panic_of(|| with(|_: &mut u8| panic!("in a borrow")));
        assert_eq!(read::<u8>(), Some(1));
    });
    assert_eq!(read::<u8>(), None);
}

#[test]
fn a_trait_object_and_a_slice_can_be_lent() {
    let mut text = String::new();
    let write = || try_with(|out: &mut (dyn Write + 'static)| with_ref(|bytes: &[u8]| write!(out, "{bytes:?}")));
    let written = lend::<dyn Write, _>(&mut text, || lend_ref(&[1_u8, 2][..], write));
    assert_eq!((written, text.as_str()), (Ok(Some(Ok(()))), "[1, 2]"));
}

#[test]
fn the_error_says_why_the_state_cannot_be_had() {
    let (change, read) = (|| try_with(|_: &mut u8| ()), || try_with_ref(|_: &u8| ()));
    let both = || [change(), read()];
    assert_eq!(both(), [Err(LendError::NotLent); 2]);
    assert_eq!(lend_ref(&1_u8, both), [Err(LendError::ReadOnly), Ok(())]);
    lend(&mut 1_u8, || {
        assert_eq!(try_with(|_: &mut u8| both()), Ok([Err(LendError::AlreadyBorrowed); 2]));
        assert_eq!(try_with_ref(|_: &u8| both()), Ok([Err(LendError::AlreadyBorrowed), Ok(())]));
        assert_eq!(both(), [Ok(()); 2]);
    });
}

#[test]
fn a_type_with_a_lifetime_is_never_given_out_as_static() {
    struct Reader<'a>(&'a str);

    impl Lendable for Reader<'static> {
        type At<'a> = Reader<'a>;
    }

    let text = String::from("abc");
    let mut reader = Reader(&text);
    lend_scoped::<Reader, _>(&mut reader, || {
        assert_eq!(with_scoped::<Reader, _>(|reader| reader.0 = &reader.0[1..]), Ok(()));
        assert_eq!(try_with(|reader: &mut Reader<'static>| reader.0), Err(LendError::NotLent));
    });
    assert_eq!(reader.0, "bc");
}
