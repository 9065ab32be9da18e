//! A value in another layout than it has.

use super::{Layout, Request, Sharder, length, overlap};
use raddle_base::shard::{Collective, Delivery, Split};
use raddle_base::{Combiner, DType};
use raddle_graph::{Op, Type, Value};
use std::ops::Range;

/// Partial results share a message up to this size.
const BUCKET_BYTES: u64 = 16 << 20;
/// Above this size, combining a part each and then gathering those moves less than sending everything to everyone.
const MOST_SENT_TO_ALL: u64 = 256 << 10;

impl Sharder<'_> {
    /// `old` as `request` asks, in pieces. It is converted once.
    pub(super) fn convert(&mut self, old: Value, request: Request) -> Vec<Value> {
        let (key, held) = ((old, request), self.held[&old].clone());
        let pieces = match (&held.layout, &key.1) {
            (Layout::Whole, Request::Whole) => return held.pieces,
            (Layout::Split(split), Request::Rows(axis, rows))
                if split.axis == *axis && split.parts()[..] == rows[..] =>
            {
                return held.pieces;
            }
            _ if self.scope.converted.contains_key(&key) => {
                return self.scope.converted[&key].clone();
            }
            (Layout::Split(split), Request::Rows(axis, rows)) if split.axis == *axis => {
                self.recut(&held.pieces, split, rows)
            }
            // What a broadcast is made from is far less to send.
            (Layout::Split(_), Request::Whole) if self.spreads(old) => {
                let (op, source) = (self.op(old), self.whole(self.old[old].operands[0]));
                vec![self.add(op, &[source])]
            }
            (Layout::Split(split), Request::Whole) => {
                let all =
                    self.recut(&held.pieces, split, &vec![0..split.extent(); self.member.count]);
                vec![self.join(&all, split.axis)]
            }
            (&Layout::Partial(combiner), Request::Whole) => self.all_reduce(old, combiner),
            (layout, Request::Rows(axis, rows)) => {
                let is_at_hand = self.scope.converted.contains_key(&(old, Request::Whole));
                let is_partition = rows.windows(2).all(|pair| pair[0].end <= pair[1].start);
                vec![match layout {
                    Layout::Split(split) if !is_at_hand && !self.spreads(old) => {
                        self.transpose(&held.pieces, split, (*axis, rows))
                    }
                    &Layout::Partial(combiner) if !is_at_hand && is_partition => {
                        self.reduce_scatter(held.pieces[0], combiner, (*axis, rows))
                    }
                    _ => {
                        let whole = self.whole(old);
                        return vec![self.slice(whole, *axis, &rows[self.member.rank])];
                    }
                }]
            }
        };
        self.scope.requests.push(key.clone());
        self.scope.converted.insert(key, pieces.clone());
        pieces
    }

    /// Whether `old` is a view with more cells than it shows.
    pub(super) fn spreads(&self, old: Value) -> bool {
        matches!(self.old[old].op, Op::View { .. })
            && self.old.most_cells(old) > self.old.most_cells(self.old[old].operands[0])
    }

    pub(super) fn whole(&mut self, old: Value) -> Value {
        self.convert(old, Request::Whole)[0]
    }

    /// This member's part of `old`, in pieces.
    pub(super) fn pieces(&mut self, old: Value, split: &Split) -> Vec<Value> {
        self.convert(old, Request::Rows(split.axis, split.parts().into()))
    }

    /// What this member has of `old` in `layout`.
    pub(super) fn laid_out(&mut self, old: Value, layout: &Layout) -> Value {
        match *layout {
            Layout::Whole => self.whole(old),
            Layout::Split(ref split) => {
                let pieces = self.pieces(old, split);
                self.join(&pieces, split.axis)
            }
            Layout::Partial(_) if self.held[&old].layout == *layout => self.held[&old].pieces[0],
            // One member has it all.
            Layout::Partial(combiner) => match (self.whole(old), self.member.rank) {
                (whole, 0) => whole,
                (whole, _) => self.identity(combiner, &self.new[whole].kind.clone()),
            },
        }
    }

    fn with_rows(&self, value: Value, axis: usize, rows: &Range<i64>) -> Type {
        let mut kind = self.new[value].kind.clone();
        kind.shape[axis] = length(rows).into();
        kind
    }

    /// Other rows of the axis that `pieces` are split along. Only those that a member lacks are sent.
    pub(super) fn recut(
        &mut self,
        pieces: &[Value],
        split: &Split,
        wanted: &[Range<i64>],
    ) -> Vec<Value> {
        let (axis, rank, own) = (split.axis, self.member.rank, split.part(self.member.rank));
        let shared = |from: usize, to: usize| overlap(&split.part(from), &wanted[to]);
        let local =
            |to: usize| shared(rank, to).start - own.start..shared(rank, to).end - own.start;
        let mut all = self.slice_pieces(pieces, axis, &local(rank));
        let most = (0..wanted.len())
            .map(|to| length(&wanted[to]) - length(&shared(to, to)))
            .max()
            .unwrap_or(0);
        if most == 0 {
            return all;
        }
        let (collective, delivery) = match wanted.iter().all(|rows| *rows == wanted[0]) {
            true => (Collective::AllGather, Delivery::Alike),
            false
                if 2 * most * wanted.len() as i64
                    <= split.extent().max(2 * wanted.len() as i64) =>
            {
                (Collective::Halo, Delivery::Each)
            }
            false => (Collective::AllToAll, Delivery::Each),
        };
        let send = |peer: usize| {
            let part = self.slice_pieces(pieces, axis, &local(peer));
            (peer, self.join(&part, axis))
        };
        let sends: Vec<_> = (0..wanted.len())
            .filter(|&to| to != rank && !shared(rank, to).is_empty())
            .map(send)
            .collect();
        let sources = self.peers().filter(|&from| !shared(from, rank).is_empty());
        let receives: Vec<_> = sources
            .map(|from| (from, self.with_rows(pieces[0], axis, &shared(from, rank))))
            .collect();
        let arrived = self.post((collective, delivery, 1), &sends, &receives);
        let (before, after) = arrived.split_at(receives.partition_point(|x| x.0 < rank));
        all.retain(|_| !shared(rank, rank).is_empty() || arrived.is_empty());
        [before, &all, after].concat()
    }

    /// The wanted rows of another axis than `pieces` are split along.
    fn transpose(
        &mut self,
        pieces: &[Value],
        split: &Split,
        (axis, wanted): (usize, &[Range<i64>]),
    ) -> Value {
        let own = self.join(pieces, split.axis);
        let blocks: Vec<_> = wanted.iter().map(|rows| self.slice(own, axis, rows)).collect();
        let (sends, kept): (Vec<_>, _) =
            (self.peers().map(|peer| (peer, blocks[peer])).collect(), blocks[self.member.rank]);
        let receives: Vec<_> = self
            .peers()
            .map(|peer| (peer, self.with_rows(kept, split.axis, &split.part(peer))))
            .collect();
        let mut all = self.post((Collective::AllToAll, Delivery::Each, 1), &sends, &receives);
        all.insert(self.member.rank, kept);
        self.join(&all, split.axis)
    }

    /// Whether messages can do the combining. A library's minimum would not keep NaN.
    fn is_summed(&self, combiner: Combiner, dtype: DType) -> bool {
        self.member.sums && combiner == Combiner::Add && dtype.bytes() >= 4
    }

    /// `parts` combined in order, so that all members get the same bits.
    pub(super) fn combined(
        &mut self,
        combiner: Combiner,
        parts: impl IntoIterator<Item = Value>,
    ) -> Option<Value> {
        parts
            .into_iter()
            .reduce(|so_far, next| self.add(Op::Scalar(combiner.operation()), &[so_far, next]))
    }

    fn reduce_scatter(
        &mut self,
        partial: Value,
        combiner: Combiner,
        (axis, wanted): (usize, &[Range<i64>]),
    ) -> Value {
        let blocks: Vec<_> =
            wanted.iter().map(|rows| self.slice(partial, axis, rows)).enumerate().collect();
        let (rank, kind) = (self.member.rank, self.new[blocks[self.member.rank].1].kind.clone());
        if self.is_summed(combiner, kind.dtype) {
            let most =
                blocks.iter().map(|block| self.bytes(&self.new[block.1].kind)).max().unwrap_or(0);
            let delivery = Delivery::SummedFor(kind.dtype, most as usize);
            return self.post((Collective::ReduceScatter, delivery, 1), &blocks, &[(rank, kind)])
                [0];
        }
        let (sends, receives): (Vec<_>, Vec<_>) =
            self.peers().map(|peer| (blocks[peer], (peer, kind.clone()))).unzip();
        let mut all = self.post((Collective::ReduceScatter, Delivery::Each, 1), &sends, &receives);
        all.insert(rank, blocks[rank].1);
        self.combined(combiner, all).expect("there is a member")
    }

    /// Combines `old`, and with it the other partial results that are ready and will be wanted whole.
    fn all_reduce(&mut self, old: Value, combiner: Combiner) -> Vec<Value> {
        self.wanted_whole.insert(old);
        let (kind, own) = (&self.old[old].kind, self.held[&old].pieces[0]);
        let (is_summed, bytes) =
            (self.is_summed(combiner, kind.dtype), self.bytes(&self.new[own].kind));
        let is_long = |(_, extent): &(usize, i64)| *extent >= self.member.count as i64;
        let long = kind
            .shape
            .iter()
            .enumerate()
            .filter_map(|(axis, x)| Some((axis, x.known()?)))
            .find(is_long);
        if let Some((axis, extent)) =
            long.filter(|_| !is_summed && self.member.count > 2 && bytes > MOST_SENT_TO_ALL)
        {
            let split = Split::even(axis, extent, self.member.count);
            let part = self.reduce_scatter(own, combiner, (axis, &split.parts()));
            let all = self.recut(&[part], &split, &vec![0..extent; self.member.count]);
            return vec![self.join(&all, axis)];
        }
        let (mut bucket, mut room) = (vec![old], BUCKET_BYTES.saturating_sub(bytes));
        for &other in &self.scope.partials {
            let bytes = self.bytes(&self.new[self.held[&other].pieces[0]].kind);
            if other != old
                && self.wanted_whole.contains(&other)
                && self.layout(other) == Layout::Partial(combiner)
                && self.old[other].kind.dtype == kind.dtype
                && bytes
                    <= if is_summed || self.member.count == 2 {
                        room
                    } else {
                        room.min(MOST_SENT_TO_ALL)
                    }
            {
                bucket.push(other);
                room -= bytes;
            }
        }
        self.scope
            .partials
            .retain(|other| self.wanted_whole.contains(other) && !bucket.contains(other));
        let partials: Vec<_> = bucket.iter().map(|other| self.held[other].pieces[0]).collect();
        let totals = if is_summed {
            let (sends, receives): (Vec<_>, Vec<_>) =
                partials.iter().map(|&x| ((0, x), (0, self.new[x].kind.clone()))).unzip();
            self.post(
                (Collective::AllReduce, Delivery::Summed(kind.dtype), bucket.len()),
                &sends,
                &receives,
            )
        } else {
            let all = self.collect(Collective::AllReduce, &partials);
            (0..bucket.len())
                .map(|position| {
                    self.combined(combiner, all.iter().map(|x| x[position]))
                        .expect("there is a member")
                })
                .collect()
        };
        self.scope.converted.extend(
            bucket
                .into_iter()
                .zip(&totals)
                .map(|(old, &total)| ((old, Request::Whole), vec![total])),
        );
        vec![totals[0]]
    }
}
