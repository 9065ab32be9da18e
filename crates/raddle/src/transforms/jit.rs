//! `jit`: a function traced once for each kind of arguments, and compiled.

use super::dynamic::Dimension;
use super::flat::{Call, Specialisation, Specialisations};
use super::function::{Argument, Function};
use crate::engine::record::{at_site, first_error};
use crate::engine::trace;
use crate::tree::with_arrays;
use crate::{Array, Report, Settings, Tree};
use raddle_base::Result;
use std::borrow::Borrow;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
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
    Jit {
        function: Box::new(move |input| function.invoke(input)),
        cache: Specialisations::default(),
        dynamic: Declarations::default(),
    }
}

/// A function under [`jit`], from the tuple `Input` to `Output`. Threads can share it.
pub struct Jit<'f, Input, Output> {
    function: Box<dyn Fn(Input) -> Output + Send + Sync + 'f>,
    cache: Specialisations<Output>,
    dynamic: Declarations,
}

/// The dynamic axes of each argument.
#[derive(Clone, Default)]
struct Declarations(Vec<(usize, Vec<(isize, Dimension)>)>);

impl Declarations {
    /// Adds the argument at `position` to `call`, and moves on to the next.
    #[inline]
    fn add<'a>(
        &'a self,
        call: &mut Call<'a>,
        position: &mut usize,
        tree: &'a impl Tree,
        donated: bool,
    ) {
        call.declare(self.0.iter().find(|x| x.0 == *position).map_or(&[], |x| &x.1));
        call.add(tree, donated);
        *position += 1;
    }
}

/// A function compiled for one kind of arguments.
pub struct Compiled<Input, Output> {
    specialisation: Arc<Specialisation<Output>>,
    dynamic: Declarations,
    /// The path of each array among the arguments.
    paths: Vec<String>,
    input: PhantomData<fn(Input)>,
}

fn paths(tree: &impl Tree) -> Vec<String> {
    tree.named().into_iter().map(|(path, _)| path).collect()
}

impl<Input: Tree, Output: Tree> Jit<'_, Input, Output> {
    /// Lets `axis` of every array of the argument at `position` have any extent of `dimension`, so that one
    /// compilation serves them all. The function sees a run-time [`Size`](crate::Size) there.
    ///
    /// ```
    /// use raddle::{Array, Dimension, arange, jit};
    ///
    /// let centred = jit(|x: &Array| x - x.mean(0)).dynamic(0, 0, &Dimension::new("batch", 1..=4096));
    /// assert_eq!(centred.call(&arange(3))?.to_vec::<f64>()?, [-1.0, 0.0, 1.0]);
    /// assert_eq!(centred.call(&arange(1000))?.dims()?, [1000]); // the same code
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[must_use]
    pub fn dynamic(mut self, position: usize, axis: isize, dimension: &Dimension) -> Self {
        match self.dynamic.0.iter_mut().find(|x| x.0 == position) {
            Some((_, axes)) => axes.push((axis, dimension.clone())),
            None => self.dynamic.0.push((position, vec![(axis, dimension.clone())])),
        }
        self
    }

    #[inline]
    fn specialise(
        &self,
        call: &Call,
        input: impl FnOnce() -> Input,
    ) -> Result<Arc<Specialisation<Output>>> {
        self.cache.get_or_compile(call, |traced| Ok((self.function)(with_arrays(&input(), traced))))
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
                let mut call = Call::empty(Settings::current()?);
                call.begin();
                let _position = &mut 0;
                $(self.dynamic.add(&mut call, _position, Borrow::<$kind>::borrow(&$name), $given::DONATED);)*
                let specialisation = self.specialise(&call, input)?;
                let mut prepared = specialisation.unprepared(&call);
                prepared.take_hold(&call)?;
                drop(call);
                $(drop($name);)*
                prepared.run_in_place()
            }

            /// Compiles the function for arguments like these, passed the same way, without running it.
            #[track_caller]
            pub fn compile<$($given: Argument<$kind>),*>(&self, $($name: $given),*) -> Result<Compiled<($($kind,)*), Output>> {
                $(let $name = $name.hold();)*
                let input = || ($(Borrow::<$kind>::borrow(&$name).map_arrays(Array::clone),)*);
                #[allow(unused_mut)]
                let mut call = Call::new()?;
                let _position = &mut 0;
                $(self.dynamic.add(&mut call, _position, Borrow::<$kind>::borrow(&$name), $given::DONATED);)*
                let specialisation = self.specialise(&call, input)?;
                Ok(Compiled { specialisation, dynamic: self.dynamic.clone(), paths: paths(&input()), input: PhantomData })
            }
        }

        impl<$($kind: Tree,)* Output: Tree> Compiled<($($kind,)*), Output> {
            /// Runs the compiled code. The arguments must be like those it was compiled for.
            #[track_caller]
            pub fn call<$($given: Argument<$kind>),*>(&self, $($name: $given),*) -> Result<Output> {
                $(let $name = $name.hold();)*
                #[allow(unused_mut)]
                let mut call = Call::new()?;
                let _position = &mut 0;
                $(self.dynamic.add(&mut call, _position, Borrow::<$kind>::borrow(&$name), $given::DONATED);)*
                let prepared = self.specialisation.prepare(call)?;
                $(drop($name);)*
                prepared.run()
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
        self.specialisation.report()
    }

    /// Writes the function out as `name.c` and `name.h`, which need only GCC or Clang, and any large arrays that it
    /// captured as `name.bin`. Gives their paths. Each file is replaced atomically, in a folder that is made if need be.
    ///
    /// The header says how to call it, and `docs/interop.md` has the rest. `name` is changed as far as an identifier
    /// needs. The code is for a CPU, and rounds as the back end that this was compiled with does there.
    #[track_caller]
    pub fn export(&self, folder: impl AsRef<Path>, name: &str) -> Result<Vec<PathBuf>>
    where
        Output: Tree,
    {
        let results = paths(self.specialisation.template());
        self.specialisation.export(folder.as_ref(), name, [&self.paths, &results])
    }
}
