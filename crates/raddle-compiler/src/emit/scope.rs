//! What the function being emitted knows: the run-time integers behind its sizes, and its pointers.

use super::Module;
use crate::nest::ArrayId;
use raddle_base::{Atom, Bounds, DType, Size};
use raddle_kernel::{Binary, Builder, Target, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;

/// A few integers, in ascending order.
pub type Choices = SmallVec<i64, 4>;

/// What is known of a run-time integer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Range {
    pub least: i64,
    pub greatest: i64,
    /// Every value that it can have, if there are few: a band's rows are usually one of two numbers.
    pub choices: Option<Choices>,
}

impl Range {
    /// Any integer from `least` to `greatest`.
    pub fn between(least: i64, greatest: i64) -> Range {
        Range { least, greatest, choices: None }
    }
}

/// What is known of the memory behind a pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Memory {
    pub dtype: DType,
    /// Pointers with different numbers here never reach the same bytes.
    pub buffer: usize,
    /// Whether what is written here would leave the caches before it is read.
    pub streams: bool,
    /// Whether `streams` holds and the pointer is aligned to a vector.
    pub is_aligned: bool,
    /// How many elements past a vector's boundary it probably is, if that is known. Only speed rests on it.
    pub skew: Option<i64>,
    /// Whether it is scratch, which is in cache however it is walked.
    pub is_near: bool,
    /// Whether the function may write it elsewhere, or may read it only where the nest does.
    pub changes: bool,
}

impl Memory {
    /// Part of a stage's workspace.
    pub fn scratch(dtype: DType) -> Memory {
        Memory {
            dtype,
            buffer: usize::MAX,
            streams: false,
            is_aligned: false,
            skew: Some(0),
            is_near: true,
            changes: false,
        }
    }
}

/// The builder is kept apart, because the bodies of its loops borrow it while they use this.
pub struct Scope<'m> {
    pub module: &'m Module,
    /// Whether the code runs for so long that a little speed is worth compiling more of it.
    pub is_hot: bool,
    /// Where a GPU's kernel records a check that fails.
    pub failures: Option<super::gpu::Failures>,
    variables: RefCell<FxHashMap<Atom, (Value, Range)>>,
    pointers: RefCell<Vec<(Value, Memory)>>,
}

impl<'m> Scope<'m> {
    pub fn new(module: &'m Module, is_hot: bool) -> Scope<'m> {
        Scope {
            module,
            is_hot,
            failures: None,
            variables: RefCell::default(),
            pointers: RefCell::default(),
        }
    }

    pub fn target(&self) -> &Target {
        &self.module.target
    }

    pub fn define(&self, atom: Atom, value: Value, range: Range) {
        self.variables.borrow_mut().insert(atom, (value, range));
    }

    /// A size that stands for `value`.
    pub fn variable(&self, builder: &Builder, value: Value, range: Range) -> Size {
        match builder.known(value) {
            Some(number) => number.into(),
            None if range.least == range.greatest => range.least.into(),
            None => {
                let atom = Atom { id: self.variables.borrow().len() as u32, scope: u64::MAX };
                self.define(atom, value, range);
                atom.into()
            }
        }
    }

    pub fn definition(&self, atom: Atom) -> (Value, Range) {
        self.variables.borrow()[&atom].clone()
    }

    pub fn add_pointer(&self, value: Value, memory: Memory) -> ArrayId {
        self.pointers.borrow_mut().push((value, memory));
        ArrayId(self.pointers.borrow().len() - 1)
    }

    pub fn pointer(&self, array: ArrayId) -> (Value, Memory) {
        self.pointers.borrow()[array.0]
    }

    /// The type of the elements behind a pointer.
    pub fn dtype(&self, array: ArrayId) -> DType {
        self.pointer(array).1.dtype
    }

    /// The value of `size`.
    pub fn value(&self, builder: &mut Builder, size: &Size) -> Value {
        if let Some(number) = size.known() {
            return builder.index(number);
        }
        let zero = builder.index(0);
        size.terms().iter().rev().fold(zero, |sum, term| {
            let coefficient = builder.index(term.coefficient);
            let product = term
                .atoms
                .iter()
                .fold(coefficient, |x, &atom| builder.multiply(x, self.definition(atom).0));
            builder.add(sum, product)
        })
    }

    /// The address `offset` elements on from `array`.
    pub fn advance(&self, builder: &mut Builder, array: ArrayId, offset: &Size) -> Value {
        let (pointer, memory) = self.pointer(array);
        let bytes = self.value(builder, &(offset * memory.dtype.bytes()));
        builder.add(pointer, bytes)
    }

    /// Every value that `size` can have, if there are few.
    pub fn choices(&self, size: &Size) -> Option<Choices> {
        let Some(atom) = size.atoms().next() else {
            return Some(size.known().into_iter().collect());
        };
        let mut all = Choices::new();
        for choice in self.definition(atom).1.choices? {
            all.extend(self.choices(&size.replacing(atom, &choice.into()))?);
        }
        Some(sorted(all)).filter(|all| all.len() <= 4)
    }

    /// A size that stands for `size % unit`.
    pub fn left_over(&self, builder: &mut Builder, size: &Size, unit: i64) -> Size {
        let (value, choices) = (self.value(builder, size), self.remainders(size, unit));
        let whole = round_down(builder, value, unit);
        let (left, least, greatest) =
            (builder.subtract(value, whole), choices[0], choices[choices.len() - 1]);
        self.variable(builder, left, Range { least, greatest, choices: Some(choices) })
    }

    /// Every value that `size % unit` can have.
    pub fn remainders(&self, size: &Size, unit: i64) -> Choices {
        match self.choices(size) {
            Some(choices) => sorted(choices.iter().map(|choice| choice % unit).collect()),
            None if size.divide_exactly(&unit.into()).is_some() => smallvec::from_elem(0, 1),
            None => (0..unit).collect(),
        }
    }
}

pub fn sorted(mut choices: Choices) -> Choices {
    choices.sort_unstable();
    choices.dedup();
    choices
}

/// What `size` leaves over when divided by the number `unit`, if its atoms make no difference to that.
pub fn remainder(size: &Size, unit: &Size) -> Option<i64> {
    let constant = size.substitute(&mut |_| Size::ZERO);
    (size - &constant).divide_exactly(unit)?;
    Some(constant.known()?.rem_euclid(unit.known()?))
}

/// `value`, which is not negative, rounded down to a multiple of `unit`.
pub fn round_down(builder: &mut Builder, value: Value, unit: i64) -> Value {
    let units = builder.binary_with(Binary::DivideUnsigned, value, unit);
    builder.binary_with(Binary::Multiply, units, unit)
}

impl Bounds for Scope<'_> {
    fn bounds(&self, atom: Atom) -> (Size, Size) {
        let range = self.definition(atom).1;
        (range.least.into(), range.greatest.into())
    }
}
