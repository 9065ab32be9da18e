//! Chooses the iterator that fills the vector lanes, and the order in which the others loop.

use super::kernel::Kernel;
use super::scope::Scope;
use crate::nest::{Access, Form, Nest, Operator, Store, Term, iterators_of, loaded_terms};
use raddle_base::Combiner;
use raddle_kernel::Memory;
use raddle_kernel::arithmetic::stored;

impl<'a> Kernel<'a> {
    /// The kernel with the cheapest choice of vector iterator, or of none.
    pub fn vectorised(scope: &'a Scope<'a>, nest: &'a Nest) -> Kernel<'a> {
        let choices = (0..nest.extents.len()).rev().map(Some).chain([None]);
        let kernels =
            choices.map(|vector| Kernel::new(scope, nest, vector)).filter(Kernel::is_legal);
        // Half of a 16-lane vector suits short rows and small squares better.
        let kernels = kernels.flat_map(|kernel| {
            let half = (kernel.lanes == 16).then(|| Kernel { lanes: 8, ..kernel.clone() });
            half.into_iter().chain([kernel])
        });
        let priced = kernels.map(|kernel| (kernel.cost(), kernel));
        priced.min_by(|first, second| first.0.total_cmp(&second.0)).expect("scalar code is legal").1
    }

    /// Whether the lanes of a vector never write the same cell or need each other's results.
    fn is_legal(&self) -> bool {
        let Some(vector) = self.vector.filter(|&vector| self.nest.serial.contains(vector)) else {
            return true;
        };
        if let (Form::Scan, [reduction]) = (self.nest.form, &self.nest.reductions[..]) {
            // In another order a product could overflow and then meet a zero, and 16 bits would round more.
            let dtype = self.nest.body.dtype(reduction.outputs[0].value);
            return reduction.operator != Operator::Builtin(Combiner::Multiply)
                && dtype.bytes() >= 4;
        }
        let is_spread = |target: &Access| {
            !self.is_gathered(target)
                && target.index[0].coefficient(vector).known().is_some_and(|x| x != 0)
        };
        self.nest.form == Form::Plain
            && self.nest.stores.iter().all(|store| is_spread(&store.target))
    }

    /// Roughly the instructions that the whole stage runs.
    fn cost(&self) -> f64 {
        let (nest, lanes, transposed) = (self.nest, f64::from(self.lanes), self.transposed());
        let looks_up = nest.extents.len() > 1
            && nest.loads().any(|load| loaded_terms(&load.index).next().is_some());
        let access = |access: &Access, writes: bool| {
            let is_narrow = stored(self.scope.dtype(access.array)).1 != Memory::Lane;
            match self.stride(access) {
                Some(0 | 1) => 1.0 + f64::from(u8::from(is_narrow && writes)),
                Some(-1) => 2.0,
                Some(2) if !writes => 4.0,
                Some(stride) if writes && self.interleaved_with(access).is_some() => stride as f64,
                _ if !writes && transposed.is_some_and(|along| self.transposes(access, along)) => {
                    5.0
                }
                Some(stride) if !writes && self.short_stride(access).is_some() => {
                    2.0 * stride as f64
                }
                None if !writes && self.is_gathered(access) => lanes * 5.0,
                // Beside a gather, lanes that lie far apart would each take a line from the caches.
                Some(stride) if looks_up && stride.abs() >= 64 => lanes * 8.0,
                _ => lanes * if writes { 3.0 } else { 2.0 },
            }
        };
        // Sizes that are unknown are taken to be moderate, so that none outweighs the rest.
        let extent = |x: usize| {
            self.greatest(x)
                .clamp(1, if nest.extents[x].known().is_some() { i64::MAX } else { 4096 })
                as f64
        };
        let steps =
            |x: usize| if Some(x) == self.vector { (extent(x) / lanes).ceil() } else { extent(x) };
        let loads: f64 = nest.loads().map(|load| access(load, false)).sum();
        let stores: f64 = nest.stores.iter().map(|store| access(&store.target, true)).sum();
        let outputs = nest.reduced_outputs();
        let is_horizontal = self.vector.is_some_and(|vector| nest.reduced.contains(vector));
        let finish: f64 = outputs
            .clone()
            .map(|x| match (is_horizontal, nest.form) {
                (true, Form::Scan) => 12.0 + access(&x.target, true),
                (true, _) => 8.0,
                (false, _) => access(&x.target, true),
            })
            .sum();
        let each = 1.0 + f64::from(self.arithmetic()) + loads + stores + outputs.count() as f64;
        let (points, results) = (
            (0..nest.extents.len()).map(steps),
            nest.reduced.others(nest.extents.len()).map(steps),
        );
        let points: f64 = points.product();
        let tails =
            self.vector.filter(|&x| extent(x) % lanes != 0.0).map_or(0.0, |x| points / steps(x));
        let finishes = if nest.form == Form::Scan { points } else { results.product() };
        // Scalar instructions have more ports to run on.
        let each = if self.vector.is_none() { 0.6 * each } else { each };
        // A scalar scan of floats waits for each step, unless its lines are short enough to overlap.
        let is_long = nest.form == Form::Scan && nest.reduced.iter().any(|x| extent(x) >= 64.0);
        let is_float = |x: &Store| nest.body.dtype(x.value).is_float();
        let waits = self.vector.is_none() && is_long && nest.reduced_outputs().any(is_float);
        let each = if waits { each.max(6.0) } else { each };
        points * each + tails * (loads + stores) + finishes * finish
    }

    /// How far a loaded index moves `access`: anywhere, unless it picks within rows that an iterator walks.
    fn jump(&self, access: &Access) -> f64 {
        let longest = |is_loaded: bool| {
            let terms = access.index[0]
                .terms()
                .iter()
                .filter(|x| Term::of_variable(x.0).is_some() == is_loaded);
            terms.map(|x| x.1.greatest(self.scope).unsigned_abs()).max().unwrap_or(0)
        };
        if longest(true) < longest(false) { longest(true) as f64 } else { 1e6 }
    }

    /// `iterators` from the outermost loop to the innermost: those with the longest strides first.
    pub fn loop_order(&self, iterators: impl Iterator<Item = usize>) -> Vec<usize> {
        let weight = |iterator: usize| -> f64 {
            let weight = |(access, writes): (&Access, bool)| {
                let stride =
                    access.index[0].coefficient(iterator).greatest(self.scope).unsigned_abs();
                let is_loaded = stride == 0
                    && iterators_of(&access.index, &self.dependencies).contains(iterator);
                let is_near = self.scope.pointer(access.array).1.is_near;
                let importance =
                    if is_near { 0.2 } else { 1.0 + f64::from(u8::from(writes)) / 2.0 };
                (if is_loaded { self.jump(access) } else { stride as f64 }).ln_1p() * importance
            };
            self.nest.accesses().map(weight).sum()
        };
        let given: Vec<_> = iterators.collect();
        let mut weighed: Vec<_> =
            given.iter().map(|&iterator| (weight(iterator), iterator)).collect();
        weighed.sort_by(|first, second| second.0.total_cmp(&first.0));
        let mut serial = given.into_iter().filter(|&iterator| self.nest.serial.contains(iterator));
        let keep_serial_order =
            |(_, x)| if self.nest.serial.contains(x) { serial.next().unwrap_or(x) } else { x };
        weighed.into_iter().map(keep_serial_order).collect()
    }
}
