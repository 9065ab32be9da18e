//! The transpose of a view of overlapping windows whose cotangent is a contraction, as in a convolution.
//!
//! Adding each window back would write every cell many times. A contraction with the windows of a padded
//! operand writes it once. But that multiplies the padding too, so weights that are not finite take the first way,
//! one tap at a time.

use crate::builder::Builder;
use raddle_base::{Affine, Combiner, Comparison, Size, UnaryOp};
use raddle_graph::{Contraction, Op, Type, Value};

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
            (node.op, node.kind.shape.clone())
        else {
            return None;
        };
        let (mut windows, mut result) = (Vec::new(), smallvec::SmallVec::new());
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
        let axes = windows.iter().map(|x| labels[side].iter().position(|&label| label == x.place));
        let axes: Vec<_> = axes.collect::<Option<_>>()?;

        let weights = self.apply(Op::StopGradient, &[operands[1 - side]]);
        let (sizes, infinity) =
            (self.unary(UnaryOp::Abs, weights), self.like(weights, f64::INFINITY));
        let is_finite = self.compare(Comparison::Less, sizes, infinity);
        let all = Op::Reduce {
            axes: (0..self.kind(weights).rank()).collect(),
            combiner: Combiner::Minimum,
        };
        let is_finite = self.apply(all, &[is_finite]);

        self.graph.open_region();
        let zeros = self.graph.fill(&Type::new(node.kind.dtype, shape), 0.0, self.source);
        let taps: Vec<_> = windows.iter().map(|x| (x.tap, x.taps)).collect();
        let product =
            Contraction { left: labels[0].clone(), right: labels[1].clone(), result: own };
        let added = self.add_each_tap(zeros, index.to_vec(), (&product, operands), &taps);
        let by_taps = self.graph.close_region(vec![added]);

        self.graph.open_region();
        let mut padded = self.kind(operands[side]);
        let mut inside = Affine::identity(padded.rank());
        let (mut viewed, mut extents) = (inside.clone(), padded.shape.clone());
        for (Window { tap, taps, spacing, .. }, axis) in windows.into_iter().zip(axes) {
            let reach = (taps - 1) * spacing;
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
        let arms = vec![by_taps, self.graph.close_region(vec![gathered])];
        Some(self.graph.add_branch(is_finite, arms, self.source)[0])
    }

    /// Adds a contraction to `total` at `index`, in a loop for each of `taps`: its label and its extent.
    fn add_each_tap(
        &mut self,
        total: Value,
        mut index: Vec<Affine>,
        (labels, mut operands): (&Contraction, [Value; 2]),
        taps: &[(u8, i64)],
    ) -> Value {
        let Some((&(tap, count), others)) = taps.split_first() else {
            let part = self.apply(Op::Contract(labels.clone()), &operands);
            return self.apply(Op::Update { index, add: true }, &[total, part]);
        };
        let (trips, source) = (Size::from(count), self.source);
        let results = self.graph.repeat((&trips, &[total]), source, |graph, trip, carries| {
            let at_trip = |labels: &[u8]| -> Vec<_> {
                let axis = |(axis, &label)| {
                    if label == tap { Affine::constant(&trip) } else { Affine::variable(axis) }
                };
                labels.iter().enumerate().map(axis).collect()
            };
            for (operand, own) in operands.iter_mut().zip([&labels.left, &labels.right]) {
                let mut shape = graph[*operand].kind.shape.clone();
                shape.iter_mut().zip(own).filter(|x| *x.1 == tap).for_each(|x| *x.0 = Size::ONE);
                *operand = graph.view(*operand, at_trip(own), &shape, source);
            }
            index.iter_mut().for_each(|x| *x = x.compose(&at_trip(&labels.result)));
            let added = Builder { graph, source }.add_each_tap(
                carries[0],
                index,
                (labels, operands),
                others,
            );
            vec![added]
        });
        results[0]
    }
}
