//! Loads and stores. None touches a byte beyond its lanes.

use super::{GENERAL, Neon, Selector, VECTOR};
use crate::aarch64::instruction::{Encoding, Instruction, encoding};
use crate::aarch64::transfer::{LOAD, LOAD_SIGNED, LOAD_VECTOR, PREFETCH};
use crate::aarch64::transfer::{STORE, STORE_VECTOR, Transfer};
use crate::native::Machine;
use crate::native::usage::simplify_address;
use raddle_kernel::{Address, Memory, Place, Type, Value};
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// Each sum that is used again holds a register meanwhile.
const REMEMBERED_SUMS: usize = 6;

/// The latest sums of a base and a shifted index. No access adds an offset as well, so the accesses
/// of an unrolled loop share these.
#[derive(Default)]
pub(super) struct Sums {
    block: usize,
    latest: VecDeque<((VReg, VReg, u32), VReg)>,
}

/// Moves the first lanes of a vector, given the vector, the address and their count. The accesses
/// overlap rather than branch further, and `x16` is free for the third lane's address.
macro_rules! first_lanes {
    ($kind:expr, $whole:ident, $lane:ident) => {
        match ($kind.lanes, $kind.lane.bytes()) {
            (2, 4) => encoding!([x, address, count] =>
                $whole S(x), [XSP(address)];
                tbz W(count), 1, 8;
                $whole D(x), [XSP(address)]
            ),
            (2, _) => encoding!([x, address, count] =>
                $whole D(x), [XSP(address)];
                tbz W(count), 1, 8;
                $whole Q(x), [XSP(address)]
            ),
            _ => encoding!([x, address, count] =>
                $whole S(x), [XSP(address)];
                tbz W(count), 2, 8;
                $whole Q(x), [XSP(address)];
                tbz W(count), 1, 20;
                $whole D(x), [XSP(address)];
                tbz W(count), 0, 12;
                add x16, XSP(address), 8;
                $lane {V(x).S * 1}[2], [x16]
            ),
        }
    };
}

/// Moves three 32-bit lanes, given the vector and the address.
macro_rules! three_lanes {
    ($whole:ident, $lane:ident) => {
        encoding!([x, address] =>
            $whole D(x), [XSP(address)];
            add x16, XSP(address), 8;
            $lane {V(x).S * 1}[2], [x16]
        )
    };
}

/// An instruction that accesses memory, and its operands after the value.
type Access = (Instruction, SmallVec<VReg, 2>);

impl Selector<'_> {
    /// The base, the index with its shift, and the offset.
    fn terms(&mut self, address: Address) -> (VReg, Option<(VReg, u32)>, i32) {
        let Address { base, index, offset } = simplify_address(self.function, address);
        let base = self.register(base);
        (base, index.map(|(index, scale)| (self.register(index), scale.ilog2())), offset)
    }

    fn sum(&mut self, base: VReg, index: Option<(VReg, u32)>) -> VReg {
        let Some((index, shift)) = index else { return base };
        let (block, terms) = (self.graph.blocks.len(), (base, index, shift));
        let sums = &mut self.graph.machine.sums;
        if std::mem::replace(&mut sums.block, block) != block {
            sums.latest.clear();
        }
        if let Some(&(_, sum)) = sums.latest.iter().find(|known| known.0 == terms) {
            return sum;
        }
        sums.latest.truncate(REMEMBERED_SUMS - 1);
        let sum = self.plus_shifted(base, index, shift.into());
        self.graph.machine.sums.latest.push_front((terms, sum));
        sum
    }

    fn access(&mut self, transfer: &'static Transfer, address: Address) -> Access {
        match self.terms(address) {
            (base, Some((index, shift)), 0) if shift == 0 || 1 << shift == transfer.bytes => {
                (Instruction::Indexed(transfer, shift), [base, index].into())
            }
            (base, index, offset) => {
                (Instruction::Offset(transfer, offset), [self.sum(base, index)].into())
            }
        }
    }

    /// `counted` is for a count that is not known, and `three` for the one known count that no
    /// member of `family` moves.
    fn vector_access(
        &mut self,
        (place, kind): (Place, Type),
        family: &'static [Transfer],
        [counted, three]: [Encoding; 2],
    ) -> Access {
        let lanes = place.count.map_or(Some(kind.lanes.into()), |count| self.bits(count));
        // A count that is out of range is in code that never runs.
        let lanes = lanes.map(|lanes| lanes.clamp(1, kind.lanes.into()) as usize);
        if let Some(lanes @ (1 | 2 | 4)) = lanes {
            let transfer = Transfer::of(family, lanes * place.memory.bytes(kind.lane));
            return self.access(transfer, place.address);
        }
        let (base, index, offset) = self.terms(place.address);
        let sum = self.sum(base, index);
        let address = self.plus(sum, offset.into());
        match place.count.filter(|_| lanes.is_none()) {
            Some(count) => (Instruction::Plain(counted, 0), [address, self.register(count)].into()),
            None => (Instruction::Plain(three, 0), [address].into()),
        }
    }

    fn read(&mut self, (instruction, operands): Access, class: RegClass) -> VReg {
        self.define(instruction, class, &operands)
    }

    fn write(&mut self, (instruction, mut operands): Access, value: VReg) {
        operands.insert(0, value);
        self.push(instruction, &operands);
    }

    pub(super) fn argument(&mut self, position: u32) -> VReg {
        let load = Instruction::Offset(Transfer::of(&LOAD, 8), 8 * position as i32);
        self.define(load, GENERAL, &[self.arguments])
    }

    pub(super) fn load(&mut self, place: Place, kind: Type) -> VReg {
        let bytes = place.memory.bytes(kind.lane);
        let is_signed = matches!(place.memory, Memory::I8 | Memory::I16);
        if Neon::class(kind) == GENERAL {
            let family: &[Transfer] = if is_signed { &LOAD_SIGNED } else { &LOAD };
            let access = self.access(Transfer::of(family, bytes), place.address);
            return self.read(access, GENERAL);
        }
        let partial = [first_lanes!(kind, ldr, ld1), three_lanes!(ldr, ld1)];
        let access = self.vector_access((place, kind), &LOAD_VECTOR, partial);
        let loaded = self.read(access, VECTOR);
        let steps = [1, 2].into_iter().filter(|&from| from >= bytes);
        steps.fold(loaded, |x, from| self.widen(x, from, is_signed))
    }

    pub(super) fn store(&mut self, place: Place, value: Value) {
        let (kind, x) = (self.kind(value), self.register(value));
        let bytes = place.memory.bytes(kind.lane);
        if x.class() == GENERAL {
            let access = self.access(Transfer::of(&STORE, bytes), place.address);
            return self.write(access, x);
        }
        let steps = [4, 2].into_iter().filter(|&from| from > bytes);
        let x = steps.fold(x, |x, from| self.narrow(x, from));
        let partial = [first_lanes!(kind, str, st1), three_lanes!(str, st1)];
        let access = self.vector_access((place, kind), &STORE_VECTOR, partial);
        self.write(access, x);
    }

    pub(super) fn prefetch(&mut self, address: Address) {
        let access = self.access(&PREFETCH, address);
        let ignored = access.1[0];
        self.write(access, ignored);
    }
}
