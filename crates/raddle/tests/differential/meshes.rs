//! Random placements of a program's arguments, on one to four devices.
//!
//! Under `mpirun`, with the feature `mpi` and `RADDLE_TEST_WORLD=1`, the ranks are the devices.

use fastrand::Rng;
use raddle::{Array, Device, Mesh, Sharding};
use std::cell::RefCell;

thread_local! {
    static PLACER: RefCell<Option<(Mesh, Rng)>> = const { RefCell::new(None) };
}

pub fn cpus(count: u16) -> Mesh {
    Mesh::new(&(0..count).map(|index| Device::CPU.nth(index)).collect::<Vec<_>>()).unwrap()
}

/// Runs `body`, during which [`placed`] draws placements from `seed`.
pub fn on_mesh<R>(seed: u64, body: impl FnOnce() -> R) -> R {
    let mut rng = Rng::with_seed(seed);
    let mesh = match std::env::var_os("RADDLE_TEST_WORLD") {
        Some(_) => Mesh::world(Device::CPU).unwrap(),
        None => cpus(rng.choice([1, 2, 2, 2, 3, 3, 4, 4]).unwrap()),
    };
    PLACER.set(Some((mesh, rng)));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
    PLACER.set(None);
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// `array` as it is, or within [`on_mesh`] perhaps whole or split, evenly or not.
pub fn placed(array: Array) -> Array {
    let sharding = PLACER.with_borrow_mut(|placer| {
        let (mesh, rng) = placer.as_mut().filter(|_| array.ndim() > 0)?;
        let axis = if rng.bool() { 0 } else { rng.usize(..array.ndim()) };
        let extent = array.extents().unwrap()[axis];
        let mut cuts: Vec<_> =
            (1..mesh.size()).map(|_| rng.usize(..=extent)).chain([0, extent]).collect();
        cuts.sort_unstable();
        let lengths: Vec<_> = cuts.windows(2).map(|ends| ends[1] - ends[0]).collect();
        match rng.u8(..8) {
            0 => None,
            1 => Some(Sharding::whole(*mesh)),
            2..6 => Some(Sharding::split(*mesh, axis as isize)),
            _ => Some(Sharding::uneven(*mesh, axis as isize, &lengths)),
        }
    });
    sharding.map_or(array.clone(), |sharding| array.shard(&sharding))
}

/// Runs `body`, after which the same placements will be drawn again.
pub fn on_mesh_again<R>(body: impl FnOnce() -> R) -> R {
    let (before, result) = (PLACER.with_borrow(Clone::clone), body());
    PLACER.set(before);
    result
}
