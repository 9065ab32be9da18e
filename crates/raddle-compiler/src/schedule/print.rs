//! The text form of nests and schedules.

use super::Schedule;
use crate::nest::{Access, Body, Expression, Form, Nest, Operator, Term};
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
                Expression::Operand(position) => format!("operand{position}"),
            };
            writeln!(formatter, "    t{position}: {dtype} = {text}")?;
        }
        Ok(())
    }
}

impl Display for Nest {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let form = match self.form {
            Form::Plain => "for",
            Form::Scan => "scan",
            Form::Sort => "sort",
            Form::External(_) => "call",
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
            group.works.iter().try_for_each(|work| write!(formatter, "{}", work.nest))?;
        }
        writeln!(
            formatter,
            "results {:?}",
            self.arrays.results.iter().map(|x| x.0).collect::<Vec<_>>()
        )
    }
}
