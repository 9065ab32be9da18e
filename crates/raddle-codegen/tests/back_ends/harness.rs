//! Runs programs that read one buffer and write another.

use memmap2::MmapMut;
use raddle_codegen::{InstructionSet, MachineCode, c};
use raddle_kernel::*;
use raddle_runtime::{CLibrary, Code};

/// A verified program whose first argument is read and whose second is also written.
pub fn program(
    functions: Vec<Function>,
    target: Target,
    input_bytes: usize,
    output_bytes: usize,
) -> Program {
    let input = Input { bytes: input_bytes, written: false };
    let program = Program {
        functions,
        inputs: vec![input, Input { bytes: output_bytes, written: true }],
        results: Vec::new(),
        externals: Vec::new(),
        arena_bytes: 0,
        scratch_bytes: 0,
        checks: Vec::new(),
    };
    verify(&program, &target).unwrap();
    program
}

/// What a program wrote over zeros, and the failure that it left in its context.
#[derive(PartialEq)]
pub struct Outcome {
    pub bytes: Vec<u8>,
    pub failure: Failure,
}

/// Runs a program on the interpreter.
pub fn interpreted(program: &Program, input: &[u8]) -> Outcome {
    let mut bytes = vec![0; program.inputs[1].bytes];
    let buffers = &mut [Region::ReadOnly(input), Region::Writable(&mut bytes)];
    let failure = interpret(program, buffers, &mut Vec::new()).unwrap();
    Outcome { bytes, failure }
}

/// The machine code of a program's functions.
pub fn machine_code(functions: &[Function], set: InstructionSet) -> MachineCode {
    let back_end = set.back_end().unwrap();
    back_end.link(&functions.iter().map(|x| back_end.compile(x).unwrap()).collect::<Vec<_>>())
}

/// Runs a program as machine code.
pub fn run_native(program: &Program, set: InstructionSet, input: &[u8]) -> Outcome {
    let code = Code::native(program, set, 1).unwrap();
    // SAFETY: the code was made from the program, and outlives the call.
    unsafe { run(code.entry(), program, input) }
}

/// Requires the interpreter's output of the machine code, if this processor can run that.
pub fn assert_runs(function: Function, set: InstructionSet, bytes: usize) {
    let input: Vec<u8> = (0..bytes).map(|position| (position / 50) as u8).collect();
    let program = program(vec![function], set.target(), bytes, bytes);
    assert!(
        !set.is_supported() || interpreted(&program, &input) == run_native(&program, set, &input)
    );
}

/// A function of an input and an output.
pub fn function(build: impl FnOnce(&mut Builder, Value, Value)) -> Function {
    let mut builder = Builder::default();
    let (input, output) = (builder.argument(0), builder.argument(1));
    build(&mut builder, input, output);
    builder.finish()
}

/// Stores a shuffle of two vectors that lie `apart` bytes from each other.
pub fn shuffle(lane: Lane, picks: &[u8], apart: i32) -> Function {
    let kind = Type { lane, lanes: picks.len() as u8 };
    function(|b, input, output| {
        let [x, y] = [0, apart].map(|offset| b.load(kind, Address::new(input, offset)));
        let shuffled = b.shuffle(x, y, |lane| picks[usize::from(lane)]);
        b.store(Address::new(output, 0), shuffled);
    })
}

/// Copies vectors in reverse order, all of which it holds at once.
pub fn reversal(kind: Type, vectors: i32) -> Function {
    let at = |base, number: i32| Address::new(base, kind.bytes() as i32 * number);
    function(|b, input, output| {
        let all: Vec<_> = (0..vectors).map(|i| b.load(kind, at(input, i))).collect();
        (0..).zip(all.iter().rev()).for_each(|(i, &x)| b.store(at(output, i), x));
    })
}

/// Runs a program as C, with `prefix` before its source.
pub fn run_c(program: &Program, prefix: &str, input: &[u8]) -> Outcome {
    let cache = tempfile::tempdir().unwrap();
    let library =
        CLibrary::build_in(cache.path(), &(prefix.to_owned() + &c::print(program))).unwrap();
    // SAFETY: the library was built from the program, and outlives the call.
    unsafe { run(library.entry(), program, input) }
}

/// Calls `entry`. Reading past the end of the input faults.
///
/// # Safety
/// `entry` must be compiled from `program`, which the interpreter must accept with this input.
unsafe fn run(entry: Entry, program: &Program, input: &[u8]) -> Outcome {
    const LARGEST_PAGE: usize = 1 << 16;
    let end = input.len().next_multiple_of(LARGEST_PAGE);
    let mut guarded = MmapMut::map_anon(end + LARGEST_PAGE).unwrap();
    guarded[end - input.len()..end].copy_from_slice(input);
    let mut output = MmapMut::map_anon(program.inputs[1].bytes).unwrap();
    let (task, scratch, failure) = (0, std::ptr::null_mut(), Failure::default());
    // These programs call no routine.
    let (external, services) = (entry, std::ptr::null());
    let mut context =
        Context { task, scratch, scratch_bytes: 0, failure, parallel: in_turn, external, services };
    // SAFETY: the guard is the end of our own map, and is not read again. The caller vouches that
    // the code keeps within the buffers.
    unsafe {
        let guard = guarded.as_mut_ptr().add(end);
        assert_eq!(libc::mprotect(guard.cast(), LARGEST_PAGE, libc::PROT_NONE), 0);
        let arguments = [guard.sub(input.len()) as i64, output.as_mut_ptr() as i64, 0];
        entry(arguments.as_ptr(), &mut context);
    }
    Outcome { bytes: output.to_vec(), failure: context.failure }
}

unsafe extern "C" fn in_turn(
    context: *mut Context,
    task: Entry,
    arguments: *const i64,
    count: i64,
) {
    // The compiler relies on an aligned stack to align this.
    let probe = std::hint::black_box(0u128);
    assert_eq!(std::hint::black_box(&raw const probe) as usize % 16, 0);
    for number in 0..count {
        // SAFETY: generated code passes its own context, and a task with the arguments for it.
        unsafe {
            let mut own = Context { task: number, failure: Failure::default(), ..*context };
            task(arguments, &mut own);
            if (*context).failure.check == 0 {
                (*context).failure = own.failure;
            }
        }
    }
}
