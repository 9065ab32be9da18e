//! Loops and branches whose bodies are nests, with their carries and results in buffers.

use super::{Lowering, registers};
use crate::nest::ArrayId;
use crate::schedule::{Control, Group, Purpose, Repeat, Work};
use raddle_base::{Atom, DType, Size};
use raddle_graph::{Loop, Region, Value};

impl<'g> Lowering<'g> {
    fn mark(&mut self, value: Value, control: Control, guards: Vec<ArrayId>) {
        let origins = vec![(self.graph[value].source, self.graph[value].op.name())];
        self.push(Work { guards, control: Some(control), origins, ..Work::default() });
    }

    /// Copies the second array to the first. Without a hindrance it is a move.
    fn copy(&mut self, value: Value, [target, source]: [ArrayId; 2], hindrance: Option<String>) {
        if self.arrays.capacity(&self.arrays[source].shape) > 0 {
            let origins = vec![(self.graph[value].source, self.graph[value].op.name())];
            let purpose = hindrance.is_none().then_some(Purpose::Moves);
            self.push(Work { purpose, hindrance, origins, ..self.arrays.copy(target, source) });
        }
    }

    /// Copies each of `sources` to its target, as if all at once.
    fn hand_over(&mut self, value: Value, targets: &[ArrayId], sources: &[ArrayId]) {
        let mut moves: Vec<_> =
            targets.iter().zip(sources).map(|(&target, &source)| [target, source]).collect();
        let is_in_place = |&mut [target, source]: &mut [ArrayId; 2]| {
            self.arrays.storage(target) == self.arrays.storage(source)
        };
        let in_place: Vec<_> = moves.extract_if(.., is_in_place).collect();
        while let Some(&[_, first]) = moves.first() {
            let is_read = |array| {
                moves.iter().any(|x| self.arrays.storage(x[1]) == self.arrays.storage(array))
            };
            if let Some(free) = moves.iter().position(|x| !is_read(x[0])) {
                self.copy(value, moves.remove(free), None);
                continue;
            }
            let kind = self.arrays[first].clone();
            moves[0][1] = self.arrays.allocate(kind.dtype, &kind.shape);
            self.copy(value, [moves[0][1], first], None);
        }
        in_place.into_iter().for_each(|[target, source]| self.elide(target, source));
    }

    /// An array of the loop's own for each carry, which holds its first value.
    fn first_carries(&mut self, value: Value) -> Vec<ArrayId> {
        let mut carries: Vec<ArrayId> = Vec::new();
        for &initial in &self.graph[value].operands {
            let is_free = |&array: &ArrayId| {
                carries.iter().all(|&x| self.arrays.storage(x) != self.arrays.storage(array))
            };
            carries.push(
                match (self.takeable(initial).filter(is_free), self.homes[initial.index()]) {
                    (None, Some(kept)) => {
                        let array = self.allocate(initial);
                        self.copy(value, [array, kept], Some(self.why_kept(kept)));
                        array
                    }
                    (Some(taken), _) => {
                        let array = self.successor(taken);
                        self.elide(array, taken);
                        array
                    }
                    (None, None) => self.in_memory(initial),
                },
            );
        }
        carries
    }

    pub(super) fn repeat(&mut self, value: Value, repeat: &'g Loop) -> Vec<ArrayId> {
        let (graph, body, carries) = (self.graph, &repeat.body, self.first_carries(value));
        if let Some(results) = registers::lower(self, value, repeat, &carries) {
            return results;
        }
        let index = self.arrays.allocate(DType::I64, &[]);
        self.fix(index);
        body.parameters
            .iter()
            .zip([index].iter().chain(&carries))
            .for_each(|(x, &array)| self.homes[x.index()] = Some(array));
        // If the body has no atom for the index, the parameter names one.
        let atom = Atom {
            id: graph.index_atom(repeat).unwrap_or(body.parameters[0]).0,
            scope: graph.scope(),
        };
        self.arrays.atoms.insert(atom, (Size::ZERO, &repeat.trips - 1, index));
        let kinds = graph.result_kinds(value);
        let row = |at: usize| {
            (
                at,
                self.arrays.allocate(kinds[at].dtype, &kinds[at].shape),
                repeat.row(kinds[at].rank() - 1, atom.into()),
            )
        };
        let rows: Vec<_> = repeat.stacks().map(row).collect();

        let (trips, goes_on) = (repeat.trips.clone(), repeat.conditional.then(|| carries[0]));
        let is_map = repeat.is_map() && !graph.prints(value);
        let guards = self.arrays.guards(trips.atoms()).into_iter().chain(goes_on).collect();
        self.mark(
            value,
            Control::Repeat(Repeat {
                trips,
                reverse: repeat.reverse,
                index,
                goes_on,
                atom,
                is_map,
                sweep: None,
            }),
            guards,
        );
        let owned = carries.iter().map(|&carry| self.arrays.storage(carry)).collect();
        let next = self.region(body, Some(owned), &rows);
        self.hand_over(value, &carries, &next);
        self.mark(value, Control::End, carries.clone());
        goes_on.into_iter().for_each(|array| self.fix(array));
        let (mut carries, mut stacks) = (carries.into_iter(), rows.into_iter().map(|row| row.1));
        repeat
            .stacked
            .iter()
            .filter_map(|&is_stack| if is_stack { stacks.next() } else { carries.next() })
            .collect()
    }

    pub(super) fn branch(&mut self, value: Value, arms: &[Region]) -> Vec<ArrayId> {
        let selector = self.home(self.graph[value].operands[0]);
        self.mark(value, Control::Choose(selector), vec![selector]);
        let (before, outside) = (std::mem::take(&mut self.groups), self.arrays.storages.len());
        let lower = |arm| (self.region(arm, None, &[]), std::mem::take(&mut self.groups));
        let lowered: Vec<(Vec<ArrayId>, Vec<Group>)> = arms.iter().map(lower).collect();
        self.groups = before;
        self.fix(selector);
        // A result stays in a buffer from outside if some arm leaves it in one that is dead afterwards.
        let mut results: Vec<ArrayId> = Vec::new();
        for (position, &result) in arms[0].results.iter().enumerate() {
            let may_stay = |&array: &ArrayId| {
                let storage = self.arrays.storage(array);
                storage.0 < outside
                    && self.may_overwrite(storage)
                    && results.iter().all(|&x| self.arrays.storage(x) != storage)
            };
            let staying = lowered.iter().map(|arm| arm.0[position]).find(may_stay);
            results.push(
                staying.map(|array| self.successor(array)).unwrap_or_else(|| self.allocate(result)),
            );
        }
        for (position, (given, groups)) in lowered.into_iter().enumerate() {
            self.groups.extend(groups);
            self.hand_over(value, &results, &given);
            self.mark(
                value,
                if position + 1 < arms.len() { Control::Otherwise } else { Control::End },
                Vec::new(),
            );
        }
        results
    }
}
