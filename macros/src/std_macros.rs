//! The macros of the standard library inside which an `.await` is still the body's own.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, Macro, Token, parse_quote_spanned};

use crate::generated_at;

/// Each evaluates its arguments in place, one after another. `fiberize::__private::macros` has the same list.
const KNOWN: &str = "assert assert_eq assert_ne debug_assert debug_assert_eq debug_assert_ne eprint eprintln format \
    format_args matches panic print println todo unimplemented unreachable vec write writeln";

/// Calls `rewrite` on each argument of a standard macro. If that says that it has changed any, the macro is named by
/// its full path, since the change is sound in no other. Returns the macro's name then, if it was written with no path.
pub fn rewrite_arguments(invocation: &mut Macro, mut rewrite: impl FnMut(&mut Expr) -> bool) -> Option<Ident> {
    let path: Vec<&Ident> = invocation.path.segments.iter().map(|segment| &segment.ident).collect();
    let (name, is_bare) = match path[..] {
        [name] => (name.clone(), true),
        [library, name] if ["std", "core", "alloc"].iter().any(|known| library == known) => (name.clone(), false),
        _ => return None,
    };
    if !KNOWN.split_whitespace().any(|known| name == known) {
        return None;
    }
    let mut has_changed = false;
    let mut count = 0;
    let rewrite_each = |input: ParseStream| {
        let mut tokens = TokenStream::new();
        // All but the first argument of `matches!` is a pattern.
        while !input.is_empty() && (name != "matches" || count == 0) {
            let mut argument: Expr = input.parse()?;
            has_changed |= rewrite(&mut argument);
            count += 1;
            argument.to_tokens(&mut tokens);
            input.parse::<Option<Token![,]>>()?.to_tokens(&mut tokens);
            input.parse::<Option<Token![;]>>()?.to_tokens(&mut tokens);
        }
        tokens.extend(input.parse::<TokenStream>());
        Ok(tokens)
    };
    let mut tokens = rewrite_each.parse2(invocation.tokens.clone()).ok()?;
    if !has_changed {
        return None;
    }
    if count == 1 && (name == "assert" || name == "debug_assert") {
        // The message of a failure must show the condition as the user wrote it.
        let condition = &invocation.tokens;
        let comma = (!condition.to_string().ends_with(',')).then(|| quote!(,));
        tokens.extend(quote!(#comma "assertion failed: {}", ::core::stringify!(#condition)));
    }
    invocation.tokens = tokens;
    invocation.path = parse_quote_spanned!(name.span()=> ::fiberize::__private::macros::#name);
    is_bare.then_some(name)
}

/// Makes an item that fails to compile if one of `names` is not the standard macro where the function stands.
///
/// The compiler refuses as ambiguous a macro that both a glob and an outer scope give, unless the two are the same.
/// Without this, the user's own `println!` would silently be replaced.
pub fn shadowing_check(names: &[Ident]) -> TokenStream {
    let mut uses = TokenStream::new();
    for name in names {
        // With this span, the name cannot be taken for a variable of the user's.
        let name = Ident::new(&name.to_string(), generated_at(name.span()));
        uses.extend(quote_spanned!(name.span()=> { use #name as _; }));
    }
    if names.is_empty() { uses } else { quote!({ use ::fiberize::__private::macros::*; #uses }) }
}
