//! Computes pending arrays: gathers the recipes behind them, and runs the program for that structure.
//!
//! A loop outside `jit` comes here once a pass with the same structure, so the program is looked up
//! by a record of the recipes themselves, and a graph is traced only if there is none.

use super::pending::{Recipe, Step, uncomputed};
use super::record::{self, Problem, Site, at_site};
use super::routine::{Cache, Inputs, Routine, push_inputs};
use super::trace::{self, Literals, Trace};
use super::{settings::Settings, sizes};
use crate::Array;
use crate::tree::Record;
use raddle_base::{Affine, Result, Size, Source};
use raddle_graph::Op;
use raddle_runtime::{Device, DeviceKind};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

/// A slice with fewer places to be than this, such as a stencil's, has its position compiled in.
const FEWEST_PLACES: i64 = 5;

/// Where an operand comes from.
#[derive(Clone, Copy)]
enum Link {
    Member(u32),
    Leaf(u32),
}

/// A pending array in the program being put together.
struct Member {
    array: Array,
    step: Arc<Step>,
    operands: SmallVec<Link, 3>,
    /// How many references to it the program's own recipes hold.
    uses: usize,
    /// Whether something that has never been computed uses it, perhaps through views.
    has_new_user: bool,
    is_wanted: bool,
}

/// The uncomputed arrays behind some wanted ones, each after its operands, and the arrays that they
/// start from.
pub struct Closure {
    members: Vec<Member>,
    leaves: Vec<Array>,
}

/// An offset of a view or an update that could lie in many places. It becomes a parameter, so that a
/// loop over `x.get(i)` compiles once. It was checked when the operation was built.
struct Movable {
    axis: usize,
    offset: i64,
    least: i64,
    greatest: i64,
}

fn movable_offsets(step: &Step) -> impl Iterator<Item = Movable> + '_ {
    let (index, space): (&[Affine], &[Size]) = match &step.recipe {
        Recipe::Primitive(Op::View { index, shape }) => (index, shape),
        Recipe::Primitive(Op::Update { index, .. }) => (index, step.operands[1].shape()),
        _ => (&[], &[]),
    };
    index.iter().enumerate().filter_map(move |(axis, position)| {
        let offset = position.offset.known().filter(|&offset| offset != 0)?;
        let (first, last) = position.range(space, &sizes::Current)?;
        let room = step.operands[0].shape()[axis].known()? - 1 - last;
        let moves = first > 0 && first + room >= FEWEST_PLACES && Size::product(space) != 0;
        moves.then(|| Movable { axis, offset, least: offset - first, greatest: offset + room })
    })
}

fn index_of(op: &mut Op) -> &mut [Affine] {
    if let Op::View { index, .. } | Op::Update { index, .. } = op { index } else { &mut [] }
}

impl Closure {
    pub fn of(wanted: &[&Array]) -> Closure {
        const USUAL: usize = 32;
        let mut closure =
            Closure { members: Vec::with_capacity(USUAL), leaves: Vec::with_capacity(USUAL) };
        let mut links = FxHashMap::with_capacity_and_hasher(2 * USUAL, FxBuildHasher);
        // The members whose operands are being visited, innermost last.
        let mut open: Vec<Member> = Vec::with_capacity(USUAL);
        let opened = |(array, step)| Member {
            array,
            step,
            operands: SmallVec::new(),
            uses: 0,
            has_new_user: false,
            is_wanted: false,
        };
        for &root in wanted.iter().filter(|array| uncomputed(array).is_some()) {
            let mut link =
                closure.visit(root, &mut links).map_err(|new| open.push(opened(new))).ok();
            while let Some(member) = open.last_mut() {
                member.operands.extend(link.take());
                link = match member.step.operands.get(member.operands.len()) {
                    Some(operand) => closure
                        .visit(operand, &mut links)
                        .map_err(|new| open.push(opened(new)))
                        .ok(),
                    None => {
                        let link = Link::Member(closure.members.len() as u32);
                        links.insert(member.array.address(), link);
                        closure.members.extend(open.pop());
                        Some(link)
                    }
                };
            }
            if let Some(Link::Member(position)) = link {
                closure.members[position as usize].is_wanted = true;
            }
        }
        closure
    }

    /// The link to `array`, or else the makings of a new member.
    #[inline]
    fn visit(
        &mut self,
        array: &Array,
        links: &mut FxHashMap<usize, Link>,
    ) -> Result<Link, (Array, Arc<Step>)> {
        if let Some(&link) = links.get(&array.address()) {
            return Ok(link);
        }
        if let Some(step) = uncomputed(array).and_then(|pending| pending.step()) {
            return Err((array.clone(), step));
        }
        let link = Link::Leaf(self.leaves.len() as u32);
        self.leaves.push(array.clone());
        links.insert(array.address(), link);
        Ok(link)
    }

    pub fn recipes(&self) -> usize {
        self.members.len()
    }

    /// The bytes that the recipes keep alive.
    pub fn held_bytes(&self) -> usize {
        self.leaves.iter().filter_map(Array::buffer).map(|buffer| buffer.length()).sum()
    }

    /// Decides which members to store besides the wanted ones. Storing all that the user can still
    /// reach would store every temporary of the current statement, so a cheap array is stored only when
    /// it is needed a second time. Nothing is computed more than twice. A mesh stores only its own arrays.
    fn choose_stored(&mut self, is_on_mesh: bool) {
        for position in (0..self.members.len()).rev() {
            let (earlier, [member, ..]) = self.members.split_at_mut(position) else { continue };
            let is_new = uncomputed(&member.array).is_some_and(|pending| pending.pass_through());
            let is_held = Arc::strong_count(&member.array.0) > member.uses + 1;
            let (is_free, is_dear) = (member.step.recipe.is_free(), member.step.recipe.is_dear());
            member.is_wanted |= !is_free
                && (!is_on_mesh
                    || member.array.place().is_some_and(|own| own.kind == DeviceKind::Mesh))
                && if is_new { is_held && is_dear } else { is_held || member.has_new_user };
            for link in &member.operands {
                if let &Link::Member(operand) = link {
                    earlier[operand as usize].uses += 1;
                    earlier[operand as usize].has_new_user |=
                        is_new || is_free && member.has_new_user;
                }
            }
        }
    }

    /// Everything that the program depends on. The movable offsets are added to the leaves.
    fn record(&mut self, settings: Settings) -> Record {
        let mut key = Record(SmallVec::with_capacity(16 * self.members.len()));
        key.write_usize(settings.variant());
        key.write_usize(self.leaves.len());
        self.leaves.iter().for_each(|leaf| leaf.0.kind.hash(&mut key));
        if settings.is_on_mesh() {
            self.leaves.iter().for_each(|leaf| super::sharded::split_of(leaf).hash(&mut key));
        }
        for Member { step, operands, is_wanted, .. } in &self.members {
            if settings.names_lines() {
                step.source.hash(&mut key);
            }
            let mut movable = movable_offsets(step).peekable();
            key.write_usize(
                usize::from(*is_wanted)
                    | usize::from(movable.peek().is_some()) << 1
                    | operands.len() << 2,
            );
            for link in operands {
                key.write_u64(match *link {
                    Link::Member(position) => position.into(),
                    Link::Leaf(position) => !u64::from(position),
                });
            }
            match &step.recipe {
                Recipe::Primitive(op) if movable.peek().is_some() => {
                    let mut op = op.clone();
                    for Movable { axis, offset, .. } in movable {
                        // No offset that stays put is negative.
                        index_of(&mut op)[axis].offset = Size::from(-1);
                        self.leaves.push(offset.into());
                    }
                    Recipe::Primitive(op).hash(&mut key);
                }
                recipe => recipe.hash(&mut key),
            }
        }
        key
    }

    #[cold]
    fn compile(&self, settings: Settings, site: Site) -> Result<Routine> {
        let mut trace = Trace::new(Literals::Constants);
        let parameter = |leaf: &Array| trace.parameter(leaf.0.kind.clone(), false, site.source);
        let leaves: Vec<_> = self.leaves.iter().map(parameter).collect();
        let offsets: usize =
            self.members.iter().map(|member| movable_offsets(&member.step).count()).sum();
        let mut offsets = leaves[leaves.len() - offsets..].iter();
        let (traced, trace) = trace.run(|| {
            let mut traced: Vec<Array> = Vec::with_capacity(self.members.len());
            for Member { step, operands, .. } in &self.members {
                let stand_in = |link: &Link| match *link {
                    Link::Member(position) => &traced[position as usize],
                    Link::Leaf(position) => &leaves[position as usize],
                };
                let operands: Vec<_> = operands.iter().map(stand_in).collect();
                let site = Site { source: step.source, ..site };
                let array = at_site(Some(site), || replay(step, &operands, &mut offsets));
                traced.push(array.unwrap_or_else(|problem| Array::failed(problem.error(site))));
            }
            traced
        });
        let outputs: Vec<_> =
            traced.iter().zip(&self.members).filter(|x| x.1.is_wanted).map(|x| x.0).collect();
        let traced = trace.finish(&outputs, site.source).map_err(|problem| problem.error(site))?;
        Routine::new(
            &Arc::new(traced.graph),
            traced.outputs,
            (&self.leaves.iter().collect::<Vec<_>>(), &[]),
            settings,
        )
        .map_err(|x| x.at(site.source))
    }
}

/// Adds one recipe to the active trace.
fn replay<'a>(
    step: &Step,
    operands: &[&Array],
    offsets: &mut impl Iterator<Item = &'a Array>,
) -> Result<Array, Problem> {
    match step.recipe.clone() {
        Recipe::Fold(fold) => Ok(record::fold(fold, operands)),
        Recipe::Primitive(mut op) => {
            for (Movable { axis, least, greatest, .. }, offset) in
                movable_offsets(step).zip(offsets)
            {
                index_of(&mut op)[axis].offset =
                    sizes::atom(offset, least.into(), greatest.into())?;
            }
            trace::add(op, operands, false, step.source)
        }
    }
}

/// Gives each of `arrays` its elements.
#[inline]
pub fn compute(arrays: &[&Array], source: Source) -> Result<()> {
    arrays.iter().try_for_each(|array| array.check_readable(source))?;
    while let Some(place) =
        arrays.iter().find(|array| uncomputed(array).is_some()).map(|x| x.place())
    {
        let together: SmallVec<_, 8> =
            arrays.iter().copied().filter(|x| x.place() == place).collect();
        compute_pending(&together, place, Site { operation: "compute", source })?;
    }
    Ok(())
}

fn compute_pending(wanted: &[&Array], place: Option<Device>, site: Site) -> Result<()> {
    static PROGRAMS: LazyLock<Cache<Record, Routine>> = LazyLock::new(Cache::new);
    let settings = Settings::current().map_err(|error| error.at(site.source))?.at(place);
    let mut closure = Closure::of(wanted);
    closure.choose_stored(settings.is_on_mesh());
    let key = closure.record(settings);
    let routine = match PROGRAMS.get(&key) {
        Some(routine) => routine,
        None => PROGRAMS.insert(key, closure.compile(settings, site)?),
    };
    let mut inputs = Inputs::new();
    push_inputs(&mut inputs, &closure.leaves.iter().collect::<SmallVec<_, 16>>(), site)?;
    let results = routine.run(&mut inputs, settings.threads(), site)?.into_buffers();
    for (member, buffer) in closure.members.iter().filter(|member| member.is_wanted).zip(results) {
        // Another thread may have got there first.
        uncomputed(&member.array).into_iter().for_each(|pending| pending.finish(buffer.clone()));
    }
    Ok(())
}
