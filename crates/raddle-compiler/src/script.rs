//! Scripts: the loops and branches inside a nest, whose carries stay in registers.
//!
//! A script's nest has at most one iterator, which fills the vector lanes. Lanes that part ways are
//! told apart by bool terms, so a statement only asks whether *any* lane goes a way.

use crate::nest::Term;

/// A value that a loop carries. The parameter and the output are variables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Carry {
    pub initial: Term,
    pub parameter: Term,
    pub next: Term,
    pub output: Term,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Repetition {
    /// The same in all lanes. Without it, the loop runs while the first carry holds in any.
    pub trips: Option<Term>,
    /// A variable that counts the trips from 0.
    pub counter: Term,
    pub carries: Vec<Carry>,
    pub body: Vec<Statement>,
    /// After how many trips it asks whether to stop, if it can run for long.
    pub period: Option<i64>,
}

/// Runs the first block if the condition holds in any lane, and otherwise the second.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Choice {
    pub condition: Term,
    pub blocks: [Vec<Statement>; 2],
    /// What each block gives, and the variable that takes it.
    pub results: Vec<[Term; 3]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Statement {
    /// Computes a term here, if anything needs it.
    Evaluate(Term),
    /// Computes a check here.
    Require(Term),
    /// Sets a variable to a load, as memory is now.
    Let {
        variable: Term,
        load: Term,
    },
    /// Does the nest's store at this position, in the lanes where the term holds.
    Store(usize, Option<Term>),
    Repeat(Box<Repetition>),
    Choose(Box<Choice>),
}

/// Visits each of `statements` and those inside them.
pub fn walk(statements: &[Statement], visit: &mut impl FnMut(&Statement)) {
    for statement in statements {
        visit(statement);
        match statement {
            Statement::Repeat(repetition) => walk(&repetition.body, visit),
            Statement::Choose(choice) => choice.blocks.iter().for_each(|block| walk(block, visit)),
            _ => {}
        }
    }
}

/// Replaces every term, and drops the evaluations of those that have no replacement.
pub fn translate(
    statements: &mut Vec<Statement>,
    replace: &mut impl FnMut(Term, bool) -> Option<Term>,
) {
    statements.retain_mut(|statement| {
        let mut terms: Vec<&mut Term> = Vec::new();
        match statement {
            Statement::Evaluate(term) => {
                return replace(*term, false).map(|new| *term = new).is_some();
            }
            Statement::Require(term) => terms.push(term),
            Statement::Let { variable, load } => terms.extend([variable, load]),
            Statement::Store(_, mask) => terms.extend(mask),
            Statement::Repeat(repetition) => {
                let Repetition { trips, counter, carries, body, .. } = &mut **repetition;
                translate(body, replace);
                terms.extend(trips.iter_mut().chain([counter]));
                terms.extend(
                    carries.iter_mut().flat_map(|x| {
                        [&mut x.initial, &mut x.parameter, &mut x.next, &mut x.output]
                    }),
                );
            }
            Statement::Choose(choice) => {
                let Choice { condition, blocks, results } = &mut **choice;
                blocks.iter_mut().for_each(|block| translate(block, replace));
                terms.extend(results.iter_mut().flatten().chain([condition]));
            }
        }
        terms.into_iter().for_each(|term| *term = replace(*term, true).unwrap_or(*term));
        true
    });
}

/// The terms that `statements` need.
pub fn roots(statements: &[Statement]) -> Vec<Term> {
    let mut roots = Vec::new();
    translate(&mut statements.to_vec(), &mut |term, is_needed| {
        roots.extend(is_needed.then_some(term));
        None
    });
    roots
}

/// After how many trips of so many cycles each a loop should ask whether to stop: a power of two, or
/// none if it makes no more than that.
pub fn polling_period(cycles: f64, most_trips: i64) -> Option<i64> {
    const CYCLES_BETWEEN_POLLS: f64 = 4e6;
    let period = 1 << ((CYCLES_BETWEEN_POLLS / cycles.max(1.0)) as i64).max(1).ilog2();
    (most_trips > period).then_some(period)
}
