//! Each test builds a C program that compares an exported function with raddle, bit for bit.

mod workshop;

use raddle::callback::Elementwise;
use raddle::{
    Array, Backend, DType, Dimension, ErrorKind, Settings, Source, arange, binding, debug,
    fori_loop, grad, jit, linalg, random, value_and_grad, vmap, while_loop,
};
use std::collections::BTreeMap;
use workshop::{Workshop, definition};

fn noise<const N: usize>(seed: u64, shape: [usize; N], dtype: DType) -> Array {
    let noise = random::normal(&random::Key::new(seed), shape, dtype);
    raddle::evaluate(&noise).unwrap();
    noise
}

/// Runs `body` for narrow vectors, which take a C compiler less time than the widest.
fn narrowly(body: impl FnOnce()) {
    let backend = if Backend::Avx2.is_supported() { Backend::Avx2 } else { Backend::best() };
    Settings::current().unwrap().with_device(raddle::Device::CPU).with_backend(backend).scope(body);
}

#[test]
fn the_value_and_gradient_of_a_loop_are_raddles() {
    Settings::current().unwrap().with_device(raddle::Device::CPU).scope(compare_a_loops_gradient);
}

fn compare_a_loops_gradient() {
    let (weights, start) = (noise(0, [12, 12], DType::F32) * 0.3, noise(1, [12], DType::F32));
    let both = jit(|weights: &Array, trips: &Array| {
        let energy = |weights: &Array| {
            let trips = trips.to_size_in(0..=50).unwrap();
            fori_loop(0, trips, |_, x: Array| (weights.matmul(&x) + &x).tanh(), start.clone())
                .square()
                .sum(..)
        };
        value_and_grad(energy)(weights)
    });
    let (workshop, trips) = (Workshop::new(), Array::scalar(7i64));
    let compiled = both.compile(&weights, &trips).unwrap();
    assert_eq!(compiled.export(workshop.folder(), "energy").unwrap().len(), 2);
    let (value, slope) = compiled.call(&weights, &trips).unwrap();
    let data = [("weights", &weights), ("value", &value), ("slope", &slope)]
        .map(|(name, x)| definition(name, x))
        .concat();
    let body = "float found, gradient[144];
        give_scratch(&context, energy_scratch_bytes(1));
        REQUIRE(energy_call(&context, weights, 7, &found, gradient) == RADDLE_OK);
        SAME(&found, value); SAME(gradient, slope);
        REQUIRE(energy_call(&context, weights, 51, &found, gradient) != RADDLE_OK);";
    for compiler in ["gcc -O1", "clang -O1", "gcc -O2 -march=native", "clang -std=c11 -Wextra"] {
        workshop.run(compiler, &["energy"], &data, body);
    }
}

#[test]
fn sizes_may_be_known_only_at_run_time() {
    narrowly(|| {
        let function = |x: &Array, count: &Array| {
            // Its bound is far too large for the arena, and so is that of the result.
            let sums = x.cumsum(0);
            (&sums - sums.mean(0), x.get(..count), x.clone())
        };
        let function = jit(function).dynamic(0, 0, &Dimension::new("rows", 1..=1 << 24));
        let (workshop, x, count) =
            (Workshop::new(), noise(0, [37, 2], DType::F64), Array::scalar(5i64));
        let compiled = function.compile(&x, &count).unwrap();
        compiled.export(workshop.folder(), "sized").unwrap();
        let data =
            definition("x", &x) + &definition("centred", &compiled.call(&x, &count).unwrap().0);
        let body = r#"double found[74], first[10], same[74]; int64_t shape[2]; char text[200];
            REQUIRE(sized_scratch_bytes(1, 37) < 100000);
            give_scratch(&context, sized_scratch_bytes(1, 37));
            REQUIRE(sized_call(&context, 37, x, 5, found, first, 10, shape, same) == RADDLE_OK);
            SAME(found, centred); SAME(x, first); SAME(same, x);
            REQUIRE(shape[0] == 5 && shape[1] == 2);
            REQUIRE(sized_call(&context, 37, x, 99, found, NULL, 0, shape, same) == RADDLE_NO_ROOM && shape[0] == 37);
            REQUIRE(sized_call(&context, 37, x, 0, found, NULL, 0, shape, same) == RADDLE_OK && shape[0] == 0);
            REQUIRE(sized_call(&context, 37, NULL, 5, found, first, 10, shape, same) == RADDLE_BAD_VALUE);
            give_scratch(&context, 0);
            int attempts = 0;
            for (; sized_call(&context, 37, x, 5, found, first, 10, shape, same) == RADDLE_NO_SCRATCH; attempts++)
              give_scratch(&context, context.scratch_wanted);
            REQUIRE(attempts > 1 && attempts < 6);
            SAME(found, centred);
            REQUIRE(sized_call(&context, 0, x, 5, found, first, 10, shape, same) == RADDLE_BAD_SHAPE);
            sized_message(&context, text, sizeof text);
            fputs(text, stdout);"#;
        let message = workshop.run("gcc -O1", &["sized"], &data, body);
        assert_eq!(message, "`rows` is 0, which is not within its range 1..=16777216");
    });
}

#[test]
fn the_gradient_of_a_while_loop_asks_for_more_scratch_if_it_must() {
    narrowly(|| {
        let decay = |x: &Array| {
            while_loop(|y: &Array| y.greater(1), |y: Array| &y - 1 / y.sqrt(), x.clone())
        };
        let (workshop, slope) = (Workshop::new(), jit(|x: &Array| grad(decay)(x)));
        slope.compile(Array::scalar(1.0)).unwrap().export(workshop.folder(), "slope").unwrap();
        let data = [("near", 9.0), ("far", 1e4)]
            .map(|(name, x)| definition(name, &slope.call(Array::scalar(x)).unwrap()));
        let body = "double found;
            give_scratch(&context, slope_scratch_bytes(1));
            REQUIRE(slope_call(&context, 9, &found) == RADDLE_OK);
            SAME(&found, near);
            REQUIRE(slope_call(&context, 1e4, &found) == RADDLE_NO_SCRATCH);
            while (slope_call(&context, 1e4, &found) == RADDLE_NO_SCRATCH) give_scratch(&context, context.scratch_wanted);
            SAME(&found, far);";
        workshop.run("clang -O1", &["slope"], &data.concat(), body);
    });
}

#[test]
fn any_threads_give_the_same_bits_and_the_first_failure() {
    narrowly(|| {
        // Each element has buffers of its own, whose size follows the data.
        let ragged = vmap(|count: &Array| {
            let count = count.to_size_in(0..=1 << 22).unwrap();
            let sums = arange(count).astype(DType::F32).sqrt().cumsum(0);
            (&sums - sums.sum(..)).sum(..)
        });
        let function = jit(|x: &Array, picks: &Array, counts: &Array| {
            (x.get(picks).sin().sum(..), ragged(counts))
        });
        let (x, picks, counts) =
            (noise(0, [100], DType::F32), arange(400_000) % 100, arange(40) * 97 % 1000);
        let (workshop, compiled) =
            (Workshop::new(), function.compile(&x, &picks, &counts).unwrap());
        compiled.export(workshop.folder(), "shared").unwrap();
        let (total, each) = compiled.call(&x, &picks, &counts).unwrap();
        let data = [("x", &x), ("counts", &counts), ("total", &total), ("each", &each)]
            .map(|(name, x)| definition(name, x))
            .concat()
            + "static int64_t picks[400000]; static int jobs;
            static void backwards(void *user, int count, void (*work)(void *, int), void *job) {
              for (++*(int *)user; count--;) work(job, count);
            }";
        let body = r#"float found, parts[40]; char text[200];
            context.user = &jobs;
            for (int run = 0; run < 6; run++) {
              for (int at = 0; at < 400000; at++) picks[at] = at % 100;
              context.threads = 1 + run % 3 * 2, context.parallel_for = run < 3 ? NULL : backwards;
              give_scratch(&context, 0);
              while (shared_call(&context, x, picks, counts, &found, parts) == RADDLE_NO_SCRATCH)
                give_scratch(&context, context.scratch_wanted);
              SAME(&found, total); SAME(parts, each);
              picks[150000] = 123, picks[399999] = 456;
              REQUIRE(shared_call(&context, x, picks, counts, &found, parts) == RADDLE_BAD_INDEX);
              shared_message(&context, text, sizeof text);
              REQUIRE(strstr(text, "123 "));
            }
            REQUIRE(jobs > 0);"#;
        workshop.run("clang -O1 -DRADDLE_PTHREADS", &["shared"], &data, body);
    });
}

#[test]
fn large_constants_go_in_a_file_that_is_checked() {
    narrowly(|| {
        let (workshop, x) = (Workshop::new(), noise(0, [40], DType::F32));
        let mut data = definition("x", &x);
        for (seed, name) in [(1, "first"), (2, "second")] {
            let (weights, bias) = (noise(seed, [40, 40], DType::F32), noise(3, [40], DType::F32));
            let compiled = jit(|x: &Array| weights.matmul(x) + &bias).compile(&x).unwrap();
            let paths = compiled.export(workshop.folder(), name).unwrap();
            assert_eq!(std::fs::metadata(&paths[2]).unwrap().len(), 64 + 6400);
            data += &definition(name, &compiled.call(&x).unwrap());
        }
        let whole = std::fs::read(workshop.folder().join("first.bin")).unwrap();
        std::fs::write(workshop.folder().join("short.bin"), &whole[..100]).unwrap();
        std::fs::write(workshop.folder().join("long.bin"), whole.repeat(2)).unwrap();
        let body = r#"float found[40]; char text[200];
            size_t bytes = first_constants_bytes();
            void *memory = malloc(bytes);
            give_scratch(&context, first_scratch_bytes(1) + second_scratch_bytes(1));
            REQUIRE(first_call(&context, x, found) == RADDLE_BAD_CONSTANTS);
            REQUIRE(first_load(&context, "first.bin", memory, bytes - 1) == RADDLE_BAD_CONSTANTS);
            const char *wrong[] = {"none.bin", "short.bin", "long.bin", "second.bin"};
            for (int at = 0; at < 4; at++) {
              REQUIRE(first_load(&context, wrong[at], memory, bytes) == RADDLE_BAD_CONSTANTS);
              first_message(&context, text, sizeof text);
              puts(text);
            }
            REQUIRE(first_load(&context, "first.bin", memory, bytes) == RADDLE_OK);
            REQUIRE(first_call(&context, x, found) == RADDLE_OK);
            SAME(found, first);
            REQUIRE(second_call(&context, x, found) == RADDLE_BAD_CONSTANTS);
            REQUIRE(second_load(&context, "second.bin", memory, bytes) == RADDLE_OK);
            REQUIRE(second_call(&context, x, found) == RADDLE_OK);
            SAME(found, second);"#;
        // Two functions in one program, which is in C++.
        workshop.write_main("main.cpp", &["first", "second"], &data, body);
        workshop.execute("gcc -O1 -Wall -Wextra -Werror -c first.c second.c");
        workshop.execute(
            "clang++ -Wall -Wextra -Werror -pedantic main.cpp first.o second.o -o main -lm",
        );
        let messages = workshop.execute("./main");
        for part in [
            "cannot be read",
            "have 100 bytes, not 6464",
            "have 12928 bytes",
            "not those that were exported",
        ] {
            assert!(messages.contains(part), "{messages}");
        }
    });
}

#[test]
fn donated_and_repeated_results_land_where_they_are_asked_for() {
    narrowly(|| {
        let step = jit(|x: Array, rate: &Array| {
            let next = &x - rate * &x;
            (next.clone(), next, rate.clone())
        });
        let (workshop, x) = (Workshop::new(), Array::from_slice(&[8.0, 16.0], [2]));
        step.compile(x, Array::scalar(0.5)).unwrap().export(workshop.folder(), "step").unwrap();
        let header = std::fs::read_to_string(workshop.folder().join("step.h")).unwrap();
        assert!(header.contains("may be in_0"), "{header}");
        let body =
            "double x[] = {8, 16}, one[2], other[2], rate, half[] = {4, 8}, quarter[] = {2, 4};
            give_scratch(&context, step_scratch_bytes(1));
            REQUIRE(step_call(&context, x, 0.5, x, other, &rate) == RADDLE_OK && rate == 0.5);
            SAME(x, half); SAME(other, half);
            REQUIRE(step_call(&context, x, 0.5, one, other, &rate) == RADDLE_OK);
            SAME(one, quarter); SAME(other, quarter);";
        workshop.run("gcc", &["step"], "", body);
    });
}

#[test]
fn the_users_text_stays_text() {
    const AWKWARD: &str = "*/ \"a\\\" ??/\n/* %s %n %0 {0} é\u{202e}1 \\";
    narrowly(|| {
        let keys = ["int", "class", "a b", "a-b", AWKWARD];
        let arrays: BTreeMap<String, Array> =
            keys.iter().map(|&key| (key.into(), arange(3))).collect();
        let function = jit(|arrays: &BTreeMap<String, Array>| {
            let check = || debug::check(&arrays["int"].less(5), AWKWARD);
            binding::as_operation("check", Source { file: AWKWARD, line: 7 }, check).unwrap();
            BTreeMap::from([(AWKWARD.to_owned(), arrays["a b"].sum(..))])
        });
        let function = function.dynamic(0, 0, &Dimension::new(AWKWARD, 1..=9));
        let (workshop, compiled) = (Workshop::new(), function.compile(&arrays).unwrap());
        for (name, stem) in [("../9 é*/", "function9_u00e9"), ("", "function"), ("while", "while")]
        {
            assert_eq!(
                compiled.export(workshop.folder(), name).unwrap()[0],
                workshop.folder().join(format!("{stem}.c"))
            );
        }
        let body = r#"int64_t small[] = {1, 2}, large[] = {1, 5}, sum; char text[300], brief[4];
            give_scratch(&context, while_scratch_bytes(1, 2));
            REQUIRE(while_call(&context, 2, large, small, large, large, small, &sum) == RADDLE_OK && sum == 3);
            REQUIRE(while_call(&context, 2, large, small, large, large, large, &sum) == RADDLE_BAD_VALUE);
            while_message(&context, text, sizeof text);
            REQUIRE(while_message(&context, brief, sizeof brief) == strlen(text) && !strcmp(brief, "che"));
            fputs(text, stdout);"#;
        for compiler in ["gcc -std=c11", "clang -std=c11"] {
            assert_eq!(
                workshop.run(compiler, &["while"], "", body),
                format!("check: {AWKWARD} (at {AWKWARD}:7)")
            );
        }
        let in_a_file = compiled.export(workshop.folder().join("while.c"), "f").unwrap_err();
        assert_eq!(in_a_file.kind(), ErrorKind::File);
    });
}

#[test]
fn the_caller_supplies_routines_and_can_stop_a_loop() {
    narrowly(|| {
        let halve = Elementwise::new("halve", |x: f64| x / 2.0);
        let function = jit(|x: &Array, trips: &Array| {
            let turned = fori_loop(0, trips, |_, y: Array| y.sin(), Array::scalar(0.5));
            (halve.call(&[&linalg::det(&halve.call(&[x]))]), turned)
        });
        let (workshop, x) = (Workshop::new(), noise(0, [2, 2], DType::F64));
        function
            .compile(&x, Array::scalar(0i64))
            .unwrap()
            .export(workshop.folder(), "hooked")
            .unwrap();
        let hooks = "int hooked_hook_halve(void *user, const double *x, double *half) { *half = *x / 2; return *x < 0; }
            int hooked_hook_det(void *user, const double *a, double *det) { *det = a[0] * a[3] - a[1] * a[2]; return 0; }
            static int at_once(void *user) { return 1; }";
        let body = "double x[] = {8, 2, 4, 6}, found, turned; char text[200];
            give_scratch(&context, hooked_scratch_bytes(1));
            REQUIRE(hooked_call(&context, x, 3, &found, &turned) == RADDLE_OK && found == 5);
            context.should_stop = at_once;
            REQUIRE(hooked_call(&context, x, 1ll << 40, &found, &turned) == RADDLE_STOPPED);
            x[1] = -1;
            REQUIRE(hooked_call(&context, x, 3, &found, &turned) == RADDLE_BAD_VALUE);
            hooked_message(&context, text, sizeof text);
            fputs(text, stdout);";
        let message = workshop.run("gcc -O1", &["hooked"], hooks, body);
        assert!(
            message.starts_with("callback: `halve` failed (at ") && message.contains(file!()),
            "{message}"
        );
    });
}

#[test]
fn a_function_compiled_for_a_gpu_exports_its_cpu_form() {
    let (workshop, device) = (Workshop::new(), "emulator".parse().unwrap());
    let (table, x) = (arange(4).to_device(device), arange(4).to_device(device));
    jit(|x: &Array| x * &table).compile(&x).unwrap().export(workshop.folder(), "scale").unwrap();
    let body = "int64_t x[] = {5, 5, 5, 5}, found[4], wanted[] = {0, 5, 10, 15};
        give_scratch(&context, scale_scratch_bytes(1));
        REQUIRE(scale_call(&context, x, found) == RADDLE_OK);
        SAME(found, wanted);";
    workshop.run("gcc", &["scale"], "", body);
}
