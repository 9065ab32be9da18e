//! Random statements and whole programs.

use super::expressions::{Bounds, Generator, cells, with, without};
use super::host::answer;
use super::language::Arithmetic::{Add, Less, Remainder};
use super::language::{
    Block, COUNTERS, Control, Count, Expression, Item, Length, MOST_DEPTH, Output, Place, Program,
    Rows, Statement, TABLE, TABLE_CELLS,
};
use super::run::{MOST_MAGNITUDE, is_provably_out_of_range};
use crate::programs::input::{Fill, Input, Passing};
use crate::programs::program::{Named, Op};
use crate::programs::run::Plan;
use fastrand::Rng;
use raddle::DType;

/// How large programs are, and which share of them takes the slow back ends.
pub struct Scale {
    extents: [&'static [usize]; 3],
    most_cells: usize,
    /// The most times that one statement runs.
    most_trips: usize,
    interpreter_every: u64,
    c_every: u64,
}

impl Scale {
    /// Carries that fit in registers, and empty ones.
    pub const SMALL: Scale = Scale {
        extents: [&[0, 1, 2, 2, 3, 3], &[1, 2, 3, 4, 5], &[3, 4, 6, 7, 9, 17]],
        most_cells: 100,
        most_trips: 70,
        interpreter_every: 1,
        c_every: 50,
    };
    /// Carries in memory, beside small ones.
    pub const MEDIUM: Scale = Scale {
        extents: [&[1, 2, 3, 5], &[7, 9, 12, 16, 17], &[10, 19, 33, 65, 70, 130]],
        most_cells: 2500,
        most_trips: 40,
        interpreter_every: 2,
        c_every: 50,
    };
    /// Trips that are shared between threads.
    pub const LARGE: Scale = Scale {
        extents: [&[2, 3, 5], &[4, 130, 257], &[200, 263, 20_011]],
        most_cells: 110_000,
        most_trips: 6,
        interpreter_every: 10,
        c_every: 10,
    };

    pub fn plan(&self, seed: u64) -> Plan {
        let interpreter = seed.is_multiple_of(self.interpreter_every);
        Plan { interpreter, c: seed % self.c_every == 1, eager: seed.is_multiple_of(5), seed }
    }
}

/// Adds the variables that keep what `statement` assigns to them.
fn assigned(statement: &Statement, variables: &mut Vec<usize>) {
    match statement {
        Statement::Assign(at, _)
        | Statement::Update(Place(at, _), ..)
        | Statement::Count(at, _) => {
            variables.push(*at);
        }
        Statement::Swap(first, second) => variables.extend([first, second]),
        Statement::Block(Block { control, carried, .. }) => {
            variables.extend(carried);
            if let Control::Scan { rows, .. } | Control::Map(rows) = control {
                variables.extend(rows.outputs.iter().map(|output| output.place.0));
            }
        }
    }
}

/// Where a statement is: within how many blocks, and how many more times it may be repeated.
#[derive(Clone, Copy)]
struct Room {
    depth: usize,
    trips: usize,
}

impl Generator {
    fn assignment(&mut self) -> Statement {
        let (variable, depth) = (self.array(), self.pick(&[0, 1, 1, 2, 2]));
        let is_twin = |x: &usize| *x != variable && self.shapes[*x] == self.shapes[variable];
        let twin = (0..self.shapes.len()).find(is_twin);
        match (self.rng.u8(..12), twin) {
            (0, Some(twin)) => Statement::Swap(variable, twin),
            (1, _) => {
                let count = self.count(1).0.with(Add, self.count(1).0);
                let count = count.with(Remainder, Count::Number(TABLE_CELLS));
                Statement::Count(self.rng.usize(COUNTERS), count)
            }
            (..=5, _) => {
                Statement::Assign(variable, self.expression(&self.shape(variable), variable, depth))
            }
            _ => {
                let (place, shape) = self.place(variable);
                let method = match self.one_in(3) {
                    true => Named::<fn(raddle::At, &raddle::Array) -> _>("add", |at, x| at.add(x)),
                    false => Named::<fn(raddle::At, &raddle::Array) -> _>("set", |at, x| at.set(x)),
                };
                Statement::Update(place, method, self.expression(&shape, variable, depth))
            }
        }
    }

    fn body(&mut self, room: Room) -> Vec<Statement> {
        let statement =
            |this: &mut Self| match room.depth < MOST_DEPTH && this.one_in(2 + room.depth) {
                true => this.block(room),
                false => this.assignment(),
            };
        (0..self.pick(&[1, 1, 2, 2, 3, 4])).map(|_| statement(self)).collect()
    }

    /// The ends of a counted loop, and the bounds of its index.
    fn ends(&mut self, most_trips: usize) -> (Count, Count, Bounds) {
        let (extent, first) = (self.rng.usize(..3), self.pick(&[0, 0, 0, 1]));
        let (upper, most) = match self.rng.u8(..8) {
            0..=3 if self.extents[extent] <= most_trips => {
                (Count::Extent(extent), self.extents[extent] as i64)
            }
            0..=4 => {
                let trips = self.pick(&[0, 1, 2, 3, 3, 4, 5, 7, most_trips]).min(most_trips) as i64;
                (Count::Number(trips), trips)
            }
            _ => {
                let (count, bounds) = self.count_within((-2, most_trips as i64), 1);
                (count, bounds.1)
            }
        };
        let (lower, least) = match self.one_in(4) {
            true => (self.count_within((0, most.max(0)), 1).0, 0),
            false => (Count::Number(first), first),
        };
        (lower, upper, (least, (most - 1).max(least)))
    }

    /// A place to stack rows in, with its shape and the axis of the rows. It stays put while variables change.
    fn destination(
        &mut self,
        is_map: bool,
        most_trips: usize,
    ) -> Option<(Place, Vec<Length>, usize)> {
        self.reads_variables = false;
        let variable = self.array();
        let (place, shape) = match self.rng.bool() {
            true => (Place(variable, Vec::new()), self.shape(variable)),
            false => self.place(variable),
        };
        self.reads_variables = true;
        let axis = if is_map { self.rng.usize(..shape.len().max(1)) } else { 0 };
        (shape.get(axis)?.1 <= most_trips).then_some((place, shape, axis))
    }

    fn rows(&mut self, is_map: bool, index: usize, most_trips: usize) -> Option<Rows> {
        let mut places: Vec<_> =
            (0..6).filter_map(|_| self.destination(is_map, most_trips)).collect();
        let length = places.first().map(|(_, shape, axis)| shape[*axis].clone())?;
        places.retain(|(_, shape, axis)| shape[*axis].0 == length.0);
        places.truncate(self.rng.usize(usize::from(is_map)..=2));
        let mut inputs = Vec::new();
        for _ in 0..self.rng.usize(..=3) {
            let variable = self.array();
            let axis = if is_map { self.rng.usize(..=self.shapes[variable].len()) } else { 0 };
            let shape = with(&self.shape(variable), axis, &length);
            if cells(&shape) <= 3 * self.most_cells {
                let depth = self.rng.usize(..2);
                inputs.push((variable, self.exact(&shape, variable, depth), axis));
            }
        }
        self.indices.push((index, (0, (length.1 as i64 - 1).max(0))));
        let output = |(place, shape, axis): (Place, Vec<Length>, usize)| {
            let favourite = inputs.first().map_or(place.0, |input| input.0);
            let shape = without(&shape, axis);
            Output { row: self.expression(&shape, favourite, 1), shape, place, axis }
        };
        let outputs = places.into_iter().map(output).collect();
        Some(Rows { length, inputs, outputs })
    }

    /// A branch that reads a cell only if it exists.
    fn guarded_read(&mut self, index: usize) -> Option<Statement> {
        let (source, target, position) = (self.array(), self.array(), self.count(1));
        let extent = *self.shapes[source].first().filter(|_| position.1.0 >= 0)?;
        let row = Expression::Read(Place(source, vec![Item::At(position.0.clone())]));
        let total = Expression::Apply(Op::Unary(Named("sum", |x| x.sum(..))), vec![row]);
        let add =
            Statement::Update(Place(target, Vec::new()), Named("add", |at, x| at.add(x)), total);
        let control = Control::Cond(position.0.with(Less, Count::Extent(extent)));
        let bodies = vec![Vec::new(), vec![add]];
        Some(Statement::Block(Block { control, index, carried: vec![target], bodies }))
    }

    fn block(&mut self, room: Room) -> Statement {
        let (index, outer) = (TABLE + 1 + room.depth, self.indices.len());
        let (mut control, arms) = match self.rng.u8(..24) {
            0..=5 => {
                let (lower, upper, bounds) = self.ends(room.trips);
                self.indices.push((index, bounds));
                (Control::For(lower, upper), 1)
            }
            6 | 7 => {
                let (limit, bounds) = self.count_within((-2, room.trips.min(7) as i64), 2);
                self.indices.push((index, (0, (bounds.1 - 1).max(0))));
                (Control::While(limit), 1)
            }
            kind @ 8..=14 => match self.rows(kind > 10, index, room.trips) {
                Some(rows) if kind > 10 => (Control::Map(rows), 1),
                Some(rows) => (Control::Scan { rows, reverse: self.rng.bool() }, 1),
                None => return self.block(room),
            },
            15 | 16 => (Control::Cond(self.count(1).0.with(Less, self.count(1).0)), 2),
            17 => (Control::Cond(Count::Above(self.array())), 2),
            18 => (Control::Switch(self.count(1).0), self.rng.usize(1..=3)),
            19 => return self.guarded_read(index).unwrap_or_else(|| self.block(room)),
            20 if self.dtype.is_float() => (Control::Checkpoint, 1),
            21.. if self.dtype.is_float() => {
                (Control::Derivative { seeds: Vec::new(), reverse: !self.one_in(3) }, 1)
            }
            _ => return self.block(room),
        };
        let trips = self.indices.get(outer).map_or(1, |(_, bounds)| bounds.1 as usize + 1);
        let inner = Room { depth: room.depth + 1, trips: (room.trips / trips).max(1) };
        let arm = |this: &mut Self| {
            if arms > 1 && this.one_in(4) { Vec::new() } else { this.body(inner) }
        };
        let bodies: Vec<_> = (0..arms).map(|_| arm(self)).collect();
        self.indices.truncate(outer);

        // Some of what is assigned stays local, and some of what is carried only passes through.
        let mut carried = Vec::new();
        bodies.iter().flatten().for_each(|statement| assigned(statement, &mut carried));
        if let (Control::Map(rows), Some(&last)) = (&mut control, carried.last()) {
            self.observe(last, rows);
            carried.clear();
        }
        carried.retain(|_| !self.one_in(10));
        if !matches!(control, Control::Map(_)) && self.one_in(3) {
            carried.push(self.array());
        }
        carried.sort_unstable();
        carried.dedup();
        self.rng.shuffle(&mut carried);
        if let Control::Derivative { seeds, .. } = &mut control {
            carried.retain(|variable| !COUNTERS.contains(variable));
            seeds.extend(carried.iter().map(|&x| self.expression(&self.shape(x), x, 0)));
        }
        Statement::Block(Block { control, index, carried, bodies })
    }

    /// Makes a map's first output depend on `variable`, since nothing else of its body outlives it.
    fn observe(&mut self, variable: usize, rows: &mut Rows) {
        let value = match COUNTERS.contains(&variable) {
            true => Expression::Count(Count::Variable(variable)),
            false => {
                let whole = vec![Expression::Read(Place(variable, Vec::new()))];
                let total = Expression::Apply(Op::Unary(Named("sum", |x| x.sum(..))), whole);
                self.damped(total, cells(&self.shape(variable)))
            }
        };
        let row = &mut rows.outputs[0].row;
        *row = Expression::Apply(Op::Binary(Named("add", |x, y| x + y)), vec![row.clone(), value]);
    }

    fn input(&mut self, dtype: DType, shape: Vec<usize>) -> Op {
        let passing =
            self.pick(&[Passing::Donated, Passing::Donated, Passing::Borrowed, Passing::Guarded]);
        Op::Input(Input { dtype, shape, fill: Fill::Whole(100), passing, seed: self.rng.u16(..) })
    }

    fn program(rng: Rng, scale: &Scale) -> Program {
        let (shapes, indices, most_cells) = (Vec::new(), Vec::new(), scale.most_cells);
        let (dtype, extents) = (DType::F64, [0; 3]);
        let mut this =
            Generator { rng, dtype, extents, shapes, indices, most_cells, reads_variables: true };
        this.dtype = this.pick(&[
            DType::F64,
            DType::F64,
            DType::F64,
            DType::I32,
            DType::I32,
            DType::I64,
            DType::I16,
        ]);
        this.extents = scale.extents.map(|choices| this.pick(choices));
        while this.shapes.len() < COUNTERS.start {
            let shape = match this.shapes.last().cloned() {
                Some(last) if this.one_in(4) => last,
                _ => (0..this.pick(&[0, 1, 1, 2, 2])).map(|_| this.pick(&[0, 1, 2, 2])).collect(),
            };
            if shape.iter().map(|&x| this.extents[x]).product::<usize>() <= most_cells {
                this.shapes.push(shape);
            }
        }
        let mut parameters = Vec::new();
        for shape in this.shapes.clone() {
            parameters
                .push(this.input(this.dtype, shape.iter().map(|&x| this.extents[x]).collect()));
        }
        parameters.extend(COUNTERS.map(|_| Op::Argument(this.rng.i64(0..TABLE_CELLS))));
        parameters.push(this.input(DType::I32, vec![TABLE_CELLS as usize]));

        let room = Room { depth: 0, trips: scale.most_trips };
        let mut body = Vec::from_iter(this.one_in(3).then(|| this.assignment()));
        body.push(this.block(room));
        while this.one_in(3) {
            body.extend(this.body(Room { depth: 1, ..room }));
        }
        let mut outputs = Vec::new();
        body.iter().for_each(|statement| assigned(statement, &mut outputs));
        outputs.sort_unstable();
        outputs.dedup();
        outputs.retain(|_| !this.one_in(6));
        if outputs.is_empty() || this.one_in(4) {
            outputs.push(this.array());
        }
        let last = this.extents[2];
        let range = (this.pick(&[0, 1, last]), this.pick(&[last, last + 1, 3 * last]));
        let dynamic = this.one_in(5).then_some(range);
        Program { dtype: this.dtype, extents: this.extents, parameters, dynamic, body, outputs }
    }
}

pub fn generate(scale: &Scale, seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed ^ (scale.most_cells as u64) << 32);
    loop {
        let program = Generator::program(rng.fork(), scale);
        let is_tame = |greatest| !program.dtype.is_float() || greatest <= MOST_MAGNITUDE;
        if answer(&program).map_or(true, |answer| is_tame(answer.greatest))
            && !is_provably_out_of_range(&program)
        {
            return program;
        }
    }
}
