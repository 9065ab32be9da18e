//! Cuts a box of iterators into numbered cells: the bands of a group, the chunks of a reduction, the
//! cache blocks of a contraction.

use super::scope::{Range, Scope, sorted};
use raddle_base::Size;
use raddle_kernel::{Binary, Builder, Value, Values};

/// One iterator of the box.
#[derive(Clone)]
pub struct Side {
    pub iterator: usize,
    pub extent: Size,
    /// The extent of every piece but the last.
    pub step: i64,
    /// The number of pieces, if it must not follow a run-time extent. Their length follows it then.
    pub fixed_count: Option<i64>,
}

/// One cell's range along one side.
#[derive(Clone)]
pub struct Piece {
    pub iterator: usize,
    pub number: Size,
    pub origin: Size,
    pub extent: Size,
}

impl Side {
    pub fn new(iterator: usize, extent: &Size, step: i64) -> Side {
        Side { iterator, extent: extent.clone(), step: step.max(1), fixed_count: None }
    }

    /// The most pieces that there can be. An empty side has one, which is empty.
    pub fn most_pieces(&self, scope: &Scope) -> i64 {
        self.fixed_count.unwrap_or_else(|| (self.extent.greatest(scope) - 1).max(0) / self.step + 1)
    }

    fn count(&self, builder: &mut Builder, scope: &Scope) -> Value {
        let most = self.most_pieces(scope);
        if self.fixed_count.is_some()
            || (self.extent.least(scope) - 1).max(0) / self.step + 1 == most
        {
            return builder.index(most);
        }
        let last = scope.value(builder, &(&self.extent - 1));
        let last = builder.binary_with(Binary::Greater, last, 0);
        let before = builder.binary_with(Binary::DivideUnsigned, last, self.step);
        builder.binary_with(Binary::Add, before, 1)
    }

    /// The length of each of `pieces` that cover the extent, in whole vectors if `step` is.
    fn even_share(&self, builder: &mut Builder, scope: &Scope, pieces: i64) -> Size {
        let unit = if self.step % 16 == 0 { 16 } else { 1 };
        let padded = scope.value(builder, &(&self.extent + (pieces * unit - 1)));
        let units = builder.binary_with(Binary::DivideUnsigned, padded, pieces * unit);
        scope.variable(builder, units, Range::between(0, self.step / unit)) * unit
    }

    fn piece(&self, builder: &mut Builder, scope: &Scope, number: Value) -> Piece {
        let (most, step) = (self.most_pieces(scope), self.step);
        let number = scope.variable(builder, number, Range::between(0, most - 1));
        if most == 1 {
            let extent = self.extent.clone();
            return Piece { iterator: self.iterator, number, origin: Size::ZERO, extent };
        }
        let is_elastic = self.fixed_count.is_some() && self.extent.known().is_none();
        let length = if is_elastic { self.even_share(builder, scope, most) } else { step.into() };
        let origin = &number * &length;
        let [left, length] =
            [&self.extent - &origin, length].map(|size| scope.value(builder, &size));
        let mut extent = builder.binary(Binary::Lesser, left, length);
        if is_elastic {
            extent = builder.binary_with(Binary::Greater, extent, 0);
        }
        let last = |whole: &i64| if *whole == 0 { 0 } else { (whole - 1) % step + 1 };
        let choices = scope.choices(&self.extent).filter(|_| !is_elastic);
        let choices = choices.map(|wholes| sorted(wholes.iter().map(last).chain([step]).collect()));
        let least = choices.as_ref().map_or(0, |choices| choices[0]);
        let extent = scope.variable(builder, extent, Range { least, greatest: step, choices });
        Piece { iterator: self.iterator, number, origin, extent }
    }
}

/// The last side varies fastest.
pub struct Grid(pub Vec<Side>);

impl Grid {
    /// Cuts `sides`, given outermost first as an iterator, its extent and how much of it one step
    /// covers. They stay whole if that takes at most `whole` steps, and otherwise a cell takes at
    /// most `part`.
    pub fn chunks(scope: &Scope, sides: &[(usize, &Size, i64)], whole: i64, part: i64) -> Grid {
        let greatest = |extent: &Size| extent.greatest(scope).max(1);
        let steps = |&(_, extent, unit): &(usize, &Size, i64)| (greatest(extent) + unit - 1) / unit;
        let total = sides.iter().map(steps).fold(1, i64::saturating_mul);
        let mut budget = if total <= whole { total } else { part };
        let cut = sides.iter().rev().map(|side @ &(iterator, extent, unit)| {
            let pieces = (steps(side) + budget - 1) / budget;
            let even = (steps(side) + pieces - 1) / pieces;
            budget = if pieces == 1 { budget / even } else { 1 };
            Side::new(iterator, extent, even * unit)
        });
        let mut sides: Vec<_> = cut.collect();
        sides.reverse();
        Grid(sides)
    }

    pub fn most_cells(&self, scope: &Scope) -> i64 {
        self.0.iter().map(|side| side.most_pieces(scope)).fold(1, i64::saturating_mul)
    }

    /// The number of cells, which is at least 1.
    pub fn count(&self, builder: &mut Builder, scope: &Scope) -> Value {
        let one = builder.index(1);
        self.0.iter().fold(one, |product, side| {
            let count = side.count(builder, scope);
            builder.multiply(product, count)
        })
    }

    /// The pieces of the cell with this number.
    pub fn cell(&self, builder: &mut Builder, scope: &Scope, mut number: Value) -> Vec<Piece> {
        let outermost = self.0.iter().position(|side| side.most_pieces(scope) > 1).unwrap_or(0);
        let pieces = self.0.iter().enumerate().rev().map(|(position, side)| {
            let whole = std::mem::replace(&mut number, builder.index(0));
            if position <= outermost {
                return side.piece(builder, scope, whole);
            }
            let count = side.count(builder, scope);
            number = builder.binary(Binary::DivideUnsigned, whole, count);
            let passed = builder.multiply(number, count);
            let digit = builder.subtract(whole, passed);
            side.piece(builder, scope, digit)
        });
        let mut pieces: Vec<_> = pieces.collect();
        pieces.reverse();
        pieces
    }

    /// Runs `body` on the number and the pieces of each cell.
    pub fn for_each(
        &self,
        builder: &mut Builder,
        scope: &Scope,
        body: impl FnOnce(&mut Builder, Value, &[Piece]),
    ) {
        let (zero, count) = (builder.index(0), self.count(builder, scope));
        builder.for_loop((zero, count, 1), &[], |builder, number, _| {
            let pieces = self.cell(builder, scope, number);
            body(builder, number, &pieces);
            Values::new()
        });
    }
}
