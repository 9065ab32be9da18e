//! The arrays that a program is given.

use crate::cells::Cells;
use fastrand::Rng;
use raddle::{DType, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// Whole numbers up to this magnitude.
    Whole(i64),
    /// Small numbers, and in about one cell of so many a NaN, an infinity, -0 or an extreme integer.
    Special(usize),
    /// Any bits for integers, and fractions for floats.
    Any,
    /// Positions along an axis of this extent, with repeats.
    Positions(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passing {
    Donated,
    Borrowed,
    /// Foreign memory between poison and inaccessible pages.
    Guarded,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub fill: Fill,
    pub passing: Passing,
    pub seed: u16,
}

/// Which data a run takes. All of them suit the same compiled code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// What the oracle approved.
    Exact,
    /// Floats with every bit of precision in use.
    Rough,
    /// The positions with this seed have some that are out of range, with up to so many values.
    Spoiled(u16, i128),
}

impl Input {
    pub fn cells(&self, data: Data) -> Cells {
        let (dtype, count) = (self.dtype, self.shape.iter().product());
        let mut rng = Rng::with_seed(self.seed.into());
        let (least, greatest) =
            if dtype.is_float() { (-1000, 1000) } else { dtype.integer_range() };
        let within = |rng: &mut Rng, first: i128, last: i128| {
            Scalar::from_integer(dtype, rng.i128(first.max(least)..=last.min(greatest)))
        };
        let cell = |position: usize| match self.fill {
            Fill::Positions(extent) => {
                let extent = extent as i128;
                let is_chosen = position + 1 == count || rng.u8(..) < 16;
                match data {
                    Data::Spoiled(seed, values) if seed == self.seed && is_chosen => {
                        let first =
                            if least < 0 && seed % 2 == 0 { -extent - values } else { extent };
                        within(&mut rng, first, first + values - 1)
                    }
                    _ => within(&mut rng, -extent, extent.max(1) - 1),
                }
            }
            _ if dtype.is_float() && data == Data::Rough => (rng.f64() * 2.5 - 0.5).into(),
            Fill::Whole(most) => within(&mut rng, (-most).into(), most.into()),
            Fill::Special(rarity) if rng.usize(..rarity) > 0 => within(&mut rng, -2, 2),
            Fill::Special(_) if dtype.is_float() => {
                rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]).unwrap().into()
            }
            Fill::Special(_) => Scalar::from_integer(dtype, rng.choice([least, greatest]).unwrap()),
            Fill::Any if dtype.is_float() => (f64::from(rng.i8(-20..20)) / 4.0).into(),
            Fill::Any => within(&mut rng, least, greatest),
        };
        Cells::new(dtype, &self.shape, (0..count).map(cell))
    }
}
