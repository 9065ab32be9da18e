//! What the header and the source agree on: names, types and signatures.

use super::Origin;
use super::hooks::{Hook, hooks};
use super::text::{Identifiers, remark, stem};
use crate::engine::complex::kind_like;
use crate::{Array, DType, Dimension, Size};
use raddle_base::Atom;
use raddle_graph::{Graph, Type, Value};
use raddle_kernel::{Destination, Program};

/// An argument or a result.
pub struct Buffer {
    pub name: String,
    /// What the user calls it.
    label: String,
    /// The id of an atom is the position of the input that gives it or, after those, of the result.
    pub kind: Type,
}

pub struct Output {
    pub buffer: Buffer,
    /// The most elements that it has, if its shape is known only afterwards.
    pub most: Option<i64>,
}

pub struct Interface<'a> {
    pub name: String,
    pub program: &'a Program,
    pub arguments: Vec<Buffer>,
    pub dimensions: Vec<(String, &'a Dimension)>,
    pub results: Vec<Output>,
    pub hooks: Vec<Hook>,
}

/// Complex numbers are pairs of reals, and 16-bit floats their bits.
pub fn element_type(dtype: DType) -> String {
    match dtype.real_part() {
        DType::F32 => "float".into(),
        DType::F64 => "double".into(),
        _ if dtype.is_integer() && dtype.integer_range().0 < 0 => {
            format!("int{}_t", 8 * dtype.bytes())
        }
        _ => format!("uint{}_t", 8 * dtype.bytes()),
    }
}

/// A type for a comment.
pub fn summary(kind: &Type, extent: impl Fn(&Size) -> String) -> String {
    format!("{}[{}]", kind.dtype, kind.shape.iter().map(extent).collect::<Vec<_>>().join(", "))
}

/// A C expression for `size`.
pub fn polynomial(size: &Size, atom: impl Fn(usize) -> String) -> String {
    let term = |term: raddle_base::Term| {
        let coefficient =
            (term.coefficient != 1 || term.atoms.is_empty()).then(|| term.coefficient.to_string());
        let atoms = term.atoms.iter().map(|x| atom(x.id as usize));
        coefficient.into_iter().chain(atoms).collect::<Vec<_>>().join(" * ")
    };
    size.terms()
        .into_iter()
        .map(term)
        .reduce(|sum, term| format!("{sum} + {term}"))
        .unwrap_or("0".into())
}

impl Buffer {
    pub fn is_by_value(&self) -> bool {
        self.kind.rank() == 0 && !self.kind.dtype.is_complex()
    }
}

impl<'a> Interface<'a> {
    pub fn new(
        name: &str,
        origin: &'a Origin,
        program: &'a Program,
        results: &[&Array],
        [argument_names, result_names]: [&[String]; 2],
    ) -> Interface<'a> {
        let (name, graph, mut names): (_, &Graph, _) =
            (stem(name), &origin.graph, Identifiers::default());
        let dimensions: Vec<_> =
            origin.dimensions.iter().map(|x| (names.add("extent", &x.name), x)).collect();
        let mut buffer = |prefix, label: &String, kind| Buffer {
            name: names.add(prefix, label),
            label: label.clone(),
            kind,
        };
        let arguments: Vec<_> = origin
            .arguments
            .iter()
            .zip(argument_names)
            .map(|(kind, label)| buffer("in", label, kind.clone()))
            .collect();
        let given = arguments.len()..arguments.len() + dimensions.len();
        let position = |atom: Atom| {
            let value = Value(atom.id);
            let input =
                given.clone().find(|&x| graph[value].operands[0] == graph.body.parameters[x]);
            let result = || {
                Some(program.inputs.len() + graph.body.results.iter().rposition(|&x| x == value)?)
            };
            input.or_else(result).expect("the trace gives every atom")
        };
        let output = |((&value, traced), label): ((&Value, &&Array), &String)| {
            let mut kind = kind_like(&graph[value].kind, traced.dtype());
            let is_open = kind
                .shape
                .iter()
                .flat_map(Size::atoms)
                .any(|atom| !given.contains(&position(atom)));
            let most = is_open.then(|| kind.count().greatest(graph));
            for extent in &mut kind.shape {
                *extent = extent
                    .substitute(&mut |atom| Atom { id: position(atom) as u32, scope: 0 }.into());
            }
            Output { buffer: buffer("out", label, kind), most }
        };
        let results =
            graph.body.results.iter().zip(results).zip(result_names).map(output).collect();
        Interface {
            hooks: hooks(&name, graph, program),
            name,
            program,
            arguments,
            dimensions,
            results,
        }
    }

    /// The parameter that is the input at `position`, if that is an extent.
    pub fn extent(&self, position: usize) -> Option<&String> {
        Some(&self.dimensions.get(position.checked_sub(self.arguments.len())?)?.0)
    }

    fn described(&self, buffer: &Buffer) -> String {
        let extent = |size: &Size| match size
            .atoms()
            .all(|atom| self.extent(atom.id as usize).is_some())
        {
            true => polynomial(size, |position| self.extent(position).cloned().unwrap_or_default()),
            false => "?".into(),
        };
        let label = if buffer.label.is_empty() {
            String::new()
        } else {
            format!("`{}`: ", remark(&buffer.label))
        };
        label + &summary(&buffer.kind, extent)
    }

    fn extent_parameters(&self) -> impl Iterator<Item = (String, String)> {
        self.dimensions.iter().map(|(name, dimension)| {
            let [least, most] = dimension.ends();
            (
                format!("int64_t {name}"),
                format!("`{}`: from {least} to {most}", remark(&dimension.name)),
            )
        })
    }

    pub fn scratch_signature(&self) -> String {
        let threads = ("int threads".into(), "as in the context".into());
        signature(
            format!("size_t {}_scratch_bytes", self.name),
            std::iter::once(threads).chain(self.extent_parameters()),
        )
    }

    pub fn call_signature(&self) -> String {
        let mut parameters =
            vec![("raddle_context *context".into(), "one for each call in progress".into())];
        parameters.extend(self.extent_parameters());
        for (argument, input) in self.arguments.iter().zip(&self.program.inputs) {
            let (element, name, about) =
                (element_type(argument.kind.dtype), &argument.name, self.described(argument));
            parameters.push(match input.written {
                _ if argument.is_by_value() => (format!("{element} {name}"), about),
                true => (format!("{element} *{name}"), about + "; donated, and so overwritten"),
                false => (format!("const {element} *{name}"), about),
            });
        }
        for (Output { buffer, most }, destination) in self.results.iter().zip(&self.program.results)
        {
            let (name, mut about) = (&buffer.name, self.described(buffer));
            if let Destination::Input(input) = *destination
                && let Some(argument) = self.arguments.get(input).filter(|x| !x.is_by_value())
            {
                about += &format!("; may be {}, which saves a copy", argument.name);
            }
            parameters.push((format!("{} *{name}", element_type(buffer.kind.dtype)), about));
            if let Some(most) = most {
                parameters.push((
                    format!("size_t room_{name}"),
                    format!("how many elements fit; {most} always do"),
                ));
                let shape = format!("int64_t shape_{name}[{}]", buffer.kind.rank());
                parameters.push((shape, "gets its extents, with RADDLE_NO_ROOM too".into()));
            }
        }
        signature(format!("raddle_status {}_call", self.name), parameters.into_iter())
    }
}

/// Takes each parameter with its comment.
fn signature(start: String, parameters: impl Iterator<Item = (String, String)>) -> String {
    let lines: Vec<_> =
        parameters.map(|(parameter, about)| format!("\n    {parameter} /* {about} */")).collect();
    format!("{start}({})", lines.join(","))
}
