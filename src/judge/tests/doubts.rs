//! What leaves a re-run undecided although every promise held.

use super::second::diff;
use super::*;
use crate::judge::{Doubt, Verdict};
use crate::model::record::Speedup;
use crate::model::record::transcript::{Line, Transcript};

fn steady(samples: usize) -> Number {
    gated(vec![vec![100.0; samples]; 5])
}

#[test]
fn a_watched_total_may_halve_or_double_and_twice_that_on_another_cpu() {
    let side = |us: f64, cpu: &str| {
        let total = Number {
            name: "total".into(),
            watched: true,
            ..gated(vec![vec![us]; 5])
        };
        let mut record = record(vec![steady(1), total.not_promised("a total")]);
        record.conditions.cpu = Observed(cpu.into());
        record
    };
    for (cpu, near, far) in [
        ("Xeon", [510.0, 1990.0], [490.0, 2010.0]),
        ("EPYC", [260.0, 3990.0], [240.0, 4010.0]),
    ] {
        let doubts = |us| diff(&side(1000.0, "Xeon"), &side(us, cpu)).doubts;
        assert_eq!(near.map(doubts), [[], []]);
        let far_off = |us| {
            [Doubt::FarOff {
                number: "total".into(),
                factor: us / 1000.0,
            }]
        };
        assert_eq!(far.map(doubts), far.map(far_off));
    }
}

#[test]
fn a_main_time_that_is_too_noisy_to_promise_may_not_be_worse_in_every_run() {
    let side = |us: f64, cpu: &str| {
        let runs = [0.8, 1.15, 1.0, 0.87, 1.22].map(|it| vec![us * it]);
        let noisy = Number {
            name: "noisy".into(),
            ..gated(runs.into())
        };
        let mut record = record(vec![steady(1), noisy]);
        record.conditions.cpu = Observed(cpu.into());
        record
    };
    let verdict = |(was, is, cpu)| diff(&side(was, "Xeon"), &side(is, cpu)).verdict();
    assert_eq!(verdict((500.0, 800.0, "Xeon")), Verdict::Undecided);
    let mut few = side(800.0, "Xeon");
    few.numbers[1].runs.truncate(3);
    assert_eq!(diff(&side(500.0, "Xeon"), &few).doubts, []);
    // Its runs overlap, it is faster, the host is another, and a longer time is promised.
    let excused = [
        (500.0, 700.0, "Xeon"),
        (500.0, 310.0, "Xeon"),
        (500.0, 800.0, "EPYC"),
        (50.0, 80.0, "Xeon"),
    ];
    assert_eq!(excused.map(verdict), [Verdict::Reproduced; 4]);
}

#[test]
fn a_run_needs_a_quarter_of_the_samples_or_thirty() {
    let verdict =
        |(had, has)| diff(&record(vec![steady(had)]), &record(vec![steady(has)])).verdict();
    assert_eq!(
        [(40, 10), (1000, 30)].map(verdict),
        [Verdict::Reproduced; 2]
    );
    assert_eq!([(40, 9), (1000, 29)].map(verdict), [Verdict::Undecided; 2]);
}

#[test]
fn a_gain_that_turns_inside_its_band_is_lost() {
    let side = |ratio: f64| {
        let ratio = Number::sampled("speedup", "x", Kind::Ratio, vec![vec![ratio]; 5]);
        let speedup = Speedup::new(&ratio, [&steady(1); 2], ["a", "b"]);
        Record {
            speedups: vec![Speedup {
                is_decided: true,
                ..speedup
            }],
            ..record(vec![ratio])
        }
    };
    let doubts = |ratio| diff(&side(1.01), &side(ratio)).doubts;
    assert_eq!(doubts(1.005), []);
    assert_eq!(
        doubts(0.995),
        [Doubt::GainLost {
            number: "speedup".into()
        }]
    );
}

/// Whether a re-run that says `found` keeps the line `sealed`. Each comes with how often it is said.
fn keeps(sealed: (&str, usize), found: (&str, usize)) -> bool {
    let [original, rerun] = [sealed, found].map(|(text, times)| {
        let line = Line {
            text: text.into(),
            times: (times > 1).then_some([times; 2]),
            only_in: Vec::new(),
        };
        let said = Transcript {
            bench: "k".into(),
            file: None,
            lines: vec![line],
        };
        Record {
            output: Some(vec![said]),
            ..record(vec![steady(1)])
        }
    });
    diff(&original, &rerun).verdict() == Verdict::Reproduced
}

#[test]
fn a_word_of_a_sealed_line_may_differ_only_as_its_blank_allows() {
    for (sealed, kept, lost) in [
        (
            "‹1000…1001›",
            &["900", "1100", "‹950…1100›", "‹varies›"][..],
            &["850", "1200", "‹950…1200›", "‹850…1000›", "many"][..],
        ),
        ("‹1000…2000›", &["700", "2900"], &["650", "3100"]),
        ("‹result›", &["12.5", "‹varies›"], &["nan"]),
        ("‹varies›", &["anything"], &[]),
        (
            "4096",
            &["‹4096›"],
            &["4097", "‹512›", "‹4096…4100›", "‹varies›"],
        ),
        ("1234.567", &["1234.568"], &["1234.667"]),
    ] {
        let is_kept =
            |found: &&str| keeps((&format!("n = {sealed}"), 1), (&format!("n = {found}"), 1));
        assert_eq!(kept.iter().find(|it| !is_kept(it)), None, "{sealed}");
        assert_eq!(lost.iter().find(|it| is_kept(it)), None, "{sealed}");
    }
}

#[test]
fn a_line_must_be_said_as_often_as_before_and_progress_about_as_often() {
    let counts = |text| [6, 7, 10, 15, 16].map(|times| keeps((text, 10), (text, times)));
    assert_eq!(counts("layer done"), [false, false, true, false, false]);
    assert_eq!(counts("step ‹varies›"), [false, true, true, true, false]);
}
