//! Takes whole steps of a half or a quarter turn off an angle.

use super::coefficients::{PI, TURNS_PER_RADIAN};
use super::double_word::DoubleWord;
use super::is_single;
use crate::arithmetic::term::{Format, Term, power_of_two};
use crate::{Address, Conversion, Lane, Op, Type, Unary};
use std::f64::consts::TAU;

/// The angles `(n - phase) * 2 pi / steps_per_turn`, for every integer `n`.
#[derive(Clone, Copy)]
pub struct Grid {
    pub steps_per_turn: f64,
    /// 0 or 1/2.
    pub phase: f64,
}

/// An angle as a point of a [`Grid`] and the rest. What is not used emits no code.
pub struct Reduced<'a> {
    /// The point's `n`, or at least its last two bits, in the low bits of a float.
    pub index: Term<'a>,
    pub rest: Term<'a>,
    /// The rest to twice the precision.
    pub long_rest: DoubleWord<'a>,
}

impl Grid {
    /// The length of a step, in three parts.
    fn step(self, x: Term) -> [f64; 3] {
        std::array::from_fn(|part| PI.of(x)[part] * 2.0 / self.steps_per_turn)
    }

    /// The nearest `n`, in the low bits of a float, and `n - phase`.
    fn nearest(self, x: Term) -> [Term; 2] {
        let (rounder, density) = (x.format().rounder(), self.steps_per_turn / TAU);
        if self.phase == 0.0 {
            let index = x.mul_add(density, rounder);
            return [index, index - rounder];
        }
        let index = x.mul_add(density, self.phase) + rounder;
        [index, (index - rounder) - self.phase]
    }

    /// Subtracts the step's parts one by one, as Cody and Waite do.
    fn reduce_moderate(self, x: Term) -> Reduced {
        let ([index, steps], step) = (self.nearest(x), self.step(x));
        let exact = steps.mul_add(-step[0], x);
        let second = DoubleWord::product(steps, -step[1]);
        Reduced {
            index,
            rest: steps.mul_add(-step[2], steps.mul_add(-step[1], exact)),
            long_rest: DoubleWord::sum(exact, second.high)
                .plus_low(steps.mul_add(-step[2], second.low)),
        }
    }

    /// What `function` makes of the reduced angle. Huge angles are patched in afterwards, so that
    /// the usual path is straight code, which two functions of one angle share.
    pub fn apply<'a>(self, x: Term<'a>, function: impl Fn(Reduced) -> Term) -> Term<'a> {
        let usual = function(self.reduce_moderate(x));
        let is_huge = x.abs().above(power_of_two(if is_single(x) { 17 } else { 30 }));
        let [result] = is_huge.rarely([usual], [x, is_huge, usual], |[x, is_huge, usual]| {
            [is_huge.select(x.loop_over_lanes(|x| function(self.reduce_huge(x))), usual)]
        });
        result
    }

    /// Payne and Hanek's reduction of a scalar, in `F64`. The angle is an integer times `2^e`, so
    /// only the fraction of `2^e / (2 pi)` matters: a window onto the bits of `1 / (2 pi)`.
    fn reduce_huge(self, x: Term) -> Reduced {
        let (wide, digits, double) =
            (x.resize(Lane::F64), x.format().fraction_bits, Format::DOUBLE);
        let integer = (wide & (i64::MIN | double.fraction_mask())) | power_of_two(digits);
        let exponent = wide.abs().bits().shift_down(double.fraction_bits) - (double.bias + digits);
        let window = Window::at(exponent);

        // Both products hold whole turns, which come off exactly.
        let first =
            integer.mul_add(window.part(0), -(integer * window.part(0)).unary(Unary::Round));
        let second = DoubleWord::product(integer, window.part(1));
        let turns = DoubleWord::sum(first, second.high - second.high.unary(Unary::Round));
        let index = turns.high.mul_add(self.steps_per_turn, self.phase).unary(Unary::Round);
        let head = (index - self.phase).mul_add(-1.0 / self.steps_per_turn, turns.high);
        // An infinite angle gives NaN.
        let head = wide.mul_add(0.0, head);

        let [high, low] = if is_single(x) {
            let rest = (head + (turns.low + second.low)) * TAU;
            let high = rest.resize(Lane::F32);
            [high, (rest - high.resize(Lane::F64)).resize(Lane::F32)]
        } else {
            let third = DoubleWord::product(integer, window.part(2));
            let start = DoubleWord { high: head, low: integer.mul_add(window.part(3), third.low) };
            let rest = [turns.low, second.low, third.high]
                .into_iter()
                .fold(start, |sum, term| DoubleWord::sum(sum.high, term).plus_low(sum.low));
            let angle = rest.times(2.0 * PI.double[0]);
            let low = rest.high.mul_add(2.0 * PI.double[1], angle.low);
            let angle = DoubleWord::ordered_sum(angle.high, low);
            [angle.high, angle.low]
        };
        let index = index.resize(x.lane()) + x.format().rounder();
        Reduced { index, rest: high, long_rest: DoubleWord { high, low } }
    }
}

/// The fraction of `2^e / (2 pi)`.
struct Window<'a> {
    /// The position in the table of the lowest bit of the first part.
    position: Term<'a>,
}

impl<'a> Window<'a> {
    /// The bits in a part: whole bytes that an unaligned word still covers after a shift.
    const PART_BITS: i64 = 48;

    /// No huge angle has a lower exponent, and no exponent from here up reads outside the table.
    const LEAST_EXPONENT: i64 = -32;

    fn at(exponent: Term<'a>) -> Self {
        let point = 64 * (TURNS_PER_RADIAN.len() as i64 - 1);
        let first = exponent.constant(point - Self::PART_BITS);
        Window { position: first - exponent.at_least(Self::LEAST_EXPONENT) }
    }

    /// One of the floats that add up to the fraction, the largest first.
    fn part(&self, number: i64) -> Term<'a> {
        let word = self.position.shift_down(3).emit(|builder, byte| {
            let base = builder.pure(Op::Table(TURNS_PER_RADIAN), Type::INDEX);
            let offset = (-number * Self::PART_BITS / 8) as i32;
            builder.load_invariant(Type::INDEX, Address { base, index: Some((byte, 1)), offset })
        });
        let bits = word.shift_down(self.position & 7) & ((1 << Self::PART_BITS) - 1);
        let scale = power_of_two(-Self::PART_BITS * (number + 1));
        bits.convert(Conversion::ToFloat, Lane::F64) * scale
    }
}
