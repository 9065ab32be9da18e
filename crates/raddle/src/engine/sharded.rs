//! A function on a mesh: a program for each member, and the parts of the arrays dealt out and taken in.

use super::routine::{Engine, Inputs};
use super::settings::Settings;
use crate::Array;
use raddle_base::shard::Split;
use raddle_base::{Result, Size};
use raddle_compiler::{Report, simplify};
use raddle_graph::Graph;
use raddle_runtime::mesh::{Mesh, Shards, post};
use raddle_runtime::{Buffer, Buffers, Input};
use raddle_transform::{Member, shard};
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// How a computed array is split, if it is.
pub fn split_of(array: &Array) -> Option<&Split> {
    Some(&array.buffer()?.shards()?.split.as_ref()?.0)
}

pub struct Sharded {
    mesh: Mesh,
    /// One for each member of this process.
    engines: Vec<Engine>,
    /// For each result that is split: as [`Shards::split`], and its bytes.
    results: Vec<Option<((Split, usize), usize)>>,
    /// What every process must have compiled.
    signature: u64,
}

impl Sharded {
    /// Compiles `graph` for parameters that lie as `inputs` do.
    pub fn new(
        mesh: Mesh,
        graph: &Graph,
        (inputs, donated): (&[&Array], &[bool]),
        settings: Settings,
    ) -> Result<(Sharded, Report)> {
        let splits: Vec<_> = inputs.iter().map(|input| split_of(input).cloned()).collect();
        let (graph, mut signature) = (simplify(graph), FxHasher::default());
        (&graph, &splits).hash(&mut signature);
        let settings = settings.with_threads(settings.threads() / mesh.devices().len());
        let (mut engines, mut first) = (Vec::new(), None);
        for (rank, &device) in (mesh.rank()..).zip(mesh.devices()) {
            let member =
                Member { rank, count: mesh.size(), sums: mesh.spans_processes(), post: &post };
            // A lone member has everything.
            let own = shard(&graph, if mesh.size() > 1 { &splits } else { &[] }, member)?;
            let (engine, mut report) =
                Engine::new(&Arc::new(own.graph), (&[], donated), settings.with_device(device))?;
            report.transfers = own.transfers;
            engines.push(engine);
            first.get_or_insert((report, own.splits));
        }
        let (report, splits) = first.expect("a mesh has a member");
        let result = |(split, &result): (Option<Split>, _)| {
            let (split, kind): (_, &raddle_graph::Type) = (split?, &graph[result].kind);
            let outer = Size::product(&kind.shape[..split.axis]).known()? as usize;
            Some(((split, outer), kind.count().known()? as usize * kind.dtype.bytes()))
        };
        let results = splits.into_iter().zip(&graph.body.results).map(result).collect();
        Ok((Sharded { mesh, engines, results, signature: signature.finish() }, report))
    }

    pub fn call(&self, inputs: &mut [Input], threads: usize) -> Result<Buffers> {
        let (mesh, mut signature) = (self.mesh, FxHasher::with_seed(self.signature as usize));
        let mut members: Vec<_> =
            self.engines.iter().map(|engine| (engine, Inputs::new())).collect();
        for input in inputs {
            let parts = match input {
                Input::Buffer(buffer) => Buffer::take_parts(buffer),
                Input::Scalar(_) => None,
            };
            // What was never put on the mesh counts as whole on each member, so it must be the same everywhere.
            match (&parts, &*input) {
                (None, Input::Buffer(buffer)) if mesh.spans_processes() => {
                    signature.write(&buffer.read()?)
                }
                (None, Input::Scalar(bytes)) => signature.write(bytes),
                _ => {}
            }
            let mut parts = parts.into_iter().flatten();
            for (_, own) in &mut members {
                own.push(parts.next().map_or_else(|| input.clone(), Input::Buffer));
            }
        }
        let threads = (threads / members.len()).max(1);
        let all = mesh.together(signature.finish(), members, |(engine, mut inputs)| {
            engine.call(&mut inputs, threads)
        })?;
        let result = |(position, split): (usize, &Option<(_, usize)>)| {
            let parts: Vec<_> = all.iter().map(|results| results[position].clone()).collect();
            let length = split.as_ref().map_or(parts[0].length(), |split| split.1);
            Arc::new(Buffer::sharded(
                Shards { mesh, split: split.clone().map(|split| split.0), parts },
                length,
            ))
        };
        Ok(self.results.iter().enumerate().map(result).collect())
    }
}
