//! Checks that a graph is well formed, so that a pass which breaks one is caught at once.

use crate::{Graph, Node, Op, Region, Type, Value, infer};
use raddle_base::{DType, Error, ErrorKind, Result};
use rustc_hash::FxHashSet;

/// Checks that every value is in scope where it is used and has the type that its rule gives.
pub fn verify(graph: &Graph) -> Result<()> {
    let mut verifier = Verifier { graph, in_scope: vec![false; graph.nodes().len()] };
    verifier.region(&graph.body).map_err(|(value, problem)| {
        Error::new(ErrorKind::Internal, "verify", format!("{value:?} {problem}"))
            .at(graph[value].source)
    })
}

struct Verifier<'a> {
    graph: &'a Graph,
    in_scope: Vec<bool>,
}

type Verdict = Result<(), (Value, &'static str)>;

impl Verifier<'_> {
    fn region(&mut self, region: &Region) -> Verdict {
        region.parameters.iter().for_each(|value| self.in_scope[value.index()] = true);
        let mut producers = FxHashSet::default();
        for &value in &region.nodes {
            self.node(value)?;
            let Node { op, operands, .. } = &self.graph[value];
            producers.extend(op.has_several_results().then_some(value));
            if matches!(op, Op::Result { .. }) && !producers.contains(&operands[0]) {
                return Err((value, "is not in the region of the node whose result it is"));
            }
            self.in_scope[value.index()] = true;
        }
        if let Some(&result) = region.results.iter().find(|x| !self.in_scope[x.index()]) {
            return Err((result, "is a result, but is not in scope"));
        }
        let defined = region.parameters.iter().chain(&region.nodes);
        defined.for_each(|value| self.in_scope[value.index()] = false);
        Ok(())
    }

    fn node(&mut self, value: Value) -> Verdict {
        let (graph, node) = (self.graph, &self.graph[value]);
        let require = |holds: bool, problem| if holds { Ok(()) } else { Err((value, problem)) };
        require(
            node.operands.iter().all(|x| self.in_scope[x.index()]),
            "uses a value out of scope",
        )?;
        let mut atoms_are_defined = true;
        node.op.for_each_size(|size| {
            atoms_are_defined &= size.atoms().all(|atom| {
                atom.scope == graph.scope()
                    && self.in_scope.get(atom.id as usize) == Some(&true)
                    && matches!(graph[Value(atom.id)].op, Op::Atom { .. })
            });
        });
        require(atoms_are_defined, "has a size whose atom is out of scope")?;
        let kinds: Vec<_> = node.operands.iter().map(|&x| &graph[x].kind).collect();
        require(
            infer(&node.op, &kinds, graph).is_ok_and(|kind| kind == node.kind),
            "is ill typed",
        )?;
        let takes_one_of_several = node.operands.iter().any(|&x| graph[x].op.has_several_results());
        require(
            takes_one_of_several == matches!(node.op, Op::Result { .. }),
            "misuses several results",
        )?;
        if let Op::Fold { operator, .. } = &node.op {
            let scalars = kinds.iter().map(|kind| Type::new(kind.dtype, &[])).cycle();
            let ends = operator.parameters.iter().chain(&operator.results);
            require(
                ends.zip(scalars).all(|(&x, kind)| graph[x].kind == kind),
                "has a bad operator",
            )?;
        }
        require(fits_its_regions(graph, node), "does not fit its regions")?;
        if let Op::Result { position, kind } = &node.op {
            let given = graph.result_kinds(node.operands[0]);
            require(given.get(*position) == Some(kind), "is not one of the results")?;
        }
        node.op.regions().iter().try_for_each(|region| self.region(region))
    }
}

fn fits_its_regions(graph: &Graph, node: &Node) -> bool {
    let kinds = |values: &[Value]| values.iter().map(|&x| &graph[x].kind).collect::<Vec<_>>();
    match &node.op {
        Op::Loop(repeat) => {
            let next: Vec<_> = repeat.carries().map(|x| repeat.body.results[x]).collect();
            let goes_on = [&Type::new(DType::Bool, &[])];
            repeat.stacked.len() == repeat.body.results.len()
                && kinds(&repeat.body.parameters[1..]) == kinds(&node.operands)
                && kinds(&next) == kinds(&node.operands)
                && (!repeat.conditional
                    || next.len() == repeat.stacked.len() && kinds(&next).starts_with(&goes_on))
        }
        Op::Branch(arms) => arms.iter().all(|arm| kinds(&arm.results) == kinds(&arms[0].results)),
        Op::Call(call) => kinds(&call.body.parameters) == kinds(&node.operands),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use raddle_base::Source;

    #[test]
    fn a_value_may_not_leave_its_region() {
        let (mut graph, source) = (Graph::default(), Source::caller());
        graph.open_region();
        let inside = graph.parameter(Type::new(DType::F32, &[]), source);
        graph.close_region(vec![inside]);
        graph.body.results = vec![graph.add(Op::StopGradient, &[inside], source)];
        assert!(verify(&graph).unwrap_err().to_string().contains("out of scope"));
    }

    #[test]
    fn a_view_may_not_leave_its_operand() {
        let (mut graph, source) = (Graph::default(), Source::caller());
        let x = graph.parameter(Type::new(DType::F32, &[5.into()]), source);
        let mut every_other = |count: i64| {
            let index = vec![raddle_base::Affine::default().plus_term(0, 2)];
            graph.try_add(Op::View { index, shape: [count.into()][..].into() }, &[x], source)
        };
        assert!(every_other(3).is_ok());
        assert!(every_other(4).is_err());
    }
}
