//! The Python process that times the other libraries.

use anyhow::{Context, Result};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Peer {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(python: &str, threads: usize) -> Result<Peer> {
        let mut command = Command::new(python);
        command
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers.py"))
            .env("OMP_NUM_THREADS", threads.to_string());
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = started.with_context(|| format!("cannot start {python}"))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Peer { process, answers })
    }

    /// Calls a function of `peers.py`, and gives the numbers that it returns.
    pub fn ask<const N: usize>(&mut self, request: &[&dyn std::fmt::Display]) -> Result<[f64; N]> {
        let words: Vec<_> = request.iter().map(ToString::to_string).collect();
        writeln!(self.process.stdin.as_mut().expect("it is piped"), "{}", words.join("\t"))?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let numbers: Vec<f64> =
            line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        numbers
            .try_into()
            .ok()
            .context("the peer failed; does its Python have benchmarks/requirements.txt?")
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.process.wait().ok();
    }
}
