//! Lowers a region in order, and knows at each node which buffers it may overwrite.

use super::Lowering;
use super::body::NestWriter;
use crate::nest::ArrayId;
use crate::optimise::overwritten;
use crate::schedule::{Purpose, StorageId, Work};
use raddle_base::{Affine, Source};
use raddle_graph::{Op, Region, Value};
use rustc_hash::FxHashMap;

/// The node at position `p` runs at time `2p + 2`. What a loop captures is read just after that, and so
/// is a value that is written to a stack.
type Time = usize;

/// The region being lowered.
#[derive(Default)]
pub struct Frame {
    /// When each value is read last, itself or by what it is inlined into.
    last_reads: FxHashMap<Value, Time>,
    /// When each buffer is read last, as far as its values have been lowered.
    busy: FxHashMap<StorageId, Time>,
    /// The buffers from outside that it may overwrite. Its own start at `first_own`.
    inherited: Vec<StorageId>,
    first_own: usize,
    now: Time,
    /// The line of each node.
    lines: Vec<Source>,
}

/// Where the result of a region at some position goes: an array, and the index of a row in it.
pub type Row = (usize, ArrayId, Vec<Affine>);

impl Lowering<'_> {
    /// Whether the node being lowered may overwrite `storage`.
    pub(super) fn may_overwrite(&self, storage: StorageId) -> bool {
        let Frame { busy, inherited, first_own, now, .. } = &self.frame;
        self.plans
            && (storage.0 >= *first_own || inherited.contains(&storage))
            && !self.arrays.storages[storage.0].is_fixed
            && busy.get(&storage).is_none_or(|last| last <= now)
    }

    /// Why the node being lowered must copy `array` rather than overwrite it.
    pub(super) fn why_kept(&self, array: ArrayId) -> String {
        let (storage, frame) = (self.arrays.storage(array), &self.frame);
        let last = frame.busy.get(&storage).filter(|&&last| last > frame.now);
        match last.map(|last| frame.lines.get((last / 2).saturating_sub(1))) {
            _ if !self.arrays.storages[storage.0].writable => {
                "the updated argument is not donated".into()
            }
            _ if !self.plans => "planning is off".into(),
            Some(Some(line)) => format!("the old array is read afterwards at {line}"),
            Some(None) => "the old array is a result too".into(),
            None if self.may_overwrite(storage) => format!(
                "the new values read other cells of the array at {}",
                self.graph[self.current].source
            ),
            None => "the old array is read again outside this loop or branch, or on its next trip"
                .into(),
        }
    }

    /// Notes for the checker that `target` starts with the contents of `source`, in the same buffer.
    pub(super) fn elide(&mut self, target: ArrayId, source: ArrayId) {
        self.push(Work { purpose: Some(Purpose::Elided), ..self.arrays.copy(target, source) });
    }

    /// A new array in the buffer of `array`, which is dead from here on.
    pub(super) fn successor(&mut self, array: ArrayId) -> ArrayId {
        let kind = self.arrays[array].clone();
        self.arrays.alias(kind.storage, kind.dtype, &kind.shape)
    }

    /// The array of `value`, if it has one that the node being lowered may overwrite.
    pub(super) fn takeable(&self, value: Value) -> Option<ArrayId> {
        self.homes[value.index()].filter(|&array| self.may_overwrite(self.arrays.storage(array)))
    }

    /// The array of `value`, or else a new one that it is computed into here.
    pub(super) fn in_memory(&mut self, value: Value) -> ArrayId {
        self.homes[value.index()].unwrap_or_else(|| {
            let array = self.allocate(value);
            self.cell_by_cell(value, array);
            array
        })
    }

    /// When each value is read last in `region`. A small read that would outlast an update of its array is
    /// made a stored value instead.
    fn last_reads(&mut self, region: &Region, rows: &[Row]) -> FxHashMap<Value, Time> {
        fn note(reads: &mut FxHashMap<Value, Time>, value: Value, time: Time) {
            let last = reads.entry(value).or_default();
            *last = time.max(*last);
        }
        let (graph, mut reads) = (self.graph, FxHashMap::default());
        let times: FxHashMap<_, _> = region.nodes.iter().copied().zip((2..).step_by(2)).collect();
        for (position, &result) in region.results.iter().enumerate() {
            let is_kept = self.stored[result.index()] && rows.iter().all(|row| row.0 != position);
            note(
                &mut reads,
                result,
                if is_kept { Time::MAX } else { times.get(&result).map_or(1, |time| time + 1) },
            );
        }
        let mut next_updates = FxHashMap::default();
        for &value in region.nodes.iter().rev().filter(|value| self.live[value.index()]) {
            let (node, time, last) =
                (&graph[value], times[&value], reads.get(&value).copied().unwrap_or(0));
            if let (Op::View { .. } | Op::Gather, Some(base)) = (&node.op, node.operands.first()) {
                let is_small = graph.most_cells(value) <= graph.most_cells(*base) / 4;
                if is_small
                    && !self.stored[value.index()]
                    && next_updates.get(base).is_some_and(|&update| update < last)
                {
                    self.stored[value.index()] = true;
                    let is_kept = |(at, &x): (usize, &Value)| {
                        x == value && rows.iter().all(|row| row.0 != at)
                    };
                    reads.extend(
                        region
                            .results
                            .iter()
                            .enumerate()
                            .any(is_kept)
                            .then_some((value, Time::MAX)),
                    );
                }
            }
            let time = if self.stored[value.index()] { time } else { last };
            node.operands.iter().for_each(|&operand| note(&mut reads, operand, time));
            let later = time.saturating_add(matches!(node.op, Op::Loop(_)).into());
            graph.captures(node.op.regions()).into_iter().for_each(|x| note(&mut reads, x, later));
            next_updates.extend(overwritten(graph, value).into_iter().map(|base| (base, time)));
        }
        // What is inlined from outside reads its own operands here.
        let mut outer: std::collections::BinaryHeap<_> =
            reads.keys().copied().filter(|x| !times.contains_key(x)).collect();
        while let Some(value) = outer.pop() {
            if self.homes[value.index()].is_none()
                && !self.stored[value.index()]
                && outer.peek() != Some(&value)
            {
                let time = reads[&value];
                graph[value].operands.iter().for_each(|&operand| note(&mut reads, operand, time));
                outer.extend(&graph[value].operands);
            }
        }
        reads
    }

    fn note_busy(&mut self, value: Value, array: ArrayId) {
        let last = self.frame.last_reads.get(&value).copied().unwrap_or(0);
        let busy = self.frame.busy.entry(self.arrays.storage(array)).or_default();
        *busy = last.max(*busy);
    }

    /// Lowers `region`, writes `rows` and gives the arrays of its other results. It may overwrite the buffers
    /// in `owned` or, without that, those that the node being lowered may.
    pub(super) fn region(
        &mut self,
        region: &Region,
        owned: Option<Vec<StorageId>>,
        rows: &[Row],
    ) -> Vec<ArrayId> {
        let last_reads = self.last_reads(region, rows);
        let given: Vec<_> =
            last_reads.keys().filter_map(|&x| Some((x, self.homes[x.index()]?))).collect();
        let storages = given.iter().map(|x| self.arrays.storage(x.1));
        let inherited =
            owned.unwrap_or_else(|| storages.filter(|&x| self.may_overwrite(x)).collect());
        let frame = Frame {
            last_reads,
            inherited,
            first_own: self.arrays.storages.len(),
            lines: region.nodes.iter().map(|&x| self.graph[x].source).collect(),
            ..Frame::default()
        };
        let outer = (std::mem::replace(&mut self.frame, frame), self.requirement);
        given.into_iter().for_each(|(value, array)| self.note_busy(value, array));

        let mut positions: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
        region
            .results
            .iter()
            .enumerate()
            .for_each(|(at, &x)| positions.entry(x).or_default().push(at));
        let mut arrays = vec![None; region.results.len()];
        let mut give = |this: &mut Self, value: Value, positions: &[usize]| {
            for &position in positions {
                match rows.iter().find(|row| row.0 == position) {
                    Some((_, stack, index)) => this.write_row(value, *stack, index),
                    None => arrays[position] = Some(this.in_memory(value)),
                }
            }
        };
        let own: FxHashMap<_, _> =
            region.nodes.iter().filter_map(|x| positions.remove_entry(x)).collect();
        for &result in &region.results {
            self.current = result;
            positions
                .remove(&result)
                .into_iter()
                .for_each(|positions| give(self, result, &positions));
        }
        let graph = self.graph;
        for (&value, now) in region.nodes.iter().zip((2..).step_by(2)) {
            (self.current, self.frame.now) = (value, now);
            if !self.live[value.index()] {
                continue;
            } else if graph[value].op.has_several_results() {
                let results = self.several(value);
                self.results.insert(value, results);
            } else if self.stored[value.index()] {
                let array = self.node(value);
                self.homes[value.index()] = Some(array);
                self.note_busy(value, array);
            }
            own.get(&value).into_iter().for_each(|positions| give(self, value, positions));
        }
        (self.frame, self.requirement) = outer;
        arrays.into_iter().flatten().collect()
    }

    fn write_row(&mut self, value: Value, stack: ArrayId, index: &[Affine]) {
        let graph = self.graph;
        let mut writer = NestWriter::new(self, &graph[value].kind.shape);
        let point = writer.point.clone();
        let cell = writer.read(value, &point);
        writer.store(stack, index.iter().map(|x| x.compose(&point)).collect(), cell);
        writer.credit(value);
        writer.finish(None);
    }
}
