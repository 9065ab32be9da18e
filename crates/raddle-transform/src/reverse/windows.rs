//! The transpose of a view of overlapping windows whose cotangent is a contraction, as in a convolution.
//!
//! Adding each window back would write every cell many times. A contraction with the windows of a padded
//! operand writes it once.

use crate::builder::Builder;
use raddle_base::{Affine, Size};
use raddle_graph::{Contraction, Op, Value};

/// The labels of a window's place and of its taps, with the number of taps and the cells between two.
struct Window {
    place: u8,
    tap: u8,
    taps: i64,
    spacing: i64,
}

impl Builder<'_> {
    /// What adding `cotangent` at `index` to zeros of `shape` gives, if the windows start at every cell.
    pub(super) fn gathered_windows(
        &mut self,
        index: &[Affine],
        cotangent: Value,
        shape: &[Size],
    ) -> Option<Value> {
        let node = self.graph[cotangent].clone();
        let (Op::Contract(Contraction { left, right, result: own }), space) =
            (node.op, node.kind.shape)
        else {
            return None;
        };
        let (mut windows, mut result) =
            (Vec::new(), own[..0].iter().copied().collect::<smallvec::SmallVec<_>>());
        for (expression, extent) in index.iter().zip(shape) {
            let mut terms = expression.terms().to_vec();
            terms.sort_by_key(|term| (term.1 != 1, -space[term.0].greatest(self.graph)));
            let (place, mut reach) = (terms.first().filter(|term| term.1 == 1)?.0, 0);
            if let [_, (tap, spacing)] = &terms[..] {
                let (taps, spacing) = (space[*tap].known()?, spacing.known().filter(|&x| x > 0)?);
                reach = (taps - 1) * spacing;
                // The padding is computed too.
                (taps > 0 && 2 * reach <= space[place].known()?).then_some(())?;
                windows.push(Window { place: own[place], tap: own[*tap], taps, spacing });
            }
            (terms.len() <= 2 && expression.offset == 0 && *extent == &space[place] + reach)
                .then_some(())?;
            result.push(own[place]);
        }
        let side = usize::from(!left.contains(&windows.first()?.place));
        let (mut labels, mut operands) = ([left, right], [node.operands[0], node.operands[1]]);
        let is_apart =
            |x: &Window| !labels[1 - side].contains(&x.place) && !labels[side].contains(&x.tap);
        let is_each_once = own.iter().all(|label| {
            result.iter().chain(windows.iter().map(|x| &x.tap)).filter(|&x| x == label).count() == 1
        });
        (windows.iter().all(is_apart) && is_each_once).then_some(())?;
        let mut padded = self.kind(operands[side]);
        let mut inside = Affine::identity(padded.rank());
        let (mut viewed, mut extents) = (inside.clone(), padded.shape.clone());
        for Window { place, tap, taps, spacing } in windows {
            let (axis, reach) =
                (labels[side].iter().position(|&x| x == place)?, (taps - 1) * spacing);
            extents[axis] = &extents[axis] + reach;
            (padded.shape[axis], inside[axis].offset) = (&extents[axis] + reach, reach.into());
            viewed[axis] = inside[axis].clone().plus_term(extents.len(), -spacing);
            extents.push(taps.into());
            labels[side].push(tap);
        }
        let zeros = self.graph.fill(&padded, 0.0, self.source);
        let padded = self.apply(Op::Update { index: inside, add: false }, &[zeros, operands[side]]);
        operands[side] = self.view(padded, viewed, &extents);
        let [left, right] = labels;
        Some(self.apply(Op::Contract(Contraction { left, right, result }), &operands))
    }
}
