//! The reference interpreter: each primitive written as plainly as its definition.
//!
//! It accumulates floats in `f64`, so that it is the accurate side of a comparison.

use crate::{Axes, Contraction, External, Graph, Loop, Node, Op, Region, Type, Value};
use raddle_base::{Affine, Combiner, DType, Result, Scalar, Size};

/// An array as the interpreter holds it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Tensor {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub cells: Vec<Scalar>,
}

/// Every index of `shape`, in row-major order.
fn points(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + '_ {
    (0..shape.iter().product()).map(move |mut position: usize| {
        let mut point = vec![0; shape.len()];
        for (index, extent) in point.iter_mut().zip(shape).rev() {
            (*index, position) = (position % extent, position / extent);
        }
        point
    })
}

impl Tensor {
    /// The tensor whose row-major, little-endian elements are `bytes`.
    pub fn from_bytes(dtype: DType, shape: Vec<usize>, bytes: &[u8]) -> Tensor {
        Tensor {
            shape,
            cells: bytes.chunks(dtype.bytes()).map(|x| Scalar::read(dtype, x)).collect(),
        }
    }

    /// The row-major, little-endian elements.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.cells.iter().flat_map(|cell| cell.to_bytes()).collect()
    }

    fn from_fn(shape: &[usize], mut cell: impl FnMut(&[usize]) -> Scalar) -> Tensor {
        Tensor { shape: shape.to_vec(), cells: points(shape).map(|point| cell(&point)).collect() }
    }

    fn position(&self, point: &[usize]) -> usize {
        point.iter().zip(&self.shape).fold(0, |position, (index, extent)| {
            assert!(index < extent, "{point:?} is outside {:?}", self.shape);
            position * extent + index
        })
    }

    fn at(&self, point: &[usize]) -> Scalar {
        self.cells[self.position(point)]
    }

    fn cast(mut self, dtype: DType) -> Tensor {
        self.cells.iter_mut().for_each(|cell| *cell = cell.cast(dtype));
        self
    }

    /// Sets or combines the cell at each point with its value, in order.
    fn update(
        self,
        dtype: DType,
        combiner: Option<Combiner>,
        changes: impl Iterator<Item = (Vec<usize>, Scalar)>,
    ) -> Tensor {
        let wide = if dtype.is_float() && combiner.is_some() { DType::F64 } else { dtype };
        let mut result = self.cast(wide);
        for (point, value) in changes {
            let position = result.position(&point);
            let pair = [result.cells[position], value.cast(wide)];
            result.cells[position] = combiner.map_or(value, |x| x.operation().evaluate(&pair));
        }
        result.cast(dtype)
    }
}

/// The results of `graph` on `inputs`, or the first check that fails.
pub fn interpret(graph: &Graph, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let values = vec![Vec::new(); graph.nodes().len()];
    Interpreter { graph, values }.region(&graph.body, inputs)
}

struct Interpreter<'a> {
    graph: &'a Graph,
    /// The results of each node that has run.
    values: Vec<Vec<Tensor>>,
}

fn kept(axes: Axes, point: &[usize]) -> Vec<usize> {
    axes.others(point.len()).map(|axis| point[axis]).collect()
}

impl Interpreter<'_> {
    fn region(&mut self, region: &Region, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        for (parameter, input) in region.parameters.iter().zip(inputs) {
            self.values[parameter.index()] = vec![input];
        }
        for &value in &region.nodes {
            let node = &self.graph[value];
            self.values[value.index()] = match &node.op {
                Op::Loop(repeat) => self.repeat(value, repeat)?,
                Op::Branch(arms) => {
                    let chosen = self.value(node.operands[0]).cells[0].to_integer() as usize;
                    self.region(&arms[chosen.min(arms.len() - 1)], Vec::new())?
                }
                Op::Call(call) => self.region(&call.body, self.operands(node))?,
                Op::Fold { axes, neutral, operator } => {
                    self.fold(node, *axes, neutral, operator)?
                }
                Op::External(call) => self.external(node, call)?,
                _ => vec![self.node(node)?],
            };
        }
        Ok(region.results.iter().map(|&result| self.value(result).clone()).collect())
    }

    fn operands(&self, node: &Node) -> Vec<Tensor> {
        node.operands.iter().map(|&x| self.value(x).clone()).collect()
    }

    fn repeat(&mut self, value: Value, repeat: &Loop) -> Result<Vec<Tensor>> {
        let (trips, mut carries) = (self.size(&repeat.trips), self.operands(&self.graph[value]));
        let mut rows = vec![Vec::new(); repeat.stacked.len()];
        for trip in 0..trips {
            if repeat.conditional && carries[0].cells[0].bits() == 0 {
                break;
            }
            let index = if repeat.reverse { trips - 1 - trip } else { trip };
            carries.insert(0, Tensor::from_fn(&[], |_| index.into()));
            let results = self.region(&repeat.body, std::mem::take(&mut carries))?;
            for (position, result) in results.into_iter().enumerate() {
                if repeat.stacked[position] { &mut rows[position] } else { &mut carries }
                    .push(result);
            }
        }
        let mut carries = carries.into_iter();
        let result = |(position, kind): (usize, Type)| {
            if !repeat.stacked[position] {
                return carries.next().expect("a value for each carry");
            }
            Tensor::from_fn(&self.shape(&kind), |point| {
                let ends = if repeat.trailing { point.split_last() } else { point.split_first() };
                let (&index, within) = ends.expect("a stack has an axis");
                let trip = if repeat.reverse { trips as usize - 1 - index } else { index };
                rows[position][trip].at(within)
            })
        };
        Ok(self.graph.result_kinds(value).into_iter().enumerate().map(result).collect())
    }

    fn value(&self, value: Value) -> &Tensor {
        &self.values[value.index()][0]
    }

    fn size(&self, size: &Size) -> i64 {
        let mut atom_value = |atom: raddle_base::Atom| {
            Size::from(self.value(Value(atom.id)).cells[0].to_integer() as i64)
        };
        size.substitute(&mut atom_value).known().expect("every atom has a value")
    }

    fn shape(&self, kind: &Type) -> Vec<usize> {
        kind.shape.iter().map(|size| self.size(size) as usize).collect()
    }

    fn affine(&self, expression: &Affine, point: &[usize]) -> i64 {
        let terms = expression.terms().iter().map(|(axis, x)| self.size(x) * point[*axis] as i64);
        self.size(&expression.offset) + terms.sum::<i64>()
    }

    fn index(&self, index: &[Affine], point: &[usize]) -> Vec<usize> {
        index.iter().map(|expression| self.affine(expression, point) as usize).collect()
    }

    fn node(&self, node: &Node) -> Result<Tensor> {
        let (shape, dtype) = (self.shape(&node.kind), node.kind.dtype);
        let operands: Vec<_> = node.operands.iter().map(|&x| self.value(x)).collect();
        let looked_up = |indices: &[&Tensor], point: &[usize]| -> Vec<usize> {
            let (batch, rest) = point.split_at(indices[0].shape.len());
            let found = indices.iter().map(|index| index.at(batch).to_integer() as usize);
            found.chain(rest.iter().copied()).collect()
        };
        let cells_of =
            |position: usize| points(&operands[position].shape).zip(&operands[position].cells);
        Ok(match &node.op {
            Op::Parameter(_)
            | Op::Fold { .. }
            | Op::External(_)
            | Op::Loop(_)
            | Op::Branch(_)
            | Op::Call(_) => {
                unreachable!("`region` handles {:?}", node.op)
            }
            Op::Fill { value, .. } => Tensor::from_fn(&shape, |_| *value),
            Op::Iota { value, .. } => {
                Tensor::from_fn(&shape, |point| self.affine(value, point).into())
            }
            Op::Scalar(op) => {
                let cell =
                    |at| op.evaluate(&operands.iter().map(|x| x.cells[at]).collect::<Vec<_>>());
                Tensor { cells: (0..operands[0].cells.len()).map(cell).collect(), shape }
            }
            Op::View { index, .. } => {
                Tensor::from_fn(&shape, |point| operands[0].at(&self.index(index, point)))
            }
            Op::Reshape(_) | Op::Unpack(_) => {
                Tensor { cells: operands[0].cells[..shape.iter().product()].to_vec(), shape }
            }
            &Op::Concatenate { axis } => Tensor::from_fn(&shape, |point| {
                let (mut point, mut part) = (point.to_vec(), 0);
                while point[axis] >= operands[part].shape[axis] {
                    point[axis] -= operands[part].shape[axis];
                    part += 1;
                }
                operands[part].at(&point)
            }),
            Op::Update { index, add } => {
                let changes = cells_of(1).map(|(point, &value)| (self.index(index, &point), value));
                operands[0].clone().update(dtype, add.then_some(Combiner::Add), changes)
            }
            Op::Gather => {
                Tensor::from_fn(&shape, |point| operands[0].at(&looked_up(&operands[1..], point)))
            }
            Op::Scatter(combiner) => {
                let changes = cells_of(1).map(|(point, &x)| (looked_up(&operands[2..], &point), x));
                operands[0].clone().update(dtype, *combiner, changes)
            }
            &Op::Reduce { axes, combiner } => {
                let changes = cells_of(0).map(|(point, &value)| (kept(axes, &point), value));
                let start = Tensor::from_fn(&shape, |_| combiner.neutral(dtype));
                start.update(dtype, Some(combiner), changes)
            }
            Op::Result { position, .. } => self.values[node.operands[0].index()][*position].clone(),
            &Op::Scan { axis, combiner, reverse } => {
                scan(operands[0], dtype, axis, combiner, reverse)
            }
            Op::Contract(labels) => contract(labels, operands[0], operands[1], &shape, dtype),
            Op::ArgSort => argsort(operands[0]),
            Op::Sort => sort(operands[0]),
            Op::Atom { lower, upper } => {
                let value = operands[0].cells[0].to_integer() as i64;
                assert!(
                    (self.size(lower)..=self.size(upper)).contains(&value),
                    "atom out of bounds"
                );
                operands[0].clone()
            }
            Op::Check(message) | Op::Require(message) => {
                if let Some(at) = operands[0].cells.iter().position(|holds| holds.bits() == 0) {
                    return Err(message.error([1, 2].map(|x| operands[x].cells[at].bits() as i64)));
                }
                operands[1].clone()
            }
            Op::Mark | Op::StopGradient | Op::Materialize => operands[0].clone(),
        })
    }

    fn external(&self, node: &Node, call: &External) -> Result<Vec<Tensor>> {
        let shape = |kind: &Type| self.shape(kind);
        let count: usize = shape(&node.kind)[..call.batch_rank].iter().product();
        let operands: Vec<_> = node.operands.iter().map(|&x| self.value(x).to_bytes()).collect();
        let room =
            |kind: &Type| vec![0; shape(kind).iter().product::<usize>() * kind.dtype.bytes()];
        let mut results: Vec<_> = call.results.iter().map(room).collect();
        for item in 0..count {
            let part = |length: usize| item * length / count..(item + 1) * length / count;
            let operands: Vec<_> = operands.iter().map(|x| &x[part(x.len())]).collect();
            let mut results: Vec<_> = results
                .iter_mut()
                .map(|x| (part(x.len()), x))
                .map(|(part, x)| &mut x[part])
                .collect();
            call.routine.attempt(&operands, &mut results).map_err(|x| call.failure.refusal(x))?;
        }
        Ok(call
            .results
            .iter()
            .zip(results)
            .map(|(kind, x)| Tensor::from_bytes(kind.dtype, shape(kind), &x))
            .collect())
    }

    fn fold(
        &mut self,
        node: &Node,
        axes: Axes,
        neutral: &[Scalar],
        operator: &Region,
    ) -> Result<Vec<Tensor>> {
        let (operands, shape) = (self.operands(node), self.shape(&node.kind));
        let mut results: Vec<_> = neutral.iter().map(|&x| Tensor::from_fn(&shape, |_| x)).collect();
        for point in points(&operands[0].shape) {
            let position = results[0].position(&kept(axes, &point));
            let so_far = results.iter().map(|result| result.cells[position]);
            let pairs = so_far.chain(operands.iter().map(|operand| operand.at(&point)));
            let inputs = pairs.map(|cell| Tensor::from_fn(&[], |_| cell)).collect();
            for (result, next) in results.iter_mut().zip(self.region(operator, inputs)?) {
                result.cells[position] = next.cells[0];
            }
        }
        Ok(results)
    }
}

fn scan(x: &Tensor, dtype: DType, axis: usize, combiner: Combiner, reverse: bool) -> Tensor {
    let wide = if dtype.is_float() { DType::F64 } else { dtype };
    let mut result = x.clone().cast(wide);
    let stride: usize = x.shape[axis + 1..].iter().product();
    for step in 0..x.cells.len() {
        let at = if reverse { x.cells.len() - 1 - step } else { step };
        let so_far = match step / stride % x.shape[axis] {
            0 => combiner.identity(wide),
            _ => result.cells[if reverse { at + stride } else { at - stride }],
        };
        result.cells[at] = combiner.operation().evaluate(&[so_far, result.cells[at]]);
    }
    result.cast(dtype)
}

fn contract(
    labels: &Contraction,
    left: &Tensor,
    right: &Tensor,
    shape: &[usize],
    dtype: DType,
) -> Tensor {
    let mut extents = Vec::new();
    for (&label, &extent) in
        labels.left.iter().zip(&left.shape).chain(labels.right.iter().zip(&right.shape))
    {
        extents.resize(extents.len().max(usize::from(label) + 1), 1);
        extents[usize::from(label)] = extent;
    }
    let wide = if dtype.is_float() { DType::F64 } else { dtype };
    let products = points(&extents).map(|point| {
        let pick = |list: &[u8]| list.iter().map(|&x| point[usize::from(x)]).collect::<Vec<_>>();
        let pair = [left.at(&pick(&labels.left)), right.at(&pick(&labels.right))];
        (pick(&labels.result), Combiner::Multiply.operation().evaluate(&pair.map(|x| x.cast(wide))))
    });
    let zeros = Tensor::from_fn(shape, |_| Combiner::Add.neutral(dtype));
    zeros.update(dtype, Some(Combiner::Add), products)
}

fn sort(x: &Tensor) -> Tensor {
    let mut sorted = x.clone();
    for cell in sorted.cells.iter_mut().filter(|cell| cell.to_float().is_nan()) {
        *cell = raddle_base::ScalarOp::Unary(raddle_base::UnaryOp::Abs).evaluate(&[*cell]);
    }
    for row in sorted.cells.chunks_mut(x.shape[x.shape.len() - 1].max(1)) {
        row.sort_by(|x, y| match x.dtype().is_float() {
            true => x.to_float().total_cmp(&y.to_float()),
            false => x.to_integer().cmp(&y.to_integer()),
        });
    }
    sorted
}

fn argsort(x: &Tensor) -> Tensor {
    let length = x.shape[x.shape.len() - 1];
    let sort_row = |row: &[Scalar]| {
        let mut order: Vec<usize> = (0..length).collect();
        order.sort_by(|&first, &second| {
            let (x, y) = (row[first].to_float(), row[second].to_float());
            match row[first].dtype().is_float() {
                true => x.partial_cmp(&y).unwrap_or(x.is_nan().cmp(&y.is_nan())),
                false => row[first].to_integer().cmp(&row[second].to_integer()),
            }
        });
        order.into_iter().map(|position| Scalar::from(position as i64))
    };
    Tensor {
        shape: x.shape.clone(),
        cells: x.cells.chunks(length.max(1)).flat_map(sort_row).collect(),
    }
}
