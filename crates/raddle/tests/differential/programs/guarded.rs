//! Inputs in foreign memory, where a stray read crashes or meets poison and a stray write shows.

use crate::cells::{Cells, with_element};
use memmap2::MmapMut;
use raddle::{Array, DType, Element};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

/// A multiple of every page size.
const PAGE: usize = 1 << 16;
/// A NaN in every float type, and far out of range as a position.
const POISON: [u8; 2] = [0xfe, 0x7f];

/// An inaccessible page, poison, the cells, poison and another inaccessible page.
pub struct Guarded {
    memory: MmapMut,
    cells: Range<usize>,
    original: Vec<u8>,
}

struct Typed<T>(Arc<Guarded>, PhantomData<T>);

impl<T: Element> AsRef<[T]> for Typed<T> {
    fn as_ref(&self) -> &[T] {
        let bytes = &self.0.memory[self.0.cells.clone()];
        // SAFETY: the bytes are valid elements of this type, a whole number of them from a page.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<T>()) }
    }
}

impl Guarded {
    /// `place` says whether the cells touch the first page, the last or neither.
    pub fn array(cells: &Cells, place: usize) -> (Array, Arc<Guarded>) {
        let length = cells.bytes.len();
        let end = PAGE + (length + 64).next_multiple_of(PAGE);
        let start = [end - length, PAGE, PAGE + 3 * cells.dtype.bytes()][place % 3];
        let mut memory = MmapMut::map_anon(end + PAGE).unwrap();
        memory[PAGE..end].as_chunks_mut().0.fill(POISON);
        memory[start..][..length].copy_from_slice(&cells.bytes);
        let original = memory[PAGE..end].to_vec();
        for page in [0, end] {
            // SAFETY: the page is within the mapping, and nothing here reads or writes it again.
            let status = unsafe {
                libc::mprotect(memory.as_mut_ptr().add(page).cast(), PAGE, libc::PROT_NONE)
            };
            assert_eq!(status, 0);
        }
        let guarded = Arc::new(Guarded { memory, cells: start..start + length, original });
        fn typed<T: Element>(guarded: &Arc<Guarded>, shape: &[usize]) -> Array {
            Array::from_owner(Typed::<T>(guarded.clone(), PhantomData), shape)
        }
        (with_element!(cells.dtype, typed(&guarded, &cells.shape)), guarded)
    }

    pub fn is_unchanged(&self) -> bool {
        self.memory[PAGE..][..self.original.len()] == self.original
    }
}
