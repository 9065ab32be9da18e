//! Picking the model's arrays out of a published checkpoint.

use crate::config::Config;
use crate::model::{Block, Gpt2};
use anyhow::{Result, ensure};
use raddle::Array;
use raddle::io::Archive;
use raddle::nn::{LayerNorm, Linear};

pub fn assemble(config: Config, archive: &Archive) -> Result<Gpt2> {
    let has = |name: &str| archive.arrays.contains_key(name);
    // A model saved together with its head has its body under this name.
    let body = if has("transformer.wpe.weight") { "transformer." } else { "" };
    let array = |name: &str, shape: &[usize]| -> Result<Array> {
        let array = archive.get(name)?;
        let (found, dtype) = (array.extents()?, array.dtype());
        ensure!(found == shape, "`{name}` has the shape {found:?}; `config.json` says {shape:?}");
        ensure!(dtype.is_float(), "`{name}` is {dtype}; quantised weights are not supported");
        Ok(array)
    };
    let Config { vocabulary, context, width, layer_norm_epsilon: epsilon, .. } = config;
    let linear = |name: &str, inputs, outputs| -> Result<Linear> {
        let weight = array(&format!("{body}{name}.weight"), &[inputs, outputs])?;
        Ok(Linear { weight, bias: Some(array(&format!("{body}{name}.bias"), &[outputs])?) })
    };
    let norm = |name: &str| -> Result<LayerNorm> {
        let part = |part| array(&format!("{body}{name}.{part}"), &[width]);
        Ok(LayerNorm { weight: part("weight")?, bias: part("bias")?, epsilon })
    };

    let positions = array(&format!("{body}wpe.weight"), &[context, width])?;
    // Tied tables are usually saved once, under either name.
    let table = |own: &str, tied: &str| {
        array(
            if config.tie_word_embeddings && !has(own) { tied } else { own },
            &[vocabulary, width],
        )
    };
    let (tokens, head) = (format!("{body}wte.weight"), "lm_head.weight");
    let (tokens, head) = (table(&tokens, head)?, table(head, &tokens)?);
    let inner_width = config.inner_width.unwrap_or(4 * width);
    let block = |layer| {
        Ok(Block {
            attention_norm: norm(&format!("h.{layer}.ln_1"))?,
            query_key_value: linear(&format!("h.{layer}.attn.c_attn"), width, 3 * width)?,
            mix: linear(&format!("h.{layer}.attn.c_proj"), width, width)?,
            feed_forward_norm: norm(&format!("h.{layer}.ln_2"))?,
            widen: linear(&format!("h.{layer}.mlp.c_fc"), width, inner_width)?,
            narrow: linear(&format!("h.{layer}.mlp.c_proj"), inner_width, width)?,
        })
    };
    let blocks = (0..config.layers).map(block).collect::<Result<_>>()?;
    Ok(Gpt2 { tokens, positions, blocks, final_norm: norm("ln_f")?, head, config })
}
