//! The ODE example, run as a user runs it.

use std::process::Command;

#[test]
fn the_fit_recovers_the_rates_and_is_plotted() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("fit.svg");
    let output = Command::new(env!("CARGO_BIN_EXE_fit_ode")).arg(&plot).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let table = String::from_utf8(output.stdout).unwrap();
    let numbers: Vec<f64> = table.split_whitespace().filter_map(|x| x.parse().ok()).collect();
    assert_eq!(numbers.len(), 8, "{table}");
    assert!(numbers.chunks(2).all(|pair| (pair[1] / pair[0] - 1.0).abs() < 0.15), "{table}");
    assert_eq!(std::fs::read_to_string(plot).unwrap().matches("<circle").count(), 2 * 41);
}
