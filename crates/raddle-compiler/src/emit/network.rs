//! Bitonic sorting networks in registers.
//!
//! Every comparator puts the lesser item at the lower position, so padding at the end never moves.

use raddle_kernel::{Binary, Builder, Predicate, Values};

/// A vector of keys and, if those may be equal, a vector of the positions that tell them apart.
pub type Items = Values;

/// The lesser and the greater item in each lane.
pub fn ordered(builder: &mut Builder, first: &Items, second: &Items) -> [Items; 2] {
    if let ([x], [y]) = (&first[..], &second[..]) {
        return [Binary::Lesser, Binary::Greater].map(|op| [builder.binary(op, *x, *y)][..].into());
    }
    let [is_less, is_earlier] =
        [0, 1].map(|part| builder.compare(Predicate::Less, second[part], first[part]));
    let is_equal = builder.compare(Predicate::Equal, first[0], second[0]);
    let wins_tie = builder.binary(Binary::And, is_equal, is_earlier);
    let swaps = builder.binary(Binary::Or, is_less, wins_tie);
    [(second, first), (first, second)]
        .map(|(x, y)| x.iter().zip(y).map(|(&x, &y)| builder.select(swaps, x, y)).collect())
}

pub fn shuffled(
    builder: &mut Builder,
    [first, second]: [&Items; 2],
    pick: impl Fn(usize) -> usize,
) -> Items {
    first
        .iter()
        .zip(second)
        .map(|(&x, &y)| builder.shuffle(x, y, |lane| pick(lane.into()) as u8))
        .collect()
}

/// Consecutive items in pairs of vectors. Comparing within a pair takes one shuffle a vector, because the
/// items are left where the comparison puts them.
pub struct Block {
    pairs: Vec<[Items; 2]>,
    /// For each position in a pair, the lane that holds it. All pairs are alike.
    places: Vec<usize>,
}

impl Block {
    pub fn new(builder: &Builder, vectors: Vec<Items>) -> Block {
        let places = (0..2 * usize::from(builder.kind(vectors[0][0]).lanes)).collect();
        Block {
            pairs: vectors.chunks(2).map(|pair| [pair[0].clone(), pair[1].clone()]).collect(),
            places,
        }
    }

    /// Moves the items of each pair so that its lanes hold `positions`.
    fn arrange(&mut self, builder: &mut Builder, positions: &[usize]) {
        for pair in &mut self.pairs {
            *pair = [0, positions.len() / 2].map(|first| {
                shuffled(builder, pair.each_ref(), |lane| self.places[positions[first + lane]])
            });
        }
        positions.iter().enumerate().for_each(|(lane, &position)| self.places[position] = lane);
    }

    /// Orders each item with the one whose position differs in the bits of `mask`.
    fn exchange(&mut self, builder: &mut Builder, mask: usize) {
        let width = self.places.len();
        if mask < width {
            let lower = (0..width).filter(|&position| position < position ^ mask);
            self.arrange(
                builder,
                &lower.clone().chain(lower.map(|x| x ^ mask)).collect::<Vec<_>>(),
            );
            return self
                .pairs
                .iter_mut()
                .for_each(|pair| *pair = ordered(builder, &pair[0], &pair[1]));
        }
        let position_in =
            |lane| self.places.iter().position(|&x| x == lane).expect("each lane holds one");
        let facing: Vec<_> =
            (0..width).map(|lane| self.places[position_in(lane) ^ (mask % width)]).collect();
        let face = |builder: &mut Builder, pair: &[Items; 2]| match mask % width {
            0 => pair.clone(),
            _ => [0, width / 2]
                .map(|first| shuffled(builder, pair.each_ref(), |lane| facing[first + lane])),
        };
        for lower in (0..self.pairs.len()).filter(|&pair| pair < pair ^ (mask / width)) {
            let upper = lower ^ (mask / width);
            let others = face(builder, &self.pairs[upper]);
            let [[first_low, first_high], [second_low, second_high]] =
                [0, 1].map(|side| ordered(builder, &self.pairs[lower][side], &others[side]));
            (self.pairs[lower], self.pairs[upper]) =
                ([first_low, second_low], face(builder, &[first_high, second_high]));
        }
    }

    fn length(&self) -> usize {
        self.pairs.len() * self.places.len()
    }

    /// Sorts each bitonic run of `length` items.
    fn clean(&mut self, builder: &mut Builder, length: usize) {
        (0..length.ilog2()).rev().for_each(|level| self.exchange(builder, 1 << level));
    }

    /// The items in order. They must be bitonic, unless `from_scratch`.
    pub fn sorted(mut self, builder: &mut Builder, from_scratch: bool) -> Vec<Items> {
        if from_scratch {
            for run in (0..self.length().ilog2()).map(|level| 1 << level) {
                self.exchange(builder, 2 * run - 1);
                self.clean(builder, run);
            }
        } else {
            self.clean(builder, self.length());
        }
        self.arrange(builder, &(0..self.places.len()).collect::<Vec<_>>());
        self.pairs.into_iter().flatten().collect()
    }
}

/// The same items with their lanes in reverse.
pub fn reversed(builder: &mut Builder, items: &Items) -> Items {
    let last = usize::from(builder.kind(items[0]).lanes) - 1;
    shuffled(builder, [items; 2], |lane| last - lane)
}
