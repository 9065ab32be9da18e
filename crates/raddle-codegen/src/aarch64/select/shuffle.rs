//! Shuffles. Each is seen as picks of 32-bit words: 0 to 3 of one register, and 4 to 7 of another.

use super::Selector;
use super::lanes::duplicate;
use crate::aarch64::instruction::{Encoding, arranged, encoding};
use raddle_kernel::Value;
use regalloc2::VReg;
use smallvec::SmallVec;

/// The picks that one instruction makes, with the instruction and its immediate.
fn patterns() -> impl Iterator<Item = ([u8; 4], Encoding, u8)> {
    let fixed = [
        ([0, 4, 1, 5], arranged!(S4, zip1(d, n, m))),
        ([2, 6, 3, 7], arranged!(S4, zip2(d, n, m))),
        ([0, 2, 4, 6], arranged!(S4, uzp1(d, n, m))),
        ([1, 3, 5, 7], arranged!(S4, uzp2(d, n, m))),
        ([0, 4, 2, 6], arranged!(S4, trn1(d, n, m))),
        ([1, 5, 3, 7], arranged!(S4, trn2(d, n, m))),
        ([0, 1, 4, 5], arranged!(D2, zip1(d, n, m))),
        ([2, 3, 6, 7], arranged!(D2, zip2(d, n, m))),
        ([1, 0, 3, 2], arranged!(S4, rev64(d, n))),
    ];
    let slide = arranged!(B16, ext(d, n, m) bytes);
    let slides = (1..4).map(move |by| ([by, by + 1, by + 2, by + 3], slide, 4 * by));
    let duplicates = (0..4).map(|word| ([word; 4], duplicate(4), word));
    fixed.into_iter().map(|(picks, encoding)| (picks, encoding, 0)).chain(slides).chain(duplicates)
}

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, x: Value, y: Value, picks: &[u8]) -> VReg {
        let kind = self.kind(x);
        let (sources, size) =
            ([x, y].map(|value| self.register(value)), kind.lane.bytes() as u8 / 4);
        let words = |&pick: &u8| {
            let source = sources[usize::from(pick / kind.lanes)];
            (0..size).map(move |word| (source, pick % kind.lanes * size + word))
        };
        // Half a vector has only two.
        let wanted: SmallVec<(VReg, u8), 4> = picks.iter().flat_map(words).collect();
        let misplaced = |source: VReg| -> SmallVec<u8, 4> {
            (0..).zip(&wanted).filter(|&(at, &word)| word != (source, at)).map(|x| x.0).collect()
        };
        if let Some(&source) = sources.iter().find(|&&source| misplaced(source).is_empty()) {
            return source;
        }
        let [x, y] = sources;
        for (picks, encoding, immediate) in patterns() {
            let gives = |pair: &[VReg; 2]| {
                let made = picks.map(|pick| (pair[usize::from(pick / 4)], pick % 4));
                made.starts_with(&wanted)
            };
            if let Some(pair) = [[x, x], [y, y], [x, y], [y, x]].into_iter().find(gives) {
                return self.compute_with(encoding, &pair, immediate.into());
            }
        }
        for target in sources {
            let words = misplaced(target);
            if words.len() == size.into() {
                let (source, from) = wanted[usize::from(words[0])];
                let [to, from] = [words[0], from].map(|word| u64::from(word / size));
                return self.copy_lane(kind.lane.bytes(), (target, to), (source, from));
            }
        }
        self.look_up(&wanted)
    }

    /// A table of two registers would need neighbouring ones, so each is looked up in turn.
    fn look_up(&mut self, wanted: &[(VReg, u8)]) -> VReg {
        let mut indices = |table: VReg| {
            self.pooled_lanes(std::array::from_fn(|at| match wanted.get(at) {
                Some(&(source, word)) if source == table => {
                    u32::from_le_bytes([0, 1, 2, 3].map(|byte| 4 * word + byte))
                }
                _ => u32::MAX,
            }))
        };
        let first = [wanted[0].0, indices(wanted[0].0)];
        let second = wanted.iter().find(|word| word.0 != first[0]).map(|x| [x.0, indices(x.0)]);
        let result =
            self.compute(encoding!([d, n, m] => tbl V(d).B16, {V(n).B16 * 1}, V(m).B16), &first);
        let merge = encoding!([d, n, m] => tbx V(d).B16, {V(n).B16 * 1}, V(m).B16);
        second.map_or(result, |second| self.update(merge, result, &second, 0))
    }
}
