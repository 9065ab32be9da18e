//! Decides whether a step has just one right answer, by computing it with the reference interpreter
//! and counting the bits that its operands use. See Note [No tolerances].

use super::input::Data;
use super::program::{GRID, Item, Op, Program, Step};
use crate::cells::{Cells, on};
use raddle::{Array, Backend, DType};

/// The bits of precision of a float type. Integers wrap, so no order of operations changes them.
fn precision(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 8.0,
        DType::F16 => 11.0,
        DType::F32 => 24.0,
        DType::F64 => 53.0,
        _ => f64::INFINITY,
    }
}

/// What the finite cells of a value use.
#[derive(Clone, Copy)]
struct Usage {
    /// The bits from the finest that any sets to the greatest magnitude, with 1 included.
    bits: f64,
    has_nan: bool,
}

impl Usage {
    fn of(cells: &Cells) -> Usage {
        let (mut greatest, mut scale, mut has_nan) = (1.0f64, 1.0f64, false);
        for x in cells.iter().map(|cell| cell.to_float()) {
            has_nan |= x.is_nan();
            if x.is_finite() {
                greatest = greatest.max(x.abs());
                while scale < 1e20 && (x * scale).fract() != 0.0 {
                    scale *= 2.0;
                }
            }
        }
        Usage { bits: (greatest * scale).log2(), has_nan }
    }
}

pub fn count(x: &Array) -> f64 {
    x.size().known().unwrap_or(0) as f64
}

/// Whether the step's result depends on the sign or payload of a NaN, which back ends may differ in.
pub fn reads_bits(op: &Op) -> bool {
    matches!(op, Op::Bitcast(_)) || matches!(op.method(), "signbit" | "copysign")
}

/// The values of the steps that have been accepted so far.
#[derive(Default)]
pub struct Oracle {
    pub values: Vec<Array>,
    usages: Vec<Usage>,
}

impl Oracle {
    /// The oracle of a program, if it accepts every step.
    pub fn of(program: &Program) -> Option<Oracle> {
        let mut oracle = Oracle::default();
        program.steps.iter().all(|_| oracle.accept(program, f64::INFINITY)).then_some(oracle)
    }

    pub fn truncate(&mut self, steps: usize) {
        self.values.truncate(steps);
        self.usages.truncate(steps);
    }

    /// Computes the program's next step, unless it is invalid, too large or not exact.
    pub fn accept(&mut self, program: &Program, most_points: f64) -> bool {
        let step = &program.steps[self.values.len()];
        on(Backend::Reference, 1, || {
            let value = match step.op {
                Op::Input(ref input) => input.cells(Data::Exact).to_array(),
                Op::Argument(value) => value.into(),
                _ => program.value(self.values.len(), &self.values),
            };
            let is_fit = value.error().is_none()
                && value.ndim() <= 5
                && count(&value) <= most_points
                && self.points(step, &value) <= 8.0 * most_points
                && self.is_exact(program, step, &value);
            let Some(Ok(cells)) = is_fit.then(|| Cells::read(&value)) else { return false };
            self.values.push(value);
            self.usages.push(Usage::of(&cells));
            true
        })
    }

    /// The size of the step's iteration space, or more.
    fn points(&self, step: &Step, result: &Array) -> f64 {
        let x = |operand: usize| &self.values[step.operands[operand]];
        let extent = |operand, axis| x(operand).dim(axis).known().unwrap_or(0) as f64;
        match &step.op {
            Op::Matmul => count(result) * extent(0, -1),
            Op::Einsum(_) => count(x(0)) * extent(1, -1),
            Op::Conv(_) => count(result) * count(x(1)) / extent(1, 0).max(1.0),
            Op::Tensordot(axes, _) => {
                count(result) * axes.iter().map(|&axis| extent(0, axis as isize)).product::<f64>()
            }
            _ => {
                step.operands.iter().map(|&x| count(&self.values[x])).fold(count(result), f64::max)
            }
        }
    }

    /// The most terms that meet in one cell, in the step or in its transpose.
    fn terms(&self, step: &Step, result: &Array, source: &Array) -> f64 {
        let operands = || step.operands.iter().map(|&x| count(&self.values[x]));
        let terms = match &step.op {
            &Op::Along(_, axis) => result.dim(axis).known().unwrap_or(0) as f64,
            Op::Get(items) if items.iter().all(|item| !matches!(item, Item::Array)) => 1.0,
            Op::Get(_) | Op::TakeAlong(_) => operands().skip(1).product(),
            Op::Update(..) => {
                operands().skip(2).product::<f64>() * (count(result) / count(source)).max(1.0) + 1.0
            }
            Op::Pad(widths, _) => widths.iter().map(|x| (x.0 + x.1 + 1) as f64).product(),
            &Op::Windows { length, .. } => length as f64,
            _ => self.points(step, result) / count(source).min(count(result)).max(1.0),
        };
        terms.max(1.0)
    }

    fn is_exact(&self, program: &Program, step: &Step, result: &Array) -> bool {
        let Step { op, operands } = step;
        let x: Vec<_> = operands.iter().map(|&operand| &self.values[operand]).collect();
        let bits = |operand: usize| self.usages[operands[operand]].bits;
        let (narrow, wide) = (precision(result.dtype()), precision(result.dtype().accumulator()));
        let terms = || self.terms(step, result, result);
        let is_sum = |&x: &usize| {
            program.steps[x].op.is_contraction() || program.steps[x].op.method() == "sum"
        };
        match (op, op.method()) {
            _ if reads_bits(op) => operands.iter().all(|&x| !self.usages[x].has_nan),
            (Op::Rounded(op), _) => is_clear_of_halves(&op.apply(&x)),
            (Op::Jvp | Op::Vjp, _) => self.is_exact_derivative(program, operands),
            (Op::Binary(_), "multiply") => bits(0) + bits(1) <= wide,
            // On a mesh, what is added to a sum may become one of its terms.
            (Op::Binary(_), "add") if operands.iter().any(is_sum) => {
                bits(0) + bits(1) + 1.0 <= narrow
            }
            _ if op.is_contraction() => bits(0) + bits(1) + terms().log2() <= wide,
            (_, "square") => 2.0 * bits(0) <= wide,
            (_, "pow") => !result.dtype().is_float(),
            (_, "sum" | "mean" | "cumsum") => bits(0) + terms().log2() <= wide,
            (_, "prod" | "cumprod") => bits(0) * terms() <= wide,
            (Op::Update(..), "add") => bits(0) + bits(1) + terms().log2() <= narrow,
            (Op::Update(..), "multiply") => bits(0) + bits(1) * terms() <= narrow,
            _ => true,
        }
    }

    /// Bounds the bits of every tangent and cotangent on the way, by what each step can add.
    fn is_exact_derivative(&self, program: &Program, operands: &[usize]) -> bool {
        let &[first, last, seed] = operands else {
            unreachable!("a derivative has three operands")
        };
        let path = program.path(first, last);
        let (mut bits, mut room) = (self.usages[seed].bits, precision(self.values[first].dtype()));
        for &position in path.iter().filter(|&&position| self.values[position].dtype().is_float()) {
            let (step, result) = (&program.steps[position], &self.values[position]);
            let varying = || step.operands.iter().filter(|&x| *x == first || path.contains(x));
            let fans = varying().map(|&x| self.terms(step, result, &self.values[x]));
            let factor = step.operands.iter().map(|&x| self.usages[x].bits).fold(0.0, f64::max);
            room = room.min(precision(result.dtype()));
            bits += fans.sum::<f64>().log2();
            bits += match (&step.op, step.op.method()) {
                (Op::Binary(_), "multiply") => factor,
                (op, _) if op.is_contraction() => factor,
                (_, "square") => factor + 1.0,
                (_, "maximum" | "minimum") => 1.0,
                (Op::Rounded(_) | Op::Jvp | Op::Vjp, _) => return false,
                (_, "" | "add" | "subtract" | "set" | "sum" | "cumsum" | "sort") => 0.0,
                (_, "negative" | "abs" | "floor" | "materialize" | "stop_gradient") => 0.0,
                _ => return false,
            };
        }
        // A value with several users adds up their cotangents.
        bits + (path.len() as f64 + 1.0).log2() <= room
    }
}

/// Whether no cell is within 4 ULP of where rounding to the grid turns.
fn is_clear_of_halves(x: &Array) -> bool {
    let error = (3.0 - precision(x.dtype())).exp2();
    let is_clear = |x: f64| !x.is_finite() || (x.fract().abs() - 0.5).abs() > error * x.abs();
    Cells::read(x).is_ok_and(|cells| cells.iter().all(|cell| is_clear(cell.to_float() / GRID)))
}
