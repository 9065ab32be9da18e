//! The primitives that work across elements: reductions, scans, contractions, sorts and routines.

use super::Lowering;
use super::body::NestWriter;
use crate::nest::{Access, ArrayId, Expression, Form, Operator, Reduction, Store};
use raddle_base::{Affine, Combiner, Scalar};
use raddle_graph::{Axes, Contraction, External, Op, Region, Type, Value};

impl Lowering<'_> {
    pub(super) fn operator(&mut self, neutral: &[Scalar], region: &Region) -> Operator {
        let mut writer = NestWriter::new(self, &[]);
        for (position, &parameter) in region.parameters.iter().enumerate() {
            let dtype = neutral[position % neutral.len()].dtype();
            let term = writer.nest.body.add(Expression::Operand(position), dtype);
            writer.bind(parameter, term);
        }
        // A constant that the operator shares with the graph around it may be stored there.
        let homes = vec![None; writer.lowering.homes.len()];
        let homes = std::mem::replace(&mut writer.lowering.homes, homes);
        let results = region.results.iter().map(|&result| writer.read(result, &[])).collect();
        writer.lowering.homes = homes;
        Operator::Custom { neutral: neutral.to_vec(), body: writer.nest.body, results }
    }

    /// Reduces each operand of `value` into the arrays from `first` on.
    pub(super) fn reduce(&mut self, value: Value, first: ArrayId, axes: Axes, operator: Operator) {
        let operands = &self.graph[value].operands;
        let space = &self.graph[operands[0]].kind.shape;
        let mut writer = NestWriter::new(self, space);
        let point = writer.point.clone();
        let index: Vec<_> = axes.others(point.len()).map(|axis| point[axis].clone()).collect();
        let output = |(array, &operand)| Store {
            target: Access { array: ArrayId(array), index: index.clone() },
            value: writer.read(operand, &point),
        };
        let outputs = (first.0..).zip(operands).map(output).collect();
        writer.nest.reduced = writer.iterators(axes.iter());
        writer.nest.reductions.push(Reduction { outputs, operator });
        writer.credit(value);
        writer.finish(None);
    }

    pub(super) fn scan(
        &mut self,
        value: Value,
        array: ArrayId,
        (axis, reverse): (usize, bool),
        combiner: Combiner,
    ) {
        let node = &self.graph[value];
        let mut writer = NestWriter::new(self, &node.kind.shape);
        let mut index = writer.point.clone();
        if reverse {
            index[axis] = Affine::constant(&node.kind.shape[axis] - 1)
                .plus_scaled(&index[axis], &(-1).into());
        }
        let output =
            Store { value: writer.read(node.operands[0], &index), target: Access { array, index } };
        writer
            .nest
            .reductions
            .push(Reduction { outputs: [output].into(), operator: Operator::Builtin(combiner) });
        writer.nest.reduced = writer.iterators([axis]);
        (writer.nest.serial, writer.nest.form) = (writer.nest.reduced, Form::Scan);
        writer.credit(value);
        writer.finish(None);
    }

    pub(super) fn contract(&mut self, value: Value, array: ArrayId, labels: &Contraction) {
        let node = &self.graph[value];
        let (mut order, mut space) = (labels.result.to_vec(), node.kind.shape.clone());
        for (label, extent) in labels.left.iter().zip(&self.graph[node.operands[0]].kind.shape) {
            if !order.contains(label) {
                order.push(*label);
                space.push(extent.clone());
            }
        }
        let mut writer = NestWriter::new(self, &space);
        let point = writer.point.clone();
        let project = |list: &[u8]| -> Vec<Affine> {
            let axis = |label| {
                order
                    .iter()
                    .position(|other| other == label)
                    .expect("a label is in the result or the left")
            };
            list.iter().map(|label| point[axis(label)].clone()).collect()
        };
        let left = writer.read(node.operands[0], &project(&labels.left));
        let right = writer.read(node.operands[1], &project(&labels.right));
        let product = writer.nest.body.apply(Combiner::Multiply.operation(), &[left, right]);
        let output =
            Store { target: Access { array, index: project(&labels.result) }, value: product };
        let operator = match node.kind.dtype.is_float() {
            true => Operator::SumOfProducts,
            false => Operator::Builtin(Combiner::Add),
        };
        writer.nest.reductions.push(Reduction { outputs: [output].into(), operator });
        writer.nest.reduced = writer.iterators(labels.result.len()..space.len());
        writer.credit(value);
        writer.finish(None);
    }

    /// Calls a routine, with its results in the arrays from `first` on.
    pub(super) fn external(&mut self, value: Value, first: ArrayId, call: &External) {
        let node = &self.graph[value];
        let bytes =
            |kind: &Type| self.arrays.capacity(&kind.shape[call.batch_rank..]) * kind.dtype.bytes();
        let operand_bytes = node.operands.iter().map(|&x| bytes(&self.graph[x].kind)).collect();
        let (routine, result_bytes) =
            (call.routine.clone(), call.results.iter().map(bytes).collect());
        let (external, check) = (self.externals.len(), self.check(&call.failure));
        self.externals.push(raddle_kernel::External {
            routine,
            operand_bytes,
            result_bytes,
            working_bytes: call.routine.working_bytes(),
            check,
        });

        let graph = self.graph;
        let mut writer = NestWriter::new(self, &node.kind.shape[..call.batch_rank]);
        let batch = writer.point.clone();
        let item = |kind: &Type| {
            [batch.clone(), vec![Affine::default(); kind.rank() - batch.len()]].concat()
        };
        let operands =
            node.operands.iter().map(|&x| writer.read(x, &item(&graph[x].kind))).collect();
        let results =
            writer.nest.body.add(Expression::External(external, operands), node.kind.dtype);
        (first.0..)
            .zip(&call.results)
            .for_each(|(array, kind)| writer.store(ArrayId(array), item(kind), results));
        writer.nest.form = Form::External((call.routine.cycles() as u64).max(1));
        if call.prints {
            writer.nest.serial = (0..writer.nest.extents.len()).collect();
        }
        writer.credit(value);
        writer.finish(None);
        if call.prints {
            self.fix(first);
            self.requirement = Some(first);
        }
    }

    pub(super) fn sort(&mut self, value: Value, array: ArrayId) {
        let node = &self.graph[value];
        let (last, positions) = (node.kind.rank() - 1, node.op == Op::ArgSort);
        let mut roomy = node.kind.shape.clone();
        roomy[last] = Form::room_to_sort(&roomy[last]) * (1 + i64::from(positions));
        let room = self.arrays.allocate(node.kind.dtype, &roomy);
        let mut writer = NestWriter::new(self, &node.kind.shape);
        let point = writer.point.clone();
        let key = writer.read(node.operands[0], &point);
        if node.kind.shape[last] == 1 {
            let only = if positions { writer.constant(0i64.into()) } else { key };
            writer.store(array, point, only);
            return writer.finish(None);
        }
        writer.store(array, point.clone(), key);
        writer.store(room, [&point[..last], &[Affine::default()]].concat(), key);
        (writer.nest.serial, writer.nest.form) =
            (writer.iterators([last]), Form::Sort { positions });
        writer.credit(value);
        writer.finish(None);
    }
}
