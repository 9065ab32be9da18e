//! Numbers held as the sum of two floats, for the few steps that need twice the precision.

use crate::arithmetic::term::{Operand, Term};

/// `high + low`, where `low` is about the size of the rounding error of `high`.
#[derive(Clone, Copy)]
pub struct DoubleWord<'a> {
    pub high: Term<'a>,
    pub low: Term<'a>,
}

impl<'a> DoubleWord<'a> {
    /// The exact sum.
    pub fn sum(x: Term<'a>, y: Term<'a>) -> Self {
        let high = x + y;
        let share = high - x;
        DoubleWord { high, low: (x - (high - share)) + (y - share) }
    }

    /// The exact sum, if `large` is zero or its exponent is at least that of `small`.
    pub fn ordered_sum(large: impl Operand<'a>, small: Term<'a>) -> Self {
        let large = large.like(small);
        let high = large + small;
        DoubleWord { high, low: (large - high) + small }
    }

    /// The exact product, unless it overflows or underflows.
    pub fn product(x: Term<'a>, y: impl Operand<'a>) -> Self {
        let high = x * y;
        DoubleWord { high, low: x.mul_add(y, -high) }
    }

    /// Adds a term as small as the low word.
    pub fn plus_low(self, small: Term<'a>) -> Self {
        DoubleWord { low: self.low + small, ..self }
    }

    pub fn times(self, factor: impl Operand<'a>) -> Self {
        let product = DoubleWord::product(self.high, factor);
        DoubleWord { low: self.low.mul_add(factor, product.low), ..product }
    }

    pub fn squared(self) -> Self {
        let square = DoubleWord::product(self.high, self.high);
        DoubleWord { low: (self.high + self.high).mul_add(self.low, square.low), ..square }
    }

    pub fn over(self, divisor: Self) -> Self {
        let high = self.high / divisor.high;
        let rest = (-high).mul_add(divisor.high, self.high) + self.low;
        DoubleWord { high, low: (-high).mul_add(divisor.low, rest) / divisor.high }
    }

    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        let rest = (-high).mul_add(high, self.high) + self.low;
        DoubleWord { high, low: rest / high.mul_add(2.0, high.format().least_normal()) }
    }

    pub fn rounded(self) -> Term<'a> {
        self.high + self.low
    }
}
