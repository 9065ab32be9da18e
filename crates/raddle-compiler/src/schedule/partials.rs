//! Reductions across bands: each band writes a partial result, and a later nest combines them. The
//! bands follow from the shapes alone, so the rounding does not depend on the threads.

use super::{Arrays, Group, Work};
use crate::nest::{Access, Expression, Nest, Reduction, Store};
use raddle_base::{Affine, Shape, Size};

/// Redirects the reductions that `group`'s bands cut, and gives the nests that finish them.
pub fn split_reductions(group: &mut Group, arrays: &mut Arrays) -> Vec<Work> {
    let mut combines = Vec::new();
    for (position, work) in group.works.iter_mut().enumerate() {
        let is_cut =
            |&axis: &usize| work.nest.reduced.contains(group.axes[axis].iterators[position]);
        let cut: Vec<usize> = (0..group.axes.len()).filter(is_cut).collect();
        if cut.is_empty() {
            continue;
        }
        let counts: Shape =
            cut.iter().map(|&axis| Size::from(group.axes[axis].bands(arrays))).collect();
        let mut combine =
            Nest { extents: counts.clone(), reduced: (0..cut.len()).collect(), ..Nest::default() };
        let mut iterators = vec![Affine::default(); work.nest.extents.len()];
        for iterator in work.nest.reduced.others(iterators.len()) {
            iterators[iterator] = Affine::variable(combine.extents.len());
            combine.extents.push(work.nest.extents[iterator].clone());
        }
        for reduction in &mut work.nest.reductions {
            let redirect = |output: &mut Store| {
                let whole = arrays[output.target.array].clone();
                // An output that is one cell of each row would leave gaps, which strided loads read.
                let (own, shape): (Vec<_>, Shape) = (output.target.index.iter().cloned())
                    .zip(whole.shape)
                    .filter(|(index, extent)| !index.terms().is_empty() || *extent == 1)
                    .unzip();
                let partial = arrays.allocate(whole.dtype, &[&counts[..], &shape].concat());
                group.partials.push((partial, cut.clone()));
                let [inside, index] = [&own, &output.target.index]
                    .map(|index| index.iter().map(|x| x.compose(&iterators)).collect::<Vec<_>>());
                let each = Access {
                    array: partial,
                    index: [Affine::identity(cut.len()), inside].concat(),
                };
                let value = combine.body.add(Expression::Load(each), whole.dtype);
                let array = std::mem::replace(&mut output.target.array, partial);
                output.target.index = [vec![Affine::default(); cut.len()], own].concat();
                Store { target: Access { array, index }, value }
            };
            let outputs = reduction.outputs.iter_mut().map(redirect).collect();
            combine
                .reductions
                .push(Reduction { outputs, operator: reduction.operator.for_any_order() });
        }
        let origins = work
            .origins
            .last()
            .map(|(source, _)| (*source, "combine".into()))
            .into_iter()
            .collect();
        combines.push(Work {
            nest: combine,
            guards: work.guards.clone(),
            origins,
            ..Work::default()
        });
    }
    combines
}
