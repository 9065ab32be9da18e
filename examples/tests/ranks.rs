//! The examples on one process, and on several if they are built with MPI.

use std::process::Command;

/// What `program` prints on so many ranks.
fn run(program: &str, ranks: usize, arguments: &[&str]) -> String {
    let mut command = Command::new(if ranks > 1 { "mpirun" } else { program });
    if ranks > 1 {
        command.args(["-n", &ranks.to_string(), program]).env("RADDLE_THREADS", "1");
    }
    let output = command.args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The numbers of the one line that has `words`.
fn numbers(output: &str, words: &str) -> Vec<f64> {
    let [line] = output.lines().filter(|line| line.contains(words)).collect::<Vec<_>>()[..] else {
        panic!("`{words}` is not there once: {output}");
    };
    line.split([' ', ',']).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn heat_cools_as_it_should_and_each_rank_has_its_share() {
    for ranks in 1..=if cfg!(feature = "mpi") { 3 } else { 1 } {
        let output = run(env!("CARGO_BIN_EXE_heat"), ranks, &["--size", "600", "--steps", "90"]);
        let (heat, bytes) = (numbers(&output, "heat left"), numbers(&output, "each rank"));
        assert!((heat[0] - heat[1]).abs() < 2e-9 && heat[0] < 0.9995, "{output}");
        // The first rank has one neighbour.
        assert_eq!(
            [bytes[0], bytes[2]],
            [600.0 * 4800.0 / ranks as f64, 4800.0 * f64::from(ranks > 1)]
        );
    }
}

#[test]
#[cfg(feature = "mpi")]
fn two_ranks_train_as_one_does_and_say_so_once() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = [1, 2].map(|ranks| {
        let checkpoint = folder.path().join(ranks.to_string());
        let arguments = ["--steps", "4", "--checkpoint", checkpoint.to_str().unwrap()];
        numbers(&run(env!("CARGO_BIN_EXE_train"), ranks, &arguments), " -> ")
    });
    assert!(
        one.len() == 2 && one.iter().zip(&two).all(|(x, y)| (x - y).abs() < 1e-3),
        "{one:?} {two:?}"
    );
}
