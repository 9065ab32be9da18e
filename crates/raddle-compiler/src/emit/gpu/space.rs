//! Iterators flattened into one number, which threads can share out.

use crate::emit::kernel::{Kernel, Point};
use crate::schedule::gpu::expected_points;
use raddle_kernel::{Binary, Builder, Conversion, Lane, Value};

/// A run-time count, with what is known of it.
#[derive(Clone, Copy)]
pub struct Count {
    pub value: Value,
    pub most: i64,
}

impl Count {
    pub fn known(builder: &mut Builder, count: i64) -> Count {
        Count { value: builder.index(count), most: count }
    }

    pub fn of(builder: &mut Builder, kernel: &Kernel, iterator: usize) -> Count {
        Count {
            value: kernel.scope.value(builder, &kernel.nest.extents[iterator]),
            most: kernel.greatest(iterator),
        }
    }

    pub fn times(self, builder: &mut Builder, other: Count) -> Count {
        Count {
            value: builder.multiply(self.value, other.value),
            most: self.most.saturating_mul(other.most),
        }
    }

    /// How many pieces of `unit` cover it.
    pub fn in_units(self, builder: &mut Builder, unit: i64) -> Count {
        let padded = builder.binary_with(Binary::Add, self.value, unit - 1);
        let value = builder.binary_with(Binary::DivideUnsigned, padded, unit);
        Count { value, most: (self.most as u64).div_ceil(unit as u64) as i64 }
    }

    /// Whether it is surely a multiple of `unit`.
    pub fn is_multiple(self, builder: &Builder, unit: i64) -> bool {
        unit == 1 || builder.known(self.value).is_some_and(|count| count % unit == 0)
    }

    /// `number`, or the last number below this count if that is less.
    pub fn clamp(self, builder: &mut Builder, number: Value) -> Value {
        let last = builder.binary_with(Binary::Subtract, self.value, 1);
        builder.binary(Binary::Lesser, number, last)
    }

    /// The quotient and the remainder of a `number` below this count, in 32 bits if they fit: a GPU has no
    /// instruction for either.
    pub fn divide(self, builder: &mut Builder, number: Value, by: Value) -> [Value; 2] {
        let is_shift = builder.known(by).is_some_and(|by| by.count_ones() == 1);
        let lane = if self.most <= i32::MAX.into() && !is_shift { Lane::I32 } else { Lane::I64 };
        let [number, by] = [number, by].map(|x| builder.convert(Conversion::Resize, x, lane));
        let quotient = builder.binary(Binary::DivideUnsigned, number, by);
        let whole = builder.multiply(quotient, by);
        let conversion =
            if lane == Lane::I32 { Conversion::ZeroExtend } else { Conversion::Resize };
        [quotient, builder.subtract(number, whole)]
            .map(|x| builder.convert(conversion, x, Lane::I64))
    }
}

/// The quotient and the remainder of `number` by a power of two.
pub fn split(builder: &mut Builder, number: Value, unit: i64) -> [Value; 2] {
    [
        builder.binary_with(Binary::DivideUnsigned, number, unit),
        builder.binary_with(Binary::And, number, unit - 1),
    ]
}

/// Those of `iterators` that have a loop, with the one whose neighbours are nearest in memory last.
pub fn ordered(kernel: &Kernel, iterators: impl IntoIterator<Item = usize>) -> Vec<usize> {
    kernel.loop_order(iterators.into_iter().filter(|&x| kernel.nest.extents[x] != 1))
}

pub struct Space {
    /// Each iterator with its steps, outermost first.
    sides: Vec<(usize, Value)>,
    /// How many points of the last iterator make one step.
    width: i64,
    pub count: Count,
    /// What the count is taken to be.
    pub expected: i64,
}

impl Space {
    pub fn new(
        builder: &mut Builder,
        kernel: &Kernel,
        iterators: impl IntoIterator<Item = usize>,
    ) -> Space {
        Space::in_steps(builder, kernel, &iterators.into_iter().collect::<Vec<_>>(), 1)
    }

    pub fn in_steps(
        builder: &mut Builder,
        kernel: &Kernel,
        iterators: &[usize],
        width: i64,
    ) -> Space {
        let (mut sides, mut count) = (Vec::new(), Count::known(builder, 1));
        for &iterator in iterators {
            let unit = if Some(&iterator) == iterators.last() { width } else { 1 };
            let steps = Count::of(builder, kernel, iterator).in_units(builder, unit);
            count = count.times(builder, steps);
            sides.push((iterator, steps.value));
        }
        let expected = expected_points(kernel.nest, iterators.iter().copied(), kernel.scope);
        Space { sides, width, count, expected: (expected / width).max(1) }
    }

    /// `base`, moved to the step with this number, which is below the count.
    pub fn point(&self, builder: &mut Builder, base: &Point, mut number: Value) -> Point {
        let (mut point, mut width) = (base.clone(), self.width);
        for (position, &(iterator, steps)) in self.sides.iter().enumerate().rev() {
            let mut own = number;
            if position > 0 {
                [number, own] = self.count.divide(builder, number, steps);
            }
            point = point.at(iterator, builder.binary_with(Binary::Multiply, own, width));
            width = 1;
        }
        point
    }
}
