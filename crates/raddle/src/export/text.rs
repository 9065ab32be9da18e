//! The user's text in C, where it must stay text.

use std::collections::HashSet;

/// The longest that a part of an identifier gets, which keeps a file's name within what systems allow.
const LONGEST: usize = 200;

/// Letters, digits and single underscores that recall `text`. With a prefix of ours, it is no keyword or macro.
fn word(text: &str) -> String {
    let spell = |x: char| match x {
        _ if x.is_ascii_alphanumeric() => x.to_string(),
        _ if x.is_ascii() => "_".into(),
        _ => format!("u{:04x}", u32::from(x)),
    };
    let spelled: String = text.chars().map(spell).collect();
    let mut word = spelled.split('_').filter(|x| !x.is_empty()).collect::<Vec<_>>().join("_");
    word.truncate(LONGEST);
    word
}

/// What the files are called, and what every name that they declare starts with.
pub fn stem(name: &str) -> String {
    // With the folder on the include path, such a header would hide the C library's.
    let standard = "assert complex ctype errno features fenv float inttypes limits locale math pthread sched setjmp signal \
                    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings threads time unistd wchar";
    match word(name) {
        word if standard.split(' ').any(|x| word.eq_ignore_ascii_case(x)) => {
            format!("function_{word}")
        }
        word if word.starts_with(|x: char| x.is_ascii_alphabetic()) => word,
        word => format!("function{word}"),
    }
}

/// Identifiers that all differ.
#[derive(Default)]
pub struct Identifiers(HashSet<String>);

impl Identifiers {
    pub fn add(&mut self, prefix: &str, text: &str) -> String {
        let word = word(text);
        let plain = format!("{prefix}_{}", if word.is_empty() { "0" } else { &word });
        let numbered = (2..).map(|number| format!("{plain}_{number}"));
        let mut candidates = std::iter::once(plain.clone()).chain(numbered);
        candidates.find(|x| self.0.insert(x.clone())).expect("there is no end to them")
    }
}

/// A string literal. Octal escapes have a fixed length, so the next character cannot join one.
pub fn literal(text: &str) -> String {
    let spell = |byte: u8| match byte {
        0 => "\\\\0".into(),
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}

/// `text` for a comment, in which it can end nothing, continue no line and form no trigraph.
pub fn remark(text: &str) -> String {
    let before = std::iter::once(' ').chain(text.chars());
    let spell = |pair| match pair {
        ('*', x @ '/')
        | ('/', x @ '*')
        | ('?', x @ '?')
        | (_, x @ ('\\' | '\0'..' ' | '\x7f'..)) => {
            format!("<U+{:04X}>", u32::from(x))
        }
        (_, x) => x.to_string(),
    };
    before.zip(text.chars()).map(spell).collect()
}
