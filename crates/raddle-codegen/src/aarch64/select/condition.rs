//! Comparisons, masks and selects.
//!
//! The allocator's moves leave the flags alone, so a comparison and its user are separate
//! instructions. Whatever else the user needs is made before the comparison.

use super::integer::IMMEDIATE_LIMIT;
use super::{GENERAL, Selector};
use crate::aarch64::instruction::{Condition, Encoding, Instruction, conditional, encoding};
use crate::aarch64::instruction::{arranged, by_width, general, scalar, uniform, vector};
use raddle_kernel::{Binary, Conversion, Op, Predicate, Value};
use regalloc2::VReg;

impl Selector<'_> {
    /// Sets the flags from a scalar mask.
    pub(super) fn test(&mut self, mask: Value) -> Condition {
        if let Some(inner) = self.inverted(mask) {
            return self.test(inner).opposite();
        }
        match self.deferred(mask) {
            Some(&Op::Convert(Conversion::Resize, inner)) => self.test(inner),
            Some(&Op::Compare(predicate, x, y)) => self.compare(predicate, x, y),
            _ => {
                let mask = self.register(mask);
                self.emit(encoding!([n] => tst W(n), 1), &[mask]);
                Condition::NotEqual
            }
        }
    }

    /// Sets the flags as for `x - y` on integers.
    pub(super) fn compare_with(&mut self, x: VReg, y: Value) {
        let kind = self.kind(y);
        if let Some(bits) = self.bits(y).filter(|&bits| bits < IMMEDIATE_LIMIT) {
            let compare = by_width!(kind, uniform!(WSP, cmp(n) bits), uniform!(XSP, cmp(n) bits));
            return self.push(Instruction::Plain(compare, bits), &[x]);
        }
        let y = self.register(y);
        self.emit(general!(kind, cmp(n, m)), &[x, y]);
    }

    /// Compares scalars.
    fn compare(&mut self, predicate: Predicate, x: Value, y: Value) -> Condition {
        let (kind, x) = (self.kind(x), self.register(x));
        if kind.lane.is_float() {
            let y = self.register(y);
            self.emit(scalar!(kind, fcmp(n, m)), &[x, y]);
        } else {
            self.compare_with(x, y);
        }
        match (predicate, kind.lane.is_float()) {
            (Predicate::Equal, _) => Condition::Equal,
            (Predicate::NotEqual, _) => Condition::NotEqual,
            (Predicate::Less, false) => Condition::Less,
            (Predicate::Less, true) => Condition::Minus,
            (Predicate::LessEqual, false) => Condition::LessEqual,
            (Predicate::LessEqual, true) => Condition::LowerSame,
            (Predicate::LessUnsigned, _) => Condition::Lower,
            (Predicate::Unordered, _) => Condition::Overflow,
        }
    }

    /// The mask of a comparison.
    pub(super) fn comparison(&mut self, predicate: Predicate, x: Value, y: Value) -> VReg {
        macro_rules! set {
            ($name:ident) => {
                encoding!([d] => csetm X(d), $name)
            };
        }
        if self.kind(x).lanes == 1 {
            let encoding = conditional!(self.compare(predicate, x, y), set);
            return self.define(Instruction::Plain(encoding, 0), GENERAL, &[]);
        }
        match self.compare_lanes(predicate, x, y) {
            (mask, false) => mask,
            (opposite, true) => self.compute(arranged!(B16, not(d, n)), &[opposite]),
        }
    }

    /// Compares vectors, and says whether the mask is the opposite of the one asked for.
    fn compare_lanes(&mut self, predicate: Predicate, x: Value, y: Value) -> (VReg, bool) {
        use Predicate::*;
        let kind = self.kind(x);
        let [x, y] = [x, y].map(|value| self.register(value));
        let encoding = match (predicate, kind.lane.is_float()) {
            (Equal | NotEqual, false) => vector!(kind, cmeq(d, n, m)),
            (Equal | NotEqual | Unordered, _) => vector!(kind, fcmeq(d, n, m)),
            (Less, false) => vector!(kind, cmgt(d, n, m)),
            (Less, true) => vector!(kind, fcmgt(d, n, m)),
            (LessEqual, false) => vector!(kind, cmge(d, n, m)),
            (LessEqual, true) => vector!(kind, fcmge(d, n, m)),
            (LessUnsigned, _) => vector!(kind, cmhi(d, n, m)),
        };
        if predicate == Unordered && x != y {
            let are_numbers = [x, y].map(|each| self.compute(encoding, &[each, each]));
            return (self.compute(arranged!(B16, and(d, n, m)), &are_numbers), true);
        }
        (self.compute(encoding, &[y, x]), matches!(predicate, NotEqual | Unordered))
    }

    pub(super) fn select(&mut self, mask: Value, x: Value, y: Value) -> VReg {
        if let Some(inner) = self.inverted(mask) {
            return self.select(inner, y, x);
        }
        if self.kind(x).lanes == 1 {
            let [x, y] = [x, y].map(|value| self.register(value));
            let condition = self.test(mask);
            return self.choose(condition, x, y);
        }
        let (mask, is_opposite) = match self.deferred(mask) {
            Some(&Op::Compare(predicate, left, right)) => {
                self.compare_lanes(predicate, left, right)
            }
            _ => (self.register(mask), false),
        };
        let (x, y) = if is_opposite { (y, x) } else { (x, y) };
        let (encoding, other) = match (self.signed(x), self.signed(y)) {
            (_, Some(0)) => (arranged!(B16, and(d, n, m)), x),
            (Some(0), _) => (arranged!(B16, bic(d, n, m)), y),
            (Some(-1), _) => (arranged!(B16, orr(d, n, m)), y),
            _ => {
                let [x, y] = [x, y].map(|value| self.register(value));
                return self.blend(mask, x, y);
            }
        };
        let other = self.register(other);
        self.compute(encoding, &[other, mask])
    }

    /// The scalar `x` if the flags meet `condition`, and `y` if not.
    pub(super) fn choose(&mut self, condition: Condition, x: VReg, y: VReg) -> VReg {
        macro_rules! choose {
            ($name:ident) => {
                match x.class() {
                    GENERAL => encoding!([d, n, m] => csel X(d), X(n), X(m), $name),
                    _ => encoding!([d, n, m] => fcsel D(d), D(n), D(m), $name),
                }
            };
        }
        self.compute(conditional!(condition, choose), &[x, y])
    }

    /// The bits of `x` under `mask`, and those of `y` elsewhere. There is an instruction to overwrite
    /// each operand, and one that a loop carries is best updated where it lies.
    pub(super) fn blend(&mut self, mask: VReg, x: VReg, y: VReg) -> VReg {
        let forms = [
            (arranged!(B16, bif(d, n, m)), x, [y, mask]),
            (arranged!(B16, bit(d, n, m)), y, [x, mask]),
            (arranged!(B16, bsl(d, n, m)), mask, [x, y]),
        ];
        let merit = |old: VReg| self.dies(old).then(|| self.lifetime(old).is_carried);
        let best = forms.into_iter().max_by_key(|form| merit(form.1));
        let (encoding, overwritten, others) = best.expect("there are three forms");
        self.update(encoding, overwritten, &others, 0)
    }

    /// The lesser or the greater of two vectors, given the instruction that tests for greater.
    pub(super) fn extreme(&mut self, op: Binary, greater: Encoding, x: Value, y: Value) -> VReg {
        let [x, y] = [x, y].map(|value| self.register(value));
        let is_first = self.compute(greater, &if op == Binary::Lesser { [y, x] } else { [x, y] });
        self.blend(is_first, x, y)
    }

    pub(super) fn mask_bits(&mut self, mask: Value) -> VReg {
        let kind = self.kind(mask);
        let weights = match (kind.lanes, kind.lane.bytes()) {
            (1, _) => return self.apply(encoding!([d, n] => and XSP(d), X(n), 1), [mask]),
            (2, 4) => [1, 2, 0, 0],
            (2, _) => [1, 0, 2, 0],
            _ => [1, 2, 4, 8],
        };
        let sources = [self.register(mask), self.pooled_lanes(weights)];
        let sum = encoding!([d, n, m] => and V(d).B16, V(n).B16, V(m).B16; addv S(d), V(d).S4);
        let sum = self.compute(sum, &sources);
        self.cross(encoding!([d, n] => fmov W(d), S(n)), sum, 0)
    }
}
