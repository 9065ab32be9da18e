//! Putting arrays on a mesh.

use crate::array::State;
use crate::engine::compute::compute;
use crate::engine::record::{Problem, at_site, build, site, try_build};
use crate::engine::sharded::split_of;
use crate::engine::sizes;
use crate::ops::Checked;
use crate::{Array, Device, IntoShape, Mesh, Settings};
use raddle_base::shard::Split;
use raddle_base::{Result, Size};
use raddle_graph::Type;
use raddle_runtime::Buffer;
use raddle_runtime::mesh::Shards;
use rustc_hash::FxBuildHasher;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

/// How an array lies on a [`Mesh`]: whole on each member, or split along one axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Sharding {
    /// Where it is.
    pub mesh: Mesh,
    /// The axis that is split, counted from the end if negative.
    pub axis: Option<isize>,
    /// The rows of each member. Without them, they differ by at most one.
    pub lengths: Option<Vec<usize>>,
}

impl Sharding {
    /// All of the array on each member.
    pub fn whole(mesh: Mesh) -> Sharding {
        Sharding { mesh, axis: None, lengths: None }
    }

    /// Even parts along `axis`.
    pub fn split(mesh: Mesh, axis: isize) -> Sharding {
        Sharding { mesh, axis: Some(axis), lengths: None }
    }

    /// Parts of these lengths along `axis`, one for each member. A part may be empty.
    pub fn uneven(mesh: Mesh, axis: isize, lengths: &[usize]) -> Sharding {
        Sharding { mesh, axis: Some(axis), lengths: Some(lengths.into()) }
    }

    fn of(&self, shape: &[Size]) -> Checked<Split> {
        let (members, rank) = (self.mesh.size(), shape.len() as isize);
        let Some(axis) = self
            .axis
            .filter(|axis| (-rank..rank).contains(axis))
            .map(|x| x.rem_euclid(rank) as usize)
        else {
            return Err(Problem::shape(format!(
                "there is no axis {} in the shape {shape:?} to split",
                self.axis.unwrap_or(0)
            )));
        };
        let extent = shape[axis].known().unwrap_or(0);
        let Some(lengths) = &self.lengths else { return Ok(Split::even(axis, extent, members)) };
        if lengths.len() != members
            || lengths.iter().map(|&x| x as i128).sum::<i128>() != extent.into()
        {
            return Err(Problem::shape(format!(
                "the lengths {lengths:?} are not {members} that add up to {extent}"
            )));
        }
        let ends = lengths.iter().scan(0, |end, &length| {
            *end += length as i64;
            Some(*end)
        });
        Ok(Split { axis, cuts: [0].into_iter().chain(ends).collect() })
    }
}

/// Gives each process its `outcome`, unless one has failed or they differ in `subject`.
pub(crate) fn agree<R: Send>(mesh: Mesh, subject: impl Hash, outcome: Checked<R>) -> Checked<R> {
    if !mesh.spans_processes() {
        return outcome;
    }
    let (site, outcome) = (site("shard"), outcome.map_err(|problem| problem.error(site("shard"))));
    let own = outcome.as_ref().err().cloned();
    match mesh.together(FxBuildHasher.hash_one(subject), vec![outcome], |outcome| outcome) {
        Ok(mut all) => Ok(all.remove(0)),
        Err(error) => Err(own.unwrap_or(error.at(site.source)).into()),
    }
}

impl Array {
    /// The same elements on a mesh. Whatever is computed from them is computed there, by all members together.
    ///
    /// Each process takes only its own part, so an array that is not computed yet, or is mapped from a file, is
    /// never whole in memory. Every process of a mesh must make the same calls.
    ///
    /// ```
    /// use raddle::{Device, Mesh, Sharding, arange};
    ///
    /// let mesh = Mesh::new(&[Device::CPU, Device::CPU.nth(1)])?;
    /// let x = arange(5).shard(&Sharding::split(mesh, 0));
    /// assert_eq!(x.parts()?[1].to_vec::<i64>()?, [3, 4]);
    /// assert_eq!(x.square().sum(..).item::<i64>()?, 30);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn shard(&self, sharding: &Sharding) -> Array {
        build("shard", [self], || {
            if self.is_traced() {
                return Err(Problem::value(
                    "a traced array lies as the compiler decides; shard the function's arguments",
                ));
            }
            let Some(axis) = sharding.axis else {
                return Ok(self
                    .moved(sharding.mesh.device())?
                    .settled(Some(sharding.mesh.device())));
            };
            let is_on_mesh = Mesh::of(self.device()).is_some();
            let whole =
                if is_on_mesh { self.moved(sharding.mesh.devices()[0])? } else { self.clone() };
            let part =
                |rows: Range<usize>| whole.narrow(axis, rows.start as i64, rows.len() as i64);
            Ok(Array::from_parts(self.shape(), sharding, part))
        })
    }

    /// The array of this shape whose parts `part` makes, given their rows along the split axis. It is called for
    /// this process's members alone, so that each can load just its own rows.
    #[track_caller]
    pub fn from_parts(
        shape: impl IntoShape,
        sharding: &Sharding,
        mut part: impl FnMut(Range<usize>) -> Array,
    ) -> Array {
        build("from_parts", [], || {
            let (shape, mesh) = (shape.into_shape(), sharding.mesh);
            sizes::check_limits(&shape)?;
            let (split, mut kinds) = (sharding.of(&shape)?, Vec::new());
            let make = |(rank, &device): (usize, &Device)| {
                let (rows, mut wanted) = (split.part(rank), shape.clone());
                wanted[split.axis] = (rows.end - rows.start).into();
                let made = Settings::current()?
                    .with_device(device)
                    .scope(|| at_site(None, || part(rows.start as usize..rows.end as usize)));
                kinds.push((made.dtype(), made.is_weak()));
                made.error().map_or(Ok(()), Err)?;
                if made.shape() != &wanted[..] || kinds[0].0 != made.dtype() {
                    let wanted = Type { dtype: kinds[0].0, shape: wanted };
                    return Err(Problem::shape(format!(
                        "the part of rank {rank} is {:?}, not {wanted:?}",
                        made.0.kind
                    )));
                }
                made.buffer_on(device)
            };
            let parts: Checked<Vec<_>> = (mesh.rank()..).zip(mesh.devices()).map(make).collect();
            let parts = agree(mesh, (&shape, &split, kinds.first()), parts)?;
            let kind = Type { dtype: kinds[0].0, shape };
            let [outer, bytes] =
                [Size::product(&kind.shape[..split.axis]), kind.count() * kind.dtype.bytes()]
                    .map(|x| x.known().unwrap_or(0) as usize);
            let buffer =
                Buffer::sharded(Shards { mesh, split: Some((split, outer)), parts }, bytes);
            Ok(Array::new(kind, kinds[0].1, State::Stored(Arc::new(buffer)))
                .settled(Some(mesh.device())))
        })
    }

    /// An array without a place that is whole on each member of `mesh`. Every process must have the same elements.
    pub(crate) fn whole_on(&self, mesh: Mesh) -> Checked {
        let near = self.moved(mesh.devices()[0])?;
        let parts: Checked<Vec<_>> =
            mesh.devices().iter().map(|&device| near.buffer_on(device)).collect();
        let elements = mesh.spans_processes().then(|| near.to_bytes()).transpose()?;
        let parts = agree(mesh, (&self.0.kind, elements), parts)?;
        let length = parts[0].length();
        let buffer = Buffer::sharded(Shards { mesh, split: None, parts }, length);
        Ok(Array::new(self.0.kind.clone(), self.is_weak(), State::Stored(Arc::new(buffer))))
    }

    /// Computes the array, and says how it lies if it is on a mesh.
    #[track_caller]
    pub fn sharding(&self) -> Result<Option<Sharding>> {
        compute(&[self], site("sharding").source)?;
        let split = split_of(self)
            .map(|x| (x.axis as isize, x.parts().into_iter().map(Iterator::count).collect()));
        let (axis, lengths) = split.unzip();
        Ok(Mesh::of(self.device()).map(|mesh| Sharding { mesh, axis, lengths }))
    }

    /// Computes the array, and gives what each of this process's members has of it, on that member's device.
    #[track_caller]
    pub fn parts(&self) -> Result<Vec<Array>> {
        try_build("parts", [self], || {
            compute(&[self], site("parts").source)?;
            let Some(Shards { mesh, split, parts }) = self.buffer().and_then(|x| x.shards()) else {
                return Ok(vec![self.clone()]);
            };
            let part = |((rank, &device), part): ((usize, &Device), &Arc<Buffer>)| {
                let mut kind = self.0.kind.clone();
                split.iter().for_each(|(split, _)| {
                    kind.shape[split.axis] = split.part(rank).count().into()
                });
                Array::new(kind, self.is_weak(), State::Stored(part.clone())).settled(Some(device))
            };
            Ok((mesh.rank()..).zip(mesh.devices()).zip(parts).map(part).collect())
        })
    }
}
