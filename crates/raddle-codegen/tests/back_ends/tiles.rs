//! The innermost loops of the contractions that the compiler emits, on every native back end.

use crate::listing::Listing;
use raddle_base::{DType, Size, Source};
use raddle_codegen::InstructionSet;
use raddle_compiler::{Driver, Machine, compile};
use raddle_graph::{Contraction, Graph, Op as Primitive, Type as Kind};
use raddle_kernel::{Function, Op};

/// The functions of a product of matrices that multiply and add.
fn tiles(set: InstructionSet, dtype: DType, [rows, steps, columns]: [i64; 3]) -> Vec<Function> {
    let (mut graph, source) = (Graph::default(), Source::caller());
    let operands = [[rows, steps], [steps, columns]]
        .map(|shape| graph.parameter(Kind::new(dtype, &shape.map(Size::from)), source));
    let [left, right, result] = [[0, 2], [2, 1], [0, 1]].map(|axes| axes[..].into());
    let product = Primitive::Contract(Contraction { left, right, result });
    graph.body.results = vec![graph.add(product, &operands, source)];
    let machine = Machine { threads: 2, ..Machine::TYPICAL };
    let mut driver = Driver::new(set.target(), machine, None);
    let (program, _) = compile(&graph, &[false; 2], &mut driver).unwrap();
    program.functions.into_iter().filter(|function| products(function) > 0).collect()
}

fn products(function: &Function) -> usize {
    function.instructions.iter().filter(|x| matches!(x.op, Op::MultiplyAdd(..))).count()
}

#[test]
fn no_tile_spills_or_moves_an_accumulator() {
    // Large, ragged, with few rows, and with each number of vectors up to five in a row.
    let narrow = [2, 4, 6, 8, 10, 12, 16, 20, 24, 40, 48, 80].map(|columns| [45, 200, columns]);
    let shapes = [[384, 512, 384], [101, 300, 131], [3, 256, 256]].into_iter().chain(narrow);
    for set in InstructionSet::ALL.into_iter().filter(|set| set.back_end().is_some()) {
        for dtype in [DType::F32, DType::F64] {
            let all: Vec<_> = shapes.clone().flat_map(|shape| tiles(set, dtype, shape)).collect();
            for function in &all {
                let listing = Listing::new(function, set);
                let inner = listing.first_loop();
                let moves = inner.count("vmovaps") + inner.count("mov v");
                assert_eq!((listing.spills, moves), (0, 0), "{set:?}, {dtype}\n{listing}");
            }
            let largest = all.iter().map(products).max().unwrap();
            assert!(4 * largest >= 3 * set.target().vector_registers, "{set:?}: {largest}");
        }
    }
}

#[test]
fn a_neon_tile_multiplies_by_elements() {
    for (dtype, element) in [(DType::F32, ".s[0]"), (DType::F64, ".d[0]")] {
        let all = tiles(InstructionSet::Neon, dtype, [384, 512, 384]);
        let largest = all.iter().max_by_key(|function| products(function)).unwrap();
        let inner = Listing::new(largest, InstructionSet::Neon).first_loop();
        let counts = ["fmla", element, "ldr", "dup"].map(|text| inner.count(text));
        assert_eq!(counts, [24, 24, 10, 0], "\n{inner}");
    }
}
