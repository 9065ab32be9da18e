//! Names for physical registers and sets of them.

use regalloc2::{PReg, PRegSet, RegClass};

pub const NONE: PRegSet = PRegSet::empty();

pub const fn general(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

/// `registers`, and those of `class` whose bits are set in `numbers`.
pub const fn set(mut registers: PRegSet, class: RegClass, mut numbers: u32) -> PRegSet {
    while numbers != 0 {
        registers.add(PReg::new(numbers.trailing_zeros() as usize, class));
        numbers &= numbers - 1;
    }
    registers
}
