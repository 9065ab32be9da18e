//! The transpose of a view of overlapping windows whose cotangent is a contraction, as in a convolution.
//!
//! Adding each window back would write every cell many times. A contraction with the windows of a padded
//! operand writes it once. But that multiplies the padding too, so weights that are not finite take the first way.

use crate::builder::Builder;
use raddle_base::{Affine, BinaryOp, Size};
use raddle_graph::{Contraction, Node, Op, Value};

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
        let gathered = self.apply(Op::Contract(Contraction { left, right, result }), &operands);
        Some(self.unless_weights_overflow(gathered, index, cotangent, 1 - side))
    }

    /// `gathered`, or the windows added back if operand `side` of `cotangent` is not all finite.
    fn unless_weights_overflow(
        &mut self,
        gathered: Value,
        index: &[Affine],
        cotangent: Value,
        side: usize,
    ) -> Value {
        let Node { op, mut operands, .. } = self.graph[cotangent].clone();
        let weights = self.apply(Op::StopGradient, &[operands[side]]);
        let vanished = self.with(BinaryOp::Multiply, weights, 0.0);
        let total = self.sum_over(vanished, (0..self.kind(weights).rank()).collect());
        let is_finite = self.equal(total, total);
        self.graph.open_region();
        // This keeps the contraction in the arm, apart from the equal one outside.
        operands[side] = self.apply(Op::Materialize, &[operands[side]]);
        let (zeros, windows) = (self.like(gathered, 0.0), self.apply(op, &operands));
        let added = self.apply(Op::Update { index: index.to_vec(), add: true }, &[zeros, windows]);
        let slow = self.graph.close_region(vec![added]);
        self.graph.open_region();
        let arms = vec![slow, self.graph.close_region(vec![gathered])];
        self.graph.add_branch(is_finite, arms, self.source)[0]
    }
}
