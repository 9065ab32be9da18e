//! Scatters whose places or values take some arithmetic. That is done in vectors, a strip at a time, so that
//! scalar code has only the updates left.

use super::grid::Grid;
use super::kernel::Kernel;
use super::scope::Memory;
use super::stage::{self, Workspace};
use crate::nest::{Access, Expression, Nest, Store, Term, loaded_terms};
use raddle_base::Affine;
use raddle_kernel::Builder;

const POINTS: i64 = 256;
/// The scalar instructions that a strip must save for each term that goes through memory.
const LEAST_SAVED: u32 = 5;

/// The terms to compute beforehand, if that pays: the last that do not depend on what the nest writes.
pub fn prepared(kernel: &Kernel) -> Option<Vec<Term>> {
    let (nest, body) = (kernel.nest, &kernel.nest.body);
    (kernel.vector.is_none()
        && nest.extents.len() == 1
        && !nest.serial.is_empty()
        && kernel.greatest(0) >= POINTS / 4)
        .then_some(())?;
    let mut is_late = Vec::new();
    let mut used: Vec<_> =
        nest.stores.iter().flat_map(|x| loaded_terms(&x.target.index).chain([x.value])).collect();
    for (expression, _) in &body.0 {
        let is_own = matches!(expression, Expression::Load(load) if kernel.is_written(load));
        is_late.push(is_own || expression.operands().any(|x| is_late[x.0]));
        used.extend(expression.operands().filter(|_| is_late[is_late.len() - 1]));
    }
    used.retain(|&x| {
        !is_late[x.0]
            && kernel.dependencies[x.0].contains(0)
            && !matches!(body.expression(x), Expression::Load(_))
    });
    used.sort_unstable_by_key(|term| term.0);
    used.dedup();
    let needed = body.needed(used.iter().copied());
    let saved: u32 = (0..needed.len()).filter(|&x| needed[x]).map(|x| body.cost(Term(x))).sum();
    (saved > LEAST_SAVED * used.len() as u32).then_some(used)
}

pub fn emit(builder: &mut Builder, kernel: &Kernel, prepared: &[Term], workspace: &Workspace) {
    let (nest, scope) = (kernel.nest, kernel.scope);
    let strip = |&term: &Term| {
        let dtype = nest.body.dtype(term);
        let start = workspace.reserve(builder, POINTS as usize * dtype.bytes());
        let memory = Memory { buffer: usize::MAX - term.0, ..Memory::scratch(dtype) };
        scope.add_pointer(start, memory)
    };
    let strips: Vec<_> = prepared.iter().map(strip).collect();
    Grid::chunks(scope, &[(0, &nest.extents[0], 16)], POINTS / 16, POINTS / 16).for_each(
        builder,
        scope,
        |builder, _, pieces| {
            // The strips count from the piece's first point, and all else from the nest's.
            let (origin, no_workspace) = (&pieces[0].origin, builder.index(0));
            let (mut early, mut late) =
                (Nest { body: nest.body.clone(), ..Nest::default() }, nest.clone());
            for (&value, &array) in prepared.iter().zip(&strips) {
                let target =
                    Access { array, index: vec![Affine::constant(origin * -1).plus_term(0, 1)] };
                late.body.0[value.0].0 = Expression::Load(target.clone());
                early.stores.push(Store { target, value });
            }
            for mut part in [early, late] {
                part.extents = [pieces[0].extent.clone()][..].into();
                let part = part.translated(&mut &[Affine::constant(origin).plus_term(0, 1)][..]);
                stage::call(builder, scope, &part, no_workspace);
            }
        },
    );
}
