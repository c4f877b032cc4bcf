//! What can stand in the parentheses of `#[fiber(..)]`.

use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Ident, Meta, Token};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether the call's type is erased, as a trait object needs.
    pub boxed: bool,
    /// Whether loops are left as they are.
    pub no_checkpoint: bool,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        const KNOWN: &str = "`#[fiber]` takes the options `boxed` and `no_checkpoint`, as in `#[fiber(boxed)]`";
        let names = Punctuated::<Ident, Token![,]>::parse_terminated(input);
        let mut options = Self::default();
        for name in names.map_err(|error| Error::new(error.span(), KNOWN))? {
            match name.to_string().as_str() {
                "boxed" => options.boxed = true,
                "no_checkpoint" => options.no_checkpoint = true,
                _ => return Err(Error::new(name.span(), KNOWN)),
            }
        }
        Ok(options)
    }
}

impl Options {
    pub fn and(self, other: Self) -> Self {
        Self { boxed: self.boxed || other.boxed, no_checkpoint: self.no_checkpoint || other.no_checkpoint }
    }

    /// Removes each `#[fiber]` from `attributes`, and returns their options if there was any.
    pub fn take_from(attributes: &mut Vec<Attribute>) -> syn::Result<Option<Self>> {
        let mut found = None;
        for attribute in attributes.extract_if(.., |attribute| is_ours(attribute)) {
            let options = if let Meta::Path(_) = attribute.meta { Self::default() } else { attribute.parse_args()? };
            found = Some(options.and(found.unwrap_or_default()));
        }
        Ok(found)
    }
}

pub fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == "fiber")
}
