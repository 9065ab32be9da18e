//! Einsum and convolution against plain loops.

use raddle::{Array, Combiner, ConvOptions, DType, Einsum, Result, arange, einsum, grad, jit};

/// Small integers with no pattern that would hide a mixed-up axis.
fn sample(shape: &[usize]) -> Array {
    let count = arange(shape.iter().product::<usize>()) + shape[0];
    (count.square() % 13 - 6).reshape(shape)
}

/// Every index of `shape`, in row-major order.
fn points(shape: &[usize]) -> Vec<Vec<usize>> {
    let extend = |points: Vec<Vec<usize>>, &extent| {
        points.iter().flat_map(|point| (0..extent).map(|at| [point, &[at][..]].concat())).collect()
    };
    shape.iter().fold(vec![vec![]], extend)
}

/// Reads the cells of an array.
fn reader(array: &Array) -> impl Fn(&[usize]) -> i64 + use<> {
    let (values, shape) = (array.to_vec::<i64>().unwrap(), array.extents().unwrap());
    move |point| values[point.iter().zip(&shape).fold(0, |sum, (at, extent)| sum * extent + at)]
}

#[track_caller]
fn check(array: Array, shape: &[usize], cell: impl Fn(&[usize]) -> i64) {
    assert_eq!(array.extents().unwrap(), shape);
    let expected: Vec<_> = points(shape).iter().map(|point| cell(point)).collect();
    assert_eq!(array.to_vec::<i64>().unwrap(), expected);
}

#[test]
fn random_plain_einsums_match_a_loop_over_all_indices() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let extents = [(); 5].map(|()| random.usize(1..4));
        let inputs: Vec<Vec<_>> = (0..random.usize(1..8))
            .map(|_| (0..random.usize(1..4)).map(|_| random.usize(..5)).collect())
            .collect();
        let used = inputs.concat();
        let output: Vec<_> =
            (0..random.usize(..4)).map(|_| used[random.usize(..used.len())]).collect();
        let pick =
            |from: &[usize], labels: &[usize]| labels.iter().map(|&x| from[x]).collect::<Vec<_>>();
        let letters =
            |labels: &Vec<usize>| labels.iter().map(|&x| &"abcde"[x..=x]).collect::<String>();
        let text =
            inputs.iter().map(letters).collect::<Vec<_>>().join(",") + "->" + &letters(&output);
        let operands: Vec<_> =
            inputs.iter().map(|labels| sample(&pick(&extents, labels))).collect();
        let readers: Vec<_> = operands.iter().map(reader).collect();
        let space: Vec<_> =
            (0..5).map(|x| if used.contains(&x) { extents[x] } else { 1 }).collect();
        let space = points(&space);
        check(einsum(&text, &operands), &pick(&extents, &output), |cell| {
            let term = |at: &Vec<usize>| -> i64 {
                readers.iter().zip(&inputs).map(|(read, labels)| read(&pick(at, labels))).product()
            };
            space.iter().filter(|at| pick(at, &output) == cell).map(term).sum()
        });
    }
}

#[test]
fn ellipses_broadcast_and_the_implicit_result_is_sorted() {
    let (x, y) = (sample(&[2, 1, 2, 3]), sample(&[4, 3, 2]));
    let (a, b) = (reader(&x), reader(&y));
    check(einsum("...zj, ...jB", &[&x, &y]), &[2, 4, 2, 2], |at| {
        (0..3).map(|j| a(&[at[0], 0, at[3], j]) * b(&[at[1], j, at[2]])).sum()
    });
}

#[test]
fn affine_indices_take_the_largest_extent_that_fits() {
    let (x, w) = (sample(&[2, 8]), sample(&[3, 2, 3]));
    let (a, b) = (reader(&x), reader(&w));
    check(einsum("c(2*o+k),fck->fo", &[&x, &w]), &[3, 3], |at| {
        points(&[2, 3]).iter().map(|p| a(&[p[0], 2 * at[1] + p[1]]) * b(&[at[0], p[0], p[1]])).sum()
    });
    check(einsum("1(o-k+2),20k->o", &[&x, &w]), &[6], |at| {
        (0..3).map(|k| a(&[1, at[0] + 2 - k]) * b(&[2, 0, k])).sum()
    });
    check(einsum("0(i+1),1(7-3*i)->i", &[&x, &x]), &[3], |at| {
        a(&[0, at[0] + 1]) * a(&[1, 7 - 3 * at[0]])
    });
}

#[test]
fn a_sum_of_one_index_is_a_position_and_spaces_only_separate() {
    let x = arange(20);
    check(einsum("( i + 0 ), i -> i", &[&x, &arange(3)]), &[3], |at| (at[0] * at[0]) as i64);
    assert!(einsum("(i),i->i", &[arange(1), arange(3)]).error().is_some());
    for text in ["(1 2)", "i- >i", ". .."] {
        assert!(einsum(text, &[&x]).error().is_some(), "{text}");
    }
}

#[test]
fn other_operators_are_reordered_only_where_they_distribute() {
    let x = sample(&[3, 3]);
    let (a, chain) = (reader(&x), points(&[3, 3]));
    let terms = |at: &[usize]| -> Vec<_> {
        chain.iter().map(|p| [a(&[at[0], p[0]]), a(p), a(&[p[1], at[1]])]).collect()
    };
    let apply = |sum, product| Einsum::new(sum, product).apply("ij,jk,kl->il", &[&x; 3]);
    check(apply(Combiner::Maximum, Combiner::Add), &[3, 3], |at| {
        terms(at).iter().map(|term| term.iter().sum()).max().unwrap()
    });
    check(apply(Combiner::Minimum, Combiner::Multiply), &[3, 3], |at| {
        terms(at).iter().map(|term| term.iter().product()).min().unwrap()
    });
}

#[test]
fn the_order_avoids_an_impossible_intermediate() -> Result<()> {
    // From left to right, the first product would have 2^60 cells.
    let (long, other) = (raddle::ones(1 << 30, DType::F32), raddle::ones(1 << 30, DType::F32));
    assert_eq!(einsum("i,j,i,j", &[&long, &other, &long, &other]).extents()?, [0; 0]);
    Ok(())
}

#[test]
fn extents_may_be_run_time_values_and_results_have_gradients() -> Result<()> {
    let filter = jit(|x: &Array, n: &Array| einsum("(2*o+k),k->o", &[x.get(..n), arange(3)]));
    assert_eq!(filter.call(arange(9), 6)?.to_vec::<i64>()?, [5, 11]);
    assert_eq!(filter.call(arange(9), 3)?.to_vec::<i64>()?, [5]);
    assert!(filter.call(arange(9), 2).is_err());
    let slope = grad(|x: &Array| einsum("(2*o+k),k->", &[x, &(arange(3) + 1)]));
    let slope = slope(&raddle::zeros(6, DType::F64));
    assert_eq!(slope.to_vec::<f64>()?, [1.0, 2.0, 4.0, 2.0, 3.0, 0.0]);
    Ok(())
}

#[test]
fn grouped_strided_dilated_convolution_matches_its_definition() {
    let (x, w) = (sample(&[2, 4, 5, 4]), sample(&[6, 2, 2, 3]));
    let (a, b) = (reader(&x), reader(&w));
    let (stride, padding, dilation) = (vec![2, 1], vec![(1, 0), (1, 2)], vec![1, 2]);
    check(x.conv(&w, &ConvOptions { stride, padding, dilation, groups: 2 }), &[2, 6, 3, 3], |at| {
        let term = |tap: &Vec<usize>| {
            let row = (2 * at[2] + tap[1]).checked_sub(1)?;
            let column = (at[3] + 2 * tap[2]).checked_sub(1).filter(|&column| column < 4)?;
            Some(
                a(&[at[0], at[1] / 3 * 2 + tap[0], row, column])
                    * b(&[at[1], tap[0], tap[1], tap[2]]),
            )
        };
        points(&[2, 2, 3]).iter().filter_map(term).sum()
    });
}

#[test]
fn pooling_pads_with_the_neutral_element() -> Result<()> {
    let x = Array::from_slice(&[-4.0f32, -2.0, -6.0, -8.0], [1, 4]);
    assert_eq!(x.max_pool(&[2], &[2], &[(1, 1)]).to_vec::<f32>()?, [-4.0, -2.0, -8.0]);
    assert_eq!(x.avg_pool(&[2], &[2], &[(1, 1)]).to_vec::<f32>()?, [-2.0, -4.0, -4.0]);
    Ok(())
}
