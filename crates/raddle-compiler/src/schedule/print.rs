//! The text form of nests and schedules.

use super::{Control, Repeat, Schedule, Work};
use crate::nest::{Access, Body, Expression, Form, Nest, Operator, Term};
use crate::script::Statement;
use raddle_base::Affine;
use std::fmt::{self, Display, Formatter};

fn affine(value: &Affine) -> String {
    let loaded = value.terms().iter().filter_map(|(variable, _)| Term::of_variable(*variable));
    loaded.fold(format!("{value:?}"), |text, x| {
        text.replace(&format!("i{}", x.variable()), &format!("t{}", x.0))
    })
}

impl Display for Access {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "a{}[{}]",
            self.array.0,
            self.index.iter().map(affine).collect::<Vec<_>>().join(", ")
        )
    }
}

impl Display for Body {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let list =
            |terms: &[Term]| terms.iter().map(|term| format!(" t{}", term.0)).collect::<String>();
        for (position, (expression, dtype)) in self.0.iter().enumerate() {
            let text = match expression {
                Expression::Constant(value) => value.to_string(),
                Expression::Index(value) => affine(value),
                Expression::Load(access) => access.to_string(),
                Expression::Apply(op, operands) => op.name() + &list(operands),
                Expression::Check(check, operands) => format!("check{check}{}", list(operands)),
                Expression::External(external, operands) => {
                    format!("external{external}{}", list(operands))
                }
                Expression::Variable(_, varies) => {
                    format!("{} variable", if *varies { "varying" } else { "uniform" })
                }
                Expression::Operand(position) => format!("operand{position}"),
            };
            writeln!(formatter, "    t{position}: {dtype} = {text}")?;
        }
        Ok(())
    }
}

fn script(statements: &[Statement], indent: usize, formatter: &mut Formatter<'_>) -> fmt::Result {
    for statement in statements.iter().filter(|x| !matches!(x, Statement::Evaluate(_))) {
        let (line, blocks) = match statement {
            Statement::Evaluate(term) | Statement::Require(term) => {
                (format!("require t{}", term.0), &[][..])
            }
            Statement::Let { variable, load } => {
                (format!("let t{} = t{}", variable.0, load.0), &[][..])
            }
            Statement::Store(position, mask) => {
                (format!("store {position} where {:?}", mask.map(|x| x.0)), &[][..])
            }
            Statement::Repeat(x) => {
                let carries: Vec<_> = x
                    .carries
                    .iter()
                    .map(|x| [x.initial.0, x.parameter.0, x.next.0, x.output.0])
                    .collect();
                (
                    format!(
                        "repeat t{} below {:?}, carries {carries:?}",
                        x.counter.0,
                        x.trips.map(|x| x.0)
                    ),
                    std::slice::from_ref(&x.body),
                )
            }
            Statement::Choose(x) => {
                let results: Vec<_> = x.results.iter().map(|x| x.map(|term| term.0)).collect();
                (format!("if any t{}, results {results:?}", x.condition.0), &x.blocks[..])
            }
        };
        writeln!(formatter, "{:indent$}{line}", "")?;
        for block in blocks {
            script(block, indent + 2, formatter)?;
            writeln!(formatter, "{:indent$}end", "")?;
        }
    }
    Ok(())
}

impl Display for Work {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match &self.control {
            None => self.nest.fmt(formatter),
            Some(Control::Repeat(Repeat { trips, reverse, index, goes_on, .. })) => {
                let condition = goes_on.map(|x| format!(" while a{}", x.0)).unwrap_or_default();
                writeln!(
                    formatter,
                    "  repeat a{} < {trips}{}{condition}",
                    index.0,
                    if *reverse { " reversed" } else { "" }
                )
            }
            Some(Control::Choose(selector)) => writeln!(formatter, "  choose by a{}", selector.0),
            Some(Control::Otherwise) => writeln!(formatter, "  otherwise"),
            Some(Control::Fence) => writeln!(formatter, "  fence"),
            Some(Control::End) => writeln!(formatter, "  end"),
            Some(Control::Swap([first, second])) => {
                writeln!(formatter, "  swap a{} a{}", first.0, second.0)
            }
        }
    }
}

impl Display for Nest {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let form = match self.form {
            Form::Plain => "for",
            Form::Scan => "scan",
            Form::Sort { .. } => "sort",
            Form::External(_) => "call",
            Form::Script(_) => "script",
            Form::Runs => "runs",
        };
        write!(formatter, "  {form}")?;
        for (iterator, extent) in self.extents.iter().enumerate() {
            let marks = [(self.reduced, " reduced"), (self.serial, " serial")];
            let marks: String =
                marks.iter().filter(|x| x.0.contains(iterator)).map(|x| x.1).collect();
            write!(formatter, " (i{iterator} < {extent}{marks})")?;
        }
        write!(formatter, "\n{}", self.body)?;
        for store in &self.stores {
            writeln!(formatter, "    {} = t{}", store.target, store.value.0)?;
        }
        script(&self.script, 4, formatter)?;
        self.hints.iter().try_for_each(|hint| writeln!(formatter, "    prefetch {hint}"))?;
        for reduction in &self.reductions {
            let operator = match &reduction.operator {
                Operator::Builtin(combiner) => combiner.operation().name(),
                Operator::SumOfProducts => "add-fused".into(),
                Operator::Custom { .. } => "fold".into(),
            };
            for output in &reduction.outputs {
                writeln!(formatter, "    {} {operator}= t{}", output.target, output.value.0)?;
            }
        }
        Ok(())
    }
}

impl Display for Schedule {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        for (position, array) in self.arrays.arrays.iter().enumerate() {
            writeln!(
                formatter,
                "a{position}: {}{:?} in buffer {}",
                array.dtype, array.shape, array.storage.0
            )?;
        }
        for (position, group) in self.groups.iter().enumerate() {
            let cuts: String =
                group.axes.iter().map(|x| format!(", {} of {} rows", x.rows, x.extent)).collect();
            writeln!(formatter, "group {position}{cuts}")?;
            group.works.iter().try_for_each(|work| work.fmt(formatter))?;
        }
        writeln!(
            formatter,
            "results {:?}",
            self.arrays.results.iter().map(|x| x.0).collect::<Vec<_>>()
        )
    }
}
