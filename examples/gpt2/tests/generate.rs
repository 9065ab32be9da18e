//! Runs the program on tiny generated models, whose tokens are single bytes.

use raddle::{Array, DType, io};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

const CONTEXT: usize = 16;

#[derive(Clone)]
struct Model {
    config: Value,
    weights: BTreeMap<String, Array>,
}

impl Model {
    /// Two layers of two heads, with weights that every float type holds exactly.
    fn new(width: usize) -> Model {
        let mut random = fastrand::Rng::with_seed(0);
        let mut weights = BTreeMap::new();
        let mut add = |name: String, shape: &[usize]| {
            let count = shape.iter().product();
            let values: Vec<_> = (0..count).map(|_| random.i32(-64..=64) as f32 / 64.0).collect();
            // Large biases would make every position predict the same token.
            let scale = if name.ends_with("bias") { 0.125 } else { 1.0 };
            weights.insert(name, Array::from_owner(values, shape) * scale);
        };
        add("wte.weight".into(), &[256, width]);
        add("wpe.weight".into(), &[CONTEXT, width]);
        let mut layers = vec![("ln_f".to_owned(), vec![width])];
        for layer in 0..2 {
            let parts = [
                ("ln_1", vec![width]),
                ("attn.c_attn", vec![width, 3 * width]),
                ("attn.c_proj", vec![width, width]),
                ("ln_2", vec![width]),
                ("mlp.c_fc", vec![width, 5]),
                ("mlp.c_proj", vec![5, width]),
            ];
            layers.extend(parts.map(|(name, shape)| (format!("h.{layer}.{name}"), shape)));
        }
        for (name, shape) in layers {
            add(format!("{name}.weight"), &shape);
            add(format!("{name}.bias"), &shape[shape.len() - 1..]);
        }
        let config = json!({"model_type": "gpt2", "vocab_size": 256, "n_positions": CONTEXT,
                            "n_embd": width, "n_inner": 5, "n_layer": 2, "n_head": 2});
        Model { config, weights }
    }

    /// A model with an untied head, whose token after position `i` is always `script[i]`.
    fn reciting(script: &[u8]) -> Model {
        let mut model = Model::new(CONTEXT).with("tie_word_embeddings", json!(false));
        model.weights.values_mut().for_each(|array| *array = array.zeros_like());
        let head = Array::cycling(script, [CONTEXT]).one_hot(256, DType::F32).transpose();
        model.weights.extend([
            ("wpe.weight".into(), raddle::eye(CONTEXT, DType::F32)),
            ("ln_f.weight".into(), raddle::ones([CONTEXT], DType::F32)),
            ("lm_head.weight".into(), head),
        ]);
        model
    }

    fn with(mut self, setting: &str, value: Value) -> Model {
        self.config[setting] = value;
        self
    }

    /// Standard output if the program succeeds, and standard error if it fails.
    fn run(&self, prompt: &str, tokens: usize) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text: String| fs::write(folder.path().join(name), text).unwrap();
        // Byte-level vocabularies spell the bytes that do not print with letters from U+0100 on.
        let mut spare = '\u{100}'..;
        let mut spell = |byte| match byte {
            33..=126 | 161..=172 | 174.. => char::from(byte),
            _ => spare.next().unwrap(),
        };
        let vocabulary: BTreeMap<_, _> = (0..=255u8).map(|byte| (spell(byte), byte)).collect();
        write("vocab.json", json!(vocabulary).to_string());
        write("merges.txt", "#version: 0.2\n".into());
        write("config.json", self.config.to_string());
        io::save_safetensors(folder.path().join("model.safetensors"), &self.weights).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
        command.args([prompt, "--tokens", &tokens.to_string(), "--model"]).arg(folder.path());
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        match output.status.code() {
            Some(0) => Ok(text(output.stdout)),
            Some(1) if output.stdout.is_empty() => Err(text(output.stderr)),
            _ => panic!("{output:?}"),
        }
    }

    /// The same computation on the whole text at once, with a mask and no cache.
    fn reference(&self, prompt: &str, tokens: usize, activate: fn(&Array) -> Array) -> String {
        let weight = |name: &str| &self.weights[&format!("{name}.weight")];
        let bias = |name: &str| &self.weights[&format!("{name}.bias")];
        let epsilon = self.config["layer_norm_epsilon"].as_f64().unwrap_or(1e-5);
        let norm = |x: &Array, name: &str| {
            let centred = x - x.mean(raddle::Keep(-1));
            centred.clone() / (centred.square().mean(raddle::Keep(-1)) + epsilon).sqrt()
                * weight(name)
                + bias(name)
        };
        let linear = |x: &Array, name: &str| x.matmul(weight(name)) + bias(name);
        let mut text = prompt.as_bytes().to_vec();
        for _ in 0..tokens {
            let length = text.len();
            let mut x =
                weight("wte").get(Array::from_slice(&text, length)) + weight("wpe").get(..length);
            for layer in 0..2 {
                let name = |part| format!("h.{layer}.{part}");
                let packed = linear(&norm(&x, &name("ln_1")), &name("attn.c_attn"));
                let [query, key, value] = packed.reshape((length, 6, -1)).swap_axes(0, 1).split(0);
                let mut scores = query.matmul(key.mt());
                if self.config["scale_attn_weights"] != false {
                    scores /= (query.dims::<3>().unwrap()[2] as f64).sqrt();
                }
                if self.config["scale_attn_by_inverse_layer_idx"] == true {
                    scores /= layer + 1;
                }
                let shares = scores.exp().tril(0);
                let heads = shares.matmul(value) / shares.sum(raddle::Keep(-1));
                x += linear(&heads.swap_axes(0, 1).reshape(x.shape()), &name("attn.c_proj"));
                let hidden = activate(&linear(&norm(&x, &name("ln_2")), &name("mlp.c_fc")));
                x += linear(&hidden, &name("mlp.c_proj"));
            }
            text.push(weight("wte").matmul(norm(&x, "ln_f").get(-1)).argmax(..).item().unwrap());
        }
        String::from_utf8_lossy(&text).into_owned() + "\n"
    }
}

#[test]
fn cached_steps_agree_with_the_whole_computation_under_each_setting() {
    let mut model = Model::new(16);
    // Only ASCII can win, so that different tokens never print alike.
    let table = model.weights["wte.weight"].at(128..).set(0);
    model.weights.insert("wte.weight".into(), table);
    let usual = model.reference("Hi!", 13, raddle::nn::gelu_tanh);
    assert_eq!(model.run("Hi!", 13).unwrap(), usual);
    type Activation = fn(&Array) -> Array;
    let cases: [(_, _, Activation); 4] = [
        ("activation_function", json!("tanh"), Array::tanh),
        ("layer_norm_epsilon", json!(9.0), raddle::nn::gelu_tanh),
        ("scale_attn_weights", json!(false), raddle::nn::gelu_tanh),
        ("scale_attn_by_inverse_layer_idx", json!(true), raddle::nn::gelu_tanh),
    ];
    for (setting, value, activate) in cases {
        let model = model.clone().with(setting, value);
        let expected = model.reference("Hi!", 13, activate);
        assert_ne!(expected, usual, "{setting} should matter");
        assert_eq!(model.run("Hi!", 13).unwrap(), expected, "{setting}");
    }
    for dtype in [DType::F16, DType::BF16] {
        let narrow = |(name, x): (_, &Array)| (format!("transformer.{name}"), x.astype(dtype));
        let weights = model.weights.iter().map(narrow).collect();
        assert_eq!(Model { weights, ..model.clone() }.run("Hi!", 13).unwrap(), usual, "{dtype}");
    }
}

#[test]
fn text_stops_at_the_count_the_end_token_or_the_context() {
    let model = Model::reciting("é€🦀 go.".as_bytes());
    assert_eq!(model.run(">", 0).unwrap(), ">\n");
    assert_eq!(model.run(">", 9).unwrap(), ">é€🦀\n");
    assert_eq!(model.run(">", 7).unwrap(), ">é€\u{fffd}\n");
    assert_eq!(model.run("0123456789", usize::MAX).unwrap(), "0123456789 go.é\u{fffd}\n");
    for end in [json!(b'g'), json!([0, b'g'])] {
        assert_eq!(model.clone().with("eos_token_id", end).run(">", 15).unwrap(), ">é€🦀 \n");
    }
}

#[test]
fn what_cannot_run_is_explained() {
    let model = Model::new(8);
    assert!(model.run("", 1).unwrap_err().contains("empty"));
    assert!(model.run(&"x".repeat(17), 1).unwrap_err().contains("17 tokens"));
    let cases = [
        ("model_type", json!("llama"), "`llama`"),
        ("activation_function", json!("mish"), "`mish`"),
        ("n_head", json!(0), "0 heads"),
        ("n_layer", json!(3), "h.2.ln_1.weight"),
        ("n_positions", json!(1u64 << 40), "wpe.weight"),
        ("tie_word_embeddings", json!(false), "lm_head.weight"),
    ];
    for (setting, value, cause) in cases {
        let message = model.clone().with(setting, value).run("x", 1).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
