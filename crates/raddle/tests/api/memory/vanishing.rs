//! Programs whose copy must vanish.

use super::harness::{Matrix, Name, Vector, changed, numbers, run, with_row};
use ndarray::{Array3, Axis, NewAxis, s};
use raddle::{Array, DType::*, arange, concatenate, cond, fori_loop, full, ones, zeros};

/// Lengths of rows: one for a single band, and one that the threads share.
const LENGTHS: [usize; 2] = [131, 20_011];

#[test]
fn a_fresh_row_is_built_in_a_donated_matrix() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (4, n)), numbers(2, n));
        run([&y], [&a, &2], |name, [y], [a, i]| [y.at(i).set(name(a + 1))])
            .gives([&with_row(&y, 2, &(&a + 1))])
            .is_in_place();
        run([&y], [&2], |name, [y], [i]| [y.at(i).set(name(arange(n)))])
            .gives([&with_row(&y, 2, &(0..n as i64).collect())])
            .is_in_place();
        run([&y], [&a, &2], |name, [y], [a, i]| {
            let row = name(a + 1);
            let total = row.sum(..);
            [y.at(i).set(row), total]
        })
        .gives([&with_row(&y, 2, &(&a + 1)), &(&a + 1).sum()])
        .is_in_place();
    }
}

#[test]
fn the_parts_of_nested_concatenations_are_built_in_the_result_in_any_order() {
    for n in LENGTHS {
        let a = numbers(1, n);
        run([], [&a], |name, [], [a]| {
            let (p, q, r) = (name(&a + 1), name(&a * 2), name(a.floor_divide(3)));
            [concatenate(&[name(concatenate(&[q, p], 0)), r], 0)]
        })
        .gives([&ndarray::concatenate![Axis(0), &a * 2, &a + 1, &a / 3]])
        .is_in_place();
    }
}

#[test]
fn offsets_compose_through_a_copy_a_concatenation_and_an_update() {
    for n in LENGTHS {
        let a = numbers(1, n);
        run([], [&a], |name, [], [a]| {
            let (y, copy) = (name(zeros([2, 2 * n], I64)), name(name(&a + 1)));
            [y.at(1).set(name(concatenate(&[a, copy], 0)))]
        })
        .gives([&with_row(
            &Matrix::zeros((2, 2 * n)),
            1,
            &ndarray::concatenate![Axis(0), a, &a + 1],
        )])
        .costs_at_most(n, 0);
    }
}

#[test]
fn an_update_inside_an_update_is_built_in_the_outer_array() {
    for n in LENGTHS {
        let a = numbers(1, n);
        let inner = with_row(&Matrix::from_elem((3, n), 2), 2, &(&a + 1));
        let outer =
            changed(&Array3::ones((2, 3, n)), |w| w.slice_mut(s![1, .., ..]).assign(&inner));
        let parts = |name: Name, a: Array| {
            (name(ones([2, 3, n], I64)), name(full([3, n], 2, I64)), name(a + 1))
        };
        run([], [&a, &1, &2], |name, [], [a, i, j]| {
            let (w, v, t) = parts(name, a);
            [w.at(i).set(v.at(j).set(t))]
        })
        .gives([&outer])
        .is_in_place();
        // A read of the old outer array keeps the inner one out of it, but the row is still built in that.
        run([], [&a, &1, &2], |name, [], [a, i, j]| {
            let (w, v, t) = parts(name, a);
            let v = v.at(j).set(t);
            let read = (w.get(&i) * &v).sum(..);
            [w.at(i).set(v), read]
        })
        .gives([&outer, &inner.sum()])
        .costs_at_most(3 * n, 3 * n);
        // A read of the old inner array keeps only the row out.
        run([], [&a, &1, &2], |name, [], [a, i, j]| {
            let (w, v, t) = parts(name, a);
            let read = (&v * &t).sum(..);
            [w.at(i).set(v.at(j).set(t)), read]
        })
        .gives([&outer, &(6 * (&a + 1).sum())])
        .costs_at_most(n, n);
    }
}

#[test]
fn a_row_is_rewritten_from_its_own_cells() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (4, n)), numbers(2, n));
        run([&y], [&a, &2], |name, [y], [a, i]| [y.at(&i).set(name(y.get(&i) + a))])
            .gives([&with_row(&y, 2, &(&y.row(2) + &a))])
            .is_in_place();
    }
}

#[test]
fn a_row_is_rewritten_from_its_neighbour() {
    for n in LENGTHS {
        let y = numbers(1, (4, n));
        // Above the first row lies the last.
        for (row, step, neighbour) in [(2, -1, 1), (2, 1, 3), (0, -1, 3)] {
            run([&y], [&(row as i64)], |name, [y], [i]| {
                [y.at(&i).set(name(y.get(&i) + y.get(&i + step)))]
            })
            .gives([&with_row(&y, row, &(&y.row(row) + &y.row(neighbour)))])
            .is_in_place();
        }
    }
}

#[test]
fn the_destination_may_be_read_outside_the_target() {
    for n in LENGTHS {
        let x = numbers(1, 8 * n);
        let expected = changed(&x, |new| {
            new.slice_mut(s![..4 * n]).fill(0);
            new.slice_mut(s![n..3 * n]).assign(&x.slice(s![6 * n..]));
        });
        run([&x], [], |name, [x], []| {
            let padded = name(zeros([4 * n], I64)).at(n..3 * n).set(x.get(6 * n..));
            [x.at(..4 * n).set(padded)]
        })
        .gives([&expected])
        .costs_at_most(2 * n, 0);
    }
}

#[test]
fn a_map_takes_over_a_donated_buffer_of_the_same_width() {
    for n in LENGTHS {
        let x = numbers(1, n).mapv(|x| x as i32);
        run([&x], [], |name, [x], []| [name((x + 1).astype(F32))])
            .gives([&x.mapv(|x| (x + 1) as f32)])
            .is_in_place();

        let address = |x: &Array| x.to_bytes().unwrap().as_ptr();
        for is_stored in [true, false] {
            let name = |x: Array| if is_stored { x.materialize() } else { x };
            let argument = Array::from(&x);
            let before = address(&argument);
            let result = raddle::jit(|x: Array| name((x + 1).astype(F32))).call(argument).unwrap();
            assert_eq!(address(&result), before);
        }
    }
}

#[test]
fn each_arm_builds_its_own_row_in_place() {
    for n in LENGTHS {
        let (a, b) = (numbers(2, n), numbers(3, n));
        for (y, row) in [(numbers(1, (4, n)), &a + 1), (-numbers(1, (4, n)), &b * 2)] {
            run([&y], [&a, &b, &0], |name, [y], [a, b, i]| {
                [y.at(i).set(cond(&y.get((0, 0)).greater(0), || name(a + 1), || name(b * 2)))]
            })
            .gives([&with_row(&y, 0, &row)])
            .is_in_place();
        }
    }
}

#[test]
fn an_array_that_both_arms_update_is_born_in_its_destination() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (2, 4, n)), numbers(2, n));
        for (condition, row) in [(true, 0), (false, 1)] {
            let plane = with_row(&Matrix::zeros((4, n)), row, &(&a * 2));
            run([&y], [&a, &condition], |name, [y], [a, condition]| {
                let (z, r) = (name(zeros([4, n], I64)), name(a * 2));
                [y.at(1).set(cond(&condition, || z.at(0).set(&r), || z.at(1).set(&r)))]
            })
            .gives([&changed(&y, |y| y.slice_mut(s![1, .., ..]).assign(&plane))])
            // The row has two possible homes, so it may stay. The report counts both arms.
            .costs_at_most(2 * n, n);
        }
    }
}

#[test]
fn a_recurrence_is_carried_in_its_final_place() {
    for n in LENGTHS {
        let (y, c) = (numbers(1, (4, n)), numbers(2, n));
        let mut series = Vector::from_elem(n, c[0]);
        (0..n - 1).for_each(|i| series[i + 1] = series[i].wrapping_mul(3).wrapping_add(c[i]));
        run([&y], [&c, &2], |name, [y], [c, k]| {
            let first = name(zeros([n], I64)).at(0).set(c.get(0));
            let step = |i: &Array, s: Array| s.at(i + 1).set(3 * s.get(i) + c.get(i));
            [y.at(k).set(fori_loop(0, n - 1, step, first))]
        })
        .gives([&with_row(&y, 2, &series)])
        .costs_at_most(1, 0);
    }
}

#[test]
fn the_views_of_a_source_move_with_it() {
    for n in LENGTHS {
        let (y, a) = (numbers(1, (4, n + 1)), numbers(2, (n, 7)));
        let sums = a.sum_axis(Axis(1));
        run([&y], [&a, &2], |name, [y], [a, k]| {
            let b = name(a.sum(1));
            let (late, early) = (b.get(2..).sum(..), b.get(..-2).sum(..));
            [y.at((k, 1..)).set(b), late, early]
        })
        .gives([
            &changed(&y, |y| y.slice_mut(s![2, 1..]).assign(&sums)),
            &sums.slice(s![2..]).sum(),
            &sums.slice(s![..-2]).sum(),
        ])
        .is_in_place();
    }
}

#[test]
fn the_interior_of_a_matrix_is_updated_from_its_border() {
    for n in [13, 301] {
        let m = numbers(1, (n, n));
        let product = &m.slice(s![1.., 0, NewAxis]) * &m.slice(s![0, NewAxis, 1..]);
        run([&m], [], |name, [m], []| {
            let interior = m.get((1.., 1..)) - m.get((1.., ..1)) * m.get((..1, 1..));
            [m.at((1.., 1..)).set(name(interior))]
        })
        .gives([&changed(&m, |m| m.slice_mut(s![1.., 1..]).scaled_add(-1, &product))])
        .is_in_place();
    }
}

#[test]
fn an_anti_diagonal_of_blocks_is_updated_from_their_borders() {
    for side in [8, 64] {
        let n = 4 * side + 1;
        let (m, row) = (numbers(1, (n, n)), n as i64);
        for blocks in [3, 4] {
            let mut expected = m.clone();
            for block in 0..blocks {
                let (top, left) = (block * side, (blocks - 1 - block) * side);
                for (i, j) in ndarray::indices((side, side)) {
                    let [i, j] = [top + 1 + i, left + 1 + j];
                    expected[[i, j]] = m[[top, j]] + m[[i, left]];
                }
            }
            run([&m], [&(blocks as i64)], |name, [m], [blocks]| {
                let blocks = blocks.to_size_in(1..=4).unwrap();
                let (corner, next) = ((&blocks - 1) * side as i64, side as i64 * (row - 1));
                let shape = [blocks, side.into(), side.into()];
                let above = m.strided(&corner + 1, shape.clone(), &[next, 0, 1]);
                let beside = m.strided(&corner + row, shape, &[next, row, 0]);
                [m.with_strided(corner + row + 1, &[next, row, 1], name(above + beside))]
            })
            .gives([&expected])
            // The one cell is the number of blocks, as a size.
            .costs_at_most(1, 0);
        }
    }
}

#[test]
fn an_array_is_updated_in_place_through_its_other_shapes() {
    for n in LENGTHS {
        let x = numbers(1, 4 * n);
        let raised =
            |times: i64| changed(&x, |x| x.slice_mut(s![n..2 * n]).mapv_inplace(|x| x + times));
        let raise = |matrix: Array| matrix.at(1).add(1);
        run([&x], [], |_, [x], []| [raise(x.reshape([4, n])).flatten()])
            .gives([&raised(1)])
            .is_in_place();
        run([&x], [], |_, [x], []| {
            let step = |_: &Array, matrix: Array| {
                matrix.with_strided(n, &[1], matrix.strided(n, [n], &[1]) + 1)
            };
            [fori_loop(0, 3, step, x.reshape([4, n])).flatten()]
        })
        .gives([&raised(3)])
        .is_in_place();
    }
}
