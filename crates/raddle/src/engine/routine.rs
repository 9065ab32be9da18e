//! A traced graph, compiled and ready to run on arrays.

use super::pending;
use super::record::Site;
use super::settings::{Backend, Settings};
use super::trace::{Trace, Traced};
use crate::Array;
use crate::array::State;
use lru::LruCache;
use raddle_base::{Result, Scalar, Size};
use raddle_graph::{Graph, Tensor, Type, Value};
use raddle_runtime::Buffer;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// A bounded map that forgets the entry unused for longest.
pub struct Cache<K, V>(Mutex<LruCache<K, Arc<V>, FxBuildHasher>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    const CAPACITY: NonZeroUsize = NonZeroUsize::new(512).unwrap();

    pub fn new() -> Self {
        let mut entries = LruCache::unbounded_with_hasher(FxBuildHasher);
        entries.resize(Self::CAPACITY);
        Cache(Mutex::new(entries))
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    pub fn insert(&self, key: K, value: V) -> Arc<V> {
        let value = Arc::new(value);
        let forgotten =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(key, value.clone());
        drop(forgotten);
        value
    }
}

/// One input of a call.
pub enum Input {
    Buffer(Arc<Buffer>),
    Scalar([u8; 8]),
}

/// The inputs of a call.
pub type Inputs = SmallVec<[Input; 8]>;

/// Computes `arrays`, and appends their elements to `inputs`.
#[inline]
pub fn push_inputs(inputs: &mut Inputs, arrays: &[&Array], site: Site) -> Result<()> {
    pending::compute(arrays, site.source)?;
    inputs.extend(arrays.iter().map(|array| match array.buffer() {
        Some(buffer) => Input::Buffer(buffer.clone()),
        None => Input::Scalar(array.as_literal().map_or(0, Scalar::bits).to_le_bytes()),
    }));
    Ok(())
}

pub struct Routine {
    graph: Arc<Graph>,
    outputs: usize,
}

impl Routine {
    pub fn new(
        graph: Arc<Graph>,
        outputs: usize,
        _donated: &[bool],
        _backend: Backend,
    ) -> Result<Routine> {
        raddle_graph::verify(&graph)?;
        Ok(Routine { graph, outputs })
    }

    /// Gives the type and the elements of each output.
    pub fn run(
        &self,
        inputs: Inputs,
        _threads: usize,
    ) -> Result<SmallVec<[(Type, Arc<Buffer>); 2]>> {
        let graph = &self.graph;
        let tensor = |(input, &parameter): (&Input, &Value)| {
            let kind = &graph[parameter].kind;
            let bytes = match input {
                Input::Buffer(x) => x.bytes(),
                Input::Scalar(x) => &x[..kind.dtype.bytes()],
            };
            Tensor {
                shape: kind.shape.iter().map(|x| x.known().unwrap() as usize).collect(),
                cells: bytes
                    .chunks(kind.dtype.bytes())
                    .map(|x| Scalar::read(kind.dtype, x))
                    .collect(),
            }
        };
        let results = raddle_graph::interpret(
            graph,
            inputs.iter().zip(&graph.body.parameters).map(tensor).collect(),
        )?;
        results
            .iter()
            .zip(&graph.body.results)
            .take(self.outputs)
            .map(|(tensor, &value)| {
                let dtype = graph[value].kind.dtype;
                let bytes: Vec<u8> = tensor
                    .cells
                    .iter()
                    .flat_map(|x| x.bits().to_le_bytes().into_iter().take(dtype.bytes()))
                    .collect();
                Ok((
                    Type { dtype, shape: tensor.shape.iter().map(|&x| Size::from(x)).collect() },
                    Arc::new(Buffer::copy_of(&bytes)?),
                ))
            })
            .collect()
    }
}

/// Finishes a trace that has only captured inputs and runs it, with a program cached by structure.
pub fn run_once(trace: Trace, outputs: &[&Array], site: Site) -> Result<Vec<Array>> {
    static PROGRAMS: LazyLock<Cache<(Arc<Graph>, usize, Backend), Routine>> =
        LazyLock::new(Cache::new);
    let settings = Settings::current().map_err(|error| error.at(site.source))?;
    let Traced { graph, captured, outputs: count } =
        trace.finish(outputs, site.source).map_err(|problem| problem.error(site))?;
    let key = (Arc::new(graph), count, settings.backend());
    let routine = match PROGRAMS.get(&key) {
        Some(routine) => routine,
        None => {
            let routine =
                Routine::new(key.0.clone(), count, &[], key.2).map_err(|x| x.at(site.source))?;
            PROGRAMS.insert(key, routine)
        }
    };
    let mut inputs = Inputs::new();
    push_inputs(&mut inputs, &captured.iter().collect::<Vec<_>>(), site)?;
    let results = routine.run(inputs, settings.threads())?.into_iter().zip(outputs);
    Ok(results
        .map(|((kind, buffer), x)| Array::new(kind, x.is_weak(), State::Stored(buffer)))
        .collect())
}
