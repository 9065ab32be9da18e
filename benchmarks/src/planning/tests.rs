//! The programs against plain loops, and what they copy at the sizes that are timed.

use super::problems::Problem;
use super::programs::{DIFFUSION, GAP, MATCH, MISMATCH, RELAXATION, VELOCITIES};
use super::{algorithms, slice_updates};
use raddle::{Array, DType, Settings};

fn cells(array: &Array) -> Vec<f64> {
    array.astype(DType::F64).to_vec().unwrap()
}

/// Gives `check` the arguments and the result, with planning on and off.
fn solve(problem: Problem, check: impl Fn(&[Vec<f64>], &[f64])) {
    let arguments: Vec<_> = problem.arguments().unwrap().iter().map(cells).collect();
    for plans in [true, false] {
        let settings = Settings::current().unwrap().with_memory_planning(plans);
        let result = settings.scope(|| problem.function.call(problem.arguments()?));
        check(&arguments, &cells(&result.unwrap()));
    }
}

#[track_caller]
fn assert_close(given: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(given.len(), expected.len());
    for (position, (x, y)) in given.iter().zip(expected).enumerate() {
        assert!((x - y).abs() <= tolerance, "{x} is not {y}, at {position}");
    }
}

#[test]
fn the_factors_multiply_to_the_matrix() {
    for (n, block) in [(12, 4), (96, 24)] {
        solve(Problem::lu(n, block), |arguments, factors| {
            let cell = |at: usize| {
                let (i, j) = (at / n, at % n);
                let lower = |k| if k == i { 1.0 } else { factors[i * n + k] };
                (0..=i.min(j)).map(|k| lower(k) * factors[k * n + j]).sum()
            };
            assert_close(&(0..n * n).map(cell).collect::<Vec<_>>(), &arguments[0], 1e-10);
        });
    }
}

#[test]
fn the_wavefront_gives_the_scores_that_rows_in_order_do() {
    for (length, block) in [(12, 4), (160, 32), (144, 8)] {
        solve(Problem::needleman_wunsch(length, block), |arguments, scores| {
            let (n, [_, down, across]) = (length + 1, arguments) else { panic!("three arguments") };
            let mut expected = vec![0; n * n];
            for at in 0..n * n {
                expected[at] = match (at / n, at % n) {
                    (0, gaps) | (gaps, 0) => gaps as i64 * GAP,
                    (i, j) => {
                        let pair = if down[i - 1] == across[j - 1] { MATCH } else { MISMATCH };
                        (expected[at - n - 1] + pair)
                            .max(expected[at - n].max(expected[at - 1]) + GAP)
                    }
                };
            }
            assert!(scores.iter().map(|&x| x as i64).eq(expected));
        });
    }
}

#[test]
fn heat_spreads_inside_fixed_edges() {
    let (n, steps) = (37, 5);
    solve(Problem::heat(n, steps), |arguments, plate| {
        let step = |u: Vec<f64>, _| {
            let cell = |at: usize| match [at / n, at % n].iter().all(|x| (1..n - 1).contains(x)) {
                true => {
                    u[at]
                        + DIFFUSION * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 4.0 * u[at])
                }
                false => u[at],
            };
            (0..n * n).map(cell).collect()
        };
        assert_close(plate, &(0..steps).fold(arguments[0].clone(), step), 1e-5);
    });
}

#[test]
fn populations_collide_and_stream() {
    let (n, steps) = (21, 3);
    solve(Problem::lattice_boltzmann(n, steps), |arguments, populations| {
        let step = |old: Vec<f64>, _| {
            let mut new = old.clone();
            for site in 0..n * n {
                let on =
                    |position: usize, by: i64| (position as i64 + by).rem_euclid(n as i64) as usize;
                let own: [f64; 9] = std::array::from_fn(|at| old[at * n * n + site]);
                let density: f64 = own.iter().sum();
                let [u, v] = [0, 1].map(|axis| {
                    (0..9).map(|at| own[at] * VELOCITIES[at].0[axis] as f64).sum::<f64>() / density
                });
                for (at, ([down, across], weight)) in VELOCITIES.into_iter().enumerate() {
                    let along = u * down as f64 + v * across as f64;
                    let shape = 1.0 + 3.0 * along + 4.5 * along * along - 1.5 * (u * u + v * v);
                    new[(at * n + on(site / n, down)) * n + on(site % n, across)] =
                        own[at] + RELAXATION * (weight * density * shape - own[at]);
                }
            }
            new
        };
        assert_close(populations, &(0..steps).fold(arguments[0].clone(), step), 1e-5);
    });
}

#[test]
fn the_unknowns_satisfy_their_systems() {
    for (order, systems) in [(9, 3), (33, 100)] {
        solve(Problem::tridiagonal(order, systems), |arguments, x| {
            let [lower, diagonal, upper, right] = arguments else { panic!("four arguments") };
            let left = |at: usize| {
                let before = at.checked_sub(systems).map_or(0.0, |at| x[at]);
                lower[at] * before
                    + diagonal[at] * x[at]
                    + upper[at] * x.get(at + systems).unwrap_or(&0.0)
            };
            assert_close(&(0..x.len()).map(left).collect::<Vec<_>>(), right, 1e-12);
        });
    }
}

/// What `problem` compiles to, and the bytes of its first argument.
fn report(problem: &Problem) -> (raddle::Report, usize) {
    let arguments = problem.arguments().unwrap();
    let bytes = arguments[0].to_bytes().unwrap().len();
    (problem.function.compile(arguments).unwrap().report().clone(), bytes)
}

#[test]
fn a_trip_copies_at_most_a_tenth_of_the_array() {
    for problem in &algorithms() {
        let (report, bytes) = report(problem);
        assert!(
            report.copied_bytes as usize / problem.trips <= bytes / 10,
            "{}\n{report}",
            problem.name
        );
    }
}

#[test]
fn a_slice_is_updated_from_other_cells_without_a_second_buffer() {
    for problem in slice_updates(1024) {
        let (report, bytes) = report(&problem);
        assert!(report.scratch_bytes < bytes / 50, "{}\n{report}", problem.name);
    }
}
