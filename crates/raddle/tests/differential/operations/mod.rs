//! One row for each public operation drives its value, type and derivative tests.

mod table;

use crate::cells::{array, families, numbers, on};
use crate::gpus::{gpus, on_device};
use fastrand::Rng;
use raddle::{Array, Backend, DType, ErrorKind, Tree, evaluate, jit, jvp, vjp};
use std::error::Error;

type Verdict = Result<(), Box<dyn Error>>;

struct Row {
    name: &'static str,
    call: fn(&Array, &Array) -> Array,
    types: &'static str,
    definition: Definition,
}

enum Definition {
    Cellwise { domain: (f64, f64), cell: fn(f64, f64) -> f64 },
    Listed { shape: &'static [usize], cells: &'static [f64] },
}

/// A few whole vectors and a tail.
const CELLS: usize = 37;

impl Row {
    /// The name of the result's type, or `None` if the operands are refused.
    fn result_type(&self, operands: DType) -> Option<&'static str> {
        let mut pairs = DType::REAL.into_iter().zip(self.types.split(' '));
        pairs.find(|&(dtype, name)| dtype == operands && name != "-").map(|pair| pair.1)
    }

    /// The narrow and the wide type that its values are checked in.
    fn dtypes(&self) -> [DType; 2] {
        match self.result_type(DType::F64) {
            Some(_) => [DType::F32, DType::F64],
            None => [DType::I32, DType::I64],
        }
    }

    fn operands(&self, dtype: DType) -> Vec<Array> {
        let Definition::Cellwise { domain: (low, high), .. } = self.definition else {
            return table::OPERANDS.map(|cells| array(dtype, &[2, 3], cells)).into();
        };
        // Predicates also meet ties and the special values.
        let special = [0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let is_predicate = self.result_type(DType::F64) == Some("bool");
        let mut rng = Rng::with_seed(1);
        let mut cell = |position: usize, stride: usize| match is_predicate && position < 30 {
            true => special[position / stride % special.len()],
            false => low + (high - low) * rng.f64(),
        };
        [1, 6].map(|stride| array(dtype, &[CELLS], (0..CELLS).map(|x| cell(x, stride)))).into()
    }
}

/// Reports every row that fails.
fn for_each_row(check: impl Fn(&Row) -> Verdict) {
    let failure = |row: &Row| check(row).err().map(|problem| format!("{}: {problem}", row.name));
    let failures: Vec<_> =
        table::CELLWISE.iter().chain(table::LISTED).filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn require_close(what: &str, cells: &[f64], expected: &[f64], tolerance: f64) -> Verdict {
    let is_close = |(x, y): (&f64, &f64)| (x - y).abs() <= tolerance * y.abs().max(1.0);
    match cells.len() == expected.len() && cells.iter().zip(expected).all(is_close) {
        true => Ok(()),
        false => Err(format!("{what} gives {cells:?}, not {expected:?}").into()),
    }
}

fn check_value(row: &Row, dtype: DType, backend: Backend) -> Verdict {
    let operands = row.operands(dtype);
    let (shape, expected) = match row.definition {
        Definition::Listed { shape, cells } => (shape, cells.to_vec()),
        Definition::Cellwise { cell, .. } => {
            let pairs = numbers(&operands[0])?.into_iter().zip(numbers(&operands[1])?);
            (&[CELLS][..], pairs.map(|(x, y)| cell(x, y)).collect())
        }
    };
    let tolerance = if dtype == DType::F32 { 3e-7 } else { 1e-15 };
    on(backend, 1, || {
        let [x, y] = [&operands[0], &operands[1]];
        for result in [(row.call)(x, y), jit(row.call).call(x, y)?] {
            if result.extents()? != shape {
                return Err(format!("the shape {:?} should be {shape:?}", result.shape()).into());
            }
            require_close(
                &format!("{dtype} on {backend:?}"),
                &numbers(&result)?,
                &expected,
                tolerance,
            )?;
        }
        Ok(())
    })
}

#[test]
fn values_match_their_definitions() {
    for_each_row(|row| {
        row.dtypes().into_iter().try_for_each(|dtype| {
            check_value(row, dtype, Backend::Reference)?;
            families().try_for_each(|family| check_value(row, dtype, family.fastest))
        })
    });
}

#[test]
fn values_are_the_same_on_gpus() {
    let rows: Vec<_> = table::CELLWISE.iter().chain(table::LISTED).collect();
    for device in gpus(0) {
        for wide in [false, true] {
            let operands: Vec<Vec<Array>> =
                rows.iter().map(|row| row.operands(row.dtypes()[usize::from(wide)])).collect();
            let apply = |operands: &Vec<Vec<Array>>| -> Vec<Array> {
                rows.iter().zip(operands).map(|(row, x)| (row.call)(&x[0], &x[1])).collect()
            };
            // What an operation makes for itself must follow its operands, whatever the default device is. Only the
            // rows that make arrays of their own need that changed.
            let there = operands.map_arrays(|x| x.to_device(device));
            let (mut results, mut makers) = (apply(&there), 0);
            for (result, made) in results.iter_mut().zip(on_device(device, || apply(&there))) {
                if result.error().is_some() || result.device() != device {
                    (*result, makers) = (made, makers + 1);
                }
            }
            assert_eq!(makers, 18);
            evaluate(&results).unwrap();
            for ((row, result), expected) in rows.iter().zip(results).zip(apply(&operands)) {
                assert_eq!(
                    (row.name, result.device(), result.shape()),
                    (row.name, device, expected.shape())
                );
                let tolerance = if wide { 1e-15 } else { 3e-7 };
                let [result, expected] = [result, expected].map(|x| numbers(&x).unwrap());
                require_close(&format!("{} on {device}", row.name), &result, &expected, tolerance)
                    .unwrap();
            }
        }
    }
}

#[test]
fn result_types_are_numpys() {
    for_each_row(|row| {
        let name = |dtype| {
            let operands = row.operands(dtype);
            let result = (row.call)(&operands[0], &operands[1]);
            match evaluate(&result) {
                Ok(()) => result.dtype().to_string(),
                Err(error) if error.kind() == ErrorKind::Type => "-".into(),
                Err(error) => format!("({error})"),
            }
        };
        let types = DType::REAL.map(name).join(" ");
        if types == row.types { Ok(()) } else { Err(format!("{types}, not {}", row.types).into()) }
    });
}

type Function<'a> = &'a dyn Fn(&Vec<Array>) -> Vec<Array>;

fn flat(arrays: &Vec<Array>) -> raddle::Result<Vec<f64>> {
    evaluate(arrays)?;
    Ok(arrays.iter().map(numbers).collect::<raddle::Result<Vec<_>>>()?.concat())
}

fn direction(like: &[Array], rng: &mut Rng) -> raddle::Result<Vec<Array>> {
    let random = |x: &Array| {
        let shape = x.extents()?;
        Ok(array(DType::F64, &shape, (0..shape.iter().product()).map(|_| rng.f64() - 0.5)))
    };
    like.iter().map(random).collect()
}

/// Checks forward mode against central differences and reverse mode against forward mode. Higher
/// orders check the same of both derivatives.
fn check_derivatives(what: &str, function: Function, x: &Vec<Array>, order: u64) -> Verdict {
    const STEP: f64 = 1e-5;
    let mut rng = Rng::with_seed(order);
    let tangent = direction(x, &mut rng)?;
    let (y, slope) = jvp(function, x, &tangent);
    let slope = flat(&slope)?;
    let moved =
        |step: f64| flat(&function(&x.iter().zip(&tangent).map(|(x, t)| x + t * step).collect()));
    let pairs = moved(STEP)?.into_iter().zip(moved(-STEP)?);
    let differences: Vec<_> = pairs.map(|(above, below)| (above - below) / (2.0 * STEP)).collect();
    require_close(&format!("jvp of {what}"), &slope, &differences, 1e-6)?;

    let cotangent = direction(&y, &mut rng)?;
    let pulled_back = |x: &Vec<Array>| vjp(function, x).1.call(&cotangent);
    let dot = |x: &[f64], y: &[f64]| [x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>()];
    let reverse = dot(&flat(&pulled_back(x))?, &flat(&tangent)?);
    require_close(&format!("vjp of {what}"), &reverse, &dot(&slope, &flat(&cotangent)?), 1e-12)?;
    if order > 1 {
        check_derivatives("jvp", &|x| jvp(function, x, &tangent).1, x, order - 1)?;
        check_derivatives("vjp", &pulled_back, x, order - 1)?;
    }
    Ok(())
}

#[test]
fn derivatives_match_finite_differences_to_the_second_order() {
    for_each_row(|row| match row.result_type(DType::F64) {
        Some("f64") => {
            let function = |x: &Vec<Array>| vec![(row.call)(&x[0], &x[1])];
            check_derivatives("it", &function, &row.operands(DType::F64), 2)
        }
        _ => Ok(()),
    });
}
