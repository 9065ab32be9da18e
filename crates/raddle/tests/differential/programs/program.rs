//! Programs as data, and what each step means in the public API.

use super::input::Input;
use raddle::{
    Array, AxisList, ConvOptions, DType, Index, Padding, Position, Size, Slice, arange,
    concatenate, einsum, jvp, select, stack, vjp,
};
use std::fmt;

/// A method of the API, which prints as its name.
#[derive(Clone, Copy)]
pub struct Named<F>(pub &'static str, pub F);

impl<F> fmt::Debug for Named<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

/// One item of an index. Those from `Array` on each take the step's next operand.
#[derive(Clone, Debug)]
pub enum Item {
    All,
    NewAxis,
    At(i64),
    Range(Option<i64>, Option<i64>, isize),
    Array,
    From(isize),
    To(isize),
    Window(usize),
}

#[derive(Clone, Debug)]
pub enum Op {
    Input(Input),
    /// A host integer that is passed at each call.
    Argument(i64),
    Integer(i64),
    Float(f64),
    /// The positions along one axis of the operand, shaped to broadcast against it.
    Iota(usize),
    Unary(Named<fn(&Array) -> Array>),
    Binary(Named<fn(&Array, &Array) -> Array>),
    /// An elementary function, rounded to a multiple of [`GRID`].
    Rounded(Box<Op>),
    Select,
    Cast(DType),
    Bitcast(DType),
    Permute(Vec<usize>),
    Flip(usize),
    Diagonal(isize),
    Windows {
        axis: isize,
        length: usize,
        step: usize,
        dilation: usize,
    },
    /// A new axis of this extent.
    Broadcast(usize, usize),
    /// One axis as two, of which the second has this extent.
    Split(usize, usize),
    /// An axis and the next as one.
    Merge(usize),
    /// The same cells under the reversed shape, which no strides can express.
    Regroup,
    Concatenate(isize),
    Stack(isize),
    Pad(Vec<(usize, usize)>, Named<fn() -> Padding>),
    Roll(i64, isize),
    Repeat(usize, isize),
    Lower(i64),
    Get(Vec<Item>),
    /// Its operands are the array, the values and those of the items.
    Update(Vec<Item>, Named<fn(raddle::At, &Array) -> Array>),
    /// The first operand as positions along an axis of the second.
    Positions(isize),
    TakeAlong(isize),
    Reduce(Named<fn(&Array, AxisList) -> Array>, Vec<isize>, bool),
    Along(Named<fn(&Array, isize) -> Array>, isize),
    Matmul,
    Tensordot(Vec<usize>, Vec<usize>),
    /// Only the second operand's last axis is not one of the first's.
    Einsum(String),
    Conv(ConvOptions),
    /// The derivative of the second operand with respect to the first, along the third.
    Jvp,
    Vjp,
}

/// Coarse enough that an error of a few ULP seldom decides which way a value rounds.
pub const GRID: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct Step {
    pub op: Op,
    /// Earlier steps.
    pub operands: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Program {
    pub steps: Vec<Step>,
    pub outputs: Vec<usize>,
}

fn index(items: &[Item], operands: &[&Array]) -> Vec<Index> {
    let mut operands = operands.iter().copied();
    let mut next = || operands.next().expect("an operand for each item");
    let item = |item: &Item| match *item {
        Item::All => Index::from(..),
        Item::NewAxis => Index::NewAxis,
        Item::At(position) => position.into(),
        Item::Range(start, stop, step) => {
            let (start, stop) = (start.map(Position::from), stop.map(Position::from));
            Slice { start, stop, inclusive: false, step }.into()
        }
        Item::Array => next().into(),
        Item::From(step) => Slice::from(next()..).step(step).into(),
        Item::To(step) => Slice::from(..next()).step(step).into(),
        Item::Window(length) => Index::Window(next().into(), length.into()),
    };
    items.iter().map(item).collect()
}

/// `x` with the extents of `count` axes from `axis` on replaced.
fn reshaped(x: &Array, axis: usize, count: usize, extents: &[Size]) -> Array {
    let (before, after) = (x.shape().iter().take(axis), x.shape().iter().skip(axis + count));
    x.reshape(before.chain(extents).chain(after).collect::<Vec<_>>())
}

impl Op {
    /// Whether the value is passed to the program.
    pub fn is_parameter(&self) -> bool {
        matches!(self, Op::Input(_) | Op::Argument(_))
    }

    pub fn is_contraction(&self) -> bool {
        matches!(self, Op::Matmul | Op::Tensordot(..) | Op::Einsum(_) | Op::Conv(_))
    }

    /// The name of the method, if the step has one.
    pub fn method(&self) -> &'static str {
        match self {
            Op::Unary(Named(name, _))
            | Op::Binary(Named(name, _))
            | Op::Update(_, Named(name, _))
            | Op::Reduce(Named(name, _), ..)
            | Op::Along(Named(name, _), _) => name,
            _ => "",
        }
    }

    pub fn apply(&self, x: &[&Array]) -> Array {
        let extent = |axis: usize| x[0].dim(axis as isize);
        match *self {
            Op::Input(_) | Op::Argument(_) | Op::Jvp | Op::Vjp => unreachable!("{self:?}"),
            Op::Integer(value) => value.into(),
            Op::Float(value) => value.into(),
            Op::Iota(axis) => {
                (axis + 1..x[0].ndim()).fold(arange(extent(axis)), |iota, _| iota.expand_dims(-1))
            }
            Op::Unary(method) => method.1(x[0]),
            Op::Binary(method) => method.1(x[0], x[1]),
            Op::Rounded(ref op) => (op.apply(x) / GRID).round() * GRID,
            Op::Select => select(x[0], x[1], x[2]),
            Op::Cast(dtype) => x[0].astype(dtype),
            Op::Bitcast(dtype) => x[0].bitcast(dtype),
            Op::Permute(ref order) => x[0].permute(order.clone()),
            Op::Flip(axis) => x[0].flip(axis),
            Op::Diagonal(offset) => x[0].diagonal(offset),
            Op::Windows { axis, length, step, dilation } => {
                x[0].windows(axis, length, step, dilation)
            }
            Op::Broadcast(axis, count) => {
                let expanded = x[0].expand_dims(axis);
                let mut shape = expanded.shape().to_vec();
                shape.iter_mut().skip(axis).take(1).for_each(|extent| *extent = count.into());
                expanded.broadcast_to(shape)
            }
            Op::Split(axis, inner) => reshaped(x[0], axis, 1, &[(-1).into(), inner.into()]),
            Op::Merge(axis) => reshaped(x[0], axis, 2, &[extent(axis) * extent(axis + 1)]),
            Op::Regroup => x[0].reshape(x[0].shape().iter().rev().collect::<Vec<_>>()),
            Op::Concatenate(axis) => concatenate(x, axis),
            Op::Stack(axis) => stack(x, axis),
            Op::Pad(ref widths, padding) => x[0].pad(widths, padding.1()),
            Op::Roll(shift, axis) => x[0].roll(shift, axis),
            Op::Repeat(count, axis) => x[0].repeat(count, axis),
            Op::Lower(offset) => x[0].tril(offset),
            Op::Get(ref items) => x[0].get(index(items, &x[1..])),
            Op::Update(ref items, method) => method.1(x[0].at(index(items, &x[2..])), x[1]),
            Op::Positions(axis) => x[0].astype(DType::I64) % x[1].dim(axis),
            Op::TakeAlong(axis) => x[0].take_along_axis(x[1], axis),
            Op::Reduce(method, ref axes, keep) => {
                method.1(x[0], AxisList { axes: Some(axes.clone()), keep })
            }
            Op::Along(method, axis) => method.1(x[0], axis),
            Op::Matmul => x[0].matmul(x[1]),
            Op::Einsum(ref text) => einsum(text, x),
            Op::Conv(ref options) => x[0].conv(x[1], options),
            Op::Tensordot(ref own, ref other) => x[0].tensordot(x[1], own.clone(), other.clone()),
        }
    }
}

impl Program {
    /// Which steps the values of `roots` need.
    pub fn needed_by(&self, roots: &[usize]) -> Vec<bool> {
        let mut needed: Vec<_> = (0..self.steps.len()).map(|step| roots.contains(&step)).collect();
        for (position, step) in self.steps.iter().enumerate().rev() {
            if needed[position] {
                step.operands.iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }

    /// The steps through which `last` depends on `first`, without `first`.
    pub fn path(&self, first: usize, last: usize) -> Vec<usize> {
        let (needed, mut path) = (self.needed_by(&[last]), vec![first]);
        for position in (first + 1..=last).filter(|&position| needed[position]) {
            if self.steps[position].operands.iter().any(|operand| path.contains(operand)) {
                path.push(position);
            }
        }
        path.split_off(1)
    }

    /// The value of a step that is not a parameter, from those before it.
    pub fn value(&self, position: usize, values: &[Array]) -> Array {
        let Step { op, operands } = &self.steps[position];
        let x: Vec<_> = operands.iter().map(|&operand| &values[operand]).collect();
        let replay = |input: &Array| {
            let mut values = values.to_vec();
            values[operands[0]] = input.clone();
            for step in self.path(operands[0], operands[1]) {
                values[step] = self.value(step, &values);
            }
            values.swap_remove(operands[1])
        };
        let seed = |like: &Array| like.full_like(x[2]);
        match op {
            Op::Jvp => jvp(replay, x[0], &seed(x[0])).1,
            Op::Vjp => vjp(replay, x[0]).1.call(&seed(x[1])),
            _ => op.apply(&x),
        }
    }

    /// The outputs, given the value of each parameter's step.
    pub fn build(&self, mut parameter: impl FnMut(&Op) -> Array) -> Vec<Array> {
        let mut values = Vec::new();
        for (position, Step { op, .. }) in self.steps.iter().enumerate() {
            let value =
                if op.is_parameter() { parameter(op) } else { self.value(position, &values) };
            values.push(value);
        }
        self.outputs.iter().map(|&output| values[output].clone()).collect()
    }

    /// The same without the steps that no output needs.
    pub fn pruned(&self) -> Program {
        let needed = self.needed_by(&self.outputs);
        let renumber = |steps: &[usize]| {
            steps.iter().map(|&step| needed[..step].iter().filter(|&&x| x).count()).collect()
        };
        let kept = self.steps.iter().zip(&needed).filter(|pair| *pair.1);
        let steps = kept.map(|(x, _)| Step { op: x.op.clone(), operands: renumber(&x.operands) });
        Program { steps: steps.collect(), outputs: renumber(&self.outputs) }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |steps: &[usize]| steps.iter().map(|x| format!(" v{x}")).collect::<String>();
        for (position, Step { op, operands }) in self.steps.iter().enumerate() {
            writeln!(formatter, "  v{position} = {op:?}{}", names(operands))?;
        }
        writeln!(formatter, "  return{}", names(&self.outputs))
    }
}
