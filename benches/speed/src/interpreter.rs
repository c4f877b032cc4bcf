//! The example's interpreter evaluates `fib(27)`: as a plain function, under `#[fiber]`, and on its own stack.

use std::time::Duration;

use crate::eval::{self, Env};
use crate::parser::{Expr, Parser, Res};
use crate::workloads::{Workload, in_slices, timed};

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "plain function", operations: 1, run: || time(async |program| plain(program, || ())) },
    Workload {
        name: "attribute",
        operations: 1,
        run: || time(async |program| eval::eval(program, &mut Env::default()).await),
    },
    Workload {
        name: "stackful",
        operations: 1,
        run: || time(|program| fiberize::stackful::run(move || plain(program, fiberize::stackful::checkpoint))),
    },
];

fn time(evaluate: impl AsyncFnOnce(&'static Expr<'static>) -> Res<i64> + 'static) -> Duration {
    const FIB: &str = "fn fib(n) = if n < 2 then n else fib(n - 1) + fib(n - 2) in fib(27)";
    in_slices(async {
        let program = Box::leak(Box::new(Parser::new(FIB).program().await.unwrap()));
        timed(async { assert_eq!(evaluate(program).await, Ok(196_418)) }).await
    })
}

fn plain<'a>(program: &'a Expr<'a>, checkpoint: impl Fn() + Copy) -> Res<i64> {
    eval(program, &mut Env::default(), checkpoint)
}

/// The blocking form of the example's `eval`.
fn eval<'a>(expr: &'a Expr<'a>, env: &mut Env<'a>, checkpoint: impl Fn() + Copy) -> Res<i64> {
    checkpoint();
    Ok(match expr {
        Expr::Num(n) => *n,
        Expr::Var(name) => *env.slot(name)?,
        Expr::Neg(inner) => eval(inner, env, checkpoint)?.wrapping_neg(),
        Expr::Bin(op, left, right) => {
            let (a, b) = (eval(left, env, checkpoint)?, eval(right, env, checkpoint)?);
            match op {
                b'+' => a.wrapping_add(b),
                b'-' => a.wrapping_sub(b),
                b'*' => a.wrapping_mul(b),
                b'%' => a.checked_rem(b).ok_or("division by zero")?,
                _ => i64::from(a < b),
            }
        }
        Expr::If(test, yes, no) => {
            let branch = if eval(test, env, checkpoint)? != 0 { yes } else { no };
            eval(branch, env, checkpoint)?
        }
        Expr::While(test, body) => {
            while eval(test, env, checkpoint)? != 0 {
                eval(body, env, checkpoint)?;
            }
            0
        }
        Expr::Let(name, value, body) => {
            let value = eval(value, env, checkpoint)?;
            env.vars.push((name, value));
            let result = eval(body, env, checkpoint);
            env.vars.pop();
            result?
        }
        Expr::Set(name, value) => {
            *env.slot(name)? = eval(value, env, checkpoint)?;
            0
        }
        Expr::Fn(function, rest) => {
            env.functions.push(function);
            let result = eval(rest, env, checkpoint);
            env.functions.pop();
            result?
        }
        Expr::Call(name, args) => {
            let function = env.function(name)?;
            let values = args.iter().map(|arg| eval(arg, env, checkpoint)).collect::<Res<Vec<_>>>()?;
            let mark = env.vars.len();
            env.vars.extend(function.params.iter().copied().zip(values));
            let result = eval(&function.body, env, checkpoint);
            env.vars.truncate(mark);
            result?
        }
        Expr::Block(items) => items.iter().try_fold(0, |_, item| eval(item, env, checkpoint))?,
    })
}
