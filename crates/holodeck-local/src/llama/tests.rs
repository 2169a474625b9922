use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::*;
use crate::kernels::Simd;
use crate::tiny_model::{HEAD_SIZE, HEADS, HIDDEN, KV_HEADS, LAYERS, TinyModel, VOCABULARY};

/// The model, and whether it had to be quantised.
fn load_with(model: &TinyModel, threads: usize, simd: Simd) -> Result<(Llama, bool)> {
    let quantised = std::cell::Cell::new(false);
    let (config, workers) = (
        Config::read(&model.folder())?,
        Workers::new(threads, simd).unwrap(),
    );
    let llama = Llama::load(&model.folder(), config, &model.cache(), workers, &|_, _| {
        quantised.set(true)
    })?;
    Ok((llama, quantised.get()))
}

fn load(model: &TinyModel) -> Result<(Llama, bool)> {
    load_with(model, 2, Simd::detect())
}

fn logits(llama: &Llama, tokens: &[u32]) -> Vec<f32> {
    llama
        .extend(&mut Sequence::default(), tokens, &|| false)
        .unwrap()
}

fn random_tokens(rng: &mut fastrand::Rng, count: usize) -> Vec<u32> {
    (0..count).map(|_| rng.u32(..VOCABULARY as u32)).collect()
}

/// The architecture as it is published, in doubles, with no cache, batch or tile.
fn textbook_logits(model: &TinyModel, tokens: &[u32], output: &str) -> Vec<f64> {
    let tensor = |name: &str| {
        model.tensors[&format!("{name}.weight")]
            .1
            .iter()
            .map(|w| f64::from(*w))
            .collect::<Vec<_>>()
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let linear = |name: &str, x: &[f64]| {
        tensor(name)
            .chunks(x.len())
            .map(|row| dot(row, x))
            .collect::<Vec<_>>()
    };
    let norm = |name: &str, x: &[f64]| {
        let rms = (dot(x, x) / x.len() as f64 + 1e-5).sqrt();
        x.iter()
            .zip(tensor(name))
            .map(|(x, w)| x / rms * w)
            .collect::<Vec<_>>()
    };
    let rope = |x: Vec<f64>, position: usize| {
        let half = HEAD_SIZE / 2;
        let rotated = |i: usize| {
            let angle = position as f64 / 500f64.powf((i % half) as f64 / half as f64);
            x[i] * angle.cos()
                + angle.sin()
                    * if i % HEAD_SIZE < half {
                        -x[i + half]
                    } else {
                        x[i - half]
                    }
        };
        (0..x.len()).map(rotated).collect::<Vec<_>>()
    };
    let embeddings = tensor("model.embed_tokens");
    let mut states: Vec<_> = tokens
        .iter()
        .map(|t| embeddings[*t as usize * HIDDEN..][..HIDDEN].to_vec())
        .collect();
    for layer in 0..LAYERS {
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for (position, state) in states.iter_mut().enumerate() {
            let x = norm(&name("input_layernorm"), state);
            let query = rope(linear(&name("self_attn.q_proj"), &x), position);
            keys.push(rope(linear(&name("self_attn.k_proj"), &x), position));
            values.push(linear(&name("self_attn.v_proj"), &x));
            let mut attended = Vec::new();
            for (head, query) in query.chunks(HEAD_SIZE).enumerate() {
                let at = head * KV_HEADS / HEADS * HEAD_SIZE;
                let weights: Vec<_> = keys
                    .iter()
                    .map(|k| (dot(query, &k[at..]) / (HEAD_SIZE as f64).sqrt()).exp())
                    .collect();
                let mix = |d: usize| {
                    weights
                        .iter()
                        .zip(&values)
                        .map(|(w, v)| w * v[at + d])
                        .sum::<f64>()
                };
                attended.extend((0..HEAD_SIZE).map(|d| mix(d) / weights.iter().sum::<f64>()));
            }
            state
                .iter_mut()
                .zip(linear(&name("self_attn.o_proj"), &attended))
                .for_each(|(s, d)| *s += d);
            let x = norm(&name("post_attention_layernorm"), state);
            let (gate, up) = (
                linear(&name("mlp.gate_proj"), &x),
                linear(&name("mlp.up_proj"), &x),
            );
            let gated: Vec<_> = gate
                .iter()
                .zip(up)
                .map(|(g, u)| g / (1.0 + (-g).exp()) * u)
                .collect();
            state
                .iter_mut()
                .zip(linear(&name("mlp.down_proj"), &gated))
                .for_each(|(s, d)| *s += d);
        }
    }
    linear(output, &norm("model.norm", states.last().unwrap()))
}

#[test]
fn the_forward_pass_matches_the_textbook() {
    let model = TinyModel::new(1);
    let tokens = random_tokens(&mut fastrand::Rng::with_seed(1), 70);
    for (tied, output) in [(false, "lm_head"), (true, "model.embed_tokens")] {
        model.set("config.json", "tie_word_embeddings", tied.into());
        let actual = logits(&load(&model).unwrap().0, &tokens);
        assert_eq!(actual.len(), VOCABULARY);
        for (actual, expected) in actual
            .into_iter()
            .zip(textbook_logits(&model, &tokens, output))
        {
            assert!(
                (f64::from(actual) - expected).abs() < 2e-3,
                "{actual} for {expected}"
            );
        }
    }
}

#[test]
fn logits_do_not_depend_on_the_cache_the_batches_or_the_cpu() {
    let model = TinyModel::new(2);
    let plain = load_with(&model, 1, Simd::Portable).unwrap().0;
    let fast = load_with(&model, 3, Simd::detect()).unwrap().0;
    let mut rng = fastrand::Rng::with_seed(2);
    let (mut cache, mut earlier) = (PrefixCache::default(), vec![Vec::new()]);
    for _ in 0..40 {
        let base: &Vec<u32> = rng.choice(&earlier).unwrap();
        let (shared, fresh) = (rng.usize(..=base.len()), rng.usize(1..90));
        let tokens = [&base[..shared], &random_tokens(&mut rng, fresh)].concat();

        let mut sequence = cache.longest_prefix(&tokens[..tokens.len() - 1]);
        assert!(sequence.len() >= shared);
        let mut last = Vec::new();
        for batch in tokens[sequence.len()..].chunks(rng.usize(1..80)) {
            last = fast.extend(&mut sequence, batch, &|| false).unwrap();
        }
        assert_eq!(last, logits(&plain, &tokens));
        cache.keep(sequence);
        earlier.push(tokens);
    }
}

#[test]
fn a_cancelled_pass_leaves_a_sequence_that_can_go_on() {
    let llama = load(&TinyModel::new(3)).unwrap().0;
    let tokens = random_tokens(&mut fastrand::Rng::with_seed(3), 150);
    let (mut sequence, checks) = (Sequence::default(), AtomicUsize::new(0));
    let result = llama.extend(&mut sequence, &tokens, &|| {
        checks.fetch_add(1, Ordering::Relaxed) > LAYERS
    });
    assert!(matches!(result, Err(Error::Cancelled)));
    assert_eq!(sequence.len(), BATCH);
    assert_eq!(
        llama
            .extend(&mut sequence, &tokens[BATCH..], &|| false)
            .unwrap(),
        logits(&llama, &tokens)
    );
}

#[test]
fn the_prefix_cache_forgets_the_oldest() {
    let llama = load(&TinyModel::new(3)).unwrap().0;
    let mut cache = PrefixCache::default();
    for token in 0..100 {
        let mut sequence = Sequence::default();
        llama.extend(&mut sequence, &[token], &|| false).unwrap();
        cache.keep(sequence);
    }
    assert_eq!(
        [0, 90].map(|token| cache.longest_prefix(&[token]).len()),
        [0, 1]
    );
}

#[test]
fn weights_are_quantised_once_even_when_loaded_together() {
    let model = TinyModel::new(4);
    let quantised = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| load(&model).unwrap().1))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(quantised.iter().filter(|did| **did).count(), 1);
}

#[test]
fn a_damaged_or_stale_copy_is_made_again() {
    let model = TinyModel::new(5);
    let expected = logits(&load(&model).unwrap().0, &[1, 2]);
    let mut files = fs::read_dir(model.cache())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let copy = files
        .find(|path| path.to_string_lossy().ends_with(".v1.q8"))
        .unwrap();
    let whole = fs::read(&copy).unwrap();
    let mut other_version = whole.clone();
    other_version[24] += 1;
    for bytes in [&whole[..whole.len() - 1], &[], &other_version] {
        fs::write(&copy, bytes).unwrap();
        let (llama, quantised) = load(&model).unwrap();
        assert!(quantised);
        assert_eq!(logits(&llama, &[1, 2]), expected);
    }

    let (other, weights) = (TinyModel::new(6), model.folder().join(WEIGHTS));
    fs::copy(other.folder().join(WEIGHTS), &weights).unwrap();
    fs::File::options()
        .write(true)
        .open(weights)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert_eq!(
        logits(&load(&model).unwrap().0, &[1, 2]),
        logits(&load(&other).unwrap().0, &[1, 2])
    );
}

#[test]
fn sharded_weights_give_the_same_model() {
    let (whole, sharded) = (TinyModel::new(7), TinyModel::new(7));
    sharded.shard();
    assert_eq!(
        logits(&load(&whole).unwrap().0, &[9]),
        logits(&load(&sharded).unwrap().0, &[9])
    );
    sharded.write(
        WEIGHTS_INDEX,
        &json!({"weight_map": {"x": "../a.safetensors"}}),
    );
    assert!(refusal(&sharded).contains("outside the model's folder"));
}

fn refusal(model: &TinyModel) -> String {
    load(model).map(drop).unwrap_err().to_string()
}

#[test]
fn what_cannot_be_run_is_refused_by_name() {
    for (key, value, expected) in [
        (
            "model_type",
            json!("qwen2"),
            "the architecture is \"qwen2\"",
        ),
        (
            "rope_scaling",
            json!({"rope_type": "llama3"}),
            "cannot run `rope_scaling",
        ),
        (
            "attention_bias",
            json!(true),
            "cannot run `attention_bias: true`",
        ),
        (
            "num_key_value_heads",
            json!(0),
            "`num_key_value_heads` is 0",
        ),
        (
            "num_attention_heads",
            json!(3),
            "`num_attention_heads` is 3",
        ),
        ("hidden_size", json!(u64::MAX - 31), "`hidden_size` is"),
        (
            "intermediate_size",
            json!(128),
            "has shape [96, 64], and config.json implies [128, 64]",
        ),
        ("num_hidden_layers", json!(3), "no tensor `model.layers.2."),
    ] {
        let model = TinyModel::new(8);
        model.set("config.json", key, value);
        assert!(refusal(&model).contains(expected), "{}", refusal(&model));
    }
    let model = TinyModel::new(8);
    fs::write(
        model.folder().join(WEIGHTS),
        "version https://git-lfs.github.com/spec/v1",
    )
    .unwrap();
    assert!(refusal(&model).contains("model.safetensors: not a whole safetensors file"));
    let mut left = fs::read_dir(model.cache())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    assert!(left.all(|path| path.extension().unwrap() == "lock"));
}
