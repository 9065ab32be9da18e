//! Finding a model's files, in a folder or on the Hugging Face hub, and opening them.

use crate::hub::{Hub, is_plain};
use anyhow::{Context, Result, anyhow, ensure};
use raddle::io::{self, Archive};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use tokenizers::Tokenizer;

pub enum Files {
    Folder(PathBuf),
    Hub(Hub),
}

impl Files {
    /// The folder called `model` if there is one, and otherwise the hub's model of that name.
    pub fn locate(model: &Path) -> Result<Files> {
        if model.is_dir() {
            return Ok(Files::Folder(model.into()));
        }
        let name = model.to_string_lossy();
        let is_id = !model.exists() && name.splitn(2, '/').all(is_plain);
        ensure!(is_id, "`{name}` is neither a folder nor a hub id such as `openai-community/gpt2`");
        Ok(Files::Hub(Hub::new(name.into())))
    }

    /// Where the file is, after downloading it if it is not in the hub's cache yet.
    fn path(&self, name: &str) -> Result<PathBuf> {
        match self {
            Files::Folder(folder) => {
                ensure!(folder.join(name).exists(), "`{}` has no `{name}`", folder.display());
                Ok(folder.join(name))
            }
            Files::Hub(hub) => hub.path(name),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).is_ok()
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = self.text(name)?;
        serde_json::from_str(&text).with_context(|| format!("cannot use `{name}`"))
    }

    fn text(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name)?).with_context(|| format!("cannot read `{name}`"))
    }

    /// Maps the weights, from one file or from shards.
    pub fn weights(&self) -> Result<Archive> {
        const INDEX: &str = "model.safetensors.index.json";
        let path = match self.path("model.safetensors") {
            Err(_) if self.has(INDEX) => {
                let index: Value = self.json(INDEX)?;
                let shards = index["weight_map"].as_object().into_iter().flat_map(|x| x.values());
                for shard in shards.filter_map(Value::as_str) {
                    self.path(shard)?;
                }
                self.path(INDEX)?
            }
            whole => whole?,
        };
        // SAFETY: the hub's cache never rewrites a file, and `--help` asks the same of a folder.
        Ok(unsafe { io::map_safetensors(path) }?)
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let description = match self.text("tokenizer.json") {
            Err(_) if self.has("vocab.json") => self.describe_original_tokenizer()?,
            description => description?,
        };
        tokenizers::from_str(&description).map_err(|cause| anyhow!("bad tokenizer: {cause}"))
    }

    /// Older models have only a vocabulary and its merges, as GPT-2 was first published.
    fn describe_original_tokenizer(&self) -> Result<String> {
        const END: &str = "<|endoftext|>";
        let (vocabulary, merges) = (self.json::<Value>("vocab.json")?, self.text("merges.txt")?);
        let is_merge = |line: &&str| !line.is_empty() && !line.starts_with("#version");
        let merges: Vec<_> = merges.lines().filter(is_merge).collect();
        let end = vocabulary.get(END).map(|id| {
            json!({"id": id, "content": END, "special": true, "normalized": false,
                   "single_word": false, "lstrip": false, "rstrip": false})
        });
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
        let description = json!({
            "version": "1.0", "added_tokens": Vec::from_iter(end),
            "pre_tokenizer": bytes, "decoder": bytes,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
        });
        Ok(description.to_string())
    }
}
