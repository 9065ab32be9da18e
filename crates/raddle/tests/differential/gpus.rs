//! The GPUs that tests run on.
//!
//! `RADDLE_TEST_DEVICES=cuda,opencl/10` names devices, each with the share of the programs that it takes. One that is
//! named must be there. By default the emulators take them, which need nothing installed.

use raddle::{Device, Settings};

/// The devices that take the program with this number.
pub fn gpus(number: u64) -> Vec<Device> {
    let named = std::env::var("RADDLE_TEST_DEVICES").unwrap_or("emulator:1,emulator/4".into());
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
