//! Compilation for callers whose arguments have no Rust type, such as another language's binding.
//! [`jit`](crate::jit) is a typed layer over it.
//!
//! A [`Call`] collects the arrays, and whatever else the code depends on. [`Specialisations`] keeps
//! the code for each kind of call.
//!
//! ```
//! use raddle::flat::{Call, Specialisations};
//! use raddle::{Array, Error};
//!
//! let (x, cache) = (raddle::arange(3), Specialisations::<Array>::default());
//! let mut call = Call::new()?;
//! call.add(&x, false);
//! let code = cache.get_or_compile(&call, |traced| Ok::<_, Error>(&traced[0] * 2))?;
//! assert_eq!(code.prepare(call)?.run()?.to_vec::<i64>()?, [0, 2, 4]);
//! # Ok::<(), Error>(())
//! ```

use super::dynamic::{Dimension, DynamicAxes};
use crate::engine::compute::compute;
use crate::engine::place;
use crate::engine::record::{Site, at_site, site};
use crate::engine::routine::{Cache, Inputs, Routine, push_inputs};
use crate::engine::sharded::split_of;
use crate::engine::trace::{Literals, Trace, Traced};
use crate::export::{Origin, export};
use crate::tree::Record;
use crate::{Array, DeviceKind, Report, Settings, Tree, Visitor};
use raddle_base::{Error, ErrorKind, Result};
use raddle_runtime::Input;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The arguments of one call, flattened. [`Visitor::fixed`] adds a value that the code depends on.
pub struct Call<'a> {
    /// Everything that the compiled code depends on.
    key: Record,
    arrays: SmallVec<&'a Array, 8>,
    donated: SmallVec<bool, 32>,
    /// The dynamic axes of the argument being added, and of all so far.
    declared: &'a [(isize, Dimension)],
    dynamic: Option<Box<DynamicAxes>>,
    settings: Settings,
    site: Site,
}

impl<'a> Visitor<'a> for Call<'a> {
    #[inline]
    fn array(&mut self, array: &'a Array) {
        let traits =
            array.dtype() as usize | usize::from(array.is_weak()) << 8 | array.ndim() << 16;
        self.key.write_u64(traits as u64 | u64::from(array.0.place.load(Relaxed)) << 32);
        if array.place().is_some_and(|place| place.kind == DeviceKind::Mesh) {
            // Its split is known once it is computed. A failure is met again when it is passed.
            let _ = compute(&[array], self.site.source);
            split_of(array).hash(&mut self.key);
        }
        match self.declared {
            [] => array
                .shape()
                .iter()
                .for_each(|extent| self.key.write_u64(extent.known().unwrap_or(-1) as u64)),
            declared => self.dynamic.get_or_insert_default().add(
                (self.arrays.len(), array),
                declared,
                &mut self.key,
            ),
        }
        self.arrays.push(array);
        self.donated.push(false);
    }

    #[inline]
    fn fixed(&mut self, value: &impl Hash) {
        value.hash(&mut self.key);
    }
}

impl<'a> Call<'a> {
    /// A call with no arguments yet, under the current [`Settings`].
    #[inline]
    #[track_caller]
    pub fn new() -> Result<Call<'a>> {
        let mut call = Call::empty(Settings::current()?);
        call.begin();
        Ok(call)
    }

    /// [`Call::new`] in two steps, which spare a tiny call the moves of so large a value.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn empty(settings: Settings) -> Call<'a> {
        let site = site("call");
        Call {
            key: Record::default(),
            arrays: SmallVec::new(),
            donated: SmallVec::new(),
            declared: &[],
            dynamic: None,
            settings,
            site,
        }
    }

    #[inline]
    pub(crate) fn begin(&mut self) {
        self.key.write_usize(self.settings.variant());
    }

    /// Adds an argument. The results may take over the memory of a donated one, if the caller drops
    /// it between [`Specialisation::prepare`] and [`Prepared::run`].
    #[inline]
    pub fn add(&mut self, tree: &'a impl Tree, donated: bool) {
        let first = self.arrays.len();
        self.key.write_usize(donated.into());
        tree.walk(self);
        self.donated[first..].fill(donated);
    }

    /// Says which axes are dynamic in the arrays that are added from now on.
    #[inline]
    pub fn declare(&mut self, axes: &'a [(isize, Dimension)]) {
        self.declared = axes;
    }

    /// The extents of the dynamic dimensions, unless one breaks its declaration.
    #[inline]
    fn extents(&self) -> Result<&[(Dimension, i64)]> {
        match self.dynamic.as_deref() {
            None => Ok(&[]),
            Some(DynamicAxes { problem: Some(problem), .. }) => {
                Err(Error::new(ErrorKind::Shape, "call", problem).at(self.site.source))
            }
            Some(dynamic) => Ok(&dynamic.extents),
        }
    }
}

/// The code of one function for each kind of call, in a bounded cache. Threads can share it.
pub struct Specialisations<Output>(Cache<Record, Specialisation<Output>>);

impl<Output> Default for Specialisations<Output> {
    fn default() -> Self {
        Specialisations(Cache::new())
    }
}

impl<Output: Tree> Specialisations<Output> {
    /// The code for `call`. If there is none yet, `function` is traced on stand-ins for the call's
    /// arrays, and compiled.
    #[inline]
    pub fn get_or_compile<E: From<Error>>(
        &self,
        call: &Call,
        function: impl FnOnce(Vec<Array>) -> Result<Output, E>,
    ) -> Result<Arc<Specialisation<Output>>, E> {
        match self.0.get(&call.key) {
            Some(specialisation) => Ok(specialisation),
            None => Ok(self.0.insert(call.key.clone(), Specialisation::new(call, function)?)),
        }
    }
}

/// A function compiled for one kind of call.
pub struct Specialisation<Output> {
    key: Record,
    routine: Routine,
    captured: Vec<Array>,
    /// The result's structure, around the traced arrays.
    template: Output,
    origin: Origin,
}

impl<Output> Specialisation<Output> {
    /// What was compiled, and what one call costs.
    pub fn report(&self) -> &Report {
        &self.routine.report
    }

    /// Whether it runs on one CPU device, and so never waits for anything else.
    #[inline]
    pub fn is_on_cpu(&self) -> bool {
        self.routine.device.is_cpu()
    }

    /// What the function gave when it was traced.
    pub fn template(&self) -> &Output {
        &self.template
    }
}

impl<Output: Tree> Specialisation<Output> {
    #[cold]
    fn new<E: From<Error>>(
        call: &Call,
        function: impl FnOnce(Vec<Array>) -> Result<Output, E>,
    ) -> Result<Self, E> {
        let Site { source, .. } = call.site;
        call.arrays.iter().try_for_each(|array| array.check_readable(source))?;
        let mut trace = Trace::new(Literals::Constants);
        let place =
            call.arrays.iter().try_fold(None, |place, array| place::join(place, array.place()));
        trace.place = place.map_err(|problem| problem.error(call.site))?;
        let none = DynamicAxes::default();
        let dynamic = call.extents().map(|_| call.dynamic.as_deref().unwrap_or(&none))?;
        let mut parameters = dynamic.parameters(&mut trace, &call.arrays, call.site);
        let (template, trace) = trace.run(|| {
            let unpacked = at_site(Some(call.site), || {
                dynamic.unpack(&mut parameters, &call.arrays, call.site)
            });
            unpacked.map_err(|problem| problem.error(call.site))?;
            function(parameters)
        });
        let template = template?;
        let Traced { graph, mut captured, outputs, place } =
            trace.finish(&template.arrays(), source).map_err(|problem| problem.error(call.site))?;
        let settings = call.settings.at(place);
        // Once, rather than at each call.
        for array in captured.iter_mut().filter(|array| array.is_adrift()) {
            *array = array.moved(settings.device()).map_err(|problem| problem.error(call.site))?;
        }
        let origin = Origin {
            graph: Arc::new(graph),
            arguments: dynamic.kinds(&call.arrays),
            dimensions: dynamic.extents.iter().map(|x| x.0.clone()).collect(),
            donated: call.donated.to_vec(),
            settings,
        };
        let (extent, mut inputs) = (Array::scalar(0i64), call.arrays.to_vec());
        inputs.extend(dynamic.extents.iter().map(|_| &extent).chain(&captured));
        settings.is_on_mesh().then(|| compute(&inputs, source)).transpose()?;
        let routine = Routine::new(&origin.graph, outputs, (&inputs, &call.donated), settings);
        let routine = routine.map_err(|error| error.at(source))?;
        Ok(Specialisation { key: call.key.clone(), routine, captured, template, origin })
    }

    /// As [`Compiled::export`](crate::Compiled::export), with a name for each array of the arguments and of the results.
    #[track_caller]
    pub fn export(&self, folder: &Path, name: &str, names: [&[String]; 2]) -> Result<Vec<PathBuf>> {
        export(&self.origin, (&self.captured, &self.template.arrays()), (folder, name), names)
    }

    /// Computes the arguments and takes hold of their buffers, so that they can be dropped and leave
    /// those unique. Fails if `call` is not of the kind that this was compiled for.
    #[inline]
    pub fn prepare(&self, call: Call) -> Result<Prepared<'_, Output>> {
        if call.key != self.key {
            return Err(misfit(&call));
        }
        let mut prepared = self.unprepared(&call);
        prepared.take_hold(&call)?;
        Ok(prepared)
    }

    #[inline(always)]
    pub(crate) fn unprepared(&self, call: &Call) -> Prepared<'_, Output> {
        Prepared {
            code: self,
            inputs: Inputs::new(),
            threads: call.settings.threads(),
            site: call.site,
        }
    }
}

#[cold]
fn misfit(call: &Call) -> Error {
    let unreadable = call.arrays.iter().find_map(|x| x.check_readable(call.site.source).err());
    unreadable.unwrap_or_else(|| {
        let kinds: Vec<_> = call.arrays.iter().map(|array| &array.0.kind).collect();
        let problem = format!(
            "the arguments {kinds:?} differ from those that the function was compiled for, in \
             structure, type, shape, device, split or donation, or else the back end does, or whether a profile is being taken"
        );
        Error::new(ErrorKind::Shape, "call", problem).at(call.site.source)
    })
}

/// A call that holds its inputs, and has yet to run.
pub struct Prepared<'a, Output> {
    code: &'a Specialisation<Output>,
    inputs: Inputs,
    threads: usize,
    site: Site,
}

impl<Output: Tree> Prepared<'_, Output> {
    /// Runs the code.
    #[inline]
    pub fn run(mut self) -> Result<Output> {
        self.run_in_place()
    }

    /// Takes the buffers of `call`, which must be of the kind that the code was compiled for.
    #[inline]
    pub(crate) fn take_hold(&mut self, call: &Call) -> Result<()> {
        push_inputs(&mut self.inputs, &call.arrays, call.site)?;
        self.inputs.extend(call.extents()?.iter().map(|x| Input::Scalar(x.1.to_le_bytes())));
        match &self.code.captured[..] {
            [] => Ok(()),
            captured => {
                push_inputs(&mut self.inputs, &captured.iter().collect::<Vec<_>>(), call.site)
            }
        }
    }

    #[inline]
    pub(crate) fn run_in_place(&mut self) -> Result<Output> {
        let mut results = self.code.routine.run(&mut self.inputs, self.threads, self.site)?;
        Ok(self.code.template.rebuild(&mut |traced| results.take(traced)))
    }
}
