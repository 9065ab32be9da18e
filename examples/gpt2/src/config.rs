//! A model's `config.json`. Settings that it leaves out have the values of GPT-2's smallest model.

use crate::files::Files;
use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default)]
pub struct Config {
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    #[serde(rename = "n_positions")]
    pub context: usize,
    #[serde(rename = "n_embd")]
    pub width: usize,
    /// The width inside the feed-forward layers, if it is not four times the model's.
    #[serde(rename = "n_inner")]
    pub inner_width: Option<usize>,
    #[serde(rename = "n_layer")]
    pub layers: usize,
    #[serde(rename = "n_head")]
    pub heads: usize,
    pub activation_function: Activation,
    pub layer_norm_epsilon: f64,
    pub scale_attn_weights: bool,
    pub scale_attn_by_inverse_layer_idx: bool,
    pub tie_word_embeddings: bool,
    eos_token_id: Option<Tokens>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    #[serde(rename = "gelu_new", alias = "gelu_fast", alias = "gelu_pytorch_tanh")]
    GeluTanh,
    Gelu,
    QuickGelu,
    Relu,
    #[serde(alias = "swish")]
    Silu,
    Tanh,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

impl Default for Config {
    fn default() -> Config {
        Config {
            vocabulary: 50257,
            context: 1024,
            width: 768,
            inner_width: None,
            layers: 12,
            heads: 12,
            activation_function: Activation::GeluTanh,
            layer_norm_epsilon: 1e-5,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
            eos_token_id: Some(Tokens::One(50256)),
        }
    }
}

impl Config {
    pub fn load(files: &Files) -> Result<Config> {
        #[derive(Deserialize)]
        struct Family {
            model_type: Option<String>,
        }
        #[derive(Deserialize)]
        struct Generation {
            eos_token_id: Option<Tokens>,
        }
        let family = files.json::<Family>("config.json")?.model_type.unwrap_or("gpt2".into());
        ensure!(family == "gpt2", "the model's type is `{family}`; only `gpt2` is supported");
        let mut config: Config = files.json("config.json")?;
        let Config { width, heads, .. } = config;
        ensure!(heads > 0 && width % heads == 0, "{heads} heads do not divide the width, {width}");
        if files.has("generation_config.json") {
            config.eos_token_id = files.json::<Generation>("generation_config.json")?.eos_token_id;
        }
        Ok(config)
    }

    pub fn ends_text(&self, token: u32) -> bool {
        match &self.eos_token_id {
            Some(Tokens::One(end)) => token == *end,
            Some(Tokens::Several(ends)) => ends.contains(&token),
            None => false,
        }
    }
}
