//! Arrays outside any transform. An operation only notes its recipe; when a value is wanted, the
//! recipes behind it are traced into one program.

use super::record::{self, Fold, Problem, Site, at_site};
use super::trace::{self, Literals, Trace};
use super::{routine, sizes};
use crate::Array;
use crate::array::State;
use raddle_base::{Result, Size, Source};
use raddle_graph::{Op, Type};
use raddle_runtime::Buffer;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// An array is computed at once if it has more recipes than this behind it...
const MOST_RECIPES: usize = 500;
/// ...or if they keep more bytes than this alive.
const MOST_BYTES: usize = 1 << 30;
/// Those are counted each time that the graph has grown this much deeper. Where it is cut decides which
/// products fuse, so that depends on the graph alone.
const COUNT_EVERY: usize = 32;

/// A slice with fewer places to be than this, such as a stencil's, has its position compiled in.
const FEWEST_PLACES: i64 = 5;

/// How an array is made from its operands.
#[derive(Clone)]
pub enum Recipe {
    Primitive(Op),
    Fold(Fold),
}

struct Step {
    recipe: Recipe,
    operands: SmallVec<[Array; 3]>,
    source: Source,
}

/// An array that may not have been computed yet.
pub struct Pending {
    /// Dropped, with the operands, once there is a buffer.
    step: Mutex<Option<Arc<Step>>>,
    buffer: OnceLock<Arc<Buffer>>,
    /// Whether a program has already computed this array on the way to another.
    passed_through: AtomicBool,
    /// The longest chain of recipes from here down to an array whose recipes were counted.
    uncounted_depth: usize,
}

impl Pending {
    #[inline]
    pub fn buffer(&self) -> Option<&Arc<Buffer>> {
        self.buffer.get()
    }

    fn step(&self) -> std::sync::MutexGuard<'_, Option<Arc<Step>>> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[inline]
fn uncomputed(array: &Array) -> Option<&Pending> {
    match &array.0.state {
        State::Pending(pending) if pending.buffer().is_none() => Some(pending),
        _ => None,
    }
}

/// The array that `recipe` will make from `operands`.
pub fn defer(recipe: Recipe, operands: &[&Array], kind: Type, weak: bool, source: Source) -> Array {
    let depths =
        operands.iter().filter_map(|&operand| uncomputed(operand)).map(|x| x.uncounted_depth);
    let depth = depths.max().unwrap_or(0) + 1;
    // A view is never the one to be computed: it may be far larger than what it shows.
    let is_counted = depth >= COUNT_EVERY && !is_free(&recipe);
    let step = Step { recipe, operands: operands.iter().map(|&x| x.clone()).collect(), source };
    let pending = Pending {
        step: Mutex::new(Some(Arc::new(step))),
        buffer: OnceLock::new(),
        passed_through: false.into(),
        uncounted_depth: if is_counted { 0 } else { depth },
    };
    let array = Array::new(kind, weak, State::Pending(Box::new(pending)));
    match (is_counted && is_overdue(&array)).then(|| compute(&[&array], source)) {
        Some(Err(error)) => crate::tree::failed_like(&array, &error),
        _ => array,
    }
}

fn is_overdue(array: &Array) -> bool {
    let members = members(&[array]).0;
    let operands = members.iter().flat_map(|member| &member.step.operands);
    let held: FxHashMap<_, _> =
        operands.filter_map(|x| Some((address(x), x.buffer()?.bytes().len()))).collect();
    members.len() > MOST_RECIPES || held.values().sum::<usize>() > MOST_BYTES
}

impl Drop for Pending {
    /// Unlinks the chain behind it in a loop, where plain dropping would recurse.
    fn drop(&mut self) {
        let mut steps: SmallVec<[_; 4]> = self.step().take().into_iter().collect();
        while let Some(step) = steps.pop() {
            let operands = Arc::into_inner(step).into_iter().flat_map(|step| step.operands);
            for inner in operands.filter_map(|operand| Arc::into_inner(operand.0)) {
                if let State::Pending(pending) = &inner.state {
                    steps.extend(pending.step().take());
                }
            }
        }
    }
}

fn is_free(recipe: &Recipe) -> bool {
    matches!(recipe, Recipe::Primitive(Op::View { .. } | Op::Fill { .. } | Op::Iota { .. }))
}

/// A pending array in the program being put together.
struct Member {
    array: Array,
    step: Arc<Step>,
    /// How many references to it the program's own recipes hold.
    uses: usize,
    /// Whether something that has never been computed uses it, perhaps through views.
    has_new_user: bool,
    is_wanted: bool,
}

/// The uncomputed arrays behind `wanted`, each after its operands, and their positions by address.
fn members(wanted: &[&Array]) -> (Vec<Member>, FxHashMap<usize, usize>) {
    let (mut members, mut positions) = (Vec::new(), FxHashMap::default());
    let mut stack: Vec<_> = wanted.iter().rev().map(|&array| (array.clone(), None)).collect();
    while let Some((array, entered)) = stack.pop() {
        if let Some(step) = entered {
            positions.insert(address(&array), members.len());
            members.push(Member { array, step, uses: 0, has_new_user: false, is_wanted: false });
        } else if !positions.contains_key(&address(&array))
            && let Some(step) = uncomputed(&array).and_then(|pending| pending.step().clone())
        {
            stack.push((array, Some(step.clone())));
            stack.extend(step.operands.iter().rev().map(|operand| (operand.clone(), None)));
        }
    }
    (members, positions)
}

fn address(array: &Array) -> usize {
    Arc::as_ptr(&array.0).addr()
}

/// Decides which members to store besides the wanted ones. Storing all that the user can still
/// reach would store every temporary of the current statement, so a cheap array is stored only when
/// it is needed a second time. Nothing is computed more than twice.
fn choose_stored(members: &mut [Member], positions: &FxHashMap<usize, usize>) {
    for position in (0..members.len()).rev() {
        let member = &mut members[position];
        let State::Pending(pending) = &member.array.0.state else { continue };
        let is_new = !pending.passed_through.swap(true, Relaxed);
        let is_held = Arc::strong_count(&member.array.0) > member.uses + 1;
        let is_dear = !matches!(
            member.step.recipe,
            Recipe::Primitive(Op::Scalar(_) | Op::Reshape(_) | Op::Mark | Op::Check(_))
        );
        let is_free = is_free(&member.step.recipe);
        member.is_wanted |=
            !is_free && if is_new { is_held && is_dear } else { is_held || member.has_new_user };
        let (passes_on, step) = (is_new || is_free && member.has_new_user, member.step.clone());
        for &operand in step.operands.iter().filter_map(|x| positions.get(&address(x))) {
            members[operand].uses += 1;
            members[operand].has_new_user |= passes_on;
        }
    }
}

/// Makes the position of a view or an update a parameter, where it could lie in many places, so that
/// a loop over `x.get(i)` compiles once. The position was checked when the operation was built.
fn with_movable_offsets(mut op: Op, operands: &[&Array]) -> Result<Op, Problem> {
    let (index, space) = match &mut op {
        Op::View { index, shape } => (index, &shape[..]),
        Op::Update { index, .. } => (index, operands[1].shape()),
        _ => return Ok(op),
    };
    for (position, extent) in index.iter_mut().zip(operands[0].shape()) {
        let (Some(offset), Some((first, last))) =
            (position.offset.known(), position.range(space, &sizes::Current))
        else {
            continue;
        };
        let room = extent.greatest(&sizes::Current) - 1 - last;
        if first > 0 && first + room >= FEWEST_PLACES && Size::product(space) != 0 {
            let (lower, upper) = (Size::from(offset - first), Size::from(offset + room));
            let traced =
                trace::add(Op::Mark, &[&offset.into()], false, record::site("index").source)?;
            position.offset = sizes::atom(&traced, lower, upper)?;
        }
    }
    Ok(op)
}

/// Gives each of `arrays` its elements.
#[inline]
pub fn compute(arrays: &[&Array], source: Source) -> Result<()> {
    arrays.iter().try_for_each(|array| array.check_readable(source))?;
    match arrays.iter().any(|array| uncomputed(array).is_some()) {
        true => compute_pending(arrays, source),
        false => Ok(()),
    }
}

fn compute_pending(wanted: &[&Array], source: Source) -> Result<()> {
    let (mut members, positions) = members(wanted);
    let wanted = wanted.iter().filter_map(|array| positions.get(&address(array)));
    wanted.for_each(|&position| members[position].is_wanted = true);
    choose_stored(&mut members, &positions);
    let (traced, trace) = Trace::new(Literals::Parameters).run(|| {
        let mut traced: Vec<Array> = Vec::with_capacity(members.len());
        for Member { step, .. } in &members {
            let stand_in = |x| positions.get(&address(x)).map_or(x, |&position| &traced[position]);
            let operands: SmallVec<[_; 4]> = step.operands.iter().map(stand_in).collect();
            let site = Site { operation: "compute", source: step.source };
            let array = match step.recipe.clone() {
                Recipe::Primitive(op) => {
                    at_site(Some(site), || with_movable_offsets(op, &operands))
                        .and_then(|op| trace::add(op, &operands, false, step.source))
                        .unwrap_or_else(|problem| Array::failed(problem.error(site)))
                }
                Recipe::Fold(fold) => at_site(Some(site), || record::fold(fold, &operands)),
            };
            drop(operands);
            traced.push(array);
        }
        traced
    });
    let (stored, outputs): (Vec<_>, Vec<_>) =
        members.iter().zip(&traced).filter(|x| x.0.is_wanted).unzip();
    let results = routine::run_once(trace, &outputs, Site { operation: "compute", source })?;
    for (member, result) in stored.into_iter().zip(results) {
        if let (State::Pending(pending), Some(buffer)) = (&member.array.0.state, result.buffer()) {
            pending.buffer.get_or_init(|| buffer.clone());
            let finished = pending.step().take();
            drop(finished);
        }
    }
    Ok(())
}
