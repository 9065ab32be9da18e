//! Changes of lane type.

use super::{GENERAL, Neon, Selector};
use crate::aarch64::instruction::{
    Condition, Encoding, arranged, by_width, encoding, scalar, uniform, vector,
};
use crate::native::Machine;
use raddle_kernel::{Conversion, Lane, Type, Value};
use regalloc2::VReg;

/// `fcvtn vd.4h, vn.4s`, a form that the assembler lacks.
const TO_HALVES: Encoding =
    encoding!([d, n] => .u32 0x0e21_6800 | u32::from(n) << 5 | u32::from(d));

impl Selector<'_> {
    pub(super) fn convert(&mut self, conversion: Conversion, x: Value, to: Type) -> VReg {
        let (from, x) = (self.kind(x), self.register(x));
        match conversion {
            Conversion::Bits if x.class() == Neon::class(to) => x,
            Conversion::Bits if x.class() == GENERAL => self.move_to_vector(x),
            Conversion::Bits => self.move_to_general(x),
            Conversion::ToInteger => self.truncate(x, from, to),
            _ if to.lanes == 1 => self.convert_scalar(conversion, x, from, to),
            _ => self.convert_vector(conversion, x, to),
        }
    }

    fn move_to_vector(&mut self, x: VReg) -> VReg {
        self.cross(encoding!([d, n] => fmov D(d), X(n)), x, 0)
    }

    fn move_to_general(&mut self, x: VReg) -> VReg {
        self.cross(encoding!([d, n] => fmov X(d), D(n)), x, 0)
    }

    fn convert_scalar(&mut self, conversion: Conversion, x: VReg, from: Type, to: Type) -> VReg {
        macro_rules! to_float {
            ($family:ident) => {
                by_width!(
                    from,
                    encoding!([d, n] => scvtf $family(d), W(n)),
                    encoding!([d, n] => scvtf $family(d), X(n))
                )
            };
        }
        match (conversion, to.lane) {
            (Conversion::ToFloat, _) => self.cross(by_width!(to, to_float!(S), to_float!(D)), x, 0),
            (Conversion::FromHalf, _) => {
                let half = self.move_to_vector(x);
                self.compute(encoding!([d, n] => fcvt S(d), H(n)), &[half])
            }
            (Conversion::ToHalf, _) => {
                let half = self.compute(encoding!([d, n] => fcvt H(d), S(n)), &[x]);
                self.move_to_general(half)
            }
            (Conversion::ZeroExtend, _) => self.compute(uniform!(W, mov(d, n)), &[x]),
            (_, Lane::F32) => self.compute(encoding!([d, n] => fcvt S(d), D(n)), &[x]),
            (_, Lane::F64) => self.compute(encoding!([d, n] => fcvt D(d), S(n)), &[x]),
            (_, Lane::I32 | Lane::Mask32) => x,
            (_, Lane::I64 | Lane::Mask64) => {
                self.compute(encoding!([d, n] => sxtw X(d), W(n)), &[x])
            }
        }
    }

    fn convert_vector(&mut self, conversion: Conversion, x: VReg, to: Type) -> VReg {
        let (encoding, x) = match (conversion, to.lane) {
            (Conversion::ToFloat, Lane::F32) => (arranged!(S4, scvtf(d, n)), x),
            (Conversion::ToFloat, _) => (arranged!(D2, scvtf(d, n)), self.widen(x, 4, true)),
            (Conversion::FromHalf, _) => {
                (encoding!([d, n] => fcvtl V(d).S4, V(n).H4), self.narrow(x, 4))
            }
            (Conversion::ToHalf, _) => {
                let halves = self.compute(TO_HALVES, &[x]);
                return self.widen(halves, 2, false);
            }
            (_, Lane::F32) => (encoding!([d, n] => fcvtn V(d).S2, V(n).D2), x),
            (_, Lane::F64) => (encoding!([d, n] => fcvtl V(d).D2, V(n).S2), x),
            (_, Lane::I32 | Lane::Mask32) => return self.narrow(x, 8),
            (_, Lane::I64 | Lane::Mask64) => {
                return self.widen(x, 4, conversion == Conversion::Resize);
            }
        };
        self.compute(encoding, &[x])
    }

    /// The instruction saturates and takes NaN to 0, so it is right only below the upper limit.
    fn truncate(&mut self, x: VReg, from: Type, to: Type) -> VReg {
        macro_rules! to_integer {
            ($family:ident) => {
                by_width!(
                    from,
                    encoding!([d, n] => fcvtzs $family(d), S(n)),
                    encoding!([d, n] => fcvtzs $family(d), D(n))
                )
            };
        }
        let least: u64 = 1 << (8 * to.lane.bytes() - 1);
        let limit = by_width!(from, (least as f32).to_bits().into(), (least as f64).to_bits());
        let (limit, least) = (self.constant(from, limit), self.constant(to, least));
        if to.lanes == 1 {
            let integer = self.cross(by_width!(to, to_integer!(W), to_integer!(X)), x, 0);
            self.emit(scalar!(from, fcmp(n, m)), &[x, limit]);
            return self.choose(Condition::Minus, integer, least);
        }
        let mut integer = self.compute(vector!(from, fcvtzs(d, n)), &[x]);
        let mut fits = self.compute(vector!(from, fcmgt(d, n, m)), &[limit, x]);
        if from.lane.bytes() > to.lane.bytes() {
            integer = self.compute(encoding!([d, n] => sqxtn V(d).S2, V(n).D2), &[integer]);
            fits = self.narrow(fits, 8);
        }
        self.blend(fits, integer, least)
    }

    /// Extends the first integers of so many bytes to twice that.
    pub(super) fn widen(&mut self, x: VReg, bytes: usize, is_signed: bool) -> VReg {
        let encoding = match (bytes, is_signed) {
            (1, true) => encoding!([d, n] => sxtl V(d).H8, V(n).B8),
            (1, false) => encoding!([d, n] => uxtl V(d).H8, V(n).B8),
            (2, true) => encoding!([d, n] => sxtl V(d).S4, V(n).H4),
            (2, false) => encoding!([d, n] => uxtl V(d).S4, V(n).H4),
            (_, true) => encoding!([d, n] => sxtl V(d).D2, V(n).S2),
            (_, false) => encoding!([d, n] => uxtl V(d).D2, V(n).S2),
        };
        self.compute(encoding, &[x])
    }

    /// The low halves of integers of so many bytes, side by side.
    pub(super) fn narrow(&mut self, x: VReg, bytes: usize) -> VReg {
        let encoding = match bytes {
            2 => encoding!([d, n] => xtn V(d).B8, V(n).H8),
            4 => encoding!([d, n] => xtn V(d).H4, V(n).S4),
            _ => encoding!([d, n] => xtn V(d).S2, V(n).D2),
        };
        self.compute(encoding, &[x])
    }
}
