//! Nests: the one form that every computation takes between the graph and the kernel IR.
//!
//! A nest is an iteration space, a scalar body, and for each array a projection from iterators to
//! indices. At each point all of the body's loads happen before any of its stores.

use crate::script::{self, Statement};
use raddle_base::{Affine, Combiner, DType, Scalar, ScalarOp, Shape, Size};
use raddle_graph::Axes;
use smallvec::SmallVec;

/// An array of a [`Schedule`](crate::schedule::Schedule) or, once layouts are applied, a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayId(pub usize);

/// An expression's position in its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term(pub usize);

/// In a projection, the variables from here up stand for `i64` terms rather than iterators.
const FIRST_LOADED: usize = 1 << 16;

impl Term {
    /// The variable that stands for this term in a projection.
    pub fn variable(self) -> usize {
        FIRST_LOADED + self.0
    }

    /// The term that a projection's variable stands for, unless that is an iterator.
    pub fn of_variable(variable: usize) -> Option<Term> {
        variable.checked_sub(FIRST_LOADED).map(Term)
    }
}

/// An array and a projection into it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Access {
    pub array: ArrayId,
    pub index: Vec<Affine>,
}

impl Access {
    /// The cell of each row that it touches, if that is always the same.
    pub fn fixed_cell(&self) -> Option<i64> {
        self.index.last()?.known()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Expression {
    Constant(Scalar),
    /// As `i64`, or as `i32` where the value is known to fit.
    Index(Affine),
    Load(Access),
    Apply(ScalarOp, SmallVec<Term, 3>),
    /// [`raddle_graph::Op::Check`], with its message's position in the program.
    Check(usize, [Term; 3]),
    /// The results of the program's routine at this position. The operands are loads of the first
    /// cells of its items.
    External(usize, SmallVec<Term, 3>),
    /// A parameter of a reduction's operator.
    Operand(usize),
    /// What a statement of a script sets: a number of its own, and whether it differs between lanes.
    Variable(usize, bool),
}

impl Expression {
    /// The affine expressions in it.
    pub fn affines(&self) -> &[Affine] {
        match self {
            Expression::Index(value) => std::slice::from_ref(value),
            Expression::Load(access) => &access.index,
            _ => &[],
        }
    }

    /// The terms that it uses, directly or as indices.
    pub fn operands(&self) -> impl Iterator<Item = Term> + '_ {
        let direct = match self {
            Expression::Apply(_, operands) | Expression::External(_, operands) => &operands[..],
            Expression::Check(_, operands) => operands,
            _ => &[],
        };
        direct.iter().copied().chain(loaded_terms(self.affines()))
    }
}

/// The terms that `index` uses.
pub fn loaded_terms(index: &[Affine]) -> impl Iterator<Item = Term> + '_ {
    index.iter().flat_map(Affine::terms).filter_map(|(variable, _)| Term::of_variable(*variable))
}

/// Distinct expressions with their types, each after its operands.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Body(pub Vec<(Expression, DType)>);

impl Body {
    pub fn add(&mut self, expression: Expression, dtype: DType) -> Term {
        let entry = (expression, dtype);
        // An equal expression has the same operands, so it comes after the last of them.
        let first = entry.0.operands().map(|term| term.0 + 1).max().unwrap_or(0);
        Term((first..self.0.len()).find(|&at| self.0[at] == entry).unwrap_or_else(|| {
            self.0.push(entry);
            self.0.len() - 1
        }))
    }

    pub fn apply(&mut self, op: ScalarOp, operands: &[Term]) -> Term {
        let dtype = op.result(&self.dtypes(operands)).expect("the graph is well typed");
        self.add(Expression::Apply(op, operands.into()), dtype)
    }

    pub fn expression(&self, term: Term) -> &Expression {
        &self.0[term.0].0
    }

    pub fn dtype(&self, term: Term) -> DType {
        self.0[term.0].1
    }

    pub fn dtypes(&self, terms: &[Term]) -> SmallVec<DType, 3> {
        terms.iter().map(|&term| self.dtype(term)).collect()
    }

    /// For each term, whether `roots` need it.
    pub fn needed(&self, roots: impl IntoIterator<Item = Term>) -> Vec<bool> {
        let mut needed = vec![false; self.0.len()];
        roots.into_iter().for_each(|root| needed[root.0] = true);
        for (position, (expression, _)) in self.0.iter().enumerate().rev() {
            if needed[position] {
                expression.operands().for_each(|operand| needed[operand.0] = true);
            }
        }
        needed
    }

    /// For each term, the iterators that it varies with.
    pub fn dependencies(&self) -> Vec<Axes> {
        let mut all: Vec<Axes> = Vec::with_capacity(self.0.len());
        for (expression, _) in &self.0 {
            let own = match expression {
                Expression::Variable(_, true) => Axes::single(0),
                _ => iterators_of(expression.affines(), &all),
            };
            all.push(expression.operands().fold(own, |axes, operand| axes.union(all[operand.0])));
        }
        all
    }

    /// Roughly how many vector instructions a term takes, memory aside.
    pub fn cost(&self, term: Term) -> u32 {
        match self.expression(term) {
            Expression::Apply(op, operands) => {
                raddle_kernel::arithmetic::cost(*op, &self.dtypes(operands))
            }
            Expression::Index(_) | Expression::Check(..) | Expression::External(..) => 3,
            Expression::Constant(_)
            | Expression::Load(_)
            | Expression::Operand(_)
            | Expression::Variable(..) => 0,
        }
    }
}

/// The iterators that `index` varies with, given those of each term.
pub fn iterators_of(index: &[Affine], dependencies: &[Axes]) -> Axes {
    index.iter().flat_map(Affine::terms).fold(Axes::default(), |axes, (variable, _)| {
        axes.union(
            Term::of_variable(*variable)
                .map_or_else(|| Axes::single(*variable), |x| dependencies[x.0]),
        )
    })
}

/// A write at every point.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Store {
    pub target: Access,
    pub value: Term,
}

/// How a reduction combines values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Operator {
    Builtin(Combiner),
    /// A sum of a term that is a product, which need not be rounded before it is added.
    SumOfProducts,
    /// `body` takes the values so far and then the next ones. The last results serve to take in a point, and the
    /// first to combine two partial results. They are the same ones unless the points come in order.
    Custom {
        neutral: Vec<Scalar>,
        body: Body,
        results: Vec<Term>,
    },
}

impl Operator {
    /// The operator that combines this one's partial results, in any order.
    pub fn for_any_order(&self) -> Operator {
        match self.clone() {
            Operator::SumOfProducts => Operator::Builtin(Combiner::Add),
            Operator::Custom { neutral, body, results } => {
                Operator::Custom { results: results[..neutral.len()].into(), neutral, body }
            }
            builtin => builtin,
        }
    }
}

/// Writes that combine all points along the nest's reduced iterators.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub outputs: SmallVec<Store, 1>,
    pub operator: Operator,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Form {
    #[default]
    Plain,
    /// Its reduction writes the value so far at every point.
    Scan,
    /// Its first store gets its term, an `i32` or an `i64`, sorted along the last iterator, or else the
    /// positions that stably sort it. Its second store's target starts [room](Form::room_to_sort) for the keys,
    /// and as much again for any positions.
    Sort { positions: bool },
    /// Its iterators are a batch. Each store is of one [`Expression::External`], and to the first cell of
    /// an item that the routine fills. A call takes this many cycles.
    External(u64),
    /// Its script says when its loads and stores happen. A point takes about this many cycles.
    Script(u64),
    /// As `Plain`, but the points along its one serial iterator that write the same cell are neighbours.
    Runs,
}

impl Form {
    /// The cells that sorting a line takes: whole blocks of up to 128, and a vector more.
    pub fn room_to_sort(length: &Size) -> Size {
        length.known().map_or_else(|| length + 127, |x| ((x + 127) / 128 * 128).into()) + 16
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Nest {
    pub extents: Shape,
    /// The iterators that the reductions run along.
    pub reduced: Axes,
    /// The iterators along which points may touch the same cell. They run in order, on one thread.
    pub serial: Axes,
    pub body: Body,
    pub stores: Vec<Store>,
    pub reductions: Vec<Reduction>,
    pub form: Form,
    /// Cells to fetch into the cache at each point, for a later band. They need not exist.
    pub hints: Vec<Access>,
    pub script: Vec<Statement>,
    /// Whether it can run for so long that it asks whether to stop, in each band and in its loops.
    pub polls: bool,
}

/// How [`Nest::append`] rewrites what it copies.
pub trait Translation {
    /// What stands for an iterator.
    fn iterator(&mut self, iterator: usize) -> Affine;

    /// Rewrites an access whose iterators have been replaced.
    fn access(&mut self, access: Access) -> Access {
        access
    }

    /// Rewrites an index value whose iterators have been replaced.
    fn index(&mut self, value: Affine) -> Affine {
        value
    }
}

impl Translation for &[Affine] {
    fn iterator(&mut self, iterator: usize) -> Affine {
        self[iterator].clone()
    }
}

impl Nest {
    /// Adds an iterator for each axis of `space`, and gives the point, which is 0 where the extent is 1.
    pub fn add_iterators(&mut self, space: &[Size]) -> Vec<Affine> {
        let iterator = |extent: &Size| match *extent == 1 {
            true => Affine::default(),
            false => {
                self.extents.push(extent.clone());
                Affine::variable(self.extents.len() - 1)
            }
        };
        space.iter().map(iterator).collect()
    }

    /// Everything that it writes: the stores, then the reductions' outputs.
    pub fn outputs(&self) -> impl Iterator<Item = &Store> + Clone {
        self.stores.iter().chain(self.reduced_outputs())
    }

    pub fn reduced_outputs(&self) -> impl Iterator<Item = &Store> + Clone {
        self.reductions.iter().flat_map(|reduction| &reduction.outputs)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Access> {
        self.body.0.iter().filter_map(|(expression, _)| match expression {
            Expression::Load(access) => Some(access),
            _ => None,
        })
    }

    /// Every access, with whether it writes.
    pub fn accesses(&self) -> impl Iterator<Item = (&Access, bool)> {
        self.loads()
            .map(|load| (load, false))
            .chain(self.outputs().map(|store| (&store.target, true)))
    }

    /// Every affine expression.
    pub fn affines(&self) -> impl Iterator<Item = &Affine> {
        let in_body = self.body.0.iter().flat_map(|(expression, _)| expression.affines());
        let targets = self.outputs().map(|store| &store.target).chain(&self.hints);
        in_body.chain(targets.flat_map(|access| &access.index))
    }

    /// Every size, but for those in its arrays' shapes.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.extents.iter().chain(self.affines().flat_map(Affine::sizes))
    }

    /// Whether it can fail.
    pub fn has_checks(&self) -> bool {
        self.polls
            || self
                .body
                .0
                .iter()
                .any(|x| matches!(x.0, Expression::Check(..) | Expression::External(..)))
    }

    /// The load and the store, if all that it does is one of each.
    pub fn as_copy(&self) -> Option<(&Access, &Access)> {
        let ([(Expression::Load(load), _)], [store]) = (&self.body.0[..], &self.stores[..]) else {
            return None;
        };
        (self.form == Form::Plain && self.reductions.is_empty() && self.serial.is_empty())
            .then_some((load, &store.target))
    }

    /// How `store` combines a term with the cell that it overwrites, if that is all it does.
    pub fn combination(&self, store: &Store) -> Option<(Combiner, Term)> {
        let Expression::Apply(op, operands) = self.body.expression(store.value) else {
            return None;
        };
        let all = [Combiner::Add, Combiner::Multiply, Combiner::Minimum, Combiner::Maximum];
        let combiner = all.into_iter().find(|combiner| combiner.operation() == *op)?;
        let is_old =
            matches!(self.body.expression(operands[0]), Expression::Load(x) if *x == store.target);
        (is_old && !self.body.needed([operands[1]])[operands[0].0]).then(|| (combiner, operands[1]))
    }

    /// The same nest with each access replaced.
    pub fn with_accesses(&self, replace: impl FnMut(Access) -> Access) -> Nest {
        struct Replacement<F>(F);
        impl<F: FnMut(Access) -> Access> Translation for Replacement<F> {
            fn iterator(&mut self, iterator: usize) -> Affine {
                Affine::variable(iterator)
            }

            fn access(&mut self, access: Access) -> Access {
                self.0(access)
            }
        }
        self.translated(&mut Replacement(replace))
    }

    /// Copies the outputs of `other`, and what they need, into this nest. A load of what this nest
    /// already stores at the same point becomes that value.
    pub fn append(&mut self, other: &Nest, translation: &mut impl Translation) {
        let roots = other.outputs().flat_map(|x| loaded_terms(&x.target.index).chain([x.value]));
        let roots = roots.chain(script::roots(&other.script));
        let mut terms = vec![Term(usize::MAX); other.body.0.len()];
        fn affine(old: &Affine, terms: &[Term], translation: &mut impl Translation) -> Affine {
            old.substitute(|variable| match Term::of_variable(variable) {
                Some(term) => Affine::variable(terms[term.0].variable()),
                None => translation.iterator(variable),
            })
        }
        fn access(old: &Access, terms: &[Term], translation: &mut impl Translation) -> Access {
            let index = old.index.iter().map(|x| affine(x, terms, translation)).collect();
            translation.access(Access { array: old.array, index })
        }
        for (position, _) in other.body.needed(roots).iter().enumerate().filter(|x| *x.1) {
            let (old, dtype) = &other.body.0[position];
            let new = match old {
                Expression::Constant(_) | Expression::Operand(_) | Expression::Variable(..) => {
                    old.clone()
                }
                Expression::Index(value) => {
                    let value = affine(value, &terms, translation);
                    Expression::Index(translation.index(value))
                }
                Expression::Load(load) => {
                    let load = access(load, &terms, translation);
                    if let Some(store) = self.stores.iter().find(|store| store.target == load) {
                        terms[position] = store.value;
                        continue;
                    }
                    Expression::Load(load)
                }
                Expression::Apply(op, operands) => {
                    Expression::Apply(*op, operands.iter().map(|x| terms[x.0]).collect())
                }
                Expression::External(external, operands) => {
                    Expression::External(*external, operands.iter().map(|x| terms[x.0]).collect())
                }
                Expression::Check(check, operands) => {
                    Expression::Check(*check, operands.map(|x| terms[x.0]))
                }
            };
            terms[position] = self.body.add(new, *dtype);
        }
        self.script.clone_from(&other.script);
        self.polls |= other.polls;
        script::translate(&mut self.script, &mut |term, _| {
            Some(terms[term.0]).filter(|x| x.0 != usize::MAX)
        });
        self.hints.extend(other.hints.iter().map(|hint| access(hint, &terms, translation)));
        let mut store = |old: &Store| Store {
            target: access(&old.target, &terms, translation),
            value: terms[old.value.0],
        };
        self.stores.extend(other.stores.iter().map(&mut store));
        for Reduction { outputs, operator } in &other.reductions {
            let outputs = outputs.iter().map(&mut store).collect();
            self.reductions.push(Reduction { outputs, operator: operator.clone() });
        }
    }

    /// The same nest, translated, without the expressions that no output needs.
    pub fn translated(&self, translation: &mut impl Translation) -> Nest {
        let Nest { reduced, serial, form, .. } = *self;
        let mut nest =
            Nest { extents: self.extents.clone(), reduced, serial, form, ..Nest::default() };
        nest.append(self, translation);
        nest
    }

    /// The same nest without the expressions that no output needs.
    pub fn pruned(&self) -> Nest {
        self.translated(&mut &Affine::identity(self.extents.len())[..])
    }
}
