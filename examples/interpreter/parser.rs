//! A recursive-descent parser. Without `#[fiber]`, `async` and `.await`, it is ordinary blocking code.
//!
//! ```text
//! expr    = "let" NAME "=" expr "in" expr | "fn" NAME "(" names ")" "=" expr "in" expr
//!         | "if" expr "then" expr "else" expr | "while" expr "do" expr | "set" NAME "=" expr | binary
//! binary  = unary (("<" | "+" | "-" | "*" | "%") unary)*, by precedence
//! unary   = "-" unary | NUMBER | NAME | NAME "(" exprs ")" | "(" expr ")" | "{" expr (";" expr)* "}"
//! ```
//!
//! The items of a list are parsed in a closure, so braces and calls nest on the native stack, up to the stack limit.

use fiberize::fiber;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'s> {
    Num(i64),
    Name(&'s str),
    Sym(u8),
    End,
}

#[derive(Debug)]
pub enum Expr<'s> {
    Num(i64),
    Var(&'s str),
    Neg(Box<Expr<'s>>),
    Bin(u8, Box<Expr<'s>>, Box<Expr<'s>>),
    If(Box<Expr<'s>>, Box<Expr<'s>>, Box<Expr<'s>>),
    While(Box<Expr<'s>>, Box<Expr<'s>>),
    Let(&'s str, Box<Expr<'s>>, Box<Expr<'s>>),
    Set(&'s str, Box<Expr<'s>>),
    Fn(Box<Function<'s>>, Box<Expr<'s>>),
    Call(&'s str, Vec<Expr<'s>>),
    Block(Vec<Expr<'s>>),
}

#[derive(Debug)]
pub struct Function<'s> {
    pub name: &'s str,
    pub params: Vec<&'s str>,
    pub body: Expr<'s>,
}

pub type Res<T> = Result<T, String>;

pub struct Parser<'s> {
    src: &'s str,
    pos: usize,
    token: Token<'s>,
}

#[fiber]
impl<'s> Parser<'s> {
    pub fn new(src: &'s str) -> Self {
        let mut parser = Parser { src, pos: 0, token: Token::End };
        parser.bump();
        parser
    }

    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'s str {
        let start = self.pos;
        while self.src.as_bytes().get(self.pos).is_some_and(|&b| test(b)) {
            self.pos += 1;
        }
        &self.src[start..self.pos]
    }

    fn bump(&mut self) -> Token<'s> {
        self.take_while(|b| b.is_ascii_whitespace());
        let next = match self.src.as_bytes().get(self.pos) {
            None => Token::End,
            Some(b'0'..=b'9') => Token::Num(self.take_while(|b| b.is_ascii_digit()).parse().unwrap_or(i64::MAX)),
            Some(b'a'..=b'z') => Token::Name(self.take_while(|b| b.is_ascii_alphanumeric())),
            Some(&b) if b.is_ascii() => {
                self.pos += 1;
                Token::Sym(b)
            }
            Some(_) => Token::Sym(b'?'),
        };
        std::mem::replace(&mut self.token, next)
    }

    fn eat(&mut self, token: Token<'s>) -> bool {
        self.token == token && self.bump() == token
    }

    fn expect(&mut self, token: Token<'s>) -> Res<()> {
        if self.eat(token) { Ok(()) } else { Err(format!("expected {token:?} at {}", self.pos)) }
    }

    fn name(&mut self) -> Res<&'s str> {
        match self.bump() {
            Token::Name(name) => Ok(name),
            other => Err(format!("expected a name, not {other:?}")),
        }
    }

    async fn list<T>(&mut self, between: u8, end: u8, mut item: impl AsyncFnMut(&mut Self) -> Res<T>) -> Res<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(Token::Sym(end)) {
            if !items.is_empty() {
                self.expect(Token::Sym(between))?;
            }
            items.push(item(self).await?);
        }
        Ok(items)
    }

    async fn after(&mut self, token: Token<'s>) -> Res<Box<Expr<'s>>> {
        self.expect(token)?;
        self.expr().await.map(Box::new)
    }

    pub async fn program(&mut self) -> Res<Expr<'s>> {
        let expr = self.expr().await?;
        self.expect(Token::End)?;
        Ok(expr)
    }

    async fn expr(&mut self) -> Res<Expr<'s>> {
        use Token::{Name, Sym};
        if self.eat(Name("let")) {
            Ok(Expr::Let(self.name()?, self.after(Sym(b'=')).await?, self.after(Name("in")).await?))
        } else if self.eat(Name("set")) {
            Ok(Expr::Set(self.name()?, self.after(Sym(b'=')).await?))
        } else if self.eat(Name("fn")) {
            let name = self.name()?;
            self.expect(Sym(b'('))?;
            let params = self.list(b',', b')', async |p| p.name()).await?;
            let body = *self.after(Sym(b'=')).await?;
            Ok(Expr::Fn(Box::new(Function { name, params, body }), self.after(Name("in")).await?))
        } else if self.token == Name("if") {
            Ok(Expr::If(
                self.after(Name("if")).await?,
                self.after(Name("then")).await?,
                self.after(Name("else")).await?,
            ))
        } else if self.token == Name("while") {
            Ok(Expr::While(self.after(Name("while")).await?, self.after(Name("do")).await?))
        } else {
            self.binary(0).await
        }
    }

    async fn binary(&mut self, least: u8) -> Res<Expr<'s>> {
        let mut left = self.unary().await?;
        loop {
            let (op, power) = match self.token {
                Token::Sym(op @ b'<') => (op, 1),
                Token::Sym(op @ (b'+' | b'-')) => (op, 2),
                Token::Sym(op @ (b'*' | b'%')) => (op, 3),
                _ => return Ok(left),
            };
            if power <= least {
                return Ok(left);
            }
            self.bump();
            let right = self.binary(power).await?;
            left = Expr::Bin(op, Box::new(left), Box::new(right));
        }
    }

    async fn unary(&mut self) -> Res<Expr<'s>> {
        match self.bump() {
            Token::Sym(b'-') => Ok(Expr::Neg(Box::new(self.unary().await?))),
            Token::Num(n) => Ok(Expr::Num(n)),
            Token::Name(name) if self.eat(Token::Sym(b'(')) => {
                Ok(Expr::Call(name, self.list(b',', b')', async |p| p.expr().await).await?))
            }
            Token::Name(name) => Ok(Expr::Var(name)),
            Token::Sym(b'{') => Ok(Expr::Block(self.list(b';', b'}', async |p| p.expr().await).await?)),
            Token::Sym(b'(') => {
                let inner = self.expr().await?;
                self.expect(Token::Sym(b')'))?;
                Ok(inner)
            }
            other => Err(format!("unexpected {other:?} at {}", self.pos)),
        }
    }
}
