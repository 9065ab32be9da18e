//! Training on tiny models and texts.

use raddle::random::Key;
use raddle::{Array, Tree};
use raddle_examples::checkpoint::{Checkpoint, Progress};
use raddle_examples::text;
use raddle_examples::training::{self, State};
use raddle_examples::transformer::{Config, Transformer};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

const TINY: Config = Config { layers: 1, width: 8, heads: 2, context: 4, batch: 2 };
const TEXT: &[u8] = b"abcabcabcabc";
const STEPS: usize = 20;

/// Starts or resumes a run of `STEPS` steps, and interrupts it after `stop`.
fn train(path: &Path, text: &[u8], seed: u64, stop: usize) -> anyhow::Result<Progress> {
    let checkpoint = Checkpoint::new(Some(path.into()), text, TINY, seed, STEPS);
    let (key, optimizer) = (Key::new(seed), training::optimizer(STEPS));
    let (mut state, mut progress) = checkpoint.resume(State::new(&key, TINY, &optimizer))?;
    let batches = training::batches(key, TINY, Array::from_slice(text, text.len()));
    let step = training::step(optimizer);
    while progress.steps < stop {
        let loss;
        (state, loss) = step.call(state, &batches.call(progress.steps)?)?;
        progress.record(loss.item()?);
    }
    checkpoint.save(&state, progress).map(|()| progress)
}

#[test]
fn the_loss_falls_and_a_resumed_run_ends_on_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, resumed] = ["whole", "resumed"].map(|name| folder.path().join(name));
    let progress = train(&whole, TEXT, 1, STEPS).unwrap();
    assert!(progress.last_loss < progress.first_loss - 0.3, "{progress:?}");
    train(&resumed, TEXT, 1, 7).unwrap();
    assert_eq!(train(&resumed, TEXT, 1, STEPS).unwrap(), progress);
    assert!(fs::read(whole).unwrap() == fs::read(resumed).unwrap());
}

#[test]
fn a_step_leaves_the_weights_and_the_moments_in_the_buffers_that_they_came_in() {
    let addresses = |state: &State| -> BTreeSet<_> {
        state.arrays().into_iter().map(|x| x.to_bytes().unwrap().as_ptr()).collect()
    };
    for config in [TINY, Config::default()] {
        let (key, optimizer) = (Key::new(0), training::optimizer(STEPS));
        let mut state = State::new(&key, config, &optimizer);
        let batch = Array::cycling(TEXT, [config.batch, config.context + 1]);
        let step = training::step(optimizer);
        // Arrays that start out equal may share a buffer until the first step.
        (state, _) = step.call(state, &batch).unwrap();
        let before = addresses(&state);
        assert_eq!(before.len(), state.arrays().len());
        (state, _) = step.call(state, &batch).unwrap();
        assert_eq!(addresses(&state), before);
    }
}

#[test]
fn a_foreign_or_damaged_checkpoint_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    train(&path, TEXT, 1, 1).unwrap();
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    *flipped.last_mut().unwrap() ^= 1;
    let cases = [
        (&whole[..], TEXT, 2, "another seed"),
        (&whole, b"other text", 1, "another text"),
        (&whole[..whole.len() / 2], TEXT, 1, "truncated"),
        (&flipped, TEXT, 1, "checksum"),
        (b"", TEXT, 1, "empty"),
    ];
    for (file, text, seed, cause) in cases {
        fs::write(&path, file).unwrap();
        let message = format!("{:#}", train(&path, text, seed, 2).unwrap_err());
        assert!(message.contains(cause) && message.contains(path.to_str().unwrap()), "{message}");
        assert!(fs::read(&path).unwrap() == file);
    }
}

#[test]
fn each_run_has_a_default_checkpoint_of_its_own() {
    let path = |text, seed, steps| Checkpoint::new(None, text, TINY, seed, steps).path;
    assert_eq!(path(TEXT, 0, 9), path(TEXT, 0, 9));
    assert!(![path(b"x", 0, 9), path(TEXT, 1, 9), path(TEXT, 0, 8)].contains(&path(TEXT, 0, 9)));
}

#[test]
fn a_prediction_depends_only_on_earlier_bytes() {
    let model = Transformer::new(&Key::new(0), TINY);
    let logits = model.forward(&Array::from_slice(b"abcdabXd", [2, 4]));
    let change = (logits.get(0) - logits.get(1)).abs().max(-1).greater(1e-5);
    assert_eq!(change.to_vec::<bool>().unwrap(), [false, false, true, true]);
    assert_eq!(model.named()[0].0, "bytes.weight");
    assert_eq!(training::sample(&Key::new(1), &model, b"abcd", 6).unwrap().len(), 6);
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        fs::write(folder.path().join("text"), bytes).unwrap();
        text::read(&folder.path().join("text")).unwrap()
    };
    let clean = "Zoë 🦀\n\nend\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let plain = clean.replace('\n', line_end);
        let marked = format!("\u{feff}{plain}");
        let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        let (little, big): (Vec<_>, Vec<_>) = (wide(u16::to_le_bytes), wide(u16::to_be_bytes));
        for saved in [plain.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(read(saved), clean.as_bytes());
        }
    }
    let legacy = [
        (encoding_rs::WINDOWS_1252, "Zoë’s café serves crème brûlée for €5."),
        (encoding_rs::WINDOWS_1251, "Весь день шёл дождь, и никто не возражал."),
        (encoding_rs::SHIFT_JIS, "一日中雨が降りましたが、誰も気にしませんでした。"),
        (encoding_rs::GBK, "下了一整天的雨，但是没有人在意。"),
    ];
    for (encoding, text) in legacy {
        assert_eq!(read(&encoding.encode(text).0), text.as_bytes());
    }
    assert_eq!(read(&"Zoë 🦀".as_bytes()[..7]), "Zoë \u{fffd}".as_bytes());
}

#[test]
fn the_default_text_is_the_readme_and_then_the_pages_in_order() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("docs")).unwrap();
    for name in ["docs/b.md", "docs/a.md", "docs/c.png", "README.md"] {
        fs::write(folder.path().join(name), name).unwrap();
    }
    assert_eq!(text::documentation(folder.path()).unwrap(), b"README.md\ndocs/a.md\ndocs/b.md");
}

#[test]
fn the_program_explains_text_that_it_cannot_use() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mark.txt"), "\u{feff}").unwrap();
    fs::write(folder.path().join("few.txt"), [b'x'; 64]).unwrap();
    fs::write(folder.path().join("wide.txt"), b"x\0".repeat(99)).unwrap();
    let causes = [
        ("mark.txt", "empty"),
        ("few.txt", "too short"),
        ("wide.txt", "unmarked UTF-16"),
        ("no.txt", "cannot read"),
    ];
    for (name, cause) in causes {
        let mut command = Command::new(env!("CARGO_BIN_EXE_train"));
        let output = command.current_dir(&folder).arg(name).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn the_program_ends_with_its_losses_and_resumes_its_own_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("text"), TEXT.repeat(6)).unwrap();
    let [first, again] = [(); 2].map(|()| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_train"));
        command.current_dir(&folder).args(["text", "--steps", "2"]).output().unwrap()
    });
    let printed = String::from_utf8(first.stdout).unwrap();
    let last_line: Vec<_> = printed.lines().last().unwrap().split(' ').collect();
    let ["loss", before, "->", after] = last_line[..] else { panic!("{printed}") };
    assert!(after.parse::<f32>().unwrap() < before.parse().unwrap());
    assert!(String::from_utf8(again.stderr).unwrap().contains("resuming after step 2"));
    assert_eq!(again.stdout, printed.as_bytes());
}
