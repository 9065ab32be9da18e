//! The routines that exported code calls, as C functions for its user to define.

use super::interface::{element_type, summary};
use super::text::{Identifiers, remark};
use raddle_base::Routine;
use raddle_graph::{Graph, Op, Type};
use raddle_kernel::Program;
use std::sync::Arc;

pub struct Hook {
    name: String,
    contract: String,
    /// The types of one item's operands and results.
    kinds: [Vec<Type>; 2],
    /// The positions of the program's externals that it stands for.
    externals: Vec<usize>,
}

/// One hook for each routine and its types.
pub fn hooks(stem: &str, graph: &Graph, program: &Program) -> Vec<Hook> {
    let mut calls = Vec::<(&Arc<dyn Routine>, _, _)>::new();
    for &value in &graph.body.nodes {
        graph.all_within(value, &mut |value| {
            if let Op::External(call) = &graph[value].op {
                let item = |kind: &Type| Type::new(kind.dtype, &kind.shape[call.batch_rank..]);
                let operands =
                    graph[value].operands.iter().map(|&x| item(&graph[x].kind)).collect();
                calls.push((
                    &call.routine,
                    &call.name,
                    [operands, call.results.iter().map(item).collect::<Vec<_>>()],
                ));
            }
            true
        });
    }
    let (mut hooks, mut names) = (Vec::<(&String, Hook)>::new(), Identifiers::default());
    for (position, external) in program.externals.iter().enumerate() {
        let call = calls.iter().find(|call| Arc::ptr_eq(call.0, &external.routine));
        let (_, identity, kinds) = call.expect("the compiler adds no routine");
        match hooks.iter_mut().find(|(known, hook)| known == identity && hook.kinds == *kinds) {
            Some((_, hook)) => hook.externals.push(position),
            None => {
                let (name, contract) = external.routine.contract();
                let name = names.add(&format!("{stem}_hook"), &name);
                hooks.push((
                    identity,
                    Hook { name, contract, kinds: kinds.clone(), externals: vec![position] },
                ));
            }
        }
    }
    hooks.into_iter().map(|(_, hook)| hook).collect()
}

impl Hook {
    /// The C type and the name of each array, with its own type.
    fn parameters(&self) -> impl Iterator<Item = (String, String, &Type)> {
        self.kinds.iter().zip([("const ", "operand"), ("", "result")]).flat_map(
            |(kinds, (qualifier, role))| {
                let parameter = move |(number, kind): (usize, _)| {
                    let kind: &Type = kind;
                    (
                        format!("{qualifier}{} *", element_type(kind.dtype)),
                        format!("{role}{number}"),
                        kind,
                    )
                };
                kinds.iter().enumerate().map(parameter)
            },
        )
    }

    pub fn declaration(&self) -> String {
        let parameter = |(pointer, name, kind)| {
            format!(",\n    {pointer}{name} /* {} */", summary(kind, |x| x.to_string()))
        };
        let parameters: String = self.parameters().map(parameter).collect();
        format!(
            "/* {} */\nint {}(\n    void *user{parameters});\n",
            remark(&self.contract),
            self.name
        )
    }

    /// Its part of the `switch` in `run_hook`.
    pub fn cases(&self, program: &Program) -> String {
        let first_result = self.kinds[0].len();
        let arguments = self
            .parameters()
            .enumerate()
            .map(|(at, (pointer, ..))| format!(", ({pointer})addresses[{at}]"));
        let (arguments, mut text): (String, _) = (arguments.collect(), String::new());
        for &position in &self.externals {
            let external = &program.externals[position];
            text += &format!("  case {position}:\n");
            for (at, bytes) in (first_result..).zip(&external.result_bytes).filter(|x| *x.1 > 0) {
                text += &format!("    memset((void *)addresses[{at}], 0, {bytes});\n");
            }
            let (name, check) = (&self.name, external.check + 1);
            text += &format!("    return is_wanted && {name}(user{arguments}) ? {check} : 0;\n");
        }
        text
    }
}
