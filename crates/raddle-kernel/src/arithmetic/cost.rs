//! What the compiler needs to know of an operation before it emits it.

use super::{apply, lane};
use crate::{Binary, Block, Builder, Conversion, Function, Op, Target, Type, Unary};
use raddle_base::{BinaryOp, DType, ScalarOp};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The cost of a division or a square root.
const DIVISION: u32 = 7;

/// How often a loop is taken to run.
const TRIPS: u32 = 4;

/// The width of the widest vector lane that [`apply`] uses for `op`: 4 or 8.
pub fn lanes_bytes(op: ScalarOp, dtypes: &[DType]) -> usize {
    match (op, dtypes[0]) {
        (
            ScalarOp::Binary(BinaryOp::FloorDivide | BinaryOp::Remainder),
            DType::I32 | DType::U32,
        ) => 8,
        _ => dtypes.iter().chain(&op.result(dtypes)).map(|d| d.bytes()).fold(4, usize::max),
    }
}

/// About how many vector instructions `op` takes on its usual path, with no constant operand.
pub fn cost(op: ScalarOp, dtypes: &[DType]) -> u32 {
    thread_local! {
        static COSTS: RefCell<FxHashMap<(ScalarOp, DType), u32>> = RefCell::default();
    }
    // The last operand's type decides those of the others.
    let key = (op, dtypes[dtypes.len() - 1]);
    COSTS.with_borrow_mut(|costs| *costs.entry(key).or_insert_with(|| measure(op, dtypes)))
}

/// Emits the operation and counts, so that the figures follow the code.
fn measure(op: ScalarOp, dtypes: &[DType]) -> u32 {
    let mut builder = Builder::default();
    let lanes = (Target::AVX2.vector_bytes / lanes_bytes(op, dtypes)) as u8;
    let unknown = |(position, &dtype)| {
        builder.pure(Op::Argument(position), Type { lane: lane(dtype), lanes })
    };
    let operands: Vec<_> = (0..).zip(dtypes).map(unknown).collect();
    let result = apply(&mut builder, op, dtypes, &operands);
    builder.effect(Op::ReturnIf(result));
    let function = builder.finish();
    block_cost(&function, &function.body)
}

fn block_cost(function: &Function, block: &Block) -> u32 {
    let costs = block.instructions.iter().map(|&value| match &function[value].op {
        Op::Argument(_) | Op::ReturnIf(_) | Op::Convert(Conversion::Bits, _) => 0,
        Op::Unary(Unary::Sqrt, _) => DIVISION,
        Op::Binary(Binary::Divide | Binary::DivideUnsigned, ..) => DIVISION,
        Op::Repeat(repeat) => TRIPS * block_cost(function, &repeat.body),
        _ => 1,
    });
    costs.sum()
}
