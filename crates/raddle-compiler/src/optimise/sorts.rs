//! Turns every sort into one of `i32` or `i64` keys.

use super::simplify::Simplifier;
use raddle_base::{Affine, BinaryOp, Combiner, Comparison, DType, Scalar, ScalarOp, UnaryOp};
use raddle_graph::{Op, Type, Value};

fn key_type(dtype: DType) -> DType {
    if dtype.bytes() == 8 { DType::I64 } else { DType::I32 }
}

/// The float that is as wide as the keys of `dtype`.
fn carrier(dtype: DType) -> DType {
    if dtype.bytes() == 8 { DType::F64 } else { DType::F32 }
}

impl Simplifier<'_> {
    fn with_number(&mut self, op: BinaryOp, x: Value, number: i64) -> Value {
        let kind = self.graph[x].kind.clone();
        let value = Scalar::from(number).cast(kind.dtype);
        let number = self.add(Op::Fill { value, shape: kind.shape }, &[]);
        self.scalar(ScalarOp::Binary(op), &[x, number])
    }

    /// Takes the bits of a `dtype` to a signed integer of the same order, and back.
    fn reordered(&mut self, bits: Value, dtype: DType) -> Value {
        let sign = 8 * key_type(dtype).bytes() as i64 - 1;
        match dtype {
            DType::U32 | DType::U64 => self.with_number(BinaryOp::Xor, bits, 1 << sign),
            _ if dtype.is_float() => {
                let signs = self.with_number(BinaryOp::ShiftRight, bits, sign);
                let flips = self.with_number(BinaryOp::And, signs, i64::MAX >> (63 - sign));
                self.scalar(ScalarOp::Binary(BinaryOp::Xor), &[bits, flips])
            }
            _ => bits,
        }
    }

    /// Keys in the order of `x`. With `ties`, both zeros have one key, and so have all NaNs.
    fn keys(&mut self, x: Value, ties: bool) -> Value {
        let dtype = self.graph[x].kind.dtype;
        if !dtype.is_float() {
            let bits = self.scalar(ScalarOp::Cast(key_type(dtype)), &[x]);
            return self.reordered(bits, dtype);
        }
        let mut x = self.scalar(ScalarOp::Cast(carrier(dtype)), &[x]);
        let is_nan = self.scalar(ScalarOp::Compare(Comparison::NotEqual), &[x, x]);
        let mut last = self.scalar(ScalarOp::Unary(UnaryOp::Abs), &[x]);
        if ties {
            last = self.graph.fill(&self.graph[x].kind.clone(), f64::NAN.abs(), self.source);
            x = self.with_number(BinaryOp::Add, x, 0);
        }
        let x = self.scalar(ScalarOp::Select, &[is_nan, last, x]);
        let bits = self.scalar(ScalarOp::Bitcast(key_type(dtype)), &[x]);
        self.reordered(bits, dtype)
    }

    /// One long line of the 256 keys from `least` on, sorted by counting them.
    fn counted(&mut self, keys: Value, least: i64) -> Option<Value> {
        const SHORTEST: i64 = 4096;
        let [length] = &self.graph[keys].kind.shape[..] else { return None };
        let length =
            length.known().filter(|length| (SHORTEST..i32::MAX.into()).contains(length))?;
        // For each cell of a table, how many of `positions` are no greater.
        let mut reached = |positions: Value, least: i64, cells: i64| {
            let ones = self.graph.fill(&self.graph[positions].kind.clone(), 1.0, self.source);
            let positions = self.with_number(BinaryOp::Subtract, positions, least);
            let table = self.graph.fill(&Type::new(DType::I32, &[cells.into()]), 0.0, self.source);
            let operands = [table, ones, self.scalar(ScalarOp::Cast(DType::I64), &[positions])];
            let counts = self.add(Op::Scatter(Some(Combiner::Add)), &operands);
            self.add(Op::Scan { axis: 0, combiner: Combiner::Add, reverse: false }, &[counts])
        };
        let ends = reached(keys, least, 256);
        let passed = reached(ends, 0, length + 1);
        let passed = self.view(passed, Affine::identity(1), &[length.into()]);
        Some(self.with_number(BinaryOp::Add, passed, least))
    }

    pub fn sort(&mut self, x: Value) -> Value {
        let (dtype, keys) = (self.graph[x].kind.dtype, self.keys(x, false));
        let sorted = match dtype {
            DType::Bool | DType::U8 => self.counted(keys, 0),
            DType::I8 => self.counted(keys, i8::MIN.into()),
            _ => None,
        };
        let sorted = sorted.unwrap_or_else(|| self.add(Op::Sort, &[keys]));
        let mut bits = self.reordered(sorted, dtype);
        if dtype.is_float() {
            bits = self.scalar(ScalarOp::Bitcast(carrier(dtype)), &[bits]);
        }
        self.scalar(ScalarOp::Cast(dtype), &[bits])
    }

    /// Where a key and its position fit in one integer, sorting those is stable.
    pub fn argsort(&mut self, x: Value) -> Value {
        let (kind, keys) = (self.graph[x].kind.clone(), self.keys(x, true));
        let key_bits =
            if kind.dtype.is_float() { carrier(kind.dtype) } else { kind.dtype }.bytes() as i64 * 8;
        let length = kind.shape[kind.rank() - 1].greatest(self.graph);
        let position_bits = i64::from(length.max(1).ilog2()) + 1;
        let dtype = if key_bits + position_bits < 32 { DType::I32 } else { DType::I64 };
        let keys = self.scalar(ScalarOp::Cast(dtype), &[keys]);
        if key_bits + position_bits >= 64 {
            return self.add(Op::ArgSort, &[keys]);
        }
        let positions =
            self.add(Op::Iota { value: Affine::variable(kind.rank() - 1), shape: kind.shape }, &[]);
        let parts = [
            self.with_number(BinaryOp::ShiftLeft, keys, position_bits),
            self.scalar(ScalarOp::Cast(dtype), &[positions]),
        ];
        let packed = self.scalar(ScalarOp::Binary(BinaryOp::Or), &parts);
        let sorted = self.add(Op::Sort, &[packed]);
        let positions = self.with_number(BinaryOp::And, sorted, (1 << position_bits) - 1);
        self.scalar(ScalarOp::Cast(DType::I64), &[positions])
    }
}
