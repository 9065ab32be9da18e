//! Trains a small transformer on a text file. The model is in `transformer.rs`, and its training
//! step in `training.rs`.

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use raddle::random::Key;
use raddle::{Array, Mesh, Settings, Sharding, Tree};
use raddle_examples::checkpoint::Checkpoint;
use raddle_examples::text;
use raddle_examples::training::{self, State};
use raddle_examples::transformer::Config;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const STEPS_BETWEEN_SAVES: usize = 50;
const SAMPLE_BYTES: usize = 300;

/// Trains a byte-level transformer, and prints a sample of what it has learnt.
///
/// An interrupted run resumes when the same command is given again. Built with `--features mpi` and started by
/// `mpirun`, each process takes its share of every batch.
#[derive(Parser)]
#[command(name = "train")]
struct Options {
    /// The text to learn [default: this project's documentation]
    text_file: Option<PathBuf>,
    /// The steps in all, counting those of a run that is resumed
    #[arg(long, value_name = "N", default_value = "400")]
    steps: NonZeroUsize,
    /// The passages of each step, over all processes
    #[arg(long, value_name = "N", default_value = "16")]
    batch: NonZeroUsize,
    /// Decides the first weights, the batches and the sample
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The file to save to and resume from; more steps extend its run [default: a file in the
    /// current folder, named after the text, the seed and the steps]
    #[arg(long, value_name = "PATH")]
    checkpoint: Option<PathBuf>,
}

fn train(options: Options) -> Result<()> {
    let mesh = Mesh::world(Settings::current()?.device())?;
    let is_first = mesh.rank() == 0;
    let config = Config { batch: options.batch.get(), ..Config::default() };
    let steps = options.steps.get();
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (text, origin) = match &options.text_file {
        Some(path) => (text::read(path)?, path),
        None => (text::documentation(&project)?, &project),
    };
    let (origin, length, least) = (origin.display(), text.len(), config.context + 1);
    ensure!(length > 0, "`{origin}` is empty");
    ensure!(
        length >= least,
        "`{origin}` is too short: it has {length} bytes, and {least} are needed"
    );
    let checkpoint = Checkpoint::new(options.checkpoint, &text, config, options.seed, steps);
    let prompt = text[..config.context].to_vec();

    let [model_key, batch_key, sample_key] = Key::new(options.seed).split();
    let optimizer = training::optimizer(steps);
    let (state, mut progress) = checkpoint.resume(State::new(&model_key, config, &optimizer))?;
    let mut state = state.map_arrays(|x| x.shard(&Sharding::whole(mesh)));
    let batches = training::batches(batch_key, config, Array::from_owner(text, length));
    let step = training::step(optimizer);

    if is_first {
        eprintln!("{length} bytes of text; the checkpoint is `{}`", checkpoint.path.display());
        if progress.steps > 0 {
            eprintln!("resuming after step {} of {steps}", progress.steps);
        }
    }
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len}  {msg}  {eta} left")?;
    let bar = if is_first {
        ProgressBar::new((steps - progress.steps) as u64)
    } else {
        ProgressBar::hidden()
    };
    bar.set_style(style);
    while progress.steps < steps {
        let batch = batches.call(progress.steps)?.shard(&Sharding::split(mesh, 0));
        let loss;
        (state, loss) = step.call(state, &batch)?;
        progress.record(loss.item()?);

        let (done, loss) = (progress.steps, progress.last_loss);
        bar.set_message(format!("loss {loss:.4}"));
        bar.inc(1);
        // The state is whole in every process, so one can save it alone.
        if is_first && (done % STEPS_BETWEEN_SAVES == 0 || done == steps) {
            checkpoint.save(&state, progress)?;
            let elapsed = bar.elapsed();
            bar.suspend(|| eprintln!("step {done}/{steps}  loss {loss:.4}  {elapsed:.1?}"));
        }
    }
    bar.finish_and_clear();

    if !is_first {
        return Ok(());
    }
    let model = state.model.map_arrays(|x| x.to_device(mesh.devices()[0]));
    let sample = training::sample(&sample_key, &model, &prompt, SAMPLE_BYTES)?;
    // A young model can draw any byte, including those that command a terminal.
    let is_command = |letter: char| letter.is_control() && !"\n\t".contains(letter);
    let sample = String::from_utf8_lossy(&sample).replace(is_command, "\u{fffd}");
    let (first, last) = (progress.first_loss, progress.last_loss);
    Ok(writeln!(std::io::stdout(), "\n{sample}\n\nloss {first:.4} -> {last:.4}")?)
}

fn main() -> ExitCode {
    raddle_examples::exit_code(train(Options::parse()))
}
