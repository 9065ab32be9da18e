//! The pieces that programs are made of. Each extends a value by a few steps.

use super::generator::Generator;
use super::input::Fill;
use super::program::{Item, Named, Op};
use raddle::{Array, At, AxisList, ConvOptions, DType, Padding};

type Motif = fn(&mut Generator, usize) -> Option<usize>;

/// Each motif, after its weight.
pub const MOTIFS: &[(usize, Motif)] = &[
    (4, unary),
    (3, elementary),
    (8, arithmetic),
    (4, binary),
    (2, choice),
    (3, cast),
    (2, |g, x| g.push(Op::Unary(Named("materialize", Array::materialize)), &[x])),
    (7, view),
    (4, reshape),
    (4, join),
    (5, get),
    (7, update),
    (2, take_along_axis),
    (6, reduce),
    (4, normalise),
    (3, along),
    (7, matmul),
    (2, tensordot),
    (3, einsum),
    (4, conv),
    (2, slide),
    (3, all_pairs),
    (2, stencil),
    (2, mask),
    (7, derivative),
];

macro_rules! named {
    (|$x:ident: $own:ty $(, $y:ident: $other:ty)?| $($name:ident)*) => {
        named!(@each ($x: $own $(, $y: $other)?) $($name)*)
    };
    (@each $parameters:tt $($name:ident)*) => { &[$(named!(@one $parameters $name)),*] };
    (@one ($x:ident: $own:ty $(, $y:ident: $other:ty)?) $name:ident) => {
        Named(stringify!($name), (|$x: $own $(, $y: $other)?| $x.$name($($y)?)) as fn($own $(, $other)?) -> Array)
    };
}

fn unary(g: &mut Generator, x: usize) -> Option<usize> {
    let method = g
        .pick(named!(|x: &Array| negative negative abs sign bitwise_not logical_not floor
        ceil trunc round sqrt square square reciprocal is_nan is_finite signbit stop_gradient));
    g.push(Op::Unary(method), &[x])
}

fn elementary(g: &mut Generator, x: usize) -> Option<usize> {
    if g.one_in(6) {
        let method = g.pick(named!(|x: &Array, y: &Array| pow atan2 hypot));
        let y = g.partner(&g.shape(x), x)?;
        return g.push(Op::Rounded(Box::new(Op::Binary(method))), &[x, y]);
    }
    let method = g.pick(named!(|x: &Array| exp expm1 log log1p log2 log10 sin cos tan asin acos
        atan sinh cosh tanh tanh tanh asinh acosh atanh erf));
    g.push(Op::Rounded(Box::new(Op::Unary(method))), &[x])
}

fn combine(g: &mut Generator, x: usize, y: usize) -> Option<usize> {
    let method = g.pick(named!(|x: &Array, y: &Array| add add subtract multiply multiply maximum
        minimum));
    let operands = g.pick(&[[x, y], [y, x]]);
    g.push(Op::Binary(method), &operands)
}

fn arithmetic(g: &mut Generator, x: usize) -> Option<usize> {
    let y = g.partner(&g.shape(x), x)?;
    combine(g, x, y)
}

fn binary(g: &mut Generator, x: usize) -> Option<usize> {
    let method = g.pick(named!(|x: &Array, y: &Array| divide floor_divide remainder remainder pow
        bitwise_and bitwise_or bitwise_xor shift_left shift_right copysign logical_and equal less));
    let y = g.partner(&g.shape(x), x)?;
    let operands = g.pick(&[[x, y], [x, y], [y, x]]);
    g.push(Op::Binary(method), &operands)
}

/// `x` where `first` and `second` compare in some way, and something else elsewhere.
fn choose(g: &mut Generator, [first, second]: [usize; 2], x: usize) -> Option<usize> {
    let method = g.pick(named!(|x: &Array, y: &Array| equal not_equal less less_equal greater));
    let condition = g.push(Op::Binary(method), &[first, second])?;
    let y = g.partner(&g.shape(x), x)?;
    g.push(Op::Select, &[condition, x, y])
}

fn choice(g: &mut Generator, x: usize) -> Option<usize> {
    let compared = [g.partner(&g.shape(x), x)?, g.partner(&g.shape(x), x)?];
    choose(g, compared, x)
}

fn mask(g: &mut Generator, x: usize) -> Option<usize> {
    let (first, second, offset) = (g.axis(x)?, g.axis(x)?, g.rng.i64(-2..9));
    if g.one_in(3) {
        return g.push(Op::Lower(offset), &[x]);
    }
    let bound = match first == second {
        true => g.push(Op::Argument(offset), &[])?,
        false => g.push(Op::Iota(second), &[x])?,
    };
    let positions = g.push(Op::Iota(first), &[x])?;
    choose(g, [positions, bound], x)
}

fn cast(g: &mut Generator, x: usize) -> Option<usize> {
    let dtype = g.pick(&DType::REAL);
    let is_alike = dtype.bytes() == g.dtype(x).bytes() && g.rng.bool();
    g.push(if is_alike { Op::Bitcast(dtype) } else { Op::Cast(dtype) }, &[x])
}

fn shuffled_axes(g: &mut Generator, rank: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..rank).collect();
    g.rng.shuffle(&mut order);
    order
}

fn windows(g: &mut Generator, axis: usize) -> Op {
    let (length, step, dilation) = (g.rng.usize(1..6), g.pick(&[1, 1, 2, 3]), g.pick(&[1, 1, 2]));
    Op::Windows { axis: axis as isize, length, step, dilation }
}

fn view(g: &mut Generator, x: usize) -> Option<usize> {
    let rank = g.shape(x).len();
    let op = match g.rng.u8(..9) {
        0..=3 => Op::Permute(shuffled_axes(g, rank)),
        4 | 5 => Op::Flip(g.axis(x)?),
        6 => Op::Diagonal(g.rng.isize(-2..3)),
        7 => g.axis(x).map(|axis| windows(g, axis))?,
        _ => Op::Broadcast(g.rng.usize(..=rank), g.extent_beside(g.shape(x).iter().product())),
    };
    g.push(op, &[x])
}

fn reshape(g: &mut Generator, x: usize) -> Option<usize> {
    let (axis, shape) = (g.axis(x)?, g.shape(x));
    let op = match g.rng.u8(..5) {
        0 => Op::Regroup,
        1 | 2 if axis + 1 < shape.len() => Op::Merge(axis),
        _ => {
            let divisors = (2..=shape[axis]).filter(|&x| shape[axis].is_multiple_of(x));
            Op::Split(axis, g.rng.choice(divisors.collect::<Vec<_>>())?)
        }
    };
    g.push(op, &[x])
}

fn pad(g: &mut Generator, x: usize) -> Option<usize> {
    let mut width = || g.pick(&[0, 0, 1, 2, 5]);
    let widths: Vec<_> = (0..5).map(|_| (width(), width())).collect();
    let padding = g.pick::<Named<fn() -> Padding>>(&[
        Named("0", || 0.into()),
        Named("0", || 0.into()),
        Named("1", || 1.into()),
        Named("Edge", || Padding::Edge),
        Named("Reflect", || Padding::Reflect),
        Named("Wrap", || Padding::Wrap),
    ]);
    g.push(Op::Pad(widths[..g.shape(x).len()].to_vec(), padding), &[x])
}

fn join(g: &mut Generator, x: usize) -> Option<usize> {
    let (axis, kind) = (g.axis(x)?, g.rng.u8(..8));
    let op = match kind {
        0..=2 => Op::Concatenate(axis as isize),
        3 => Op::Stack((axis + g.rng.usize(..2)) as isize),
        4 => Op::Roll(g.rng.i64(-9..20), axis as isize),
        5 => Op::Repeat(g.rng.usize(1..4), axis as isize),
        _ => return pad(g, x),
    };
    let mut parts = vec![x];
    for _ in 0..if kind <= 3 { g.rng.usize(1..4) } else { 0 } {
        let mut shape = g.shape(x);
        if kind < 3 && g.rng.bool() {
            shape[axis] = g.extent().min(shape[axis]);
        }
        let part = g.shaped(&shape, x)?;
        parts.push(if g.rng.bool() { part } else { arithmetic(g, part)? });
    }
    g.rng.shuffle(&mut parts);
    g.push(op, &parts)
}

/// Positions of this shape along an axis of `x`, given or computed.
fn positions(g: &mut Generator, x: usize, axis: usize, shape: &[usize]) -> Option<usize> {
    let extent = g.shape(x)[axis];
    if g.one_in(4) {
        let source = g.shaped(shape, x)?;
        return g.push(Op::Positions(axis as isize), &[source, x]);
    }
    let dtype = g.pick(&DType::REAL);
    let fits = dtype.is_integer() && dtype.integer_range().1 > extent as i128 + 9;
    g.filled(if fits { dtype } else { DType::I32 }, shape, Fill::Positions(extent))
}

/// An index into `x`, and its operands.
fn index(g: &mut Generator, x: usize) -> Option<(Vec<Item>, Vec<usize>)> {
    let (mut items, mut operands, shape) = (Vec::new(), Vec::new(), g.shape(x));
    let (gathers, is_dynamic) = (g.one_in(3), g.one_in(3));
    let mut batch = vec![g.extent_beside(shape.iter().skip(1).product())];
    batch.extend(g.one_in(4).then(|| g.rng.usize(1..4)));
    for (axis, &extent) in shape.iter().enumerate() {
        let extent = extent as i64;
        let (step, short) = (g.pick(&[1, 1, 1, 1, 2, 3, -1, -2]), g.rng.i64(0..=extent / 3 + 1));
        let (low, high) =
            (g.pick(&[short, short - extent]), g.pick(&[extent - short, -1, extent + 2]));
        let (start, stop) = if step > 0 { (low, high) } else { (high, low) };
        let position = g.rng.i64(-extent..extent.max(1));
        let (item, argument) = match g.rng.u8(..8) {
            0..=3 if gathers => {
                operands.push(positions(g, x, axis, &batch)?);
                (Item::Array, None)
            }
            0 if is_dynamic => (Item::Array, Some(position)),
            1 if is_dynamic => (Item::From(step), Some(start)),
            2 if is_dynamic => (Item::To(step), Some(stop)),
            3 if is_dynamic => {
                let length = g.pick(&[1, extent / 2, extent - 1]).clamp(0, extent);
                (Item::Window(length as usize), Some(g.rng.i64(0..=extent - length)))
            }
            0 | 4 if g.rng.bool() => (Item::At(position), None),
            1..=5 => {
                (Item::Range(g.pick(&[Some(start), None]), g.pick(&[Some(stop), None]), step), None)
            }
            _ => (Item::All, None),
        };
        if let Some(value) = argument {
            operands.push(g.push(Op::Argument(value), &[])?);
        }
        items.push(item);
        items.extend(g.one_in(20).then_some(Item::NewAxis));
    }
    Some((items, operands))
}

fn get(g: &mut Generator, x: usize) -> Option<usize> {
    let (items, operands) = index(g, x)?;
    g.push(Op::Get(items), &[&[x], &operands[..]].concat())
}

/// The new values are often made from the same cells, or from others that the update overwrites.
fn update(g: &mut Generator, x: usize) -> Option<usize> {
    let (items, operands) = index(g, x)?;
    let (axis, kind) = (g.axis(x)?, g.rng.u8(..7));
    let source = match kind {
        0 => g.push(Op::Flip(axis), &[x])?,
        1 => g.shaped(&g.shape(x), x)?,
        _ => x,
    };
    let old = g.push(Op::Get(items.clone()), &[&[source], &operands[..]].concat())?;
    let values = match kind {
        0 if g.rng.bool() => g.axis(old).and_then(|axis| g.push(Op::Flip(axis), &[old]))?,
        0 | 1 => old,
        2 => arithmetic(g, old)?,
        3 => normalise(g, old)?,
        _ => g.partner(&g.shape(old), x)?,
    };
    let method = g.pick(named!(|x: At, y: &Array| set set set add add multiply min max));
    g.push(Op::Update(items, method), &[&[x, values], &operands[..]].concat())
}

/// Combines two shifted parts of `x`, and sometimes writes the result over one of them.
fn stencil(g: &mut Generator, x: usize) -> Option<usize> {
    let (axis, shift) = (g.axis(x)?, g.pick(&[1, 1, 2, 9]));
    let parts = [Item::Range(Some(shift), None, 1), Item::Range(None, Some(-shift), 1)]
        .map(|item| [vec![Item::All; axis], vec![item]].concat());
    let [first, second] = parts.clone().map(|items| g.push(Op::Get(items), &[x]));
    let combined = combine(g, first?, second?)?;
    if g.rng.bool() {
        return Some(combined);
    }
    let op = Op::Update(g.pick(&parts), g.pick(named!(|x: At, y: &Array| set add)));
    let values = g.pick(&[first?, second?, combined]);
    g.push(op, &[x, values])
}

fn take_along_axis(g: &mut Generator, x: usize) -> Option<usize> {
    let (axis, mut shape) = (g.axis(x)?, g.shape(x));
    shape[axis] = g.pick(&[1, 3, shape[axis]]);
    let positions = positions(g, x, axis, &shape)?;
    g.push(Op::TakeAlong(axis as isize), &[x, positions])
}

fn reduction(g: &mut Generator, x: usize, keep: bool) -> Option<usize> {
    let mut axes = shuffled_axes(g, g.shape(x).len());
    axes.truncate(g.pick(&[1, 1, 1, 2, 2, 5]));
    let method = g.pick(named!(|x: &Array, y: AxisList| sum sum sum sum sum mean prod max max min
        all any argmax argmin));
    g.push(Op::Reduce(method, axes.iter().map(|&axis| axis as isize).collect(), keep), &[x])
}

fn reduce(g: &mut Generator, x: usize) -> Option<usize> {
    let keep = g.one_in(3);
    reduction(g, x, keep)
}

/// The shape of softmax and of the norms: a reduction that is broadcast back.
fn normalise(g: &mut Generator, x: usize) -> Option<usize> {
    let reduced = reduction(g, x, true)?;
    combine(g, x, reduced)
}

fn along(g: &mut Generator, x: usize) -> Option<usize> {
    let method =
        g.pick(named!(|x: &Array, y: isize| cumsum cumsum cumprod cummax cummin sort argsort));
    let axis = g.axis(x)?;
    g.push(Op::Along(method, axis as isize), &[x])
}

/// A value of this shape that is stored in some other order of axes, or computed.
fn operand(g: &mut Generator, shape: &[usize], other: usize) -> Option<usize> {
    let value = if g.one_in(3) {
        let order = shuffled_axes(g, shape.len());
        let mut stored = shape.to_vec();
        order.iter().zip(shape).for_each(|(&axis, &extent)| stored[axis] = extent);
        let stored = g.shaped(&stored, other)?;
        g.push(Op::Permute(order), &[stored])?
    } else {
        g.shaped(shape, other)?
    };
    if g.one_in(5) { arithmetic(g, value) } else { Some(value) }
}

/// The extent of a new axis in a product with `x` that sums over `summed` cells.
fn columns(g: &mut Generator, x: usize, summed: usize) -> usize {
    let cells: usize = g.shape(x).iter().product();
    g.extent_beside((cells / 16).max(summed).max(cells / summed.max(1)))
}

fn matmul(g: &mut Generator, x: usize) -> Option<usize> {
    let (own, is_left) = (g.shape(x), g.rng.bool());
    let batch = own.len().saturating_sub(2);
    let summed = *if is_left { own.last() } else { own.get(batch) }?;
    let free = columns(g, x, summed);
    let mut shape = if g.rng.bool() { own[..batch].to_vec() } else { Vec::new() };
    match (g.one_in(8), is_left) {
        (true, _) => shape = vec![summed],
        (false, true) => shape.extend([summed, free]),
        (false, false) => shape.extend([free, summed]),
    }
    let y = operand(g, &shape, x)?;
    g.push(Op::Matmul, &if is_left { [x, y] } else { [y, x] })
}

fn contract(g: &mut Generator, x: usize, axes: Vec<usize>) -> Option<usize> {
    let mut shape: Vec<_> = axes.iter().map(|&axis| g.shape(x)[axis]).collect();
    shape.push(columns(g, x, shape.iter().product()));
    let y = operand(g, &shape, x)?;
    g.push(Op::Tensordot(axes.clone(), (0..axes.len()).collect()), &[x, y])
}

fn tensordot(g: &mut Generator, x: usize) -> Option<usize> {
    let mut axes = shuffled_axes(g, g.shape(x).len());
    axes.truncate(g.rng.usize(..3));
    contract(g, x, axes)
}

fn einsum(g: &mut Generator, x: usize) -> Option<usize> {
    let own = g.shape(x);
    let (mut shared, mut kept) = (shuffled_axes(g, own.len()), shuffled_axes(g, own.len() + 1));
    shared.truncate(g.rng.usize(1..4));
    kept.truncate(g.rng.usize(own.len().saturating_sub(1)..own.len() + 2));
    let mut shape: Vec<_> = shared.iter().map(|&axis| own[axis]).collect();
    shape.push(columns(g, x, shape.iter().product()));
    shared.push(own.len());
    let y = operand(g, &shape, x)?;
    let [own, shared, kept] = [(0..own.len()).collect(), shared, kept]
        .map(|axes| axes.iter().map(|&axis| char::from(b'a' + axis as u8)).collect::<String>());
    g.push(Op::Einsum(format!("{own},{shared}->{kept}")), &[x, y])
}

fn conv(g: &mut Generator, x: usize) -> Option<usize> {
    let x = if g.shape(x).len() < 3 { g.push(Op::Broadcast(0, 1), &[x])? } else { x };
    let own = g.shape(x);
    let channels = *own.get(1)?;
    let groups = if channels % 2 == 0 { g.pick(&[1, 2]) } else { g.pick(&[1, 1, channels]) };
    let mut shape = vec![groups * g.pick(&[1, 3, 8, 17]), channels / groups];
    shape.extend(own[2..].iter().map(|_| g.rng.usize(1..4)));
    let kernel = operand(g, &shape, x)?;
    let options = ConvOptions::default().groups(groups).padding(g.rng.usize(..3));
    let options = options.stride(g.pick(&[1, 1, 2, 3])).dilation(g.pick(&[1, 1, 2]));
    g.push(Op::Conv(options), &[x, kernel])
}

/// Windows along some axes, contracted together with the others or reduced.
fn slide(g: &mut Generator, x: usize) -> Option<usize> {
    let mut x = if g.rng.bool() { pad(g, x)? } else { x };
    let mut axes = shuffled_axes(g, g.shape(x).len());
    let slid = axes.split_off(axes.len().checked_sub(g.rng.usize(1..3))?);
    axes.truncate(1);
    for axis in slid {
        axes.push(g.shape(x).len());
        let op = windows(g, axis);
        x = g.push(op, &[x])?;
    }
    if g.one_in(3) { reduce(g, x) } else { contract(g, x, axes) }
}

/// Distances, max-plus products and the like: every row of `x` against every row of another matrix.
fn all_pairs(g: &mut Generator, x: usize) -> Option<usize> {
    let own = g.shape(x);
    let (last, summed) = (own.len().checked_sub(1)?, *own.last()?);
    let rows = g.extent_beside(own.iter().product::<usize>() / 2);
    let is_across = g.rng.bool();
    let y = operand(g, &if is_across { [summed, rows] } else { [rows, summed] }, x)?;
    let x = g.push(Op::Broadcast(last + usize::from(is_across), 1), &[x])?;
    let mut pairs = combine(g, x, y)?;
    if g.rng.bool() {
        let method = g.pick(named!(|x: &Array| abs square));
        pairs = g.push(Op::Unary(method), &[pairs])?;
    }
    let method = g.pick(named!(|x: &Array, y: AxisList| sum sum max min));
    g.push(Op::Reduce(method, vec![if is_across { -2 } else { -1 }], false), &[pairs])
}

fn derivative(g: &mut Generator, y: usize) -> Option<usize> {
    let needed = g.program.needed_by(&[y]);
    let is_source =
        |&x: &usize| needed[x] && g.dtype(x).is_float() && !g.oracle.values[x].is_weak();
    let sources: Vec<_> = (0..y).filter(is_source).collect();
    let x = g.rng.choice(sources).filter(|_| g.dtype(y).is_float())?;
    let (op, like) = g.pick(&[(Op::Jvp, x), (Op::Vjp, y), (Op::Vjp, y), (Op::Vjp, y)]);
    let seed = g.partner(&g.shape(like), like)?;
    let derivative = g.push(op, &[x, y, seed])?;
    if like == y && g.rng.bool() { combine(g, x, derivative) } else { Some(derivative) }
}
