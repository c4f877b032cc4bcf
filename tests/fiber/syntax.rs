//! What the attribute accepts, and what it leaves as it is in a plain `async fn`.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Mutex;

use fiberize::{fiber, yield_now};

use crate::support::{DEEP, Log, finish, outside, test};

/// Deeper than the native stack allows, unless the calls have frames.
const LEVELS: usize = 50_000;

#[fiber]
async fn deep(levels: usize) -> usize {
    if levels == 0 { 0 } else { deep(levels - 1).await + 1 }
}

#[test]
fn functions_can_be_generic_and_call_one_another() {
    #[fiber]
    async fn even<T, const N: usize>(left: usize, seen: &mut Vec<T>, item: impl Fn() -> T) -> bool
    where
        T: Clone + Display,
    {
        seen.push(item());
        left == 0 || odd::<T, N>(left - 1, seen, item).await
    }

    #[fiber]
    async fn odd<T: Clone + Display, const N: usize>(left: usize, seen: &mut Vec<T>, item: impl Fn() -> T) -> bool {
        left != 0 && even::<T, N>(left - 1, seen, item).await
    }
    let mut seen = Vec::new();
    assert!(outside(even::<_, 1>(LEVELS, &mut seen, || 'x')));
    assert_eq!(seen.len(), LEVELS / 2 + 1);
}

#[test]
fn results_are_coerced_as_in_a_plain_function() {
    #[fiber]
    async fn boxed(early: bool) -> Box<dyn Display> {
        if early {
            return Box::new(1);
        }
        Box::new("late")
    }

    #[fiber]
    async fn first_word(text: &str) -> Result<&str, Box<dyn std::error::Error>> {
        Ok(text.split(' ').next().ok_or("empty")?)
    }

    #[fiber]
    async fn opaque(count: u8) -> Option<impl Iterator<Item = u8>> {
        Some(0..count)
    }

    #[fiber]
    async fn endless() -> ! {
        loop {
            yield_now().await;
        }
    }
    assert_eq!([true, false].map(|early| outside(boxed(early)).to_string()), ["1", "late"]);
    assert_eq!((outside(first_word("a b")).unwrap(), outside(opaque(3)).unwrap().count()), ("a", 3));
    drop(endless());
}

#[fiber]
trait Walk {
    async fn walk(&mut self, levels: usize) -> usize;

    async fn twice(&mut self, levels: usize) -> usize {
        self.walk(levels).await + self.walk(levels).await
    }

    fn steps(&self) -> usize;
}

struct Walker(usize);

#[fiber]
impl Walk for Walker {
    async fn walk(&mut self, levels: usize) -> usize {
        self.0 += 1;
        if levels == 0 { 0 } else { through_the_trait(self, levels - 1).await + 1 }
    }

    fn steps(&self) -> usize {
        self.0
    }
}

#[fiber]
async fn through_the_trait(walker: &mut impl Walk, levels: usize) -> usize {
    walker.walk(levels).await
}

#[test]
fn it_applies_to_a_trait_and_its_implementation() {
    let mut walker = Walker(0);
    assert_eq!((outside(walker.twice(LEVELS)), walker.steps()), (2 * LEVELS, 2 * LEVELS + 2));
}

struct Scope<'a>(&'a str);

trait Expression {
    #[fiber(boxed)]
    async fn name<'a>(&self, left: &mut usize, scope: Scope<'a>, pick: &dyn Fn(&str) -> &str) -> &'a str;

    #[fiber(boxed)]
    async fn own(&self, _other: Scope<'_>) -> &str {
        "default"
    }
}

struct Again;

impl Expression for Again {
    #[fiber(boxed)]
    async fn name<'a>(&self, left: &mut usize, scope: Scope<'a>, pick: &dyn Fn(&str) -> &str) -> &'a str {
        *left -= 1;
        if *left == 0 { pick(scope.0) } else { (self as &dyn Expression).name(left, scope, pick).await }
    }
}

#[test]
fn the_boxed_form_recurses_through_dyn() {
    let expression: &dyn Expression = &Again;
    assert_eq!(outside(expression.name(&mut { LEVELS }, Scope(" x "), &str::trim)), "x");
    assert_eq!(outside(expression.own(Scope(""))), "default");
}

#[test]
fn it_can_implement_a_plain_async_method() {
    trait Plain {
        async fn depth(&self) -> usize;
    }

    #[fiber]
    impl Plain for Again {
        async fn depth(&self) -> usize {
            deep(LEVELS).await
        }
    }
    assert_eq!(outside(Again.depth()), LEVELS);
}

#[test]
fn arguments_are_dropped_as_those_of_a_plain_function_are() {
    struct Named<T>(T, T);

    macro_rules! method {
        ($name:ident $(, #[$attribute:meta])?) => {
            impl<T> Named<T> {
                $(#[$attribute])?
                async fn $name(self, _: T, (first, _): (T, T), _unused: T, [ref _borrowed]: [T; 1], log: &Log) {
                    let _local = log.guard("local");
                    let _field = &self.0;
                    drop(first);
                    yield_now().await;
                }
            }
        };
    }
    method!(plain);
    method!(with_the_attribute, #[fiber]);

    let log = Log::default();
    let item = |name: &'static str| log.guard(name);
    outside(Named(item("0"), item("1")).plain(item("a"), (item("b"), item("c")), item("d"), [item("e")], &log));
    let expected = log.take();
    let call =
        Named(item("0"), item("1")).with_the_attribute(item("a"), (item("b"), item("c")), item("d"), [item("e")], &log);
    assert_eq!(log.take(), "");
    outside(call);
    assert_eq!((&*log.take(), &*expected), (&*expected, "b, local, e, d, c, a, 0, 1"));
}

#[test]
fn temporaries_live_as_long_as_they_did_and_no_longer() {
    #[fiber]
    async fn same(text: &str) -> &str {
        yield_now().await;
        text
    }

    #[fiber]
    async fn bump(count: &mut u8) -> u8 {
        *count += 1;
        *count
    }

    #[fiber]
    async fn caller() -> (usize, (u8, u8)) {
        let count = &mut 0;
        let length = same(&"ab".repeat(2)).await.len();
        (length, (bump(count).await, bump(count).await))
    }
    assert_eq!(outside(caller()), (4, (1, 2)));
}

#[test]
fn a_call_inside_a_standard_macro_has_a_frame() {
    #[fiber]
    async fn nested(levels: usize) -> usize {
        match levels % 5 {
            _ if levels == 0 => 0,
            0 => vec![nested(levels - 1).await; 2].pop().unwrap() + 1,
            1 => format!("{depth}", depth = nested(levels - 1).await + 1).parse().unwrap(),
            2 => {
                assert!(nested(levels - 1).await == levels - 1);
                levels
            }
            3 => {
                std::assert_eq!(nested(levels - 1).await, levels - 1, "at {levels}");
                levels
            }
            _ => usize::from(matches!(nested(levels - 1).await, depth if depth + 1 == levels)) * levels,
        }
    }
    assert_eq!(outside(nested(LEVELS)), LEVELS);
}

#[test]
fn calls_in_async_blocks_and_unknown_macros_are_outermost_and_can_interleave() {
    macro_rules! both {
        ($one:expr, $other:expr) => {
            futures_lite::future::zip(async { $one }, async { $other }).await
        };
    }

    #[fiber]
    async fn slow(levels: usize) -> usize {
        yield_now().await;
        if levels == 0 { 0 } else { slow(levels - 1).await + 1 }
    }

    #[fiber]
    async fn side_by_side() -> [(usize, usize); 2] {
        let blocks = futures_lite::future::zip(async { slow(3).await }, async { slow(DEEP).await }).await;
        [blocks, both!(slow(DEEP).await, slow(5).await)]
    }
    assert_eq!(finish(side_by_side()), [(3, DEEP), (DEEP, 5)]);
}

#[test]
fn the_users_names_do_not_meet_the_macros() {
    #[fiber]
    async fn clash(position: u8, closure: u8, output: u8, (never, argument_3): (u8, u8)) -> u8 {
        const LENGTH: usize = {
            let mut length = 0;
            while length < 2 {
                length += 1;
            }
            length
        };
        let zeros = [0; LENGTH];
        position + closure + output + never + argument_3 + deep(1).await as u8 + zeros[1]
    }
    assert_eq!(outside(clash(1, 2, 3, (4, 5))), 16);
}

/// The check here is clippy's: an expectation that is not met is a warning.
#[test]
fn clippy_sees_a_guard_that_is_held_across_a_loop() {
    #[fiber]
    #[expect(clippy::await_holding_lock, clippy::await_holding_refcell_ref)]
    async fn holds(lock: &Mutex<u8>, cell: &RefCell<u8>) {
        let (mut locked, mut borrowed) = (lock.lock().unwrap(), cell.borrow_mut());
        for _ in 0..2 {
            *locked += 1;
            *borrowed += 1;
        }
    }
    let (lock, cell) = (Mutex::new(0), RefCell::new(0));
    outside(holds(&lock, &cell));
    assert_eq!((lock.into_inner().unwrap(), cell.into_inner()), (2, 2));
}

#[test]
fn an_argument_can_have_the_name_of_a_standard_macro() {
    #[fiber]
    async fn describe(format: &str, vec: Vec<usize>) -> String {
        format!("{format}{:?}{}", vec![vec[0], deep(2).await], format_args!("{}", deep(LEVELS).await))
    }
    assert_eq!(finish(describe("=", vec![1])), format!("=[1, 2]{LEVELS}"));
}

#[test]
fn a_boxed_method_can_take_the_parameters_of_its_trait() {
    #[fiber(boxed)]
    trait Visit<'ast, T> {
        async fn visit(&mut self, name: &'ast str, item: T);
    }

    #[fiber(boxed)]
    impl<'ast, T> Visit<'ast, T> for Vec<(&'ast str, T)> {
        async fn visit(&mut self, name: &'ast str, item: T) {
            self.push((name, item));
        }
    }

    let mut seen = Vec::new();
    outside((&mut seen as &mut dyn Visit<'_, u8>).visit("one", 1));
    assert_eq!(seen, [("one", 1_u8)]);
}

#[test]
#[rustfmt::skip]
#[deny(unused, unfulfilled_lint_expectations)]
fn what_is_free_of_warnings_without_the_attribute_is_so_with_it() {
    #[fiber]
    async fn terse(#[expect(unused_variables)] spare: String) -> usize {
        let mut total = 0;
        for step in 0..3 { total += step }
        while total < 5 { total += 1 }
        let mut ready = std::future::ready(total);
        (&mut ready).await + (if total > 0 { deep(1) } else { deep(2) }).await
    }
    assert_eq!(finish(terse(String::new())), 6);
}
