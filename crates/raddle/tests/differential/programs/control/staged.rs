//! Control flow by raddle's own transforms.

use super::evaluate::{Machine, State};
use super::language::{Arithmetic, Block, Control, Count, Rows, TABLE, TABLE_CELLS};
use raddle::{
    Array, DType, ScanOptions, arange, checkpoint, cond, fori_loop, scan_with, switch, vmap_axes,
    while_loop,
};

pub struct Staged;

impl Staged {
    /// A count, which is a bool if it is a comparison.
    fn test(&self, count: &Count, state: &State) -> Array {
        match count {
            Count::Pair(Arithmetic::Less, x) => {
                self.count(&x[0], state).less(self.count(&x[1], state))
            }
            &Count::Above(variable) => state.is_above(variable),
            _ => self.count(count, state),
        }
    }

    /// The number of each row, and the arrays to run along.
    fn wholes(&self, rows: &Rows, state: &State) -> Vec<Array> {
        let numbers = self.size(&rows.length, state).map_or_else(Array::failed, arange);
        [numbers].into_iter().chain(rows.inputs.iter().map(|x| self.value(&x.1, state))).collect()
    }
}

impl Machine for Staged {
    fn count(&self, count: &Count, state: &State) -> Array {
        match count {
            &Count::Number(number) => number.into(),
            &Count::Variable(variable) => state.variables[variable].clone(),
            &Count::Extent(extent) => (&state.extents[extent]).into(),
            Count::Pair(Arithmetic::Less, _) | Count::Above(_) => {
                self.test(count, state).astype(DType::I64)
            }
            Count::Pair(arithmetic, operands) => {
                let [x, y] = operands.each_ref().map(|x| self.count(x, state));
                match arithmetic {
                    Arithmetic::Add => x + y,
                    Arithmetic::Subtract => x - y,
                    Arithmetic::Multiply => x * y,
                    Arithmetic::Remainder => x % y,
                    _ => x.minimum(y),
                }
            }
            Count::Load(position) => {
                let cell = state.variables[TABLE].get(self.count(position, state));
                cell.astype(DType::I64) % TABLE_CELLS
            }
        }
    }

    fn block(&self, block: &Block, state: &mut State) {
        let (outer, carry) = (&state.clone(), state.get(&block.carried));
        let arm = |body| self.trip(block, body, outer.inside(block, 0, &carry));
        let trip =
            |index: &Array, carry: Vec<_>| self.trip(block, 0, outer.inside(block, index, &carry));
        let carry = match &block.control {
            Control::For(lower, upper) => {
                fori_loop(self.count(lower, outer), self.count(upper, outer), trip, carry)
            }
            Control::While(limit) => {
                let goes_on = |(index, carry): &(Array, Vec<_>)| {
                    index.less(self.count(limit, &outer.inside(block, index, carry)))
                };
                let next = |(index, carry): (Array, _)| (&index + 1, trip(&index, carry));
                while_loop(goes_on, next, (0.into(), carry)).1
            }
            &Control::Scan { ref rows, reverse } => {
                let shapes = self.shapes(rows, outer);
                let step = |carry: Vec<_>, given: Vec<Array>| {
                    self.step(
                        (block, rows),
                        &shapes,
                        outer.inside(block, &given[0], &carry),
                        &given[1..],
                    )
                };
                let options = ScanOptions { length: None, reverse };
                let (carry, stacks) = scan_with(step, carry, &self.wholes(rows, outer), options);
                self.store(rows, &stacks, state);
                carry
            }
            Control::Map(rows) => {
                let shapes = self.shapes(rows, outer);
                let element = |given: &Vec<Array>| {
                    self.step(
                        (block, rows),
                        &shapes,
                        outer.inside(block, &given[0], &[]),
                        &given[1..],
                    )
                    .1
                };
                let entry = |axis: usize| Some(axis as isize);
                let in_axes = [0].into_iter().chain(rows.inputs.iter().map(|x| x.2)).map(entry);
                let out_axes: Vec<_> = rows.outputs.iter().map(|x| entry(x.axis)).collect();
                let mapped = vmap_axes(element, in_axes.collect::<Vec<_>>(), out_axes);
                self.store(rows, &mapped(&self.wholes(rows, outer)), state);
                carry
            }
            Control::Cond(count) => cond(&self.test(count, outer), || arm(1), || arm(0)),
            Control::Switch(count) => switch(&self.count(count, outer), block.bodies.len(), arm),
            Control::Checkpoint => {
                checkpoint(|carry: &Vec<_>| trip(&0.into(), carry.clone()))(&carry)
            }
            &Control::Derivative { ref seeds, reverse } => {
                self.derivative(block, self.seeds(block, seeds, outer), reverse, outer)
            }
        };
        state.set(&block.carried, &carry);
    }
}
