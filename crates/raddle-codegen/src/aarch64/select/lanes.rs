//! Moves between scalars and the lanes of vectors.

use super::{GENERAL, Neon, Selector};
use crate::aarch64::instruction::{Encoding, by_width, encoding};
use crate::native::Machine;
use raddle_kernel::{Op, Type, Value};
use regalloc2::VReg;

/// Puts one lane of a vector in every lane.
pub(super) fn duplicate(bytes: usize) -> Encoding {
    match bytes {
        4 => encoding!([d, n] lane: u32 => dup V(d).S4, V(n).S[lane]),
        _ => encoding!([d, n] lane: u32 => dup V(d).D2, V(n).D[lane]),
    }
}

impl Selector<'_> {
    /// Where a scalar is to be had: its own register, or a lane of the vector that it is taken from.
    pub(super) fn element(&mut self, scalar: Value) -> (VReg, u64) {
        match self.deferred(scalar) {
            Some(&Op::Extract(vector, lane)) => (self.register(vector), lane.into()),
            _ => (self.register(scalar), 0),
        }
    }

    pub(super) fn splat(&mut self, scalar: Value) -> VReg {
        let (kind, (x, lane)) = (self.kind(scalar), self.element(scalar));
        if x.class() != GENERAL {
            return self.compute_with(duplicate(kind.bytes()), &[x], lane);
        }
        let encoding = by_width!(
            kind,
            encoding!([d, n] => dup V(d).S4, W(n)),
            encoding!([d, n] => dup V(d).D2, X(n))
        );
        self.cross(encoding, x, 0)
    }

    pub(super) fn extract(&mut self, vector: Value, lane: u8) -> VReg {
        let (kind, x) = (Type::scalar(self.kind(vector).lane), self.register(vector));
        if Neon::class(kind) == GENERAL {
            let encoding = by_width!(
                kind,
                encoding!([d, n] lane: u32 => umov W(d), V(n).S[lane]),
                encoding!([d, n] lane: u32 => umov X(d), V(n).D[lane])
            );
            return self.cross(encoding, x, lane.into());
        }
        if lane == 0 { x } else { self.compute_with(duplicate(kind.bytes()), &[x], lane.into()) }
    }

    pub(super) fn insert(&mut self, vector: Value, scalar: Value, lane: u8) -> VReg {
        let (kind, x, source) = (self.kind(scalar), self.register(vector), self.element(scalar));
        if source.0.class() != GENERAL {
            return self.copy_lane(kind.bytes(), (x, lane.into()), source);
        }
        let encoding = by_width!(
            kind,
            encoding!([d, n] lane: u32 => ins V(d).S[lane], W(n)),
            encoding!([d, n] lane: u32 => ins V(d).D[lane], X(n))
        );
        self.update(encoding, x, &[source.0], lane.into())
    }

    /// `target` with one lane of so many bytes replaced by a lane of `source`.
    pub(super) fn copy_lane(
        &mut self,
        bytes: usize,
        (target, to): (VReg, u64),
        (source, from): (VReg, u64),
    ) -> VReg {
        let encoding = match bytes {
            4 => encoding!([d, n] lanes: u32 => ins V(d).S[lanes / 4], V(n).S[lanes % 4]),
            _ => encoding!([d, n] lanes: u32 => ins V(d).D[lanes / 4], V(n).D[lanes % 4]),
        };
        self.update(encoding, target, &[source], 4 * to + from)
    }
}
