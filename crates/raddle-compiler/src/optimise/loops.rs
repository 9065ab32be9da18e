//! Turns a small contraction on every trip of a loop into one large one outside it.
//!
//! One of a scanned input with an invariant array goes before the loop. A sum of them over the trips of a
//! backward pass, which is a weight's gradient, goes after it. Both need a row of memory for each trip.

use super::simplify;
use raddle_base::{Affine, Atom, BinaryOp, ScalarOp, Shape, Size, Source};
use raddle_graph::{Graph, Loop, MOST_CELLS, Op, Rewriter, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most memory that the contractions on one side of a loop may take for this.
const MOST_BYTES: i64 = 128 << 20;
/// A product that is computed beforehand is at most so many times as large as the input that it comes from.
const MOST_GROWTH: i64 = 8;
const FEWEST_TRIPS: i64 = 4;

/// What is known of a loop's body.
struct Trips {
    count: i64,
    index: Option<Atom>,
    inner: FxHashSet<Value>,
}

impl Trips {
    fn of(graph: &Graph, repeat: &Loop) -> Option<Trips> {
        let (body, count) = (
            &repeat.body,
            repeat.trips.known().filter(|&x| x >= FEWEST_TRIPS && !repeat.conditional)?,
        );
        let mut inner = FxHashSet::from_iter(body.parameters.iter().copied());
        for &value in &body.nodes {
            let mut varies = !graph[value].op.is_free();
            graph.for_each_input(value, |input| varies |= inner.contains(&input));
            inner.extend(varies.then_some(value));
        }
        // What is in range on each trip may be so only because of a check.
        let is_unchecked = body.nodes.iter().all(|&x| !graph[x].has_effect);
        let index = graph.index_atom(repeat);
        Some(Trips {
            count,
            index: index.filter(|_| is_unchecked).map(|x| Atom { id: x.0, scope: graph.scope() }),
            inner,
        })
    }

    fn stacked(&self, shape: &[Size]) -> Shape {
        [self.count.into()].into_iter().chain(shape.iter().cloned()).collect()
    }

    /// The view of every trip's `row` at once, if that is a view of an array from outside at the index.
    fn all_rows(&self, graph: &Graph, row: Value) -> Option<Op> {
        let (Op::View { index, shape }, atom) = (&graph[row].op, self.index?) else { return None };
        let later: Vec<_> = (1..=shape.len()).map(Affine::variable).collect();
        let with_trip = |expression: &Affine| {
            let first = expression.offset.replacing(atom, &Size::ZERO);
            let step = (&expression.offset - &first).divide_exactly(&atom.into())?;
            let mut expression = expression.compose(&later).plus_term(0, step);
            expression.offset = first;
            let is_outer = expression
                .sizes()
                .flat_map(Size::atoms)
                .all(|x| !self.inner.contains(&Value(x.id)));
            is_outer.then_some(expression)
        };
        let index = index.iter().map(with_trip).collect::<Option<_>>()?;
        (!self.inner.contains(&graph[row].operands[0]))
            .then(|| Op::View { index, shape: self.stacked(shape) })
    }

    /// The bytes of a row of `value` for each trip.
    fn bytes(&self, graph: &Graph, value: Value) -> i64 {
        let kind = &graph[value].kind;
        let cells = kind.count().known().filter(|_| kind.rank() < 8).unwrap_or(i64::MAX);
        cells.saturating_mul(self.count).saturating_mul(kind.dtype.bytes() as i64)
    }
}

/// Takes `bytes` from `budget`, if it has so many.
fn spend(budget: &mut i64, bytes: i64) -> bool {
    let is_affordable = bytes <= *budget;
    *budget -= if is_affordable { bytes } else { 0 };
    is_affordable
}

/// Whether `value` is a contraction with an operand that is too large for registers.
fn is_large_contraction(graph: &Graph, value: Value) -> bool {
    let is_large = |x: &Value| graph[*x].kind.count().least(graph) > MOST_CELLS;
    matches!(graph[value].op, Op::Contract(_))
        && graph[value].operands.iter().chain([&value]).any(is_large)
}

/// The contractions in the loop `repeat` that can go before it, each with its scanned side and all rows of that.
fn liftable(graph: &Graph, repeat: &Loop) -> Vec<(Value, (usize, Op, Atom))> {
    let Some(trips) = Trips::of(graph, repeat) else { return Vec::new() };
    let mut budget = MOST_BYTES;
    let lift = |&value: &Value| {
        let operands = &graph[value].operands;
        let side = (0..2).find(|&side| {
            trips.inner.contains(&operands[side]) && !trips.inner.contains(&operands[1 - side])
        })?;
        let [own, given] = [value, operands[side]].map(|x| graph[x].kind.count().known());
        let lifted = (side, trips.all_rows(graph, operands[side])?, trips.index?);
        (own? <= MOST_GROWTH * given? && spend(&mut budget, trips.bytes(graph, value)))
            .then_some((value, lifted))
    };
    repeat.body.nodes.iter().filter(|&&x| is_large_contraction(graph, x)).filter_map(lift).collect()
}

/// Adds a loop, with the carries that only sum contractions computed after it.
fn add_sunk(graph: &mut Graph, mut repeat: Loop, initial: &[Value], source: Source) -> Vec<Value> {
    const ADD: Op = Op::Scalar(ScalarOp::Binary(BinaryOp::Add));
    let Some(trips) = Trips::of(graph, &repeat).filter(|_| repeat.reverse && !repeat.trailing)
    else {
        return graph.add_loop(repeat, initial, source);
    };
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    repeat
        .body
        .nodes
        .iter()
        .for_each(|&x| graph.for_each_input(x, |input| *uses.entry(input).or_default() += 1));
    repeat.body.results.iter().for_each(|&result| *uses.entry(result).or_default() += 1);
    let (count, mut sunk, mut budget) = (repeat.stacked.len(), Vec::new(), MOST_BYTES);
    for (position, parameter) in
        repeat.carries().zip(repeat.body.parameters[1..].to_vec()).collect::<Vec<_>>()
    {
        let (mut terms, mut sums) = (Vec::new(), vec![repeat.body.results[position]]);
        while let Some(sum) = sums.pop() {
            match graph[sum].op == ADD && uses[&sum] == 1 && trips.inner.contains(&sum) {
                true => sums.extend(&graph[sum].operands),
                false => terms.push(sum),
            }
        }
        let pays = |term: &Value| {
            let rows = graph[*term]
                .operands
                .iter()
                .map(|&x| graph[x].kind.count().known().filter(|_| trips.inner.contains(&x)));
            is_large_contraction(graph, *term)
                && rows
                    .sum::<Option<i64>>()
                    .is_some_and(|rows| rows < graph[*term].kind.count().least(graph))
        };
        if !terms.contains(&parameter)
            || !terms.iter().all(|term| uses[term] == 1 && (*term == parameter || pays(term)))
        {
            continue;
        }
        let rows = terms.iter().flat_map(|&term| &graph[term].operands);
        let stacked = rows
            .filter(|&&row| trips.all_rows(graph, row).is_none() || graph[row].kind.rank() >= 8);
        if !spend(
            &mut budget,
            stacked.map(|&row| trips.bytes(graph, row)).fold(0, i64::saturating_add),
        ) {
            continue;
        }
        repeat.body.results[position] = parameter;
        for term in terms.into_iter().filter(|&term| term != parameter) {
            let sides = [0, 1].map(|side| {
                let row = graph[term].operands[side];
                trips.all_rows(graph, row).map(|view| (view, graph[row].operands[0])).ok_or_else(
                    || {
                        repeat.body.results.push(row);
                        repeat.stacked.push(true);
                        repeat.stacked.len() - 1
                    },
                )
            });
            sunk.push((position, graph[term].clone(), sides));
        }
    }
    let mut results = graph.add_loop(repeat, initial, source);
    for (position, term, sides) in sunk {
        let Op::Contract(labels) = &term.op else { unreachable!("only contractions pay") };
        let operands = sides.map(|side| {
            side.map_or_else(
                |stack| results[stack],
                |(view, whole)| graph.add(view, &[whole], term.source),
            )
        });
        let total = graph.add(
            Op::Contract(labels.clone().with_leading_axis([true, true, false])),
            &operands,
            term.source,
        );
        // A sum starts from +0 as it is.
        let is_zero = graph.fill_value(results[position]).is_some_and(|x| x.bits() == 0);
        results[position] =
            if is_zero { total } else { graph.add(ADD, &[results[position], total], term.source) };
    }
    results.truncate(count);
    results
}

pub fn batch_contractions(graph: Graph) -> Graph {
    let loops = graph
        .nodes()
        .iter()
        .filter_map(|node| if let Op::Loop(repeat) = &node.op { Some(repeat) } else { None });
    let loops: Vec<_> = loops
        .filter(|repeat| repeat.body.nodes.iter().any(|&x| is_large_contraction(&graph, x)))
        .collect();
    if loops.is_empty() {
        return graph;
    }
    let lifted: FxHashMap<_, _> =
        loops.into_iter().flat_map(|repeat| liftable(&graph, repeat)).collect();
    // The large contraction is invariant, so it leaves the loop as that is added.
    let graph = Rewriter::run_with_loops(&graph, add_sunk, |rewriter, old, mut node| {
        let (Some((side, rows, index)), Op::Contract(labels)) = (lifted.get(&old), &node.op) else {
            return rewriter.keep(node);
        };
        let (mut rows, whole) =
            (rows.clone(), rewriter.replacement(graph[graph[old].operands[*side]].operands[0]));
        rows.map_sizes(|size| rewriter.size(size));
        let row = [
            vec![Affine::constant(rewriter.size(&(*index).into()))],
            Affine::identity(node.kind.rank()),
        ]
        .concat();
        node.operands[*side] = rewriter.new.add(rows, &[whole], node.source);
        let all = rewriter.new.add(
            Op::Contract(labels.clone().with_leading_axis([*side == 0, *side == 1, true])),
            &node.operands,
            node.source,
        );
        rewriter.new.view(all, row, &node.kind.shape, node.source)
    });
    simplify(&graph)
}
