//! Streaming tokens to standard output as text.

use anyhow::{Error, Result};
use std::io::{Write, stdout};
use tokenizers::{DecodeOptions, DecodeStream, Tokenizer};

/// Holds a token back while it ends in the middle of a character.
pub struct Printer {
    tokenizer: Tokenizer,
    stream: DecodeStream,
    held: Vec<u32>,
}

impl Printer {
    /// Prints the prompt as it was typed.
    pub fn start(tokenizer: Tokenizer, prompt: &str, tokens: &[u32]) -> Result<Printer> {
        show(prompt)?;
        let stream = DecodeStream::new(tokenizer.clone(), tokens.into(), DecodeOptions::default());
        Ok(Printer { tokenizer, stream, held: Vec::new() })
    }

    pub fn push(&mut self, token: u32) -> Result<()> {
        self.held.push(token);
        if let Some(text) = self.stream.step(&[token]).map_err(Error::msg)? {
            self.held.clear();
            show(&text)?;
        }
        Ok(())
    }

    /// Prints what is held back, with U+FFFD for an unfinished character, and ends the line.
    pub fn finish(&self) -> Result<()> {
        let rest = self.tokenizer.decode(&self.held, &DecodeOptions::default());
        show(&(rest.map_err(Error::msg)? + "\n"))
    }
}

fn show(text: &str) -> Result<()> {
    stdout().write_all(text.as_bytes())?;
    Ok(stdout().flush()?)
}
