//! Correct programs run, and each planted fault is caught by the interpreter or the verifier.

use raddle_base::{ErrorKind, Result};
use raddle_kernel::*;
use smallvec::SmallVec;
use std::mem::offset_of;

const INDEX: Type = Type::INDEX;
const I32: Type = Type::scalar(Lane::I32);
const I32X8: Type = Type { lane: Lane::I32, lanes: 8 };
const I64X4: Type = Type { lane: Lane::I64, lanes: 4 };
const F32X8: Type = Type { lane: Lane::F32, lanes: 8 };

/// The addresses of 64 bytes each.
#[derive(Clone, Copy)]
struct Buffers {
    input: Value,
    result: Value,
    arena: Value,
    scratch: Value,
}

type Body = fn(&mut Builder, Buffers);

fn at(base: Value, offset: i32) -> Address {
    Address::new(base, offset)
}

fn context(builder: &mut Builder, offset: usize) -> Value {
    let field = builder.context_field(offset);
    builder.load_invariant(INDEX, field)
}

/// The word of `base` that belongs to the running task, moved by `offset` bytes.
fn own(builder: &mut Builder, base: Value, offset: i32) -> Address {
    Address { base, index: Some((context(builder, offset_of!(Context, task)), 8)), offset }
}

fn copy(builder: &mut Builder, to: Address, from: Address) {
    let word = builder.load(INDEX, from);
    builder.store(to, word);
}

/// Calls `f0` as `tasks` tasks, or once.
fn call(builder: &mut Builder, buffers: Buffers, tasks: Option<i64>) {
    let tasks = tasks.map(|count| builder.index(count));
    builder.call(FunctionId(0), vec![buffers.input, buffers.result, buffers.arena], tasks);
}

fn program(bodies: &[Body]) -> Program {
    let functions = bodies.iter().map(|body| {
        let mut builder = Builder::default();
        let [input, result, arena] = [0, 1, 2].map(|position| builder.argument(position));
        let scratch = context(&mut builder, offset_of!(Context, scratch));
        body(&mut builder, Buffers { input, result, arena, scratch });
        builder.finish()
    });
    Program {
        functions: functions.collect(),
        inputs: vec![Input { bytes: 64, written: false }],
        results: vec![Destination::Fresh(64)],
        externals: Vec::new(),
        arena_bytes: 64,
        scratch_bytes: 64,
        checks: Vec::new(),
    }
}

/// Runs a program, which need not fill its result, on the words 0, 1, ... 7.
fn run(program: &Program) -> Result<(Failure, Vec<i64>)> {
    run_forgiving(program, "nothing wrote byte")
}

fn run_forgiving(program: &Program, fault: &str) -> Result<(Failure, Vec<i64>)> {
    verify(program, &Target::AVX2).unwrap();
    let input: Vec<u8> = (0..8i64).flat_map(i64::to_le_bytes).collect();
    let mut result = [0; 64];
    let failure = interpret(
        program,
        &mut [Region::ReadOnly(&input), Region::Writable(&mut result)],
        &mut Vec::new(),
    );
    let failure =
        failure.or_else(|x| x.message().contains(fault).then(Failure::default).ok_or(x))?;
    Ok((failure, result.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect()))
}

#[track_caller]
fn assert_fault<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let error = outcome.expect_err(words);
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert!(error.to_string().contains(words), "`{error}` lacks `{words}`");
}

fn fibonacci(builder: &mut Builder, buffers: Buffers) {
    let [zero, one, eight] = [0, 1, 8].map(|value| builder.index(value));
    builder.for_loop((zero, eight, 1), &[zero, one], |builder, index, carried| {
        let address = Address { base: buffers.result, index: Some((index, 8)), offset: 0 };
        builder.store(address, carried[0]);
        [carried[1], builder.add(carried[0], carried[1])].into()
    });
}

#[test]
fn carried_values_change_places_at_once() {
    let program = program(&[fibonacci]);
    assert_eq!(run(&program).unwrap().1, [0, 1, 1, 2, 3, 5, 8, 13]);
}

#[test]
fn the_text_form_numbers_values_densely() {
    let text = "{
  v0: i64 = argument 1
  v1: i64, v2: i64 = for v3 in 0..8 with v4 = 0, v5 = 1 {
    store [v0 + v3 * 8], v4: i64
    v6: i64 = add v4, v5
    yield v5, v6
  }
}";
    assert_eq!(program(&[fibonacci]).functions[0].to_string(), text);
}

#[test]
fn counted_lanes_stay_inside_their_buffer() {
    let program = program(&[|builder, buffers| {
        let count = Some(builder.index(3));
        let tail = builder.load(I64X4, Place { count, ..at(buffers.input, 40).into() });
        let reversed = builder.shuffle(tail, tail, |lane| 3 - lane);
        builder.store(Place { count, ..at(buffers.result, 40).into() }, reversed);
    }]);
    assert_eq!(run(&program).unwrap().1[5..], [0, 7, 6]);
}

#[test]
fn tasks_have_their_own_scratch_and_the_lowest_failure_wins() {
    let task: Body = |builder, buffers| {
        let [from, to] = [buffers.input, buffers.result].map(|base| own(builder, base, 0));
        copy(builder, at(buffers.scratch, 0), from);
        copy(builder, to, at(buffers.scratch, 0));
        let (task, three) = (builder.load(INDEX, from), builder.index(3));
        let passes = builder.compare(Predicate::Less, task, three);
        builder.effect(Op::ReturnIf(passes));
        let check = builder.context_field(offset_of!(Context, failure.check));
        builder.store(check, task);
    };
    let (failure, result) = run(&program(&[task, |b, m| call(b, m, Some(8))])).unwrap();
    assert_eq!((failure.check, result), (3, (0..8).collect()));
}

#[test]
fn the_interpreter_catches_planted_faults() {
    let in_parallel: Body = |b, m| call(b, m, Some(2));
    let cases: &[(&str, &[Body])] = &[
        (
            "in f0, at `v2: i64 = load [v0 + 57]`: bytes 57..65 are outside the 64 bytes of input 0",
            &[|b, m| copy(b, at(m.result, 0), at(m.input, 57))],
        ),
        ("bytes -1..7 are outside", &[|b, m| b.store(at(m.arena, -1), m.input)]),
        (
            "outside every buffer",
            &[|b, m| {
                let null = b.index(0);
                b.store(at(null, 0), m.input);
            }],
        ),
        ("read-only", &[|b, m| b.store(at(m.input, 0), m.input)]),
        (
            "read-only",
            &[|b, m| {
                let task = b.context_field(offset_of!(Context, task));
                b.store(task, m.input);
            }],
        ),
        (
            "read-only",
            &[|b, m| {
                let table = b.pure(Op::Table(&[1]), INDEX);
                b.store(at(table, 0), m.input);
            }],
        ),
        (
            "misaligned",
            &[|b, m| {
                let value = b.integer(I32X8, 1);
                b.effect(Op::Store { place: at(m.result, 16).into(), value, streaming: true });
            }],
        ),
        ("nothing wrote", &[|b, m| copy(b, at(m.arena, 0), at(m.result, 0))]),
        (
            "nothing wrote",
            &[|b, m| {
                b.store(at(m.arena, 0), m.input);
                copy(b, at(m.result, 0), at(m.arena, 1));
            }],
        ),
        (
            "nothing wrote, in bytes 16..24",
            &[|b, m| {
                b.store(at(m.arena, 0), m.input);
                let words = b.load(I64X4, at(m.arena, 0));
                let even = b.shuffle(words, words, |lane| lane / 2 * 2);
                b.store(at(m.result, 0), even);
            }],
        ),
        (
            "nothing wrote, in bytes 8..16 of the scratch",
            &[
                |b, m| {
                    let word = own(b, m.scratch, 0);
                    b.store(word, m.input);
                    copy(b, at(m.scratch, 16), at(m.scratch, 8));
                },
                in_parallel,
            ],
        ),
        (
            "nothing wrote",
            &[
                |_, _| {},
                |b, m| {
                    b.store(at(m.scratch, 0), m.input);
                    call(b, m, Some(2));
                    copy(b, at(m.result, 0), at(m.scratch, 0));
                },
            ],
        ),
        (
            "scratch of another thread",
            &[
                |b, m| b.store(at(m.arena, 0), m.input),
                |b, m| {
                    call(b, Buffers { arena: m.scratch, ..m }, Some(1));
                },
            ],
        ),
        (
            "invariant but the function wrote",
            &[|b, m| {
                b.store(at(m.arena, 0), m.input);
                let word = b.load_invariant(INDEX, at(m.arena, 0));
                b.store(at(m.result, 0), word);
            }],
        ),
        (
            "loaded as invariant",
            &[
                |b, m| {
                    let word = b.load_invariant(INDEX, at(m.arena, 0));
                    b.store(at(m.arena, 0), word);
                },
                |b, m| {
                    b.store(at(m.arena, 0), m.input);
                    call(b, m, None);
                },
            ],
        ),
        (
            "undefined for 0x7 and 0x0",
            &[|b, m| {
                let [x, y] = [56, 0].map(|offset| b.load(INDEX, at(m.input, offset)));
                let quotient = b.binary(Binary::Divide, x, y);
                b.store(at(m.result, 0), quotient);
            }],
        ),
        (
            "undefined",
            &[|b, m| {
                let x = b.load(I32X8, at(m.input, 0));
                let shifted = b.binary_with(Binary::ShiftLeft, x, 32);
                b.store(at(m.result, 0), shifted);
            }],
        ),
        (
            "undefined",
            &[|b, m| {
                let bits = b.load(I32, at(m.input, 6));
                let half = b.convert(Conversion::FromHalf, bits, Lane::F32);
                b.store(at(m.result, 0), half);
            }],
        ),
        (
            "a count of 0 lanes",
            &[|b, m| {
                let (count, value) = (Some(b.index(0)), b.integer(I32X8, 1));
                b.store(Place { count, ..at(m.result, 0).into() }, value);
            }],
        ),
        ("data race: it writes", &[|b, m| b.store(at(m.result, 0), m.input), in_parallel]),
        (
            "data race: it reads",
            &[
                |b, m| {
                    let word = own(b, m.arena, 0);
                    b.store(word, m.input);
                    copy(b, at(m.scratch, 0), at(m.arena, 8));
                },
                in_parallel,
            ],
        ),
        (
            "data race: it writes",
            &[
                |b, m| {
                    let word = own(b, m.arena, 0);
                    copy(b, word, at(m.arena, 0));
                },
                |b, m| {
                    b.store(at(m.arena, 0), m.input);
                    call(b, m, Some(2));
                },
            ],
        ),
    ];
    for (words, bodies) in cases {
        assert_fault(run(&program(bodies)), words);
    }
}

#[test]
fn a_result_must_be_filled_unless_a_check_failed() {
    let partial = program(&[|b, m| b.store(at(m.result, 0), m.input)]);
    assert_fault(run_forgiving(&partial, "no fault"), "byte 8 of result 0");
    let failing = program(&[|b, _| {
        let (check, one) = (b.context_field(offset_of!(Context, failure.check)), b.index(1));
        b.store(check, one);
    }]);
    assert_eq!(run_forgiving(&failing, "no fault").unwrap().0.check, 1);
}

#[test]
fn the_buffers_must_be_those_that_the_program_asks_for() {
    let program = program(&[fibonacci]);
    let whole = || Region::ReadOnly(&[0; 64]);
    assert_fault(interpret(&program, &mut [whole()], &mut Vec::new()), "takes 2 buffers");
    assert_fault(
        interpret(&program, &mut [whole(), whole()], &mut Vec::new()),
        "result 0 is read-only",
    );
    assert_fault(
        interpret(&program, &mut [whole(), Region::Writable(&mut [0; 8])], &mut Vec::new()),
        "shorter",
    );
}

/// Stores the result of `op` on values of the given types.
fn apply(b: &mut Builder, m: Buffers, kinds: [Type; 2], op: fn(Value, Value) -> Op, kind: Type) {
    let [x, y] = kinds.map(|kind| b.load(kind, at(m.input, 0)));
    let value = b.pure(op(x, y), kind);
    b.store(at(m.result, 0), value);
}

#[test]
fn the_verifier_catches_planted_faults() {
    use Conversion::*;
    const TYPES: &str = "not defined on these types";
    let cases: &[(&str, Body)] = &[
        ("at `v4: i32x8 = add v2, v3`: an operand is f32x8, not i32x8", |b, m| {
            apply(b, m, [I32X8, F32X8], |x, y| Op::Binary(Binary::Add, x, y), I32X8);
        }),
        (TYPES, |b, m| apply(b, m, [I32X8; 2], |x, y| Op::Binary(Binary::Divide, x, y), I32X8)),
        (TYPES, |b, m| apply(b, m, [F32X8; 2], |x, y| Op::Binary(Binary::ShiftLeft, x, y), F32X8)),
        (TYPES, |b, m| apply(b, m, [I32; 2], |x, _| Op::Unary(Unary::Abs, x), I32)),
        (TYPES, |b, m| apply(b, m, [I32; 2], |x, y| Op::Compare(Predicate::Less, x, y), I32)),
        (TYPES, |b, m| apply(b, m, [I32; 2], |x, _| Op::Convert(Bits, x), I32.with(Lane::Mask32))),
        (TYPES, |b, m| {
            apply(b, m, [I64X4; 2], |x, _| Op::Convert(ToFloat, x), I64X4.with(Lane::F64));
        }),
        ("i64x8 does not fit", |b, m| {
            apply(b, m, [I32X8; 2], |x, _| Op::Convert(Resize, x), I32X8.with(Lane::I64));
        }),
        ("not mask32", |b, m| apply(b, m, [I32; 2], |x, y| Op::Select(x, x, y), I32)),
        ("no such lane", |b, m| apply(b, m, [I32X8; 2], |x, _| Op::Extract(x, 8), I32)),
        ("no such lane", |b, m| {
            apply(b, m, [I64X4; 2], |x, y| Op::Shuffle(x, y, [0, 1, 2, 8].into()), I64X4);
        }),
        ("a mask cannot lie in memory", |b, m| {
            let mask = b.compare(Predicate::Less, m.input, m.result);
            b.store(at(m.result, 0), mask);
        }),
        ("narrow memory", |b, m| {
            b.store(Place { memory: Memory::U8, ..at(m.result, 0).into() }, m.input);
        }),
        ("a count needs", |b, m| {
            b.store(Place { count: Some(m.input), ..at(m.result, 0).into() }, m.input);
        }),
        ("scale", |b, m| {
            b.store(Address { index: Some((m.input, 3)), ..at(m.result, 0) }, m.input)
        }),
        ("streamed", |b, m| {
            b.effect(Op::Store { place: at(m.result, 0).into(), value: m.input, streaming: true });
        }),
        ("not a scalar mask", |b, m| b.effect(Op::ReturnIf(m.input))),
        ("only those before it", |b, m| call(b, m, None)),
        ("reads 4 arguments", |b, m| {
            let extra = b.argument(3);
            b.store(at(m.result, 0), extra);
        }),
        ("out of scope", |b, m| {
            let mut escaped = m.input;
            b.for_loop((m.input, m.result, 1), &[], |_, index, _| {
                escaped = index;
                SmallVec::new()
            });
            b.store(at(m.result, 0), escaped);
        }),
        ("step", |b, m| drop(b.for_loop((m.input, m.result, 0), &[], |_, _, _| SmallVec::new()))),
        ("number of results", |b, m| {
            b.for_loop((m.input, m.result, 1), &[m.input], |_, _, _| SmallVec::new());
        }),
        ("not mask64", |b, m| drop(b.repeat(&[], |_, _| (SmallVec::new(), m.input)))),
        ("an operand is i64, not i32", |b, m| {
            let condition = b.compare(Predicate::Less, m.input, m.result);
            b.when(condition, &[m.input], |b| [b.integer(I32, 0)].into());
        }),
    ];
    for (words, body) in cases {
        assert_fault(verify(&program(&[*body]), &Target::AVX2), words);
    }
}

#[test]
fn the_verifier_catches_damaged_structure() {
    type Damage = fn(&mut Program);
    let cases: &[(&str, Damage)] = &[
        ("no entry", |program| program.functions.clear()),
        ("cannot lie in", |program| program.results.push(Destination::Result(1))),
        ("out of scope", |program| program.functions[0].body.instructions.reverse()),
        ("defined twice", |program| program.functions[0].body.instructions.extend_from_within(..)),
        ("there is no", |program| program.functions[0].body.instructions.push(Value(999))),
    ];
    for (words, damage) in cases {
        let mut program = program(&[fibonacci]);
        damage(&mut program);
        assert_fault(verify(&program, &Target::AVX2), words);
    }
}
