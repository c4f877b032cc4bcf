//! The attribute `#[fiber]`. Use it through the crate `fiberize`, which documents it.
//!
//! ```text
//! #[fiber]                                   fn size(tree: &Tree) -> Call<impl Sized, impl Future<Output = u64>> {
//! async fn size(tree: &Tree) -> u64 {            Call::new(move |position| async move {
//!     let mut total = 1;                             let mut total = 1;
//!     for branch in &tree.0 {                        for branch in &tree.0 {
//!                                                        if !try_spend() { checkpoint().await }
//!         total += size(branch).await;                   total += Awaited(size(branch)).enter(position).await;
//!     }                                              }
//!     total                                          total
//! }                                              })
//!                                            }
//! ```
//!
//! `syscall/call` in `fiberize` has what that names, and the argument for its safety.
#![forbid(unsafe_code)]

mod body;
mod function;
mod lifetimes;
mod manual;
mod options;
mod std_macros;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Attribute, Error, ImplItem, Item, Signature, TraitItem, TraitItemFn};

use options::Options;

#[proc_macro_attribute]
pub fn fiber(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    match expand(arguments.into(), item.clone()) {
        Ok(expansion) => expansion.into(),
        // The user's own tokens stay, so that an editor can still complete them and their callers still compile.
        Err(error) => TokenStream::from_iter([error.into_compile_error(), item]).into(),
    }
}

/// Gives a module of `fiberize::manual` its page. It is no part of the API.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn manual_page(_: proc_macro::TokenStream, module: proc_macro::TokenStream) -> proc_macro::TokenStream {
    manual::expand(module.into()).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options: Options = syn::parse2(arguments)?;
    // Of all functions, only a trait's can lack a body.
    if let Ok(mut method @ TraitItemFn { default: None, .. }) = syn::parse2(item.clone()) {
        function::rewrite(&mut method.attrs, &mut method.sig, None, options)?;
        return Ok(method.into_token_stream());
    }
    let mut item: Item = syn::parse2(item)?;
    match &mut item {
        Item::Fn(item) => function::rewrite(&mut item.attrs, &mut item.sig, Some(&mut item.block), options)?,
        Item::Impl(block) => {
            let methods = block.items.iter_mut().filter_map(|item| match item {
                ImplItem::Fn(method) => Some((&mut method.attrs, &mut method.sig, Some(&mut method.block))),
                _ => None,
            });
            rewrite_methods(methods, options, block.impl_token.span)?;
        }
        Item::Trait(block) => {
            let methods = block.items.iter_mut().filter_map(|item| match item {
                TraitItem::Fn(method) => Some((&mut method.attrs, &mut method.sig, method.default.as_mut())),
                _ => None,
            });
            rewrite_methods(methods, options, block.ident.span())?;
        }
        other => {
            let message = "`#[fiber]` goes on an `async fn`, or on an `impl` block or a trait that has some";
            return Err(Error::new_spanned(other, message));
        }
    }
    Ok(item.into_token_stream())
}

/// Rewrites each `async fn` of an `impl` block or a trait. A method's own `#[fiber(..)]` adds to the block's `options`.
fn rewrite_methods<'a>(
    methods: impl Iterator<Item = (&'a mut Vec<Attribute>, &'a mut Signature, Option<&'a mut syn::Block>)>,
    options: Options,
    block: Span,
) -> syn::Result<()> {
    let mut has_any = false;
    for (attributes, signature, body) in methods {
        let own_options = Options::take_from(attributes)?;
        if signature.asyncness.is_some() || own_options.is_some() {
            function::rewrite(attributes, signature, body, options.and(own_options.unwrap_or_default()))?;
            has_any = true;
        }
    }
    if !has_any {
        let message = "`#[fiber]` finds no `async fn` here; write `async` before each `fn` that loops or recurses";
        return Err(Error::new(block, message));
    }
    Ok(())
}

/// A span for the macro's own tokens, whose errors are shown at the user's `span`.
///
/// It has this crate's edition, so `impl Trait` captures every lifetime in a crate of any edition. Lints pass it over,
/// `unsafe_code` among them. A variable that has it cannot be named by the user.
fn generated_at(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}
