//! `jit`: a function traced once for each kind of arguments, and compiled.

use super::function::{Argument, Function};
use crate::engine::record::{Site, at_site, first_error};
use crate::engine::routine::{Cache, Inputs, Routine, push_inputs};
use crate::engine::trace::{self, Literals, Trace, Traced};
use crate::tree::{Record, with_arrays};
use crate::{Array, Report, Settings, Tree, Visitor};
use raddle_base::{Error, ErrorKind, Result, Source};
use smallvec::SmallVec;
use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

/// Compiles `function` the first time that it is called with each combination of structure, shapes
/// and element types.
///
/// An argument moved into the call is donated, so that a result can take over its memory. A
/// borrowed one is never written. Arrays that the function captures become hidden arguments.
///
/// ```
/// use raddle::{Array, jit};
///
/// let step = jit(|x: Array, rate: &Array| &x - rate * &x);
/// let mut x = Array::from_slice(&[8.0f32, 16.0], [2]);
/// for rate in [0.5, 0.25] {
///     x = step.call(x, rate)?; // in place, and compiled once
/// }
/// assert_eq!(x.to_vec::<f32>()?, [3.0, 6.0]);
/// # Ok::<(), raddle::Error>(())
/// ```
pub fn jit<'f, Signature, F>(function: F) -> Jit<'f, F::Input, F::Output>
where
    F: Function<Signature> + Send + Sync + 'f,
{
    Jit { function: Box::new(move |input| function.invoke(input)), cache: Cache::new() }
}

/// A function under [`jit`], from the tuple `Input` to `Output`. Threads can share it.
pub struct Jit<'f, Input, Output> {
    function: Box<dyn Fn(Input) -> Output + Send + Sync + 'f>,
    cache: Cache<Record, Specialisation<Output>>,
}

/// A function compiled for one kind of arguments.
pub struct Compiled<Input, Output> {
    key: Record,
    specialisation: Arc<Specialisation<Output>>,
    input: PhantomData<fn(Input)>,
}

struct Specialisation<Output> {
    routine: Routine,
    captured: Vec<Array>,
    /// The result's structure, around the traced arrays.
    template: Output,
}

/// The arguments of one call, flattened.
struct Call<'a> {
    /// Everything that the compiled code depends on.
    key: Record,
    arrays: SmallVec<[&'a Array; 8]>,
    donated: SmallVec<[bool; 32]>,
    settings: Settings,
    site: Site,
}

impl<'a> Visitor<'a> for Call<'a> {
    #[inline]
    fn array(&mut self, array: &'a Array) {
        let traits =
            array.dtype() as usize | usize::from(array.is_weak()) << 8 | array.ndim() << 16;
        self.key.write_usize(traits);
        array
            .shape()
            .iter()
            .for_each(|extent| self.key.write_u64(extent.known().unwrap_or(-1) as u64));
        self.arrays.push(array);
    }

    #[inline]
    fn fixed(&mut self, value: &impl Hash) {
        value.hash(&mut self.key);
    }
}

impl<'a> Call<'a> {
    #[inline]
    #[track_caller]
    fn new() -> Result<Call<'a>> {
        let (settings, site) =
            (Settings::current()?, Site { operation: "call", source: Source::caller() });
        let mut key = Record::default();
        key.write_usize(settings.backend() as usize);
        Ok(Call { key, arrays: SmallVec::new(), donated: SmallVec::new(), settings, site })
    }

    #[inline]
    fn add(&mut self, tree: &'a impl Tree, donated: bool) {
        self.key.write_usize(donated.into());
        tree.walk(self);
        self.donated.resize(self.arrays.len(), donated);
    }

    /// Takes hold of the buffers, so that the arguments can be dropped and leave them unique.
    #[inline]
    fn fill<Output>(
        &self,
        inputs: &mut Inputs,
        specialisation: &Specialisation<Output>,
    ) -> Result<(Settings, Site)> {
        push_inputs(inputs, &self.arrays, self.site)?;
        if !specialisation.captured.is_empty() {
            push_inputs(inputs, &specialisation.captured.iter().collect::<Vec<_>>(), self.site)?;
        }
        Ok((self.settings, self.site))
    }
}

impl<Output: Tree> Specialisation<Output> {
    #[inline]
    fn run(&self, inputs: &mut Inputs, (settings, site): (Settings, Site)) -> Result<Output> {
        let mut results = self.routine.run(inputs, settings.threads(), site)?;
        Ok(self.template.rebuild(&mut |traced| results.take(traced)))
    }
}

impl<Input: Tree, Output: Tree> Jit<'_, Input, Output> {
    #[inline]
    fn specialise(
        &self,
        call: &Call,
        input: impl FnOnce() -> Input,
    ) -> Result<Arc<Specialisation<Output>>> {
        match self.cache.get(&call.key) {
            Some(specialisation) => Ok(specialisation),
            None => Ok(self.cache.insert(call.key.clone(), self.trace(call, &input())?)),
        }
    }

    #[cold]
    fn trace(&self, call: &Call, input: &Input) -> Result<Specialisation<Output>> {
        let Site { source, .. } = call.site;
        call.arrays.iter().try_for_each(|array| array.check_readable(source))?;
        let mut trace = Trace::new(Literals::Constants);
        let parameter = |x: &&Array| trace.parameter(x.0.kind.clone(), x.is_weak(), source);
        let input = with_arrays(input, call.arrays.iter().map(parameter));
        let (template, trace) = trace.run(|| (self.function)(input));
        let Traced { graph, captured, outputs } =
            trace.finish(&template.arrays(), source).map_err(|problem| problem.error(call.site))?;
        let routine = Routine::new(&Arc::new(graph), outputs, &call.donated, call.settings);
        Ok(Specialisation {
            routine: routine.map_err(|error| error.at(source))?,
            captured,
            template,
        })
    }

    /// Inside another transform the function just becomes part of that one's graph.
    fn inline(&self, input: Input) -> Result<Output> {
        let output = at_site(None, || (self.function)(input));
        first_error(&output).map(|()| output)
    }
}

macro_rules! calls {
    ($(($($kind:ident $given:ident $name:ident),*))*) => {$(
        impl<$($kind: Tree,)* Output: Tree> Jit<'_, ($($kind,)*), Output> {
            /// Calls the function, compiling it first if these kinds of arguments are new. If the
            /// call fails, what was donated to it is gone, and nothing else has changed.
            #[track_caller]
            #[inline]
            pub fn call<$($given: Argument<$kind>),*>(&self, $($name: $given),*) -> Result<Output> {
                $(let $name = $name.hold();)*
                let input = || ($(Borrow::<$kind>::borrow(&$name).map_arrays(Array::clone),)*);
                if trace::is_active() {
                    return self.inline(input());
                }
                #[allow(unused_mut)]
                let mut call = Call::new()?;
                $(call.add(Borrow::<$kind>::borrow(&$name), $given::DONATED);)*
                let specialisation = self.specialise(&call, input)?;
                let mut inputs = Inputs::new();
                let how = call.fill(&mut inputs, &specialisation)?;
                drop(call);
                $(drop($name);)*
                specialisation.run(&mut inputs, how)
            }

            /// Compiles the function for arguments like these, passed the same way, without running it.
            #[track_caller]
            pub fn compile<$($given: Argument<$kind>),*>(&self, $($name: $given),*) -> Result<Compiled<($($kind,)*), Output>> {
                $(let $name = $name.hold();)*
                let input = || ($(Borrow::<$kind>::borrow(&$name).map_arrays(Array::clone),)*);
                #[allow(unused_mut)]
                let mut call = Call::new()?;
                $(call.add(Borrow::<$kind>::borrow(&$name), $given::DONATED);)*
                let specialisation = self.specialise(&call, input)?;
                Ok(Compiled { key: call.key, specialisation, input: PhantomData })
            }
        }

        impl<$($kind: Tree,)* Output: Tree> Compiled<($($kind,)*), Output> {
            /// Runs the compiled code. The arguments must be like those it was compiled for.
            #[track_caller]
            pub fn call<$($given: Argument<$kind>),*>(&self, $($name: $given),*) -> Result<Output> {
                $(let $name = $name.hold();)*
                #[allow(unused_mut)]
                let mut call = Call::new()?;
                $(call.add(Borrow::<$kind>::borrow(&$name), $given::DONATED);)*
                self.check(&call)?;
                let mut inputs = Inputs::new();
                let how = call.fill(&mut inputs, &self.specialisation)?;
                drop(call);
                $(drop($name);)*
                self.specialisation.run(&mut inputs, how)
            }
        }
    )*};
}

calls! {
    ()
    (A GivenA a)
    (A GivenA a, B GivenB b)
    (A GivenA a, B GivenB b, C GivenC c)
    (A GivenA a, B GivenB b, C GivenC c, D GivenD d)
    (A GivenA a, B GivenB b, C GivenC c, D GivenD d, E GivenE e)
    (A GivenA a, B GivenB b, C GivenC c, D GivenD d, E GivenE e, F GivenF f)
}

impl<Input, Output> Compiled<Input, Output> {
    /// What was compiled, and what one call costs.
    pub fn report(&self) -> &Report {
        &self.specialisation.routine.report
    }

    fn check(&self, call: &Call) -> Result<()> {
        call.arrays.iter().try_for_each(|array| array.check_readable(call.site.source))?;
        if call.key == self.key {
            return Ok(());
        }
        let kinds: Vec<_> = call.arrays.iter().map(|array| &array.0.kind).collect();
        let problem = format!(
            "the arguments {kinds:?} differ from those that the function was compiled for, in \
             structure, type, shape, donation or back end"
        );
        Err(Error::new(ErrorKind::Shape, "call", problem).at(call.site.source))
    }
}
