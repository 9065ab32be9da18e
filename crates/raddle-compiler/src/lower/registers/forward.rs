//! Carries a cell that one trip stores and the next loads in a register, as in `x[i] = f(x[i - 1])`.

use super::Scripter;
use crate::nest::{Access, Expression, Store, Term, loaded_terms};
use crate::script::{Carry, Statement, walk};
use raddle_base::{Affine, Comparison, Scalar, ScalarOp, Size};

impl Scripter<'_, '_> {
    /// Takes such loads out of the `body` of a counted loop, and gives the carries that stand for them.
    pub(super) fn forward_stores(
        &mut self,
        (counter, trips): (Term, Term),
        body: &mut Vec<Statement>,
    ) -> Vec<Carry> {
        let (mut carries, mut position) = (Vec::new(), 0);
        // The first load moves before the loop, so it must not rest on a check in it.
        while let Some(
            statement @ (Statement::Let { .. } | Statement::Evaluate(_) | Statement::Store(..)),
        ) = body.get(position)
        {
            if let &Statement::Let { variable, load } = statement
                && let Expression::Load(access) = self.nest.body.expression(load).clone()
                && let Some(next) = self.stored_before(&access, counter, body, position)
                && self.varies[variable.0] == self.lanes.is_some()
            {
                let initial =
                    self.first_load(on_trip(&access, counter, &Affine::default()), variable, trips);
                let output = self.variable(self.nest.body.dtype(variable), self.varies[variable.0]);
                carries.push(Carry { initial, parameter: variable, next, output });
                body.remove(position);
            } else {
                position += 1;
            }
        }
        carries
    }

    /// What the trip before stored in the cell that the statement at `position` loads, if nothing else can have.
    fn stored_before(
        &self,
        load: &Access,
        counter: Term,
        body: &[Statement],
        position: usize,
    ) -> Option<Term> {
        let (arrays, mut stores) = (&self.lowering.arrays, Vec::new());
        walk(body, &mut |statement| {
            if let &Statement::Store(store, _) = statement
                && arrays.storage(self.nest.stores[store].target.array)
                    == arrays.storage(load.array)
            {
                stores.push(store);
            }
        });
        let [store] = stores[..] else { return None };
        let Store { target, value } = &self.nest.stores[store];
        // A term from before the counter is the same on every trip.
        let is_steady = loaded_terms(&target.index).all(|term| term.0 <= counter.0);
        let earlier = Affine::constant(-1).plus_term(counter.variable(), Size::ONE);
        (is_steady
            && body[position..].contains(&Statement::Store(store, None))
            && on_trip(target, counter, &earlier) == *load)
            .then_some(*value)
    }

    /// Loads what `like` would on the first trip, if there is one.
    fn first_load(&mut self, access: Access, like: Term, trips: Term) -> Term {
        let (dtype, zero) = (self.nest.body.dtype(like), self.constant(0i64));
        let has_trips = self.apply(ScalarOp::Compare(Comparison::Less), &[zero, trips]);
        let load = self.add(Expression::Load(access), dtype);
        let (variable, unused) = (
            self.variable(dtype, self.varies[like.0]),
            self.constant(Scalar::from_integer(dtype, 0)),
        );
        self.choice(
            has_trips,
            [(vec![Statement::Let { variable, load }], vec![variable]), (Vec::new(), vec![unused])],
        )[0]
    }
}

/// `access` with `trip` for the counter.
fn on_trip(access: &Access, counter: Term, trip: &Affine) -> Access {
    let replace = |variable| {
        if variable == counter.variable() { trip.clone() } else { Affine::variable(variable) }
    };
    Access {
        array: access.array,
        index: access.index.iter().map(|x| x.substitute(replace)).collect(),
    }
}
