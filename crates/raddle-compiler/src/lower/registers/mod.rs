//! Lowers a loop to one nest with a script, if all that it computes is small.
//!
//! A small array becomes a term for each cell, so stacks, concatenations and little matrices vanish. A
//! large one stays in memory, where cells are read and written in place. The trips of a map become the
//! nest's iterator, and so run in vector lanes; each lane then has its own copy of the large arrays.

mod cells;
mod control;
mod forward;
mod memory;
mod unroll;

use super::Lowering;
use crate::nest::{ArrayId, Expression, Form, Nest, Term};
use crate::schedule::Work;
use crate::script::{Statement, polling_period};
use raddle_base::{Affine, DType, Scalar, ScalarOp, Size};
use raddle_graph::{Loop, MOST_CELLS, Op, Region, Type, Value};
use rustc_hash::FxHashMap;

/// The scalar instructions that cost about as much as one call of a vector stage.
const STAGE: u64 = 48;
const MOST_TERMS: usize = 8000;
/// A map with fewer trips leaves most lanes idle.
const FEWEST_LANES: i64 = 4;
/// Picking among more registers than this takes longer than going through memory.
const MOST_PICKED: i64 = 8;

/// Where the cells of a value are.
#[derive(Clone)]
enum Held {
    Cells(Vec<Term>),
    Memory(Place),
}

/// An array that the script writes, as it is at one moment.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    array: ArrayId,
    /// Tells the array's contents from those that overwrite them.
    version: usize,
    /// How many loops were around it when it was made. One further in may not overwrite it.
    depth: usize,
}

/// Every method gives `None` if the loop does not fit a script after all.
struct Scripter<'a, 'g> {
    lowering: &'a mut Lowering<'g>,
    /// The map whose trips are the lanes.
    lanes: Option<&'g Loop>,
    nest: Nest,
    /// Its body is too long to search for equal expressions.
    terms: FxHashMap<(Expression, DType), Term>,
    /// For each term, whether it differs between lanes.
    varies: Vec<bool>,
    /// Loads that are safe to do before anything else, and the block being written.
    prologue: Vec<Statement>,
    block: Vec<Statement>,
    preloaded: FxHashMap<Term, Term>,
    held: FxHashMap<Value, Held>,
    results: FxHashMap<Value, Vec<Held>>,
    atoms: FxHashMap<Value, Affine>,
    versions: FxHashMap<ArrayId, usize>,
    /// The lanes that took part when each array was made. The cells of the others never matter.
    owners: FxHashMap<ArrayId, Option<Term>>,
    /// The lanes that take part, unless all do.
    mask: Option<Term>,
    depth: usize,
    serial_number: usize,
    /// Roughly the cycles of one run of the block, and those between two polls.
    cycles: [f64; 2],
    /// What writing arrays out cell by cell adds, and the stages that it saves.
    excess: u64,
    stages: u64,
    /// A larger array stays in memory.
    most_cells: i64,
    /// The cells of the smallest array in registers that is too long for the run-time index that it met.
    least_picked: Option<i64>,
}

/// The extents of a type that is small enough for registers.
fn small(kind: &Type, most_cells: i64) -> Option<Vec<i64>> {
    kind.count().known().filter(|&count| count <= most_cells)?;
    kind.shape.iter().map(Size::known).collect()
}

/// Every index of a small shape, in row-major order.
fn points(extents: &[i64]) -> Vec<Vec<Affine>> {
    extents.iter().fold(vec![Vec::new()], |points, &extent| {
        let longer = |point: &Vec<Affine>| {
            (0..extent).map(|x| [&point[..], &[Affine::constant(x)]].concat()).collect::<Vec<_>>()
        };
        points.iter().flat_map(longer).collect()
    })
}

/// Gives the results of the loop `value`, whose carries start in `carries`, unless it is better off as nests.
pub fn lower<'g>(
    lowering: &mut Lowering<'g>,
    value: Value,
    repeat: &'g Loop,
    carries: &[ArrayId],
) -> Option<Vec<ArrayId>> {
    let graph = lowering.graph;
    let lanes = Some(repeat).filter(|x| x.is_map() && x.trips.greatest(graph) >= FEWEST_LANES);
    let mut origins = Vec::new();
    let fits = graph.all_within(value, &mut |inner| {
        let node = &graph[inner];
        origins.extend(
            (!node.op.is_free() && !matches!(node.op, Op::Parameter(_) | Op::Result { .. }))
                .then(|| (node.source, node.op.name())),
        );
        match &node.op {
            // A wide map further in makes better use of the lanes.
            Op::Loop(map) if inner != value && map.is_map() => {
                let own = lanes.map_or(1, |lanes| lanes.trips.greatest(graph));
                own >= 16 || map.trips.greatest(graph) <= own.max(FEWEST_LANES)
            }
            // Without lanes, a large matrix is far better read by a nest of its own.
            Op::Contract(_) if lanes.is_none() => {
                node.operands.iter().all(|&x| graph[x].kind.count().least(graph) <= 4 * MOST_CELLS)
            }
            Op::External(_) | Op::ArgSort | Op::Sort => false,
            _ => true,
        }
    });
    fits.then_some(())?;
    let (first, least_picked) = attempt(lowering, (value, repeat, carries), lanes, MOST_CELLS);
    let second = least_picked
        .and_then(|cells| attempt(lowering, (value, repeat, carries), lanes, cells - 1).0);
    let cycles = |(nest, _): &Script| if let Form::Script(cycles) = nest.form { cycles } else { 0 };
    let (nest, results) = first.into_iter().chain(second).min_by_key(cycles)?;
    let guards = lowering.arrays.guards(lowering.arrays.atoms_of(&nest));
    lowering.push(Work { nest, guards, origins, ..Work::default() });
    Some(results)
}

/// A nest and the arrays of its loop's results.
type Script = (Nest, Vec<ArrayId>);

/// The script with arrays of up to `most_cells` in registers, and its [`Scripter::least_picked`].
fn attempt<'g>(
    lowering: &mut Lowering<'g>,
    (value, repeat, carries): (Value, &'g Loop, &[ArrayId]),
    lanes: Option<&'g Loop>,
    most_cells: i64,
) -> (Option<Script>, Option<i64>) {
    let mut this = Scripter {
        lowering,
        lanes,
        nest: Nest::default(),
        terms: FxHashMap::default(),
        varies: Vec::new(),
        prologue: Vec::new(),
        block: Vec::new(),
        preloaded: FxHashMap::default(),
        held: FxHashMap::default(),
        results: FxHashMap::default(),
        atoms: FxHashMap::default(),
        versions: FxHashMap::default(),
        owners: FxHashMap::default(),
        mask: None,
        depth: 0,
        serial_number: 0,
        cycles: [0.0; 2],
        excess: 0,
        stages: 0,
        most_cells,
        least_picked: None,
    };
    let results = if lanes.is_some() {
        this.map(value, repeat)
    } else {
        this.lone_loop(value, repeat, carries)
    };
    let results = results.filter(|_| lanes.is_some() || this.excess <= STAGE * this.stages);
    let Scripter { lowering, mut nest, prologue, block, cycles, least_picked, .. } = this;
    (nest.script, nest.form) =
        ([prologue, block].concat(), Form::Script(cycles[0].min(1e15) as u64 + 1));
    nest.polls |=
        polling_period(cycles[0] / 16.0, lowering.arrays.capacity(&nest.extents) as i64).is_some();
    (results.map(|results| (nest.pruned(), results)), least_picked)
}

impl Scripter<'_, '_> {
    fn add(&mut self, expression: Expression, dtype: DType) -> Term {
        let is_own = matches!(expression, Expression::Variable(_, true))
            || expression.affines().iter().any(|x| x.uses(0));
        let varies = is_own || expression.operands().any(|term| self.varies[term.0]);
        *self.terms.entry((expression, dtype)).or_insert_with_key(|entry| {
            self.nest.body.0.push(entry.clone());
            self.varies.push(varies);
            Term(self.varies.len() - 1)
        })
    }

    fn constant(&mut self, value: impl Into<Scalar>) -> Term {
        let value = value.into();
        self.add(Expression::Constant(value), value.dtype())
    }

    fn variable(&mut self, dtype: DType, varies: bool) -> Term {
        self.serial_number += 1;
        self.add(Expression::Variable(self.serial_number, varies), dtype)
    }

    /// Notes that a run-time index picks among so many registers.
    fn pick_among(&mut self, cells: usize) {
        let cells = Some(cells as i64).filter(|&cells| cells > MOST_PICKED);
        self.least_picked = cells.into_iter().chain(self.least_picked).min();
    }

    fn spend(&mut self, cycles: f64) {
        self.cycles = self.cycles.map(|so_far| so_far + cycles);
    }

    fn apply(&mut self, op: ScalarOp, operands: &[Term]) -> Term {
        let dtype = op.result(&self.nest.body.dtypes(operands)).expect("the graph is well typed");
        let term = self.add(Expression::Apply(op, operands.into()), dtype);
        self.spend(f64::from(self.nest.body.cost(term)) / 2.0);
        self.block.push(Statement::Evaluate(term));
        term
    }

    /// The `i64` term whose value is `index`.
    fn number(&mut self, index: Affine) -> Term {
        match (index.as_variable().and_then(Term::of_variable), index.known()) {
            (Some(term), _) => term,
            (None, Some(known)) => self.constant(known),
            _ => self.add(Expression::Index(index), DType::I64),
        }
    }

    /// The index whose value is the `i64` term.
    fn index_of(&self, term: Term) -> Affine {
        match self.nest.body.expression(term) {
            Expression::Index(index) => index.clone(),
            Expression::Constant(value) => Affine::constant(value.bits() as i64),
            _ => Affine::variable(term.variable()),
        }
    }

    fn is_outer(&self, size: &Size) -> bool {
        size.atoms().all(|atom| !self.atoms.contains_key(&Value(atom.id)))
    }

    /// `size`, with the script's own atoms as terms.
    fn size(&mut self, size: &Size) -> Affine {
        let mut sum = Affine::default();
        for term in size.terms() {
            let (outer, own): (Vec<_>, Vec<_>) =
                term.atoms.into_iter().partition(|&x| self.is_outer(&x.into()));
            let own: Vec<_> = own.iter().map(|atom| self.atoms[&Value(atom.id)].clone()).collect();
            let product = own.into_iter().reduce(|first, second| {
                let factors = [first, second].map(|factor| self.number(factor));
                Affine::variable(
                    self.apply(raddle_base::Combiner::Multiply.operation(), &factors).variable(),
                )
            });
            let factor = outer
                .into_iter()
                .fold(Size::from(term.coefficient), |product, atom| product * atom);
            sum = sum.plus_scaled(&product.unwrap_or(Affine::constant(1)), &factor);
        }
        sum
    }

    /// An expression of the graph over some axes, at `point` of those.
    fn at(&mut self, expression: &Affine, point: &[Affine]) -> Option<Affine> {
        let offset = self.size(&expression.offset);
        let term = |sum: Affine, (axis, step): &(usize, Size)| {
            self.is_outer(step).then(|| sum.plus_scaled(&point[*axis], step))
        };
        expression.terms().iter().try_fold(offset, term)
    }

    fn region(&mut self, region: &Region) -> Option<()> {
        for &value in &region.nodes {
            if self.lowering.live[value.index()] {
                self.node(value)?;
            }
            (self.nest.body.0.len() <= MOST_TERMS).then_some(())?;
        }
        self.stages += region.results.len() as u64;
        Some(())
    }
}
