//! Hands large plain contractions to the device's library. An operand that is computed, or that lies as no
//! batch of matrices can, is first written out.

use super::{Contraction, part_of};
use crate::nest::{Access, ArrayId, Expression, Nest, Operator, Store, Term, loaded_terms};
use crate::schedule::{Arrays, Control, Group, Purpose, Schedule, Work, constructs};
use raddle_base::{Affine, DType, ScalarOp, Shape, Size};
use raddle_kernel::gpu::{Geometry, Matrices, Product};

pub fn use_library(schedule: &mut Schedule, geometry: &Geometry, allows_tf32: bool) {
    let (works, arrays) = (schedule.take_works(), &mut schedule.arrays);
    // A map with many trips is better off inside one kernel.
    let mut is_mapped = vec![false; works.len()];
    for map in constructs(works.iter()) {
        if let Some(Control::Repeat(repeat)) = &works[map.first].control
            && repeat.is_map
            && repeat.trips.greatest(arrays) >= geometry.blocks / 8
        {
            is_mapped[map.first..map.last].fill(true);
        }
    }
    let uses = arrays.uses(works.iter());
    let mut works = works.into_iter().zip(is_mapped).peekable();
    while let Some((work, is_mapped)) = works.next() {
        let plain = Plain::find(&work.nest, arrays, geometry)
            .filter(|_| geometry.has_library && !is_mapped);
        let steps = match plain {
            None => vec![work],
            Some(plain) => {
                let sum = work.nest.reductions[0].outputs[0].target.array;
                let narrow = works.peek().filter(|_| uses[arrays.storage(sum).0] == 2);
                let narrow = narrow.and_then(|next| rounded(&next.0, (sum, plain.dtype), arrays));
                works.next_if(|_| narrow.is_some());
                plain.steps(&work, narrow, arrays, allows_tf32)
            }
        };
        schedule.groups.extend(steps.into_iter().map(Group::of));
    }
}

/// The array that `work` fills with all of `sum` rounded to `dtype`, in the shape of `sum`, if it does no more.
fn rounded(work: &Work, (sum, dtype): (ArrayId, DType), arrays: &mut Arrays) -> Option<ArrayId> {
    let ([(Expression::Load(load), _), (Expression::Apply(ScalarOp::Cast(to), _), _)], [store], []) =
        (&work.nest.body.0[..], &work.nest.stores[..], &work.nest.reductions[..])
    else {
        return None;
    };
    let (shape, target) = (arrays[sum].shape.clone(), store.target.array);
    let is_whole = [&work.nest.extents, &arrays[target].shape]
        .iter()
        .all(|x| Size::product(*x) == Size::product(&shape));
    (*to == dtype
        && dtype.bytes() == 2
        && work.guards.is_empty()
        && is_whole
        && arrays.storage(load.array) == arrays.storage(sum)
        && arrays.storages[arrays.storage(target).0].owner == target
        && arrays.storage(target).0 >= arrays.inputs
        && arrays.address(load) == arrays.address(&store.target))
    .then(|| arrays.alias(arrays.storage(target), dtype, &shape))
}

/// A product of matrices with known extents. A library's matrices are column-major, so its first factor is
/// the right one here.
struct Plain {
    /// The batch, the rows, the columns and the depth as the library has them, each outermost first.
    groups: [Vec<usize>; 4],
    extents: Vec<i64>,
    /// The factors, as narrow as both can be.
    factors: [Term; 2],
    dtype: DType,
}

/// The groups that the rows and the columns of each of a product's matrices run along.
const SIDES: [[usize; 2]; 3] = [[1, 3], [3, 2], [1, 2]];

impl Plain {
    fn find(nest: &Nest, arrays: &Arrays, geometry: &Geometry) -> Option<Plain> {
        let Contraction { tiling, batch, rows, columns, depth } =
            Contraction::find(nest, arrays, geometry)?;
        let (body, reduction) = (&nest.body, &nest.reductions[0]);
        let (output, mut factors) = (&reduction.outputs[0], [tiling.right, tiling.left]);
        let Expression::Apply(_, operands) = body.expression(output.value) else { return None };
        let is_product = factors.iter().all(|factor| operands.contains(factor));
        // Written out, a convolution's windows would be many times its image.
        let has_windows = nest.loads().any(|load| load.index.iter().any(|x| x.terms().len() > 1));
        let extents: Vec<_> = nest.extents.iter().map(Size::known).collect::<Option<_>>()?;
        let mut groups = [batch, columns, rows, depth];
        let count = |group: &Vec<usize>| group.iter().map(|&x| extents[x]).product::<i64>();
        (reduction.operator == Operator::SumOfProducts
            && is_product
            && !has_windows
            && groups[1..].iter().all(|group| count(group) >= geometry.block / 16)
            // Some of the library's kernels give the batch an axis of the grid that holds no more.
            && count(&groups[0]) <= u16::MAX.into()
            && groups.iter().all(|group| count(group) <= i32::MAX.into())
            && groups.iter().map(count).fold(1, i64::saturating_mul) >= geometry.block.pow(3) / 4)
            .then_some(())?;

        let narrow = factors.map(|factor| match body.expression(factor) {
            Expression::Apply(ScalarOp::Cast(DType::F32), from) => from[0],
            _ => factor,
        });
        if let [DType::F16, DType::F16] | [DType::BF16, DType::BF16] = narrow.map(|x| body.dtype(x))
        {
            factors = narrow;
        }
        let loaded = factors.iter().find_map(|&x| {
            if let Expression::Load(x) = body.expression(x) { Some(x) } else { None }
        });
        for (position, group) in groups.iter_mut().enumerate() {
            let address =
                arrays.address(loaded.filter(|_| position == 3).unwrap_or(&output.target));
            group.sort_by_key(|&x| std::cmp::Reverse(address.coefficient(x).known()));
        }
        Some(Plain { groups, extents, factors, dtype: body.dtype(factors[0]) })
    }

    fn count(&self, group: usize) -> i64 {
        self.groups[group].iter().map(|&x| self.extents[x]).product()
    }

    /// How the matrices at `position` of the product lie, if `access` is a way that the library knows.
    fn matrices(&self, position: usize, access: &Access, arrays: &Arrays) -> Option<Matrices> {
        let (address, array) = (arrays.address(access), &arrays[access.array]);
        let stride = |group: usize| {
            let step = |x: usize| address.coefficient(x).known();
            let is_even =
                |pair: &[usize]| step(pair[0]) == step(pair[1]).map(|x| x * self.extents[pair[1]]);
            self.groups[group].windows(2).all(is_even).then_some(())?;
            self.groups[group].last().map_or(Some(0), |&x| step(x)).filter(|&x| x >= 0)
        };
        // The library runs even after a check has failed, so it must not rest on one.
        let (first, last) =
            address.range(&self.extents.iter().map(|&x| x.into()).collect::<Shape>(), arrays)?;
        (first >= 0
            && last < Size::product(&array.shape).known()?
            && loaded_terms(&access.index).next().is_none())
        .then_some(())?;
        let [down, across] = SIDES[position];
        let (is_transposed, leading, length) = match [stride(down)?, stride(across)?] {
            [1, leading] => (false, leading, self.count(down)),
            [leading, 1] if position < 2 => (true, leading, self.count(across)),
            _ => return None,
        };
        let (dtype, offset, stride) = (array.dtype, address.offset.known()?, stride(0)?);
        (leading >= length && leading <= i32::MAX.into()).then_some(Matrices {
            dtype,
            offset,
            leading,
            stride,
            is_transposed,
        })
    }

    /// A new array for the matrices at `position`, a nest over it, and that nest's point in the contraction.
    fn staged(
        &self,
        position: usize,
        dtype: DType,
        arrays: &mut Arrays,
    ) -> ([Access; 2], Nest, Vec<Affine>) {
        // The depth is last in both factors, as tensor cores prefer.
        let groups = [0, [1, 2, 2][position], [3, 3, 1][position]];
        let iterators: Vec<_> =
            groups.iter().flat_map(|&group| self.groups[group].clone()).collect();
        let (shape, mut nest): (Shape, _) =
            (iterators.iter().map(|&x| self.extents[x].into()).collect(), Nest::default());
        let (array, index) = (arrays.allocate(dtype, &shape), nest.add_iterators(&shape));
        let mut point = vec![Affine::default(); self.extents.len()];
        iterators.iter().zip(&index).for_each(|(&x, own)| point[x] = own.clone());
        let within = Access { array, index: iterators.into_iter().map(Affine::variable).collect() };
        ([within, Access { array, index }], nest, point)
    }

    /// The steps that stand for `work`, whose sums go to `narrow` instead if that is given.
    fn steps(
        &self,
        work: &Work,
        narrow: Option<ArrayId>,
        arrays: &mut Arrays,
        allows_tf32: bool,
    ) -> Vec<Work> {
        let (mut whole, mut steps) = (work.nest.clone(), Vec::new());
        let packs = |nest: Nest, arrays: &Arrays| Work {
            purpose: Some(Purpose::Packs),
            ..part_of(work, nest.pruned(), arrays)
        };
        let [first, second] = [0, 1].map(|position| {
            let factor = self.factors[position];
            if let Expression::Load(load) = work.nest.body.expression(factor)
                && self.matrices(position, load, arrays).is_some()
            {
                return load.clone();
            }
            let ([within, target], mut nest, point) = self.staged(position, self.dtype, arrays);
            let stores = vec![Store { target: within.clone(), value: factor }];
            nest.append(
                &Nest { body: work.nest.body.clone(), stores, ..Nest::default() },
                &mut &point[..],
            );
            nest.stores[0].target = target;
            steps.push(packs(nest, arrays));
            whole.body.0[factor.0].0 = Expression::Load(within.clone());
            within
        });
        let output = &mut whole.reductions[0].outputs[0].target;
        output.array = narrow.unwrap_or(output.array);
        let unpacks = self.matrices(2, output, arrays).is_none().then(|| {
            let dtype = arrays[output.array].dtype;
            let ([within, source], mut nest, point) = self.staged(2, dtype, arrays);
            let Access { array, index } = std::mem::replace(output, within);
            let target = Access { array, index: index.iter().map(|x| x.compose(&point)).collect() };
            let value = nest.body.add(Expression::Load(source), dtype);
            nest.stores.push(Store { target, value });
            packs(nest, arrays)
        });
        let accesses = [first, second, output.clone()];
        let matrices =
            [0, 1, 2].map(|x| self.matrices(x, &accesses[x], arrays).expect("a dense array suits"));
        let [batch, rows, columns, depth] = [0, 1, 2, 3].map(|group| self.count(group));
        let product = Product { batch, rows, columns, depth, matrices, allows_tf32 };
        let product = Some(Box::new((product, accesses.map(|access| access.array))));
        steps.push(Work { product, ..part_of(work, whole.pruned(), arrays) });
        steps.into_iter().chain(unpacks).collect()
    }
}
