//! Failed checks. Each has a rank that follows the order of the loops, and the least is the one on record.

use crate::emit::evaluate::Evaluation;
use crate::nest::{Expression, Term};
use raddle_kernel::gpu::{Atomic, Gpu};
use raddle_kernel::{Address, Binary, Builder, Value};

/// Where failures go, and the ranks that they may take.
#[derive(Clone, Copy)]
pub struct Failures {
    /// The address of the record and the launch's number, unless the program has no checks.
    pub record: Option<[Value; 2]>,
    /// A word of shared memory that tells the rest of the block.
    pub flag: Option<Value>,
    first_rank: Value,
    /// How many low bits of a rank are left.
    bits: u32,
}

impl Failures {
    pub fn new(builder: &mut Builder, record: Option<[Value; 2]>) -> Failures {
        Failures { record, flag: None, first_rank: builder.index(0), bits: 48 }
    }

    /// The ranks of one of `most` parts that come in order.
    pub fn part(self, builder: &mut Builder, number: Value, most: i64) -> Failures {
        let bits = self.bits - (most.max(1).ilog2() + 1).min(self.bits / 2);
        Failures {
            first_rank: super::scaled(builder, number, 1 << bits, self.first_rank),
            bits,
            ..self
        }
    }

    /// Records that the check in `term` has failed at the point of `evaluation`.
    pub fn record(
        &self,
        builder: &mut Builder,
        evaluation: &Evaluation,
        (term, check): (Term, usize),
        values: [Value; 2],
    ) {
        let (nest, mut rank) = (evaluation.kernel.nest, builder.index(0));
        for (extent, &(position, further)) in nest.extents.iter().zip(&evaluation.point.positions) {
            let extent = evaluation.kernel.scope.value(builder, extent);
            let earlier = builder.multiply(rank, extent);
            rank = builder.binary_with(Binary::Add, earlier, further);
            rank = position.map_or(rank, |position| builder.add(rank, position));
        }
        let checks = |terms: &[(Expression, _)]| {
            terms.iter().filter(|x| matches!(x.0, Expression::Check(..))).count() as i64
        };
        let first =
            builder.binary_with(Binary::Add, self.first_rank, checks(&nest.body.0[..term.0]));
        let rank = super::scaled(builder, rank, checks(&nest.body.0), first);
        let ([record, launch], number) = (
            self.record.expect("a program with checks has a record"),
            builder.index(check as i64 + 1),
        );
        builder.gpu(Gpu::Fail([record, launch, rank, number, values[0], values[1]]));
        if let Some(flag) = self.flag {
            builder.gpu(Gpu::Atomic(Atomic::Greater, Address::new(flag, 0), number));
        }
    }
}
