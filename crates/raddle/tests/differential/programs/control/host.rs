//! Control flow by Rust's own loops and branches, with every position and length a plain number.

use super::evaluate::{Machine, State};
use super::language::{Block, Control, Count, Program, Rows, TABLE, TABLE_CELLS};
use crate::cells::{Cells, numbers, on};
use crate::programs::input::Data;
use crate::programs::program::Op;
use raddle::{Array, Backend, Error, Index, Result, stack};
use std::cell::{Cell, RefCell};

#[derive(Default)]
struct Host {
    table: Vec<f64>,
    /// What each comparison of arrays gave. A derivative cannot read its values, so it replays these.
    decisions: RefCell<Vec<bool>>,
    next_decision: Cell<usize>,
    greatest: Cell<f64>,
    /// The first error, even of a value that no output needs.
    error: RefCell<Option<Error>>,
}

/// What the host found.
pub struct Answer {
    pub outputs: Vec<Cells>,
    /// The greatest magnitude that any variable held.
    pub greatest: f64,
    pub decisions: Vec<bool>,
}

pub fn answer(program: &Program) -> Result<Answer> {
    let parameter = |op: &Op| match *op {
        Op::Input(ref input) => input.cells(Data::Rough).to_array(),
        Op::Argument(value) => value.into(),
        _ => unreachable!("{op:?} is no parameter"),
    };
    on(Backend::Reference, 1, || {
        let variables: Vec<_> = program.parameters.iter().map(parameter).collect();
        let host = Host { table: numbers(&variables[TABLE])?, ..Host::default() };
        let outputs = host.outputs(program, variables);
        host.error.take().map_or(Ok(()), Err)?;
        let outputs = outputs.iter().map(Cells::read).collect::<Result<_>>()?;
        Ok(Answer { outputs, greatest: host.greatest.get(), decisions: host.decisions.take() })
    })
}

impl Host {
    fn or_default<T: Default>(&self, result: Result<T>) -> T {
        result.map_err(|error| _ = self.error.borrow_mut().get_or_insert(error)).unwrap_or_default()
    }

    fn number(&self, count: &Count, state: &State) -> i64 {
        match count {
            &Count::Number(number) => number,
            &Count::Variable(variable) => self.or_default(state.variables[variable].item()),
            &Count::Extent(extent) => state.extents[extent].known().unwrap(),
            Count::Pair(arithmetic, operands) => {
                let [x, y] = operands.each_ref().map(|x| self.number(x, state));
                arithmetic.apply(x, y)
            }
            Count::Load(position) => {
                let position = self.number(position, state);
                self.or_default(state.variables[TABLE].get(position).error().map_or(Ok(()), Err));
                (self.table[position.rem_euclid(TABLE_CELLS) as usize] as i64)
                    .rem_euclid(TABLE_CELLS)
            }
            &Count::Above(variable) => {
                let position = self.next_decision.replace(self.next_decision.get() + 1);
                if position == self.decisions.borrow().len() {
                    let decision = self.or_default(state.is_above(variable).item());
                    self.decisions.borrow_mut().push(decision);
                }
                self.decisions.borrow()[position].into()
            }
        }
    }

    /// Runs a scan, or a map as a scan that carries nothing.
    fn along(&self, block: &Block, rows: &Rows, reverse: bool, state: &mut State) -> Vec<Array> {
        let length = self.number(&rows.length.0, state);
        let wholes: Vec<_> = rows.inputs.iter().map(|x| (self.value(&x.1, state), x.2)).collect();
        wholes.iter().for_each(|(whole, _)| self.observe(whole));
        let shapes = self.shapes(rows, state);
        let (mut carry, mut found) = (state.get(&block.carried), Vec::new());
        for trip in 0..length {
            let index = if reverse { length - 1 - trip } else { trip };
            let row = |(whole, axis): &(Array, usize)| {
                whole.get([vec![Index::from(..); *axis], vec![index.into()]].concat())
            };
            let given: Vec<_> = wholes.iter().map(row).collect();
            let outputs;
            (carry, outputs) =
                self.step((block, rows), &shapes, state.inside(block, index, &carry), &given);
            found.insert(if reverse { 0 } else { found.len() }, outputs);
        }
        let whole = |output: usize| {
            let parts: Vec<_> = found.iter().map(|outputs| &outputs[output]).collect();
            if length > 0 { stack(&parts, rows.outputs[output].axis as isize) } else { 0.into() }
        };
        self.store(rows, &(0..rows.outputs.len()).map(whole).collect::<Vec<_>>(), state);
        carry
    }
}

impl Machine for Host {
    fn count(&self, count: &Count, state: &State) -> Array {
        self.number(count, state).into()
    }

    fn observe(&self, value: &Array) {
        self.or_default(value.error().map_or(Ok(()), Err));
        if !value.is_traced() {
            let magnitude = |x: f64| if x.is_nan() { f64::INFINITY } else { x.abs() };
            let cells = self.or_default(numbers(value)).into_iter().map(magnitude);
            self.greatest.set(cells.fold(self.greatest.get(), f64::max));
        }
    }

    fn block(&self, block: &Block, state: &mut State) {
        let (outer, mut carry) = (&state.clone(), state.get(&block.carried));
        let trip = |body, index: i64, carry: &[Array]| {
            self.trip(block, body, outer.inside(block, index, carry))
        };
        let carry = match &block.control {
            Control::For(lower, upper) => (self.number(lower, outer)..self.number(upper, outer))
                .fold(carry, |carry, index| trip(0, index, &carry)),
            Control::While(limit) => {
                let mut index = 0;
                while index < self.number(limit, &outer.inside(block, index, &carry)) {
                    (index, carry) = (index + 1, trip(0, index, &carry));
                }
                carry
            }
            Control::Scan { rows, reverse } => self.along(block, rows, *reverse, state),
            Control::Map(rows) => self.along(block, rows, false, state),
            Control::Cond(count) => trip(usize::from(self.number(count, outer) != 0), 0, &carry),
            Control::Switch(count) => {
                let last = block.bodies.len() as i64 - 1;
                trip(self.number(count, outer).clamp(0, last) as usize, 0, &carry)
            }
            Control::Checkpoint => trip(0, 0, &carry),
            &Control::Derivative { ref seeds, reverse } => {
                let (seeds, first) = (self.seeds(block, seeds, outer), self.next_decision.get());
                if first == self.decisions.borrow().len() {
                    trip(0, 0, &carry);
                    self.next_decision.set(first);
                }
                let derivatives = self.derivative(block, seeds, reverse, outer);
                derivatives.iter().for_each(|x| self.observe(x));
                derivatives
            }
        };
        state.set(&block.carried, &carry);
    }
}
