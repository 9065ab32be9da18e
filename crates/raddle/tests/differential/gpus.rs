//! The GPUs that tests run on.
//!
//! `RADDLE_TEST_DEVICES=cuda,opencl/10` names devices, each with the share of the programs that it takes. One that is
//! named must be there. By default the emulators take them, which need nothing installed.

use crate::cells::Cells;
use raddle::{Array, DType, Device, DeviceKind, ErrorKind, NewAxis, Settings, Slice};
use raddle::{
    arange, cond, evaluate, fori_loop, grad, jit, linalg, nn, ones, vmap, while_loop, zeros,
};

/// The devices that take the program with this number.
pub fn gpus(number: u64) -> Vec<Device> {
    let named = std::env::var("RADDLE_TEST_DEVICES").unwrap_or("emulator:1/3,emulator/16".into());
    let takes = |entry: &str| {
        let (name, period) = entry.split_once('/').unwrap_or((entry, "1"));
        let device: Device = name.parse().unwrap();
        device.open().unwrap();
        number.is_multiple_of(period.parse().unwrap()).then_some(device)
    };
    named.split(',').filter(|entry| !entry.is_empty()).filter_map(takes).collect()
}

/// Runs `body` with new arrays going to `device`.
pub fn on_device<R>(device: Device, body: impl FnOnce() -> R) -> R {
    Settings::current().unwrap().with_device(device).scope(body)
}

const MINIATURE: Device = Device { kind: DeviceKind::Emulator, index: 1 };

/// The side of a matrix that reaches the schedules for large arrays.
fn side(device: Device) -> i64 {
    match device.kind {
        _ if device == MINIATURE => 44,
        DeviceKind::Emulator => 164,
        _ => 700,
    }
}

/// Small whole numbers, whose sums are exact in any order.
fn matrix(side: i64) -> Array {
    (arange(side * side) * 7919 % 1009 % 13 - 6).reshape([side, side]).astype(DType::F32)
}

/// Scattered positions below `count`, one for each cell of `x`.
fn positions(x: &Array, count: i64) -> Array {
    arange(x.size()) * 104_729 % 15_485_863 % count
}

type Case = (&'static str, fn(&Array) -> Array, &'static str);

/// A name, a function of a [`matrix`], and what its report must say on the miniature.
const SCHEDULES: &[Case] = &[
    ("wide with a tail", |x| (x.flatten().get(..-1) * 2).astype(DType::F16) + 1, "whole device"),
    ("transpose", |x| x.mt().get(1..) + x.get(1..), "whole device"),
    ("rows", |x| (x - x.max(raddle::Keep(1))) * x.sum(raddle::Keep(1)), "team for each row"),
    ("two stages", |x| x.sum(..) + x.sum(0) + x.argmax(..).astype(DType::F32), "whole device"),
    ("scans", |x| x.flatten().cumsum(0).reshape(x.shape()) + x.cumsum(0), "whole device"),
    ("merge sort", |x| x.flatten().argsort(0), "whole device"),
    ("short sorts", |x| x.sort(1), "whole device"),
    ("histogram", |x| zeros([5], DType::I32).at(positions(x, 5)).add(1), "whole device"),
    (
        "copies of a table",
        |x| zeros([9], DType::F32).at(positions(x, 9)).add(x.flatten()),
        "whole device",
    ),
    (
        "last write wins",
        |x| zeros([999], DType::F32).at(positions(x, 999)).set(x.flatten()),
        "whole device",
    ),
    (
        "windows",
        |x| {
            grad(|x: &Array| (x.get(NewAxis).avg_pool(&[4, 4], &[3, 3], &[(0, 0); 2]) * 16).sum(..))(
                x,
            )
        },
        "loop of",
    ),
    ("library", |x| x.abs().matmul(x.mt()), "library"),
    ("16-bit library", |x| x.astype(DType::BF16).matmul(x.sign().astype(DType::BF16)), "library"),
    ("tiles", |x| (x.get((.., NewAxis)) + x.mt().get(..33)).max(-1), "tiled"),
    (
        "split depth",
        |x| x.reshape([4, -1]).astype(DType::I32).matmul(x.reshape([-1, 4]).astype(DType::I32)),
        "tiled",
    ),
    (
        "replayed loop",
        |x| {
            fori_loop(
                0,
                131,
                |i, y: Array| (y.mt() + x.get(i % 7) + i.astype(DType::F32)) % 64,
                x.clone(),
            )
        },
        "loop of 131 trips",
    ),
    (
        "branch in a loop",
        |x| {
            fori_loop(
                0,
                5,
                |_, y: Array| cond(&y.get((0, 0)).greater(0), || &y - 3, || &y + x.abs() + 1),
                x.clone(),
            )
        },
        "branch",
    ),
    (
        "while",
        |x| {
            while_loop(
                |y: &Array| y.max(..).less(40),
                |y: Array| y.get(Slice::from(..).step(-1)) * 2,
                x.clone(),
            )
        },
        "while loop",
    ),
    (
        "map in one kernel",
        |x| {
            vmap(|row: &Array| {
                while_loop(
                    |y: &Array| y.sum(..).less(9000),
                    |y: Array| y.flip(0).abs() + 7,
                    row.clone(),
                )
            })(&x.tile([1, 3]).get((.., ..100)))
        },
        "in one kernel",
    ),
    (
        "routine",
        |x| {
            linalg::cholesky(
                &(raddle::eye(3, DType::F32) * x.get((..2, ..1, NewAxis)).square().maximum(1)),
                linalg::Triangle::Lower,
            )
        },
        "on the host",
    ),
];

#[test]
fn each_schedule_matches_the_cpu() {
    for (device, (name, function, words)) in
        gpus(0).into_iter().flat_map(|x| SCHEDULES.iter().map(move |case| (x, case)))
    {
        let (function, x) = (jit(*function), matrix(side(device)));
        let (there, expected) =
            (x.to_device(device), Cells::read(&function.call(&x).unwrap()).unwrap());
        let result = function.call(&there).and_then(|result| Cells::read(&result));
        assert_eq!(
            result.map(|x| x.matches(&expected)).map_err(|x| x.to_string()),
            Ok(Ok(())),
            "{name} on {device}"
        );
        let report = function.compile(&there).unwrap().report().to_string();
        assert!(device != MINIATURE || report.contains(words), "{name}: {report}");
    }
}

#[test]
fn a_softmax_is_one_launch() {
    let x = zeros([64, 100], DType::F32).to_device(MINIATURE.nth(0));
    assert_eq!(jit(|x: &Array| nn::softmax(x, -1)).compile(&x).unwrap().report().passes, 1);
}

#[test]
fn the_first_bad_index_is_named_and_nothing_after_it_runs() {
    for device in gpus(0) {
        on_device(device, || {
            let (count, x) = (side(device).pow(2), arange(10));
            let bad = raddle::select(arange(count).greater(count / 3), arange(count), 0);
            let error = jit(|x: &Array, at: &Array| x.get(at)).call(&x, &bad).unwrap_err();
            assert!(
                error.message().contains(&format!("index {}", count / 3 + 1)),
                "{device}: {error}"
            );
            // The loop is replayed, and its index leaves the array on the way.
            let step = |x: &Array, n: &Array| {
                fori_loop(
                    0,
                    n,
                    |i, y: Array| y.mt() + x.get(i.floor_divide(30)).astype(DType::F32),
                    matrix(side(device)),
                )
            };
            let error = jit(|x: &Array, n: &Array| step(x, n)).call(&x, 1_000_000_000).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Index && error.message().contains("10"),
                "{device}: {error}"
            );
        });
    }
}

#[test]
fn running_out_of_memory_is_an_error_and_the_device_goes_on() {
    for device in gpus(0) {
        on_device(device, || {
            let error = evaluate(&ones([1i64 << 40], DType::F32)).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Limit && error.message().contains(&device.to_string()),
                "{error}"
            );
            assert_eq!(arange(4).sum(..).item::<i64>().unwrap(), 6);
        });
    }
}

#[test]
fn mixing_devices_names_both_and_a_missing_one_says_why() {
    let (near, far) = (arange(3), arange(3).to_device(MINIATURE));
    let captures = jit(|x: &Array| x + &near);
    for error in [
        (&near + &far).error(),
        jit(|x: &Array, y: &Array| x + y).call(&near, &far).err(),
        captures.call(&far).err(),
    ] {
        let message = error.unwrap().to_string();
        assert!(message.contains("cpu") && message.contains("emulator:1"), "{message}");
    }
    for device in [Device::CUDA.nth(999), Device::OPENCL.nth(999)] {
        let error = near.to_device(device).error().unwrap();
        assert!(
            error.kind() == ErrorKind::Backend
                && error.message().contains(&format!("{device} cannot be used")),
            "{error}"
        );
    }
}
