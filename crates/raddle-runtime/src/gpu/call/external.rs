//! Routines that run on the host, amid a GPU's program.

use super::Call;
use crate::Buffer;
use crate::memory::Promise;
use crate::services;
use raddle_base::{Affine, Result, Size};
use raddle_kernel::Service;

impl Call<'_> {
    /// Fetches the part of each buffer that a routine touches, runs it, and sends its results back.
    pub(super) fn external(
        &mut self,
        routine: usize,
        batch: &[Size],
        items: &[(usize, Affine)],
    ) -> Result<()> {
        self.check()?;
        let external = &self.program.code.externals[routine];
        let extents = batch.iter().map(|extent| self.size(extent)).collect::<Result<Vec<_>>>()?;
        if extents.iter().any(|&extent| extent <= 0) {
            return Ok(());
        }
        let (mut parts, lengths) =
            (Vec::new(), external.operand_bytes.iter().chain(&external.result_bytes));
        for (position, ((buffer, start), &length)) in items.iter().zip(lengths).enumerate() {
            let steps = (0..batch.len())
                .map(|x| self.size(&start.coefficient(x)))
                .collect::<Result<Vec<_>>>()?;
            let reaches = steps.iter().zip(&extents).map(|(step, extent)| step * (extent - 1));
            let (back, span) = reaches.fold((0, length), |(back, span), x| {
                (back - x.min(0), span + x.unsigned_abs() as usize)
            });
            let address =
                self.addresses[*buffer].wrapping_add_signed(self.size(&start.offset)? - back);
            let (mut near, is_operand) = (
                Buffer::zeroed(if length > 0 { span } else { 0 })?,
                position < external.operand_bytes.len(),
            );
            let bytes = near.bytes_mut().unwrap_or_default();
            match self.known[*buffer]
                .filter(|_| is_operand && span == 8 && self.addresses[*buffer] == 0)
            {
                Some(index) => bytes.copy_from_slice(&index.to_le_bytes()),
                None if is_operand => self.download(address, bytes)?,
                None => self.known[*buffer] = None,
            }
            parts.push((near, address, back, steps));
        }
        let _room = Promise::new(external.working_bytes)
            .or_else(|bytes| self.fail(Service::Reserve as i64, bytes))?;
        let count: i64 = extents.iter().product();
        let offset = |(_, _, back, steps): &(Buffer, u64, i64, Vec<i64>), mut item: i64| {
            let moves = steps.iter().zip(&extents).rev().map(|(step, extent)| {
                let position = item % extent;
                item /= extent;
                step * position
            });
            back + moves.sum::<i64>()
        };
        for item in 0..count {
            let addresses: Vec<_> =
                parts.iter().map(|part| part.0.address() as i64 + offset(part, item)).collect();
            // SAFETY: each part spans all of its items, and nothing else has it.
            unsafe { services::run(external, addresses.as_ptr(), true) }
                .map_err(|cause| self.program.code.checks[external.check].refusal(cause))?;
        }
        for (part, &length) in parts[external.operand_bytes.len()..]
            .iter()
            .zip(&external.result_bytes)
            .filter(|x| *x.1 > 0)
        {
            // Whatever lies between the items is not the routine's to write.
            let is_dense = part.0.length() == length * count as usize;
            for item in 0..if is_dense { 1 } else { count } {
                let (start, length) = if is_dense {
                    (0, part.0.length())
                } else {
                    (offset(part, item) as usize, length)
                };
                // SAFETY: the program says that the result lies there.
                unsafe {
                    self.gpu
                        .driver
                        .upload(part.1 + start as u64, &part.0.bytes()[start..][..length])
                }?;
            }
        }
        Ok(())
    }
}
