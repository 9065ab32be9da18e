//! Extents of arguments that one compilation leaves open.

use crate::Array;
use crate::engine::record::{Problem, Site};
use crate::engine::trace::{self, Trace};
use crate::engine::{complex, sizes};
use crate::tree::Record;
use raddle_base::{Atom, DType, MAX_ELEMENTS, Size};
use raddle_graph::{Op, Type};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// An extent that may change from call to call without a new compilation; see
/// [`Jit::dynamic`](crate::Jit::dynamic). Axes with equal dimensions have one extent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dimension {
    pub(crate) name: Arc<str>,
    pub(crate) range: RangeInclusive<usize>,
}

impl Dimension {
    /// A dimension whose extent is within `range`. Work is cut up for the largest extent, and memory
    /// follows the actual one. Even where that is 1, the axis does not broadcast.
    pub fn new(name: &str, range: RangeInclusive<usize>) -> Dimension {
        Dimension { name: name.into(), range }
    }

    /// The least and the greatest extent that an array can have.
    pub(crate) fn ends(&self) -> [usize; 2] {
        [self.range.start(), self.range.end()].map(|&end| end.min(MAX_ELEMENTS as usize))
    }
}

/// The dynamic axes of one call.
#[derive(Default)]
pub(super) struct DynamicAxes {
    /// Each dimension, with its extent in this call.
    pub extents: SmallVec<(Dimension, i64), 2>,
    /// The position of an array, one of its axes, and the position of that one's dimension.
    axes: SmallVec<[usize; 3], 4>,
    pub problem: Option<String>,
}

impl DynamicAxes {
    /// Notes that `array`, at `position` among the call's, has `declared` axes, and adds its shape to `key`.
    pub fn add(
        &mut self,
        (position, array): (usize, &Array),
        declared: &[(isize, Dimension)],
        key: &mut Record,
    ) {
        let mut shape: SmallVec<_, 4> =
            array.shape().iter().map(|extent| extent.known().unwrap_or(-1)).collect();
        for (axis, dimension) in declared {
            let Dimension { name, range } = dimension;
            let own = usize::try_from(if *axis < 0 { axis + shape.len() as isize } else { *axis });
            let Some((own, extent)) =
                own.ok().and_then(|own| Some((own, array.shape().get(own)?.known()?)))
            else {
                self.problem
                    .get_or_insert(format!("{:?} has no axis {axis} to be `{name}`", array.0.kind));
                continue;
            };
            let number = self.extents.iter().position(|x| x.0 == *dimension).unwrap_or_else(|| {
                self.extents.push((dimension.clone(), extent));
                self.extents.len() - 1
            });
            if !range.contains(&(extent as usize)) {
                self.problem.get_or_insert(format!(
                    "`{name}` is {extent}, which is not within its range {range:?}"
                ));
            } else if self.extents[number].1 != extent {
                self.problem.get_or_insert(format!(
                    "`{name}` is both {} and {extent}",
                    self.extents[number].1
                ));
            }
            dimension.hash(key);
            self.axes.push([position, own, number]);
            shape[own] = -2 - number as i64;
        }
        shape.into_iter().for_each(|extent| key.write_u64(extent as u64));
    }

    /// The types of `arrays`. A dynamic extent is an atom whose id is the position of its parameter.
    pub fn kinds(&self, arrays: &[&Array]) -> Vec<Type> {
        let mut kinds: Vec<_> = arrays.iter().map(|array| array.0.kind.clone()).collect();
        for &[position, axis, number] in &self.axes {
            kinds[position].shape[axis] =
                Atom { id: (arrays.len() + number) as u32, scope: 0 }.into();
        }
        kinds
    }

    /// Declares the parameters: `arrays`, and then the extents. Gives what stands for the arrays.
    pub fn parameters(&self, trace: &mut Trace, arrays: &[&Array], site: Site) -> Vec<Array> {
        let is_dynamic = |position: usize| self.axes.iter().any(|axis| axis[0] == position);
        let parameter = |(position, array): (usize, &&Array)| match is_dynamic(position) {
            true => trace.parameter(
                Type::new(array.dtype().real_part(), &[Size::ZERO]),
                array.is_weak(),
                site.source,
            ),
            false => trace.parameter(array.0.kind.clone(), array.is_weak(), site.source),
        };
        let parameters = arrays.iter().enumerate().map(parameter).collect();
        self.extents
            .iter()
            .for_each(|_| _ = trace.parameter(Type::new(DType::I64, &[]), false, site.source));
        parameters
    }

    /// Gives `parameters` the shapes of `arrays`, with atoms for the dynamic extents. The trace is active.
    pub fn unpack(
        &self,
        parameters: &mut [Array],
        arrays: &[&Array],
        site: Site,
    ) -> Result<(), Problem> {
        let size = |(number, (dimension, _)): (usize, &(Dimension, i64))| {
            let [lower, upper] = dimension.ends().map(Size::from);
            let extent = trace::with_active(|trace| {
                trace.array(trace.graph.body.parameters[arrays.len() + number], false)
            });
            sizes::atom(&extent, lower, upper)
        };
        let extents = self.extents.iter().enumerate().map(size).collect::<Result<Vec<_>, _>>()?;
        for axes in self.axes.chunk_by(|first, second| first[0] == second[0]) {
            let (position, mut kind) =
                (axes[0][0], complex::stored_kind(&arrays[axes[0][0]].0.kind));
            axes.iter().for_each(|&[_, axis, number]| kind.shape[axis] = extents[number].clone());
            sizes::check_limits(&kind.shape)?;
            let unpacked = trace::add(
                Op::Unpack(kind.shape),
                &[&parameters[position]],
                arrays[position].is_weak(),
                site.source,
            )?;
            parameters[position] = complex::like(unpacked, arrays[position].dtype());
        }
        Ok(())
    }
}
