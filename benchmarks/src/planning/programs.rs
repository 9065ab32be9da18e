//! Algorithms that are written in place in other languages, written here on values.

use raddle::{
    Array, NewAxis, ScanOptions, Size, Slice, Tree, concatenate, fori_loop, scan, scan_with,
    select, stack, vmap,
};

/// The scores of an alignment.
pub const MATCH: i64 = 2;
pub const MISMATCH: i64 = -1;
pub const GAP: i64 = -2;
/// The share of the differences from its neighbours that a cell takes up in one step.
pub const DIFFUSION: f64 = 0.2;
/// The share of the way to equilibrium that one collision goes.
pub const RELAXATION: f64 = 1.2;
/// The nine velocities of the lattice, with their weights.
pub const VELOCITIES: [([i64; 2], f64); 9] = [
    ([0, 0], 4.0 / 9.0),
    ([1, 0], 1.0 / 9.0),
    ([0, 1], 1.0 / 9.0),
    ([-1, 0], 1.0 / 9.0),
    ([0, -1], 1.0 / 9.0),
    ([1, 1], 1.0 / 36.0),
    ([-1, 1], 1.0 / 36.0),
    ([-1, -1], 1.0 / 36.0),
    ([1, -1], 1.0 / 36.0),
];

/// A loop whose index is a size.
#[track_caller]
fn repeat<C: Tree>(trips: impl Into<Size>, carry: C, body: impl Fn(Size, C) -> C) -> C {
    let body = |index: &Array, carry| body(index.to_size().expect("an index is a size"), carry);
    fori_loop(0, trips.into(), body, carry)
}

fn count_of_blocks(extent: Size, block: i64) -> i64 {
    extent.known().expect("the shape is fixed") / block
}

/// L below the diagonal and U on and above it, without pivoting. `block` divides the order.
pub fn lu(matrix: Array, block: i64) -> Array {
    repeat(count_of_blocks(matrix.dim(0), block), matrix, |step, m| {
        let (start, end) = (&step * block, (&step + 1) * block);
        let (own, rest) = (|| &start..&end, || &end..);
        let corner = repeat(block, m.get((own(), own())), |j, a| {
            let after = || &j + 1..;
            let a = a.at((after(), &j)).set(a.get((after(), &j)) / a.get((&j, &j)));
            let product = a.get((after(), &j, NewAxis)) * a.get((&j, after()));
            a.at((after(), after())).set(a.get((after(), after())) - product)
        });
        // Both borders are solved for by rows, so the lower one is transposed meanwhile.
        let upper = repeat(block, m.get((own(), rest())), |j, u| {
            u.at(&j).set(u.get(&j) - corner.get((&j, ..&j)).matmul(u.get(..&j)))
        });
        let lower = repeat(block, m.get((rest(), own())).transpose(), |j, l| {
            let known = corner.get((..&j, &j)).matmul(l.get(..&j));
            l.at(&j).set((l.get(&j) - known) / corner.get((&j, &j)))
        })
        .transpose();
        let m = m.at((own(), own())).set(&corner);
        let m = m.at((own(), rest())).set(&upper).at((rest(), own())).set(&lower);
        m.at((rest(), rest())).set(m.get((rest(), rest())) - lower.matmul(&upper))
    })
}

/// The scores of one block, from the row above it with its corner, the column beside it, and the letters of
/// its rows and of its columns.
fn align_block([above, beside, down, across]: &[Array; 4]) -> Array {
    let row = |above: Array, (first, letter): (Array, Array)| {
        let cell = |left: Array, [corner, up, other]: [Array; 3]| {
            let paired = select(letter.equal(other), &corner + MATCH, &corner + MISMATCH);
            let score = paired.maximum(left.maximum(up) + GAP);
            (score.clone(), score)
        };
        let (_, row) =
            scan(cell, first.clone(), &[above.get(..-1), above.get(1..), across.clone()]);
        (concatenate(&[&first.get(NewAxis), &row], 0), row)
    };
    scan(row, above.clone(), &(beside.clone(), down.clone())).1
}

/// Fills in the Needleman-Wunsch `scores`, whose first row and column are given, one anti-diagonal of blocks
/// at a time. `block` divides the length of the two sequences.
pub fn needleman_wunsch(scores: Array, [down, across]: [&Array; 2], block: i64) -> Array {
    let blocks = count_of_blocks(down.size(), block);
    let (row, next) = (blocks * block + 1, blocks * block * block);
    // The blocks run down and to the left from the one at `top` and `left`.
    let wave = |scores: Array, count: Size, top: Size, left: Size| {
        let (top, left) = (top * block, left * block);
        let (corner, shape) = (&top * row + &left, |cells: i64| [count.clone(), cells.into()]);
        let borders = [
            scores.strided(&corner, shape(block + 1), &[next, 1]),
            scores.strided(&corner + row, shape(block), &[next, row]),
            down.strided(top, shape(block), &[block, 1]),
            across.strided(left, shape(block), &[-block, 1]),
        ];
        scores.with_strided(corner + row + 1, &[next, row, 1], vmap(align_block)(&borders))
    };
    let scores = repeat(blocks, scores, |step, scores| wave(scores, &step + 1, Size::ZERO, step));
    repeat(blocks - 1, scores, |step, scores| {
        wave(scores, Size::from(blocks - 1) - &step, step + 1, (blocks - 1).into())
    })
}

/// Diffuses heat over a plate whose edges keep their temperatures.
pub fn heat(plate: Array, steps: usize) -> Array {
    repeat(steps, plate, |_, u| {
        let (inner, before, after) = (|| Slice::new(1, -1), ..-2, 2..);
        let around = u.get((before, inner()))
            + u.get((after.clone(), inner()))
            + u.get((inner(), before))
            + u.get((inner(), after));
        let interior = (1.0 - 4.0 * DIFFUSION) * u.get((inner(), inner())) + DIFFUSION * around;
        let middle = concatenate(&[u.get((inner(), ..1)), interior, u.get((inner(), -1..))], 1);
        concatenate(&[u.get(..1), middle, u.get(-1..)], 0)
    })
}

/// Collides and streams `[9, rows, columns]` populations on a torus.
pub fn lattice_boltzmann(populations: Array, steps: usize) -> Array {
    repeat(steps, populations, |_, populations| {
        let planes: [Array; 9] = std::array::from_fn(|at| populations.get(at));
        let moment = |factor: &dyn Fn([i64; 2]) -> i64| {
            let terms = planes.iter().zip(VELOCITIES.map(|x| factor(x.0))).filter(|x| x.1 != 0);
            terms.map(|(x, factor)| x * factor).reduce(|x, y| x + y).expect("some velocity counts")
        };
        let density = moment(&|_| 1);
        let flow = [0, 1].map(|axis| moment(&|velocity| velocity[axis]) / &density);
        let still = 1.0 - 1.5 * (flow[0].square() + flow[1].square());
        let collide = |(population, ([down, across], weight)): (&Array, ([i64; 2], f64))| {
            let along = &flow[0] * down + &flow[1] * across;
            let equilibrium = weight * &density * (&still + 3.0 * &along + 4.5 * along.square());
            (population + RELAXATION * (equilibrium - population)).roll(down, 0).roll(across, 1)
        };
        stack(&planes.iter().zip(VELOCITIES).map(collide).collect::<Vec<_>>(), 0)
    })
}

/// Solves a tridiagonal system in each column, by Thomas's algorithm.
pub fn tridiagonal([lower, diagonal, upper, right]: [Array; 4]) -> Array {
    let eliminate = |(ratio, value): (Array, Array),
                     [lower, diagonal, upper, right]: [Array; 4]| {
        let pivot = diagonal - &lower * ratio;
        let row = (upper / &pivot, (right - lower * value) / pivot);
        (row.clone(), row)
    };
    let substitute = |next: Array, (ratio, value): (Array, Array)| {
        let unknown = value - ratio * next;
        (unknown.clone(), unknown)
    };
    let zeros = right.get(0).zeros_like();
    let (_, rows) =
        scan(eliminate, (zeros.clone(), zeros.clone()), &[lower, diagonal, upper, right]);
    scan_with(substitute, zeros, &rows, ScanOptions { reverse: true, ..ScanOptions::default() }).1
}
