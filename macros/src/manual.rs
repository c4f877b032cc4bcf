//! Turns a page of `docs` into the documentation of a module. The pages link to each other by their files' names, as a
//! repository's viewer needs, and rustdoc can follow only paths.

use std::path::Path;
use std::{env, fs, io};

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ItemMod};

pub fn expand(module: TokenStream) -> syn::Result<TokenStream> {
    let ItemMod { attrs, vis, ident, .. } = syn::parse2(module)?;
    let folder = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("docs");
    let file = folder.join(ident.to_string().replace('_', "-")).with_extension("md");
    let text =
        read(&file, &folder).map_err(|error| Error::new(ident.span(), format!("{}: {error}", file.display())))?;
    let file = file.to_string_lossy();
    Ok(quote! {
        #[doc = #text]
        #(#attrs)*
        #vis mod #ident {
            // This tells Cargo that the documentation depends on the file.
            const _: &str = include_str!(#file);
        }
    })
}

fn read(file: &Path, folder: &Path) -> io::Result<String> {
    let text = fs::read_to_string(file)?;
    let mut pieces = text.split("](");
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (target, rest) = piece.split_at(piece.find([')', '#']).unwrap_or(0));
        rewritten += &format!("]({}{rest}", retarget(target, folder)?);
    }
    Ok(rewritten)
}

/// Gives the path of a page's module, or a picture's own bytes, since rustdoc copies no files.
fn retarget(target: &str, folder: &Path) -> io::Result<String> {
    let kind = match target.rsplit_once('.') {
        Some((page, "md")) => return Ok(format!("crate::manual::{}", page.replace('-', "_"))),
        Some((_, "png")) => "png",
        Some((_, "svg")) => "svg+xml",
        _ => return Ok(target.to_owned()),
    };
    let bytes: String = fs::read(folder.join(target))?.iter().map(|byte| format!("%{byte:02x}")).collect();
    Ok(format!("data:image/{kind},{bytes}"))
}
