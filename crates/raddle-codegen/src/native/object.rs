//! Compiled functions, their constants, and the linker that joins them.

use raddle_kernel::FunctionId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Functions start on a cache line, and no constant needs more.
const LINE_BYTES: usize = 64;

/// Read-only data, each piece once.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    pieces: Vec<SmallVec<[u64; 4]>>,
    numbers: FxHashMap<SmallVec<[u64; 4]>, u32>,
}

impl Pool {
    /// The number of the piece that holds `words`.
    pub fn insert(&mut self, words: &[u64]) -> u32 {
        if let Some(&number) = self.numbers.get(words) {
            return number;
        }
        let number = self.pieces.len() as u32;
        self.pieces.push(words.into());
        self.numbers.insert(words.into(), number);
        number
    }
}

/// Something whose address only the linker knows.
#[derive(Clone, Copy, Debug)]
pub enum Symbol {
    /// A piece of the object's pool.
    Constant(u32),
    Function(FunctionId),
}

/// An instruction that refers to a symbol by its distance.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    /// Where the instruction starts.
    pub offset: usize,
    /// Where in the instruction the distance goes.
    pub field: usize,
    pub symbol: Symbol,
}

/// The machine code of one function, not yet linked.
#[derive(Clone, Debug)]
pub struct Object {
    pub(crate) code: Vec<u8>,
    pub(crate) pool: Pool,
    pub(crate) relocations: Vec<Relocation>,
    /// How many instructions spill or reload a register in innermost loops, rare code aside.
    pub spills_in_innermost_loops: usize,
}

/// Position-independent functions followed by their constants, to be mapped at a page boundary.
pub struct Image {
    pub bytes: Vec<u8>,
    pub functions: Vec<std::ops::Range<usize>>,
}

/// Joins `objects`, with `padding` between them. `patch` is given a relocation's field and what
/// follows it, and the distance from the start of the instruction to the symbol.
pub fn link(objects: &[Object], padding: u8, patch: impl Fn(&mut [u8], i64)) -> Image {
    let mut bytes = Vec::with_capacity(objects.iter().map(|x| x.code.len() + LINE_BYTES).sum());
    let mut functions = Vec::with_capacity(objects.len());
    for object in objects {
        functions.push(bytes.len()..bytes.len() + object.code.len());
        bytes.extend_from_slice(&object.code);
        bytes.resize(bytes.len().next_multiple_of(LINE_BYTES), padding);
    }
    let mut placed = FxHashMap::<&[u64], usize>::default();
    let mut constants = Vec::new();
    for (object, function) in objects.iter().zip(&functions) {
        constants.clear();
        constants.extend(object.pool.pieces.iter().map(|words| {
            *placed.entry(words).or_insert_with(|| {
                let alignment = (8 * words.len()).next_power_of_two().min(LINE_BYTES);
                let start = bytes.len().next_multiple_of(alignment);
                bytes.resize(start, 0);
                bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
                start
            })
        }));
        for relocation in &object.relocations {
            let target = match relocation.symbol {
                Symbol::Constant(number) => constants[number as usize],
                Symbol::Function(callee) => functions[callee.0 as usize].start,
            };
            let start = function.start + relocation.offset;
            patch(&mut bytes[start + relocation.field..], target as i64 - start as i64);
        }
    }
    Image { bytes, functions }
}
