//! The text of an einsum.

use crate::engine::record::Problem;
use crate::ops::Checked;
use raddle_base::{Affine, MAX_ELEMENTS};
use std::iter::Peekable;
use std::str::Chars;

type Letters<'text> = Peekable<Chars<'text>>;

/// What stands for one or more axes of an operand or the result.
#[derive(Clone, PartialEq)]
pub enum Item {
    /// An axis that an index, given by its ASCII code, runs all along.
    Index(u8),
    /// A position in an axis. The variables are the indices.
    Position(Affine),
    Ellipsis,
}

/// The items of each operand, and of the result if there is an arrow.
pub struct Specification {
    pub inputs: Vec<Vec<Item>>,
    pub output: Option<Vec<Item>>,
}

pub fn parse(text: &str) -> Checked<Specification> {
    let (inputs, output) = text.split_once("->").unzip();
    let read = || {
        let inputs = inputs.unwrap_or(text).split(',').map(items).collect::<Result<_, _>>()?;
        Ok(Specification { inputs, output: output.map(items).transpose()? })
    };
    read().map_err(|problem: String| Problem::value(format!("in {text:?}, {problem}")))
}

/// Spaces may come between tokens, but not inside a number or an ellipsis.
fn past_spaces<'a, 'text>(rest: &'a mut Letters<'text>) -> &'a mut Letters<'text> {
    while rest.next_if(|letter| letter.is_whitespace()).is_some() {}
    rest
}

fn items(text: &str) -> Result<Vec<Item>, String> {
    let (mut items, mut rest) = (Vec::new(), text.chars().peekable());
    while let Some(next) = past_spaces(&mut rest).next() {
        items.push(match next {
            'a'..='z' | 'A'..='Z' => Item::Index(next as u8),
            '0'..='9' => Item::Position(Affine::constant(next as u32 - '0' as u32)),
            '(' => Item::Position(sum(&mut rest)?),
            '.' if items.contains(&Item::Ellipsis) => {
                return Err(format!("`{text}` has two ellipses"));
            }
            '.' if [rest.next(), rest.next()] == [Some('.'); 2] => Item::Ellipsis,
            other => return Err(format!("`{other}` is not a letter, a digit, `(` or `...`")),
        });
    }
    Ok(items)
}

/// Reads terms such as `2*o`, `k` and `1`, with their signs, and the closing parenthesis.
fn sum(rest: &mut Letters<'_>) -> Result<Affine, String> {
    let malformed = || "parentheses must hold a sum such as `(2*o+k-1)`".to_owned();
    let mut sum = Affine::default();
    let mut sign = if past_spaces(rest).next_if_eq(&'-').is_some() { -1 } else { 1 };
    loop {
        past_spaces(rest);
        let digits: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).collect();
        let number = match digits.parse::<i64>() {
            _ if digits.is_empty() => 1,
            Ok(number) if number <= MAX_ELEMENTS => number,
            _ => return Err(format!("{digits} is beyond any axis")),
        };
        if digits.is_empty() || past_spaces(rest).next_if_eq(&'*').is_some() {
            let index =
                past_spaces(rest).next_if(char::is_ascii_alphabetic).ok_or_else(malformed)?;
            sum = sum.plus_term(index as usize, sign * number);
        } else {
            sum.offset = &sum.offset + sign * number;
        }
        sign = match past_spaces(rest).next() {
            Some('+') => 1,
            Some('-') => -1,
            Some(')') => return Ok(sum),
            _ => return Err(malformed()),
        };
    }
}
