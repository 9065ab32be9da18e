//! Collectives, as calls of routines. Like prints, they run in order and exactly as often as they are written.

use super::Sharder;
use raddle_base::shard::{Collective, Delivery, Message, Transfer};
use raddle_base::{Affine, CheckMessage, DType, Error, ErrorKind, Result, Shape};
use raddle_graph::{External, Graph, Op, Rules, Type, Value};
use std::sync::Arc;

/// An array whose shape is known only at run time travels at its greatest size, which may be at most this.
const MOST_PADDED_BYTES: u64 = 256 << 20;

/// Sharding comes after the derivatives.
struct NoRules;

impl Rules for NoRules {
    fn tangents(&self, _: &mut Graph, _: Value, _: &[Option<Value>]) -> Result<Vec<Option<Value>>> {
        Err(Error::new(ErrorKind::Internal, "shard", "a collective is differentiated"))
    }

    fn transpose(
        &self,
        graph: &mut Graph,
        call: Value,
        _: &[bool],
        seeds: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>> {
        self.tangents(graph, call, seeds)
    }
}

impl Sharder<'_> {
    fn padded_kind(&self, kind: &Type) -> Type {
        let shape: Shape =
            kind.shape.iter().map(|extent| extent.greatest(&self.new).max(0).into()).collect();
        Type { dtype: kind.dtype, shape }
    }

    pub(super) fn bytes(&self, kind: &Type) -> u64 {
        (self.padded_kind(kind).count().greatest(&self.new) as u64)
            .saturating_mul(kind.dtype.bytes() as u64)
    }

    /// Sends each value to its member, and gives the arrays of these types from theirs. Empty ones stay at home.
    pub(super) fn post(
        &mut self,
        (collective, delivery, arrays): (Collective, Delivery, usize),
        sends: &[(usize, Value)],
        receives: &[(usize, Type)],
    ) -> Vec<Value> {
        let token = Type::new(DType::I64, &[]);
        let (mut operands, mut results) =
            (vec![self.new.fill(&token, 0.0, self.source)], vec![token]);
        let mut message = Message {
            number: self.transfers.len(),
            delivery,
            targets: Vec::new(),
            sources: Vec::new(),
        };
        let mut sent = 0u64;
        for &(target, value) in sends {
            let kind = self.new[value].kind.clone();
            let (padded, bytes) = (self.padded_kind(&kind), self.bytes(&kind));
            if bytes == 0 {
                continue;
            }
            sent = sent.saturating_add(bytes);
            operands.push(self.build().padded(value, &padded));
            message.targets.push(target);
        }
        let mut kinds =
            sends.iter().map(|x| &self.new[x.1].kind).chain(receives.iter().map(|x| &x.1));
        if kinds.any(|kind| kind.count().known().is_none() && self.bytes(kind) > MOST_PADDED_BYTES)
        {
            self.refuse(ErrorKind::Limit, "an array that members must exchange has a run-time size with no bound under 256 MiB; give it one");
        }
        for (source, kind) in receives.iter().filter(|x| self.bytes(&x.1) > 0) {
            results.push(self.padded_kind(kind));
            message.sources.push(*source);
        }
        self.transfers.push(Transfer::new(
            collective,
            (sent, arrays),
            self.scope.runs,
            self.source,
        ));
        let template = "another member has failed".into();
        let failure = CheckMessage {
            kind: ErrorKind::Backend,
            operation: "shard",
            template,
            unsigned: false,
            line: self.source,
        };
        let (name, routine) =
            (format!("{collective} {}", message.number), (self.member.post)(message));
        let call = External {
            routine,
            rules: Arc::new(NoRules),
            name,
            batch_rank: 0,
            results,
            failure,
            prints: true,
        };
        let call = self.add(Op::External(Box::new(call)), &operands);
        let mut arrived = self.new.results_of(call).into_iter().skip(1);
        let receive = |(_, kind): &(usize, Type)| match (self.bytes(kind) > 0)
            .then(|| arrived.next())
            .flatten()
        {
            None => self.new.fill(kind, 0.0, self.source),
            Some(value) if self.new[value].kind == *kind => value,
            Some(value) => self.build().view(value, Affine::identity(kind.rank()), &kind.shape),
        };
        receives.iter().map(receive).collect()
    }

    /// The other members.
    pub(super) fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        let (own, count) = (self.member.rank, self.member.count);
        (0..count).filter(move |&peer| peer != own)
    }

    /// For each member in order, its own `values`, which have the same types on all.
    pub(super) fn collect(&mut self, collective: Collective, values: &[Value]) -> Vec<Vec<Value>> {
        let sends: Vec<_> =
            self.peers().flat_map(|peer| values.iter().map(move |&x| (peer, x))).collect();
        let receives: Vec<_> =
            sends.iter().map(|&(peer, x)| (peer, self.new[x].kind.clone())).collect();
        let arrived = self.post((collective, Delivery::Alike, values.len()), &sends, &receives);
        let mut all: Vec<_> = arrived.chunks(values.len()).map(<[_]>::to_vec).collect();
        all.insert(self.member.rank, values.to_vec());
        all
    }
}
