//! Forward mode. Each tangent is put right after its value, so that a loop or a branch can compute
//! both in one run.

use crate::builder::Builder;
use crate::reverse::{transposed_rule, written_rule};
use crate::tangents::{Tangents, active, refuse_captures};
use raddle_base::Result;
use raddle_graph::{CustomRule, Graph, Op, Reach, Region, Value};

/// Adds the tangents of `outputs`, given those of some [`Op::Mark`] nodes of the region being built.
/// Those tangents must come before all the marks. `None` is zero.
pub fn jvp(
    graph: &mut Graph,
    seeds: &[(Value, Value)],
    outputs: &[Value],
) -> Result<Vec<Option<Value>>> {
    let inputs: Vec<_> = seeds.iter().map(|seed| seed.0).collect();
    let nodes = graph.nodes_since(&inputs);
    let (first, active) =
        (graph.body.nodes.len() - nodes.len(), active(graph, nodes, &inputs, outputs));
    let tangents = Tangents { values: seeds.iter().copied().collect(), ..Tangents::default() };
    let mut forward = Forward { graph, active, tangents };
    forward.nodes(first)?;
    Ok(outputs.iter().map(|&output| forward.tangents.get(output)).collect())
}

struct Forward<'a> {
    graph: &'a mut Graph,
    active: Reach,
    tangents: Tangents,
}

impl Forward<'_> {
    /// Differentiates the nodes of the region being built from position `first` on.
    fn nodes(&mut self, first: usize) -> Result<()> {
        let mut outcome = Ok(());
        for value in self.graph.take_out(first) {
            match outcome.is_ok()
                && self.active.contains(value)
                && self.tangents.get(value).is_none()
            {
                true => outcome = self.node(value),
                false => self.graph.put_back(value),
            }
        }
        outcome
    }

    fn node(&mut self, value: Value) -> Result<()> {
        match &self.graph[value].op {
            Op::Call(call) if call.rule.is_some() => {
                let rule = call.rule.clone().expect("it was just seen");
                self.graph.put_back(value);
                self.custom(value, &*rule)
            }
            op if op.is_control() => self.control(value),
            _ => {
                self.graph.put_back(value);
                self.tangents.push(self.graph, value)
            }
        }
    }

    fn custom(&mut self, value: Value, rule: &dyn CustomRule) -> Result<()> {
        refuse_captures(self.graph, value, &self.tangents)?;
        let inputs = self.graph[value].operands.clone();
        let seeds: Vec<_> = inputs.iter().map(|&x| self.tangents.real(self.graph, x)).collect();
        let found = match rule.is_reverse() {
            true => transposed_rule(self.graph, value, rule, &seeds)?,
            false => written_rule(self.graph, value, rule, &seeds)?,
        };
        self.tangents.results.extend(found.into_iter().enumerate().map(|(at, x)| ((value, at), x)));
        Ok(())
    }

    /// Gives a loop, a branch or a checkpoint one more result for the tangent of each active one.
    fn control(&mut self, value: Value) -> Result<()> {
        let (mut op, operands) = (self.graph[value].op.clone(), self.graph[value].operands.clone());
        let count = op.regions()[0].results.len();
        let wanted: Vec<_> =
            (0..count).filter(|&x| self.active.contains_result(value, x)).collect();
        let (mut carried, mut initial) = (Vec::new(), Vec::new());
        if let Op::Loop(repeat) = &mut op {
            for (carry, _) in repeat.carries().enumerate().filter(|x| wanted.contains(&x.1)) {
                carried.push(repeat.body.parameters[carry + 1]);
                initial.push(self.tangents.real(self.graph, operands[carry]));
            }
            let added: Vec<_> = wanted.iter().map(|&position| repeat.stacked[position]).collect();
            repeat.stacked.extend(added);
        }
        let outcome =
            op.regions_mut().iter_mut().try_for_each(|x| self.region(x, &carried, &wanted));
        if outcome.is_ok() {
            self.graph.extend(value, op, &initial);
        }
        self.graph.put_back(value);
        outcome?;
        let results = self.graph.results_of(value);
        self.tangents
            .results
            .extend(wanted.iter().zip(&results[count..]).map(|(&at, &x)| ((value, at), x)));
        Ok(())
    }

    fn region(&mut self, region: &mut Region, carried: &[Value], wanted: &[usize]) -> Result<()> {
        self.graph.reopen_region(region);
        for &parameter in carried {
            let builder = Builder { source: self.graph[parameter].source, graph: self.graph };
            let tangent = builder.graph.parameter(builder.kind(parameter), builder.source);
            self.tangents.values.insert(parameter, tangent);
        }
        let outcome = self.nodes(0);
        let tangents = wanted.iter().map(|&at| self.tangents.real(self.graph, region.results[at]));
        let results = region.results.iter().copied().chain(tangents).collect();
        *region = self.graph.close_region(results);
        outcome
    }
}
