//! From an einsum's text to its iteration space: each index's extent, and each operand as a view
//! with one axis for each index that it depends on.

use super::parse::{Item, Specification};
use crate::Array;
use crate::engine::record::Problem;
use crate::engine::sizes;
use crate::ops::Checked;
use crate::ops::shapes::{
    agree, greatest, require_at_most, user_count, user_shape, user_size, view,
};
use raddle_base::{Affine, Comparison, ErrorKind, Shape, Size};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// Indices: letters by their ASCII codes, and below those the axes of the ellipsis.
pub type Labels = SmallVec<u8, 8>;

/// An array with a different index for each axis.
pub struct Factor {
    pub array: Array,
    pub labels: Labels,
}

/// A checked einsum.
pub struct Space {
    pub extents: BTreeMap<u8, Size>,
    /// The index of each axis of the result. One may come several times.
    pub output: Labels,
}

/// One axis of one operand.
struct Access<'a> {
    operand: usize,
    axis: usize,
    position: Affine,
    /// The index, if it stands alone and so has the axis's extent.
    plain_label: Option<u8>,
    extent: &'a Size,
}

fn name(label: u8) -> String {
    if label.is_ascii_alphabetic() { format!("`{}`", char::from(label)) } else { "`...`".into() }
}

/// Each axis's position and plain label, with `covered` axes in place of an ellipsis. These are
/// numbered down to 0, so that those of different operands line up from the right.
fn expand(items: &[Item], covered: usize) -> Vec<(Affine, Option<u8>)> {
    let plain = |label: u8| (Affine::variable(label.into()), Some(label));
    let axes = |item: &Item| match item {
        Item::Index(label) => vec![plain(*label)],
        Item::Position(position) => vec![(position.clone(), None)],
        Item::Ellipsis => (0..covered as u8).rev().map(plain).collect(),
    };
    items.iter().flat_map(axes).collect()
}

impl Access<'_> {
    fn labels(&self) -> impl Iterator<Item = u8> {
        self.position.terms().iter().map(|term| term.0 as u8)
    }

    /// The least and the greatest position, with the indices that have no extent yet at 0.
    fn reach(&self, extents: &BTreeMap<u8, Size>) -> Checked<[Size; 2]> {
        let mut ends = [self.position.offset.clone(), self.position.offset.clone()];
        for (label, step) in self.position.terms() {
            let Some(extent) = extents.get(&(*label as u8)) else { continue };
            let end = &mut ends[usize::from(step.known() > Some(0))];
            *end = user_size(&*end + step * (extent - 1))?;
        }
        Ok(ends)
    }

    /// The largest extent of `label` that stays inside the axis, or 1 if none does.
    fn room_for(&self, label: u8, extents: &BTreeMap<u8, Size>) -> Checked<Size> {
        let [first, last] = self.reach(extents)?;
        let step = greatest(&self.position.coefficient(label.into()));
        let room = if step > 0 { self.extent - 1 - last } else { first };
        let room = sizes::clamp(&room, &Size::ZERO, &greatest(self.extent).into())?;
        Ok(sizes::floor_divide(&room, step.saturating_abs())? + 1)
    }

    fn require_inside(&self, extents: &BTreeMap<u8, Size>) -> Checked<()> {
        if self.labels().any(|label| extents[&label] == 0) {
            return Ok(());
        }
        let [first, last] = self.reach(extents)?;
        let Access { operand, axis, .. } = self;
        let template = || format!("axis {axis} of operand {operand} is read at {{1}}");
        require_at_most(&Size::ZERO, &first, template)?;
        let template =
            || format!("axis {axis} of operand {operand} has {{1}} cells, and is read at {{0}}");
        sizes::require_sizes(Comparison::Less, [&last, self.extent], ErrorKind::Shape, template)
    }
}

fn extents(
    accesses: &[Access<'_>],
    operands: &[Array],
    given: &[(char, Size)],
) -> Checked<BTreeMap<u8, Size>> {
    let mut extents = BTreeMap::<u8, Size>::new();
    let mismatch = |label| {
        move || {
            let shapes: Vec<_> = operands.iter().map(Array::shape).collect();
            format!(
                "the index {} has extents {{0}} and {{1}}, in operands of {shapes:?}",
                name(label)
            )
        }
    };
    // Between operands an extent of 1 broadcasts, but a diagonal needs equal sides.
    let mut sides = BTreeMap::new();
    for access in accesses {
        let Some(label) = access.plain_label else { continue };
        let side = sides.entry((access.operand, label)).or_insert(access.extent);
        agree(side, access.extent, mismatch(label))?;
        let extent = extents.entry(label).or_insert(Size::ONE);
        if *extent == 1 {
            *extent = access.extent.clone();
        } else if *access.extent != 1 {
            *extent = agree(extent, access.extent, mismatch(label))?;
        }
    }
    let used = || accesses.iter().flat_map(Access::labels);
    for (letter, extent) in given {
        let label =
            used().find(|&label| letter.is_ascii_alphabetic() && char::from(label) == *letter);
        let label = label.ok_or_else(|| Problem::value(format!("there is no index `{letter}`")))?;
        let extent = user_count(extent, 0, "an index's extent")?;
        agree(extents.entry(label).or_insert(extent.clone()), &extent, mismatch(label))?;
    }
    while let Some(first) = used().find(|label| !extents.contains_key(label)) {
        let only_unknown = |access: &Access<'_>| {
            let mut unknown = access.labels().filter(|label| !extents.contains_key(label));
            unknown.next().filter(|_| unknown.next().is_none())
        };
        let Some(label) = accesses.iter().find_map(only_unknown) else {
            let message =
                format!("nothing fixes the extent of {}; give it in `Einsum`", name(first));
            return Err(Problem::shape(message));
        };
        let limits = accesses.iter().filter(|access| only_unknown(access) == Some(label));
        let mut rooms = limits.map(|access| access.room_for(label, &extents));
        let room = rooms.next().expect("the access found above")?;
        let room = rooms.try_fold(room, |room, other| sizes::clamp(&other?, &Size::ONE, &room))?;
        extents.insert(label, room);
    }
    Ok(extents)
}

fn output(items: Option<&[Item]>, accesses: &[Access<'_>], covered: usize) -> Checked<Labels> {
    let count = |label| accesses.iter().flat_map(Access::labels).filter(|&x| x == label).count();
    let Some(items) = items else {
        let once = (b'A'..=b'z').filter(|&label| count(label) == 1);
        return Ok((0..covered as u8).rev().chain(once).collect());
    };
    if covered > 0 && !items.contains(&Item::Ellipsis) {
        return Err(Problem::shape("the operands' `...` covers axes that the result lacks"));
    }
    let label = |(_, label)| match label {
        Some(label) if count(label) > 0 => Ok(label),
        Some(label) => {
            Err(Problem::value(format!("the result's {} is in no operand", name(label))))
        }
        None => Err(Problem::value("the result takes only letters and `...`")),
    };
    expand(items, covered).into_iter().map(label).collect()
}

impl Space {
    /// Checks `operands` against the text, and gives the space and their views in it.
    pub fn new(
        text: &Specification,
        operands: &[Array],
        given: &[(char, Size)],
    ) -> Checked<(Space, Vec<Factor>)> {
        if text.inputs.len() != operands.len() {
            let (named, passed) = (text.inputs.len(), operands.len());
            return Err(Problem::value(format!("{named} operands are named, and {passed} passed")));
        }
        let (mut accesses, mut widest) = (Vec::new(), 0);
        for (operand, (items, array)) in text.inputs.iter().zip(operands).enumerate() {
            let named = items.iter().filter(|&item| *item != Item::Ellipsis).count();
            let covered = array.ndim().saturating_sub(named);
            let positions = expand(items, covered);
            if positions.len() != array.ndim() {
                let message =
                    format!("operand {operand} is {:?}, with {named} indices", array.shape());
                return Err(Problem::shape(message));
            }
            widest = widest.max(covered);
            let axes = positions.into_iter().zip(array.shape()).enumerate();
            accesses.extend(axes.map(|(axis, ((position, plain_label), extent))| Access {
                operand,
                axis,
                position,
                plain_label,
                extent,
            }));
        }
        let output = output(text.output.as_deref(), &accesses, widest)?;
        let space = Space { extents: extents(&accesses, operands, given)?, output };
        let factor = |(operand, array)| {
            space.factor(array, accesses.iter().filter(|access| access.operand == operand))
        };
        let factors = operands.iter().enumerate().map(factor).collect::<Checked<_>>()?;
        Ok((space, factors))
    }

    /// The extents of `labels`.
    pub fn shape(&self, labels: &[u8]) -> Checked<Shape> {
        user_shape(labels.iter().map(|label| self.extents[label].clone()).collect())
    }

    fn factor<'a>(
        &self,
        array: &Array,
        axes: impl Iterator<Item = &'a Access<'a>>,
    ) -> Checked<Factor> {
        let (mut labels, mut index) = (Labels::new(), Vec::new());
        for access in axes {
            match access.plain_label {
                Some(label) if *access.extent == 1 && self.extents[&label] != 1 => {
                    index.push(Affine::default());
                    continue;
                }
                Some(_) => {}
                None => access.require_inside(&self.extents)?,
            }
            let mut position = Affine::constant(&access.position.offset);
            for (label, (_, step)) in access.labels().zip(access.position.terms()) {
                let axis = labels.iter().position(|&other| other == label).unwrap_or_else(|| {
                    labels.push(label);
                    labels.len() - 1
                });
                // A longer stride than the axis is never taken, and could overflow in an address.
                let limit = greatest(access.extent);
                position = position.plus_term(axis, greatest(step).clamp(-limit, limit));
            }
            index.push(position);
        }
        Ok(Factor { array: view(array, index, self.shape(&labels)?)?, labels })
    }
}
