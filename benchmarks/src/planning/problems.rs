//! Each program with data of a chosen size.

use super::programs::{self, GAP, VELOCITIES};
use raddle::random::{self, Key};
use raddle::{Array, DType, Jit, NewAxis, Result, arange, eye, jit, select};

/// A program, which is given its arguments to keep.
pub struct Problem {
    pub name: String,
    /// The trips of its outermost loops.
    pub trips: usize,
    pub function: Jit<'static, (Vec<Array>,), Array>,
    arguments: Box<dyn Fn() -> Vec<Array>>,
}

/// Numbers from `least` up to one more.
fn numbers(seed: u64, shape: &[usize], least: f64, dtype: DType) -> Array {
    random::uniform(&Key::new(seed), shape, dtype) + least
}

impl Problem {
    /// New arguments, already computed.
    pub fn arguments(&self) -> Result<Vec<Array>> {
        let arguments = (self.arguments)();
        raddle::evaluate(&arguments).map(|()| arguments)
    }

    pub fn lu(order: usize, block: usize) -> Problem {
        Problem {
            name: format!("LU, f64 {order}², blocks of {block}"),
            trips: order / block,
            function: jit(move |x: Vec<Array>| programs::lu(x[0].clone(), block as i64)),
            // A dominant diagonal needs no pivoting.
            arguments: Box::new(move || {
                vec![
                    numbers(0, &[order; 2], -0.5, DType::F64)
                        + eye(order, DType::F64) * order as f64,
                ]
            }),
        }
    }

    pub fn needleman_wunsch(length: usize, block: usize) -> Problem {
        let letters = move |seed| random::integers(&Key::new(seed), [length], 0, 4, DType::I32);
        Problem {
            name: format!("Needleman-Wunsch, i32 {length}², blocks of {block}"),
            trips: 2 * length / block - 1,
            function: jit(move |x: Vec<Array>| {
                programs::needleman_wunsch(x[0].clone(), [&x[1], &x[2]], block as i64)
            }),
            arguments: Box::new(move || {
                let columns = arange(length + 1).astype(DType::I32);
                let rows = columns.get((.., NewAxis));
                let edges = select(rows.minimum(&columns).equal(0), (rows + columns) * GAP, 0);
                vec![edges, letters(0), letters(1)]
            }),
        }
    }

    pub fn heat(side: usize, steps: usize) -> Problem {
        Problem {
            name: format!("Heat, f32 {side}², {steps} steps"),
            trips: steps,
            function: jit(move |x: Vec<Array>| programs::heat(x[0].clone(), steps)),
            arguments: Box::new(move || vec![numbers(0, &[side; 2], 0.0, DType::F32)]),
        }
    }

    pub fn lattice_boltzmann(side: usize, steps: usize) -> Problem {
        Problem {
            name: format!("Lattice Boltzmann, f32 9 × {side}², {steps} steps"),
            trips: steps,
            function: jit(move |x: Vec<Array>| programs::lattice_boltzmann(x[0].clone(), steps)),
            arguments: Box::new(move || {
                let weights = Array::from_slice(&VELOCITIES.map(|x| x.1 as f32), [9, 1, 1]);
                vec![weights * numbers(0, &[9, side, side], 9.5, DType::F32) / 10.0]
            }),
        }
    }

    pub fn tridiagonal(order: usize, systems: usize) -> Problem {
        Problem {
            name: format!("Tridiagonal, f64, {systems} systems of {order}"),
            trips: 2 * order,
            function: jit(|x: Vec<Array>| {
                programs::tridiagonal(std::array::from_fn(|at| x[at].clone()))
            }),
            arguments: Box::new(move || {
                let band = |(seed, least)| numbers(seed, &[order, systems], least, DType::F64);
                (0..).zip([-0.5, 2.0, -0.5, 0.0]).map(band).collect()
            }),
        }
    }

    /// Updates a donated `f32` matrix from its own cells, with the new values stored.
    pub fn slice_update(name: &str, side: usize, update: fn(&Array) -> Array) -> Problem {
        Problem {
            name: name.into(),
            trips: 1,
            function: jit(move |x: Vec<Array>| update(&x[0])),
            arguments: Box::new(move || vec![numbers(0, &[side; 2], 0.0, DType::F32)]),
        }
    }
}
