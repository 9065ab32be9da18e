//! Compiled functions, their constants, and the linker that joins them.

use raddle_base::Result;
use raddle_kernel::{Function, FunctionId, Lane};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// Functions start on a cache line, and no constant needs more.
const LINE_BYTES: usize = 64;

/// The word that holds `bits` in each of its lanes.
pub fn repeated(lane: Lane, bits: u64) -> u64 {
    if lane.bytes() == 4 { (bits & lane.ones()) * 0x1_0000_0001 } else { bits }
}

/// Read-only data, each piece once.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    pieces: Vec<SmallVec<u64, 4>>,
    numbers: FxHashMap<SmallVec<u64, 4>, u32>,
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

/// A whole program. It is position independent, and must be mapped at a page boundary.
#[derive(Clone, Debug)]
pub struct MachineCode {
    /// The functions, then their constants and tables.
    pub bytes: Vec<u8>,
    /// Where the last function starts.
    pub entry: usize,
    /// Where each function lies.
    pub functions: Vec<Range<usize>>,
    back_end: BackEnd,
}

/// An instruction as text.
pub struct Line {
    pub offset: usize,
    pub text: String,
    /// The offset that it refers to, if that could be a function's.
    pub target: Option<usize>,
}

impl MachineCode {
    /// The functions, an instruction to a line, each after its offset.
    pub fn disassemble(&self) -> String {
        let mut all = String::new();
        for (number, range) in self.functions.iter().enumerate() {
            all += &format!("function{number}:\n");
            for line in (self.back_end.decode)(&self.bytes[range.clone()], range.start) {
                all += &format!("{:#8x}  {}", line.offset, line.text);
                let is_target = |function: &Range<usize>| Some(function.start) == line.target;
                if let Some(callee) = self.functions.iter().position(is_target) {
                    all += &format!("  ; function{callee}");
                }
                all.push('\n');
            }
        }
        all
    }
}

/// Makes the code of one instruction set. Every function becomes an [`Entry`](raddle_kernel::Entry).
#[derive(Clone, Copy, Debug)]
pub struct BackEnd {
    pub(crate) compile: fn(&Function) -> Result<Object>,
    /// What lies between functions. It traps if it is run.
    pub(crate) padding: u8,
    /// Takes a relocation's field and what follows it, and the offsets of its instruction and its symbol.
    pub(crate) patch: fn(&mut [u8], i64, i64),
    /// Takes a function and its offset.
    pub(crate) decode: fn(&[u8], usize) -> Vec<Line>,
}

impl BackEnd {
    /// Compiles one function that is well formed for the [target](crate::InstructionSet::target).
    /// Functions are independent, so threads may share the work.
    pub fn compile(self, function: &Function) -> Result<Object> {
        (self.compile)(function)
    }

    /// Joins the functions of a program, given in its order.
    pub fn link(self, objects: &[Object]) -> MachineCode {
        let mut bytes = Vec::with_capacity(objects.iter().map(|x| x.code.len() + LINE_BYTES).sum());
        let mut functions = Vec::with_capacity(objects.len());
        for object in objects {
            functions.push(bytes.len()..bytes.len() + object.code.len());
            bytes.extend_from_slice(&object.code);
            bytes.resize(bytes.len().next_multiple_of(LINE_BYTES), self.padding);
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
                (self.patch)(&mut bytes[start + relocation.field..], start as i64, target as i64);
            }
        }
        let entry = functions.last().map_or(0, |function| function.start);
        MachineCode { bytes, entry, functions, back_end: self }
    }
}
