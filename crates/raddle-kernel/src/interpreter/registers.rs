//! The lanes of each value of a function that is being interpreted.

use crate::ir::*;

/// Where the lanes of one value are kept.
#[derive(Clone, Copy)]
struct Slot {
    start: usize,
    kind: Type,
}

/// The values of one function. Nothing recurses, so one set serves all its calls.
pub struct Registers {
    slots: Vec<Slot>,
    pub lanes: Vec<u64>,
    /// For each value, a bit for each lane that matters.
    pub used: Vec<u64>,
    /// Holds carried values while they change places.
    transit: Vec<u64>,
}

/// All lanes of a value matter, unless only shuffles use it. That is how a strided load skips cells.
fn used_lanes(function: &Function) -> Vec<u64> {
    let mut used = vec![0; function.instructions.len()];
    for Instruction { op, .. } in &function.instructions {
        let mut use_all = |value: Value| used[value.0 as usize] = u64::MAX;
        if !matches!(op, Op::Shuffle(..)) {
            op.for_each_operand(&mut use_all);
        }
        op.blocks().iter().flat_map(|block| block.results.iter().copied()).for_each(use_all);
    }
    for (position, Instruction { op, kind }) in function.instructions.iter().enumerate().rev() {
        let (Op::Shuffle(x, y, picks), own) = (op, used[position]) else { continue };
        for (_, &pick) in picks.iter().enumerate().filter(|(lane, _)| own >> lane & 1 == 1) {
            let source = if pick < kind.lanes { x } else { y };
            used[source.0 as usize] |= 1 << (pick % kind.lanes);
        }
    }
    used
}

impl Registers {
    pub fn new(function: &Function) -> Registers {
        let mut lanes = Vec::new();
        let slots = function.instructions.iter().map(|&Instruction { ref op, kind }| {
            let start = lanes.len();
            let bits = if let Op::Constant(bits) = *op { bits } else { 0 };
            lanes.resize(start + usize::from(kind.lanes), bits);
            Slot { start, kind }
        });
        Registers { slots: slots.collect(), lanes, used: used_lanes(function), transit: Vec::new() }
    }

    pub fn range(&self, value: Value) -> std::ops::Range<usize> {
        let Slot { start, kind } = self.slots[value.0 as usize];
        start..start + usize::from(kind.lanes)
    }

    pub fn all(&self, value: Value) -> &[u64] {
        &self.lanes[self.range(value)]
    }

    pub fn lane(&self, value: Value, lane: usize) -> (Lane, u64) {
        let Slot { start, kind } = self.slots[value.0 as usize];
        (kind.lane, self.lanes[start + lane])
    }

    pub fn scalar(&self, value: Value) -> u64 {
        self.lane(value, 0).1
    }

    /// Sets each lane of `value` to what `lane` gives for its number.
    pub fn fill(&mut self, value: Value, mut lane: impl FnMut(&Registers, usize) -> u64) {
        for (number, position) in self.range(value).enumerate() {
            self.lanes[position] = lane(self, number);
        }
    }

    /// Copies all of `sources` to `targets` at once.
    pub fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        self.transit.clear();
        for &source in sources {
            let range = self.range(source);
            self.transit.extend_from_slice(&self.lanes[range]);
        }
        let mut taken = 0;
        for &target in targets {
            let range = self.range(target);
            let length = range.len();
            self.lanes[range].copy_from_slice(&self.transit[taken..taken + length]);
            taken += length;
        }
    }

    /// The address of `place`, and how many of the lanes of `kind` lie there.
    pub fn locate(&self, place: &Place, kind: Type) -> Result<(u64, usize), String> {
        let Address { base, index, offset } = place.address;
        let scaled =
            index.map_or(0, |(index, scale)| self.scalar(index).wrapping_mul(scale.into()));
        let address = self.scalar(base).wrapping_add(scaled).wrapping_add_signed(offset.into());
        let count = place.count.map_or(kind.lanes.into(), |count| self.scalar(count) as i64);
        match (1..=kind.lanes.into()).contains(&count) {
            true => Ok((address, count as usize)),
            false => Err(format!("it is undefined for a count of {count} lanes")),
        }
    }
}
