//! The emulator's stand-in for a library that multiplies matrices.

use super::emulator::internal;
use super::{EmulatedMemory, Matrices, Product};
use raddle_base::{DType, Result, Scalar};

/// Computes `product` on the buffers at these addresses, as a library would.
pub fn multiply(product: &Product, addresses: [u64; 3], memory: &mut EmulatedMemory) -> Result<()> {
    let &Product { batch, rows, columns, depth, matrices, .. } = product;
    let extents = [[rows, depth], [depth, columns], [rows, columns]];
    if matrices
        .iter()
        .zip(extents)
        .any(|(x, extents)| x.leading < extents[usize::from(x.is_transposed)])
    {
        return Err(internal(format!("the columns of {product:?} overlap")));
    }
    let address = |which: usize, item: i64, [row, column]: [i64; 2]| {
        let Matrices { dtype, offset, leading, stride, is_transposed } = matrices[which];
        let within = if is_transposed { row * leading + column } else { column * leading + row };
        addresses[which] + (offset + item * stride + within) as u64 * dtype.bytes() as u64
    };
    for cell in 0..batch * rows * columns {
        let (item, row, column) = (cell / (rows * columns), cell % rows, cell / rows % columns);
        let mut sum = 0.0;
        for along in 0..depth {
            let [first, second] =
                [(0, [row, along]), (1, [along, column])].map(|(which, place)| {
                    let dtype = matrices[which].dtype;
                    let bytes = memory.download(address(which, item, place), dtype.bytes());
                    bytes.map(|bytes| Scalar::read(dtype, bytes).to_float()).map_err(internal)
                });
            sum = first?.mul_add(second?, sum);
            sum = if matrices[2].dtype == DType::F64 { sum } else { f64::from(sum as f32) };
        }
        let bytes: Vec<_> = Scalar::from_float(matrices[2].dtype, sum).to_bytes().collect();
        memory.upload(address(2, item, [row, column]), &bytes).map_err(internal)?;
    }
    Ok(())
}
