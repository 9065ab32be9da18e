//! Fits a predator-prey model to noisy counts, by differentiating through an adaptive ODE solver.
//!
//! The solver chooses its own steps, so it is a `while_loop` whose trips depend on the parameters.
//! Its gradient needs no adjoint equations and no bound on the steps: `value_and_grad` goes through it.

use anyhow::{Context, Result};
use clap::Parser;
use plotters::prelude::*;
use raddle::optim::{Adam, AdamState, Schedule};
use raddle::{
    Array, DType, Tree, cond, jit, linspace, random, scan, stack, value_and_grad, while_loop,
};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const YEARS: f64 = 20.0;
const OBSERVATIONS: usize = 41;
/// The standard deviation of the logarithm of a count.
const NOISE: f64 = 0.1;
/// The relative error that one step of the solver may make.
const TOLERANCE: f64 = 1e-6;

/// Fits the Lotka-Volterra equations to simulated counts of prey and predators, and plots the fit.
#[derive(Parser)]
#[command(name = "fit_ode")]
struct Options {
    /// The SVG file to write
    #[arg(default_value = "fit_ode.svg")]
    plot: PathBuf,
    /// The steps of the optimiser
    #[arg(long, value_name = "N", default_value = "600")]
    steps: NonZeroUsize,
}

// 1. The model. A struct that derives `Tree` can be a loop's carry, or what a gradient is taken of.

/// It holds logarithms, so that every parameter stays positive while it is fitted.
#[derive(Tree)]
struct Model {
    log_rates: Array,
    log_start: Array,
}

impl Model {
    fn new(rates: [f64; 4], start: [f64; 2]) -> Model {
        Model { log_rates: Array::from(rates).log(), log_start: Array::from(start).log() }
    }

    /// How fast the two populations change.
    fn slope(&self, populations: &Array) -> Array {
        let [birth, predation, death, feeding] =
            [0, 1, 2, 3].map(|at| self.log_rates.get(at).exp());
        let (prey, predators) = (populations.get(0), populations.get(1));
        populations * stack(&[birth - predation * predators, feeding * prey - death], 0)
    }
}

// 2. The solver. Each closure below is traced once, however many steps are taken.

#[derive(Tree)]
struct Solver {
    time: Array,
    populations: Array,
    /// The length of the next step to try.
    step: Array,
}

/// Tries one step of the Bogacki-Shampine method, which does not pass `end`.
fn try_step(model: &Model, Solver { time, populations, step }: Solver, end: &Array) -> Solver {
    let step = step.minimum(end - &time);
    let first = model.slope(&populations);
    let second = model.slope(&(&populations + 0.5 * &step * &first));
    let third = model.slope(&(&populations + 0.75 * &step * &second));
    let next = &populations + &step * (2 * &first + 3 * &second + 4 * &third) / 9;

    // The gap to a solution of lower order estimates the error, here as a share of what is allowed.
    let gap = &step * (-5 * first + 6 * second + 8 * third - 9 * model.slope(&next)) / 72;
    let error = (gap / &populations).abs().max(..) / TOLERANCE;
    let (time, populations) =
        cond(&error.less_equal(1), || (&time + &step, next), || (time.clone(), populations));

    // We want the derivative of the solution, not of how the steps were chosen.
    let step = (step * (0.9 / error.pow(1.0 / 3.0)).clip(0.2, 5.0)).stop_gradient();
    Solver { time, populations, step }
}

/// The populations at each of `times`: a `scan` over those, around a `while_loop` that reaches each.
fn solve(model: &Model, times: &Array) -> Array {
    let advance = |solver: Solver, end: Array| {
        let solver = while_loop(
            |solver: &Solver| solver.time.less(&end),
            |solver| try_step(model, solver, &end),
            solver,
        );
        let populations = solver.populations.clone();
        (solver, populations)
    };
    let start =
        Solver { time: times.get(0), populations: model.log_start.exp(), step: Array::scalar(0.1) };
    scan(advance, start, times).1
}

// 3. The fit. The solver, its gradient and the optimiser's update compile to one program.

fn fit(mut model: Model, times: &Array, counts: &Array, steps: usize) -> Result<Model> {
    let misfit = |model: &Model| (solve(model, times) / counts).log().square().mean(..);
    let optimizer = Adam::new(Schedule::cosine(0.03, 0.001, steps));
    let improve = jit(|model: Model, state: AdamState<Model>| {
        let (loss, slopes) = value_and_grad(misfit)(&model);
        (optimizer.step(&model, &slopes, &state), loss)
    });
    let mut state = optimizer.init(&model);
    for step in 0..steps {
        let loss;
        ((model, state), loss) = improve.call(model, state)?;
        if step % 100 == 0 || step + 1 == steps {
            eprintln!("step {step:4}  loss {:.5}", loss.item::<f64>()?);
        }
    }
    Ok(model)
}

// 4. The plot, which is ordinary Rust: `to_vec` computes an array and reads it.

fn plot(path: &Path, times: &Array, counts: &Array, guess: &Model, fitted: &Model) -> Result<()> {
    let dense = linspace(0, YEARS, 400, DType::F64);
    let (before, after) = (solve(guess, &dense), solve(fitted, &dense));
    let top = 1.3 * counts.max(..).maximum(before.max(..)).item::<f64>()?;

    let canvas = SVGBackend::new(path, (900, 500)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Counts (dots), the first guess (faint) and the fit", ("sans-serif", 22))
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(0.0..YEARS, 0.0..top)?;
    chart.configure_mesh().disable_mesh().x_desc("years").y_desc("thousands").draw()?;
    for (species, name, colour) in [(0, "prey", BLUE), (1, "predators", RED)] {
        let points = |times: &Array, values: &Array| -> Result<Vec<(f64, f64)>> {
            Ok(times.to_vec()?.into_iter().zip(values.get((.., species)).to_vec()?).collect())
        };
        let dots = points(times, counts)?.into_iter().map(|at| Circle::new(at, 3, colour.filled()));
        chart.draw_series(dots)?;
        chart.draw_series(LineSeries::new(points(&dense, &before)?, colour.mix(0.25)))?;
        chart
            .draw_series(LineSeries::new(points(&dense, &after)?, colour.stroke_width(2)))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperRight).draw()?;
    Ok(canvas.present()?)
}

fn run(options: Options) -> Result<()> {
    let truth = Model::new([0.55, 0.028, 0.8, 0.024], [33.0, 6.0]);
    let times = linspace(0, YEARS, OBSERVATIONS, DType::F64);
    let noise = NOISE * random::normal(&random::Key::new(0), [OBSERVATIONS, 2], DType::F64);
    let counts = solve(&truth, &times) * noise.exp();

    let guess = || Model::new([0.7, 0.05, 0.7, 0.04], [25.0, 10.0]);
    let fitted = fit(guess(), &times, &counts, options.steps.get())?;

    let rates = |model: &Model| model.log_rates.exp().to_vec::<f64>();
    let (wanted, found) = (rates(&truth)?, rates(&fitted)?);
    println!("rate        true  fitted");
    for (at, name) in ["birth", "predation", "death", "feeding"].iter().enumerate() {
        println!("{name:9} {:.4}  {:.4}", wanted[at], found[at]);
    }
    plot(&options.plot, &times, &counts, &guess(), &fitted)
        .with_context(|| format!("cannot write `{}`", options.plot.display()))
}

fn main() -> ExitCode {
    raddle_examples::exit_code(run(Options::parse()))
}
