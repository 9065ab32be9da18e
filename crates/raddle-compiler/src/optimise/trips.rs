//! Joins the trips of a loop that works cell by cell on large arrays, so that a cell stays in a register
//! through several of them.

use super::simplify;
use raddle_base::{Size, Source};
use raddle_graph::{Copier, Graph, Loop, MOST_CELLS, Op, Rewriter, Value};
use raddle_kernel::arithmetic;

/// The most instructions, and the most trips, that are joined.
const MOST_INSTRUCTIONS: u32 = 96;
const MOST_TRIPS: u32 = 16;

/// How many trips of `repeat` to join, if several.
fn trips_to_join(graph: &Graph, repeat: &Loop) -> Option<i64> {
    let (body, trips) = (&repeat.body, repeat.trips.known()?);
    let is_large = |x: Value| graph[x].kind.count().least(graph) > MOST_CELLS;
    let is_plain = !repeat.conditional && !repeat.reverse && repeat.stacks().next().is_none();
    (is_plain
        && body.results.iter().any(|&x| is_large(x))
        && body.nodes.len() <= 4 * MOST_INSTRUCTIONS as usize)
        .then_some(())?;
    let instructions = |&value: &Value| match (&graph[value].op, &graph[value].operands[..]) {
        (&Op::Scalar(op), operands) => {
            let dtypes: Vec<_> = operands.iter().map(|&x| graph[x].kind.dtype).collect();
            Some(arithmetic::cost(op, &dtypes).max(1))
        }
        // A view of what changes could reach another cell.
        (Op::View { .. }, &[x])
            if graph[x].kind.count() != 1
                && (body.parameters.contains(&x) || body.nodes.contains(&x)) =>
        {
            None
        }
        (op, _) => (op.is_free() || matches!(op, Op::Atom { .. })).then_some(0),
    };
    let each = body.nodes.iter().map(instructions).sum::<Option<u32>>()?;
    Some(trips.min((MOST_INSTRUCTIONS / each.max(1)).min(MOST_TRIPS).into()))
        .filter(|&joined| joined > 1)
}

fn add_joined(graph: &mut Graph, repeat: Loop, initial: &[Value], source: Source) -> Vec<Value> {
    let (Some(most), Some(trips)) = (trips_to_join(graph, &repeat), repeat.trips.known()) else {
        return graph.add_loop(repeat, initial, source);
    };
    let run = |graph: &mut Graph, first: Size, count: i64, carries: &[Value]| {
        (0..count).fold(carries.to_vec(), |carries, trip| {
            let arguments = [vec![graph.number(&first + trip, source)], carries].concat();
            Copier::default().inline(graph, &repeat.body, &arguments)
        })
    };
    // The trips that are left over are more code, so there should be few.
    let joined = (most / 2 + 1..=most).rev().min_by_key(|joined| trips % joined).unwrap_or(most);
    let rounds = if trips == joined { 0 } else { trips / joined };
    let mut carries = initial.to_vec();
    if rounds > 0 {
        carries = graph.repeat((&rounds.into(), initial), source, |graph, round, carries| {
            run(graph, round * joined, joined, carries)
        });
    }
    run(graph, (rounds * joined).into(), trips - rounds * joined, &carries)
}

pub fn join_trips(graph: Graph) -> Graph {
    let gains = |op: &Op| matches!(op, Op::Loop(repeat) if trips_to_join(&graph, repeat).is_some());
    if !graph.nodes().iter().any(|node| gains(&node.op)) {
        return graph;
    }
    simplify(&Rewriter::run_with_loops(&graph, add_joined, |rewriter, _, node| rewriter.keep(node)))
}
