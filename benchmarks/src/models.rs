//! The two example programs.

use crate::ceilings::{Probes, memory};
use crate::peer::Peer;
use crate::timing::{heading, in_turns, median, time, time_probe};
use anyhow::{Context, Result, ensure};
use raddle::random::{self, Key};
use raddle::{Array, DType, Jit};
use raddle_examples::training::{self, State};
use raddle_examples::transformer::Config;

/// The step of the `train` program, on one batch of random bytes.
pub struct Trainer {
    step: Jit<'static, (State, Array), (State, Array)>,
    state: Option<State>,
    batch: Array,
}

impl Trainer {
    pub fn new(config: Config) -> Result<Trainer> {
        let optimizer = training::optimizer(1000);
        let state = State::new(&Key::new(0), config, &optimizer);
        let batch =
            random::integers(&Key::new(1), [config.batch, config.context + 1], 0, 256, DType::U8);
        raddle::evaluate(&state)?;
        raddle::evaluate(&batch)?;
        Ok(Trainer { step: training::step(optimizer), state: Some(state), batch })
    }

    pub fn advance(&mut self) -> raddle::Result<Array> {
        let (state, loss) =
            self.step.call(self.state.take().expect("no step has failed"), &self.batch)?;
        self.state = Some(state);
        Ok(loss)
    }

    pub fn time(&mut self, seconds: f64) -> Result<f64> {
        time(seconds, || self.advance())
    }
}

pub fn train(peer: &mut Peer) -> Result<()> {
    let (mut trainer, Config { layers, width, heads, context, batch }) =
        (Trainer::new(Config::default())?, Config::default());
    let peer = std::cell::RefCell::new(peer);
    let torch = |mode: &str| {
        Ok(peer
            .borrow_mut()
            .ask::<1>(&[&"train", &mode, &layers, &width, &heads, &context, &batch])?[0])
    };
    let [own, eager, compiled] = in_turns(
        5,
        [&mut || trainer.time(1.0), &mut || torch("eager"), &mut || torch("compiled")],
    )?;
    heading(&["Training step", "ms", "Against raddle"]);
    for (name, seconds) in [("raddle", own), ("PyTorch", eager), ("`torch.compile`", compiled)] {
        println!("| {name} | {:.1} | {:.2} |", seconds * 1e3, seconds / own);
    }
    Ok(())
}

pub fn gpt2(probes: Probes, peer: &mut Peer) -> Result<()> {
    let program = std::env::current_exe()?.with_file_name("gpt2");
    ensure!(program.exists(), "build it first: cargo build --release --bin gpt2");
    let program = program.to_str().context("the path is not UTF-8")?;
    let [weight_bytes] = peer.ask(&[&"gpt2_weight_bytes"])?;
    let bytes = memory(weight_bytes as usize);
    let bandwidth = || -> Result<f64> {
        let seconds = (1..=4).map(|streams| time_probe(0.1, || probes.read(&bytes, streams)));
        Ok(weight_bytes
            / seconds.collect::<Result<Vec<_>>>()?.into_iter().fold(f64::INFINITY, f64::min))
    };
    let (mut speeds, mut ceilings, mut peak) = (Vec::new(), Vec::new(), 0.0f64);
    for _ in 0..7 {
        let [speed, resident] = peer.ask(&[&"gpt2_raddle", &program])?;
        speeds.push(speed);
        ceilings.push(bandwidth()?);
        peak = peak.max(resident);
    }
    let [theirs, is_same] = peer.ask(&[&"gpt2_transformers", &program])?;
    let share = median(
        speeds
            .iter()
            .zip(&ceilings)
            .map(|(speed, ceiling)| speed * weight_bytes / ceiling)
            .collect(),
    );
    let (speed, ceiling) = (median(speeds), median(ceilings));
    heading(&["GPT-2 124M", "Measured"]);
    println!("| Tokens a second | {speed:.1} |\n| Transformers, tokens a second | {theirs:.1} |");
    println!("| The same text | {} |", if is_same == 1.0 { "yes" } else { "no" });
    println!(
        "| Weights read, GB/s | {:.1} |\n| Read bandwidth, GB/s | {:.1} |",
        speed * weight_bytes * 1e-9,
        ceiling * 1e-9
    );
    println!("| Of read bandwidth | {:.0}% |", 100.0 * share);
    println!(
        "| Peak memory over the weights' {:.0} MB | {:.2} |",
        weight_bytes * 1e-6,
        peak / weight_bytes
    );
    Ok(())
}
