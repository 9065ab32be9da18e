//! Bytes, labels and jumps. Jumps and padding are left as gaps until all code is known, and then
//! each jump takes the shortest form that reaches.

use super::evex::promote;
use super::instruction::Condition;
use crate::native::object::{Relocation, Symbol};
use iced_x86::{Code, Encoder, IcedError, Instruction};

/// The processor fetches and caches decoded instructions in aligned runs of this many bytes or more.
const LOOP_ALIGNMENT: usize = 32;

/// The instructions that do nothing, of each length from 1.
const NO_OPERATIONS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

const SHORT_JUMP_BYTES: usize = 2;

/// A target of jumps.
#[derive(Clone, Copy)]
pub struct Label(pub usize);

/// A place in the code, while the gaps have no size.
#[derive(Clone, Copy, Default)]
struct Mark {
    offset: usize,
    gaps_before: usize,
}

struct Gap {
    offset: usize,
    /// `None` for padding.
    jump: Option<(Option<Condition>, Label)>,
    bytes: usize,
}

/// Assembles one function.
pub struct Assembler {
    encoder: Encoder,
    length: usize,
    gaps: Vec<Gap>,
    labels: Vec<Mark>,
    references: Vec<(Mark, usize, Symbol)>,
    error: Option<IcedError>,
}

impl Assembler {
    /// Labels below `labels` are the caller's to number.
    pub fn new(labels: usize, expected_bytes: usize) -> Assembler {
        let mut encoder = Encoder::new(64);
        encoder.set_buffer(Vec::with_capacity(expected_bytes));
        let (gaps, references) = (Vec::new(), Vec::new());
        let labels = vec![Mark::default(); labels];
        Assembler { encoder, length: 0, gaps, labels, references, error: None }
    }

    fn mark(&self) -> Mark {
        Mark { offset: self.length, gaps_before: self.gaps.len() }
    }

    /// Appends an instruction. The first error is kept for [`Assembler::finish`].
    pub fn put(&mut self, instruction: Result<Instruction, IcedError>) {
        match instruction.and_then(|instruction| self.encoder.encode(&promote(instruction), 0)) {
            Ok(length) => self.length += length,
            Err(error) => _ = self.error.get_or_insert(error),
        }
    }

    /// Appends an instruction that is relative to `symbol`, and was built as if that were at 0.
    pub fn put_relative(&mut self, instruction: Result<Instruction, IcedError>, symbol: Symbol) {
        let mark = self.mark();
        self.put(instruction);
        let offsets = self.encoder.get_constant_offsets();
        let field = match offsets.has_displacement() {
            true => offsets.displacement_offset(),
            false => self.length.saturating_sub(mark.offset + size_of::<i32>()),
        };
        self.references.push((mark, field, symbol));
    }

    /// A label that is yet to be bound.
    pub fn label(&mut self) -> Label {
        self.labels.push(Mark::default());
        Label(self.labels.len() - 1)
    }

    /// Puts `label` before the next instruction.
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.mark();
    }

    /// Jumps, always or if a condition holds.
    pub fn jump(&mut self, condition: Option<Condition>, target: Label) {
        let jump = Some((condition, target));
        self.gaps.push(Gap { offset: self.length, jump, bytes: SHORT_JUMP_BYTES });
    }

    /// Pads so that the next instruction suits the head of a loop.
    pub fn align(&mut self) {
        self.gaps.push(Gap { offset: self.length, jump: None, bytes: 0 });
    }

    /// Sizes the gaps, and gives the bytes of all gaps before each one. Jumps only ever grow, so
    /// this ends.
    fn relax(&mut self) -> Vec<usize> {
        let mut before = vec![0; self.gaps.len() + 1];
        loop {
            for (number, gap) in self.gaps.iter_mut().enumerate() {
                if gap.jump.is_none() {
                    gap.bytes = (gap.offset + before[number]).wrapping_neg() % LOOP_ALIGNMENT;
                }
                before[number + 1] = before[number] + gap.bytes;
            }
            let mut has_grown = false;
            for (number, gap) in self.gaps.iter_mut().enumerate() {
                let Some((condition, label)) = gap.jump else { continue };
                let Mark { offset, gaps_before } = self.labels[label.0];
                let (from, to) = (gap.offset + before[number + 1], offset + before[gaps_before]);
                if gap.bytes == SHORT_JUMP_BYTES && i8::try_from(to as i64 - from as i64).is_err() {
                    gap.bytes = if condition.is_some() { 6 } else { 5 };
                    has_grown = true;
                }
            }
            if !has_grown {
                return before;
            }
        }
    }

    /// The code, and its references to symbols.
    pub fn finish(mut self) -> Result<(Vec<u8>, Vec<Relocation>), IcedError> {
        self.error.take().map_or(Ok(()), Err)?;
        let before = self.relax();
        let place = |mark: Mark| mark.offset + before[mark.gaps_before];
        let pieces = self.encoder.take_buffer();
        let mut code = Vec::with_capacity(place(self.mark()));
        let mut copied = 0;
        for gap in &self.gaps {
            code.extend_from_slice(&pieces[copied..gap.offset]);
            copied = gap.offset;
            let Some((condition, label)) = gap.jump else {
                for start in (0..gap.bytes).step_by(NO_OPERATIONS.len()) {
                    code.extend(NO_OPERATIONS[(gap.bytes - start).min(NO_OPERATIONS.len()) - 1]);
                }
                continue;
            };
            let forms = condition.map_or([Code::Jmp_rel8_64, Code::Jmp_rel32_64], Condition::jumps);
            let form = forms[usize::from(gap.bytes > SHORT_JUMP_BYTES)];
            let jump = Instruction::with_branch(form, place(self.labels[label.0]) as u64)?;
            let start = code.len() as u64;
            self.encoder.set_buffer(code);
            self.encoder.encode(&jump, start)?;
            code = self.encoder.take_buffer();
        }
        code.extend_from_slice(&pieces[copied..]);
        let relocation = |&(mark, field, symbol)| Relocation { offset: place(mark), field, symbol };
        Ok((code, self.references.iter().map(relocation).collect()))
    }
}
