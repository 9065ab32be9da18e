//! Recognises the nests that are worth tiling: `out[i, j] ⊕= f(a[i, k], b[k, j])`.

use crate::nest::{Expression, Form, Nest, Operator, Term};
use raddle_base::Bounds;
use raddle_graph::Axes;
use raddle_kernel::Target;

/// The parts of a tileable nest.
#[derive(Clone, Copy)]
pub struct Tiling {
    /// The iterator that a tile's rows run along. `left` varies with it and `right` does not.
    pub row: usize,
    /// The iterator along which the output is contiguous. Only `right` varies with it.
    pub column: usize,
    pub left: Term,
    pub right: Term,
    /// The iterators that `left` and `right` vary with.
    pub varying: [Axes; 2],
}

impl Tiling {
    /// Fewer points than this do not repay the extra functions.
    pub const FEWEST_POINTS: i64 = 1024;

    /// The vectors in a row of a usual tile, whose six rows take three quarters of the registers.
    pub fn vectors(target: &Target) -> i64 {
        target.vector_registers as i64 / 8
    }

    pub fn find(nest: &Nest, bounds: &impl Bounds) -> Option<Tiling> {
        let ([reduction], [], Form::Plain) = (&nest.reductions[..], &nest.stores[..], nest.form)
        else {
            return None;
        };
        let [output] = &reduction.outputs[..] else { return None };
        let (dtype, extent) =
            (nest.body.dtype(output.value), |x: usize| nest.extents[x].greatest(bounds));
        let points =
            (0..nest.extents.len()).fold(1i64, |points, x| points.saturating_mul(extent(x)));
        if matches!(reduction.operator, Operator::Custom { .. })
            || dtype.bytes() < 4
            || nest.reduced.is_empty()
            || points < Tiling::FEWEST_POINTS
        {
            return None;
        }
        let innermost = output.target.index.iter().rfind(|index| !index.terms().is_empty())?;
        let column = innermost.terms().iter().find(|(_, step)| *step == 1)?.0;
        let dependencies = nest.body.dependencies();
        let with_row = |row: usize| {
            let (mut sides, mut pending) = ([None; 2], vec![output.value]);
            let mut is_seen = vec![false; dependencies.len()];
            while let Some(term) = pending.pop() {
                let varies = [row, column].map(|iterator| dependencies[term.0].contains(iterator));
                match (nest.body.expression(term), varies) {
                    _ if std::mem::replace(&mut is_seen[term.0], true) => {}
                    (Expression::Constant(_), _) => {}
                    _ if nest.body.dtype(term) != dtype => return None,
                    (Expression::Apply(_, operands), [true, true]) => pending.extend(operands),
                    (_, [true, false] | [false, true]) => {
                        sides[usize::from(varies[1])].replace(term).is_none().then_some(())?;
                    }
                    _ => return None,
                }
            }
            let (left, right) = (sides[0]?, sides[1]?);
            Some(Tiling {
                row,
                column,
                left,
                right,
                varying: [left, right].map(|x| dependencies[x.0]),
            })
        };
        let rows = nest.reduced.others(nest.extents.len()).filter(|&row| row != column);
        rows.filter_map(with_row).max_by_key(|tiling| extent(tiling.row).min(48))
    }
}
