//! Training the transformer, and drawing text from it.

use crate::transformer::{Config, Transformer};
use raddle::optim::{Adam, AdamState, Schedule, clip_by_global_norm};
use raddle::random::{self, Key};
use raddle::{Array, DType, Jit, NewAxis, Result, Tree, arange, concatenate, jit, value_and_grad};

/// Everything that training changes.
#[derive(Tree)]
pub struct State {
    /// The weights.
    pub model: Transformer,
    /// The optimiser's running means, and its count of steps.
    pub moments: AdamState<Transformer>,
}

impl State {
    /// The state before the first step.
    pub fn new(key: &Key, config: Config, optimizer: &Adam) -> State {
        let model = Transformer::new(key, config);
        State { moments: optimizer.init(&model), model }
    }
}

/// AdamW for a run of `steps` steps. Its rate rises over the first twentieth, then falls to a tenth.
pub fn optimizer(steps: usize) -> Adam {
    let warmup = steps.div_ceil(20);
    let rate = Schedule::cosine(3e-3, 3e-4, steps - warmup).warmup(warmup);
    Adam { beta2: 0.95, ..Adam::adamw(rate, 0.1) }
}

/// One step of training, from a state and a batch of passages to the next state and the loss.
///
/// The model, its gradient and the update compile to one program at the first call. The state is
/// taken by value: moving it into a call donates its memory, so it is updated in place.
pub fn step(optimizer: Adam) -> Jit<'static, (State, Array), (State, Array)> {
    jit(move |state: State, passages: &Array| {
        let loss = |model: &Transformer| model.loss(passages);
        let (loss, gradients) = value_and_grad(loss)(&state.model);
        let gradients = clip_by_global_norm(&gradients, 1.0);
        let (model, moments) = optimizer.step(&state.model, &gradients, &state.moments);
        (State { model, moments }, loss)
    })
}

/// From the number of a step to its batch: `[batch, context + 1]` bytes from random places in `text`.
/// A batch depends on no earlier one, so a resumed run sees the same batches.
pub fn batches(key: Key, config: Config, text: Array) -> Jit<'static, (Array,), Array> {
    jit(move |step: &Array| {
        let places = text.size() - config.context as i64;
        let starts = random::integers(&key.fold_in(step), [config.batch, 1], 0, places, DType::I64);
        text.get(starts + arange(config.context + 1))
    })
}

/// `count` bytes that the model draws, one by one, to follow `prompt`, which must fit its context.
pub fn sample(key: &Key, model: &Transformer, prompt: &[u8], count: usize) -> Result<Vec<u8>> {
    const TEMPERATURE: f64 = 0.7;
    // The window slides, so its shape stays the same and this compiles once.
    let advance = jit(|window: Array, number: &Array| {
        let logits = model.forward(&window.get(NewAxis)).get((0, -1));
        let byte = random::categorical(&key.fold_in(number), [1], &(logits / TEMPERATURE));
        (concatenate(&[window.get(1..), byte.astype(DType::U8)], 0), byte)
    });
    let (mut window, mut drawn) = (Array::from_slice(prompt, prompt.len()), Vec::new());
    for number in 0..count {
        let byte;
        (window, byte) = advance.call(window, number)?;
        drawn.push(byte.item()?);
    }
    Ok(drawn)
}
