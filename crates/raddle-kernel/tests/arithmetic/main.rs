//! Every scalar operation on every type, against `ScalarOp::evaluate`.

mod harness;
mod samples;

use fastrand::Rng;
use harness::{Column, is_same, run};
use raddle_base::{BinaryOp, Comparison, DType, Scalar, ScalarOp, UnaryOp};
use raddle_kernel::arithmetic::{cost, lanes_bytes};
use samples::{random, special, thresholds};

fn is_exact(op: ScalarOp, dtype: DType) -> bool {
    use {BinaryOp::*, UnaryOp::*};
    match op {
        ScalarOp::Unary(Negate | Abs | Sign | Not | Floor | Ceil | Trunc | Round | Sqrt) => true,
        ScalarOp::Unary(_) | ScalarOp::Binary(Power | Atan2 | Hypot) => !dtype.is_float(),
        _ => true,
    }
}

/// Whether an elementary function's result is within 2 ULP, and has the right sign.
fn is_close(op: ScalarOp, operands: &[Scalar], got: Scalar) -> bool {
    let want = op.evaluate(operands);
    if got.to_float().is_nan() || want.to_float().is_nan() || want.to_float().is_infinite() {
        return is_same(got, want);
    }
    let steps = got.bits().abs_diff(want.bits());
    match got.dtype() {
        DType::F32 => {
            let wide: Vec<_> = operands.iter().map(|operand| operand.cast(DType::F64)).collect();
            let exact = op.evaluate(&wide).to_float();
            let ulp = exact.abs().log2().floor().max(-126.0).exp2() * f64::from(f32::EPSILON);
            steps <= 4 && (got.to_float() - exact).abs() <= 2.0 * ulp
        }
        DType::F64 => steps <= 2,
        _ => steps <= 1,
    }
}

/// Describes the first row that is wrong, or that depends on the number of lanes.
fn fault(op: ScalarOp, columns: &[Column]) -> Option<String> {
    let dtypes: Vec<_> = columns.iter().map(Column::dtype).collect();
    let widths = [4, 8, 16].into_iter().filter(|&lanes| lanes_bytes(op, &dtypes) * lanes <= 64);
    let vectors: Vec<_> = widths.map(|lanes| run(op, columns, lanes as u8)).collect();
    run(op, columns, 1).into_iter().enumerate().find_map(|(row, got)| {
        let operands: Vec<_> = columns.iter().map(|column| column.at(row)).collect();
        let want = op.evaluate(&operands);
        // Widening an `f16` makes a signalling NaN quiet.
        let is_quietened = dtypes[0] == DType::F16 && operands[0].to_float().is_nan();
        let is_right = match is_exact(op, dtypes[0]) {
            _ if is_quietened && matches!(op, ScalarOp::Bitcast(_)) => {
                got.bits() | 0x200 == want.bits() | 0x200
            }
            true => is_same(got, want),
            false => is_close(op, &operands, got),
        };
        let in_vectors: Vec<_> = vectors.iter().map(|vector| vector[row]).collect();
        (!is_right || in_vectors.iter().any(|&other| !is_same(got, other))).then(|| {
            format!("{op:?}{operands:?} is {want}, not {got} or, in vectors, {in_vectors:?}")
        })
    })
}

/// Checks each of `ops` on each type that it accepts, on every table that `tables` makes.
fn check(
    ops: impl IntoIterator<Item = ScalarOp>,
    tables: impl Fn(DType, &mut Rng) -> Vec<Vec<Column>>,
) {
    let mut rng = Rng::with_seed(1);
    let tables: Vec<_> =
        DType::REAL.into_iter().flat_map(|dtype| tables(dtype, &mut rng)).collect();
    let mut faults = Vec::new();
    for op in ops {
        let accepted = tables.iter().filter(|columns| {
            op.result(&columns.iter().map(Column::dtype).collect::<Vec<_>>()).is_some()
        });
        faults.extend(accepted.filter_map(|columns| fault(op, columns)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn randoms(dtype: DType, count: usize, rng: &mut Rng) -> Vec<Scalar> {
    (0..count).map(|_| random(dtype, rng)).collect()
}

fn one_column(dtype: DType, rng: &mut Rng) -> Vec<Vec<Column>> {
    let values = [special(dtype), thresholds(dtype), randoms(dtype, 2000, rng)].concat();
    vec![vec![Column::Loaded(values)]]
}

fn binary_ops() -> impl Iterator<Item = ScalarOp> {
    use Comparison::*;
    let comparisons = [Equal, NotEqual, Less, LessEqual].map(ScalarOp::Compare);
    BinaryOp::ALL.map(ScalarOp::Binary).into_iter().chain(comparisons)
}

#[test]
fn unary_operations() {
    check(UnaryOp::ALL.map(ScalarOp::Unary), one_column);
}

#[test]
fn casts() {
    check(
        DType::REAL.into_iter().flat_map(|to| [ScalarOp::Cast(to), ScalarOp::Bitcast(to)]),
        one_column,
    );
}

#[test]
fn binary_operations() {
    check(binary_ops(), |dtype, rng| {
        let values = special(dtype);
        let pairs = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y)));
        let columns: [Vec<_>; 2] = pairs.unzip::<_, _, Vec<_>, Vec<_>>().into();
        vec![
            columns.map(|known| Column::Loaded([known, randoms(dtype, 1000, rng)].concat())).into(),
        ]
    });
}

#[test]
fn binary_operations_with_a_constant() {
    check(binary_ops(), |dtype, rng| {
        let loaded = Column::Loaded([special(dtype), randoms(dtype, 28, rng)].concat());
        let constants = special(dtype).into_iter().map(Column::Constant);
        constants.flat_map(|c| [vec![loaded.clone(), c.clone()], vec![c, loaded.clone()]]).collect()
    });
}

#[test]
fn ternary_operations() {
    check([ScalarOp::Select, ScalarOp::MultiplyAdd], |dtype, rng| {
        let mut column = |dtype| Column::Loaded(randoms(dtype, 200, rng));
        [dtype, DType::Bool].map(|first| [first, dtype, dtype].map(&mut column).into()).into()
    });
}

#[test]
fn powers_are_accurate_up_to_overflow_and_underflow() {
    check([ScalarOp::Binary(BinaryOp::Power)], |dtype, rng| {
        let range = if dtype == DType::F64 { 1075.0 } else { 150.0 };
        let pair = |_| {
            let base = Scalar::from_float(dtype, (rng.f64() * 2.0 - 1.0).exp2());
            let exponent = range * (rng.f64() * 2.0 - 1.0) / base.to_float().log2();
            (base, Scalar::from_float(dtype, exponent))
        };
        let (bases, exponents) = (0..3000).map(pair).unzip();
        vec![vec![Column::Loaded(bases), Column::Loaded(exponents)]]
    });
}

#[test]
fn well_known_values_are_exact() {
    use UnaryOp::*;
    let cases = [
        (Exp, 0.0, 1.0),
        (Exp, -1e4, 0.0),
        (Exp, f64::NEG_INFINITY, 0.0),
        (Expm1, f64::NEG_INFINITY, -1.0),
        (Log, 1.0, 0.0),
        (Log2, 1024.0, 10.0),
        (Log10, 10.0, 1.0),
        (Log10, 1000.0, 3.0),
        (Sin, std::f64::consts::FRAC_PI_2, 1.0),
        (Cos, 0.0, 1.0),
        (Cos, std::f64::consts::PI, -1.0),
        (Acos, 1.0, 0.0),
        (Acos, -1.0, std::f64::consts::PI),
        (Atan, f64::INFINITY, std::f64::consts::FRAC_PI_2),
        (Cosh, 0.0, 1.0),
        (Acosh, 1.0, 0.0),
        (Tanh, f64::INFINITY, 1.0),
        (Erf, f64::NEG_INFINITY, -1.0),
    ];
    for dtype in [DType::F32, DType::F64] {
        for (op, x, want) in cases {
            let [x, want] = [x, want].map(|value| Scalar::from_float(dtype, value));
            assert_eq!(run(ScalarOp::Unary(op), &[Column::Loaded(vec![x])], 1), [want], "{op:?}");
        }
    }
}

#[test]
fn sines_stay_within_one() {
    let peak = std::f32::consts::FRAC_PI_2.to_bits();
    let angles = (peak - 8000..peak + 8000).map(|bits| f32::from_bits(bits).into());
    let sines = run(ScalarOp::Unary(UnaryOp::Sin), &[Column::Loaded(angles.collect())], 8);
    assert!(sines.iter().all(|sine| sine.to_float() <= 1.0));
}

#[test]
fn common_functions_stay_short() {
    use UnaryOp::*;
    for (op, most) in [(Exp, 17), (Log, 21), (Sin, 19), (Cos, 21), (Tanh, 31), (Erf, 26)] {
        let cost = cost(ScalarOp::Unary(op), &[DType::F32]);
        assert!(cost <= most, "{op:?} costs {cost}");
    }
}
