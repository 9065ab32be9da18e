//! The instructions that become part of their users on every machine.

use super::Fold;
use super::usage::known;
use raddle_kernel::{Binary, Conversion, Function, Op, Unary, Value};

/// Whether `value` is a mask that `user` tests, or may hand on to a test.
pub fn is_test(function: &Function, value: Value, user: &Op) -> bool {
    let kind = function[value].kind;
    kind.lane.is_mask()
        && match *user {
            Op::Select(mask, ..) => mask == value,
            Op::If(_) | Op::Repeat(_) | Op::ReturnIf(_) => kind.lanes == 1,
            Op::Convert(Conversion::Resize, _) => kind.lanes == 1,
            Op::Binary(Binary::Xor, _, y) => kind.lanes == 1 && known(function, y).is_some(),
            _ => false,
        }
}

/// Whether `user` is a shift by `value`, which as a constant is part of the instruction.
pub fn is_shift_count(value: Value, user: &Op) -> bool {
    use Binary::{ShiftLeft, ShiftRight, ShiftRightUnsigned};
    match *user {
        Op::Binary(ShiftLeft | ShiftRight | ShiftRightUnsigned, _, count) => count == value,
        _ => false,
    }
}

/// What [`Machine::fold`](super::Machine::fold) says where it has no rule of its own.
pub fn common(function: &Function, value: Value, user: &Op) -> Fold {
    use Binary::{Add, ShiftLeft, Xor};
    let (kind, is_test) = (function[value].kind, is_test(function, value, user));
    let is_scalar_integer = kind.lanes == 1 && !kind.lane.is_float();
    match (&function[value].op, user) {
        (Op::Convert(Conversion::Resize, _), _) if is_test && kind.lanes == 1 => Fold::Always,
        (&Op::Binary(Xor, _, y), _) if is_test && known(function, y).is_some() => Fold::Once,
        (Op::Unary(Unary::Negate, _), Op::MultiplyAdd(..)) => Fold::Always,
        (&Op::Binary(ShiftLeft, _, count), Op::Binary(Add, ..))
            if is_scalar_integer && matches!(known(function, count), Some(1..=3)) =>
        {
            Fold::Once
        }
        // A carried pointer that advances after its last use can advance in place.
        (Op::Binary(Add, ..), Op::For(_) | Op::Repeat(_)) if is_scalar_integer => Fold::Once,
        _ => Fold::Never,
    }
}
