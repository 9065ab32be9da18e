//! A pre-norm transformer that predicts the next byte.

use raddle::nn::{self, Embedding, LayerNorm, Linear, Mask};
use raddle::random::Key;
use raddle::{Array, Tree};

const BYTE_VALUES: usize = 256;

/// The sizes of the model and of its batches.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The number of blocks.
    pub layers: usize,
    /// The length of the vector that stands for each byte.
    pub width: usize,
    /// The attention heads, which share the width equally.
    pub heads: usize,
    /// The most bytes that the model sees at once.
    pub context: usize,
    /// The passages of text in one training step.
    pub batch: usize,
}

impl Default for Config {
    fn default() -> Config {
        Config { layers: 4, width: 128, heads: 4, context: 64, batch: 16 }
    }
}

/// The weights. Deriving `Tree` lets `jit`, `grad`, optimisers and files take them all at once.
#[derive(Tree)]
pub struct Transformer {
    bytes: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    final_norm: LayerNorm,
    head: Linear,
}

#[derive(Tree)]
struct Block {
    attention_norm: LayerNorm,
    query_key_value: Linear,
    mix: Linear,
    feed_forward_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    /// A plain number in a tree is a constant of the compiled code.
    heads: usize,
}

impl Transformer {
    /// A model with random weights. The same key gives the same weights.
    pub fn new(key: &Key, config: Config) -> Transformer {
        let Config { layers, width, context, .. } = config;
        let [bytes, positions, blocks, head] = key.split();
        Transformer {
            bytes: Embedding::new(&bytes, BYTE_VALUES, width),
            positions: Embedding::new(&positions, context, width),
            blocks: (0..layers).map(|layer| Block::new(&blocks.fold_in(layer), config)).collect(),
            final_norm: LayerNorm::new(width),
            head: Linear::new(&head, width, BYTE_VALUES),
        }
    }

    /// From bytes, `[batch, length]`, to the logits of each one's successor, `[batch, length, 256]`.
    pub fn forward(&self, bytes: &Array) -> Array {
        let x = self.bytes.forward(bytes) + self.positions.weight.get(..bytes.dim(1));
        let x = self.blocks.iter().fold(x, |x, block| block.forward(x));
        self.head.forward(&self.final_norm.forward(&x))
    }

    /// How surprised the model is, in nats a byte, by passages of `[batch, length + 1]` bytes.
    pub fn loss(&self, passages: &Array) -> Array {
        let (inputs, successors) = (passages.get((.., ..-1)), passages.get((.., 1..)));
        nn::cross_entropy(&self.forward(&inputs), &successors)
    }
}

impl Block {
    fn new(key: &Key, Config { width, heads, .. }: Config) -> Block {
        let [query_key_value, mix, widen, narrow] = key.split();
        Block {
            attention_norm: LayerNorm::new(width),
            query_key_value: Linear::new(&query_key_value, width, 3 * width),
            mix: Linear::new(&mix, width, width),
            feed_forward_norm: LayerNorm::new(width),
            widen: Linear::new(&widen, width, 4 * width),
            narrow: Linear::new(&narrow, 4 * width, width),
            heads,
        }
    }

    fn forward(&self, mut x: Array) -> Array {
        x += self.attend(&self.attention_norm.forward(&x));
        let hidden = self.widen.forward(&self.feed_forward_norm.forward(&x));
        x + self.narrow.forward(&nn::gelu_tanh(&hidden))
    }

    fn attend(&self, x: &Array) -> Array {
        // Each becomes [batch, heads, length, width / heads]. These are views, which copy nothing.
        let by_head =
            |part: Array| part.reshape((x.dim(0), x.dim(1), self.heads, -1)).swap_axes(1, 2);
        let [query, key, value] = self.query_key_value.forward(x).split(-1).map(by_head);
        let heads = nn::attention(&query, &key, &value, Mask::Causal);
        self.mix.forward(&heads.swap_axes(1, 2).reshape(x.shape()))
    }
}
