//! A tree-walking interpreter. Its two loops over subexpressions were iterator chains in the blocking form.

use fiberize::fiber;

use super::parser::{Expr, Function, Res};

#[derive(Default)]
pub struct Env<'a> {
    pub vars: Vec<(&'a str, i64)>,
    pub functions: Vec<&'a Function<'a>>,
}

impl<'a> Env<'a> {
    pub fn slot(&mut self, name: &str) -> Res<&mut i64> {
        let found = self.vars.iter_mut().rev().find(|(known, _)| *known == name);
        found.map(|(_, value)| value).ok_or_else(|| format!("no variable {name}"))
    }

    pub fn function(&self, name: &str) -> Res<&'a Function<'a>> {
        self.functions.iter().rev().find(|f| f.name == name).copied().ok_or_else(|| format!("no function {name}"))
    }
}

#[fiber]
pub async fn eval<'a>(expr: &'a Expr<'a>, env: &mut Env<'a>) -> Res<i64> {
    Ok(match expr {
        Expr::Num(n) => *n,
        Expr::Var(name) => *env.slot(name)?,
        Expr::Neg(inner) => eval(inner, env).await?.wrapping_neg(),
        Expr::Bin(op, left, right) => {
            let (a, b) = (eval(left, env).await?, eval(right, env).await?);
            match op {
                b'+' => a.wrapping_add(b),
                b'-' => a.wrapping_sub(b),
                b'*' => a.wrapping_mul(b),
                b'%' => a.checked_rem(b).ok_or("division by zero")?,
                _ => i64::from(a < b),
            }
        }
        Expr::If(test, yes, no) => {
            let branch = if eval(test, env).await? != 0 { yes } else { no };
            eval(branch, env).await?
        }
        Expr::While(test, body) => {
            while eval(test, env).await? != 0 {
                eval(body, env).await?;
            }
            0
        }
        Expr::Let(name, value, body) => {
            let value = eval(value, env).await?;
            env.vars.push((name, value));
            let result = eval(body, env).await;
            env.vars.pop();
            result?
        }
        Expr::Set(name, value) => {
            *env.slot(name)? = eval(value, env).await?;
            0
        }
        Expr::Fn(function, rest) => {
            env.functions.push(function);
            let result = eval(rest, env).await;
            env.functions.pop();
            result?
        }
        Expr::Call(name, args) => {
            let function = env.function(name)?;
            let mut values = Vec::with_capacity(args.len());
            for arg in args {
                values.push(eval(arg, env).await?);
            }
            let mark = env.vars.len();
            env.vars.extend(function.params.iter().copied().zip(values));
            let result = eval(&function.body, env).await;
            env.vars.truncate(mark);
            result?
        }
        Expr::Block(items) => {
            let mut last = 0;
            for item in items {
                last = eval(item, env).await?;
            }
            last
        }
    })
}
