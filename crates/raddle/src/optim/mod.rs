//! Optimisers, gradient clipping and learning-rate schedules.
//!
//! An optimiser holds only settings. All that changes is in its state, a [`Tree`] with the step
//! count as an array, so one compiled step serves a whole run and a checkpoint can hold it. Arrays
//! that are not floats are left alone, and 16-bit weights have their state in `f32`.
//!
//! ```
//! use raddle::optim::{Adam, AdamState, Schedule};
//! use raddle::{Array, grad, jit};
//!
//! let optimizer = Adam::adamw(Schedule::cosine(0.1, 0.0, 100).warmup(5), 0.01);
//! let step = jit(|x: Array, state: AdamState<Array>| {
//!     let slope = grad(|x: &Array| (x - 3).square())(&x);
//!     optimizer.step(&x, &slope, &state)
//! });
//! let mut x = Array::scalar(0f32);
//! let mut state = optimizer.init(&x);
//! for _ in 0..100 {
//!     (x, state) = step.call(x, state)?;
//! }
//! assert!((x.item::<f32>()? - 3.0).abs() < 0.2);
//! # Ok::<(), raddle::Error>(())
//! ```

mod clipping;
mod schedule;

pub use clipping::{clip_by_global_norm, clip_by_value, global_norm};
pub use schedule::Schedule;

use crate::engine::record::{Problem, try_build};
use crate::ops::Checked;
use crate::ops::promote::cast;
use crate::tree::{failed_like, same_structure, with_arrays};
use crate::{Array, DType, Tree, zeros};

/// Zeros for each array of `model`, in the type that it is updated in.
#[track_caller]
fn moments<T: Tree>(model: &T) -> T {
    let zeros_for = |x: &&Array| zeros(x.shape(), x.dtype().accumulator());
    let made =
        try_build("init", model.arrays(), || Ok(model.arrays().iter().map(zeros_for).collect()));
    let placed = |made: Vec<Array>| {
        made.into_iter().zip(model.arrays()).map(|(x, own)| x.beside(own)).collect::<Vec<_>>()
    };
    made.map_or_else(|error| failed_like(model, &error), |made| with_arrays(model, placed(made)))
}

/// The count of steps before the first, where `model` is.
#[track_caller]
fn no_steps<T: Tree>(model: &T) -> Array {
    model.arrays().into_iter().take(1).fold(zeros((), DType::I64), Array::beside)
}

/// Applies `rule` to each float array of the model, which is the first tree, and to the arrays in the
/// same place in the others. It takes their gradient too, and gives their new values.
#[track_caller]
fn update<T: Tree, const N: usize>(
    name: &'static str,
    trees: [&T; N],
    gradients: &T,
    rule: impl Fn([Array; N], Array) -> Checked<[Array; N]>,
) -> [T; N] {
    let (model, source) = (trees[0], crate::Source::caller());
    let (old, slopes) = (trees.map(Tree::arrays), gradients.arrays());
    let new = try_build(name, old.iter().flatten().chain(&slopes).copied(), || {
        let mut others = trees[1..].iter().chain([&gradients]);
        others
            .try_for_each(|other| same_structure(model, other, name).map_err(|x| x.at(source)))?;
        let update_one = |(position, (path, weight)): (usize, (String, &Array))| {
            let (old, slope) = (old.each_ref().map(|arrays| arrays[position]), slopes[position]);
            if let Some(odd) = old.iter().chain([&slope]).find(|x| x.shape() != weight.shape()) {
                let (own, other) = (weight.shape(), odd.shape());
                let name = if path.is_empty() { "the model".into() } else { format!("`{path}`") };
                let message = format!("{name} is {own:?}, and its gradient or state {other:?}");
                return Err(Problem::shape(message));
            } else if !weight.dtype().is_float() {
                return Ok(old.map(Array::clone));
            }
            let wide = weight.dtype().accumulator();
            let new = rule(old.map(|x| x.astype(wide)), slope.astype(wide))?;
            Ok(std::array::from_fn(|tree| new[tree].astype(old[tree].dtype())))
        };
        model.named().into_iter().enumerate().map(update_one).collect::<Checked<Vec<_>>>()
    });
    std::array::from_fn(|tree| match &new {
        Ok(new) => with_arrays(trees[tree], new.iter().map(|arrays| arrays[tree].clone())),
        Err(error) => failed_like(trees[tree], error),
    })
}

/// A rate or a step count, in the type of `weight`.
fn scalar_for(value: &Array, weight: &Array) -> Checked {
    match value.ndim() {
        0 => cast(value, weight.dtype()),
        _ => Err(Problem::shape(format!("a rate or a step is a scalar, not {:?}", value.shape()))),
    }
}

/// Fails if one of the named `settings` is negative or NaN, which would ruin a run silently.
fn require_not_negative(settings: &[(&str, f64)]) -> Checked<()> {
    match settings.iter().find(|(_, value)| value.is_nan() || *value < 0.0) {
        Some((name, value)) => {
            Err(Problem::value(format!("the {name} must be at least 0, not {value}")))
        }
        None => Ok(()),
    }
}

/// Stochastic gradient descent, with momentum.
#[derive(Clone, Debug)]
pub struct Sgd {
    /// The learning rate.
    pub rate: Schedule,
    /// The share of the velocity that each step keeps.
    pub momentum: f64,
    /// Whether a step looks ahead along the velocity, as Nesterov's method does.
    pub nesterov: bool,
    /// How much of each weight is added to its gradient.
    pub weight_decay: f64,
}

/// What [`Sgd`] carries from step to step.
#[derive(Clone, Debug, Tree)]
pub struct SgdState<T> {
    /// The number of steps taken, an `i64` scalar.
    pub step: Array,
    /// The decaying sum of the gradients.
    pub velocity: T,
}

impl Sgd {
    /// Descent with no weight decay. A `momentum` of 0 follows each gradient alone.
    pub fn new(rate: impl Into<Schedule>, momentum: f64) -> Sgd {
        Sgd { rate: rate.into(), momentum, nesterov: false, weight_decay: 0.0 }
    }

    /// The state before the first step.
    #[track_caller]
    pub fn init<T: Tree>(&self, model: &T) -> SgdState<T> {
        SgdState { step: no_steps(model), velocity: moments(model) }
    }

    /// The model and the state after one step.
    #[track_caller]
    pub fn step<T: Tree>(&self, model: &T, gradients: &T, state: &SgdState<T>) -> (T, SgdState<T>) {
        let rate = self.rate.at(&state.step);
        let plus =
            |x: Array, factor: f64, y: &Array| if factor == 0.0 { x } else { x + y * factor };
        let rule = |[weight, velocity]: [Array; 2], slope| {
            require_not_negative(&[
                ("momentum", self.momentum),
                ("weight decay", self.weight_decay),
            ])?;
            let slope = plus(slope, self.weight_decay, &weight);
            let velocity = plus(slope.clone(), self.momentum, &velocity);
            let direction = match self.nesterov {
                true => plus(slope, self.momentum, &velocity),
                false => velocity.clone(),
            };
            Ok([&weight - direction * scalar_for(&rate, &weight)?, velocity])
        };
        let [model, velocity] = update("Sgd::step", [model, &state.velocity], gradients, rule);
        (model, SgdState { step: &state.step + 1, velocity })
    }
}

/// Adam, which is AdamW if it has a weight decay.
#[derive(Clone, Debug)]
#[doc(alias = "AdamW")]
pub struct Adam {
    /// The learning rate.
    pub rate: Schedule,
    /// The share of the mean gradient that each step keeps.
    pub beta1: f64,
    /// The share of the mean squared gradient that each step keeps.
    pub beta2: f64,
    /// What is added to the root of the mean square.
    pub epsilon: f64,
    /// Each step also takes this much of each weight, times the rate, off it.
    pub weight_decay: f64,
}

/// What [`Adam`] carries from step to step.
#[derive(Clone, Debug, Tree)]
pub struct AdamState<T> {
    /// The number of steps taken, an `i64` scalar.
    pub step: Array,
    /// The running mean of the gradients.
    pub mean: T,
    /// The running mean of their squares.
    pub mean_square: T,
}

impl Adam {
    /// Adam with betas of 0.9 and 0.999, and an epsilon of 1e-8.
    pub fn new(rate: impl Into<Schedule>) -> Adam {
        Adam::adamw(rate, 0.0)
    }

    /// As [`Adam::new`], with a weight decay that does not pass through the running means.
    pub fn adamw(rate: impl Into<Schedule>, weight_decay: f64) -> Adam {
        Adam { rate: rate.into(), beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weight_decay }
    }

    /// The state before the first step.
    #[track_caller]
    pub fn init<T: Tree>(&self, model: &T) -> AdamState<T> {
        AdamState { step: no_steps(model), mean: moments(model), mean_square: moments(model) }
    }

    /// The model and the state after one step.
    #[track_caller]
    pub fn step<T: Tree>(
        &self,
        model: &T,
        gradients: &T,
        state: &AdamState<T>,
    ) -> (T, AdamState<T>) {
        let (rate, step) = (self.rate.at(&state.step), &state.step + 1);
        let Adam { beta1, beta2, epsilon, weight_decay, .. } = *self;
        let rule = |[weight, mean, square]: [Array; 3], slope: Array| {
            if ![beta1, beta2].iter().all(|beta| (0.0..1.0).contains(beta)) {
                return Err(Problem::value(format!(
                    "the betas {beta1} and {beta2} are not in 0..1"
                )));
            }
            require_not_negative(&[("epsilon", epsilon), ("weight decay", weight_decay)])?;
            let (rate, step) = (scalar_for(&rate, &weight)?, scalar_for(&step, &weight)?);
            // The means start at 0, and so fall short by this factor: 1 - beta^step.
            let [first, second] = [beta1, beta2].map(|beta| -(&step * beta.ln()).expm1());
            let mean = mean * beta1 + &slope * (1.0 - beta1);
            let square = square * beta2 + slope.square() * (1.0 - beta2);
            let change = &mean * (&rate / first) / (square.sqrt() * second.rsqrt() + epsilon);
            let kept =
                if weight_decay == 0.0 { weight } else { weight * (1 - rate * weight_decay) };
            Ok([kept - change, mean, square])
        };
        let trees = [model, &state.mean, &state.mean_square];
        let [model, mean, mean_square] = update("Adam::step", trees, gradients, rule);
        (model, AdamState { step, mean, mean_square })
    }
}
