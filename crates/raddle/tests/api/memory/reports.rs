//! The report names the line that causes each remaining copy, and the one that forbids its removal.

use super::harness::{Matrix, Vector, numbers, run};
use raddle::{Array, concatenate, fori_loop};
use std::panic::Location;
use std::sync::OnceLock;

/// A line of this file, as the report prints it.
#[derive(Default)]
struct Line(OnceLock<String>);

impl Line {
    /// Notes the caller's line.
    #[track_caller]
    fn mark(&self, array: Array) -> Array {
        let caller = Location::caller();
        self.0.get_or_init(|| format!("{}:{}", caller.file(), caller.line()));
        array
    }

    fn text(&self) -> &str {
        self.0.get().expect("it has been traced")
    }
}

fn arguments() -> (Matrix, Vector, [Line; 2]) {
    (numbers(1, (4, 131)), numbers(2, 131), Default::default())
}

#[test]
fn the_target_is_read_while_the_source_lives() {
    let (y, a, [update, read]) = arguments();
    let runs = run([&y], [&a], |name, [y], [a]| {
        let t = name(a + 1);
        let z = read.mark(y.get(0) + t.get(0));
        [update.mark(y.at(0).set(t)), z]
    });
    let reason = format!("{} reads the target's cells while the source is alive", read.text());
    runs.explains(update.text(), &reason);
}

#[test]
fn the_target_is_written_while_the_source_lives() {
    let (y, a, [update, write]) = arguments();
    let runs = run([&y], [&a], |name, [y], [a]| {
        let t = name(a.cumsum(0));
        let y = update.mark(y.at(0).set(&t));
        let y = write.mark(y.at((0, 0)).set(9));
        [(y.get(0) * t).sum(..), y]
    });
    let reason = format!("{} writes the target's cells while the source is alive", write.text());
    runs.explains(update.text(), &reason);
}

#[test]
fn the_old_array_is_read_after_the_update() {
    let (y, a, [update, read]) = arguments();
    let runs = run([&y], [&a], |_, [y], [a]| {
        let new = update.mark(y.at(0).set(a + 1));
        let product = read.mark((y.flip(0) * &new).sum(..));
        [new, product]
    });
    runs.explains(update.text(), &format!("the old array is read afterwards at {}", read.text()));
}

#[test]
fn the_place_depends_on_the_source() {
    let (y, a, [update, _]) = arguments();
    let runs = run([&y], [&a], |name, [y], [a]| {
        let t = name(a + 1);
        [update.mark(y.at(t.get(0) % 4).set(t))]
    });
    let line = update.text();
    runs.explains(
        line,
        &format!("its place is known or checked only at {line}, after its source is made"),
    );
}

#[test]
fn a_carry_is_read_at_other_cells_than_those_written() {
    let (_, a, [repeat, read]) = arguments();
    let runs = run([&a], [], |name, [a], []| {
        let step = |_: &Array, x: Array| read.mark(name(x.flip(0) + 1));
        [repeat.mark(fori_loop(0, 3, step, a))]
    });
    let reason = format!(
        "the last trip may leave the carry in either of two buffers, as {} reads the target's cells while the source is alive",
        read.text()
    );
    runs.explains(repeat.text(), &reason);
}

#[test]
fn an_argument_or_a_result_needs_a_buffer_of_its_own() {
    let (y, a, [update, _]) = arguments();
    run([], [&y, &a], |_, [], [y, a]| [update.mark(y.at(0).set(a + 1))])
        .explains(update.text(), "the updated argument is not donated");

    let (join, update) = (Line::default(), Line::default());
    run([], [&a], |_, [], [a]| [join.mark(concatenate(&[&a + 1, a], 0))])
        .explains(join.text(), "it copies an argument");
    run([&y], [&a], |name, [y], [a]| {
        // A map would store its cells twice as it made them, and leave no copy to explain.
        let t = name(a.cumsum(0));
        [update.mark(y.at(0).set(&t)), t]
    })
    .explains(update.text(), "its source is a result too");
}
