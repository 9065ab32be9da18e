//! Continues a prompt with GPT-2. The model itself is in `model.rs`.

mod config;
mod files;
mod hub;
mod model;
mod printer;
mod weights;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use config::Config;
use files::Files;
use model::{Cache, Gpt2};
use printer::Printer;
use raddle::{Array, jit};
use std::io::ErrorKind::BrokenPipe;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use tokenizers::{EncodeOptions, Override, Tokenizer};

/// Prints a prompt and its greedy continuation by a model of the GPT-2 family.
#[derive(Parser)]
#[command(name = "gpt2")]
struct Options {
    /// A model on the Hugging Face hub, or a folder whose files will not be rewritten meanwhile
    #[arg(long, value_name = "HUB_ID_OR_FOLDER", default_value = "openai-community/gpt2")]
    model: PathBuf,
    /// The most tokens to add
    #[arg(long, value_name = "N", default_value_t = 50)]
    tokens: usize,
    /// The text to continue
    prompt: String,
}

fn generate(model: &Gpt2, prompt: &[u32], count: usize, printer: &mut Printer) -> Result<()> {
    // One compiled step serves every token. The weights that it captures are passed to it by
    // address, and the caches are moved into each call, which lets it update them in place.
    let step = jit(|caches: Vec<Cache>, token: &Array, position: &Array| {
        model.step(caches, token, position)
    });
    let length = prompt.len() + count - 1;
    let empty_caches = || model.empty_caches(length.max(1));
    let started = Instant::now();
    let step = step.compile(empty_caches(), 0, 0)?;
    let compilation = started.elapsed();

    let (mut caches, mut next, mut steps) = (empty_caches(), 0, 0);
    raddle::evaluate(&caches)?;
    let mut started = Instant::now();
    for position in 0..length {
        let token = prompt.get(position).copied().unwrap_or(next);
        let likeliest;
        (caches, likeliest) = step.call(caches, token, position)?;
        (next, steps) = (likeliest.item()?, steps + 1);
        // The first step also pages the weights in, so the speed is that of the others.
        if steps == 1 {
            started = Instant::now();
        }
        if steps >= prompt.len() {
            if model.config.ends_text(next) {
                break;
            }
            printer.push(next)?;
        }
    }
    let speed = steps.saturating_sub(1) as f64 / started.elapsed().as_secs_f64();
    printer.finish()?;
    eprintln!("{speed:.1} tokens a second over {steps} steps; compiled in {compilation:.0?}");
    Ok(())
}

fn load(name: &Path) -> Result<(Gpt2, Tokenizer)> {
    let files = Files::locate(name)?;
    Ok((weights::assemble(Config::load(&files)?, &files.weights()?)?, files.tokenizer()?))
}

fn run(options: Options) -> Result<()> {
    ensure!(!options.prompt.is_empty(), "the prompt is empty; give some text to continue");
    let (model, tokenizer) = load(&options.model)
        .with_context(|| format!("cannot load the model `{}`", options.model.display()))?;
    let mut whole = EncodeOptions::default();
    (whole.padding, whole.truncation) = (Override::Off, Override::Off);
    let encodings = tokenizer.encode(options.prompt.as_str(), &whole).wait().map_err(Error::msg)?;
    let prompt: Vec<u32> = encodings[0].ids().to_vec();

    let (length, context) = (prompt.len(), model.config.context);
    ensure!(length > 0, "the model's tokenizer finds no tokens in the prompt");
    ensure!(
        length <= context,
        "the prompt has {length} tokens, and the model reads at most {context}"
    );
    // The last token is only printed, so it needs no position.
    let count = options.tokens.min(context + 1 - length);
    if count < options.tokens {
        eprintln!("the model reads at most {context} tokens, so it can add only {count}");
    }
    generate(&model, &prompt, count, &mut Printer::start(tokenizer, &options.prompt, &prompt)?)
}

fn main() -> ExitCode {
    let is_closed =
        |error: &Error| error.downcast_ref().map(std::io::Error::kind) == Some(BrokenPipe);
    match run(Options::parse()) {
        // A reader such as `head` may stop listening.
        Err(error) if !is_closed(&error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
