//! The choices and arguments of one program. Tracing it again with the same seed draws the same ones.

use crate::programs::input::{Fill, Input, Passing};
use crate::programs::program::Op;
use crate::programs::run::is_donated;
use fastrand::Rng;
use raddle::{Array, DType, zeros};
use std::fmt::{Debug, Write};
use std::ops::RangeInclusive;

pub struct Draw {
    rng: Rng,
    /// The borrowed and the donated arguments that are left, once it is known which are needed.
    arguments: Option<[std::vec::IntoIter<Array>; 2]>,
    parameters: Vec<Op>,
    choices: String,
    /// Whether to avoid what is optimised while tracing, which the reference would otherwise share.
    pub is_plain: bool,
}

impl Draw {
    pub fn new(seed: u64, arguments: Option<[Vec<Array>; 2]>, is_plain: bool) -> Draw {
        Draw {
            rng: Rng::with_seed(seed),
            arguments: arguments.map(|lists| lists.map(Vec::into_iter)),
            parameters: Vec::new(),
            choices: String::from("choices:"),
            is_plain,
        }
    }

    pub fn finish(self) -> (Vec<Op>, String) {
        (self.parameters, self.choices)
    }

    fn noted<T: Debug>(&mut self, choice: T) -> T {
        write!(self.choices, " {choice:?}").unwrap();
        choice
    }

    pub fn pick<T: Copy + Debug>(&mut self, choices: &[T]) -> T {
        let choice = choices[self.rng.usize(..choices.len())];
        self.noted(choice)
    }

    pub fn number(&mut self, range: RangeInclusive<usize>) -> usize {
        let choice = self.rng.usize(range);
        self.noted(choice)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        let choice = self.rng.usize(..count) == 0;
        self.noted(choice)
    }

    /// One of `extents`, or a little more or less.
    pub fn near(&mut self, extents: &[usize]) -> usize {
        let extent = self.pick(extents);
        if self.one_in(3) { extent } else { self.number(extent - extent.div_ceil(4)..=extent + 3) }
    }

    fn parameter(&mut self, op: Op, stand_in: Array) -> Array {
        let list = self.arguments.as_mut().map(|lists| &mut lists[usize::from(is_donated(&op))]);
        self.parameters.push(op);
        list.map_or(stand_in, |list| list.next().unwrap())
    }

    pub fn input(&mut self, dtype: DType, shape: &[usize], fill: Fill) -> Array {
        let passing = self.rng.choice([Passing::Donated, Passing::Borrowed, Passing::Guarded]);
        let (passing, seed) = (passing.unwrap(), self.rng.u16(..));
        let input = Input { dtype, shape: shape.to_vec(), fill, passing, seed };
        self.parameter(Op::Input(input), zeros(shape, dtype))
    }

    /// Whole numbers from -2 to 2.
    pub fn small(&mut self, dtype: DType, shape: &[usize]) -> Array {
        self.input(dtype, shape, Fill::Whole(2))
    }

    /// Values to compare: with ties, NaN, infinities, both zeros or extreme integers.
    pub fn keys(&mut self, dtype: DType, shape: &[usize]) -> Array {
        use Fill::*;
        let fill = self.pick(&[Any, Whole(1000), Whole(1), Special(1), Special(5), Special(300)]);
        self.input(dtype, shape, fill)
    }

    /// `x` or, now and then, its first few cells along `axis`, as many as an argument says.
    pub fn shortened(&mut self, x: Array, axis: usize, least: usize) -> Array {
        let Some(most) = x.shape()[axis].known().filter(|_| self.one_in(4)) else { return x };
        let some = self.number(least..=most as usize) as i64;
        let length = self.pick(&[least as i64, some, some, most]);
        let length = self.parameter(Op::Argument(length), Array::scalar(length).materialize());
        x.narrow(axis as isize, 0, length.to_size_in(least as i64..=most).unwrap())
    }

    /// `x` with its axes in some order, and perhaps one of them reversed.
    pub fn turned(&mut self, x: Array) -> Array {
        let last = x.ndim() - 1;
        let [first, second, third] = [(); 3].map(|()| self.number(0..=last) as isize);
        let x = if self.one_in(2) { x.swap_axes(first, second) } else { x };
        if self.one_in(4) { x.flip(third) } else { x }
    }
}
