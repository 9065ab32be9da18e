//! Writes out the trips of a short inner loop whose index picks among registers.
//!
//! In a loop each such pick is a choice among all the cells. Written out, it is no work at all.

use super::{Held, Scripter, small};
use raddle_base::Affine;
use raddle_graph::{Loop, MOST_CELLS, Op, Value};

/// The most cells that all the trips may compute.
const MOST_WRITTEN: i64 = 2000;

impl Scripter<'_, '_> {
    pub(super) fn trips_to_write_out(&self, value: Value, repeat: &Loop) -> Option<i64> {
        let graph = self.lowering.graph;
        let trips = repeat.trips.known().filter(|x| (1..=MOST_CELLS).contains(x))?;
        let is_small =
            graph.result_kinds(value).iter().all(|kind| small(kind, self.most_cells).is_some());
        let (mut cells, mut picks) = (0, false);
        let is_plain = repeat.body.nodes.iter().map(|&x| &graph[x]).all(|node| {
            let moves = |index: &[Affine]| index.iter().any(|x| x.offset.known().is_none());
            if let Op::View { index, .. } | Op::Update { index, .. } = &node.op {
                let array = node.operands[0];
                let is_stored =
                    self.lowering.homes[array.index()].is_some() && !self.held.contains_key(&array);
                picks |= moves(index)
                    && !is_stored
                    && small(&graph[array].kind, self.most_cells).is_some();
            }
            let computed =
                if let Op::Update { .. } = node.op { &graph[node.operands[1]] } else { node };
            cells += if node.op.is_free() {
                0
            } else {
                computed.kind.count().known().unwrap_or(0).min(MOST_WRITTEN)
            };
            !matches!(node.op, Op::Loop(_))
        });
        (is_small
            && is_plain
            && picks
            && !repeat.conditional
            && !repeat.trailing
            && trips * cells <= MOST_WRITTEN)
            .then_some(trips)
    }

    pub(super) fn written_out(
        &mut self,
        repeat: &Loop,
        trips: i64,
        mut carries: Vec<Held>,
    ) -> Option<Vec<Held>> {
        let (body, mut rows) = (&repeat.body, Vec::new());
        for trip in 0..trips {
            let index = self.constant(if repeat.reverse { trips - 1 - trip } else { trip });
            let given = [Held::Cells(vec![index])].into_iter().chain(carries);
            self.held.extend(body.parameters.iter().copied().zip(given));
            let stages = self.stages;
            self.region(body)?;
            // As a loop, its body would be compiled once, and run in registers too.
            self.stages = if trip == 0 { self.stages } else { stages };
            let results = body
                .results
                .iter()
                .map(|&result| self.cells(result))
                .collect::<Option<Vec<_>>>()?;
            carries =
                repeat.carries().map(|position| Held::Cells(results[position].clone())).collect();
            rows.push(results);
        }
        if repeat.reverse {
            rows.reverse();
        }
        let mut carries = carries.into_iter();
        let result = |(position, &is_stack): (usize, &bool)| match is_stack {
            true => Some(Held::Cells(rows.iter().flat_map(|row| row[position].clone()).collect())),
            false => carries.next(),
        };
        repeat.stacked.iter().enumerate().map(result).collect()
    }
}
