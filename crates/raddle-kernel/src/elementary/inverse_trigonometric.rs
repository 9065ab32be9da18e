//! Inverse trigonometric functions: a multiple of `pi / 4` plus an odd polynomial on `[-1/2, 1/2]`.

use super::coefficients::{ASIN, ATAN, PI};
use crate::Predicate;
use crate::arithmetic::term::Term;

/// `eighths * pi / 4 + head * (1 + excess)`. Where the large terms cancel, their sum is exact.
fn angle<'a>(eighths: Term<'a>, head: Term<'a>, excess: Term<'a>) -> Term<'a> {
    let pi = PI.of(head);
    eighths.mul_add(pi[0] / 4.0, head) + head.mul_add(excess, eighths * (pi[1] / 4.0))
}

/// Whether `|x| > 1/2`, and the head and excess of `asin(|x|)` if not, or of `acos(|x|)` if so.
fn reduce_sine(x: Term) -> [Term; 3] {
    let magnitude = x.abs();
    let is_steep = magnitude.above(0.5);
    // acos(x) = 2 asin(sqrt((1 - x) / 2)).
    let square = is_steep.select(magnitude.mul_add(-0.5, 0.5), x * x);
    [is_steep, is_steep.select(square.sqrt() * 2.0, magnitude), square * ASIN.at(square)]
}

pub fn asin(x: Term) -> Term {
    let [is_steep, head, excess] = reduce_sine(x);
    // Taking pi / 2 in two halves keeps the partial sums exact or small.
    let (eighth, pi_low) = (PI.of(x)[0] / 4.0, PI.of(x)[1]);
    let steep = ((eighth - head) - head.mul_add(excess, -pi_low / 2.0)) + eighth;
    is_steep.select(steep, head.mul_add(excess, head)) | x.sign_bit()
}

pub fn acos(x: Term) -> Term {
    let [is_steep, head, excess] = reduce_sine(x);
    let eighths = is_steep.select(x.constant(4.0).only_if(x.below(0.0)), 2.0);
    angle(eighths, is_steep.select(head ^ x.sign_bit(), -x), excess)
}

/// The angle of the point `(x, y)` in the first quadrant, as eighths of a turn and the tangent of
/// what is left. `damping` is a power of two that keeps `x + y` finite.
fn reduce_tangent<'a>(y: Term<'a>, x: Term<'a>, damping: Option<Term<'a>>) -> [Term<'a>; 2] {
    let is_steep = (y - x).above(x);
    let is_shallow = (x - y).reaches(y);
    // Between the two, `y - x` is exact.
    let (difference, sum) = match damping {
        Some(damping) => ((y - x) * damping, y.mul_add(damping, x * damping)),
        None => (y - x, y + x),
    };
    let rise = is_shallow.select(y, is_steep.select(-x, difference));
    let run = is_shallow.select(x, is_steep.select(y, sum));
    [is_steep.select(x.constant(2.0), 1.0).unless(is_shallow, 0.0), rise / run]
}

fn angle_of_tangent<'a>(eighths: Term<'a>, tangent: Term<'a>) -> Term<'a> {
    let square = tangent * tangent;
    angle(eighths, tangent, square * ATAN.at(square))
}

pub fn atan(x: Term) -> Term {
    let [eighths, tangent] = reduce_tangent(x.abs(), x.constant(1.0), None);
    angle_of_tangent(eighths, tangent) | x.sign_bit()
}

pub fn atan2<'a>(y: Term<'a>, x: Term<'a>) -> Term<'a> {
    let (height, width) = (y.abs(), x.abs());
    // Two infinities stand for the diagonal, and two zeros for the horizontal axis.
    let is_diagonal = height.equals(width) & height.above(0.0);
    let width = width.unless(is_diagonal | height.equals(0.0), 1.0);
    let height = height.unless(is_diagonal, 1.0);
    let damping = width.above(1.0).select(x.constant(0.5), 1.0);
    let [eighths, tangent] = reduce_tangent(height, width, Some(damping));
    let eighths = x.bits().below(0).select(4.0 - eighths, eighths);
    let magnitude = angle_of_tangent(eighths, tangent ^ x.sign_bit());
    magnitude.unless(x.compare(Predicate::Unordered, y), f64::NAN) | y.sign_bit()
}
