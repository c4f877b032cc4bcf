//! Turning an `async fn` into a plain one that returns a `Call`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Error, FnArg, Pat, ReturnType, Signature, Type, parse_quote, parse_quote_spanned};

use crate::options::Options;
use crate::{body, generated_at, lifetimes, std_macros};

pub fn rewrite(
    attributes: &mut Vec<Attribute>,
    signature: &mut Signature,
    block: Option<&mut Block>,
    options: Options,
) -> syn::Result<()> {
    let options = options.and(Options::take_from(attributes)?.unwrap_or_default());
    let name = &signature.ident;
    if signature.asyncness.take().is_none() {
        let message =
            format!("`#[fiber]` needs an `async fn`; write `async fn {name}`, and `.await` after each call of it");
        return Err(Error::new(signature.fn_token.span, message));
    }
    if name == "main" && signature.inputs.is_empty() {
        let message =
            "`main` cannot be a fiber; write a plain `fn main` that calls `fiberize::block_on` with another function";
        return Err(Error::new(name.span(), message));
    }
    let span = generated_at(name.span());
    let output: Type = match &signature.output {
        ReturnType::Default => parse_quote_spanned!(span=> ()),
        ReturnType::Type(_, never) if matches!(**never, Type::Never(_)) => parse_quote!(::fiberize::__private::Never),
        ReturnType::Type(_, output) => (**output).clone(),
    };
    let (annotation, opaque) = without_impl_trait(output.clone());

    if let Some(block) = block {
        let bindings = bind_arguments(signature);
        let rewritten = body::rewrite(block, options)?;
        let shadowing_check = std_macros::shadowing_check(&rewritten.std_macros);
        let position = body::position();
        let closure = quote_spanned! {span=>
            move |#position: ::fiberize::__private::Position| async move {
                // An `async` block takes its type from its first `return`. This one lets the user's own be coerced.
                #[allow(unreachable_code)]
                if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#annotation> {
                    return never;
                }
                #bindings
                let output: #annotation = #block;
                #[allow(unreachable_code)]
                output
            }
        };
        // The closure is made first, so that none of the user's code stands inside the `unsafe` block.
        let call = if options.boxed {
            quote_spanned!(span=> ::fiberize::futures::BoxedCall::boxed(closure))
        } else {
            quote_spanned!(span=> unsafe { ::fiberize::futures::Call::new(closure) })
        };
        block.stmts = parse_quote_spanned! {span=>
            use ::fiberize::__private::NotACall as _;
            #shadowing_check
            let closure = #closure;
            #call
        };
        if !attributes.iter().any(|attribute| attribute.path().is_ident("inline")) {
            attributes.push(parse_quote_spanned!(span=> #[inline]));
        }
    }

    signature.output = if options.boxed {
        if let Some(opaque) = opaque {
            return Err(Error::new(opaque, "a `#[fiber(boxed)]` function cannot return `impl Trait`; name the type"));
        }
        // The result may elide a lifetime that is about to be given a name.
        attributes.push(parse_quote_spanned!(span=> #[allow(mismatched_lifetime_syntaxes)]));
        let lifetime = lifetimes::add_common_lifetime(signature, span);
        parse_quote_spanned!(span=> -> ::fiberize::futures::BoxedCall<#lifetime, #output>)
    } else {
        parse_quote_spanned! {span=>
            -> ::fiberize::futures::Call<impl ::core::marker::Sized, impl ::core::future::Future<Output = #output>>
        }
    };
    Ok(())
}

/// Replaces each `impl Trait` in `output` with `_`, which a variable's type can have. Also says where the first was.
fn without_impl_trait(mut output: Type) -> (Type, Option<Span>) {
    struct Eraser(Option<Span>);

    impl VisitMut for Eraser {
        fn visit_type_mut(&mut self, part: &mut Type) {
            if let Type::ImplTrait(opaque) = part {
                self.0.get_or_insert(opaque.span());
                *part = parse_quote!(_);
            }
            visit_mut::visit_type_mut(self, part);
        }
    }

    let mut eraser = Eraser(None);
    eraser.visit_type_mut(&mut output);
    (output, eraser.0)
}

/// Returns the statements that move the arguments into the body, so that they are dropped when and in the order that
/// those of a plain `async fn` are. It replaces each pattern in the `signature` with a name.
fn bind_arguments(signature: &mut Signature) -> TokenStream {
    let mut bindings = TokenStream::new();
    for (index, argument) in signature.inputs.iter_mut().enumerate() {
        let argument = match argument {
            FnArg::Typed(argument) => argument,
            FnArg::Receiver(receiver) => {
                // `self` cannot be bound again. This captures the whole of it, and a capture is dropped last.
                let this = receiver.self_token;
                bindings.extend(quote!(let _ = &#this;));
                continue;
            }
        };
        let attributes = argument.attrs.clone();
        // An expected lint can arise only at the last binding, as that uses all before it.
        let others: Vec<_> =
            attributes.iter().filter(|attribute| !attribute.path().is_ident("expect")).cloned().collect();
        match &mut *argument.pat {
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                // A second binding takes room in the frame, so only an argument that may have a destructor gets one.
                if !matches!(*argument.ty, Type::Reference(_)) {
                    let mutability = name.mutability.take();
                    let name = &name.ident;
                    bindings.extend(quote!(#(#attributes)* let #mutability #name = #name;));
                    argument.attrs = others;
                }
            }
            pattern => {
                let name = format_ident!("argument_{index}", span = generated_at(pattern.span()));
                bindings.extend(quote! {
                    #(#others)* let mut #name = #name;
                    #(#attributes)* let #pattern = #name;
                });
                *pattern = Pat::Verbatim(quote!(#name));
                argument.attrs = others;
            }
        }
    }
    bindings
}
