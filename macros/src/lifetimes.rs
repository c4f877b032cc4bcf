//! The one lifetime for which a boxed call borrows all its arguments.

use proc_macro2::Span;
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, GenericParam, Lifetime, Signature, WherePredicate, parse_quote_spanned};

/// Adds a lifetime that everything in the arguments outlives, and returns it. Each elided lifetime gets a name for that.
pub fn add_common_lifetime(signature: &mut Signature, span: Span) -> Lifetime {
    let common = Lifetime::new("'fiber", span);
    let mut finder =
        Finder { common: common.clone(), named: Vec::new(), bounds: Vec::new(), has_impl_trait: false, span };
    for argument in &mut signature.inputs {
        if let FnArg::Receiver(_) = argument {
            finder.bounds.push(parse_quote_spanned!(span=> Self: #common));
        }
        finder.has_impl_trait = false;
        finder.visit_fn_arg_mut(argument);
        // The type may name a parameter of the trait or the `impl` block, which this function cannot see.
        if let FnArg::Typed(syn::PatType { ty, .. }) = argument
            && !finder.has_impl_trait
        {
            finder.bounds.push(parse_quote_spanned!(span=> #ty: #common));
        }
    }
    let generics = &mut signature.generics;
    for parameter in &generics.params {
        match parameter {
            GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => {
                finder.bounds.push(parse_quote_spanned!(span=> #lifetime: #common));
            }
            GenericParam::Type(syn::TypeParam { ident, .. }) => {
                finder.bounds.push(parse_quote_spanned!(span=> #ident: #common));
            }
            GenericParam::Const(_) => {}
        }
    }
    for lifetime in finder.named.iter().chain([&common]) {
        generics.params.insert(generics.lifetimes().count(), parse_quote_spanned!(span=> #lifetime));
    }
    generics.make_where_clause().predicates.extend(finder.bounds);
    common
}

struct Finder {
    common: Lifetime,
    /// The names that elided lifetimes have been given.
    named: Vec<Lifetime>,
    bounds: Vec<WherePredicate>,
    /// Whether the argument in hand has an `impl Trait`, which a `where` clause cannot repeat.
    has_impl_trait: bool,
    span: Span,
}

impl Finder {
    fn elided(&self) -> Lifetime {
        Lifetime::new("'_", self.span)
    }
}

impl VisitMut for Finder {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = Lifetime::new(&format!("'fiber_{}", self.named.len()), self.span);
            self.named.push(lifetime.clone());
            let common = &self.common;
            self.bounds.push(parse_quote_spanned!(self.span=> #lifetime: #common));
        }
    }

    fn visit_receiver_mut(&mut self, receiver: &mut syn::Receiver) {
        if let syn::ReceiverKind::Reference(_, lifetime, _) = &mut receiver.kind {
            lifetime.get_or_insert(self.elided());
        }
        visit_mut::visit_receiver_mut(self, receiver);
    }

    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.get_or_insert(self.elided());
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_type_impl_trait_mut(&mut self, opaque: &mut syn::TypeImplTrait) {
        visit_mut::visit_type_impl_trait_mut(self, opaque);
        self.has_impl_trait = true;
        opaque.bounds.push(syn::TypeParamBound::Lifetime(self.common.clone()));
    }

    // A lifetime that is elided in `fn(&T)` or `Fn(&T)` belongs to that type, and not to the function.
    fn visit_type_fn_ptr_mut(&mut self, _: &mut syn::TypeFnPtr) {}
    fn visit_parenthesized_generic_arguments_mut(&mut self, _: &mut syn::ParenthesizedGenericArguments) {}
}
