//! Saving a run, and resuming only the run that was saved.

use crate::training::State;
use crate::transformer::Config;
use anyhow::{Context, Result, ensure};
use raddle::Tree;
use raddle::io::{self, Metadata};
use std::path::PathBuf;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// The steps taken.
    pub steps: usize,
    /// The loss at the first step.
    pub first_loss: f32,
    /// The loss at the latest step.
    pub last_loss: f32,
}

impl Progress {
    /// Counts one more step.
    pub fn record(&mut self, loss: f32) {
        let first_loss = if self.steps == 0 { loss } else { self.first_loss };
        *self = Progress { steps: self.steps + 1, first_loss, last_loss: loss };
    }
}

/// The safetensors file of one run.
pub struct Checkpoint {
    /// Where it is.
    pub path: PathBuf,
    /// What a saved run must share with this one.
    identity: Metadata,
    steps: usize,
}

impl Checkpoint {
    /// The checkpoint of a run of `steps` steps. Without a `path` it is in the current folder, under
    /// a name that no other run has.
    pub fn new(
        path: Option<PathBuf>,
        text: &[u8],
        config: Config,
        seed: u64,
        steps: usize,
    ) -> Self {
        let identity = strings([
            ("text", blake3::hash(text).to_string()),
            ("model size or batch", format!("{config:?}")),
            ("seed", seed.to_string()),
        ]);
        let hash = blake3::hash(format!("{identity:?}").as_bytes()).to_hex();
        let own_name = format!("train-{}-seed{seed}-steps{steps}.safetensors", &hash[..10]);
        Checkpoint { path: path.unwrap_or(own_name.into()), identity, steps }
    }

    /// The saved run, or `fresh` if there is no file. A file that is damaged, or from another run,
    /// is an error, so that the caller never goes on to overwrite it.
    pub fn resume(&self, fresh: State) -> Result<(State, Progress)> {
        if !self.path.try_exists().unwrap_or(true) {
            return Ok((fresh, Progress::default()));
        }
        self.load(&fresh).with_context(|| {
            let path = self.path.display();
            format!("cannot resume from `{path}` (remove it, or name another with --checkpoint)")
        })
    }

    fn load(&self, like: &State) -> Result<(State, Progress)> {
        let mut archive = io::load_safetensors(&self.path)?;
        let saved = archive.metadata.remove("checksum").context("`train` did not write it")?;
        for (name, own) in &self.identity {
            ensure!(archive.metadata.get(name) == Some(own), "it is of a run with another {name}");
        }
        let state = archive.restore(like)?;
        ensure!(
            saved == checksum(&state, &archive.metadata)?,
            "it is damaged: its checksum is wrong"
        );
        let field = |name: &str| archive.metadata.get(name).context("it lacks the run's progress");
        let progress = Progress {
            steps: field("steps")?.parse()?,
            first_loss: field("first loss")?.parse()?,
            last_loss: field("last loss")?.parse()?,
        };
        let (done, wanted) = (progress.steps, self.steps);
        ensure!(done <= wanted, "it has had {done} steps, which is more than {wanted}");
        Ok((state, progress))
    }

    /// Replaces the file. An interruption leaves the previous one whole.
    pub fn save(&self, state: &State, progress: Progress) -> Result<()> {
        let mut metadata = strings([
            ("steps", progress.steps.to_string()),
            ("first loss", progress.first_loss.to_string()),
            ("last loss", progress.last_loss.to_string()),
        ]);
        metadata.extend(self.identity.clone());
        metadata.insert("checksum".into(), checksum(state, &metadata)?);
        Ok(io::save_safetensors_with(&self.path, state, &metadata)?)
    }
}

fn strings<const N: usize>(pairs: [(&str, String); N]) -> Metadata {
    pairs.map(|(name, value)| (name.to_owned(), value)).into()
}

/// The format has no checksum of its own, and changed weights would load without a complaint.
fn checksum(state: &State, metadata: &Metadata) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    for value in metadata.values() {
        hasher.update(value.as_bytes()).update(b"\n");
    }
    for array in state.arrays() {
        hasher.update(&array.to_bytes()?);
    }
    Ok(hasher.finalize().to_string())
}
