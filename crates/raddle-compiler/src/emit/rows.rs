//! Reductions along short rows. The lanes of a vector's worth of rows are combined together, as they are
//! transposed, which takes one operation a row rather than one for each halving. The rounding is the same.

use super::accumulate::{merge, neutral, write};
use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point, Span};
use super::stage::Workspace;
use raddle_kernel::{Address, Binary, Builder, Value, Values};

/// `accumulate` gives a row's accumulators, before their lanes are combined.
pub fn emit(
    builder: &mut Builder,
    kernel: &Kernel,
    (outer, rows): (&[Span], &Span),
    workspace: &Workspace,
    accumulate: &dyn Fn(&mut Builder, &Point) -> Values,
) {
    let (nest, lanes, vector_bytes) =
        (kernel.nest, kernel.lanes, kernel.scope.target().vector_bytes);
    let across = Kernel { vector: Some(rows.iterator), ..kernel.clone() };
    let like = neutral(builder, nest, lanes);
    let row_bytes = vector_bytes * like.len();
    let start = workspace.reserve(builder, row_bytes * usize::from(lanes));
    let slots = |builder: &mut Builder, row: Value| {
        let offset = builder.binary_with(Binary::Multiply, row, row_bytes as i64);
        let base = builder.add(start, offset);
        (0..like.len()).map(move |output| Address::new(base, (output * vector_bytes) as i32))
    };
    let keep = |builder: &mut Builder, row: Value, values: &[Value]| {
        slots(builder, row).zip(values).for_each(|(slot, &value)| builder.store(slot, value));
        Values::new()
    };
    let [zero, all] = [0, lanes].map(|number| builder.index(number.into()));
    let remainders = kernel.scope.remainders(&rows.extent, lanes.into());
    if remainders[..] != [0] && rows.extent.least(kernel.scope) < lanes.into() {
        builder.for_loop((zero, all, 1), &[], |builder, row, _| keep(builder, row, &like));
    }
    let end = kernel.scope.value(builder, &rows.extent);
    kernel.loops(builder, outer, &kernel.origin(), &[], &mut |builder, point, _| {
        builder.for_loop((zero, end, lanes.into()), &[], |builder, first, _| {
            let left = builder.subtract(end, first);
            let count = (remainders[..] != [0]).then(|| builder.binary(Binary::Lesser, left, all));
            builder.for_loop((zero, count.unwrap_or(all), 1), &[], |builder, row, _| {
                let position = builder.add(first, row);
                let values = accumulate(builder, &point.at(rows.iterator, position));
                keep(builder, row, &values)
            });
            let values = combined(builder, kernel, (0, 1), &|builder, row| {
                let row = builder.index(row.into());
                slots(builder, row)
                    .zip(&like)
                    .map(|(slot, &like)| builder.load(builder.kind(like), slot))
                    .collect()
            });
            write(
                builder,
                &mut Evaluation::new(&across, &Point { count, ..point.at(rows.iterator, first) }),
                &values,
            );
            Values::new()
        })
    });
}

/// The rows `first`, `first + step` and so on, each in `step` lanes.
fn combined(
    builder: &mut Builder,
    kernel: &Kernel,
    (first, step): (u8, u8),
    load: &dyn Fn(&mut Builder, u8) -> Values,
) -> Values {
    if step == kernel.lanes {
        return load(builder, first);
    }
    let [even, odd] =
        [first, first + step].map(|first| combined(builder, kernel, (first, 2 * step), load));
    let [low, high] = [0, step].map(|half| -> Values {
        let pick = |lane: u8| {
            if lane & step == 0 { lane + half } else { kernel.lanes + lane - step + half }
        };
        even.iter().zip(&odd).map(|(&x, &y)| builder.shuffle(x, y, pick)).collect()
    });
    merge(builder, kernel.nest, &low, &high)
}
