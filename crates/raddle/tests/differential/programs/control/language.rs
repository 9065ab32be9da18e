//! Programs as statements that assign to variables of fixed shapes, so that any of them can be dropped.

use crate::programs::program::{Named, Op};
use raddle::{Array, At, DType};
use std::fmt;
use std::ops::Range;

/// The variables that hold integers, and start as host arguments. The arrays come before them.
pub const COUNTERS: Range<usize> = 6..8;
/// The variable that holds a vector of [`TABLE_CELLS`] integers. Those after it hold the indices of loops.
pub const TABLE: usize = 8;
pub const TABLE_CELLS: i64 = 8;
pub const MOST_DEPTH: usize = 3;

/// An integer that steers: a position, a length, a number of trips or the choice of a branch.
#[derive(Clone, Debug, PartialEq)]
pub enum Count {
    Number(i64),
    Variable(usize),
    /// One of the program's extents.
    Extent(usize),
    Pair(Arithmetic, Box<[Count; 2]>),
    /// A cell of the table, as a number below [`TABLE_CELLS`].
    Load(Box<Count>),
    /// Whether the sum of an array is above a threshold.
    Above(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Remainder,
    Minimum,
    Less,
}

impl Arithmetic {
    pub fn apply(self, x: i64, y: i64) -> i64 {
        match self {
            Arithmetic::Add => x + y,
            Arithmetic::Subtract => x - y,
            Arithmetic::Multiply => x * y,
            Arithmetic::Remainder => x.checked_rem_euclid(y).unwrap_or(0),
            Arithmetic::Minimum => x.min(y),
            Arithmetic::Less => (x < y).into(),
        }
    }
}

impl Count {
    pub fn with(self, arithmetic: Arithmetic, other: Count) -> Count {
        Count::Pair(arithmetic, Box::new([self, other]))
    }
}

/// A count, and the most that it can be.
#[derive(Clone, Debug)]
pub struct Length(pub Count, pub usize);

#[derive(Clone, Debug)]
pub enum Item {
    At(Count),
    Slice(Option<Count>, Option<Count>, isize),
    Window(Count, Length),
    /// An array of positions, which may repeat, from this one on.
    Scattered(Count, Length),
}

/// Some cells of a variable.
#[derive(Clone, Debug)]
pub struct Place(pub usize, pub Vec<Item>);

#[derive(Clone, Debug)]
pub enum Expression {
    Read(Place),
    Count(Count),
    Iota(Length),
    /// [`wave`] of this phase in the shape of a variable, times a factor.
    Wave(usize, f64, f64),
    Broadcast(Box<Expression>, Vec<Length>),
    Apply(Op, Vec<Expression>),
}

/// The direction that derivatives are taken in, at one cell.
pub fn wave(cell: usize, phase: f64) -> f64 {
    (cell as f64 + phase).cos()
}

/// The arrays that a scan or a map runs along.
#[derive(Clone, Debug)]
pub struct Rows {
    pub length: Length,
    /// The variable that takes each row, the whole, and its axis.
    pub inputs: Vec<(usize, Expression, usize)>,
    pub outputs: Vec<Output>,
}

/// A row that is computed after each run of a body, and the place that takes all of them along `axis`.
#[derive(Clone, Debug)]
pub struct Output {
    pub row: Expression,
    pub shape: Vec<Length>,
    pub place: Place,
    pub axis: usize,
}

#[derive(Clone, Debug)]
pub enum Control {
    For(Count, Count),
    /// Goes on while the index is below the count.
    While(Count),
    Scan {
        rows: Rows,
        reverse: bool,
    },
    Map(Rows),
    /// The first body runs if the count is 0.
    Cond(Count),
    Switch(Count),
    Checkpoint,
    /// Each carried variable becomes its derivative, given one seed for each.
    Derivative {
        seeds: Vec<Expression>,
        reverse: bool,
    },
}

/// A control structure. Of what its bodies assign to, only the carried variables keep their values.
#[derive(Clone, Debug)]
pub struct Block {
    pub control: Control,
    /// The variable that holds the number of the trip or element.
    pub index: usize,
    pub carried: Vec<usize>,
    pub bodies: Vec<Vec<Statement>>,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Assign(usize, Expression),
    Update(Place, Named<fn(At, &Array) -> Array>, Expression),
    Count(usize, Count),
    Swap(usize, usize),
    Block(Block),
}

#[derive(Clone)]
pub struct Program {
    pub dtype: DType,
    pub extents: [usize; 3],
    /// The first value of each variable up to the table.
    pub parameters: Vec<Op>,
    /// The range of a dimension that stands for the last extent, wherever an array starts with that.
    pub dynamic: Option<(usize, usize)>,
    pub body: Vec<Statement>,
    pub outputs: Vec<usize>,
}

impl Program {
    pub fn is_dynamic(&self, parameter: &Op) -> bool {
        let Op::Input(input) = parameter else { return false };
        self.dynamic.is_some() && input.shape.first() == self.extents.last()
    }
}

fn print(body: &[Statement], depth: usize, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
    let indent = "  ".repeat(depth);
    body.iter().try_for_each(|statement| match statement {
        Statement::Block(Block { control, index, carried, bodies }) => {
            writeln!(formatter, "{indent}{control:?} with index {index}, carrying {carried:?}")?;
            bodies.iter().try_for_each(|body| {
                writeln!(formatter, "{indent}do")?;
                print(body, depth + 1, formatter)
            })
        }
        _ => writeln!(formatter, "{indent}{statement:?}"),
    })
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "  extents {:?}, dynamic {:?}", self.extents, self.dynamic)?;
        for (variable, parameter) in self.parameters.iter().enumerate() {
            writeln!(formatter, "  {variable} = {parameter:?}")?;
        }
        print(&self.body, 1, formatter)?;
        writeln!(formatter, "  return {:?}", self.outputs)
    }
}
