//! Checks that values which share a buffer overwrite none of each other's cells too soon.

use super::{State, fault, follow};
use crate::nest::{Access, ArrayId};
use crate::schedule::overlap::{are_disjoint, may_share, on_earlier_trips};
use crate::schedule::{Arrays, Purpose, Schedule, StorageId, Work, constructs};
use raddle_base::{Affine, Atom, Result, Shape, Size};
use rustc_hash::{FxHashMap, FxHashSet};

/// For each array that lies inside another: that one, and the index there of each cell.
pub type Placements = FxHashMap<ArrayId, (ArrayId, Vec<Affine>)>;

/// The cells that `access` really touches.
pub fn resolve(mut access: Access, placements: &Placements) -> Access {
    while let Some((array, index)) = placements.get(&access.array) {
        access = Access {
            array: *array,
            index: index.iter().map(|x| x.compose(&access.index)).collect(),
        };
    }
    access
}

/// Two footprints that both cover some cells: that of their access, and that of its whole array, which is
/// the tighter one where the access has run-time positions.
type Cells = [(Access, Shape); 2];

fn are_apart(first: &Cells, second: &Cells, arrays: &Arrays) -> bool {
    first.iter().any(|x| second.iter().any(|y| are_disjoint((&x.0, &x.1), (&y.0, &y.1), arrays)))
}

/// Cells that were written for another value.
#[derive(Clone, PartialEq)]
struct Damage {
    writer: usize,
    cells: Cells,
    /// The loop over all of whose earlier trips the cells have been taken.
    head: Option<usize>,
}

/// For each buffer, the values in it that have been written and may yet be read, with their damage.
#[derive(Clone, Default)]
struct Tenants(FxHashMap<StorageId, Vec<(usize, Vec<Damage>)>>);

impl State for Tenants {
    fn join(&mut self, other: Tenants) {
        for (storage, (value, mut damage)) in other
            .0
            .into_iter()
            .flat_map(|(storage, all)| all.into_iter().map(move |x| (storage, x)))
        {
            let own = self.damage(storage, value);
            damage.retain(|damage| !own.contains(damage));
            own.append(&mut damage);
        }
    }
}

impl Tenants {
    fn damage(&mut self, storage: StorageId, value: usize) -> &mut Vec<Damage> {
        let tenants = self.0.entry(storage).or_default();
        let position = tenants.iter().position(|tenant| tenant.0 == value).unwrap_or(tenants.len());
        tenants.extend((position == tenants.len()).then(|| (value, Vec::new())));
        &mut tenants[position].1
    }
}

/// Checks that values which share a buffer leave each other's cells alone for as long as those are read.
/// `values` says which value each array is. A copy that was removed is still among `steps`, as elided.
pub fn check_sharing(
    steps: &[&Work],
    values: &[usize],
    placements: &Placements,
    arrays: &Arrays,
) -> Result<()> {
    let (mut lives, mut first_tenants, mut shared) =
        (FxHashMap::default(), FxHashMap::default(), FxHashSet::default());
    let results = arrays.results.iter().map(|&array| (steps.len(), array));
    let touches = steps
        .iter()
        .enumerate()
        .flat_map(|(at, work)| work.nest.accesses().map(move |x| (at, x.0.array)));
    for (position, array) in touches.chain(results) {
        lives.entry(values[array.0]).or_insert([position; 2])[1] = position;
        if *first_tenants.entry(arrays.storage(array)).or_insert(values[array.0]) != values[array.0]
        {
            shared.insert(arrays.storage(array));
        }
    }
    if shared.is_empty() {
        return Ok(());
    }
    let constructs = constructs(steps.iter().copied());
    let ends: FxHashMap<_, _> = constructs.iter().map(|x| (x.first, x.last)).collect();
    // For each step, the earliest that can still come after it.
    let mut horizons: Vec<_> = (0..steps.len()).collect();
    constructs.iter().filter(|x| x.repeats).for_each(|x| horizons[x.first..=x.last].fill(x.first));
    let touched = |head: usize| {
        let effects = steps[head..ends[&head]].iter().flat_map(|work| arrays.effects(work));
        effects.map(|effect| effect.0).collect::<FxHashSet<_>>()
    };
    let mut made = FxHashMap::default();
    for (position, work) in steps.iter().enumerate() {
        arrays.effects(work).for_each(|(storage, _)| _ = made.entry(storage).or_insert(position));
    }
    let cells = |access: &Access, extents: &[Size]| -> Cells {
        let shape = &arrays[access.array].shape;
        let whole = arrays.whole(access.array);
        [
            (resolve(access.clone(), placements), extents.into()),
            (resolve(whole, placements), shape.clone()),
        ]
    };
    let read = |tenants: &mut Tenants, access: &Access, extents: &[Size]| {
        let damage = tenants.damage(arrays.storage(access.array), values[access.array.0]);
        damage.iter().all(|damage| are_apart(&cells(access, extents), &damage.cells, arrays))
    };
    let step = |position: usize, tenants: &mut Tenants| {
        let (work @ Work { nest, .. }, horizon) = (steps[position], horizons[position]);
        if let Some(repeat) = work.as_repeat() {
            // What the trip before wrote, it wrote with other values of the loop's atoms.
            let is_inner = |atom: Atom| {
                made.get(&arrays.storage(arrays.atoms[&atom].2)).is_some_and(|&at| at >= position)
            };
            let end = ends[&position];
            for storage in touched(position) {
                let Some(tenants) = tenants.0.get_mut(&storage) else { continue };
                tenants
                    .retain(|tenant| lives[&tenant.0][0] < position || lives[&tenant.0][1] > end);
                for Damage { cells, head, .. } in
                    tenants.iter_mut().flat_map(|tenant| &mut tenant.1)
                {
                    let changes = |(access, extents): &(Access, Shape)| {
                        access
                            .index
                            .iter()
                            .flat_map(Affine::sizes)
                            .chain(extents)
                            .flat_map(Size::atoms)
                            .any(is_inner)
                    };
                    if cells.iter().any(changes) && head.replace(position) != Some(position) {
                        let trip = (repeat.atom, &repeat.trips, repeat.reverse);
                        cells.iter_mut().filter(|x| changes(x)).for_each(|x| {
                            *x = on_earlier_trips((&x.0, &x.1), trip, is_inner, arrays)
                        });
                    }
                }
            }
        }
        let is_shared = |access: &&Access| shared.contains(&arrays.storage(access.array));
        let resolved = |access: &Access| resolve(access.clone(), placements);
        let targets = || nest.outputs().map(|output| &output.target).filter(is_shared);
        for load in nest.loads().filter(is_shared) {
            if !read(tenants, load, &nest.extents) {
                return Err(fault(work, "reads cells that were overwritten for another value"));
            }
            for target in targets().filter(|x| {
                arrays.storage(x.array) == arrays.storage(load.array)
                    && values[x.array.0] != values[load.array.0]
            }) {
                let [read, written] = [load, target].map(|access| cells(access, &nest.extents));
                let (load, target) = (&read[0].0, &written[0].0);
                let is_safe = match work.purpose {
                    Some(Purpose::Elided) => arrays.address(load) == arrays.address(target),
                    _ => {
                        are_apart(&read, &written, arrays)
                            || may_share(
                                &nest.with_accesses(|x| resolved(&x)),
                                load,
                                target,
                                arrays,
                            )
                    }
                };
                is_safe
                    .then_some(())
                    .ok_or_else(|| fault(work, "overwrites cells that it reads"))?;
            }
        }
        for target in targets() {
            let (storage, value) = (arrays.storage(target.array), values[target.array.0]);
            let damage = tenants.damage(storage, value);
            if nest.as_copy().is_some()
                && Size::product(&nest.extents) == Size::product(&arrays[target.array].shape)
            {
                damage.clear();
            }
            let others = tenants.0.get_mut(&storage).expect("it has just been entered");
            others.retain(|other| other.0 == value || lives[&other.0][1] > horizon);
            match (work.purpose, nest.as_copy()) {
                // What was written for the source now belongs to the target.
                (Some(Purpose::Elided), Some((source, _))) => {
                    others.iter_mut().for_each(|(tenant, damage)| {
                        damage
                            .iter_mut()
                            .filter(|x| x.writer == values[source.array.0])
                            .for_each(|x| x.writer = value);
                        damage.retain(|damage| damage.writer != *tenant);
                    })
                }
                _ => {
                    let damage =
                        Damage { writer: value, cells: cells(target, &nest.extents), head: None };
                    others
                        .iter_mut()
                        .filter(|x| x.0 != value && !x.1.contains(&damage))
                        .for_each(|x| x.1.push(damage.clone()));
                }
            }
        }
        Ok(())
    };
    let mut tenants = Tenants::default();
    let inputs = (0..arrays.inputs).filter(|&input| lives.contains_key(&values[input]));
    inputs.for_each(|input| _ = tenants.damage(StorageId(input), values[input]));
    let part = |head: usize, tenants: &mut Tenants| {
        Tenants(touched(head).iter().filter_map(|x| tenants.0.remove_entry(x)).collect())
    };
    follow(steps, (0, true), &mut tenants, (&step, &part))?;
    for &array in arrays.results.iter().filter(|&&array| shared.contains(&arrays.storage(array))) {
        if !read(&mut tenants, &arrays.whole(array), &arrays[array].shape) {
            return Err(fault(steps[steps.len() - 1], "ends with a result overwritten"));
        }
    }
    Ok(())
}

/// Checks what lowering has done in place, and drops its notes of that.
pub fn check_lowering(schedule: &mut Schedule) -> Result<()> {
    if schedule.works().any(|work| work.purpose == Some(Purpose::Elided)) {
        let values: Vec<_> = schedule.arrays.arrays.iter().map(|array| array.original.0).collect();
        check_sharing(
            &schedule.works().collect::<Vec<_>>(),
            &values,
            &Placements::default(),
            &schedule.arrays,
        )?;
        schedule.groups.retain(|group| group.works[0].purpose != Some(Purpose::Elided));
    }
    Ok(())
}
