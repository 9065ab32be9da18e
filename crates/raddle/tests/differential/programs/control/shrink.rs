//! Makes a failing program smaller for as long as it fails in the same way.

use super::host::answer;
use super::language::{Block, Control, Count, Expression, Item, Place, Program, Statement};
use super::run::{check_values, is_provably_out_of_range};
use crate::programs::input::Passing;
use crate::programs::program::Op;
use crate::programs::run::{Failure, Plan};
use std::ops::ControlFlow::{self, Break, Continue};

/// Walks over the changes that a program allows, and makes the one that has so many before it.
struct Changer(usize);

impl Changer {
    fn offer(&mut self, change: impl FnOnce()) -> ControlFlow<()> {
        let Some(left) = self.0.checked_sub(1) else {
            change();
            return Break(());
        };
        self.0 = left;
        Continue(())
    }

    fn remove<T>(&mut self, list: &mut Vec<T>) -> ControlFlow<()> {
        (0..list.len()).try_for_each(|at| self.offer(|| _ = list.remove(at)))
    }

    fn count(&mut self, count: &mut Count) -> ControlFlow<()> {
        if !matches!(count, Count::Number(_) | Count::Extent(_)) {
            (0..3).try_for_each(|number| self.offer(|| *count = Count::Number(number)))?;
        }
        if let Count::Pair(_, operands) = count.clone() {
            operands.into_iter().try_for_each(|operand| self.offer(|| *count = operand))?;
        }
        match count {
            Count::Pair(_, operands) => operands.iter_mut().try_for_each(|x| self.count(x)),
            _ => Continue(()),
        }
    }

    fn place(&mut self, Place(_, items): &mut Place) -> ControlFlow<()> {
        if !items.is_empty() {
            self.offer(|| items.clear())?;
        }
        items.iter_mut().try_for_each(|item| match item {
            Item::At(count) | Item::Window(count, _) | Item::Scattered(count, _) => {
                self.count(count)
            }
            Item::Slice(..) => Continue(()),
        })
    }

    fn expression(&mut self, expression: &mut Expression) -> ControlFlow<()> {
        if !matches!(expression, Expression::Count(_)) {
            self.offer(|| *expression = Expression::Count(Count::Number(1)))?;
        }
        if let Expression::Apply(_, operands) = expression.clone() {
            operands.into_iter().try_for_each(|operand| self.offer(|| *expression = operand))?;
        }
        match expression {
            Expression::Read(place) => self.place(place),
            Expression::Count(count) => self.count(count),
            Expression::Broadcast(operand, _) => self.expression(operand),
            Expression::Apply(_, operands) => {
                operands.iter_mut().try_for_each(|x| self.expression(x))
            }
            Expression::Iota(_) | Expression::Wave(..) => Continue(()),
        }
    }

    fn block(&mut self, Block { control, carried, bodies, .. }: &mut Block) -> ControlFlow<()> {
        bodies.iter_mut().try_for_each(|body| self.body(body))?;
        for at in 0..carried.len() {
            self.offer(|| {
                carried.remove(at);
                if let Control::Derivative { seeds, .. } = control {
                    seeds.remove(at);
                }
            })?;
        }
        match control {
            Control::For(lower, upper) => {
                [lower, upper].into_iter().try_for_each(|x| self.count(x))
            }
            Control::While(count) | Control::Cond(count) | Control::Switch(count) => {
                self.count(count)
            }
            Control::Scan { rows, .. } | Control::Map(rows) => {
                self.remove(&mut rows.inputs)?;
                self.remove(&mut rows.outputs)?;
                let outputs = rows.outputs.iter_mut().map(|x| &mut x.row);
                rows.inputs
                    .iter_mut()
                    .map(|x| &mut x.1)
                    .chain(outputs)
                    .try_for_each(|x| self.expression(x))
            }
            Control::Derivative { seeds, .. } => {
                seeds.iter_mut().try_for_each(|x| self.expression(x))
            }
            Control::Checkpoint => Continue(()),
        }
    }

    fn body(&mut self, body: &mut Vec<Statement>) -> ControlFlow<()> {
        self.remove(body)?;
        for (at, statement) in body.clone().into_iter().enumerate() {
            if let Statement::Block(Block { bodies, .. }) = statement {
                bodies.into_iter().try_for_each(|x| self.offer(|| _ = body.splice(at..=at, x)))?;
            }
        }
        body.iter_mut().try_for_each(|statement| match statement {
            Statement::Assign(_, expression) => self.expression(expression),
            Statement::Update(place, _, expression) => {
                self.expression(expression)?;
                self.place(place)
            }
            Statement::Count(_, count) => self.count(count),
            Statement::Swap(..) => Continue(()),
            Statement::Block(block) => self.block(block),
        })
    }

    fn program(&mut self, program: &mut Program) -> ControlFlow<()> {
        self.remove(&mut program.outputs)?;
        self.body(&mut program.body)?;
        if program.dynamic.is_some() {
            self.offer(|| program.dynamic = None)?;
        }
        program.parameters.iter_mut().try_for_each(|parameter| match parameter {
            Op::Input(input) if input.passing != Passing::Borrowed => {
                self.offer(|| input.passing = Passing::Borrowed)
            }
            _ => Continue(()),
        })
    }
}

pub fn shrink(mut program: Program, plan: Plan, mut failure: Failure) -> (Program, Failure) {
    let is_valid = answer(&program).is_ok();
    let (mut change, mut has_shrunk) = (0, false);
    loop {
        let mut candidate = program.clone();
        if Changer(change).program(&mut candidate).is_continue() {
            if !has_shrunk {
                return (program, failure);
            }
            (change, has_shrunk) = (0, false);
            continue;
        }
        let is_fair =
            answer(&candidate).is_ok() == is_valid && !is_provably_out_of_range(&candidate);
        match is_fair.then(|| check_values(&candidate, plan)) {
            Some(Err(next)) if next.is_like(&failure) => {
                (program, failure, has_shrunk) = (candidate, next, true);
            }
            _ => change += 1,
        }
    }
}
