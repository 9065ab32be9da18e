//! Sharding: from a graph and the splits of its parameters, to the graph that one member of a mesh runs.
//!
//! Each value gets a [`Layout`] from those of its operands, which are converted by collectives where they do not
//! fit. Every choice follows from the graph and the splits alone, so all members make the same ones and meet in the
//! same collectives. Only the sizes of their parts differ, and those are constants.

mod control;
mod convert;
mod ghosts;
mod indexed;
mod messages;
mod rules;
mod views;

use crate::builder::Builder;
use raddle_base::shard::{Message, Split, Transfer};
use raddle_base::{Affine, Combiner, Error, ErrorKind, Result, Routine, Shape, Size, Source};
use raddle_graph::{Graph, Op, Rewriter, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// Whose graph is wanted.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Its number.
    pub rank: usize,
    /// How many there are.
    pub count: usize,
    /// Whether messages can be summed on their way. Otherwise the receiving kernel combines them.
    pub sums: bool,
    /// Gives the routine that delivers a message.
    pub post: &'a dyn Fn(Message) -> Arc<dyn Routine>,
}

/// One member's graph.
pub struct Sharded {
    /// It takes and gives the member's parts.
    pub graph: Graph,
    /// How each result is split, unless it is whole.
    pub splits: Vec<Option<Split>>,
    /// The collectives, in order.
    pub transfers: Vec<Transfer>,
}

/// The graph of `member`, if the parameters of the simplified `graph` have these `splits` or are whole.
pub fn shard(graph: &Graph, splits: &[Option<Split>], member: Member) -> Result<Sharded> {
    // The first pass finds which partial results are wanted whole, so that the second can send them together.
    let mut wanted_whole = FxHashSet::default();
    for is_last in [false, true] {
        let mut sharder = Sharder {
            old: graph,
            new: Graph::default(),
            member,
            source: Source::caller(),
            held: FxHashMap::default(),
            results: FxHashMap::default(),
            sizes: FxHashMap::default(),
            scope: Scope { runs: 1, ..Scope::default() },
            usual: FxHashMap::default(),
            wanted_whole,
            transfers: Vec::new(),
            problem: None,
        };
        let splits = sharder.function(splits);
        sharder.problem.map_or(Ok(()), Err)?;
        if is_last || sharder.wanted_whole.len() < 2 {
            return Ok(Sharded {
                graph: Rewriter::compact(&sharder.new),
                splits,
                transfers: sharder.transfers,
            });
        }
        wanted_whole = sharder.wanted_whole;
    }
    unreachable!("the second pass is the last")
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Layout {
    /// Each member has all of it.
    Whole,
    Split(Split),
    /// It is the combination of what the members have.
    Partial(Combiner),
}

impl Layout {
    fn split(&self) -> Option<Split> {
        if let Layout::Split(split) = self { Some(split.clone()) } else { None }
    }
}

/// What a member has of a value.
#[derive(Clone)]
struct Held {
    layout: Layout,
    /// One value or, if it is split, several that follow each other along the axis. A halo is a piece of its own,
    /// so that the rows beside it need not be copied.
    pieces: Vec<Value>,
}

/// A form in which a value is wanted.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Request {
    Whole,
    /// For each member, its rows along an axis. They may overlap.
    Rows(usize, Arc<[Range<i64>]>),
}

/// What holds only until the region being written ends.
#[derive(Clone, Default)]
struct Scope {
    converted: FxHashMap<(Value, Request), Vec<Value>>,
    /// The partial results so far, which may share a message.
    partials: Vec<Value>,
    /// The conversions that the region has made, in order.
    requests: Vec<(Value, Request)>,
    /// The arrays that a map's trips take their own rows of, with the axis and the first row that this member has.
    mapped: FxHashMap<Value, (Value, usize, i64)>,
    /// How often the region runs in a call.
    runs: u64,
}

struct Sharder<'a> {
    old: &'a Graph,
    new: Graph,
    member: Member<'a>,
    /// The line of the node at hand.
    source: Source,
    held: FxHashMap<Value, Held>,
    results: FxHashMap<Value, Vec<Held>>,
    /// What stands for each atom, and for the index of a loop that has been cut up.
    sizes: FxHashMap<Value, Size>,
    scope: Scope,
    /// How the parameters are cut, by the extent of the axis.
    usual: FxHashMap<i64, Split>,
    wanted_whole: FxHashSet<Value>,
    transfers: Vec<Transfer>,
    problem: Option<Error>,
}

impl Held {
    fn new(layout: Layout, value: Value) -> Held {
        Held { layout, pieces: vec![value] }
    }
}

impl Sharder<'_> {
    fn function(&mut self, splits: &[Option<Split>]) -> Vec<Option<Split>> {
        let old = self.old;
        for (position, &parameter) in old.body.parameters.iter().enumerate() {
            let split = splits.get(position).cloned().flatten();
            if let Some(split) = &split {
                if old[parameter]
                    .kind
                    .shape
                    .get(split.axis)
                    .is_none_or(|extent| *extent != split.extent())
                {
                    self.source = old[parameter].source;
                    self.refuse(
                        ErrorKind::Shape,
                        "an argument that is split cannot have dynamic axes",
                    );
                    return Vec::new();
                }
                self.usual.entry(split.extent()).or_insert(split.clone());
            }
            self.parameter(parameter, split.map_or(Layout::Whole, Layout::Split));
        }
        old.body.nodes.iter().for_each(|&value| self.node(value));
        let finish = |&result: &Value| {
            self.source = old[result].source;
            // The parts of a result can be put together only if their shapes are known.
            let split = self.split(result).filter(|_| old[result].kind.count().known().is_some());
            (self.laid_out(result, &split.clone().map_or(Layout::Whole, Layout::Split)), split)
        };
        let (results, splits) = old.body.results.iter().map(finish).unzip();
        self.new.body.results = results;
        splits
    }

    fn refuse(&mut self, kind: ErrorKind, message: &str) {
        self.problem.get_or_insert(Error::new(kind, "shard", message).at(self.source));
    }

    /// Declares the parameter that stands for `old`.
    fn parameter(&mut self, old: Value, layout: Layout) {
        let kind =
            raddle_graph::Type::new(self.old[old].kind.dtype, &self.local_shape(old, &layout));
        let value = self.new.parameter(kind, self.old[old].source);
        self.held.insert(old, Held::new(layout, value));
    }

    fn build(&mut self) -> Builder<'_> {
        Builder { graph: &mut self.new, source: self.source }
    }

    fn add(&mut self, op: Op, operands: &[Value]) -> Value {
        self.new.add(op, operands, self.source)
    }

    fn size(&self, size: &Size) -> Size {
        size.substitute(&mut |atom| self.sizes[&Value(atom.id)].clone())
    }

    /// The operation of `old`, which has no region but an operator, in the new graph's terms.
    fn op(&mut self, old: Value) -> Op {
        let mut op = self.old[old].op.clone();
        op.map_sizes(|size| self.size(size));
        if let Op::Fold { operator, .. } = &mut op {
            **operator = self
                .region(|this| {
                    operator.parameters.iter().for_each(|&x| this.parameter(x, Layout::Whole));
                    operator.nodes.iter().for_each(|&x| this.node(x));
                    operator.results.iter().map(|&x| this.whole(x)).collect()
                })
                .0;
        }
        op
    }

    fn shape(&self, old: Value) -> Shape {
        self.old[old].kind.shape.iter().map(|extent| self.size(extent)).collect()
    }

    fn local_shape(&self, old: Value, layout: &Layout) -> Shape {
        let mut shape = self.shape(old);
        if let Layout::Split(split) = layout {
            shape[split.axis] = length(&split.part(self.member.rank)).into();
        }
        shape
    }

    /// The layout in which `old` is to be had for nothing. A partial result that has been combined is whole.
    fn layout(&self, old: Value) -> Layout {
        match &self.held[&old].layout {
            Layout::Partial(_) if self.scope.converted.contains_key(&(old, Request::Whole)) => {
                Layout::Whole
            }
            layout => layout.clone(),
        }
    }

    fn split(&self, old: Value) -> Option<Split> {
        self.held[&old].layout.split()
    }

    /// The cuts for an axis of this extent that has no reason for others.
    fn usual_split(&self, axis: usize, extent: i64) -> Split {
        self.usual.get(&extent).map_or_else(
            || Split::even(axis, extent, self.member.count),
            |x| Split { axis, ..x.clone() },
        )
    }

    /// The extent of a new value along an axis that is split.
    fn rows_of(&self, value: Value, axis: usize) -> i64 {
        self.new[value].kind.shape[axis].known().expect("only a known extent is split")
    }

    fn slice(&mut self, value: Value, axis: usize, rows: &Range<i64>) -> Value {
        let mut shape = self.new[value].kind.shape.clone();
        if std::mem::replace(&mut shape[axis], length(rows).into()) == length(rows) {
            return value;
        }
        let index = crate::builder::offset_index(shape.len(), axis, rows.start.into());
        self.build().view(value, index, &shape)
    }

    /// The pieces that hold `rows` of `pieces`. There is at least one, though it may be empty.
    fn slice_pieces(&mut self, pieces: &[Value], axis: usize, rows: &Range<i64>) -> Vec<Value> {
        let (mut start, mut found) = (0, Vec::new());
        for &piece in pieces {
            let extent = self.rows_of(piece, axis);
            let common = overlap(&(rows.start - start..rows.end - start), &(0..extent));
            found.extend((!common.is_empty()).then(|| self.slice(piece, axis, &common)));
            start += extent;
        }
        if found.is_empty() { vec![self.slice(pieces[0], axis, &(0..0))] } else { found }
    }

    fn join(&mut self, pieces: &[Value], axis: usize) -> Value {
        if let [only] = pieces { *only } else { self.add(Op::Concatenate { axis }, pieces) }
    }

    /// An array of `like`'s type that changes nothing it is combined with.
    fn identity(&mut self, combiner: Combiner, like: &raddle_graph::Type) -> Value {
        self.add(Op::Fill { value: combiner.identity(like.dtype), shape: like.shape.clone() }, &[])
    }
}

fn length(rows: &Range<i64>) -> i64 {
    (rows.end - rows.start).max(0)
}

fn overlap(first: &Range<i64>, second: &Range<i64>) -> Range<i64> {
    first.start.max(second.start)..first.end.min(second.end)
}

/// `index`, for a space whose axis `variable` starts at `start`.
fn shifted(index: &[Affine], variable: usize, start: i64) -> Vec<Affine> {
    let shift =
        |x: &Affine| x.clone().plus_scaled(&Affine::constant(start), &x.coefficient(variable));
    index.iter().map(shift).collect()
}

/// The axis that `expression` follows step for step, and its offset, if that is all there is to it.
fn as_shift(expression: &Affine) -> Option<(usize, i64)> {
    let [(variable, step)] = expression.terms() else { return None };
    (*step == 1).then_some(*variable).zip(expression.offset.known())
}
