//! How an array lies on the members of a mesh, and what they send each other.

use crate::{DType, Source};
use std::ops::Range;
use std::sync::Arc;

/// An array cut along one axis, with a part for each member.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    /// The axis.
    pub axis: usize,
    /// Where each member's part starts, and then the axis's extent. A part may be empty.
    pub cuts: Arc<[i64]>,
}

impl Split {
    /// Parts whose lengths differ by at most one.
    pub fn even(axis: usize, extent: i64, members: usize) -> Split {
        let cut =
            |member: usize| (extent as u128 * member as u128).div_ceil(members as u128) as i64;
        Split { axis, cuts: (0..=members).map(cut).collect() }
    }

    /// The extent of the axis.
    pub fn extent(&self) -> i64 {
        self.cuts[self.cuts.len() - 1]
    }

    /// The rows of one member.
    pub fn part(&self, member: usize) -> Range<i64> {
        self.cuts[member]..self.cuts[member + 1]
    }

    /// The rows of each member.
    pub fn parts(&self) -> Vec<Range<i64>> {
        self.cuts.windows(2).map(|ends| ends[0]..ends[1]).collect()
    }

    /// The split of another axis, whose inner cuts follow from these by a function that never falls.
    #[must_use]
    pub fn moved(&self, axis: usize, extent: i64, cut: impl Fn(i64) -> i64) -> Split {
        let inner = self.cuts[1..self.cuts.len() - 1].iter().map(|&old| cut(old).clamp(0, extent));
        Split { axis, cuts: [0].into_iter().chain(inner).chain([extent]).collect() }
    }
}

/// What all members do together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// Each gets the combination of what all have.
    AllReduce,
    /// Each gets its own part of that.
    ReduceScatter,
    /// Each gets every part.
    AllGather,
    /// An array is split in another way.
    AllToAll,
    /// Each gets the few rows beyond its own that a shifted slice needs.
    Halo,
}

impl std::fmt::Display for Collective {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Collective::AllReduce => "all-reduce",
            Collective::ReduceScatter => "reduce-scatter",
            Collective::AllGather => "all-gather",
            Collective::AllToAll => "all-to-all",
            Collective::Halo => "halo",
        })
    }
}

/// One member's share in one collective. It is a routine, whose first operand and first result are only tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its place in the program, which is the same for every member.
    pub number: usize,
    /// What is done with the other operands.
    pub delivery: Delivery,
    /// The member that each of them is for.
    pub targets: Vec<usize>,
    /// The member that each other result is from. Those from one member come in the order that it sent them.
    pub sources: Vec<usize>,
}

/// What becomes of the operands of a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Each goes to its target.
    Each,
    /// The same, where every other member is sent the same.
    Alike,
    /// Each result is the sum of the operand at its position over all members.
    Summed(DType),
    /// The result is the sum of the operands that are for this member, which have at most so many bytes.
    SummedFor(DType, usize),
}

/// One collective of a compiled function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// What it does.
    pub collective: Collective,
    /// The bytes that this member hands over each time.
    pub bytes: u64,
    /// How many arrays share it.
    pub arrays: usize,
    /// How often it runs in a call, at most. A loop whose trips have no bound counts once.
    pub runs: u64,
    /// The line that causes it.
    pub line: Source,
}

impl Transfer {
    #[doc(hidden)]
    pub fn new(
        collective: Collective,
        (bytes, arrays): (u64, usize),
        runs: u64,
        line: Source,
    ) -> Transfer {
        Transfer { collective, bytes, arrays, runs, line }
    }
}
