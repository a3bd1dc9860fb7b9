//! Finds the paths in a file that start with `crate`, `super` or `self`.
//!
//! It reads tokens rather than a syntax tree, so that it also sees the paths in macros and their
//! arguments. Comments, doc links and strings hold no tokens of a path.

use proc_macro2::{Delimiter, LexError, TokenStream, TokenTree};

pub struct Import {
    /// The names from the crate's root on. A glob ends with `*`.
    pub path: Vec<String>,
    pub line: usize,
}

/// The imports in `source`, which defines `module`.
pub fn find(module: &[String], source: &str) -> Result<Vec<Import>, LexError> {
    let mut imports = Vec::new();
    search(module, source.parse()?, &mut imports);
    Ok(imports)
}

fn search(module: &[String], stream: TokenStream, imports: &mut Vec<Import>) {
    let tokens: Vec<_> = stream.into_iter().collect();
    let mut rest = &tokens[..];
    while let [first, after_first @ ..] = rest {
        rest = match rest {
            [keyword, TokenTree::Ident(name), TokenTree::Group(body), after @ ..] if is(keyword, "mod") => {
                search(&[module, &[name.to_string()]].concat(), body.stream(), imports);
                after
            }
            [keyword, scope, after @ ..] if is(keyword, "pub") && is_restriction(scope) => after,
            _ if starts_path(first, after_first) => follow(module.to_vec(), rest, imports),
            [TokenTree::Group(group), after @ ..] => {
                search(module, group.stream(), imports);
                after
            }
            _ => after_first,
        };
    }
}

/// Adds the path at the start of `tokens` to `path`, and records the result, or each result if it
/// ends in a group. Returns the tokens that follow it.
fn follow<'a>(mut path: Vec<String>, tokens: &'a [TokenTree], imports: &mut Vec<Import>) -> &'a [TokenTree] {
    let [first, rest @ ..] = tokens else { return tokens };
    match first {
        TokenTree::Group(group) => {
            let members: Vec<_> = group.stream().into_iter().collect();
            for member in members.split(|token| is(token, ",")) {
                follow(path.clone(), member, imports);
            }
            return rest;
        }
        _ if is(first, "crate") => path.clear(),
        _ if is(first, "super") => _ = path.pop(),
        _ if is(first, "self") => {}
        _ => path.push(first.to_string()),
    }
    match after_separator(rest) {
        Some(next @ [name, ..]) if !is(name, "<") => follow(path, next, imports),
        _ => {
            imports.push(Import { path, line: first.span().start().line });
            rest
        }
    }
}

fn starts_path(first: &TokenTree, rest: &[TokenTree]) -> bool {
    let is_renamed = rest.first().is_some_and(|next| is(next, "as"));
    ["crate", "super", "self"].iter().any(|keyword| is(first, keyword))
        && (after_separator(rest).is_some() || is_renamed)
}

/// What follows `::`, if `tokens` start with it.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, rest @ ..] if is(first, ":") && is(second, ":") => Some(rest),
        _ => None,
    }
}

/// Whether this is the `(in PATH)` of a visibility, which imports nothing.
fn is_restriction(token: &TokenTree) -> bool {
    let TokenTree::Group(group) = token else { return false };
    group.delimiter() == Delimiter::Parenthesis
        && group.stream().into_iter().next().is_some_and(|first| is(&first, "in"))
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(word) => word == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}
