//! A script's reads and writes of cells.

use super::{Held, Place, Scripter, points, small};
use crate::nest::{Access, ArrayId, Expression, Store, Term, loaded_terms};
use crate::script::Statement;
use raddle_base::{Affine, BinaryOp, Comparison, ScalarOp, Size};
use raddle_graph::{Op, Type, Value};

impl Scripter<'_, '_> {
    /// The extents or the index of an array of the script's, with that of the lanes' axis in its place.
    fn with_lane<T: Clone>(&self, own: &[T], lane: impl FnOnce(&Size) -> T) -> Vec<T> {
        self.lanes.map_or_else(|| own.to_vec(), |map| map.with_trip(own, lane(&map.trips)))
    }

    /// A new array for each lane.
    pub(super) fn allocate(&mut self, kind: &Type) -> Option<Place> {
        kind.shape.iter().all(|extent| self.is_outer(extent)).then_some(())?;
        let shape = self.with_lane(&kind.shape, Size::clone);
        let array = self.lowering.arrays.allocate(kind.dtype, &shape);
        self.owners.insert(array, self.mask);
        Some(self.renew(array))
    }

    /// Gives `array` new contents, after which the old ones cannot be read.
    pub(super) fn renew(&mut self, array: ArrayId) -> Place {
        self.serial_number += 1;
        self.versions.insert(array, self.serial_number);
        Place { array, version: self.serial_number, depth: self.depth }
    }

    pub(super) fn is_current(&self, place: Place) -> bool {
        self.versions[&place.array] == place.version
    }

    /// Lanes that sit out may hold any index, so theirs become 0.
    fn access(&mut self, array: ArrayId, mut index: Vec<Affine>) -> Access {
        for (axis, index) in index.iter_mut().enumerate() {
            let arrays = &self.lowering.arrays;
            let has_every_lane =
                self.lanes.is_some_and(|map| map.trips.at_most(&arrays[array].shape[axis], arrays));
            let varies = index.uses(0)
                || loaded_terms(std::slice::from_ref(index)).any(|x| self.varies[x.0]);
            if let Some(mask) =
                self.mask.filter(|_| varies && !(has_every_lane && index.as_variable() == Some(0)))
            {
                let operands = [mask, self.number(index.clone()), self.constant(0i64)];
                *index = Affine::variable(self.apply(ScalarOp::Select, &operands).variable());
            }
        }
        Access { array, index }
    }

    fn load(&mut self, array: ArrayId, index: Vec<Affine>) -> Term {
        let (access, arrays) = (self.access(array, index), &self.lowering.arrays);
        let always_exists = |(index, extent): (&Affine, &Size)| {
            let range = index.range(&self.nest.extents, arrays);
            range.is_some_and(|(first, last)| 0 <= first && last < extent.least(arrays))
        };
        let is_constant = !self.versions.contains_key(&array)
            && access.index.iter().zip(&arrays[array].shape).all(always_exists);
        let dtype = arrays[array].dtype;
        let load = self.add(Expression::Load(access), dtype);
        if let Some(&variable) = self.preloaded.get(&load) {
            return variable;
        }
        let variable = self.variable(dtype, self.varies[load.0]);
        self.preloaded.extend(is_constant.then_some((load, variable)));
        if is_constant { &mut self.prologue } else { &mut self.block }
            .push(Statement::Let { variable, load });
        self.spend(1.0);
        variable
    }

    pub(super) fn load_own(&mut self, array: ArrayId, index: &[Affine]) -> Term {
        self.load(array, self.with_lane(index, |_| Affine::variable(0)))
    }

    pub(super) fn store(&mut self, array: ArrayId, index: &[Affine], value: Term) {
        let target = self.access(array, self.with_lane(index, |_| Affine::variable(0)));
        // Loads are never masked, so an array's first contents must be written in every lane.
        let mask = self.mask.filter(|_| self.owners.get(&array) != Some(&self.mask));
        self.block.push(Statement::Store(self.nest.stores.len(), mask));
        self.nest.stores.push(Store { target, value });
        self.spend(1.0);
    }

    /// Whether `index` is `point`: `None` if it cannot be, and no term if it must be.
    pub(super) fn coincide(&mut self, index: &[Affine], point: &[Affine]) -> Option<Option<Term>> {
        let pairs = index.iter().zip(point).filter(|pair| pair.0 != pair.1);
        pairs.clone().all(|pair| pair.0.known().is_none()).then_some(())?;
        Some(pairs.fold(None, |so_far, (own, other)| {
            let sides = [own, other].map(|side| self.number(side.clone()));
            let equal = self.apply(ScalarOp::Compare(Comparison::Equal), &sides);
            Some(so_far.map_or(equal, |so_far| {
                self.apply(ScalarOp::Binary(BinaryOp::And), &[so_far, equal])
            }))
        }))
    }

    /// The cell of `value` at `index`.
    pub(super) fn cell(&mut self, value: Value, index: &[Affine]) -> Option<Term> {
        let node = &self.lowering.graph[value];
        match (self.held.get(&value), self.lowering.homes[value.index()], &node.op) {
            (Some(Held::Cells(cells)), ..) => {
                let extents = small(&node.kind, self.most_cells)?;
                let step = |so_far: i64, (index, extent): (&Affine, &i64)| {
                    Some(so_far * extent + index.known().filter(|x| (0..*extent).contains(x))?)
                };
                if let Some(position) = index.iter().zip(&extents).try_fold(0, step) {
                    return Some(cells[position as usize]);
                }
                let (cells, mut found) = (cells.clone(), None);
                self.pick_among(cells.len());
                for (cell, point) in cells.into_iter().zip(points(&extents)) {
                    found = match (self.coincide(index, &point), found) {
                        (Some(Some(is_it)), Some(other)) => {
                            Some(self.apply(ScalarOp::Select, &[is_it, cell, other]))
                        }
                        (Some(_), _) => Some(cell),
                        (None, _) => found,
                    };
                }
                found
            }
            (Some(&Held::Memory(place)), ..) => {
                self.is_current(place).then(|| self.load_own(place.array, index))
            }
            (None, Some(array), _) => Some(self.load(array, index.to_vec())),
            (None, None, Op::Fill { value, .. }) => Some(self.constant(*value)),
            (None, None, Op::Iota { value, .. }) => {
                self.at(value, index).map(|index| self.number(index))
            }
            (None, None, Op::View { index: inner, .. }) => {
                let inner: Option<Vec<_>> =
                    inner.iter().map(|expression| self.at(expression, index)).collect();
                self.cell(node.operands[0], &inner?)
            }
            _ => None,
        }
    }

    /// The cells of a small value.
    pub(super) fn cells(&mut self, value: Value) -> Option<Vec<Term>> {
        points(&small(&self.lowering.graph[value].kind, self.most_cells)?)
            .iter()
            .map(|point| self.cell(value, point))
            .collect()
    }

    /// Writes each cell of `value` to `array`, at the index that `target` gives for its own.
    pub(super) fn write(
        &mut self,
        value: Value,
        array: ArrayId,
        target: &dyn Fn(&[Affine]) -> Vec<Affine>,
    ) -> Option<()> {
        let kind = &self.lowering.graph[value].kind;
        let write = |this: &mut Self, point: &[Affine]| {
            let cell = this.cell(value, point)?;
            this.store(array, &target(point), cell);
            Some(())
        };
        match small(kind, self.most_cells) {
            Some(extents) => points(&extents).iter().try_for_each(|point| write(self, point)),
            None => self.for_each_point(&kind.shape, Vec::new(), &write),
        }
    }

    /// An array with the contents of `value`, which the caller may overwrite.
    pub(super) fn take(&mut self, value: Value) -> Option<Place> {
        if let Some(&Held::Memory(place)) = self.held.get(&value) {
            return (self.is_current(place) && place.depth == self.depth)
                .then(|| self.renew(place.array));
        }
        // Without lanes, a nest of its own makes a long copy far faster.
        let kind = &self.lowering.graph[value].kind;
        self.excess += if self.lanes.is_none() {
            kind.count().greatest(self.lowering.graph).min(1 << 20) as u64 / 4
        } else {
            0
        };
        let place = self.allocate(kind)?;
        self.write(value, place.array, &<[Affine]>::to_vec)?;
        Some(place)
    }
}
