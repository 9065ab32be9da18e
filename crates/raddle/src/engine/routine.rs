//! A traced graph, compiled and ready to run on arrays.

use super::compute::compute;
use super::record::Site;
use super::settings::{Backend, Settings};
use super::sharded::{Sharded, split_of};
use super::trace::{Trace, Traced};
use crate::Array;
use crate::array::State;
use lru::LruCache;
use raddle_base::shard::Split;
use raddle_base::{Atom, DType, Error, ErrorKind, Result, Scalar, Size, Source};
use raddle_compiler::{Driver, KernelCost, Report};
use raddle_graph::{Graph, Tensor, Type, Value};
use raddle_runtime::gpu::{Gpu, GpuExecutable};
use raddle_runtime::mesh::Mesh;
use raddle_runtime::{
    Buffer, Buffers, Code, Device, Executable, Expendable, Input, InstructionSet,
};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::borrow::Cow;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

/// A bounded map that forgets the entry unused for longest.
pub struct Cache<K, V, const CAPACITY: usize = 512>(Expendable<LruCache<K, Arc<V>, FxBuildHasher>>);

impl<K: Hash + Eq, V, const CAPACITY: usize> Cache<K, V, CAPACITY> {
    pub fn new() -> Self {
        let empty = || {
            let mut entries = LruCache::unbounded_with_hasher(FxBuildHasher);
            entries.resize(const { NonZeroUsize::new(CAPACITY).unwrap() });
            entries
        };
        Cache(Expendable::new(empty(), empty))
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key).cloned()
    }

    /// Other threads wait while `make` runs, so that they do not each make the same.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        self.0.lock().get_or_insert(key, || Arc::new(make())).clone()
    }

    pub fn insert(&self, key: K, value: V) -> Arc<V> {
        let value = Arc::new(value);
        let forgotten = self.0.lock().push(key, value.clone());
        drop(forgotten);
        value
    }
}

/// The inputs of a call.
pub type Inputs = SmallVec<Input, 8>;

/// Computes `arrays`, and appends their elements to `inputs`.
#[inline]
pub fn push_inputs(inputs: &mut Inputs, arrays: &[&Array], site: Site) -> Result<()> {
    compute(arrays, site.source)?;
    for array in arrays {
        inputs.push(match array.buffer() {
            Some(buffer) => Input::Buffer(buffer.clone()),
            None if array.dtype().is_complex() => {
                Input::Buffer(Arc::new(Buffer::copy_of(&array.to_bytes()?)?))
            }
            None => Input::Scalar(array.as_literal().map_or(0, Scalar::bits).to_le_bytes()),
        });
    }
    Ok(())
}

/// What runs a graph.
pub enum Engine {
    Compiled(Box<Executable>),
    Gpu(GpuExecutable),
    Sharded(Sharded),
    Reference(Arc<Graph>),
}

impl Engine {
    /// On a mesh, `inputs` says how the first parameters are split.
    pub fn new(
        graph: &Arc<Graph>,
        (inputs, donated): (&[&Array], &[bool]),
        settings: Settings,
    ) -> Result<(Engine, Report)> {
        match (Mesh::of(settings.device()), settings.backend()) {
            (Some(mesh), _) => Sharded::new(mesh, graph, (inputs, donated), settings)
                .map(|x| (Engine::Sharded(x.0), x.1)),
            (None, Backend::Reference) => Ok((Engine::Reference(graph.clone()), Report::default())),
            (None, _) => compile(graph, donated, settings),
        }
    }

    #[inline(always)]
    pub fn call(&self, inputs: &mut [Input], threads: usize) -> Result<Buffers> {
        match self {
            Engine::Compiled(executable) => {
                fetch(inputs).and_then(|()| executable.call(inputs, threads))
            }
            Engine::Gpu(executable) => executable.call(inputs),
            Engine::Sharded(sharded) => sharded.call(inputs, threads),
            Engine::Reference(graph) => fetch(inputs).and_then(|()| interpret(graph, inputs)),
        }
    }
}

pub struct Routine {
    engine: Engine,
    pub device: Device,
    /// The type of each output. The atoms in their shapes are the results after the outputs.
    outputs: Vec<Type>,
    atoms: Vec<Value>,
    pub report: Report,
    /// Its kernels, if they are timed.
    costs: Option<Arc<[KernelCost]>>,
}

impl Routine {
    /// Compiles a graph whose first `outputs` results are wanted; see [`Traced::graph`] and [`Engine::new`].
    pub fn new(
        graph: &Arc<Graph>,
        outputs: usize,
        parameters: (&[&Array], &[bool]),
        settings: Settings,
    ) -> Result<Routine> {
        let (wanted, atoms) = graph.body.results.split_at(outputs);
        let outputs = wanted.iter().map(|&result| graph[result].kind.clone()).collect();
        let graph = &if settings.checks_nans() {
            Arc::new(raddle_compiler::check_for_nans(graph))
        } else {
            graph.clone()
        };
        let (engine, report) = Engine::new(graph, parameters, settings)?;
        let costs = (!report.costs.is_empty()).then(|| report.costs[..].into());
        Ok(Routine {
            engine,
            device: settings.device(),
            outputs,
            atoms: atoms.to_vec(),
            report,
            costs,
        })
    }

    /// Runs the program, and gives the type and the elements of each output.
    #[inline(always)]
    pub fn run(&self, inputs: &mut [Input], threads: usize, site: Site) -> Result<Outputs<'_>> {
        let buffers = self.engine.call(inputs, threads);
        if let Some(costs) = &self.costs {
            crate::profile::record(costs);
        }
        let buffers = buffers.map_err(|error| Routine::explain(error, site))?;
        let kinds = match self.atoms.is_empty() {
            true => Cow::Borrowed(&self.outputs[..]),
            false => Cow::Owned(
                self.kinds_at(&buffers[self.outputs.len()..]).map_err(|x| x.at(site.source))?,
            ),
        };
        Ok(Outputs { kinds, buffers: buffers.into_iter(), taken: 0, place: Some(self.device) })
    }

    /// A failed check knows its own line. Anything else happened at the call.
    #[cold]
    fn explain(error: Error, site: Site) -> Error {
        match error.kind() {
            ErrorKind::Limit
            | ErrorKind::Backend
            | ErrorKind::Internal
            | ErrorKind::Interrupted => error.at(site.source),
            _ if error.line().file.contains("raddle-runtime") => error.at(site.source),
            _ => error,
        }
    }

    /// The types of the outputs, given the values of the atoms.
    #[cold]
    fn kinds_at(&self, values: &[Arc<Buffer>]) -> Result<Vec<Type>> {
        let values = values.iter().map(|value| value.read()).collect::<Result<Vec<_>>>()?;
        let mut value = |atom: Atom| {
            let position =
                self.atoms.iter().position(|x| x.0 == atom.id).expect("the trace gives every atom");
            Size::from(Scalar::read(DType::I64, &values[position]).bits() as i64)
        };
        let fit = |kind: &Type| Type {
            dtype: kind.dtype,
            shape: kind.shape.iter().map(|x| x.substitute(&mut value)).collect(),
        };
        Ok(self.outputs.iter().map(fit).collect())
    }
}

/// The outputs of one call, to be taken in order.
pub struct Outputs<'a> {
    kinds: Cow<'a, [Type]>,
    buffers: <Buffers as IntoIterator>::IntoIter,
    taken: usize,
    place: Option<Device>,
}

impl Outputs<'_> {
    pub fn into_buffers(self) -> impl Iterator<Item = Arc<Buffer>> {
        self.buffers
    }

    /// The next output, which `traced` stood for.
    #[inline]
    pub fn take(&mut self, traced: &Array) -> Array {
        self.taken += 1;
        match self.kinds.get(self.taken - 1).zip(self.buffers.next()) {
            Some((kind, buffer)) => {
                let kind = super::complex::kind_like(kind, traced.dtype());
                Array::new(kind, traced.is_weak(), State::Stored(buffer)).settled(self.place)
            }
            None => traced.clone(),
        }
    }
}

/// Brings to main memory the inputs that are not there.
#[inline]
fn fetch(inputs: &mut [Input]) -> Result<()> {
    for input in inputs {
        if let Input::Buffer(buffer) = input
            && !buffer.is_near()
        {
            *buffer = Arc::new(buffer.copy_to(Device::CPU)?);
        }
    }
    Ok(())
}

fn compile_for_gpu(
    graph: &Graph,
    donated: &[bool],
    settings: Settings,
    mut driver: Driver,
) -> Result<(Engine, Report)> {
    let gpu = Gpu::open(settings.device())?;
    driver.allows_tf32 = settings.allows_tf32();
    let (program, mut report) =
        raddle_compiler::compile_for_gpu(graph, donated, gpu.geometry(), &mut driver)?;
    // SAFETY: as for a CPU, below.
    let executable = driver
        .time("back-end", || unsafe { GpuExecutable::new(gpu, program, settings.threads()) })?;
    driver.dump("code", || executable.text())?;
    report.timings = driver.into_timings();
    Ok((Engine::Gpu(executable), report))
}

fn compile(graph: &Graph, donated: &[bool], settings: Settings) -> Result<(Engine, Report)> {
    let dump = std::env::var_os("RADDLE_DUMP").filter(|folder| !folder.is_empty());
    let mut driver =
        Driver::new(settings.backend().target(), settings.machine(), dump.map(Into::into));
    (driver.plans, driver.profiles) = (settings.plans_memory(), settings.profiles());
    if !settings.device().is_cpu() {
        return compile_for_gpu(graph, donated, settings, driver);
    }
    let (program, mut report) = raddle_compiler::compile(graph, donated, &mut driver)?;
    let native = |set| Code::native(&program, set, settings.threads()).map(Some);
    let code = driver.time("back-end", || match settings.backend() {
        Backend::Avx512 => native(InstructionSet::Avx512),
        Backend::Avx2 => native(InstructionSet::Avx2),
        Backend::Neon => native(InstructionSet::Neon),
        Backend::C | Backend::WideC => Code::through_c(&program).map(Some),
        Backend::Interpreter
        | Backend::WideInterpreter
        | Backend::NeonInterpreter
        | Backend::Reference => Ok(None),
    })?;
    if let Some(code) = &code {
        driver.dump("code", || code.text())?;
    }
    report.timings = driver.into_timings();
    // SAFETY: the code was just made from the program. The compiler keeps every access inside the
    // array that the graph's node reads or writes, and the API checks every index that a node takes.
    Ok((Engine::Compiled(Box::new(unsafe { Executable::new(program, code) })), report))
}

fn interpret(graph: &Graph, inputs: &[Input]) -> Result<Buffers> {
    let tensor = |(input, &parameter): (&Input, &Value)| {
        let Type { dtype, shape } = &graph[parameter].kind;
        let shape = shape.iter().map(|extent| extent.greatest(graph) as usize).collect();
        Tensor::from_bytes(*dtype, shape, input.bytes(dtype.bytes()))
    };
    let buffer = |tensor: Tensor| Buffer::copy_of(&tensor.to_bytes()).map(Arc::new);
    let inputs = inputs.iter().zip(&graph.body.parameters).map(tensor).collect();
    raddle_graph::interpret(graph, inputs)?.into_iter().map(buffer).collect()
}

/// Finishes a trace that has only captured inputs and runs it, with a program cached by structure.
pub fn run_once(trace: Trace, outputs: &[&Array], site: Site) -> Result<Vec<Array>> {
    crate::binding::unattended(|| finish_and_run(trace, outputs, site))
}

fn finish_and_run(trace: Trace, outputs: &[&Array], site: Site) -> Result<Vec<Array>> {
    /// A graph, how many of its results are outputs, the settings, how its parameters are split, and its lines.
    type Key = (Arc<Graph>, usize, usize, Vec<Option<Split>>, Vec<Source>);
    static PROGRAMS: LazyLock<Cache<Key, Routine>> = LazyLock::new(Cache::new);
    let Traced { graph, captured, outputs: count, place } =
        trace.finish(outputs, site.source).map_err(|problem| problem.error(site))?;
    let settings = Settings::current().map_err(|error| error.at(site.source))?.at(place);
    let (mut inputs, captured) = (Inputs::new(), captured.iter().collect::<Vec<_>>());
    push_inputs(&mut inputs, &captured, site)?;
    let splits =
        captured.iter().filter(|_| settings.is_on_mesh()).map(|x| split_of(x).cloned()).collect();
    let lines =
        graph.nodes().iter().take_while(|_| settings.names_lines()).map(|x| x.source).collect();
    let key = (Arc::new(graph), count, settings.variant(), splits, lines);
    let routine = match PROGRAMS.get(&key) {
        Some(routine) => routine,
        None => {
            let routine = Routine::new(&key.0, count, (&captured, &[]), settings)
                .map_err(|x| x.at(site.source))?;
            PROGRAMS.insert(key, routine)
        }
    };
    let mut results = routine.run(&mut inputs, settings.threads(), site)?;
    // What an operation has made from nothing stays adrift.
    results.place = results.place.filter(|_| place.is_some() || !super::record::is_inside());
    Ok(outputs.iter().map(|traced| results.take(traced)).collect())
}
