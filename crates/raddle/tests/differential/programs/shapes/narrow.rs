//! Chains of narrow integers and bools, on rows long enough to be packed.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{Array, select};

fn chains(draw: &mut Draw) -> Vec<Array> {
    let types: &[_] = draw.pick(&[&[U8, I8], &[U16, I16]]);
    let shape = [draw.pick(&[1, 3]), draw.near(&[34, 66, 130, 300])];
    let length = shape[1] - 2;
    let mut values = Vec::new();
    for start in 0..3 {
        let (dtype, fill) = (draw.pick(types), draw.pick(&[Fill::Any, Fill::Whole(2)]));
        let columns = if start == 2 && draw.one_in(2) { 1 } else { length };
        values.push(draw.input(dtype, &shape, fill).narrow(1, start, columns));
    }
    let mut truth = draw.input(Bool, &[shape[0], length], Fill::Any);
    if types[0] == U16 || draw.one_in(2) {
        truth = values[0].astype(Bool);
    }
    for _ in 0..draw.number(1..=8) {
        let x = values[draw.number(0..=values.len() - 1)].clone();
        let y = values[draw.number(0..=values.len() - 1)].astype(x.dtype());
        let count = draw.number(0..=7) as i64;
        truth = match draw.number(0..=5) {
            0 => x.less(&y) & truth,
            1 => x.less_equal(&y) ^ truth,
            2 => x.equal(&y) | !truth,
            3 => x.not_equal(count),
            _ => truth,
        };
        values.push(match draw.number(0..=13) {
            0 => x + y,
            1 => x - y,
            2 => x * y,
            3 => x.minimum(&y),
            4 => x.maximum(&y),
            5 => (-x).abs(),
            6 => !x ^ y,
            7 => x << count,
            8 => x >> count,
            9 => truth.astype(x.dtype()) + x * 3,
            10 => x.cumulative_sum(count as isize % 2, Some(x.dtype()), false),
            11 => (&x | 1).cumulative_prod(count as isize % 2, Some(x.dtype()), false),
            _ => select(&truth, x, y),
        });
    }
    let last = values.pop().unwrap();
    if draw.one_in(3) { vec![last, truth] } else { vec![last] }
}

#[test]
fn chains_of_narrow_cells_match_the_reference() {
    check(chains, 80, |x| x.interpreted >= 80);
}
