//! The text form of a graph.

use crate::{Graph, Op, Region, Type, Value};
use std::fmt::{self, Debug, Display, Formatter};

impl Debug for Value {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "%{}", self.0)
    }
}

impl Debug for Type {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype, self.shape)
    }
}

impl Op {
    /// The primitive's name, for messages and dumps.
    pub fn name(&self) -> String {
        match self {
            Op::Scalar(op) => op.name(),
            Op::Loop(_) => "loop".into(),
            Op::Branch(_) => "branch".into(),
            Op::External(call) => call.failure.operation.into(),
            other => {
                let text = format!("{other:?}");
                text.split(|x: char| !x.is_alphabetic()).next().unwrap_or("").to_lowercase()
            }
        }
    }

    /// What sets it apart from others of its name and type.
    fn details(&self) -> String {
        match self {
            Op::Fill { value, .. } => format!(" {value}"),
            Op::Iota { value, .. } => format!(" {value:?}"),
            Op::View { index, .. } | Op::Update { index, add: false } => format!(" {index:?}"),
            Op::Update { index, add: true } => format!(" {index:?} Add"),
            Op::Concatenate { axis: number } | Op::Result { position: number, .. } => {
                format!(" {number}")
            }
            Op::Scatter(Some(combiner)) => format!(" {combiner:?}"),
            Op::Reduce { axes, combiner } => format!(" {axes:?} {combiner:?}"),
            Op::Fold { axes, neutral, .. } => format!(" {axes:?} from {neutral:?}"),
            Op::Scan { axis, combiner, reverse } => {
                format!(" {axis} {combiner:?}{}", if *reverse { " reversed" } else { "" })
            }
            Op::Contract(x) => format!(" {:?},{:?}->{:?}", x.left, x.right, x.result),
            Op::External(call) => format!(" {call:?}"),
            Op::Loop(x) => {
                let traits = [
                    (x.reverse, " reversed"),
                    (x.conditional, " while"),
                    (x.trailing, " trailing"),
                ];
                let traits: String = traits.iter().filter(|x| x.0).map(|x| x.1).collect();
                format!(" {} trips{traits}, stacks {:?}", x.trips, x.stacks().collect::<Vec<_>>())
            }
            Op::Atom { lower, upper } => format!(" {lower}..={upper}"),
            Op::Check(message) | Op::Require(message) => format!(" {:?}", message.template),
            _ => String::new(),
        }
    }
}

fn region(
    graph: &Graph,
    body: &Region,
    indent: usize,
    formatter: &mut Formatter<'_>,
) -> fmt::Result {
    for &value in body.parameters.iter().chain(&body.nodes) {
        let node = &graph[value];
        let operands: String = node.operands.iter().map(|x| format!(" {x:?}")).collect();
        let (name, details) = (node.op.name(), node.op.details());
        writeln!(
            formatter,
            "{:indent$}{value:?}: {:?} = {name}{operands}{details}",
            "", node.kind
        )?;
        for inner in node.op.regions() {
            region(graph, inner, indent + 2, formatter)?;
        }
    }
    writeln!(formatter, "{:indent$}results {:?}", "", body.results)
}

impl Display for Graph {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        region(self, &self.body, 0, formatter)
    }
}
