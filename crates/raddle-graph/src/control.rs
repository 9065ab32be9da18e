//! Loops, branches and calls, and how their nodes are built.

use crate::{Copier, Graph, Op, Region, Type, Value};
use raddle_base::{Affine, DType, Result, Size, Source};
use std::convert::Infallible;
use std::sync::Arc;

/// The most cells of an array that a loop keeps in registers.
pub const MOST_CELLS: i64 = 64;

/// How often a report counts a loop: as often as it can run, or once if nothing bounds that.
pub fn counted_trips(most: i64) -> u64 {
    if most >= 1 << 40 { 1 } else { most.max(0) as u64 }
}

/// A loop. One without carries is a *map*: its trips are independent, and may run at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// Takes the index, an `i64` below `trips`, and then the carries.
    pub body: Region,
    /// Never negative.
    pub trips: Size,
    /// For each result of the body, whether the loop gives a *stack* of it, with a row for each index.
    /// The others are the next carries, in order, and the loop gives the last of those.
    pub stacked: Vec<bool>,
    /// Whether the index counts down.
    pub reverse: bool,
    /// Whether it stops as soon as its first carry, a bool, is false. It then has no stacks, and until
    /// the derivatives have been taken its second carry counts the trips.
    pub conditional: bool,
    /// Whether the stacks have their new axis last, as trips that run in vector lanes want.
    pub trailing: bool,
}

impl Loop {
    /// A loop that counts up, and whose body gives its carries before its stacks.
    pub fn new(body: Region, trips: Size) -> Loop {
        let stacked = (1..=body.results.len()).map(|x| x >= body.parameters.len()).collect();
        Loop { body, trips, stacked, reverse: false, conditional: false, trailing: false }
    }

    /// The positions of the carries among the results.
    pub fn carries(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.stacked.len()).filter(|&position| !self.stacked[position])
    }

    /// The positions of the stacks among the results.
    pub fn stacks(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.stacked.len()).filter(|&position| self.stacked[position])
    }

    /// Whether it has no carries.
    pub fn is_map(&self) -> bool {
        self.body.parameters.len() == 1
    }

    /// The extents or the indices of a row, with that of the stack's own axis in its place.
    pub fn with_trip<T: Clone>(&self, row: &[T], trip: T) -> Vec<T> {
        if self.trailing { [row, &[trip]].concat() } else { [&[trip], row].concat() }
    }

    /// The index of row `trip` of a stack, for rows of `rank` axes.
    pub fn row(&self, rank: usize, trip: Size) -> Vec<Affine> {
        self.with_trip(&Affine::identity(rank), Affine::constant(trip))
    }
}

/// A derivative that the user wrote.
pub trait CustomRule: Send + Sync {
    /// Whether it takes the results' cotangents to the inputs', rather than the inputs' tangents to
    /// the results'.
    fn is_reverse(&self) -> bool;

    /// Appends the rule at `inputs`. There is a seed for each input, or in reverse for each result,
    /// and it gives a derivative for each on the other side, whose types are `wanted`.
    fn apply(
        &self,
        graph: &mut Graph,
        inputs: &[Value],
        seeds: &[Value],
        wanted: &[Type],
    ) -> Result<Vec<Value>>;
}

/// A region that stays whole until the derivatives have been taken.
#[derive(Clone)]
pub struct Call {
    /// Takes the operands.
    pub body: Region,
    /// Without one it is a *checkpoint*: reverse mode keeps its inputs alone, and runs it again.
    pub rule: Option<Arc<dyn CustomRule>>,
}

// No two regions have the same values, so the rule adds nothing to a call's identity.
impl PartialEq for Call {
    fn eq(&self, other: &Call) -> bool {
        self.body == other.body && self.rule.is_none() && other.rule.is_none()
    }
}

impl Eq for Call {}

impl std::hash::Hash for Call {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.body.hash(state);
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.body.fmt(formatter)
    }
}

impl Graph {
    /// The types of `values`.
    pub fn kinds(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self[value].kind.clone()).collect()
    }

    /// The types of the results of a node that has several.
    pub fn result_kinds(&self, value: Value) -> Vec<Type> {
        let node = &self[value];
        match &node.op {
            Op::External(call) => call.results.clone(),
            Op::Fold { neutral, .. } => {
                neutral.iter().map(|x| Type::new(x.dtype(), &node.kind.shape)).collect()
            }
            Op::Loop(repeat) => {
                (0..repeat.stacked.len()).map(|x| self.loop_result(repeat, x)).collect()
            }
            other => self.kinds(&other.regions()[0].results),
        }
    }

    fn loop_result(&self, repeat: &Loop, position: usize) -> Type {
        let row = &self[repeat.body.results[position]].kind;
        match repeat.stacked[position] {
            true => Type::new(row.dtype, &repeat.with_trip(&row.shape, repeat.trips.clone())),
            false => row.clone(),
        }
    }

    /// The results of a node that has several.
    pub fn results_of(&mut self, value: Value) -> Vec<Value> {
        let (kinds, source) = (self.result_kinds(value), self[value].source);
        let result = |(position, kind)| self.add(Op::Result { position, kind }, &[value], source);
        kinds.into_iter().enumerate().map(result).collect()
    }

    /// The index of a loop of `trips` as a size, from the body's first parameter.
    pub fn loop_index(&mut self, parameter: Value, trips: &Size) -> Size {
        let op = Op::Atom { lower: Size::ZERO, upper: trips - 1 };
        let atom = self.add(op, &[parameter], self[parameter].source);
        self.atom(atom)
    }

    /// The node that [`Graph::loop_index`] made for `repeat`, unless its body has no need of it.
    pub fn index_atom(&self, repeat: &Loop) -> Option<Value> {
        let Region { parameters, nodes, .. } = &repeat.body;
        let is_index = |&x: &Value| {
            matches!(self[x].op, Op::Atom { .. }) && self[x].operands[0] == parameters[0]
        };
        nodes.iter().copied().find(is_index)
    }

    /// Builds the body of a loop of `trips`. `body` takes the index and the carries.
    pub fn loop_body<E>(
        &mut self,
        (trips, carries): (&Size, &[Value]),
        source: Source,
        body: impl FnOnce(&mut Graph, Size, &[Value]) -> Result<Vec<Value>, E>,
    ) -> Result<Region, E> {
        let kinds = [vec![Type::new(DType::I64, &[])], self.kinds(carries)].concat();
        self.region(kinds, source, |graph, parameters| {
            let index = graph.loop_index(parameters[0], trips);
            body(graph, index, &parameters[1..])
        })
    }

    /// Adds a loop that counts up, with a body as for [`Graph::loop_body`], and gives its results.
    pub fn repeat(
        &mut self,
        (trips, initial): (&Size, &[Value]),
        source: Source,
        body: impl FnOnce(&mut Graph, Size, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let Ok(body) = self.loop_body((trips, initial), source, |graph, index, carries| {
            Ok::<_, Infallible>(body(graph, index, carries))
        });
        self.add_loop(Loop::new(body, trips.clone()), initial, source)
    }

    /// What a loop gives if it makes no trip.
    pub(crate) fn untravelled(
        &mut self,
        repeat: &Loop,
        initial: &[Value],
        source: Source,
    ) -> Vec<Value> {
        let mut initial = initial.iter();
        let result = |position: usize| match repeat.stacked[position] {
            true => self.fill(&self.loop_result(repeat, position), 0.0, source),
            false => *initial.next().expect("a value for each carry"),
        };
        (0..repeat.stacked.len()).map(result).collect()
    }

    /// Adds a loop whose body has just ended, and gives its results. Carries that never change become
    /// captures, equal stacks become one, and invariant work goes before the loop.
    pub fn add_loop(&mut self, mut repeat: Loop, initial: &[Value], source: Source) -> Vec<Value> {
        if repeat.trips.greatest(self) <= 0 {
            return self.untravelled(&repeat, initial, source);
        }
        let Region { parameters, results, .. } = repeat.body.clone();
        let (mut copier, mut kept, mut operands) = (Copier::default(), Vec::new(), Vec::new());
        let mut carries = parameters[1..].iter().zip(initial);
        // Each result is a value from outside, or the one at a position among those that are kept.
        let mut origin = |position: usize| {
            let (result, is_stack) = (results[position], repeat.stacked[position]);
            if is_stack {
                let same = |&other: &usize| repeat.stacked[other] && results[other] == result;
                if let Some(same) = kept.iter().position(same) {
                    return Err(same);
                }
            } else if let Some((&parameter, &first)) = carries.next() {
                if parameter == result && !(repeat.conditional && position == 0) {
                    copier.bind(parameter, first);
                    return Ok(first);
                }
                operands.push(first);
            }
            kept.push(position);
            Err(kept.len() - 1)
        };
        let origins: Vec<_> = (0..results.len()).map(&mut origin).collect();
        repeat.body.results = kept.iter().map(|&position| results[position]).collect();
        repeat.stacked = kept.iter().map(|&position| repeat.stacked[position]).collect();
        if operands.len() < initial.len() {
            repeat.body.parameters.retain(|&parameter| copier.value(parameter) == parameter);
            repeat.body = copier.region(self, &repeat.body);
        }
        let given = self.hoist_and_add(repeat, &operands, source);
        origins
            .into_iter()
            .map(|origin| origin.unwrap_or_else(|position| given[position]))
            .collect()
    }

    /// Adds a branch whose arms have just ended, and gives its results.
    pub fn add_branch(&mut self, selector: Value, arms: Vec<Region>, source: Source) -> Vec<Value> {
        if let Some(chosen) = self.fill_value(selector) {
            let arm = &arms[(chosen.to_integer() as usize).min(arms.len() - 1)];
            return Copier::default().inline(self, arm, &[]);
        }
        self.add_control(Op::Branch(arms), &[selector], source)
    }

    /// Adds a loop or a branch, and gives its results. Once the derivatives have been taken, which may tell
    /// them apart, it is shared with an earlier one that does the same.
    pub(crate) fn add_control(&mut self, op: Op, operands: &[Value], source: Source) -> Vec<Value> {
        const MOST_COMPARED: usize = 16;
        let value = self.add(op, operands, source);
        let is_twin = |&&other: &&Value| {
            self.is_in_scope(other) && self.is_same(other, value, &mut Copier::default())
        };
        let twin = self
            .controls
            .iter()
            .rev()
            .take(MOST_COMPARED)
            .find(is_twin)
            .copied()
            .filter(|_| self.scope() == 0);
        match twin {
            Some(_) => _ = self.take_out(self.body.nodes.len() - 1),
            None => self.controls.push(value),
        }
        self.results_of(twin.unwrap_or(value))
    }

    /// Whether `second` computes what `first` does, once `names` takes the values inside `first` to its own.
    fn is_same(&self, first: Value, second: Value, names: &mut Copier) -> bool {
        let (one, other) = (&self[first], &self[second]);
        let mut op = one.op.clone();
        op.map_sizes(|size| names.size(self, size));
        op.regions_mut()
            .iter_mut()
            .zip(other.op.regions())
            .for_each(|(own, theirs)| own.clone_from(theirs));
        names.bind(first, second);
        op == other.op
            && !op.prints()
            && names.values(&one.operands)[..] == other.operands[..]
            && one.op.regions().iter().zip(other.op.regions()).all(|(one, other)| {
                let mut pairs = one
                    .parameters
                    .iter()
                    .zip(&other.parameters)
                    .chain(one.nodes.iter().zip(&other.nodes));
                (one.parameters.len(), one.nodes.len())
                    == (other.parameters.len(), other.nodes.len())
                    && pairs.all(|(&x, &y)| self.is_same(x, y, names))
                    && names.values(&one.results) == other.results
            })
    }
}
