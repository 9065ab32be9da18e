//! Arrays outside any transform. An operation only notes its recipe; when a value is wanted, the
//! recipes behind it are traced into one program.

use super::compute::{Closure, compute};
use super::record::Fold;
use crate::Array;
use crate::array::State;
use raddle_base::Source;
use raddle_graph::{Op, Type};
use raddle_runtime::Buffer;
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

/// How an array is made from its operands.
#[derive(Clone, Hash)]
pub enum Recipe {
    Primitive(Op),
    Fold(Fold),
}

impl Recipe {
    /// Whether it computes nothing.
    pub fn is_free(&self) -> bool {
        matches!(self, Recipe::Primitive(Op::View { .. } | Op::Fill { .. } | Op::Iota { .. }))
    }

    /// Whether a program stores its result anyway.
    pub fn is_dear(&self) -> bool {
        !matches!(self, Recipe::Primitive(Op::Scalar(_) | Op::Reshape(_) | Op::Mark | Op::Check(_)))
    }
}

pub struct Step {
    pub recipe: Recipe,
    pub operands: SmallVec<Array, 3>,
    pub source: Source,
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

    /// How it is made, unless it has been.
    #[inline]
    pub fn step(&self) -> Option<Arc<Step>> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Notes that a program is computing it, and says whether that is the first.
    #[inline]
    pub fn pass_through(&self) -> bool {
        // If two threads both find that they are, it is only computed once more.
        let is_first = !self.passed_through.load(Relaxed);
        self.passed_through.store(true, Relaxed);
        is_first
    }

    pub fn finish(&self, buffer: Arc<Buffer>) {
        self.buffer.get_or_init(|| buffer);
        let step = self.step.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(step);
    }

    fn take_step(&mut self) -> Option<Arc<Step>> {
        self.step.get_mut().unwrap_or_else(PoisonError::into_inner).take()
    }
}

#[inline]
pub fn uncomputed(array: &Array) -> Option<&Pending> {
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
    let is_counted = depth >= COUNT_EVERY && !recipe.is_free();
    let mut step = Step { recipe, operands: SmallVec::new(), source };
    operands.iter().for_each(|&operand| step.operands.push(operand.clone()));
    let pending = Pending {
        step: Mutex::new(Some(Arc::new(step))),
        buffer: OnceLock::new(),
        passed_through: false.into(),
        uncounted_depth: if is_counted { 0 } else { depth },
    };
    let place = operands
        .iter()
        .try_fold(None, |place, x| super::place::join(place, x.place()))
        .unwrap_or(None);
    let array = Array::new(kind, weak, State::Pending(pending)).settled(place);
    match (is_counted && is_overdue(&array)).then(|| compute(&[&array], source)) {
        Some(Err(error)) => crate::tree::failed_like(&array, &error),
        _ => array,
    }
}

fn is_overdue(array: &Array) -> bool {
    let closure = Closure::of(&[array]);
    closure.recipes() > MOST_RECIPES || closure.held_bytes() > MOST_BYTES
}

impl Drop for Pending {
    /// Unlinks the chain behind it in a loop, where plain dropping would recurse.
    fn drop(&mut self) {
        let Some(first) = self.take_step() else { return };
        let (mut next, mut waiting) = (Some(first), Vec::new());
        while let Some(mut step) = next.take().or_else(|| waiting.pop()) {
            let Some(step) = Arc::get_mut(&mut step) else { continue };
            while let Some(mut operand) = step.operands.pop() {
                // Counting is far cheaper than asking for exclusive access.
                if Arc::strong_count(&operand.0) == 1
                    && let Some(State::Pending(pending)) =
                        Arc::get_mut(&mut operand.0).map(|x| &mut x.state)
                {
                    waiting.extend(pending.take_step().and_then(|step| next.replace(step)));
                }
            }
        }
    }
}
