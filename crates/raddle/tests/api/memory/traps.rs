//! Programs in which the obvious placement is wrong. A copy may still go by other means, so only results count.

use super::harness::{Name, Vector, changed, numbers, permutation, run, with_row};
use ndarray::{Axis, s};
use raddle::{Array, DType::*, ErrorKind, Slice, arange, concatenate, cond, fori_loop, zeros};

/// Lengths of rows: one that fits in registers, one for a single band, and one that the threads share.
const LENGTHS: [usize; 3] = [6, 131, 20_011];

fn counting(length: usize) -> Vector {
    (0..length as i64).collect()
}

#[test]
fn the_source_outlives_the_update() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (3, n)), numbers(2, n));
        let expected = changed(&with_row(&y, 0, &(&a + 1)), |y| y[[0, 0]] = -9);
        run([&y], [&a], |name, [y], [a]| {
            let t = name(a + 1);
            [y.at(0).set(&t).at((0, 0)).set(-9), t]
        })
        .gives([&expected, &(&a + 1)]);
    }
}

#[test]
fn the_old_destination_is_read_while_the_source_lives() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (3, n)), numbers(2, n));
        let (updated, read) = (with_row(&y, 0, &(&a + 1)), &y.row(0) + (a[0] + 1));
        run([&y], [&a], |name, [y], [a]| {
            let t = name(a + 1);
            let z = name(y.get(0) + t.get(0));
            [y.at(0).set(t), z]
        })
        .gives([&updated, &read]);
        for (condition, read) in [(true, &read), (false, &a)] {
            run([&y], [&a, &condition], |name, [y], [a, condition]| {
                let t = name(&a + 1);
                let z = cond(&condition, || name(y.get(0) + t.get(0)), || a.clone());
                [y.at(0).set(t), z]
            })
            .gives([&updated, read]);
        }
        let gathered = Vector::from_shape_fn(n, |j| y[[(a[j] + 1) as usize % 3, j]]);
        run([&y], [&a], |name, [y], [a]| {
            let t = name(a + 1);
            let z = name(y.get((&t % 3, arange(n))));
            [y.at(0).set(t), z]
        })
        .gives([&updated, &gathered]);
    }
}

#[test]
fn the_destination_is_made_after_the_source() {
    for n in LENGTHS {
        let length = n as i64;
        let constructors: [(&(dyn Fn() -> Array + Sync), Vector); 8] = [
            (&|| arange(n), counting(n)),
            (&|| zeros([n], I64), Vector::zeros(n)),
            (&|| raddle::ones([n], I64), Vector::ones(n)),
            (&|| raddle::full([n], 7, I64), Vector::from_elem(n, 7)),
            (&|| raddle::range(5, 5 + 3 * length, 3, I64), counting(n) * 3 + 5),
            (&|| raddle::linspace(0, length - 1, n, F64).round().astype(I64), counting(n)),
            (&|| raddle::eye_offset(1, n, 2, I64).flatten(), counting(n).mapv(|x| (x == 2).into())),
            (&|| Array::cycling(&[4i64, 5], [n]), counting(n) % 2 + 4),
        ];
        for (construct, filled) in constructors {
            run([], [], |name, [], []| {
                let source = name(arange(n - 2));
                [name(construct()).at(1..-1).set(source)]
            })
            .gives([&changed(&filled, |x| x.slice_mut(s![1..n - 1]).assign(&counting(n - 2)))]);
        }
    }
}

#[test]
fn the_destination_is_read_inside_the_target() {
    for n in LENGTHS {
        let x = numbers(1, 4 * n);
        let expected = changed(&Vector::zeros(4 * n), |b| {
            b.slice_mut(s![n..3 * n]).assign(&x.slice(s![2 * n..]))
        });
        run([&x], [], |name, [x], []| {
            let padded = name(zeros([4 * n], I64)).at(n..3 * n).set(x.get(2 * n..));
            [x.at(..4 * n).set(padded)]
        })
        .gives([&expected]);
    }
}

#[test]
fn a_row_reads_itself_at_another_index() {
    for n in LENGTHS {
        let y = numbers(1, (3, n));
        let row = Vector::from_shape_fn(n, |j| y[[0, j]] + y[[0, (j + 1) % n]]);
        run([&y], [], |name, [y], []| [y.at(0).set(name(y.get(0) + y.get(0).roll(-1, 0)))])
            .gives([&with_row(&y, 0, &row)]);
    }
}

#[test]
fn one_update_shifts_or_reverses_its_own_array() {
    for n in LENGTHS {
        let x = numbers(1, n);
        run([&x], [], |name, [x], []| [x.at(..-2).set(name(x.get(2..)))])
            .gives([&changed(&x, |new| new.slice_mut(s![..-2]).assign(&x.slice(s![2..])))]);
        run([&x], [], |name, [x], []| [x.at(2..).set(name(x.get(..-2)))])
            .gives([&changed(&x, |new| new.slice_mut(s![2..]).assign(&x.slice(s![..-2])))]);
        let reverse = |name: Name, x: &Array| x.at(Slice::from(..).step(-1)).set(name(x.clone()));
        let reversed = x.slice(s![..;-1]).to_owned();
        run([&x], [], |name, [x], []| [reverse(name, &x)]).gives([&reversed]);
        run([&x], [], |name, [x], []| {
            let weights = x.astype(F64);
            [raddle::grad(|z: &Array| (reverse(name, z) * &weights).sum(..))(&weights)]
        })
        .gives([&reversed.mapv(|x| x as f64)]);
    }
}

#[test]
fn the_update_is_checked_after_its_source_is_made() {
    const MOST: i64 = 100_000;
    let d = counting(5);
    let given = |name: Name, [d]: [Array; 1], [length]: [Array; 1]| {
        [d.at(1..4).set(name(arange(length.to_size_in(0..=MOST).unwrap())))]
    };
    // The very kernel that makes the source makes what is checked.
    let computed = |name: Name, [d]: [Array; 1], [length]: [Array; 1]| {
        let source = name(arange(MOST));
        let length =
            (source.sum(..) - MOST * (MOST - 1) / 2 + length).to_size_in(0..=MOST).unwrap();
        [d.at(1..4).set(source.get(..length))]
    };
    for update in [given, computed] {
        run([&d], [&3], update).gives([&ndarray::array![0i64, 0, 1, 2, 4]]);
        run([&d], [&MOST], update).fails(|error| {
            error.kind() == ErrorKind::Shape && error.to_string().contains("100000")
        });
    }
    run([&numbers(1, (3, 131))], [&MOST], |name, [y], [i]| [y.at(i).set(name(arange(131)))])
        .fails(|error| error.kind() == ErrorKind::Index && error.to_string().contains("100000"));
}

#[test]
fn the_position_or_the_size_depends_on_the_source() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (3, n)), changed(&numbers(2, n), |a| a[0] = 1));
        run([&y], [&a], |name, [y], [a]| {
            let t = name(a + 1);
            [y.at(t.get(0)).set(t)]
        })
        .gives([&with_row(&y, 2, &(&a + 1))]);
        run([], [&a], |name, [], [a]| {
            let t = name(a + 1);
            let range = name(arange(t.get(0).to_size_in(0..=1000).unwrap()));
            [concatenate(&[t, range], 0)]
        })
        .gives([&ndarray::concatenate![Axis(0), &a + 1, counting(2)]]);
    }
}

#[test]
fn the_source_is_part_of_a_larger_array() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (3, n)), numbers(2, (4, n)));
        run([&y], [&a], |name, [y], [a]| [y.at(1).set(name(a * 3).get(0))]).gives([&with_row(
            &y,
            1,
            &(&a.row(0) * 3),
        )]);
    }
}

#[test]
fn two_candidates_of_a_branch_are_alive_together() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (3, n)), numbers(2, n));
        for (condition, added) in [(true, 1), (false, 2)] {
            run([&y], [&a, &condition], |name, [y], [a, condition]| {
                let (p, q) = (name(&a + 1), name(&a + 2));
                [y.at(0).set(cond(&condition, || p, || q))]
            })
            .gives([&with_row(&y, 0, &(&a + added))]);
        }
        for (condition, added, read) in [(true, 2, 2 * a[0] + 3), (false, 1, 0)] {
            run([&y], [&a, &condition], |name, [y], [a, condition]| {
                let p = name(&a + 1);
                let replace = || {
                    let t = name(&a + 2);
                    // Needing the new row keeps the read from moving before it.
                    let read = p.get(0) + t.get(0);
                    (t, read)
                };
                let (t, read) = cond(&condition, replace, || (p.clone(), zeros([0usize; 0], I64)));
                [y.at(0).set(t), read]
            })
            .gives([&with_row(&y, 0, &(&a + added)), &read]);
        }
    }
}

#[test]
fn the_body_of_a_loop_reads_the_previous_carry() {
    for n in LENGTHS {
        let (y, first) = (numbers(1, (3, n)), numbers(2, n));
        // An odd number of trips leaves the carry in the other buffer.
        for trips in [2, 3] {
            let repeats = |step: fn(Name, Array) -> Array, host: fn(Vector) -> Vector| {
                let last = (0..trips).fold(first.clone(), |s, _| host(s));
                run([&y], [&first], |name, [y], [s]| {
                    [y.at(0).set(fori_loop(0, trips, |_, s| step(name, s), s))]
                })
                .gives([&with_row(&y, 0, &last)]);
            };
            repeats(
                |name, s| {
                    let fill = |j: &Array, b: Array| b.at(j).set(s.get(j) + 1);
                    fori_loop(0, s.size(), fill, name(s.zeros_like()))
                },
                |s| s + 1,
            );
            repeats(|name, s| name(s.flip(0) + 1), |s| &s.slice(s![..;-1]) + 1);
            repeats(
                |name, s| s.at(1..-1).set(name(s.get(..-2) + s.get(2..))),
                |s| {
                    let sums = &s.slice(s![..-2]) + &s.slice(s![2..]);
                    changed(&s, |new| new.slice_mut(s![1..=-2]).assign(&sums))
                },
            );
        }
    }
}

#[test]
fn one_value_is_needed_in_two_places() {
    for n in LENGTHS {
        let a = numbers(1, n);
        let twice = |x: Vector| ndarray::concatenate![Axis(0), x, x];
        run([], [&a], |name, [], [a]| {
            let t = name(a * 10);
            [concatenate(&[&t, &t], 0)]
        })
        .gives([&twice(&a * 10)]);
        let both = |x: Array| [x.clone(), x];
        run([], [&a, &true], |name, [], [a, condition]| {
            let apart = || [name(&a + 1), name(&a + 2)];
            [concatenate(&cond(&condition, || both(name(&a * 10)), apart), 0)]
        })
        .gives([&twice(&a * 10)]);
        run([], [&a], |name, [], [a]| {
            let step = |_: &Array, [p, q]: [Array; 2]| both(name(p + q));
            [concatenate(&fori_loop(0, 3, step, [name(&a * 2), name(&a * 3)]), 0)]
        })
        .gives([&twice(&a * 20)]);
    }
}

#[test]
fn an_argument_is_not_donated_or_is_still_needed() {
    for n in LENGTHS {
        let (x, order) = (numbers(1, n), permutation(n));
        run([], [&x], |name, [], [x]| [name(x + 1)]).gives([&(&x + 1)]);
        run([&x], [&order], |name, [x], [order]| [name(zeros([n], I64)).at(order).set(x)])
            .gives([&scattered(&x, &order)]);
    }
}

fn scattered(values: &Vector, order: &Vector) -> Vector {
    changed(values, |new| order.iter().zip(values).for_each(|(&at, &x)| new[at as usize] = x))
}

#[test]
fn a_donated_buffer_has_the_wrong_width_size_or_layout() {
    for n in LENGTHS {
        let (x, y) = (numbers(1, n), numbers(2, n));
        run([&x.mapv(|x| x as i32)], [], |name, [x], []| [name(x.astype(I64))]).gives([&x]);
        run([&x, &y], [], |name, [x, y], []| [name(concatenate(&[x, y], 0))])
            .gives([&ndarray::concatenate![Axis(0), x, y]]);
        let square = numbers(3, (n.min(301), n.min(301)));
        run([&square], [], |name, [x], []| [name(x.transpose())]).gives([&square.t().to_owned()]);
    }
}

#[test]
fn a_result_that_is_its_arguments_buffer_is_carried_to_the_next_trip() {
    // Calls are inlined, so a loop of one trip stands for one that works in place.
    let increments: [fn(Array, &Array) -> Array; 2] = [
        |v, _| raddle::checkpoint(|v: &Array| v + 1)(&v),
        |v, once| fori_loop(0, once, |_, v: Array| v + 1, v),
    ];
    for n in LENGTHS {
        let c = numbers(1, n);
        for increment in increments {
            run([], [&c, &1], |name, [], [c, once]| {
                let step = |_: &Array, last: Array| {
                    increment(name(c.clone()), &once).at(0).set(last.get(0) + 1)
                };
                [fori_loop(0, 3, step, name(zeros([n], I64)))]
            })
            .gives([&changed(&(&c + 1), |x| x[0] = 3)]);
        }
    }
}

#[test]
fn every_trip_of_a_map_reads_the_donated_argument() {
    for n in LENGTHS {
        let (z, factors) = (numbers(1, n), numbers(2, 9));
        let expected = &factors * z.sum();
        run([&z], [&factors], |name, [z], [factors]| {
            [raddle::vmap(|x: &Array| name(&z * x).sum(..))(&factors)]
        })
        .gives([&expected]);
        run([&z], [&factors], |name, [z], [factors]| {
            [raddle::scan(|(), x: Array| ((), name(&z * x).sum(..)), (), &factors).1]
        })
        .gives([&expected]);
    }
}

#[test]
fn a_kernel_does_not_write_each_cell_as_it_reads_it() {
    for n in LENGTHS {
        let (x, order) = (numbers(1, n), permutation(n));
        let sums = changed(&x, |x| x.accumulate_axis_inplace(Axis(0), |last, x| *x += last));
        run([&x], [&order], |name, [x], [order]| {
            [name(zeros([n], I64)).at(order).set(name(x.cumsum(0)))]
        })
        .gives([&scattered(&sums, &order)]);
        let mut histogram = Vector::zeros(n);
        x.iter().for_each(|&x| histogram[x as usize % n] += x);
        run([&x], [], |name, [x], []| [name(zeros([n], I64)).at(&x % n as i64).add(x)])
            .gives([&histogram]);
        let square = numbers(2, (n.min(301), n.min(301)));
        run([&square], [], |name, [x], []| [x.at(1).set(name(x.sum(1)))]).gives([&with_row(
            &square,
            1,
            &square.sum_axis(Axis(1)),
        )]);
    }
}
