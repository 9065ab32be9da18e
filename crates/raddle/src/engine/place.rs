//! Which device an array belongs to.
//!
//! An array that the user holds has a *place*, and an operation refuses operands from different ones. Host scalars
//! have none, and nor do the arrays that an operation or a traced function makes for itself: they go wherever they
//! are used. So a place says where work is done, and a buffer that turns out to be elsewhere is just copied.

use super::compute::compute;
use super::record::{Problem, build, site};
use super::trace;
use crate::array::State;
use crate::{Array, Settings};
use raddle_base::Result;
use raddle_runtime::mesh::Mesh;
use raddle_runtime::{Buffer, Device};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Where new arrays go. A bad setting is reported when something is computed.
#[inline]
pub fn default() -> Device {
    Settings::current().map_or(Device::CPU, Settings::device)
}

/// Where new elements are sent. Those for a mesh stay here, and count as whole on each member.
pub fn default_for_data() -> Device {
    Some(default()).filter(|&device| Mesh::of(device).is_none()).unwrap_or(Device::CPU)
}

/// The place that both have, if either has one.
#[inline]
pub fn join(first: Option<Device>, second: Option<Device>) -> Result<Option<Device>, Problem> {
    match (first, second) {
        (Some(first), Some(second)) if first != second => mixed(first, second).map(Some),
        _ => Ok(first.or(second)),
    }
}

/// An array on one member of a mesh counts as whole on all of them.
#[cold]
fn mixed(first: Device, second: Device) -> Result<Device, Problem> {
    let has = |mesh, member| Mesh::of(mesh).filter(|mesh| mesh.devices().contains(&member));
    if let Some(mesh) = has(first, second).or(has(second, first)) {
        return Ok(mesh.device());
    }
    let problem =
        format!("one array is on {first} and another on {second}; move one with `to_device`");
    Err(Problem::value(problem))
}

impl Array {
    #[inline]
    pub(crate) fn place(&self) -> Option<Device> {
        Device::from_code(self.0.place.load(Relaxed))
    }

    /// Whether it has elements, or will have, and no place yet.
    #[inline]
    pub(crate) fn is_adrift(&self) -> bool {
        self.0.place.load(Relaxed) == 0
            && matches!(self.0.state, State::Stored(_) | State::Pending(_))
    }

    /// The same array, with this place if it is adrift.
    #[inline]
    pub(crate) fn settled(self, place: Option<Device>) -> Array {
        if let Some(device) = place.filter(|_| self.is_adrift()) {
            self.0.place.store(device.code(), Relaxed);
        }
        self
    }

    /// The same array, as it is handed to the user.
    #[inline]
    pub(crate) fn released(self) -> Array {
        if self.is_adrift() && !trace::is_active() { self.settled(Some(default())) } else { self }
    }

    /// Where the elements are, or will be. A traced array is where the function's arguments are.
    pub fn device(&self) -> Device {
        let traced =
            || trace::is_active().then(|| trace::with_active(|trace| trace.place)).flatten();
        self.place().or_else(traced).unwrap_or_else(default)
    }

    /// The same elements on `device`. An operation runs where its operands are, and refuses operands on different
    /// devices. A traced function stays on one device, so there this only checks which.
    ///
    /// ```
    /// use raddle::{Device, arange};
    ///
    /// let device = Device::all().pop().unwrap(); // a GPU, if there is one
    /// let squares = arange(4).to_device(device).square();
    /// assert_eq!((squares.device(), squares.to_vec::<i64>()?), (device, vec![0, 1, 4, 9]));
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn to_device(&self, device: Device) -> Array {
        build("to_device", [self], || {
            device.open().map_err(Problem::of)?;
            if self.is_traced() {
                return trace::with_active(|trace| {
                    match trace.place.replace(device).filter(|&own| own != device) {
                        None => Ok(self.clone()),
                        Some(own) => {
                            trace.place = Some(own);
                            Err(Problem::value(format!(
                                "a function that is traced on {own} cannot move an array to {device}"
                            )))
                        }
                    }
                });
            }
            if self.place() == Some(device) {
                Ok(self.clone())
            } else {
                Ok(self.moved(device)?.settled(Some(device)))
            }
        })
    }

    /// This new array on the device of `other`, and split as that is if they have one shape.
    #[track_caller]
    pub(crate) fn beside(self, other: &Array) -> Array {
        let is_elsewhere = |device: &Device| !trace::is_active() && *device != self.device();
        let Some(device) = other.place().filter(is_elsewhere) else { return self };
        match (Mesh::of(device).is_some() && self.shape() == other.shape())
            .then(|| other.sharding())
        {
            Some(Ok(Some(sharding))) => self.shard(&sharding),
            _ => self.to_device(device),
        }
    }

    /// An array without a place, whose buffer is on `device`.
    pub(crate) fn moved(&self, device: Device) -> Result<Array, Problem> {
        compute(&[self], site("to_device").source)?;
        if let Some(mesh) = Mesh::of(device) {
            return self.whole_on(mesh);
        }
        let is_there = |buffer: &&Arc<Buffer>| {
            buffer.device() == device || buffer.device().is_cpu() && device.is_cpu()
        };
        let buffer = match (self.buffer().filter(is_there), self.buffer()) {
            (Some(buffer), _) => buffer.clone(),
            (_, Some(buffer)) => Arc::new(buffer.copy_to(device).map_err(Problem::of)?),
            (_, None) => {
                Arc::new(Buffer::copy_onto(device, &self.to_bytes()?).map_err(Problem::of)?)
            }
        };
        Ok(Array::new(self.0.kind.clone(), self.is_weak(), State::Stored(buffer)))
    }
}
