//! Rewriting a function's body: a checkpoint in each loop, and a frame for each call that the body itself awaits.

use proc_macro2::Span;
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Error, Expr, Ident, Stmt, Token, parse_quote_spanned};

use crate::options::{Options, is_ours};
use crate::{generated_at, std_macros};

/// The variable that says where the frames of the function's calls go.
pub fn position() -> Ident {
    Ident::new("position", Span::mixed_site())
}

/// Whose code is being visited.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// The function's own body.
    Body,
    /// An `async` block or closure inside it. That is a value which can be forgotten, or be polled beside another, so
    /// its calls cannot have frames under the function's.
    Async,
    /// A plain closure, which can hold no `.await` of its own.
    Closure,
}

pub struct Rewriter {
    scope: Scope,
    adds_checkpoints: bool,
    /// How many loops and awaits have been rewritten.
    changes: usize,
    /// How many `continue`s have been seen. Each macro counts as one, since it may expand to one.
    continues: usize,
    /// The standard macros in whose arguments something has been rewritten.
    pub std_macros: Vec<Ident>,
    error: Option<Error>,
}

pub fn rewrite(block: &mut Block, options: Options) -> syn::Result<Rewriter> {
    let adds_checkpoints = !options.no_checkpoint;
    let mut rewriter = Rewriter {
        scope: Scope::Body,
        adds_checkpoints,
        changes: 0,
        continues: 0,
        std_macros: Vec::new(),
        error: None,
    };
    rewriter.visit_block_mut(block);
    rewriter.error.take().map_or(Ok(rewriter), Err)
}

impl Rewriter {
    /// Removes a `#[fiber(no_checkpoint)]` from the `attributes` of a loop or a block, and obeys it.
    fn obey(&mut self, attributes: &mut Vec<Attribute>) {
        let Some(span) = attributes.iter().find(|attribute| is_ours(attribute)).map(Spanned::span) else { return };
        match Options::take_from(attributes) {
            Ok(Some(Options { no_checkpoint: true, boxed: false })) => self.adds_checkpoints = false,
            _ => self.refuse(span),
        }
    }

    fn refuse(&mut self, attribute: Span) {
        let message = "inside a function, write `#[fiber(no_checkpoint)]`, on a loop or a block";
        self.error.get_or_insert(Error::new(attribute, message));
    }

    /// Puts a checkpoint in a loop's `body`. The compiler makes the best code with it last, but if a `continue` could
    /// skip it there, it goes first.
    fn add_checkpoint(&mut self, body: &mut Block, keyword: Span, may_continue: bool) {
        if self.scope == Scope::Closure || !self.adds_checkpoints {
            return;
        }
        // The `await` has the user's span, so that observers are told the line of the loop.
        let await_token = Token![await](keyword);
        let checkpoint: Stmt = parse_quote_spanned! {generated_at(keyword)=>
            #[allow(unreachable_code)]
            if !::fiberize::__private::try_spend() {
                <::fiberize::__private::SlowCheckpoint as ::core::default::Default>::default().#await_token;
            }
        };
        if may_continue {
            body.stmts.insert(0, checkpoint);
        } else {
            // The inner braces are not the user's own, or a lint would call them unnecessary.
            let statements = &body.stmts;
            body.stmts = parse_quote_spanned!(generated_at(keyword)=> { #(#statements)* } #checkpoint);
        }
        self.changes += 1;
    }

    /// Makes the `operand` of an `.await` push its frame, if it turns out to be a call.
    ///
    /// The operand stays outside the `unsafe` block, and in the same statement, so its temporaries live as they did.
    fn enter(&mut self, operand: &mut Expr) {
        let position = position();
        if let Expr::Paren(parenthesized) = operand {
            // They are needed before `.await`, but a lint would call them unnecessary around an argument.
            parenthesized.paren_token = syn::token::Paren(generated_at(parenthesized.span()));
        }
        let entry = quote_spanned!(generated_at(operand.span())=> unsafe { #position.entry() });
        // The rest has the user's span, so that errors and lints about the whole `.await` point to the user's line.
        *operand =
            parse_quote_spanned!(operand.span()=> ::fiberize::__private::Awaited(#operand).__fiberize_enter(#entry));
        self.changes += 1;
    }
}

impl VisitMut for Rewriter {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        let outer = (self.scope, self.adds_checkpoints);
        match expression {
            Expr::Async(_) => self.scope = Scope::Async,
            Expr::Closure(closure) if closure.asyncness.is_some() => self.scope = Scope::Async,
            Expr::Closure(_) => self.scope = Scope::Closure,
            Expr::Block(block) => self.obey(&mut block.attrs),
            Expr::Unsafe(block) => self.obey(&mut block.attrs),
            Expr::ForLoop(repeated) => self.obey(&mut repeated.attrs),
            Expr::While(repeated) => self.obey(&mut repeated.attrs),
            Expr::Loop(repeated) => self.obey(&mut repeated.attrs),
            _ => {}
        }
        let continues_before = self.continues;
        visit_mut::visit_expr_mut(self, expression);
        let may_continue = self.continues > continues_before;
        match expression {
            Expr::Continue(_) => self.continues += 1,
            Expr::Await(awaited) if self.scope == Scope::Body => self.enter(&mut awaited.base),
            Expr::ForLoop(repeated) => self.add_checkpoint(&mut repeated.body, repeated.for_token.span, may_continue),
            Expr::While(repeated) => self.add_checkpoint(&mut repeated.body, repeated.while_token.span, may_continue),
            Expr::Loop(repeated) => self.add_checkpoint(&mut repeated.body, repeated.loop_token.span, may_continue),
            _ => {}
        }
        (self.scope, self.adds_checkpoints) = outer;
    }

    /// Looks inside a macro only if it is a standard one. Another, such as `join!`, may poll its arguments side by side.
    fn visit_macro_mut(&mut self, invocation: &mut syn::Macro) {
        let rewritten = std_macros::rewrite_arguments(invocation, |argument| {
            let before = self.changes;
            self.visit_expr_mut(argument);
            self.changes > before
        });
        self.std_macros.extend(rewritten);
        self.continues += 1;
    }

    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        if is_ours(attribute) {
            self.refuse(attribute.span());
        }
    }

    fn visit_expr_repeat_mut(&mut self, array: &mut syn::ExprRepeat) {
        self.visit_expr_mut(&mut array.expr);
    }

    // The code in these is another function's, or is evaluated by the compiler.
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
    fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
}
