//! Bad arguments give an error that names the operation, the values and the caller's line.

use raddle::nn::{self, BatchNorm, Embedding, GroupNorm, LayerNorm, Linear, Mask, Statistics};
use raddle::optim::{Adam, Sgd, clip_by_global_norm, clip_by_value};
use raddle::random::{self, Key};
use raddle::{Array, ConvOptions, DType, Ellipsis, ErrorKind, Padding, Size, Slice};
use raddle::{arange, concatenate, einsum, eye_offset, jit, range, stack, zeros};

/// Reading the array, or calling the function, must fail at the line of this macro's call.
macro_rules! fails {
    ($array:expr => $kind:ident, $text:expr) => {
        let error = $array.to_bytes().expect_err("this must fail");
        assert!(error.to_string().starts_with($text), "{error}");
        assert_eq!(error.kind(), ErrorKind::$kind, "{error}");
        assert_eq!((error.line().file, error.line().line), (file!(), line!()), "{error}");
    };
}

fn matrix() -> Array {
    zeros([2, 3], DType::F32)
}

/// `function` of a traced integer.
fn traced(value: impl Into<Array>, function: impl Fn(&Array) -> Array + Send + Sync) -> Array {
    jit(|x: &Array| function(x)).call(value.into()).unwrap_or_else(Array::failed)
}

#[test]
#[rustfmt::skip]
fn shapes_and_types() {
    let (x, bytes) = (matrix(), zeros(2, DType::U8));
    fails!((&x + x.mt()).exp().sum(0) => Shape, "add: the shapes [2, 3] and [3, 2] do not broadcast");
    fails!(x.matmul(&x) => Shape, "matmul: axis 1 of [2, 3] has 3 cells, and axis 0 of [2, 3] 2");
    fails!(x.sum(2) => Shape, "sum: there is no axis 2 in an array of rank 2");
    fails!(x.mean([1, -1]) => Shape, "mean: [1, -1] names axis 1 twice");
    fails!(x.get(..0).argmax(0) => Shape, "argmax: axis 0 of [0, 3] is empty");
    fails!(x.reshape([4, -1]) => Shape, "reshape: the shape [2, 3] cannot become [4, -1]");
    fails!(x.reshape([-1, -1]) => Shape, "reshape: the shape [2, 3] cannot become [-1, -1]");
    fails!(x.split::<2>(1)[0] => Shape, "split: 3 cells do not split into 2 equal parts");
    fails!(stack(&[&x, &x.mt()], 0) => Shape, "stack: the shapes [2, 3] and [3, 2] do not join");
    fails!(concatenate(&[&x; 0], 0) => Value, "concatenate: there are no arrays");
    fails!(&x & 1 => Type, "bitwise_and: not defined on f32 and i64");
    fails!(&bytes + 256 => Value, "add: the integer 256 does not fit u8");
    fails!(zeros([2, -3], DType::I8) => Shape, "zeros: the shape [2, -3] has the negative extent -3");
    fails!(x.conv(&x, &ConvOptions::default()) => Shape, "conv: the input [2, 3] and the kernel");
    fails!(Linear::new(&Key::new(0), 2, 2).forward(&x) => Shape, "Linear::forward: axis 1 of [2, 3]");
    fails!(nn::mse(&x, &x.get(0)) => Shape, "mse: the targets have the shape [3], not [2, 3]");
    fails!(random::normal(&Key { words: bytes }, 1, DType::F32) => Type, "normal: a key is u32[2]");
}

#[test]
#[rustfmt::skip]
fn layers_of_the_wrong_size() {
    let (x, key, running) = (matrix(), Key::new(0), Statistics::new);
    fails!(LayerNorm::new(1).forward(&x) => Shape, "LayerNorm::forward: the weight [1] does not fit axis 1 of the input [2, 3]");
    fails!(GroupNorm::new(1, 1).forward(&x) => Shape, "GroupNorm::forward: the weight [1] does not fit axis 1");
    fails!(BatchNorm::new(1).train(&x, &running(3)).0 => Shape, "BatchNorm::train: the weight [1] does not fit");
    fails!(BatchNorm::new(3).train(&x, &running(1)).0 => Shape, "BatchNorm::train: the running statistic [1]");
    fails!(BatchNorm::new(3).forward(&x, &running(1)) => Shape, "BatchNorm::forward: the variance [1]");
    fails!(Linear::new(&key, 1 << 48, 2).weight => Limit, "Linear::new: the shape");
    fails!(Embedding::new(&key, 3, 2).forward(&(arange(2) - 1)) => Index, "Embedding::forward: index -1 is negative");
    fails!(Embedding::new(&key, 3, 2).forward(&arange(4)) => Index, "Embedding::forward: index 3 is out of range");
    fails!(nn::attention(&x, &x.mt(), &x, Mask::None) => Shape, "attention: the queries [2, 3], keys [3, 2] and values [2, 3] have the depths 3 and 2");
    fails!(nn::attention(&x, &x, &x.mt(), Mask::None) => Shape, "attention: the queries [2, 3], keys [2, 3] and values [3, 2] pair 2 keys with 3");
    fails!(x.max_pool(&[4], &[1], &[]) => Shape, "max_pool: a window spans 4 cells, and axis 1 of [2, 3] has only 3");
}

#[test]
#[rustfmt::skip]
fn optimisers() {
    let (x, sgd, adam) = (matrix(), Sgd::new(0.1, f64::NAN), Adam::adamw(0.1, -1.0));
    fails!(sgd.step(&x, &x.mt(), &sgd.init(&x)).0 => Shape, "Sgd::step: the model is [2, 3], and its gradient");
    fails!(sgd.step(&x, &x, &sgd.init(&x)).0 => Value, "Sgd::step: the momentum must be at least 0, not NaN");
    fails!(adam.step(&x, &x, &adam.init(&x)).0 => Value, "Adam::step: the weight decay must be at least 0, not -1");
    fails!(clip_by_global_norm(&x, -1.0) => Value, "clip_by_global_norm: the limit must be at least 0, not -1");
    fails!(clip_by_value(&x, &x) => Shape, "clip_by_value: the limit is a scalar, not [2, 3]");
}

#[test]
#[rustfmt::skip]
fn indices() {
    let (x, picks) = (matrix(), Array::from_slice(&[0i8, -4], [2]));
    fails!(x.get((0, 3)) => Index, "get: index 3 is out of range for axis 1 of extent 3");
    fails!(x.get((.., &picks)) => Index, "get: index -4 is out of range for axis 1 of extent 3");
    fails!(arange(2).reshape([1, 2]).get(arange(2)) => Index, "get: index 1 is out of range");
    fails!(x.at(&picks).add(1) => Index, "add: index -4 is out of range for axis 0 of extent 2");
    fails!(x.take(Array::from_slice(&[u64::MAX], [1]), 0) => Index, "take: index 18446744073709551615");
    fails!(x.get(..0).get(&picks) => Index, "get: axis 0 is empty");
    fails!(x.get((0, 0, 0)) => Index, "get: 3 indices are too many for [2, 3]");
    fails!(x.get((Ellipsis, Ellipsis)) => Index, "get: an index has 2 ellipses");
    fails!(x.get(Slice::from(..).step(0)) => Value, "get: a slice's step cannot be 0");
    fails!(x.get(&x) => Type, "get: indices must be integers, not f32");
    fails!(x.get(arange(3).less(1)) => Index, "get: the mask has 3 cells for axis 0 of extent 2");
    fails!(nn::cross_entropy(&x, &picks) => Index, "cross_entropy: the label -4 is not one of 3");
}

#[test]
#[rustfmt::skip]
fn values_known_only_at_run_time() {
    let (x, key) = (matrix(), Key::new(0));
    fails!(traced(-3, |i| x.get(i)) => Index, "get: index -3 is out of range for axis 0 of extent 2");
    fails!(traced(u64::MAX, |i| x.get(i)) => Index, "get: index 18446744073709551615 is out");
    fails!(traced(0, |n| x.get(..n).get(arange(1))) => Index, "get: axis 0 is empty");
    fails!(traced(0, |n| x.get(..n).max(..)) => Shape, "max: axis 0 of");
    fails!(traced(1, |n| x.get(..n) + &x) => Shape, "add: the shapes");
    fails!(traced(1, |n| x.get(..n).reshape([2, 3])) => Shape, "reshape: the shape");
    fails!(traced(-1, |n| zeros(2, DType::U8) * n) => Value, "multiply: the integer -1 does not fit u8");
    fails!(traced(0, |n| random::integers(&key, 1, 0, n, DType::I32)) => Value, "integers: 0..0 is empty");
}

#[test]
#[rustfmt::skip]
fn einsums() {
    let x = [matrix()];
    fails!(einsum("ii", &x) => Shape, "einsum: the index `i` has extents 2 and 3, in operands of [[2, 3]]");
    fails!(einsum("ijk", &x) => Shape, "einsum: operand 0 is [2, 3], with 3 indices");
    fails!(einsum("ij,j", &x) => Value, "einsum: 2 operands are named, and 1 passed");
    fails!(einsum("ij->k", &x) => Value, "einsum: the result's `k` is in no operand");
    fails!(einsum("i3", &x) => Shape, "einsum: axis 1 of operand 0 has 3 cells, and is read at 3");
    fails!(einsum("i(j-1)", &x) => Shape, "einsum: axis 1 of operand 0 is read at -1");
    fails!(einsum("i(o+k)", &x) => Shape, "einsum: nothing fixes the extent of `k`");
    fails!(einsum("i(2j)", &x) => Value, "einsum: in \"i(2j)\", parentheses must hold a sum");
}

#[test]
fn a_size_cannot_leave_its_trace() {
    let escaped = std::sync::Mutex::new(Size::ZERO);
    traced(1, |n| {
        *escaped.lock().unwrap() = n.to_size().unwrap();
        n.clone()
    });
    let size = escaped.into_inner().unwrap();
    for array in [zeros(&size, DType::F32), matrix().get(..&size), matrix() * &size] {
        assert_eq!(array.error().map(|error| error.kind()), Some(ErrorKind::Trace));
    }
}

#[test]
fn extreme_arguments_neither_panic_nor_reach_a_primitive() {
    let (x, key) = (matrix(), Key::new(0));
    let image = zeros([1, 2, 3], DType::F32);
    for n in [i64::MIN, -(1 << 48), -1, 0, 1, 33, 1 << 48, i64::MAX] {
        let (signed, unsigned, options) = (n as isize, n as usize, ConvOptions::default);
        let arrays = [
            x.reshape([n, n, -1]),
            x.get(..0).reshape([n, n, 0]),
            x.broadcast_to([n, n, 2, 3]),
            x.expand_dims(n),
            x.move_axis(signed, 0),
            x.diagonal(signed),
            x.tril(n),
            x.roll(n, 0),
            x.get(..0).tile([n, n]),
            x.repeat(n, 1),
            x.pad(&[(n, n)], 0),
            x.pad(&[(0, n)], Padding::Wrap),
            x.windows(0, n, 1, 1),
            x.windows(0, 1, unsigned, unsigned),
            x.get((n, Slice::new(n, n).step(signed))),
            x.narrow(1, n, n),
            x.max_pool(&[unsigned], &[unsigned], &[(unsigned, 0)]),
            image.conv(&image, &options().stride(unsigned).dilation(unsigned)),
            image.conv(&image, &options().groups(unsigned)),
            arange(n).one_hot(n, DType::F32),
            eye_offset(n, 2, n, DType::Bool),
            range(n, 0, n, DType::I64),
            Array::cycling(&[1, 2], [n, n]),
            random::integers(&key, [n], n, i64::MAX, DType::I64),
            random::permutation(&key, n),
            einsum(&format!("i({n}*j+{n})"), &[&x]),
        ];
        for (row, error) in arrays.iter().map(Array::error).enumerate() {
            assert_ne!(error.map(|error| error.kind()), Some(ErrorKind::Internal), "{row}, {n}");
        }
    }
}
