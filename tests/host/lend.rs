use fiberize::host::{lend, with};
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
