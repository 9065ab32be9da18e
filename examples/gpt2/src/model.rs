//! GPT-2, one token at a time.
//!
//! The weights are the mapped file's own bytes, in its own type and layout. Activations are `f32`,
//! so 16-bit weights are widened as they are read.

use crate::config::{Activation, Config};
use raddle::nn::{self, LayerNorm, Linear};
use raddle::{Array, DType, NewAxis, Tree, zeros};

pub struct Gpt2 {
    pub config: Config,
    /// `[vocabulary, width]`
    pub tokens: Array,
    /// `[context, width]`
    pub positions: Array,
    pub blocks: Vec<Block>,
    pub final_norm: LayerNorm,
    /// `[vocabulary, width]`, and usually the same array as `tokens`.
    pub head: Array,
}

pub struct Block {
    pub attention_norm: LayerNorm,
    pub query_key_value: Linear,
    pub mix: Linear,
    pub feed_forward_norm: LayerNorm,
    pub widen: Linear,
    pub narrow: Linear,
}

/// What one layer remembers of the tokens so far. Both are `[heads, tokens, head width]`.
#[derive(Tree)]
pub struct Cache {
    keys: Array,
    values: Array,
}

impl Gpt2 {
    /// Caches with room for `length` tokens.
    pub fn empty_caches(&self, length: usize) -> Vec<Cache> {
        let Config { heads, width, .. } = self.config;
        let empty = || zeros([heads, length, width / heads], DType::F32);
        self.blocks.iter().map(|_| Cache { keys: empty(), values: empty() }).collect()
    }

    /// Reads the `token` at `position`, and gives the likeliest next one. Both are integer scalars,
    /// so their values are no part of the compiled code.
    pub fn step(
        &self,
        mut caches: Vec<Cache>,
        token: &Array,
        position: &Array,
    ) -> (Vec<Cache>, Array) {
        let mut x = self.tokens.get(token).astype(DType::F32) + self.positions.get(position);
        for (layer, (block, cache)) in self.blocks.iter().zip(&mut caches).enumerate() {
            let packed = block.query_key_value.forward(&block.attention_norm.forward(&x));
            x += block.mix.forward(&self.attend(layer, &packed, cache, position));
            let hidden = block.widen.forward(&block.feed_forward_norm.forward(&x));
            x += block.narrow.forward(&self.activate(&hidden));
        }
        let logits = self.head.matmul(self.final_norm.forward(&x));
        (caches, logits.argmax(..))
    }

    /// Adds this token's key and value to `cache`, and attends to every token up to this one.
    fn attend(&self, layer: usize, packed: &Array, cache: &mut Cache, position: &Array) -> Array {
        let Config { heads, width, .. } = self.config;
        let [query, key, value] = packed.reshape([3 * heads, width / heads]).split(0);

        // An update makes a new array. As the old one is donated, only one row is really written.
        cache.keys = cache.keys.at((.., position)).set(key);
        cache.values = cache.values.at((.., position)).set(value);

        // These slices grow from call to call, so there is no mask and no work on empty rows.
        let keys = cache.keys.get((.., ..=position));
        let values = cache.values.get((.., ..=position));
        let mut scores = query.get((.., NewAxis)).matmul(keys.mt());
        if self.config.scale_attn_weights {
            scores *= 1.0 / ((width / heads) as f64).sqrt();
        }
        if self.config.scale_attn_by_inverse_layer_idx {
            scores /= layer + 1;
        }
        nn::softmax(&scores, -1).matmul(values).flatten()
    }

    fn activate(&self, x: &Array) -> Array {
        match self.config.activation_function {
            Activation::GeluTanh => nn::gelu_tanh(x),
            Activation::Gelu => nn::gelu(x),
            Activation::QuickGelu => x * nn::sigmoid(&(1.702 * x)),
            Activation::Relu => nn::relu(x),
            Activation::Silu => nn::silu(x),
            Activation::Tanh => x.tanh(),
        }
    }
}
