//! The schedule: nests in order, the arrays that they touch, and the passes that regroup them.

mod arrays;
mod bands;
mod coarsen;
mod columns;
mod cost;
pub mod gpu;
mod merge;
mod order;
pub mod overlap;
mod partials;
mod prefetch;
mod pressure;
mod print;
mod relayout;
pub mod sharing;
mod sweep;
mod tiling;
mod unroll;
mod verify;

pub use arrays::{Arrays, Storage, StorageId};
pub use bands::band;
pub use coarsen::coarsen;
pub use columns::copy_columns;
pub use merge::merge;
pub use prefetch::prefetch;
pub use pressure::relieve_pressure;
pub use relayout::relayout;
pub use sweep::{Sweep, sweep};
pub use tiling::Tiling;
pub use unroll::unroll;
pub use verify::verify;

use crate::nest::{ArrayId, Nest};
use raddle_base::{Atom, Bounds, CheckMessage, Size, Source};

/// A step that is no nest. Nothing moves across one.
#[derive(Clone)]
pub enum Control {
    /// Runs the steps up to its `End` once for each index, and while `goes_on` holds.
    Repeat(Repeat),
    /// Runs the arm that this scalar picks. Each arm but the last ends with `Otherwise`.
    Choose(ArrayId),
    Otherwise,
    /// Does nothing else.
    Fence,
    End,
    /// Exchanges the memory of two buffers.
    Swap([ArrayId; 2]),
}

/// The head of a loop.
#[derive(Clone)]
pub struct Repeat {
    pub trips: Size,
    pub reverse: bool,
    /// The scalar that holds the index, and the atom that stands for it.
    pub index: ArrayId,
    pub atom: Atom,
    pub goes_on: Option<ArrayId>,
    /// Whether its trips were written as independent ones.
    pub is_map: bool,
    /// If this is set, its steps run in another order than they are written in, and share no memory.
    pub sweep: Option<std::rc::Rc<Sweep>>,
}

/// Why a nest that only copies is there.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is not there at all: its target has taken its source's buffer over. Only the checker sees these.
    Elided,
    /// It lays an array out to suit its readers.
    Packs,
    /// It hands a result of a loop's body or of an arm over to where the next reader finds it.
    Moves,
    /// It saves a few cells that are about to be overwritten.
    SetsAside,
}

/// A nest, and what the scheduler knows about it.
#[derive(Clone, Default)]
pub struct Work {
    pub nest: Nest,
    /// Scalars that must be computed, and their checks passed, before it starts: its atoms, and the
    /// latest requirement before it. The end of a loop has its carries here.
    pub guards: Vec<ArrayId>,
    pub purpose: Option<Purpose>,
    /// If it only copies, what forbids doing without it.
    pub hindrance: Option<String>,
    /// If this is set, the nest is empty.
    pub control: Option<Control>,
    /// If this is set, a GPU's library does the nest's work, on these arrays.
    pub product: Option<Box<(raddle_kernel::gpu::Product, [ArrayId; 3])>>,
    /// The operations that went into it.
    pub origins: Vec<(Source, String)>,
}

impl Work {
    /// The user's line, for messages.
    pub fn line(&self) -> String {
        self.origins.last().map_or_else(|| "an unknown line".into(), |origin| origin.0.to_string())
    }

    /// Its origins, for a step that is added on its behalf.
    pub fn last_origin(&self) -> Vec<(Source, String)> {
        self.origins.last().cloned().into_iter().collect()
    }

    /// The loop that it is the head of, if any.
    pub fn as_repeat(&self) -> Option<&Repeat> {
        if let Some(Control::Repeat(repeat)) = &self.control { Some(repeat) } else { None }
    }

    /// The arrays whose buffers it exchanges, if it does.
    pub fn as_swap(&self) -> Option<[ArrayId; 2]> {
        if let Some(Control::Swap(pair)) = self.control { Some(pair) } else { None }
    }

    /// Whether all that comes before it must stay before, and all after it after.
    pub fn is_barrier(&self) -> bool {
        self.control.is_some() || !self.nest.script.is_empty() && self.nest.has_checks()
    }
}

/// The loops and branches among some steps, as the positions of their first and last steps. Inner ones
/// come before those around them.
pub fn constructs<'a>(steps: impl Iterator<Item = &'a Work>) -> Vec<Construct> {
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for (position, work) in steps.enumerate() {
        match work.control {
            Some(Control::Repeat(_)) => open.push((position, true)),
            Some(Control::Choose(_)) => open.push((position, false)),
            Some(Control::End) => {
                found.extend(open.pop().map(|(first, repeats)| Construct {
                    first,
                    last: position,
                    repeats,
                }));
            }
            _ => {}
        }
    }
    found
}

/// For each of `steps` positions, the loops among `constructs` that are around it, innermost first.
pub fn loops_around(constructs: Vec<Construct>, steps: usize) -> Vec<Vec<Construct>> {
    let mut around = vec![Vec::new(); steps];
    for repeat in constructs.into_iter().filter(|construct| construct.repeats) {
        around[repeat.first..=repeat.last].iter_mut().for_each(|loops| loops.push(repeat));
    }
    around
}

/// A loop or a branch.
#[derive(Clone, Copy)]
pub struct Construct {
    pub first: usize,
    pub last: usize,
    pub repeats: bool,
}

/// One direction in which a group is cut.
#[derive(Clone)]
pub struct BandAxis {
    pub extent: Size,
    /// The rows in each band but the last or, if the extent is a run-time value, the most.
    pub rows: i64,
    /// The iterator that it is in each of the group's nests. One with a greater extent has a *halo*: each band
    /// runs that many rows into the next, for the stencils that follow.
    pub iterators: Vec<usize>,
}

impl BandAxis {
    /// The number of bands. It is fixed: if the extent turns out shorter, so do they.
    pub fn bands(&self, bounds: &impl Bounds) -> i64 {
        (self.extent.greatest(bounds) + self.rows - 1) / self.rows
    }
}

/// Nests that run one after another on each band. Bands are independent, and may run at once.
#[derive(Clone)]
pub struct Group {
    pub works: Vec<Work>,
    /// Empty if there is one band.
    pub axes: Vec<BandAxis>,
    /// Arrays of partial results, with the band axes whose numbers index their leading axes.
    pub partials: Vec<(ArrayId, Vec<usize>)>,
}

impl Group {
    pub fn of(work: Work) -> Group {
        Group { works: vec![work], axes: Vec::new(), partials: Vec::new() }
    }
}

/// A program between the graph and the kernel IR.
#[derive(Clone)]
pub struct Schedule {
    pub arrays: Arrays,
    /// One for each nest, until they are banded.
    pub groups: Vec<Group>,
    pub checks: Vec<CheckMessage>,
    pub externals: Vec<raddle_kernel::External>,
}

impl Schedule {
    pub fn works(&self) -> impl DoubleEndedIterator<Item = &Work> {
        self.groups.iter().flat_map(|group| &group.works)
    }

    /// See [`constructs`]. The positions are those of groups.
    pub fn constructs(&self) -> Vec<Construct> {
        constructs(self.groups.iter().map(|group| &group.works[0]))
    }

    /// The loop that starts at the group at `position`, if any.
    pub fn repeat_at(&self, position: usize) -> Option<&Repeat> {
        self.groups[position].works[0].as_repeat()
    }

    pub fn take_works(&mut self) -> Vec<Work> {
        self.groups.drain(..).flat_map(|group| group.works).collect()
    }
}
