//! Grows a program by proposing motifs at random and keeping those that the oracle accepts.

use super::input::{Fill, Input, Passing};
use super::motifs::MOTIFS;
use super::oracle::{Oracle, count};
use super::program::{Op, Program, Step};
use super::run::{Plan, traces};
use fastrand::Rng;
use raddle::DType;

/// How large programs are, and which share of them takes the slow back ends.
pub struct Scale {
    extents: &'static [usize],
    /// The fewest and the most cells of the first input. Other values may have up to twice the most.
    cells: (f64, f64),
    most_motifs: usize,
    interpreter_every: u64,
    c_every: u64,
}

impl Scale {
    /// Around the vector widths, with empty axes.
    pub const SMALL: Scale = Scale {
        extents: &[
            0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 31, 32, 33, 63, 64, 65,
        ],
        cells: (0.0, 600.0),
        most_motifs: 10,
        interpreter_every: 1,
        c_every: 100,
    };
    /// Tiled, unrolled and summed in chunks.
    pub const MEDIUM: Scale = Scale {
        extents: &[
            1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 63, 64, 65, 130, 257, 400, 2100,
        ],
        cells: (1e3, 2e4),
        most_motifs: 7,
        interpreter_every: 2,
        c_every: 40,
    };
    /// Cut into uneven bands and shared between threads.
    pub const LARGE: Scale = Scale {
        extents: &[1, 2, 3, 5, 8, 17, 33, 64, 65, 130, 257, 391, 512, 1031, 4099, 20_011, 70_001],
        cells: (4e4, 2e5),
        most_motifs: 5,
        interpreter_every: 5,
        c_every: 15,
    };

    pub fn plan(&self, seed: u64) -> Plan {
        let interpreter = seed.is_multiple_of(self.interpreter_every);
        Plan { interpreter, c: seed % self.c_every == 1, eager: seed.is_multiple_of(3), seed }
    }
}

pub struct Generator<'a> {
    pub rng: Rng,
    pub program: Program,
    pub oracle: Oracle,
    scale: &'a Scale,
    /// The type that most inputs have.
    dtype: DType,
    has_special_values: bool,
}

impl Generator<'_> {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    pub fn shape(&self, value: usize) -> Vec<usize> {
        self.oracle.values[value].extents().unwrap()
    }

    pub fn dtype(&self, value: usize) -> DType {
        self.oracle.values[value].dtype()
    }

    pub fn axis(&mut self, value: usize) -> Option<usize> {
        self.rng.choice(0..self.oracle.values[value].ndim())
    }

    pub fn extent(&mut self) -> usize {
        self.pick(self.scale.extents)
    }

    /// An extent that at most fills the scale when there are `others` cells for each position.
    pub fn extent_beside(&mut self, others: usize) -> usize {
        let most = (self.scale.cells.1 as usize / others.max(1)).max(2);
        let mut extents = std::iter::repeat_with(|| self.extent()).filter(|&extent| extent <= most);
        extents.next().max(extents.next()).unwrap()
    }

    /// Appends a step, if the oracle accepts it.
    pub fn push(&mut self, op: Op, operands: &[usize]) -> Option<usize> {
        self.program.steps.push(Step { op, operands: operands.to_vec() });
        if !self.oracle.accept(&self.program, 2.0 * self.scale.cells.1) {
            self.program.steps.pop();
            return None;
        }
        Some(self.program.steps.len() - 1)
    }

    pub fn filled(&mut self, dtype: DType, shape: &[usize], fill: Fill) -> Option<usize> {
        if shape.iter().map(|&extent| extent as f64).product::<f64>() > 2.0 * self.scale.cells.1 {
            return None;
        }
        let passing = self.pick(&[
            Passing::Donated,
            Passing::Donated,
            Passing::Borrowed,
            Passing::Guarded,
            Passing::Guarded,
        ]);
        let seed = self.rng.u16(..);
        self.push(Op::Input(Input { dtype, shape: shape.to_vec(), fill, passing, seed }), &[])
    }

    pub fn input(&mut self, dtype: DType, shape: &[usize]) -> Option<usize> {
        let rarity = self.pick(&[3, 1 + shape.iter().product::<usize>() / 3]);
        let fill = match self.has_special_values && self.rng.bool() {
            true => Fill::Special(rarity),
            false => self.pick(&[
                Fill::Whole(1),
                Fill::Whole(3),
                Fill::Whole(3),
                Fill::Whole(100),
                Fill::Any,
            ]),
        };
        self.filled(dtype, shape, fill)
    }

    /// An earlier value that `suits`, most often a recent one.
    pub fn earlier(&mut self, suits: impl Fn(&Self, usize) -> bool) -> Option<usize> {
        let mut choices: Vec<_> =
            (0..self.program.steps.len()).filter(|&x| suits(self, x)).collect();
        while choices.len() > 1 && self.one_in(2) {
            choices.pop();
        }
        choices.pop()
    }

    /// A value of just this shape, to go with `other`.
    pub fn shaped(&mut self, shape: &[usize], other: usize) -> Option<usize> {
        match self.earlier(|this, x| this.shape(x) == shape && x != other) {
            Some(value) if !self.one_in(3) => Some(value),
            _ => {
                let (own, any) = (self.dtype(other), self.pick(&DType::REAL));
                let dtype = self.pick(&[own, own, own, own, own, own, self.dtype, any]);
                self.input(dtype, shape)
            }
        }
    }

    /// A value that broadcasts to this shape, to go with `other`.
    pub fn partner(&mut self, shape: &[usize], other: usize) -> Option<usize> {
        let fits = |this: &Self, x: usize| {
            let own = this.shape(x);
            own.len() <= shape.len()
                && own.iter().rev().zip(shape.iter().rev()).all(|(x, y)| x == y || *x == 1)
        };
        match self.rng.u8(..10) {
            0 if self.dtype(other).is_float() => {
                let value = self.pick(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, f64::NEG_INFINITY]);
                self.push(Op::Float(value), &[])
            }
            0 | 1 => {
                let value = self.pick(&[0, 1, 2, 3, 7, 8, -1, -5]);
                self.push(Op::Integer(value), &[])
            }
            2..=5 => self.earlier(fits).or_else(|| self.shaped(shape, other)),
            6 | 7 => self.shaped(shape, other),
            _ => {
                let kept = &shape[self.rng.usize(..=shape.len()) / 2..];
                let shape: Vec<_> = kept.iter().map(|&extent| self.pick(&[extent, 1])).collect();
                self.shaped(&shape, other)
            }
        }
    }

    fn fresh_input(&mut self) -> Option<usize> {
        let (fewest, most) = self.scale.cells;
        loop {
            let rank = self.pick(&[0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4]);
            let shape: Vec<_> = (0..rank).map(|_| self.extent()).collect();
            if (fewest..=most).contains(&shape.iter().map(|&extent| extent as f64).product()) {
                return self.input(self.dtype, &shape);
            }
        }
    }

    /// Appends a motif and gives its result, or leaves the program as it was.
    fn grow(&mut self, latest: usize) -> Option<usize> {
        let length = self.program.steps.len();
        let fewest = self.scale.cells.0 / 8.0;
        let is_large = |this: &Self, x: usize| {
            count(&this.oracle.values[x]) >= fewest && !this.oracle.values[x].is_weak()
        };
        let subject = match self.rng.u8(..12) {
            0 => self.fresh_input(),
            1..=8 if is_large(self, latest) => Some(latest),
            _ => self.earlier(is_large),
        };
        let mut weighted = MOTIFS.iter().flat_map(|x| std::iter::repeat_n(x.1, x.0));
        let motif =
            weighted.nth(self.rng.usize(..MOTIFS.iter().map(|x| x.0).sum::<usize>())).unwrap();
        let result = subject.and_then(|subject| motif(self, subject)).filter(|&result| {
            self.program.outputs = vec![result];
            let program = self.program.pruned();
            !program.steps.iter().any(|x| matches!(x.op, Op::Argument(_))) || traces(&program)
        });
        if result.is_none() {
            self.program.steps.truncate(length);
            self.oracle.truncate(length);
        }
        result
    }
}

pub fn generate(scale: &Scale, seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let any = rng.choice(DType::REAL).unwrap();
    let dtype = rng.choice([DType::F32, DType::F32, DType::F64, any, any]).unwrap();
    let (program, oracle, has_special_values) =
        (Program::default(), Oracle::default(), rng.u8(..4) == 0);
    let mut generator = Generator { rng, program, oracle, scale, dtype, has_special_values };
    let mut results = vec![generator.fresh_input().unwrap()];
    for _ in 0..generator.rng.usize(1..=scale.most_motifs) {
        let latest = results[results.len() - 1];
        results.extend((0..10).find_map(|_| generator.grow(latest)));
    }
    let Generator { mut rng, mut program, .. } = generator;
    program.outputs.clear();
    for &result in results.iter().rev() {
        if !program.needed_by(&program.outputs)[result] || rng.u8(..8) == 0 {
            program.outputs.push(result);
        }
    }
    if rng.u8(..6) == 0 {
        program.outputs.push(rng.usize(..program.steps.len()));
    }
    rng.shuffle(&mut program.outputs);
    program.pruned()
}
