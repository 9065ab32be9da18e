//! Runs programs that read one buffer and write another.

use memmap2::MmapMut;
use raddle_codegen::c;
use raddle_codegen::x86::{self, InstructionSet};
use raddle_kernel::{
    Context, Entry, Failure, Function, Input, Program, Region, Target, interpret, verify,
};
use raddle_runtime::CLibrary;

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

/// What the interpreter writes over zeros.
pub fn interpreted(program: &Program, input: &[u8]) -> Vec<u8> {
    let mut output = vec![0; program.inputs[1].bytes];
    interpret(
        program,
        &mut [Region::ReadOnly(input), Region::Writable(&mut output)],
        &mut Vec::new(),
    )
    .unwrap();
    output
}

/// The machine code of a program.
pub fn machine_code(program: &Program, set: InstructionSet) -> x86::MachineCode {
    x86::link(program.functions.iter().map(|x| x86::compile(x, set).unwrap()).collect())
}

/// What the x86 back end's code writes over zeros.
pub fn run_x86(program: &Program, set: InstructionSet, input: &[u8]) -> Vec<u8> {
    let code = machine_code(program, set);
    let mut map = MmapMut::map_anon(code.bytes.len()).unwrap();
    map.copy_from_slice(&code.bytes);
    let map = map.make_exec().unwrap();
    assert!(set.is_supported());
    // SAFETY: the entry lies there, the processor can run it, and the map outlives the call.
    unsafe { run(std::mem::transmute::<*const u8, Entry>(&map[code.entry]), program, input) }
}

/// What the C back end's code writes over zeros.
pub fn run_c(program: &Program, input: &[u8]) -> Vec<u8> {
    let cache = tempfile::tempdir().unwrap();
    let library = CLibrary::build_in(cache.path(), &c::print(program)).unwrap();
    // SAFETY: the library was built from the program, and outlives the call.
    unsafe { run(library.entry(), program, input) }
}

/// What `entry` writes over zeros. Reading past the end of the input faults.
///
/// # Safety
/// `entry` must be compiled from `program`, which the interpreter must accept with this input.
unsafe fn run(entry: Entry, program: &Program, input: &[u8]) -> Vec<u8> {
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
    output.to_vec()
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
        unsafe { task(arguments, &mut Context { task: number, ..context.read() }) };
    }
}
