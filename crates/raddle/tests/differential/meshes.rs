//! Random placements of a program's arguments, on one to four devices.
//!
//! Under `mpirun`, with the feature `mpi` and `RADDLE_TEST_WORLD=1`, the ranks are the devices.

use crate::cells::Cells;
use fastrand::Rng;
use raddle::{Array, Collective, DType, Device, ErrorKind, Mesh, Sharding, Transfer};
use raddle::{arange, fori_loop, grad, jit, nn, vmap, while_loop, zeros};
use std::cell::RefCell;

thread_local! {
    static PLACER: RefCell<Option<(Mesh, Rng)>> = const { RefCell::new(None) };
}

/// So many CPU devices, or else the ranks.
fn mesh(count: u16) -> Mesh {
    let devices: Vec<_> = (0..count).map(|index| Device::CPU.nth(index)).collect();
    std::env::var_os("RADDLE_TEST_WORLD")
        .map_or_else(|| Mesh::new(&devices), |_| Mesh::world(Device::CPU))
        .unwrap()
}

/// Runs `body`, during which [`placed`] draws placements from `seed`.
pub fn on_mesh<R>(seed: u64, body: impl FnOnce() -> R) -> R {
    let mut rng = Rng::with_seed(seed);
    let mesh = mesh(rng.choice([1, 2, 2, 2, 3, 3, 4, 4]).unwrap());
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

fn whole_numbers(shape: [i64; 2]) -> Array {
    (arange(shape[0] * shape[1]) * 7919 % 1009 % 7 - 3).reshape(shape).astype(DType::F64)
}

/// Checks `function` on arguments that are split along `axes` against the unsplit result. It gives the axis that the
/// first result is split along, and the collectives.
fn split_run(
    function: impl Fn(&Vec<Array>) -> Vec<Array> + Send + Sync,
    arguments: &[(Array, Option<isize>)],
) -> (Option<isize>, Vec<Transfer>) {
    let (function, mesh) = (jit(|x: &Vec<Array>| function(x)), mesh(3));
    let place = |(x, axis): &(Array, _)| x.shard(&Sharding { mesh, axis: *axis, lengths: None });
    let (plain, placed): (Vec<_>, Vec<_>) =
        arguments.iter().map(|x| (x.0.clone(), place(x))).unzip();
    let results = function.call(&placed).unwrap();
    for (result, expected) in results.iter().zip(function.call(&plain).unwrap()) {
        Cells::read(result).unwrap().matches(&Cells::read(&expected).unwrap()).unwrap();
    }
    (
        results[0].sharding().unwrap().unwrap().axis,
        function.compile(&placed).unwrap().report().transfers.clone(),
    )
}

fn kinds(transfers: &[Transfer]) -> Vec<Collective> {
    transfers.iter().map(|transfer| transfer.collective).collect()
}

#[test]
fn a_layer_split_by_columns_needs_one_all_reduce() {
    let [x, first, second] = [[5, 8], [8, 13], [13, 4]].map(whole_numbers);
    let arguments = [(x, None), (first, Some(1)), (second, Some(0))];
    let network = |a: &Vec<Array>| nn::relu(&a[0].matmul(&a[1])).matmul(&a[2]);
    let (_, transfers) = split_run(|a| vec![network(a)], &arguments);
    assert_eq!(
        (kinds(&transfers), transfers[0].bytes % (5 * 4 * 8)),
        (vec![Collective::AllReduce], 0)
    );
    let (axis, transfers) =
        split_run(|a| grad(|a: &Vec<Array>| network(a).sum(..))(a)[1..].to_vec(), &arguments);
    assert_eq!((axis, kinds(&transfers)), (Some(1), vec![]));
}

#[test]
fn small_gradients_share_a_message() {
    let weights = (0..6).map(|_| (whole_numbers([4, 4]), None));
    let arguments: Vec<_> =
        [(whole_numbers([10, 4]), Some(0))].into_iter().chain(weights).collect();
    let slopes = |a: &Vec<Array>| {
        grad(|w: &Vec<Array>| w.iter().fold(a[0].clone(), |x, w| nn::relu(&x.matmul(w))).sum(..))(
            &a[1..].to_vec(),
        )
    };
    let (axis, transfers) = split_run(slopes, &arguments);
    assert_eq!(
        (axis, kinds(&transfers), transfers[0].arrays),
        (None, vec![Collective::AllReduce], 6)
    );
}

#[test]
#[allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the back")]
fn a_stencil_sends_only_its_halo_and_a_whole_carry_becomes_split() {
    // The first has too few rows for ghosts. The last has trips that do not fill its rounds.
    for (rows, trips) in [(30, 5), (1200, 24), (1200, 67)] {
        let relax = |a: &Vec<Array>| {
            let step = |i: &Array, u: Array| {
                u.at(1..-1)
                    .set((u.get(..-2) + 2 * u.get(2..) + a[0].get(1..-1) + i) % 101)
                    .at(0)
                    .set(5)
            };
            vec![fori_loop(0, trips, step, zeros([rows, 6], DType::F64))]
        };
        let (axis, transfers) = split_run(relax, &[(whole_numbers([rows, 6]), Some(0))]);
        let sent: u64 = transfers.iter().map(|x| x.bytes * x.runs).sum();
        assert!(
            axis == Some(0) && kinds(&transfers).iter().all(|&x| x == Collective::Halo),
            "{transfers:?}"
        );
        assert!(sent <= 3 * 48 * (trips as u64 + 12), "{transfers:?}");
    }
}

#[test]
fn a_map_over_split_rows_sends_nothing() {
    let double = |row: &Array| {
        while_loop(|y: &Array| y.abs().sum(..).less(500), |y: Array| y.abs() * 2 + 1, row.clone())
    };
    let (axis, transfers) = split_run(
        |a| vec![vmap(|row: &Array| double(row))(&a[0])],
        &[(whole_numbers([11, 70]), Some(0))],
    );
    assert_eq!((axis, kinds(&transfers)), (Some(0), vec![]));
}

#[test]
fn a_change_of_axis_is_an_all_to_all_and_a_split_sum_a_reduce_scatter() {
    let square = whole_numbers([9, 9]);
    let (_, transfers) = split_run(|a| vec![&a[0] + a[0].mt()], &[(square.clone(), Some(0))]);
    assert_eq!(kinds(&transfers), [Collective::AllToAll]);
    let (_, transfers) = split_run(|a| vec![a[0].mt().matmul(&a[0]) + &a[0]], &[(square, Some(0))]);
    assert_eq!(kinds(&transfers), [Collective::ReduceScatter]);
}

#[test]
fn a_bad_index_on_one_member_fails_the_call_on_all() {
    let positions = arange(12).at(11).set(77).shard(&Sharding::split(mesh(3), 0));
    let total = jit(|positions: &Array| arange(12).square().get(positions).sum(..));
    let error = total.call(&positions).unwrap_err();
    assert!(error.kind() == ErrorKind::Index && error.to_string().contains("77"), "{error}");
    assert_eq!(total.call(&(positions.zeros_like() + 2)).unwrap().item::<i64>().unwrap(), 48);
    // The same with a table that is an argument.
    let total = jit(|table: &Array, positions: &Array| table.get(positions).sum(..));
    let error = total.call(arange(12), &positions).unwrap_err();
    assert!(error.kind() == ErrorKind::Index && error.to_string().contains("77"), "{error}");
}

#[test]
fn a_few_rows_are_sent_alone() {
    let table = (whole_numbers([600, 4]), Some(0));
    let (axis, transfers) =
        split_run(|a| vec![&a[0] - a[0].get(0) * a[0].get((-1, 2))], std::slice::from_ref(&table));
    assert!(axis == Some(0) && transfers.iter().all(|x| x.bytes <= 64), "{transfers:?}");
    let loss = |table: &Array, rows: &Array| table.get(rows).square().sum(..);
    let (axis, transfers) = split_run(
        |a| vec![grad(|x: &Array| loss(x, &a[1]))(&a[0])],
        &[table, (arange(6) * 97, Some(0))],
    );
    assert!(axis == Some(0) && transfers.iter().all(|x| x.bytes <= 400), "{transfers:?}");
}
