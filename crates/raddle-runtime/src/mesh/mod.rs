//! Meshes: devices in one process, or processes under MPI, that run a function together.

#[cfg(feature = "mpi")]
mod processes;
mod threads;

use crate::{Buffer, Device, DeviceKind};
use raddle_base::shard::{Message, Split};
use raddle_base::{Error, ErrorKind, Outcome, Result, Routine};
use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

/// The most devices of one process that a mesh may have.
const MOST_DEVICES: usize = 256;

#[derive(PartialEq)]
struct Members {
    /// This process's.
    devices: Vec<Device>,
    /// The rank of the first of those, and how many members there are in all processes.
    first: usize,
    count: usize,
}

/// Every mesh that has been made. Its position is its number as a device.
static MESHES: RwLock<Vec<&'static Members>> = RwLock::new(Vec::new());

/// Some devices that arrays can be split over. Its *members* are numbered by *rank*.
#[derive(Clone, Copy, PartialEq)]
pub struct Mesh {
    index: u16,
    members: &'static Members,
}

impl Mesh {
    /// Devices of this process. `cpu`, `cpu:1` and so on share the memory, and get a thread each.
    #[track_caller]
    pub fn new(devices: &[Device]) -> Result<Mesh> {
        let refuse = |problem: String| Err(Error::new(ErrorKind::Value, "Mesh", problem));
        if !(1..=MOST_DEVICES).contains(&devices.len()) {
            return refuse(format!(
                "a mesh has 1 to {MOST_DEVICES} devices, not {}",
                devices.len()
            ));
        }
        for (position, device) in devices.iter().enumerate() {
            if device.kind == DeviceKind::Mesh || devices[..position].contains(device) {
                return refuse(format!("{device} is a mesh itself, or is listed twice"));
            }
            device.open()?;
        }
        Mesh::register(Members { devices: devices.into(), first: 0, count: devices.len() })
    }

    /// All the processes that `mpirun` has started, each with one `device`. Started alone, it is this process.
    #[track_caller]
    pub fn world(device: Device) -> Result<Mesh> {
        Mesh::new(&[device])?;
        let (first, count) = world()?;
        Mesh::register(Members { devices: vec![device], first, count })
    }

    fn register(members: Members) -> Result<Mesh> {
        let mut all = MESHES.write().unwrap_or_else(PoisonError::into_inner);
        let position = all.iter().position(|other| **other == members).unwrap_or(all.len());
        let index = position
            .try_into()
            .map_err(|_| Error::new(ErrorKind::Limit, "Mesh", "there are too many meshes"))?;
        if position == all.len() {
            all.push(Box::leak(Box::new(members)));
        }
        Ok(Mesh { index, members: all[position] })
    }

    /// The mesh that `device` stands for, if any.
    #[inline]
    pub fn of(Device { kind, index }: Device) -> Option<Mesh> {
        (kind == DeviceKind::Mesh).then_some(())?;
        let members =
            *MESHES.read().unwrap_or_else(PoisonError::into_inner).get(usize::from(index))?;
        Some(Mesh { index, members })
    }

    /// The mesh that prints as `text`, if one has been made.
    pub(crate) fn named(text: &str) -> Option<Mesh> {
        let all =
            (0..=u16::MAX).map_while(|index| Mesh::of(Device { kind: DeviceKind::Mesh, index }));
        all.take_while(|_| text.starts_with("mesh")).find(|mesh| mesh.to_string() == text)
    }

    /// The device of the arrays that are on it.
    pub fn device(self) -> Device {
        Device { kind: DeviceKind::Mesh, index: self.index }
    }

    /// The members that this process has, from [`Mesh::rank`] on.
    pub fn devices(self) -> &'static [Device] {
        &self.members.devices
    }

    /// The rank of this process's first member.
    pub fn rank(self) -> usize {
        self.members.first
    }

    /// How many members there are, in all processes.
    pub fn size(self) -> usize {
        self.members.count
    }

    /// Whether other processes have members too.
    pub fn spans_processes(self) -> bool {
        self.size() > self.devices().len()
    }

    /// Runs `body` for each of this process's members at once, on its own one of `inputs`. Meanwhile its routines
    /// can [`post`]. It fails for all members if it does for one, or if they differ in `signature`.
    #[doc(hidden)]
    pub fn together<I: Send, R: Send>(
        self,
        signature: u64,
        inputs: Vec<I>,
        body: impl Fn(I) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        #[cfg(feature = "mpi")]
        if self.spans_processes() {
            return processes::together(signature, || inputs.into_iter().map(body).collect());
        }
        let _ = signature;
        threads::together(inputs, body)
    }
}

#[cfg(feature = "mpi")]
use processes::world;

/// This process's rank, and how many there are.
#[cfg(not(feature = "mpi"))]
#[track_caller]
fn world() -> Result<(usize, usize)> {
    // Otherwise each process would do all of the work, and none would say so.
    let is_one_of_several = |name| std::env::var(name).is_ok_and(|size| size != "1");
    match ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"].into_iter().any(is_one_of_several) {
        true => Err(Error::new(
            ErrorKind::Backend,
            "Mesh",
            "this is one of several processes, but raddle was built without its `mpi` feature",
        )),
        false => Ok((0, 1)),
    }
}

impl fmt::Display for Mesh {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spans_processes() {
            true => write!(formatter, "mesh({} processes on {})", self.size(), self.devices()[0]),
            false => write!(
                formatter,
                "mesh({})",
                self.devices().iter().map(Device::to_string).collect::<Vec<_>>().join(", ")
            ),
        }
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// What carries one member's messages.
trait Link {
    /// Gives false if a member has failed.
    fn deliver(&self, message: &Message, operands: &[&[u8]], results: &mut [&mut [u8]]) -> bool;

    /// Whether another member has been interrupted. Only one thread of a process may hear a signal.
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Whether this thread is a member's, and is to stop as another has.
pub(crate) fn is_interrupted() -> bool {
    LINK.with_borrow(|link| link.as_ref().is_some_and(|link| link.is_interrupted()))
}

thread_local! {
    static LINK: RefCell<Option<std::rc::Rc<dyn Link>>> = const { RefCell::new(None) };
}

/// Runs `body` with `link` as this thread's.
fn linked<R>(link: impl Link + 'static, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<std::rc::Rc<dyn Link>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LINK.set(self.0.take());
        }
    }
    let _restore = Restore(LINK.replace(Some(std::rc::Rc::new(link))));
    body()
}

#[derive(Debug)]
struct Post(Message);

impl Routine for Post {
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome {
        LINK.with_borrow(Clone::clone)
            .is_some_and(|link| link.deliver(&self.0, &operands[1..], &mut results[1..]))
            .then_some(())
            .ok_or(None)
    }

    fn cycles(&self) -> f64 {
        1e4
    }

    fn contract(&self) -> (String, String) {
        ("post".into(), format!("Delivers {:?} among the members of a mesh.", self.0))
    }
}

/// The routine that delivers `message`. It works on the thread of a member; see [`Mesh::together`].
pub fn post(message: Message) -> Arc<dyn Routine> {
    Arc::new(Post(message))
}

/// The elements of an array on a mesh.
pub struct Shards {
    /// Where they are.
    pub mesh: Mesh,
    /// How they are split, with the product of the extents before the axis, unless each member has them all.
    pub split: Option<(Split, usize)>,
    /// One for each member of this process.
    pub parts: Vec<Arc<Buffer>>,
}

impl Shards {
    /// All `length` bytes. Every process must ask for those of a split array.
    pub(crate) fn read(&self, length: usize) -> Result<Cow<'_, [u8]>> {
        let Some((split, outer)) =
            self.split.as_ref().filter(|_| length > 0 && self.mesh.size() > 1)
        else {
            return self.parts[0].read();
        };
        let (mut whole, row) =
            (crate::buffer::zeros(length)?, length / outer / split.extent() as usize);
        let bytes = |rank: usize| split.part(rank).count() * row;
        let mut parts = self.parts.iter().map(|part| part.read()).collect::<Result<Vec<_>>>()?;
        if self.mesh.spans_processes() {
            let (rank, own) = (self.mesh.rank(), parts.remove(0));
            let peers: Vec<_> = (0..self.mesh.size()).filter(|&peer| peer != rank).collect();
            let mut others = peers
                .iter()
                .map(|&peer| crate::buffer::zeros(bytes(peer) * outer))
                .collect::<Result<Vec<_>>>()?;
            let message = Message {
                number: 0,
                delivery: raddle_base::shard::Delivery::Alike,
                targets: peers.clone(),
                sources: peers,
            };
            let signature = std::hash::BuildHasher::hash_one(
                &rustc_hash::FxBuildHasher,
                (split, outer, length),
            );
            self.mesh.together(signature, vec![&mut others], |others| {
                let mut results: Vec<_> = [&mut [][..]]
                    .into_iter()
                    .chain(others.iter_mut().map(|x| &mut x[..]))
                    .collect();
                Ok(Post(message.clone()).run(&vec![&own[..]; results.len()], &mut results))
            })?;
            parts = others.into_iter().map(Cow::Owned).collect();
            parts.insert(rank, own);
        }
        for (rank, part) in parts.iter().enumerate().filter(|x| bytes(x.0) > 0) {
            let start = split.part(rank).start as usize * row;
            for (block, own) in whole.chunks_mut(length / outer).zip(part.chunks(bytes(rank))) {
                block[start..][..own.len()].copy_from_slice(own);
            }
        }
        Ok(Cow::Owned(whole))
    }
}
