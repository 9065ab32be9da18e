//! Printing arrays as NumPy does.

use crate::{Array, DType, Result, Scalar};
use std::fmt;

/// An array with more elements than this is summarised...
const MOST_ELEMENTS: usize = 1000;
/// ...by this many items at each end of each axis.
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 75;
/// The most decimals shown, unless the format gives a precision.
const MOST_DECIMALS: usize = 8;

/// Computes the array and prints it as NumPy's `str` does, with `...` for the middle of one that has
/// over 1000 elements. `{:.3}` shows exactly three decimals, and `{:#}` shows every element. A
/// traced or failed array prints what it is.
///
/// ```
/// let x = raddle::Array::from_slice(&[1.0, -2.5, 30.0, f64::NAN], [2, 2]);
/// assert_eq!(format!("{x}"), "[[ 1.  -2.5]\n [30.   nan]]");
/// assert_eq!(format!("{x:.2}"), "[[ 1.00 -2.50]\n [30.00   nan]]");
/// ```
impl fmt::Display for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_traced() {
            return write!(formatter, "<traced {:?}>", self.0.kind);
        }
        let (precision, summarises) = (formatter.precision(), !formatter.alternate());
        match render(self, &Style { precision, summarises, separator: " ", indent: 0 }) {
            // A scalar obeys the width and the alignment, as a number does.
            Ok(text) if self.ndim() == 0 => {
                let digits = text.strip_prefix('-');
                formatter.pad_integral(digits.is_none(), "", digits.unwrap_or(&text))
            }
            Ok(text) => formatter.write_str(&text),
            Err(error) => write!(formatter, "<failed: {error}>"),
        }
    }
}

/// Adds the shape and the type: `Array([1., 2.], shape=[2], dtype=f32)`. It always summarises, as
/// `dbg!` asks for the alternate form.
impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (precision, indent) = (formatter.precision(), "Array(".len());
        let style = Style { precision, summarises: true, separator: ", ", indent };
        let elements = if self.is_traced() { Ok("<traced>".into()) } else { render(self, &style) };
        let (shape, dtype) = (self.shape(), self.dtype());
        let weak = if self.is_weak() { ", weak" } else { "" };
        match elements {
            Ok(text) => write!(formatter, "Array({text}, shape={shape:?}, dtype={dtype}{weak})"),
            Err(error) => write!(formatter, "Array(<failed: {error}>)"),
        }
    }
}

struct Style {
    precision: Option<usize>,
    summarises: bool,
    separator: &'static str,
    /// The column of the first bracket.
    indent: usize,
}

/// For each axis the positions that are shown, with `None` for a gap.
type Shown = Vec<Vec<Option<usize>>>;

fn render(array: &Array, style: &Style) -> Result<String> {
    let (bytes, extents, dtype) = (array.to_bytes()?, array.extents()?, array.dtype());
    if bytes.is_empty() {
        return Ok("[]".into());
    }
    if extents.is_empty() {
        return Ok(scalar_text(Scalar::read(dtype, &bytes), style.precision));
    }
    let summarises = style.summarises && bytes.len() / dtype.bytes() > MOST_ELEMENTS;
    let positions = |&extent: &usize| match summarises && extent > 2 * EDGE_ITEMS {
        true => {
            let last = (extent - EDGE_ITEMS..extent).map(Some);
            (0..EDGE_ITEMS).map(Some).chain([None]).chain(last).collect()
        }
        false => (0..extent).map(Some).collect(),
    };
    let shown: Shown = extents.iter().map(positions).collect();
    let mut offsets = vec![0];
    for (positions, extent) in shown.iter().zip(extents) {
        let row = |offset| positions.iter().flatten().map(move |at| offset * extent + at);
        offsets = offsets.into_iter().flat_map(row).collect();
    }
    let read = |offset: usize| Scalar::read(dtype, &bytes[offset * dtype.bytes()..]);
    let values: Vec<_> = offsets.into_iter().map(read).collect();
    let cells = match dtype {
        _ if dtype.is_complex() => complex_cells(&values, style.precision),
        _ if dtype.is_float() => float_cells(&values, style.precision),
        _ => values.iter().map(Scalar::to_string).collect(),
    };
    let least_width = if dtype == DType::Bool { "false".len() } else { 0 };
    let width = cells.iter().map(String::len).fold(least_width, usize::max);
    let mut cells = cells.into_iter().map(|cell| " ".repeat(width - cell.len()) + &cell);
    let mut text = String::new();
    write_block(&mut text, &shown, 0, &mut cells, style);
    Ok(text)
}

/// Writes the bracketed block of the axes from `axis` on.
fn write_block(
    text: &mut String,
    shown: &Shown,
    axis: usize,
    cells: &mut impl Iterator<Item = String>,
    style: &Style,
) {
    let (inner_axes, indent) = (shown.len() - axis - 1, style.indent + axis + 1);
    let break_line = |text: &mut String, lines: usize| {
        text.truncate(text.trim_end().len());
        *text += &("\n".repeat(lines) + &" ".repeat(indent));
    };
    // Room is kept on every line for the closing brackets.
    let last_column = LINE_WIDTH - shown.len() - usize::from(style.indent > 0);
    let mut column = indent;
    text.push('[');
    for (count, position) in shown[axis].iter().enumerate() {
        if count > 0 {
            *text += style.separator;
            column += style.separator.len();
        }
        if inner_axes == 0 {
            let cell = position.and_then(|_| cells.next()).unwrap_or("...".into());
            if count > 0 && column + cell.len() > last_column {
                break_line(text, 1);
                column = indent;
            }
            *text += &cell;
            column += cell.len();
            continue;
        }
        if count > 0 {
            break_line(text, inner_axes);
        }
        match position {
            Some(_) => write_block(text, shown, axis + 1, cells, style),
            None => *text += "...",
        }
    }
    text.push(']');
}

/// Floats in one notation, padded on the right so that their points line up.
fn float_cells(values: &[Scalar], precision: Option<usize>) -> Vec<String> {
    let finite = || values.iter().copied().filter(|value| value.to_float().is_finite());
    let sizes = || finite().map(|value| shortest(value).abs()).filter(|&size| size > 0.0);
    let (least, greatest) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let is_scientific = greatest >= positional_limit(values[0].dtype()).min(1e8)
        || least < 1e-4
        || greatest / least > 1000.0;
    let needed = |value| precision.unwrap_or_else(|| decimals_needed(value, is_scientific));
    let decimals = finite().map(needed).max().unwrap_or(0);
    let exponent_digits =
        finite().map(|value| scientific(value.to_float(), Some(decimals), 2).1).fold(2, usize::max);
    let cell = |&value: &Scalar| match value.to_float() {
        number if !number.is_finite() => number.to_string().to_lowercase(),
        number if is_scientific => scientific(number, Some(decimals), exponent_digits).0,
        number => {
            let own = needed(value);
            let is_whole = precision.is_none() && own < MOST_DECIMALS;
            let number = if is_whole { shortest(value) } else { number };
            let point = if own == 0 { "." } else { "" };
            format!("{number:.own$}{point}{}", " ".repeat(decimals - own))
        }
    };
    values.iter().map(cell).collect()
}

/// Complex numbers, with the real parts lined up and the imaginary parts too.
fn complex_cells(values: &[Scalar], precision: Option<usize>) -> Vec<String> {
    let [real, imaginary] = [0, 1].map(|part| {
        float_cells(&values.iter().map(|value| value.parts()[part]).collect::<Vec<_>>(), precision)
    });
    let imaginary: Vec<_> = imaginary.iter().map(|cell| imaginary_text(cell)).collect();
    let width = imaginary.iter().map(String::len).max().unwrap_or(0);
    let join = |(real, cell): (String, String)| real + &" ".repeat(width - cell.len()) + &cell;
    real.into_iter().zip(imaginary).map(join).collect()
}

/// A real number's text with a sign, and with `j` before any padding.
fn imaginary_text(text: &str) -> String {
    let (digits, padding) = text.split_at(text.trim_end().len());
    format!("{}{digits}j{padding}", if digits.starts_with('-') { "" } else { "+" })
}

/// A value on its own, with all the digits that identify it.
fn scalar_text(value: Scalar, precision: Option<usize>) -> String {
    let number = value.to_float();
    let is_positional = (1e-4..positional_limit(value.dtype())).contains(&number.abs());
    match precision {
        _ if value.dtype().is_complex() => {
            let texts = value.parts().map(|part| scalar_text(part, precision));
            let [real, imaginary] = texts.each_ref().map(|text| match precision {
                None => text.trim_end_matches(".0"),
                Some(_) => text,
            });
            match real {
                "0" => format!("{imaginary}j"),
                _ => format!("({real}{})", imaginary_text(imaginary)),
            }
        }
        _ if !value.dtype().is_float() => value.to_string(),
        _ if !number.is_finite() => number.to_string().to_lowercase(),
        Some(decimals) => format!("{number:.decimals$}"),
        None if is_positional || number == 0.0 => format!("{:?}", shortest(value)),
        None => scientific(shortest(value), None, 2).0,
    }
}

/// The size from which positional notation would show digits that the type does not have.
fn positional_limit(dtype: DType) -> f64 {
    match dtype {
        DType::F16 | DType::BF16 => 1e3,
        DType::F32 => 1e6,
        _ => 1e16,
    }
}

/// The number with the fewest digits that rounds to the finite `value` in its own type.
fn shortest(value: Scalar) -> f64 {
    let number = value.to_float();
    let rounded = |decimals: usize| format!("{number:.decimals$e}").parse().ok();
    let identifies = |&short: &f64| Scalar::from_float(value.dtype(), short) == value;
    // Nine digits identify any narrower float, and Rust already prints an `f64` in its fewest.
    let tries = if value.dtype() == DType::F64 { 0 } else { 9 };
    (0..tries).filter_map(rounded).find(identifies).unwrap_or(number)
}

/// The decimals up to the last that is not zero, after rounding to at most `MOST_DECIMALS`.
fn decimals_needed(value: Scalar, is_scientific: bool) -> usize {
    let count = |text: String| {
        let fraction = text.split(['.', 'e']).nth(1).filter(|_| text.contains('.'));
        fraction.unwrap_or("").trim_end_matches('0').len()
    };
    let (short, number) = (shortest(value), value.to_float());
    let (whole, rounded) = match is_scientific {
        true => (format!("{short:e}"), format!("{number:.MOST_DECIMALS$e}")),
        false => (format!("{short}"), format!("{number:.MOST_DECIMALS$}")),
    };
    Some(count(whole)).filter(|&decimals| decimals <= MOST_DECIMALS).unwrap_or(count(rounded))
}

/// `number` as in `1.5e+03`, with at least `least_digits` in the exponent, and how many it has.
fn scientific(number: f64, decimals: Option<usize>, least_digits: usize) -> (String, usize) {
    let text = match decimals {
        // Rust's own formatting panics at the greatest precision that a format can ask for.
        Some(decimals) => format!("{number:.*e}", decimals.min(usize::from(u16::MAX) - 1)),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (sign, digits) = exponent.strip_prefix('-').map_or(('+', exponent), |digits| ('-', digits));
    let point = if decimals == Some(0) { "." } else { "" };
    (format!("{mantissa}{point}e{sign}{digits:0>least_digits$}"), digits.len())
}
