//! Reads in loops and maps that every trip shares, though the check that keeps them in range differs.

use super::draw::Draw;
use crate::cells::families;
use crate::programs::check_seeds;
use crate::programs::run::attempt;
use raddle::DType::I64;
use raddle::{Array, ErrorKind, Result, arange, fori_loop, jit, vmap, while_loop, zeros};

const START: i64 = 200;

/// The sum of `width` of the first `count` numbers from [`START`] on, which each trip finds in a window of its own.
fn total(draw: &mut Draw, width: i64, [count, trips]: [&Array; 2]) -> Result<Array> {
    let (kind, count) = (draw.number(0..=3), count.to_size_in(3..=1i64 << 40)?);
    let x = arange(&count).materialize();
    let trips = if draw.one_in(2) { trips.to_size_in(0..=3)? } else { 3.into() };
    let read = |i: &Array| {
        let window = x.narrow(0, 0, &count - i.to_size_in(0..=3).unwrap());
        window.narrow(0, START, width).cumsum(0).get(-1)
    };
    let (zero, goes_on) = (zeros([1], I64).sum(..), |x: &(Array, Array)| x.0.less(&trips));
    Ok(match kind {
        0 => fori_loop(0, &trips, |i, sum: Array| sum + read(i), zero),
        1 => {
            while_loop(
                goes_on,
                |(i, sum): (Array, Array)| (&i + 1, sum + read(&i)),
                (zero.clone(), zero),
            )
            .1
        }
        2 => vmap(read)(&arange(&trips)).sum(..),
        _ => fori_loop(
            0,
            1,
            |_, sum: Array| fori_loop(0, &trips, |i, sum: Array| sum + read(i), sum),
            zero,
        ),
    } / Array::from(&trips).maximum(1))
}

#[test]
fn no_read_comes_before_its_check() {
    let check = |seed: u64, refused: &mut usize| {
        let width = Draw::new(!seed, None, false).pick(&[1, 5, 90]);
        let function = jit(|count: &Array, trips: &Array| {
            total(&mut Draw::new(seed, None, false), width, [count, trips]).unwrap()
        });
        let mut run = || {
            let call =
                |count: i64| function.call(count, 3).and_then(|x| x.astype(I64).item::<i64>());
            match (call(400), call(100)) {
                (Ok(sum), Err(error))
                    if sum == (START..START + width).sum::<i64>()
                        && error.kind() == ErrorKind::Index =>
                {
                    *refused += 1;
                    Ok(())
                }
                outcomes => Err(format!("{outcomes:?}")),
            }
        };
        let mut backends = families().flat_map(|family| [family.interpreter, family.fastest]);
        backends.find_map(|x| attempt((x, 1), "jit", &mut run).err()).map(|x| x.to_string())
    };
    check_seeds(0..16, check, |&refused| refused >= 32);
}
