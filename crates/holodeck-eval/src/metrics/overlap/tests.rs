use std::io::Write;
use std::process::{Command, Stdio};

use super::*;

type Metric = fn(&str, &str) -> Scored;

fn score(metric: Metric, reply: &str, truth: &str) -> f64 {
    metric(reply, truth).unwrap().value
}

/// Texts and damaged copies of them, with punctuation and numbers.
fn pairs(count: usize) -> Vec<(String, String)> {
    let pieces = [
        "the",
        "The",
        "order",
        "orders",
        "shipped",
        "on",
        "Friday",
        "don't",
        "e-mail",
        "3.5",
        "1,200",
        "10-12",
        "A1",
        ".",
        ",",
        "...",
        "!",
        "(late)",
        "$5",
        "50%",
        "&amp;",
        "\"x\"",
        "-",
        "-\n",
        "\n",
        "a_b",
        "U.S.",
        "7.",
        ",5",
        "<skipped>",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    let piece = |random: &mut fastrand::Rng| {
        format!(
            "{}{}",
            random.choice(pieces).unwrap(),
            random.choice([" ", " ", " ", ""]).unwrap()
        )
    };
    let pair = |_| {
        let truth: Vec<_> = ["a ".to_owned()]
            .into_iter()
            .chain((0..random.usize(..20)).map(|_| piece(&mut random)))
            .collect();
        let damage = random.u8(..8);
        let mut reply = String::new();
        for kept in &truth {
            match random.u8(..10) {
                roll if roll >= damage => reply += kept,
                roll if roll % 2 == 0 => reply += &piece(&mut random),
                _ => {}
            }
        }
        (reply, truth.concat())
    };
    (0..count).map(pair).collect()
}

#[test]
fn scores_are_in_range_and_best_for_the_ground_truth_itself() {
    for (reply, truth) in pairs(300) {
        for metric in [bleu, rouge_l, meteor] {
            let (damaged, whole) = (score(metric, &reply, &truth), score(metric, &truth, &truth));
            assert!(
                (0.0..=whole).contains(&damaged) && (0.5..=1.0).contains(&whole),
                "{reply:?} against {truth:?}"
            );
            assert_eq!(score(metric, "", &truth), 0.0);
        }
    }
}

#[test]
fn worked_examples_come_out_right() {
    let (reply, truth) = ("the cat sat on a mat", "the cat sat on the mat");
    let precisions: f64 = (5.0 / 6.0) * (3.0 / 5.0) * (2.0 / 4.0) * (1.0 / 3.0);
    assert!((score(bleu, reply, truth) - precisions.powf(0.25)).abs() < 1e-12);
    assert_eq!(score(rouge_l, reply, truth), 5.0 / 6.0);
    assert!((score(meteor, "orders shipping", "order shipped") - (1.0 - 0.5 / 8.0)).abs() < 1e-12);
}

#[test]
fn rouge_scores_other_scripts() {
    assert_eq!(score(rouge_l, "Заказ отправлен", "заказ потерян"), 0.5);
    assert_eq!(score(rouge_l, "订单已发货", "订单已取消"), 0.6);
    assert_eq!(score(rouge_l, "cafe\u{301} क्षमा", "café क्षमा"), 1.0);
    assert_eq!(score(rouge_l, "caf", "café"), 0.0);
}

#[test]
#[ignore = "needs sacrebleu and rouge-score; .ci/run runs it"]
fn bleu_and_rouge_agree_with_their_reference_implementations() {
    const REFERENCE: &str = "
import json, sys, sacrebleu
from rouge_score.rouge_scorer import RougeScorer
rouge = RougeScorer(['rougeL'])
print(json.dumps([[sacrebleu.sentence_bleu(reply, [truth]).score / 100, rouge.score(truth, reply)['rougeL'].fmeasure]
                  for reply, truth in json.load(sys.stdin)]))";
    let pairs = pairs(600);
    let python = std::env::var("HOLODECK_TEST_METRICS_PYTHON")
        .expect("HOLODECK_TEST_METRICS_PYTHON is not set");
    let mut child = Command::new(python)
        .args(["-c", REFERENCE])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&serde_json::to_vec(&pairs).unwrap())
        .unwrap();
    let expected: Vec<[f64; 2]> =
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(expected.len(), pairs.len());
    for ((reply, truth), expected) in pairs.iter().zip(expected) {
        let ours = [bleu, rouge_l].map(|metric: Metric| score(metric, reply, truth));
        assert!(
            (0..2).all(|i| (ours[i] - expected[i]).abs() < 1e-6),
            "{reply:?} against {truth:?}: {ours:?}, not {expected:?}"
        );
    }
}
