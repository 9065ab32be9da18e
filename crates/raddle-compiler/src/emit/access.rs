//! Loads and stores of a vector of points, however its lanes lie in memory.

use super::evaluate::Evaluation;
use crate::nest::{Access, Term};
use raddle_base::{Affine, Size};
use raddle_kernel::{
    Address, Binary, Builder, Gather, Memory, Op, Place, Predicate, Type, Value, Values, arithmetic,
};
use smallvec::SmallVec;

/// Run-time integers with their coefficients.
type Terms = SmallVec<(Value, Size), 4>;

impl Evaluation<'_> {
    /// The part of `value` that all lanes share, which with no gathered index is the first lane's.
    pub fn uniform_part(&mut self, builder: &mut Builder, value: &Affine) -> (Terms, Size) {
        let (mut terms, mut offset) = (Terms::new(), value.offset.clone());
        for (variable, coefficient) in value.terms() {
            let (position, constant) = match Term::of_variable(*variable) {
                Some(term) if self.kernel.is_vector(term) => continue,
                Some(term) => (Some(self.term(builder, term)), 0),
                None => self.point.positions[*variable],
            };
            let known = position.map_or(Some(0), |position| builder.known(position));
            offset = offset + coefficient * (constant + known.unwrap_or(0));
            terms.extend(
                position
                    .filter(|_| known.is_none())
                    .map(|position| (position, coefficient.clone())),
            );
        }
        // Summed from the outermost loop inward, each partial sum leaves the loops within it.
        terms.sort_by_key(|(position, _)| builder.depth(*position));
        (terms, offset)
    }

    /// The address of the uniform part of `access`, plus `extra` terms and `shift` elements.
    fn address(
        &mut self,
        builder: &mut Builder,
        access: &Access,
        extra: Terms,
        shift: Size,
    ) -> Address {
        let scope = self.kernel.scope;
        let bytes = scope.dtype(access.array).bytes() as i64;
        let (mut terms, offset) = self.uniform_part(builder, &access.index[0]);
        terms.extend(extra);
        let offset = offset + shift;
        let near = offset.known().and_then(|offset| i32::try_from(offset.checked_mul(bytes)?).ok());
        let base = scope.advance(
            builder,
            access.array,
            if near.is_some() { &Size::ZERO } else { &offset },
        );
        let mut address = Address::new(base, near.unwrap_or(0));
        for (position, coefficient) in terms {
            if let Some((earlier, scale)) = address.index {
                let scaled = builder.binary_with(Binary::Multiply, earlier, scale.into());
                address.base = builder.add(address.base, scaled);
            }
            let step = coefficient * bytes;
            address.index = Some(match step.known() {
                Some(scale @ (1 | 2 | 4 | 8)) => (position, scale as u8),
                _ => {
                    let step = scope.value(builder, &step);
                    (builder.multiply(position, step), 1)
                }
            });
        }
        address
    }

    /// The address of the first lane, `shift` elements on.
    pub fn first_address(
        &mut self,
        builder: &mut Builder,
        access: &Access,
        shift: impl Into<Size>,
    ) -> Address {
        self.address(builder, access, Terms::new(), shift.into())
    }

    /// The address of one lane. If that lane may be idle, an address that is safe to read.
    fn lane_address(&mut self, builder: &mut Builder, access: &Access, lane: u8) -> Address {
        let count = self.point.count.filter(|&count| lane > 0 && builder.known(count).is_none());
        let (mut extra, mut shift) = (Terms::new(), Size::ZERO);
        let number = builder.index(lane.into());
        let is_active = count.map(|count| builder.compare(Predicate::Less, number, count));
        for (variable, coefficient) in access.index[0].terms() {
            let (own, first) = match Term::of_variable(*variable) {
                Some(term) if self.kernel.is_vector(term) => {
                    let indices = self.term(builder, term);
                    (builder.extract(indices, lane), builder.extract(indices, 0))
                }
                None if Some(*variable) == self.kernel.vector => (number, builder.index(0)),
                _ => continue,
            };
            let position = is_active.map_or(own, |is_active| builder.select(is_active, own, first));
            match builder.known(position) {
                Some(known) => shift = shift + coefficient * known,
                None => extra.push((position, coefficient.clone())),
            }
        }
        self.address(builder, access, extra, shift)
    }

    /// The lanes that may be in use.
    fn possible_lanes(&self, builder: &Builder) -> u8 {
        self.point
            .count
            .and_then(|count| builder.known(count))
            .map_or(self.kernel.lanes, |count| count as u8)
    }

    /// Reads `lanes` consecutive elements as they lie in memory.
    pub fn read(
        &self,
        builder: &mut Builder,
        access: &Access,
        address: Address,
        lanes: u8,
        count: Option<Value>,
    ) -> Value {
        let (lane, memory) = arithmetic::stored(self.kernel.scope.dtype(access.array));
        let (kind, place) = (Type { lane, lanes }, Place { address, memory, count });
        match self.is_invariant(access) {
            true => builder.load_invariant(kind, place),
            false => builder.load(kind, place),
        }
    }

    /// Whether reads of `access` may be shared and moved out of loops.
    pub fn is_invariant(&self, access: &Access) -> bool {
        let (nest, scope) = (self.kernel.nest, self.kernel.scope);
        // A reduction over nothing must not load at all.
        let may_be_empty = nest.reduced.iter().any(|x| nest.extents[x].least(scope) <= 0);
        // A script loads behind its own checks and conditions.
        !may_be_empty
            && !scope.pointer(access.array).1.changes
            && nest.script.is_empty()
            && !self.kernel.is_written(access)
    }

    /// Reads lanes whose indices were loaded or computed.
    fn gather(&mut self, builder: &mut Builder, access: &Access) -> Value {
        let first = self.first_address(builder, access, 0);
        let zero = builder.index(0);
        let indices = self.plus_varying_part(builder, zero, &access.index[0]);
        let (base, invariant) = (builder.address_value(first), self.is_invariant(access));
        let gather = Gather { base, indices, count: self.point.count, invariant };
        builder.gather(arithmetic::lane(self.kernel.scope.dtype(access.array)), gather)
    }

    pub fn load(&mut self, builder: &mut Builder, access: &Access) -> Value {
        let (dtype, lanes, count) =
            (self.kernel.scope.dtype(access.array), self.kernel.lanes, self.point.count);
        let (stride, has_masks) =
            (self.kernel.stride(access), self.kernel.scope.target().has_masks);
        let is_short = self.kernel.short_stride(access).is_some();
        let is_whole = arithmetic::stored(dtype).1 == Memory::Lane;
        let mut read = |builder: &mut Builder, shift: i64, lanes: u8, count| {
            let address = self.first_address(builder, access, shift);
            self.read(builder, access, address, lanes, count)
        };
        let last = i64::from(lanes) - 1;
        let raw = match (stride, count) {
            (Some(0), _) => read(builder, 0, 1, None),
            (Some(1), _) if count.is_none() || has_masks || is_whole => {
                read(builder, 0, lanes, count)
            }
            (Some(-1), None) => {
                let backward = read(builder, -last, lanes, None);
                builder.shuffle(backward, backward, |lane| lanes - 1 - lane)
            }
            (Some(stride), None) if is_short => {
                let (width, first) = (last + 1, read(builder, 0, lanes, None));
                (1..stride).fold(first, |picked, number| {
                    // The last load overlaps the one before, so that it ends at the last lane's element.
                    let start = (number * width).min((stride - 1) * last);
                    let next = read(builder, start, lanes, None);
                    builder.shuffle(picked, next, |lane| match stride * i64::from(lane) {
                        element if element / width == number => (width + element - start) as u8,
                        element if element < width && number == 1 => element as u8,
                        _ => lane,
                    })
                })
            }
            _ if has_masks && is_whole && self.kernel.is_gathered(access) => {
                self.gather(builder, access)
            }
            _ => {
                let mut scalars = Values::new();
                for lane in 0..self.possible_lanes(builder) {
                    let address = self.lane_address(builder, access, lane);
                    scalars.push(self.read(builder, access, address, 1, None));
                }
                scalars.resize(lanes.into(), scalars[0]);
                builder.pack(&scalars)
            }
        };
        arithmetic::decode(builder, dtype, raw)
    }

    /// Writes the lanes in use one by one, where `mask` holds.
    pub fn store_lanes(
        &mut self,
        builder: &mut Builder,
        target: &Access,
        value: Value,
        mask: Option<Value>,
    ) {
        let dtype = self.kernel.scope.dtype(target.array);
        let (memory, raw) =
            (arithmetic::stored(dtype).1, arithmetic::encode(builder, dtype, value));
        let all = builder.index(self.kernel.lanes.into());
        for lane in 0..self.possible_lanes(builder) {
            let number = builder.index(lane.into());
            let mut is_active =
                builder.compare(Predicate::Less, number, self.point.count.unwrap_or(all));
            if let Some(mask) = mask {
                let holds = builder.holds_in_lane(mask, lane);
                is_active = builder.binary(Binary::And, is_active, holds);
            }
            let (address, scalar) =
                (self.lane_address(builder, target, lane), builder.extract(raw, lane));
            builder.when(is_active, &[], |builder| {
                builder.store(Place { address, memory, count: None }, scalar);
                Values::new()
            });
        }
    }

    /// Writes whole vectors whose lanes take turns in memory, from `first` on.
    pub fn store_interleaved(&mut self, builder: &mut Builder, first: &Access, parts: &[Value]) {
        let (dtype, lanes) = (self.kernel.scope.dtype(first.array), self.kernel.lanes);
        let parts: Values =
            parts.iter().map(|&part| arithmetic::encode(builder, dtype, part)).collect();
        let count = parts.len() as u8;
        for start in (0..count).map(|vector| vector * lanes) {
            let value = (1..count).fold(parts[0], |so_far, part| {
                builder.shuffle(so_far, parts[usize::from(part)], |lane| {
                    match ((start + lane) % count, (start + lane) / count) {
                        (own, row) if own == part => lanes + row,
                        (0, row) if part == 1 => row,
                        _ => lane,
                    }
                })
            });
            let address = self.first_address(builder, first, i64::from(start));
            builder
                .store(Place { address, memory: arithmetic::stored(dtype).1, count: None }, value);
        }
    }

    /// Writes a scalar, or the lanes in use of a vector.
    pub fn store(&mut self, builder: &mut Builder, target: &Access, value: Value, streams: bool) {
        let (kernel, lanes) = (self.kernel, builder.kind(value).lanes);
        let pointer = kernel.scope.pointer(target.array).1;
        let (memory, raw) = (
            arithmetic::stored(pointer.dtype).1,
            arithmetic::encode(builder, pointer.dtype, value),
        );
        let count = self.point.count.filter(|_| lanes > 1);
        let (value, shift) = match (if lanes == 1 { Some(1) } else { kernel.stride(target) }, count)
        {
            (Some(1), _)
                if count.is_none() || memory == Memory::Lane || kernel.scope.target().has_masks =>
            {
                (raw, 0)
            }
            (Some(-1), None) => {
                (builder.shuffle(raw, raw, |lane| lanes - 1 - lane), 1 - i64::from(lanes))
            }
            _ => return self.store_lanes(builder, target, value, None),
        };
        let streaming = streams && count.is_none();
        let place = Place { address: self.first_address(builder, target, shift), memory, count };
        builder.effect(Op::Store { place, value, streaming });
    }
}
