//! Keys, and the random words that they give.

use crate::engine::record::{Problem, build, try_build};
use crate::ops::Checked;
use crate::ops::promote::cast;
use crate::ops::shapes::{constant_like, fill, greatest, positions, user_shape};
use crate::ops::views::limit_parts;
use crate::{Array, IntoShape, Tree, stack};
use raddle_base::{DType, Result, Size};

// Note on counters. A counter's low 48 bits number the cells. Its high word also says what the
// numbers are for, so that drawing from a key, splitting it and folding into it do not collide.
pub(super) const FIRST_DRAW: u32 = 0;
pub(super) const SECOND_DRAW: u32 = 1 << 24;
const SPLIT: u32 = 2 << 24;
const FOLD: u32 = 1 << 30;

/// The source of a draw: a tree that holds one `u32[2]` array, so that it passes through `jit` and
/// into checkpoints.
#[derive(Clone, Debug, Tree)]
pub struct Key {
    /// The two words.
    pub words: Array,
}

impl Key {
    /// The key for a seed.
    #[track_caller]
    pub fn new(seed: u64) -> Key {
        Key { words: Array::from_slice(&[(seed >> 32) as u32, seed as u32], [2]) }
    }

    /// `N` independent keys.
    #[track_caller]
    pub fn split<const N: usize>(&self) -> [Key; N] {
        match try_build("split", [], || Ok(self.split_n(N)?)) {
            Ok(keys) => std::array::from_fn(|position| keys[position].clone()),
            Err(error) => std::array::from_fn(|_| Key { words: Array::failed(error.clone()) }),
        }
    }

    /// `count` independent keys.
    #[track_caller]
    pub fn split_n(&self, count: usize) -> Result<Vec<Key>> {
        try_build("split_n", [&self.words], || {
            limit_parts(count)?;
            let rows = self.split_rows(count).checked()?.unstack(0)?;
            Ok(rows.into_iter().map(|words| Key { words }).collect())
        })
    }

    /// The words of the keys that [`Key::split_n`] gives, as the rows of one array, for [`vmap`](crate::vmap).
    #[track_caller]
    pub fn split_rows(&self, count: impl Into<Size>) -> Array {
        let shape = count.into().into_shape();
        build("split", [&self.words], || Ok(stack(&self.draw(&user_shape(shape)?, SPLIT)?, 1)))
    }

    /// An independent key for each value of an integer scalar, such as the number of a step.
    #[track_caller]
    pub fn fold_in(&self, number: impl Into<Array>) -> Key {
        let number = number.into();
        let words = build("fold_in", [&self.words, &number], || {
            if number.ndim() != 0 || !number.dtype().is_integer() {
                return Err(Problem::dtype(format!("takes one integer, not {:?}", number.0.kind)));
            }
            let [high, low] = halves(&number.astype(DType::U64));
            Ok(stack(&self.encrypt([high ^ FOLD, low])?, 0))
        });
        Key { words }
    }

    fn encrypt(&self, counter: [Array; 2]) -> Checked<[Array; 2]> {
        if self.words.dtype() != DType::U32 || self.words.shape() != [Size::from(2)] {
            return Err(Problem::dtype(format!("a key is u32[2], not {:?}", self.words.0.kind)));
        }
        const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
        const PARITY: u32 = 0x1BD1_1BDA;
        let (first, second) = (self.words.get(0), self.words.get(1));
        let third = &first ^ &second ^ constant_like(&first, PARITY);
        let schedule = [first, second, third];
        let [mut x, mut y] = [&counter[0] + &schedule[0], &counter[1] + &schedule[1]];
        for group in 1..=5 {
            for count in ROTATIONS[(group - 1) % 2] {
                x += &y;
                y = (&y << constant_like(&y, count) | &y >> constant_like(&y, 32 - count)) ^ &x;
            }
            x += &schedule[group % 3];
            y += &schedule[(group + 1) % 3] + constant_like(&schedule[0], group as u32);
        }
        Ok([x.checked()?, y.checked()?])
    }

    /// Two random words for each cell of `shape`; see the Note on counters.
    pub(super) fn draw(&self, shape: &[Size], purpose: u32) -> Checked<[Array; 2]> {
        let cells = positions(&(0..shape.len()).collect::<Vec<_>>(), shape)?;
        let purpose = fill(purpose.into(), shape)?;
        if greatest(&Size::product(shape)) <= 1 << 32 {
            // With no 64-bit step, the whole draw runs in 32-bit lanes.
            return self.encrypt([purpose, cast(&cells, DType::U32)?]);
        }
        let [high, low] = halves(&cells);
        self.encrypt([high | purpose, low])
    }

    /// A random `u64` for each cell.
    pub(super) fn draw_wide(&self, shape: &[Size], purpose: u32) -> Checked {
        let [high, low] = self.draw(shape, purpose)?.map(|word| word.astype(DType::U64));
        Ok(&high << constant_like(&high, 32) | low)
    }

    /// Random bits for each cell, as wide as `dtype`'s accumulator.
    pub(super) fn draw_for(&self, shape: &[Size], dtype: DType) -> Checked {
        match dtype {
            DType::F64 => self.draw_wide(shape, FIRST_DRAW),
            _ => self.draw(shape, FIRST_DRAW).map(|[first, second]| first ^ second),
        }
    }
}

/// The high and the low word of 64-bit integers.
pub(super) fn halves(wide: &Array) -> [Array; 2] {
    [(wide >> constant_like(wide, 32)).astype(DType::U32), wide.astype(DType::U32)]
}

/// The generator itself: Threefry-2x32 of each pair of `u32` counter words, which broadcast.
#[track_caller]
pub fn threefry(key: &Key, first: &Array, second: &Array) -> Result<[Array; 2]> {
    try_build("threefry", [&key.words, first, second], || match (first.dtype(), second.dtype()) {
        (DType::U32, DType::U32) => key.encrypt([first.clone(), second.clone()]),
        (first, second) => {
            Err(Problem::dtype(format!("counters are u32, not {first} and {second}")))
        }
    })
}
