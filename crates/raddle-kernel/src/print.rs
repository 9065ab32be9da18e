//! The text form of the IR. It can print ill-formed functions too, so that errors can quote them.

use crate::fold::signed;
use crate::gpu::Gpu;
use crate::ir::*;
use crate::program::{Destination, Program};
use raddle_base::{Error, ErrorKind};
use rustc_hash::FxHashMap;
use std::fmt::{self, Debug, Display, Formatter};

/// The name of a variant, in snake case.
fn word(variant: impl Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !word.is_empty() {
            word.push('_');
        }
        word.push(letter.to_ascii_lowercase());
    }
    word
}

impl Display for Type {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(formatter, "{}", word(self.lane)),
            lanes => write!(formatter, "{}x{lanes}", word(self.lane)),
        }
    }
}

struct Printer<'a> {
    function: &'a Function,
    /// Values are numbered in the order in which they are printed.
    numbers: FxHashMap<Value, usize>,
    lines: Vec<String>,
    /// The line of each instruction.
    places: FxHashMap<Value, usize>,
}

impl<'a> Printer<'a> {
    fn print(function: &'a Function) -> Printer<'a> {
        let (numbers, places) = Default::default();
        let mut printer = Printer { function, numbers, lines: Vec::new(), places };
        printer.block(&function.body, 1);
        printer
    }

    fn get(&self, value: Value) -> Option<&'a Instruction> {
        self.function.instructions.get(value.0 as usize)
    }

    fn name(&mut self, value: Value) -> String {
        if let Some(&Instruction { op: Op::Constant(bits), kind }) = self.get(value) {
            return match kind.lane {
                Lane::F32 => format!("{:?}", f32::from_bits(bits as u32)),
                Lane::F64 => format!("{:?}", f64::from_bits(bits)),
                Lane::I32 | Lane::I64 => signed(kind.lane, bits).to_string(),
                Lane::Mask32 | Lane::Mask64 => (bits != 0).to_string(),
            };
        }
        let next = self.numbers.len();
        format!("v{}", self.numbers.entry(value).or_insert(next))
    }

    fn names(&mut self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn typed(&mut self, value: Value) -> String {
        match self.get(value) {
            Some(instruction) => format!("{}: {}", self.name(value), instruction.kind),
            None => self.name(value),
        }
    }

    fn address(&mut self, Address { base, index, offset }: Address) -> String {
        let base = self.name(base);
        let index = index.map(|(index, scale)| format!(" + {} * {scale}", self.name(index)));
        let offset = match offset {
            0 => String::new(),
            ..0 => format!(" - {}", offset.unsigned_abs()),
            _ => format!(" + {offset}"),
        };
        format!("[{base}{}{offset}]", index.unwrap_or_default())
    }

    fn place(&mut self, place: &Place) -> String {
        let mut text = self.address(place.address);
        if place.memory != Memory::Lane {
            text = format!("{} {text}", word(place.memory));
        }
        match place.count {
            Some(count) => format!("{text} first {}", self.name(count)),
            None => text,
        }
    }

    fn carried(&mut self, parameters: &[Value], initial: &[Value]) -> String {
        let pairs = parameters.iter().zip(initial);
        let pairs: Vec<_> =
            pairs.map(|(&to, &from)| format!("{} = {}", self.name(to), self.name(from))).collect();
        if pairs.is_empty() { String::new() } else { format!(" with {}", pairs.join(", ")) }
    }

    /// The instruction without what it defines and without its blocks.
    fn operation(&mut self, op: &Op) -> String {
        match *op {
            Op::Constant(bits) => format!("constant {bits:#x}"),
            Op::Parameter | Op::LaneNumbers | Op::Context | Op::Fence => word(op),
            Op::Argument(position) => format!("argument {position}"),
            Op::Table(words) => format!("table of {} words", words.len()),
            Op::Unary(op, x) => format!("{} {}", word(op), self.name(x)),
            Op::Binary(Binary::Packed(op, part), x, y) => {
                format!("{} {} by {}", word(op), self.names(&[x, y]), word(part))
            }
            Op::Binary(op, x, y) => format!("{} {}", word(op), self.names(&[x, y])),
            Op::MultiplyAdd(x, y, z) => format!("multiply_add {}", self.names(&[x, y, z])),
            Op::Compare(op, x, y) => format!("{} {}", word(op), self.names(&[x, y])),
            Op::Select(mask, x, y) => format!("select {}", self.names(&[mask, x, y])),
            Op::Convert(op, x) => format!("{} {}", word(op), self.name(x)),
            Op::Splat(x) => format!("splat {}", self.name(x)),
            Op::Extract(x, lane) => format!("extract {} [{lane}]", self.name(x)),
            Op::Insert(x, y, lane) => format!("insert {} [{lane}]", self.names(&[x, y])),
            Op::Shuffle(x, y, ref picks) => format!("shuffle {} {picks:?}", self.names(&[x, y])),
            Op::MaskBits(x) => format!("mask_bits {}", self.name(x)),
            Op::Load { ref place, invariant } => {
                format!("load {}{}", if invariant { "invariant " } else { "" }, self.place(place))
            }
            Op::Gather(Gather { base, indices, count, invariant }) => {
                let operands = self.names(&[&[base, indices], count.as_slice()].concat());
                format!("gather {}{operands}", if invariant { "invariant " } else { "" })
            }
            Op::Store { ref place, value, streaming } => {
                let verb = if streaming { "stream" } else { "store" };
                format!("{verb} {}, {}", self.place(place), self.typed(value))
            }
            Op::Prefetch(address) => format!("prefetch {}", self.address(address)),
            Op::For(ref each) => {
                let (index, carried) = each.body.parameters.split_at_checked(1).unwrap_or_default();
                let (index, start, end) =
                    (self.names(index), self.name(each.start), self.name(each.end));
                let step =
                    if each.step == 1 { String::new() } else { format!(" by {}", each.step) };
                format!(
                    "for {index} in {start}..{end}{step}{}",
                    self.carried(carried, &each.initial)
                )
            }
            Op::Repeat(ref repeat) => {
                format!("repeat{}", self.carried(&repeat.body.parameters, &repeat.initial))
            }
            Op::If(ref branch) => {
                let rarely = if branch.rare { "rarely " } else { "" };
                format!("if {rarely}{}", self.name(branch.condition))
            }
            Op::Call(ref call) => {
                let callee = match call.function {
                    FunctionId::EXTERNAL => "external".into(),
                    FunctionId(number) => format!("f{number}"),
                };
                let text = format!("call {callee}({})", self.names(&call.arguments));
                match call.tasks {
                    Some(count) => format!("{text} as {} tasks", self.name(count)),
                    None => text,
                }
            }
            Op::ReturnIf(mask) => format!("return if {}", self.name(mask)),
            Op::Gpu(ref op) => match **op {
                Gpu::Thread | Gpu::Block | Gpu::Shared => word(op),
                Gpu::Barrier(reach) => format!("barrier for the {}", word(reach)),
                Gpu::Exchange(x, distance) => format!("exchange {} at {distance}", self.name(x)),
                Gpu::Atomic(op, address, x) => {
                    format!("atomic {} {}, {}", word(op), self.address(address), self.typed(x))
                }
                Gpu::Fail(operands) => format!("fail {}", self.names(&operands)),
                Gpu::Attempt(_) => "attempt".into(),
            },
        }
    }

    fn line(&mut self, depth: usize, text: &str) {
        self.lines.push(format!("{}{text}", "  ".repeat(depth)));
    }

    fn block(&mut self, block: &Block, depth: usize) {
        for &value in &block.instructions {
            let Some(Instruction { op, .. }) = self.get(value) else { continue };
            if self.places.contains_key(&value) {
                continue;
            }
            self.places.insert(value, self.lines.len());
            let defined = if op.has_effect() { op.outputs() } else { &[value] };
            let defined: Vec<_> = defined.iter().map(|&value| self.typed(value)).collect();
            let equals = if defined.is_empty() { "" } else { " = " };
            let header = format!("{}{equals}{}", defined.join(", "), self.operation(op));
            let blocks = op.blocks();
            let Some((first, others)) = blocks.split_first() else {
                self.line(depth, &header);
                continue;
            };
            self.line(depth, &format!("{header} {{"));
            self.block(first, depth + 1);
            for other in others.iter().filter(|other| ***other != Block::default()) {
                self.line(depth, "} else {");
                self.block(other, depth + 1);
            }
            self.line(depth, "}");
        }
        if !block.results.is_empty() {
            let results = self.names(&block.results);
            self.line(depth, &format!("yield {results}"));
        }
    }
}

/// An internal error that quotes an instruction as the text form shows it.
#[cold]
#[track_caller]
pub(crate) fn fault_at(
    operation: &str,
    program: &Program,
    function: FunctionId,
    instruction: Value,
    problem: &str,
) -> Error {
    let printer = Printer::print(&program.functions[function.0 as usize]);
    let line = printer.places.get(&instruction).map(|&place| &printer.lines[place]);
    let quote = line.map(|line| format!(", at `{}`", line.trim_matches([' ', '{'])));
    let message = format!("in f{}{}: {problem}", function.0, quote.unwrap_or_default());
    Error::new(ErrorKind::Internal, operation, message)
}

impl Display for Function {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{{")?;
        Printer::print(self).lines.iter().try_for_each(|line| writeln!(formatter, "{line}"))?;
        write!(formatter, "}}")
    }
}

impl Display for Program {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        for (position, input) in self.inputs.iter().enumerate() {
            let written = if input.written { ", written" } else { "" };
            writeln!(formatter, "input {position}: {} bytes{written}", input.bytes)?;
        }
        for (position, result) in self.results.iter().enumerate() {
            write!(formatter, "result {position}: ")?;
            match result {
                Destination::Fresh(bytes) => writeln!(formatter, "{bytes} bytes"),
                Destination::Delivered => writeln!(formatter, "delivered"),
                Destination::Input(input) => writeln!(formatter, "in input {input}"),
                Destination::Result(earlier) => writeln!(formatter, "in result {earlier}"),
            }?;
        }
        writeln!(formatter, "arena: {} bytes", self.arena_bytes)?;
        writeln!(formatter, "scratch: {} bytes", self.scratch_bytes)?;
        for (number, check) in (1..).zip(&self.checks) {
            writeln!(formatter, "check {number}: {}: {}", check.operation, check.template)?;
        }
        let mut functions = self.functions.iter().enumerate();
        functions.try_for_each(|(number, function)| writeln!(formatter, "\nf{number} {function}"))
    }
}
