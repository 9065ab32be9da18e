//! Planted faults, each of which the checker must catch, beside a sound twin that it must pass.

use super::{check_lowering, check_plan};
use crate::lower::lower;
use crate::optimise::simplify;
use crate::plan::short_circuit::short_circuit_blindly;
use crate::plan::{Home, Plan, plan, short_circuit};
use crate::schedule::{Schedule, StorageId, band};
use raddle_base::{Affine, Combiner, DType, ErrorKind, Result, Size, Source};
use raddle_graph::{Axes, Graph, Loop, Op, Type, Value};
use raddle_kernel::{ALIGNMENT, Target};

/// The cells of a row: too many for registers.
const ROW: i64 = 1000;
const OVERWRITTEN: &str = "reads cells that were overwritten for another value";
const LOST: &str = "uses a buffer that has lost its contents";

/// Shorthands for graphs over vectors that hold rows end to end.
trait Rows {
    fn node(&mut self, op: Op, operands: &[Value]) -> Value;
    fn stored_sum(&mut self, x: Value, y: Value) -> Value;
    fn row(&mut self, x: Value, row: impl Into<Size>) -> Value;
    fn with_rows(&mut self, x: Value, first: i64, values: Value) -> Value;
    fn short_loop(
        &mut self,
        carry: Value,
        body: impl FnOnce(&mut Graph, Size, Value) -> Vec<Value>,
    ) -> Vec<Value>;
}

impl Rows for Graph {
    fn node(&mut self, op: Op, operands: &[Value]) -> Value {
        self.add(op, operands, Source::caller())
    }

    fn stored_sum(&mut self, x: Value, y: Value) -> Value {
        let sum = self.node(Op::Scalar(Combiner::Add.operation()), &[x, y]);
        self.node(Op::Materialize, &[sum])
    }

    fn row(&mut self, x: Value, row: impl Into<Size>) -> Value {
        let index = vec![Affine::constant(row.into() * ROW).plus_term(0, 1)];
        self.view(x, index, &[ROW.into()], Source::caller())
    }

    /// `values` is one row or a stack of them.
    fn with_rows(&mut self, x: Value, first: i64, values: Value) -> Value {
        let start = Affine::constant(first * ROW);
        let index = match self[values].kind.rank() {
            1 => start.plus_term(0, 1),
            _ => start.plus_term(0, ROW).plus_term(1, 1),
        };
        self.node(Op::Update { index: vec![index], add: false }, &[x, values])
    }

    /// A loop of three trips, whose body gives the next carry and then the rows of any stacks.
    fn short_loop(
        &mut self,
        carry: Value,
        body: impl FnOnce(&mut Graph, Size, Value) -> Vec<Value>,
    ) -> Vec<Value> {
        let (trips, source) = (Size::from(3), Source::caller());
        let body = self.loop_body((&trips, &[carry]), source, |graph, index, carries| {
            Ok::<_, ()>(body(graph, index, carries[0]))
        });
        self.add_loop(Loop::new(body.unwrap(), trips), &[carry], source)
    }
}

/// Lowers, in the order in which it is written, a function of six donated rows and one borrowed row.
fn lowered(function: impl FnOnce(&mut Graph, Value, Value) -> Vec<Value>) -> Schedule {
    let mut graph = Graph::default();
    let [rows, row] = [6 * ROW, ROW]
        .map(|cells| graph.parameter(Type::new(DType::I64, &[cells.into()]), Source::caller()));
    graph.body.results = function(&mut graph, rows, row);
    let mut schedule = lower(&simplify(&graph), &[true, false], true);
    check_lowering(&mut schedule).unwrap();
    schedule
}

#[track_caller]
fn assert_fault(verdict: Result<()>, problem: &str) {
    let error = verdict.expect_err("the fault went unnoticed");
    assert!(error.kind() == ErrorKind::Internal && error.to_string().contains(problem), "{error}");
}

/// `function` takes whether to make its copies unsafe to remove. Removing them regardless must be
/// caught just then, and what the planner itself does must pass either way.
#[track_caller]
fn assert_catches(problem: &str, function: impl Fn(&mut Graph, Value, Value, bool) -> Vec<Value>) {
    let [sound, trap] =
        [false, true].map(|is_trap| lowered(|graph, y, a| function(graph, y, a, is_trap)));
    short_circuit_blindly(sound.clone()).unwrap();
    assert_fault(short_circuit_blindly(trap.clone()), problem);
    [sound, trap].iter_mut().for_each(|schedule| short_circuit(schedule).unwrap());
}

#[test]
fn a_source_is_read_after_its_target_is_updated() {
    assert_catches(OVERWRITTEN, |graph, y, a, is_trap| {
        let t = graph.stored_sum(a, a);
        let y = graph.with_rows(y, 0, t);
        let y = graph.with_rows(y, if is_trap { 0 } else { 1 }, a);
        vec![y, graph.stored_sum(t, a)]
    });
}

#[test]
fn a_source_that_is_a_result_is_overwritten() {
    assert_catches("ends with a result overwritten", |graph, y, a, is_trap| {
        let t = graph.stored_sum(a, a);
        let y = graph.with_rows(y, 0, t);
        vec![graph.with_rows(y, if is_trap { 0 } else { 1 }, a), t]
    });
}

#[test]
fn the_old_target_is_read_while_the_source_lives() {
    assert_catches(OVERWRITTEN, |graph, y, a, is_trap| {
        let t = graph.stored_sum(a, a);
        let old = graph.row(y, if is_trap { 0 } else { 1 });
        let read = graph.stored_sum(old, t);
        vec![graph.with_rows(y, 0, t), read]
    });
}

#[test]
fn the_target_is_filled_after_the_source_is_made() {
    assert_catches(OVERWRITTEN, |graph, y, a, is_trap| {
        let early = is_trap.then(|| graph.stored_sum(a, a));
        let target = graph.stored_sum(y, y);
        let source = early.unwrap_or_else(|| graph.stored_sum(a, a));
        vec![graph.with_rows(target, 1, source)]
    });
}

#[test]
fn a_nest_overwrites_what_it_reads_one_cell_further_on() {
    assert_catches("overwrites cells that it reads", |graph, y, a, is_trap| {
        let index = vec![Affine::constant(i64::from(is_trap)).plus_term(0, 1)];
        let old = graph.view(y, index, &[ROW.into()], Source::caller());
        let t = graph.stored_sum(old, a);
        vec![graph.with_rows(y, 0, t)]
    });
}

#[test]
fn a_trip_reads_what_an_earlier_one_overwrote() {
    assert_catches(OVERWRITTEN, |graph, y, a, is_trap| {
        // Trip `i` writes row `i + 1`, and reads the row before that or the row after.
        let results = graph.short_loop(a, |graph, trip, total| {
            let old = graph.row(y, trip + if is_trap { 0 } else { 2 });
            let row = graph.node(Op::Scalar(Combiner::Add.operation()), &[total, old]);
            vec![graph.stored_sum(total, a), row]
        });
        vec![graph.with_rows(y, 1, results[1]), results[0]]
    });
}

#[test]
fn both_candidates_of_a_branch_are_in_one_place() {
    assert_catches(OVERWRITTEN, |graph, y, a, is_trap| {
        let (source, other) = (Source::caller(), graph.row(y, 1));
        let selector = graph.view(a, vec![Affine::default()], &[], source);
        let selector = graph.cast(selector, DType::Bool, source);
        let arms = [a, other].map(|x| {
            let early = is_trap.then(|| graph.stored_sum(x, a));
            let arm = graph.region([], source, |graph, _| {
                Ok::<_, ()>(vec![early.unwrap_or_else(|| graph.stored_sum(x, a))])
            });
            arm.unwrap()
        });
        let chosen = graph.add_branch(selector, arms.into(), source)[0];
        vec![graph.with_rows(y, 0, chosen)]
    });
}

#[test]
fn an_array_is_updated_in_place_and_its_old_cells_are_read_afterwards() {
    assert_catches(OVERWRITTEN, |graph, y, a, is_trap| {
        let (old, index) = (graph.stored_sum(y, y), vec![Affine::variable(0)]);
        let new = graph.node(Op::Update { index, add: true }, &[old, a]);
        let row = graph.row(old, if is_trap { 0 } else { 1 });
        vec![new, graph.stored_sum(row, a)]
    });
}

/// The plan of `schedule`, which passes, and the buffers in the order in which they are first written.
fn planned(schedule: &Schedule) -> (Plan, Vec<usize>) {
    let (plan, mut buffers) = (plan(schedule, crate::plan::LARGEST_PADDED), Vec::new());
    check_plan(schedule, &plan).unwrap();
    for output in schedule.works().flat_map(|work| work.nest.outputs()) {
        let StorageId(buffer) = schedule.arrays.storage(output.target.array);
        buffers.extend((!buffers.contains(&buffer)).then_some(buffer));
    }
    (plan, buffers)
}

/// Two temporary rows that are alive together.
fn two_temporaries() -> Schedule {
    lowered(|graph, _, a| {
        let first = graph.stored_sum(a, a);
        let second = graph.stored_sum(first, a);
        vec![graph.stored_sum(first, second)]
    })
}

#[test]
fn two_buffers_overlap_in_the_arena() {
    let schedule = two_temporaries();
    let (mut plan, buffers) = planned(&schedule);
    let Home::Arena(offset) = plan.homes[buffers[0]] else { panic!("{plan}") };
    plan.homes[buffers[1]] = Home::Arena(offset + 8 * ROW as usize - ALIGNMENT);
    assert_fault(check_plan(&schedule, &plan), LOST);
}

#[test]
fn a_buffer_ends_beyond_the_arena() {
    let schedule = two_temporaries();
    let (mut plan, buffers) = planned(&schedule);
    plan.homes[buffers[1]] = Home::Arena(plan.arena_bytes - ALIGNMENT);
    assert_fault(check_plan(&schedule, &plan), "writes beyond the arena");
}

#[test]
fn a_buffer_is_freed_inside_a_loop_that_needs_it_on_the_next_trip() {
    let schedule = lowered(|graph, y, a| {
        let (weights, first) = (graph.stored_sum(a, a), graph.row(y, 0));
        graph.short_loop(first, |graph, _, carry| {
            let early = graph.stored_sum(carry, weights);
            let late = graph.stored_sum(early, a);
            vec![graph.stored_sum(late, early)]
        })
    });
    let (mut plan, buffers) = planned(&schedule);
    let [weights, _carry, _early, late, ..] = buffers[..] else { panic!("{schedule}") };
    plan.homes[late] = plan.homes[weights].clone();
    assert_fault(check_plan(&schedule, &plan), LOST);
}

/// One chain of bands, in which two sums along the rows of a matrix are alive together.
fn banded_chain() -> Schedule {
    let (mut graph, source, shape) =
        (Graph::default(), Source::caller(), [4096, 256].map(Size::from));
    let x = graph.parameter(Type::new(DType::F32, &shape), source);
    let axes = Axes::single(1);
    let sums = [Combiner::Add, Combiner::Maximum].map(|combiner| {
        let sum = graph.node(Op::Reduce { axes, combiner }, &[x]);
        graph.spread(sum, axes, &shape, source)
    });
    let add = |x, sum| graph.node(Op::Scalar(Combiner::Add.operation()), &[x, sum]);
    let result = sums.into_iter().fold(x, add);
    graph.body.results = vec![result];
    let mut schedule = lower(&simplify(&graph), &[], true);
    band(&mut schedule, &Target::AVX2, 2);
    assert!(matches!(&schedule.groups[..], [only] if !only.axes.is_empty()), "{schedule}");
    schedule
}

#[test]
fn two_buffers_overlap_in_scratch() {
    let schedule = banded_chain();
    let (mut plan, buffers) = planned(&schedule);
    plan.homes[buffers[1]] = plan.homes[buffers[0]].clone();
    assert_fault(check_plan(&schedule, &plan), "uses scratch that another buffer has taken");
}

#[test]
fn a_band_reads_the_cells_of_another() {
    let mut schedule = banded_chain();
    let (sound, _) = planned(&schedule);
    let reader = &mut schedule.groups[0].works[2].nest;
    *reader = reader.with_accesses(|mut access| {
        if let [row] = &mut access.index[..] {
            *row = Affine::constant(4095).plus_scaled(row, &Size::from(-1));
        }
        access
    });
    for plan in [plan(&schedule, crate::plan::LARGEST_PADDED), sound] {
        assert_fault(check_plan(&schedule, &plan), "shares cells with another band");
    }
}

#[test]
fn a_buffer_in_scratch_outlives_its_pass() {
    let schedule = two_temporaries();
    let (mut plan, buffers) = planned(&schedule);
    plan.homes[buffers[0]] = Home::Scratch(0);
    assert_fault(check_plan(&schedule, &plan), "leaves in scratch what another pass uses");
}

#[test]
fn an_arm_overwrites_a_buffer_that_its_branch_never_names() {
    let schedule = lowered(|graph, y, a| {
        let (kept, row) = (graph.stored_sum(a, a), graph.row(y, 0));
        let selector = graph.view(a, vec![Affine::default()], &[], Source::caller());
        let selector = graph.cast(selector, DType::Bool, Source::caller());
        let arms = [row, a].map(|term| {
            graph.open_region();
            let early = graph.stored_sum(row, term);
            let late = graph.stored_sum(early, a);
            graph.close_region(vec![late])
        });
        let chosen = graph.add_branch(selector, arms.into(), Source::caller())[0];
        vec![graph.stored_sum(chosen, kept)]
    });
    let (mut plan, buffers) = planned(&schedule);
    plan.homes[buffers[buffers.len() - 1]] = plan.homes[buffers[0]].clone();
    assert_fault(check_plan(&schedule, &plan), LOST);
}
