//! Copies that move a few neighbouring cells at each point, such as a complex number, move them as one.

use super::scope::{Memory, Scope};
use crate::nest::{Access, Expression, Form, Nest, Store, loaded_terms};
use raddle_base::{Affine, DType, Size};

/// `nest` as a copy of wider cells, if it is one.
pub fn widened(nest: &Nest, scope: &Scope) -> Option<Nest> {
    let count = nest.stores.len();
    (count > 1
        && count == nest.body.0.len()
        && nest.form == Form::Plain
        && nest.reductions.is_empty())
    .then_some(())?;
    let ends = |store: &Store| match nest.body.expression(store.value) {
        Expression::Load(load) => Some([load.clone(), store.target.clone()]),
        _ => None,
    };
    let first = ends(&nest.stores[0])?;
    let follows = |(shift, store): (i64, &Store)| {
        let mut moved = first.clone();
        moved.iter_mut().for_each(|x| x.index[0].offset = &x.index[0].offset + shift);
        ends(store) == Some(moved)
    };
    (0..).zip(&nest.stores).all(follows).then_some(())?;
    let bytes = count * nest.body.dtype(nest.stores[0].value).bytes();
    let dtype = [DType::U16, DType::U32, DType::U64].into_iter().find(|x| x.bytes() == bytes)?;
    let wide = |Access { array, index }: Access| {
        let unit = Size::from(count);
        let mut address = Affine::constant(index[0].offset.divide_exactly(&unit)?);
        for (iterator, stride) in index[0].terms() {
            address = address.plus_term(*iterator, stride.divide_exactly(&unit)?);
        }
        let (start, memory) = scope.pointer(array);
        let memory = Memory { dtype, skew: None, ..memory };
        loaded_terms(&index)
            .next()
            .is_none()
            .then(|| Access { array: scope.add_pointer(start, memory), index: vec![address] })
    };
    let [load, target] = first.map(wide);
    let mut copy = Nest { extents: nest.extents.clone(), serial: nest.serial, ..Nest::default() };
    let value = copy.body.add(Expression::Load(load?), dtype);
    copy.stores.push(Store { target: target?, value });
    Some(copy)
}
