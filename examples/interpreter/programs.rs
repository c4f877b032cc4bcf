//! Running a program from its text, and four that are hard on an interpreter.

use fiberize::compute::drop_tree_gradually;

use super::eval::{Env, eval};
use super::parser::{Expr, Parser, Res};

pub const FIB: &str = "fn fib(n) = if n < 2 then n else fib(n - 1) + fib(n - 2) in fib(27)";

/// Each program's name, its text and its result.
pub fn programs() -> [(&'static str, String, i64); 4] {
    let sum = "fn sum(n) = if n < 1 then 0 else n + sum(n - 1) in sum(100000)";
    [
        ("deep to parse", format!("{}0{}", "(1+".repeat(100_000), ")".repeat(100_000)), 100_000),
        ("deep to evaluate", sum.into(), 5_000_050_000),
        ("long to evaluate", FIB.into(), 196_418),
        ("long to parse", format!("let x = 2 in {{{}x}}", "(1 + x) * 3 - x % 7;".repeat(200_000)), 2),
    ]
}

pub async fn interpret(text: String) -> Res<i64> {
    let program = Parser::new(&text).program().await?;
    let result = eval(&program, &mut Env::default()).await;
    // Dropping the tree in the usual way would take one long step, and recurse on the native stack.
    drop_tree_gradually(program, into_children).await;
    result
}

fn into_children(expr: Expr<'_>) -> Vec<Expr<'_>> {
    match expr {
        Expr::Num(_) | Expr::Var(_) => vec![],
        Expr::Neg(only) | Expr::Set(_, only) => vec![*only],
        Expr::Bin(_, left, right) | Expr::While(left, right) | Expr::Let(_, left, right) => vec![*left, *right],
        Expr::If(test, yes, no) => vec![*test, *yes, *no],
        Expr::Fn(function, rest) => vec![function.body, *rest],
        Expr::Call(_, items) | Expr::Block(items) => items,
    }
}
