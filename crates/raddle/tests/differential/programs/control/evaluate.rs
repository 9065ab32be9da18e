//! What expressions and plain statements mean, whoever runs the control flow.

use super::language::{
    Block, COUNTERS, Count, Expression, Item, Length, MOST_DEPTH, Output, Place, Program, Rows,
    Statement,
};
use raddle::{Array, DType, Index, Position, Result, Size, Slice, arange, jvp, vjp};

/// No sum is exactly this by construction, so rounding decides no branch.
pub const THRESHOLD: f64 = 0.3217;

#[derive(Clone)]
pub struct State {
    pub dtype: DType,
    pub extents: [Size; 3],
    pub variables: Vec<Array>,
}

impl State {
    pub fn get(&self, variables: &[usize]) -> Vec<Array> {
        variables.iter().map(|&variable| self.variables[variable].clone()).collect()
    }

    pub fn set(&mut self, variables: &[usize], values: &[Array]) {
        variables.iter().zip(values).for_each(|(&at, value)| self.variables[at] = value.clone());
    }

    /// The state that a body of `block` starts in.
    pub fn inside(&self, block: &Block, index: impl Into<Array>, carry: &[Array]) -> State {
        let mut state = self.clone();
        state.set(&block.carried, carry);
        state.variables[block.index] = index.into();
        state
    }

    pub fn is_above(&self, variable: usize) -> Array {
        self.variables[variable].sum(..).greater(THRESHOLD)
    }
}

/// A way to run control flow.
pub trait Machine {
    fn count(&self, count: &Count, state: &State) -> Array;

    fn block(&self, block: &Block, state: &mut State);

    /// Sees each array that is assigned.
    fn observe(&self, _value: &Array) {}

    fn size(&self, Length(count, most): &Length, state: &State) -> Result<Size> {
        match *count {
            Count::Extent(extent) => Ok(state.extents[extent].clone()),
            Count::Number(number) => Ok(number.into()),
            _ => self.count(count, state).to_size_in(0..=*most),
        }
    }

    fn index(&self, Place(variable, items): &Place, state: &State) -> Result<Vec<Index>> {
        let position = |count: &Count| Position::from(self.count(count, state));
        let item = |(axis, item): (isize, &Item)| {
            Ok(match item {
                Item::At(count) => self.count(count, state).into(),
                Item::Slice(start, stop, step) => {
                    let [start, stop] = [start, stop].map(|end| end.as_ref().map(position));
                    Slice { start, stop, inclusive: false, step: *step }.into()
                }
                Item::Window(start, length) => {
                    Index::Window(position(start), self.size(length, state)?)
                }
                Item::Scattered(first, length) => {
                    let positions =
                        arange(self.size(length, state)?) * 3 + self.count(first, state);
                    (positions % state.variables[*variable].dim(axis)).into()
                }
            })
        };
        (0..).zip(items).map(item).collect()
    }

    fn value(&self, expression: &Expression, state: &State) -> Array {
        let value = match expression {
            Expression::Read(place) => {
                self.index(place, state).map(|index| state.variables[place.0].get(index))
            }
            Expression::Count(count) => Ok(self.count(count, state)),
            Expression::Iota(length) => self.size(length, state).map(|size| arange(size) % 3),
            &Expression::Wave(variable, phase, factor) => {
                let like = &state.variables[variable];
                Ok((arange(like.size()).reshape(like.shape()) + phase).cos() * factor)
            }
            Expression::Broadcast(operand, shape) => {
                Ok(self.spread(operand, self.shape(shape, state), state))
            }
            Expression::Apply(op, operands) => {
                let operands: Vec<_> = operands.iter().map(|x| self.value(x, state)).collect();
                Ok(op.apply(&operands.iter().collect::<Vec<_>>()))
            }
        };
        value.map_or_else(Array::failed, |value| value.astype(state.dtype))
    }

    fn shape(&self, lengths: &[Length], state: &State) -> Result<Vec<Size>> {
        lengths.iter().map(|length| self.size(length, state)).collect()
    }

    /// The shape of each output's rows. A size that is made inside a body cannot leave it.
    fn shapes(&self, rows: &Rows, state: &State) -> Vec<Result<Vec<Size>>> {
        rows.outputs.iter().map(|output| self.shape(&output.shape, state)).collect()
    }

    fn spread(&self, expression: &Expression, shape: Result<Vec<Size>>, state: &State) -> Array {
        shape.map_or_else(Array::failed, |shape| self.value(expression, state).broadcast_to(shape))
    }

    /// The value of `expression` in the shape of `variable`.
    fn value_for(&self, variable: usize, expression: &Expression, state: &State) -> Array {
        let like = &state.variables[variable];
        like.error()
            .map_or_else(|| self.value(expression, state).broadcast_to(like.shape()), Array::failed)
    }

    fn update(&self, place: &Place, state: &mut State, update: impl FnOnce(raddle::At) -> Array) {
        let updated = self.index(place, state).map(|x| update(state.variables[place.0].at(x)));
        state.variables[place.0] = updated.unwrap_or_else(Array::failed);
        self.observe(&state.variables[place.0]);
    }

    fn run(&self, body: &[Statement], mut state: State) -> State {
        for statement in body {
            match statement {
                &Statement::Assign(variable, ref expression) => {
                    state.variables[variable] = self.value_for(variable, expression, &state);
                    self.observe(&state.variables[variable]);
                }
                Statement::Update(place, method, expression) => {
                    let values = self.value(expression, &state);
                    self.update(place, &mut state, |at| method.1(at, &values));
                }
                Statement::Count(variable, count) => {
                    state.variables[*variable] = self.count(count, &state);
                }
                &Statement::Swap(first, second) => state.variables.swap(first, second),
                Statement::Block(block) => self.block(block, &mut state),
            }
        }
        state
    }

    /// The carry after one of the bodies of `block`.
    fn trip(&self, block: &Block, body: usize, start: State) -> Vec<Array> {
        self.run(&block.bodies[body], start).get(&block.carried)
    }

    /// The carry and the rows that a step of a scan or a map gives for these rows.
    fn step(
        &self,
        (block, rows): (&Block, &Rows),
        shapes: &[Result<Vec<Size>>],
        mut start: State,
        given: &[Array],
    ) -> (Vec<Array>, Vec<Array>) {
        rows.inputs.iter().zip(given).for_each(|(x, row)| start.variables[x.0] = row.clone());
        let end = self.run(&block.bodies[0], start);
        let row =
            |(output, shape): (&Output, &Result<_>)| self.spread(&output.row, shape.clone(), &end);
        (end.get(&block.carried), rows.outputs.iter().zip(shapes).map(row).collect())
    }

    fn store(&self, rows: &Rows, stacks: &[Array], state: &mut State) {
        for (Output { place, .. }, stack) in rows.outputs.iter().zip(stacks) {
            self.update(place, state, |at| at.set(stack));
        }
    }

    fn seeds(&self, block: &Block, seeds: &[Expression], state: &State) -> Vec<Array> {
        block.carried.iter().zip(seeds).map(|(&at, seed)| self.value_for(at, seed, state)).collect()
    }

    fn derivative(
        &self,
        block: &Block,
        seeds: Vec<Array>,
        reverse: bool,
        state: &State,
    ) -> Vec<Array> {
        let function = |carry: &Vec<Array>| self.trip(block, 0, state.inside(block, 0, carry));
        let input = state.get(&block.carried);
        if reverse { vjp(function, &input).1.call(&seeds) } else { jvp(function, &input, &seeds).1 }
    }

    fn outputs(&self, program: &Program, mut variables: Vec<Array>) -> Vec<Array> {
        let mut extents = program.extents.map(Size::from);
        if let Some(first) = program.parameters.iter().position(|x| program.is_dynamic(x)) {
            extents[2] = variables[first].dim(0);
        }
        variables.extend(vec![Array::from(0); MOST_DEPTH + 1]);
        let mut end = self.run(&program.body, State { dtype: program.dtype, extents, variables });
        COUNTERS.for_each(|at| end.variables[at] = end.variables[at].astype(DType::I64));
        end.get(&program.outputs)
    }
}
