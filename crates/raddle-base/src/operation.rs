//! Scalar operations: their types and the values that define them.
//!
//! [`ScalarOp::evaluate`] is the reference. Generated code matches it exactly, but for the
//! elementary functions, which are within 2 ULP, and for the sign and payload of a NaN.

use crate::{DType, Kind, Scalar};

/// An operation whose operand and result have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum UnaryOp {
    Negate,
    Abs,
    /// -1, 0 or 1. A float zero or NaN is kept.
    Sign,
    /// Bitwise on integers, logical on bools.
    Not,
    Floor,
    Ceil,
    Trunc,
    /// Halves go to the even neighbour.
    Round,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
}

/// An operation whose two operands and result have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Rounds down. Integer division by zero gives 0.
    FloorDivide,
    /// Takes the divisor's sign. An integer remainder by zero is 0.
    Remainder,
    /// An integer to a negative power is the truncated quotient: 0 unless the base is 1 or -1.
    Power,
    /// NaN wins, and -0 is below +0.
    Minimum,
    /// NaN wins, and +0 is above -0.
    Maximum,
    And,
    Or,
    Xor,
    /// A count that is negative or at least the width shifts every bit out.
    ShiftLeft,
    /// Arithmetic for signed types. Counts are read as for `ShiftLeft`.
    ShiftRight,
    Atan2,
    Hypot,
    CopySign,
}

/// A comparison of two values of one type. Only `NotEqual` holds for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

/// Any operation on scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ScalarOp {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(Comparison),
    /// `if first { second } else { third }`.
    Select,
    /// `first * second + third` on `f32` or `f64`, rounded once.
    MultiplyAdd,
    /// Converts as [`Scalar::cast`] does.
    Cast(DType),
    /// Reads the same bits as another type of the same width, which is not `Bool`.
    Bitcast(DType),
}

/// A built-in associative and commutative operator. On bools only `Minimum` (all) and `Maximum`
/// (any) apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Combiner {
    Add,
    Multiply,
    Minimum,
    Maximum,
}

impl Combiner {
    /// The scalar operation that combines two values.
    pub fn operation(self) -> ScalarOp {
        ScalarOp::Binary(match self {
            Combiner::Add => BinaryOp::Add,
            Combiner::Multiply => BinaryOp::Multiply,
            Combiner::Minimum => BinaryOp::Minimum,
            Combiner::Maximum => BinaryOp::Maximum,
        })
    }

    /// The value that changes no other, not even -0. A scan starts from it.
    pub fn identity(self, dtype: DType) -> Scalar {
        if self == Combiner::Add && dtype.is_float() {
            Scalar::from_float(dtype, -0.0)
        } else {
            self.neutral(dtype)
        }
    }

    /// The result of combining no values. As in NumPy, a float sum starts from +0.
    pub fn neutral(self, dtype: DType) -> Scalar {
        match self {
            Combiner::Add => Scalar::from_integer(dtype, 0),
            Combiner::Multiply => Scalar::from_integer(dtype, 1),
            Combiner::Minimum => Scalar::from_float(dtype, f64::INFINITY),
            Combiner::Maximum if dtype == DType::Bool => Scalar::from(false),
            Combiner::Maximum => Scalar::from_float(dtype, f64::NEG_INFINITY),
        }
    }
}

impl UnaryOp {
    /// Every unary operation.
    pub const ALL: [UnaryOp; 28] = {
        use UnaryOp::*;
        [
            Negate, Abs, Sign, Not, Floor, Ceil, Trunc, Round, Sqrt, Exp, Expm1, Log, Log1p, Log2,
            Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf,
        ]
    };

    /// Whether the operation is defined on `dtype`.
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            UnaryOp::Negate | UnaryOp::Abs | UnaryOp::Sign => dtype != DType::Bool,
            UnaryOp::Not => !dtype.is_float(),
            _ => dtype.is_float(),
        }
    }

    fn of_integer(self, x: i128, dtype: DType) -> i128 {
        match self {
            UnaryOp::Negate => -x,
            UnaryOp::Abs => x.abs(),
            UnaryOp::Sign => x.signum(),
            _ if dtype == DType::Bool => 1 - x,
            _ => !x,
        }
    }

    fn of_float(self, x: f64) -> f64 {
        use UnaryOp::*;
        match self {
            Negate => -x,
            Abs => x.abs(),
            Sign if x == 0.0 => x,
            Sign => x.signum(),
            Not => unreachable!("`Not` does not accept floats"),
            Floor => x.floor(),
            Ceil => x.ceil(),
            Trunc => x.trunc(),
            Round => x.round_ties_even(),
            Sqrt => x.sqrt(),
            Exp => libm::exp(x),
            Expm1 => libm::expm1(x),
            Log => libm::log(x),
            Log1p => libm::log1p(x),
            Log2 => libm::log2(x),
            Log10 => libm::log10(x),
            Sin => libm::sin(x),
            Cos => libm::cos(x),
            Tan => libm::tan(x),
            Asin => libm::asin(x),
            Acos => libm::acos(x),
            Atan => libm::atan(x),
            Sinh => libm::sinh(x),
            Cosh => libm::cosh(x),
            Tanh => libm::tanh(x),
            Asinh => libm::asinh(x),
            Acosh if x < 1.0 => f64::NAN,
            Acosh => libm::acosh(x),
            Atanh => libm::atanh(x),
            Erf => libm::erf(x),
        }
    }
}

impl BinaryOp {
    /// Every binary operation.
    pub const ALL: [BinaryOp; 17] = {
        use BinaryOp::*;
        [
            Add,
            Subtract,
            Multiply,
            Divide,
            FloorDivide,
            Remainder,
            Power,
            Minimum,
            Maximum,
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRight,
            Atan2,
            Hypot,
            CopySign,
        ]
    };

    /// Whether the operation is defined on `dtype`.
    pub fn accepts(self, dtype: DType) -> bool {
        use BinaryOp::*;
        match self {
            Minimum | Maximum => true,
            Add | Subtract | Multiply | FloorDivide | Remainder | Power => dtype != DType::Bool,
            And | Or | Xor => !dtype.is_float(),
            ShiftLeft | ShiftRight => dtype.is_integer(),
            Divide | Atan2 | Hypot | CopySign => dtype.is_float(),
        }
    }

    fn of_integers(self, x: i128, y: i128, dtype: DType) -> i128 {
        use BinaryOp::*;
        let floor_divide = || x / y - i128::from(x % y != 0 && (x < 0) != (y < 0));
        let count = if (0..i128::from(dtype.bits())).contains(&y) { y as u32 } else { 64 };
        match self {
            Add => x + y,
            Subtract => x - y,
            Multiply => x.wrapping_mul(y),
            FloorDivide | Remainder if y == 0 => 0,
            FloorDivide => floor_divide(),
            Remainder => x - floor_divide() * y,
            Power if y < 0 && x.abs() != 1 => 0,
            Power => (0..64).rev().fold(1i128, |power, bit| {
                power.wrapping_mul(power).wrapping_mul(if y >> bit & 1 == 1 { x } else { 1 })
            }),
            Minimum => x.min(y),
            Maximum => x.max(y),
            And => x & y,
            Or => x | y,
            Xor => x ^ y,
            ShiftLeft => x << count,
            ShiftRight => x >> count,
            Divide | Atan2 | Hypot | CopySign => unreachable!("{self:?} accepts only floats"),
        }
    }

    fn of_floats(self, x: f64, y: f64, dtype: DType) -> f64 {
        use BinaryOp::*;
        let round = |value| Scalar::from_float(dtype.accumulator(), value).to_float();
        let wraps = |remainder: f64| remainder != 0.0 && (remainder < 0.0) != (y < 0.0);
        match self {
            Add => x + y,
            Subtract => x - y,
            Multiply => x * y,
            Divide => x / y,
            FloorDivide if y == 0.0 => x / y,
            // NumPy's steps, each rounded in the type that it computes in.
            FloorDivide => {
                let quotient = round(round(x - x % y) / y);
                let quotient = if wraps(x % y) { round(quotient - 1.0) } else { quotient };
                match quotient.floor() {
                    _ if quotient == 0.0 => 0f64.copysign(x / y),
                    floor if quotient - floor > 0.5 => floor + 1.0,
                    floor => floor,
                }
            }
            Remainder if x % y == 0.0 => 0f64.copysign(y),
            Remainder if wraps(x % y) => x % y + y,
            Remainder => x % y,
            Power => libm::pow(x, y),
            Minimum | Maximum if x.is_nan() || y.is_nan() => f64::NAN,
            Minimum => std::cmp::min_by(x, y, f64::total_cmp),
            Maximum => std::cmp::max_by(x, y, f64::total_cmp),
            Atan2 => libm::atan2(x, y),
            Hypot => libm::hypot(x, y),
            CopySign => x.copysign(y),
            And | Or | Xor | ShiftLeft | ShiftRight => unreachable!("{self:?} accepts no floats"),
        }
    }
}

impl Comparison {
    /// Whether the comparison holds between two values.
    pub fn holds<T: PartialOrd>(self, x: T, y: T) -> bool {
        match self {
            Comparison::Equal => x == y,
            Comparison::NotEqual => x != y,
            Comparison::Less => x < y,
            Comparison::LessEqual => x <= y,
        }
    }
}

impl ScalarOp {
    /// The type of the result, or `None` if the operation is not defined on these operands.
    pub fn result(self, operands: &[DType]) -> Option<DType> {
        match (self, operands) {
            (ScalarOp::Unary(op), &[x]) => op.accepts(x).then_some(x),
            (ScalarOp::Binary(op), &[x, y]) => (x == y && op.accepts(x)).then_some(x),
            (ScalarOp::Compare(_), &[x, y]) => (x == y).then_some(DType::Bool),
            (ScalarOp::Select, &[DType::Bool, x, y]) => (x == y).then_some(x),
            (ScalarOp::MultiplyAdd, &[x @ (DType::F32 | DType::F64), y, z]) => {
                (x == y && x == z).then_some(x)
            }
            (ScalarOp::Cast(to), &[_]) => Some(to),
            (ScalarOp::Bitcast(to), &[from]) => {
                (to.bytes() == from.bytes() && to != DType::Bool).then_some(to)
            }
            _ => None,
        }
    }

    /// The result for operands that [`ScalarOp::result`] accepts.
    pub fn evaluate(self, operands: &[Scalar]) -> Scalar {
        let dtype = operands[0].dtype();
        let float = |position: usize| operands[position].to_float();
        let integer = |position: usize| operands[position].to_integer();
        match (self, dtype.kind()) {
            (ScalarOp::Unary(op), Kind::Float) => Scalar::from_float(dtype, op.of_float(float(0))),
            (ScalarOp::Unary(op), _) => {
                Scalar::from_integer(dtype, op.of_integer(integer(0), dtype))
            }
            (ScalarOp::Binary(op), Kind::Float) => {
                Scalar::from_float(dtype, op.of_floats(float(0), float(1), dtype))
            }
            (ScalarOp::Binary(op), _) => {
                Scalar::from_integer(dtype, op.of_integers(integer(0), integer(1), dtype))
            }
            (ScalarOp::Compare(op), Kind::Float) => op.holds(float(0), float(1)).into(),
            (ScalarOp::Compare(op), _) => op.holds(integer(0), integer(1)).into(),
            (ScalarOp::Select, _) => operands[if integer(0) != 0 { 1 } else { 2 }],
            (ScalarOp::MultiplyAdd, _) if dtype == DType::F32 => {
                (float(0) as f32).mul_add(float(1) as f32, float(2) as f32).into()
            }
            (ScalarOp::MultiplyAdd, _) => float(0).mul_add(float(1), float(2)).into(),
            (ScalarOp::Cast(to), _) => operands[0].cast(to),
            (ScalarOp::Bitcast(to), _) => Scalar::from_bits(to, operands[0].bits()),
        }
    }

    /// The operation's name in lower case, for messages and dumps.
    pub fn name(self) -> String {
        match self {
            ScalarOp::Unary(op) => format!("{op:?}"),
            ScalarOp::Binary(op) => format!("{op:?}"),
            ScalarOp::Compare(op) => format!("{op:?}"),
            other => format!("{other:?}"),
        }
        .to_lowercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(op: BinaryOp, x: impl Into<Scalar>, y: impl Into<Scalar>) -> Scalar {
        ScalarOp::Binary(op).evaluate(&[x.into(), y.into()])
    }

    #[test]
    fn division_rounds_down_and_never_traps() {
        assert_eq!(binary(BinaryOp::FloorDivide, -9i8, 4i8), (-3i8).into());
        assert_eq!(binary(BinaryOp::Remainder, 125i8, -30i8), (-25i8).into());
        assert_eq!(binary(BinaryOp::FloorDivide, 7i64, 0i64), 0i64.into());
        assert_eq!(binary(BinaryOp::FloorDivide, i64::MIN, -1i64), i64::MIN.into());
        assert_eq!(binary(BinaryOp::FloorDivide, 1.0, 0.1), 9.0.into());
        assert_eq!(binary(BinaryOp::Remainder, -1.0, f64::INFINITY), f64::INFINITY.into());
    }

    #[test]
    fn integers_wrap_and_casts_saturate() {
        assert_eq!(binary(BinaryOp::Power, 3u8, 7u8), 139u8.into());
        assert_eq!(binary(BinaryOp::Power, -1i32, -3i32), (-1i32).into());
        assert_eq!(binary(BinaryOp::ShiftRight, -5i16, 99i16), (-1i16).into());
        assert_eq!(Scalar::from(300.5f32).cast(DType::U8), 255u8.into());
        assert_eq!(Scalar::from(f64::NAN).cast(DType::I32), 0i32.into());
    }
}
