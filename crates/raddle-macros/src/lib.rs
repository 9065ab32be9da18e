//! `#[derive(Tree)]`. Use it through the `raddle` crate.

use proc_macro::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Member, parse_macro_input, parse_quote};

/// Makes a struct whose fields are all trees a tree, so that transforms and files take it whole.
#[proc_macro_derive(Tree)]
pub fn derive_tree(input: TokenStream) -> TokenStream {
    let mut input = parse_macro_input!(input as DeriveInput);
    let Data::Struct(data) = &input.data else {
        let error = syn::Error::new_spanned(&input.ident, "only a struct can derive `Tree`");
        return error.to_compile_error().into();
    };
    let members: Vec<_> = data.fields.members().collect();
    let names = members.iter().map(|member| match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    });
    input.generics.type_params_mut().for_each(|x| x.bounds.push(parse_quote!(::raddle::Tree)));
    let (parameters, arguments, conditions) = input.generics.split_for_impl();
    let name = &input.ident;
    quote! {
        impl #parameters ::raddle::Tree for #name #arguments #conditions {
            fn walk<'tree>(&'tree self, visitor: &mut impl ::raddle::Visitor<'tree>) {
                #(visitor.child(&#names, &self.#members);)*
            }

            fn rebuild(&self, replace: &mut impl FnMut(&::raddle::Array) -> ::raddle::Array) -> Self {
                Self { #(#members: ::raddle::Tree::rebuild(&self.#members, replace),)* }
            }
        }
    }
    .into()
}
