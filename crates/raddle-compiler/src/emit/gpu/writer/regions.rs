//! The steps of a region, with its loops and branches, inside one kernel.

use super::{MOST_SCRATCH, Seat, Writer, picks};
use crate::emit::gpu::crew::stride;
use crate::emit::gpu::region::Region;
use crate::emit::gpu::{below, only_if, scaled};
use crate::emit::trips::{conditional, counted};
use crate::nest::{Access, Expression};
use crate::schedule::{Control, Group, Repeat};
use raddle_base::Affine;
use raddle_kernel::gpu::{Gpu, Reach};
use raddle_kernel::{Address, Binary, Builder, Op, Predicate, Type, Value, Values};
use std::ops::Range;

impl Writer<'_> {
    pub fn region(mut self, builder: &mut Builder, region: &Region) {
        self.is_region = true;
        let (mut seat, groups) = (self.start(builder, false), &self.host.schedule.groups);
        if groups[region.steps.clone()].iter().any(has_checks) {
            let (flag, [thread, zero]) =
                (self.launch.shared(builder, 0, 16), [builder.gpu(Gpu::Thread), builder.index(0)]);
            let is_first = builder.compare(Predicate::Equal, thread, zero);
            only_if(builder, is_first, |builder| builder.store(Address::new(flag, 0), zero));
            barrier(builder);
            (seat.failures.flag, seat.crew.shared) = (Some(flag), 16);
        }
        let (true, Some(Control::Repeat(repeat))) =
            (region.is_map, &groups[region.steps.start].works[0].control)
        else {
            return self.steps(builder, region.steps.clone(), seat);
        };
        let (trips, bytes) =
            (self.count(builder, &repeat.trips), self.host.plan.private_bytes.next_multiple_of(16));
        let blocks = trips
            .most
            .min(self.launch.geometry.blocks)
            .min((MOST_SCRATCH / bytes.max(1)) as i64)
            .max(1);
        self.launch.blocks.set(blocks);
        let (start, block) =
            (self.launch.scratch(builder, blocks as usize * bytes), builder.gpu(Gpu::Block));
        self.private = Some(scaled(builder, block, bytes as i64, start));
        stride(builder, (block, trips.value, blocks), |builder, trip| {
            self.indices.borrow_mut().insert(self.host.schedule.arrays.storage(repeat.index), trip);
            let seat = Seat { failures: seat.failures.part(builder, trip, trips.most), ..seat };
            self.steps(builder, region.steps.start + 1..region.steps.end - 1, seat);
        });
    }

    /// Each step ends with a barrier, and so does each read of a scalar that steers.
    fn steps(&self, builder: &mut Builder, steps: Range<usize>, seat: Seat) {
        let (regions, arrays) = (&self.host.regions, &self.host.schedule.arrays);
        for position in std::iter::successors(Some(steps.start), |&x| Some(regions.after(x)))
            .take_while(|&x| x < steps.end)
        {
            let group = &self.host.schedule.groups[position];
            match &group.works[0].control {
                None => {
                    self.group(builder, position, seat, 0);
                    barrier(builder);
                    if let Some(flag) = seat.failures.flag.filter(|_| has_checks(group)) {
                        let (failed, zero) =
                            (builder.load(Type::INDEX, Address::new(flag, 0)), builder.index(0));
                        barrier(builder);
                        let has_failed = builder.compare(Predicate::NotEqual, failed, zero);
                        builder.effect(Op::ReturnIf(has_failed));
                    }
                }
                // The host must know where each buffer is, and these are small.
                &Some(Control::Swap([source, target])) => {
                    let mut copy = arrays.copy(source, source);
                    let (written, cell) =
                        (&arrays[target], arrays.address(&copy.nest.stores[0].target));
                    let index =
                        (1..written.shape.len()).map(|_| Affine::default()).chain([cell]).collect();
                    copy.nest.stores[0].target = Access { array: target, index };
                    self.nest(builder, (&Group::of(copy), 0), (seat, 0), None);
                    barrier(builder);
                }
                Some(Control::Repeat(repeat)) => {
                    self.repeat(builder, repeat, position + 1..regions.after(position) - 1, seat)
                }
                &Some(Control::Choose(selector)) => {
                    let (selector, arms) = (self.scalar(builder, selector), regions.arms(position));
                    barrier(builder);
                    for (number, arm) in arms.iter().enumerate() {
                        let is_taken = picks(builder, selector, number, arms.len());
                        only_if(builder, is_taken, |builder| {
                            self.steps(builder, arm.clone(), seat)
                        });
                    }
                }
                Some(Control::Fence | Control::Otherwise | Control::End) => {}
            }
        }
    }

    fn repeat(&self, builder: &mut Builder, repeat: &Repeat, body: Range<usize>, seat: Seat) {
        let count = self.count(builder, &repeat.trips).value;
        let trip = |builder: &mut Builder, mut counter: Value, _: &[Value]| {
            if repeat.reverse {
                let left = builder.subtract(count, counter);
                counter = builder.binary_with(Binary::Subtract, left, 1);
            }
            self.indices
                .borrow_mut()
                .insert(self.host.schedule.arrays.storage(repeat.index), counter);
            self.steps(builder, body, seat);
            Values::new()
        };
        let Some(goes_on) = repeat.goes_on else {
            (builder.known(count).is_none()).then(|| barrier(builder));
            counted(builder, (count, None), &[], trip);
            return;
        };
        let holds = |builder: &mut Builder, counter: Value, _: &[Value]| {
            let (flag, zero) = (self.scalar(builder, goes_on), builder.index(0));
            barrier(builder);
            let both =
                [builder.compare(Predicate::NotEqual, flag, zero), below(builder, counter, count)];
            builder.binary(Binary::And, both[0], both[1])
        };
        conditional(builder, (&holds, None), &[], trip);
    }
}

fn has_checks(group: &Group) -> bool {
    group
        .works
        .iter()
        .any(|work| work.nest.body.0.iter().any(|x| matches!(x.0, Expression::Check(..))))
}

fn barrier(builder: &mut Builder) {
    builder.gpu(Gpu::Barrier(Reach::Block));
}
