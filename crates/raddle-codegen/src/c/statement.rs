//! The statements of a function's body.

use super::dialect::Dialect;
use super::expression::Expressions;
use raddle_kernel::*;

/// The lines between the braces of `function`.
pub fn print_body(function: &Function, dialect: &mut impl Dialect) -> String {
    let expressions = Expressions { function, dialect };
    let mut statements =
        Statements { expressions, text: String::new(), depth: 1, exit: "return".into() };
    statements.block(&function.body);
    statements.text
}

struct Statements<'a, D> {
    expressions: Expressions<'a, D>,
    text: String,
    depth: usize,
    /// The statement that leaves the function, or the innermost attempt.
    exit: String,
}

impl<D: Dialect> Statements<'_, D> {
    fn name(&self, value: Value) -> String {
        self.expressions.name(value)
    }

    /// Appends a line, indented according to the braces that it and the earlier lines have.
    fn line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
        self.depth += usize::from(line.ends_with('{'));
    }

    fn declare(&mut self, value: Value, initial: &str) {
        self.line(format!("{} {} = {initial};", self.expressions.kind(value), self.name(value)));
    }

    fn declare_copies(&mut self, copies: &[Value], sources: &[Value]) {
        for (&copy, &source) in copies.iter().zip(sources) {
            self.declare(copy, &self.name(source));
        }
    }

    /// Sets all of `targets` at once: a source may itself be one of them.
    fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        let mut assignments = Vec::new();
        for (&target, &source) in targets.iter().zip(sources) {
            let (name, mut next) = (self.name(target), self.name(source));
            if targets.contains(&source) {
                self.line(format!("{} next_{name} = {next};", self.expressions.kind(target)));
                next = format!("next_{name}");
            }
            assignments.push(format!("{name} = {next};"));
        }
        assignments.into_iter().for_each(|assignment| self.line(assignment));
    }

    fn block(&mut self, block: &Block) {
        let function = self.expressions.function;
        for &value in &block.instructions {
            let op = &function[value].op;
            match op {
                Op::For(each) => self.for_loop(each),
                Op::Repeat(repeat) => self.repeat(repeat),
                Op::If(branch) => self.branch(branch),
                Op::ReturnIf(mask) => {
                    self.line(format!("if ({}) {};", self.name(*mask), self.exit))
                }
                Op::Gpu(_) if !op.blocks().is_empty() => self.attempt(value, op.blocks()[0]),
                _ => match self.expressions.instruction(value) {
                    effect if op.has_effect() => self.line(effect + ";"),
                    expression => self.declare(value, &expression),
                },
            }
            if let Op::Insert(_, scalar, lane) = *op {
                let lane = self.expressions.dialect.lane(&self.name(value), lane);
                self.line(format!("{lane} = {};", self.name(scalar)));
            }
        }
    }

    fn attempt(&mut self, Value(number): Value, block: &Block) {
        let outer = std::mem::replace(&mut self.exit, format!("goto after{number}"));
        self.line("{");
        self.block(block);
        self.line("}");
        self.line(format!("after{number}:;"));
        self.exit = outer;
    }

    fn for_loop(&mut self, each: &For) {
        let (index, carried) = (each.body.parameters[0], &each.body.parameters[1..]);
        self.declare_copies(carried, &each.initial);
        let [signed, end] = [index, each.end].map(|value| self.expressions.signed(value));
        let (index, start, step) = (self.name(index), self.name(each.start), each.step);
        self.line(format!("for (u64 {index} = {start}; {signed} < {end}; {index} += {step}) {{"));
        self.line("AS_WRITTEN");
        self.block(&each.body);
        self.assign(carried, &each.body.results);
        self.line("}");
        self.declare_copies(&each.outputs, carried);
    }

    fn repeat(&mut self, repeat: &Repeat) {
        let carried = &repeat.body.parameters;
        let (next, again) = repeat.body.results.split_at(carried.len());
        self.declare_copies(carried, &repeat.initial);
        self.line("for (bool again = 1; again;) {");
        self.line("AS_WRITTEN");
        self.block(&repeat.body);
        self.line(format!("again = {};", self.name(again[0])));
        self.assign(carried, next);
        self.line("}");
        self.declare_copies(&repeat.outputs, carried);
    }

    fn branch(&mut self, branch: &If) {
        for &output in &branch.outputs {
            self.line(format!("{} {};", self.expressions.kind(output), self.name(output)));
        }
        match self.name(branch.condition) {
            condition if branch.rare => self.line(format!("if (RARELY({condition})) {{")),
            condition => self.line(format!("if ({condition}) {{")),
        }
        self.block(&branch.then);
        self.assign(&branch.outputs, &branch.then.results);
        if branch.otherwise != Block::default() {
            self.line("} else {");
            self.block(&branch.otherwise);
            self.assign(&branch.outputs, &branch.otherwise.results);
        }
        self.line("}");
    }
}
