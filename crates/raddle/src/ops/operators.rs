//! Rust's operators on arrays.
//!
//! Only `f64` and `i64` may stand on the left, so that the type of `2.0 * &x` is inferred. Both are
//! weak, so neither widens an array of its kind.

use crate::Array;
use std::ops;

macro_rules! binary {
    ($($name:ident $method:ident, $assign:ident $assign_method:ident => $operation:ident;)*) => {$(
        binary!(@array $name $method $operation: Array, &Array);
        binary!(@host $name $method $operation: f64 Array, f64 &Array, i64 Array, i64 &Array);

        impl<T: Into<Array>> ops::$assign<T> for Array {
            #[track_caller]
            fn $assign_method(&mut self, other: T) {
                *self = Array::$operation(self, other);
            }
        }
    )*};
    (@array $name:ident $method:ident $operation:ident: $($left:ty),*) => {$(
        impl<T: Into<Array>> ops::$name<T> for $left {
            type Output = Array;

            #[track_caller]
            fn $method(self, other: T) -> Array {
                Array::$operation(&self, other)
            }
        }
    )*};
    (@host $name:ident $method:ident $operation:ident: $($left:ident $right:ty),*) => {$(
        impl ops::$name<$right> for $left {
            type Output = Array;

            #[track_caller]
            fn $method(self, other: $right) -> Array {
                Array::$operation(&self.into(), other)
            }
        }
    )*};
}

binary! {
    Add add, AddAssign add_assign => add;
    Sub sub, SubAssign sub_assign => subtract;
    Mul mul, MulAssign mul_assign => multiply;
    Div div, DivAssign div_assign => divide;
    Rem rem, RemAssign rem_assign => remainder;
    BitAnd bitand, BitAndAssign bitand_assign => bitwise_and;
    BitOr bitor, BitOrAssign bitor_assign => bitwise_or;
    BitXor bitxor, BitXorAssign bitxor_assign => bitwise_xor;
    Shl shl, ShlAssign shl_assign => shift_left;
    Shr shr, ShrAssign shr_assign => shift_right;
}

macro_rules! unary {
    ($($name:ident $method:ident for $operand:ty => $operation:ident;)*) => {$(
        impl ops::$name for $operand {
            type Output = Array;

            #[track_caller]
            fn $method(self) -> Array {
                self.$operation()
            }
        }
    )*};
}

unary! {
    Neg neg for Array => negative;
    Neg neg for &Array => negative;
    Not not for Array => bitwise_not;
    Not not for &Array => bitwise_not;
}
