//! Yardsticks, the size of an excuse, and the caps and limits of ordinary boards.

use super::second::{diff, promises};
use super::*;
use crate::judge::Outcome::{Broken, Held, NotComparable};
use crate::judge::rule1;
use crate::model::record::Condition::Unavailable;
use crate::model::record::Uses;

/// Five recorded runs of saxpy, stretched, on a board whose yardsticks took these multiples of an
/// H100's.
fn saxpy(board: &str, stretch: f64, memory: f64, compute: f64) -> Record {
    let recorded: [Vec<Vec<f64>>; 3] = serde_json::from_str(include_str!(
        "../../../tests/fixtures/saxpy-on-two-h100s.json"
    ))
    .unwrap();
    let mut record = record(vec![scaled(&gated(recorded[0].clone()), stretch)]);
    record.conditions = h100(board);
    for (name, time) in [
        ("memory", 92.93 * memory),
        ("compute", 208.45 * compute),
        ("launch", 2.5),
    ] {
        record
            .conditions
            .yardstick_us
            .insert(name.into(), vec![time; 5]);
    }
    record
}

fn against_a(rerun: &Record) -> (Outcome, String) {
    let row = diff(&saxpy("a", 1.0, 1.0, 1.0), rerun).rows.remove(0);
    (row.outcome, row.reason)
}

#[test]
fn alike_boards_get_a_tight_band_that_widens_only_as_the_yardsticks_explain() {
    for (stretch, memory, compute, expected) in [
        (1.003, 1.0, 1.0, Held),
        (1.01, 1.0, 1.0, Broken),
        (1.012, 1.005, 1.0, Held),
        (0.988, 1.005, 1.0, Broken),
        (0.988, 0.995, 1.0, Held),
        (1.03, 1.005, 1.0, Broken),
        (1.012, 1.0, 1.01, Held),
        (1.0, 1.0, 1.06, Held),
        (1.06, 1.0, 1.06, NotComparable),
        (1.15, 1.0, 1.06, Broken),
    ] {
        assert_eq!(
            against_a(&saxpy("b", stretch, memory, compute)).0,
            expected,
            "{stretch} {memory} {compute}"
        );
    }
}

#[test]
fn without_sound_yardsticks_on_both_sides_the_allowance_applies() {
    let changes: [fn(&mut Conditions); 4] = [
        |it| it.yardstick_us.clear(),
        |it| it.yardsticks = Observed("kernelseal.yardsticks/2".into()),
        |it| it.throttling = Observed(vec!["power limit".into()]),
        |it| {
            drop(
                it.yardstick_us
                    .insert("memory".into(), vec![88.0, 90.0, 92.93, 95.0, 97.0]),
            )
        },
    ];
    for change in changes {
        let mut rerun = saxpy("b", 1.01, 1.0, 1.0);
        change(&mut rerun.conditions);
        assert_eq!(against_a(&rerun).0, Held);
    }
}

#[test]
fn a_large_offset_makes_even_an_equal_timing_not_comparable_and_gives_its_size() {
    let slower_memory = saxpy("a", 1.0, 1.5, 1.0);
    assert_eq!(
        against_a(&slower_memory),
        (NotComparable, "this board's memory is 50.0% slower".into())
    );
    let [mut original, mut rerun] = [saxpy("a", 1.0, 1.0, 1.0), slower_memory];
    (original.numbers[0].uses, rerun.numbers[0].uses) = (Uses::Cpu, Uses::Cpu);
    assert_eq!(diff(&original, &rerun).rows[0].outcome, Held);
}

#[test]
fn yardsticks_change_nothing_for_a_promise_of_the_first_rule() {
    let original = saxpy("a", 1.0, 1.0, 1.0);
    let promises = rule1::promising::promises(&original);
    let outcome = |rerun: Record| compare(original.claims(&promises), &rerun).rows[0].outcome;
    assert_eq!(
        [saxpy("b", 1.01, 1.0, 1.0), saxpy("b", 1.0, 1.5, 1.0)].map(outcome),
        [Held; 2]
    );
}

#[test]
fn another_cpu_or_other_code_excuses_only_so_much_and_shows_the_ratio() {
    let side = |cpu: &str, code: &str, stretch: f64| {
        let mut record = saxpy("a", stretch, 1.0, 1.0);
        record.numbers[0].timer = Timer::Reported;
        record.conditions.cpu = Observed(cpu.into());
        record
            .conditions
            .machine_code
            .insert("k".into(), code.into());
        record
    };
    for (cpu, code) in [("EPYC", "aa"), ("Xeon", "bb")] {
        let [excused, beyond, faster] = [1.3, 10.0, 0.1].map(|stretch| {
            diff(&side("Xeon", "aa", 1.0), &side(cpu, code, stretch))
                .rows
                .remove(0)
        });
        assert_eq!(
            [excused.outcome, beyond.outcome, faster.outcome],
            [NotComparable, Broken, Broken]
        );
        assert!(
            excused
                .reason
                .contains("1.30× the time, and that can explain 2.00×"),
            "{}",
            excused.reason
        );
        assert!(
            beyond
                .reason
                .contains("10.00× the time, and no more than 2.00×"),
            "{}",
            beyond.reason
        );
    }
}

#[test]
fn a_figure_that_the_launch_rate_decides_is_excused_as_far_as_that_rate_moved() {
    let side = |board: &str, stretch: f64, launch_us: f64| {
        let mut record = saxpy(board, stretch, 1.0, 1.0);
        (record.numbers[0].timer, record.numbers[0].host_bound) = (Timer::Reported, true);
        record
            .conditions
            .yardstick_us
            .insert("launch".into(), vec![launch_us]);
        record
    };
    let cases = [
        ("b", 1.6, 2.5),
        ("b", 4.0, 2.5),
        ("b", 4.0, 7.5),
        ("a", 1.6, 2.5),
        ("a", 1.6, 4.0),
    ];
    let outcome = |(board, stretch, launch)| {
        diff(&side("a", 1.0, 2.5), &side(board, stretch, launch)).rows[0].outcome
    };
    assert_eq!(
        cases.map(outcome),
        [NotComparable, Broken, NotComparable, Broken, NotComparable]
    );
}

#[test]
fn a_traced_kernel_gets_two_and_a_half_percent_or_three_ticks_on_another_board() {
    for (time, band) in [(100.0, 2.5), (2.0, 0.096)] {
        let traced = Number {
            timer: Timer::Traced,
            ..gated(vec![vec![time; 30]; 5])
        };
        let bands = promises(&record(vec![traced])).remove(0).bands.unwrap();
        assert!((bands.other_board.width - band).abs() < 1e-9, "{bands:?}");
    }
}

/// The outcomes of an unchanged timing under the first rule and the second.
fn under_each_rule(
    first: impl Fn(&mut Conditions),
    second: impl Fn(&mut Conditions),
) -> [Outcome; 2] {
    let [mut original, mut rerun] = ["a", "b"].map(|board| saxpy(board, 1.0, 1.0, 1.0));
    first(&mut original.conditions);
    second(&mut rerun.conditions);
    [rule1::promising::promises(&original), promises(&original)]
        .map(|promises| compare(original.claims(&promises), &rerun).rows[0].outcome)
}

#[test]
fn a_top_clock_counts_only_if_a_side_reached_it() {
    let card = |cap: f64, clock: f64| {
        move |it: &mut Conditions| {
            (it.gpu_clock_cap_mhz, it.sm_clock_mhz) = (Observed(cap), Observed(clock))
        }
    };
    assert_eq!(
        under_each_rule(card(3105.0, 2730.0), card(3120.0, 2745.0)),
        [NotComparable, Held]
    );
    assert_eq!(
        under_each_rule(card(1980.0, 1980.0), card(1755.0, 1755.0)),
        [NotComparable; 2]
    );
    assert_eq!(
        under_each_rule(card(1980.0, 1900.0), card(1755.0, 1700.0)),
        [NotComparable; 2]
    );
}

#[test]
fn a_power_limit_counts_unless_it_floats_a_little_or_neither_side_came_near_it() {
    let laptop = |watts: u32| {
        move |it: &mut Conditions| {
            (it.power_mode, it.power_limit_floats) =
                (Observed(format!("{watts} W")), Observed(true))
        }
    };
    assert_eq!(
        under_each_rule(laptop(80), laptop(95)),
        [NotComparable, Held]
    );
    assert_eq!(under_each_rule(laptop(115), laptop(35)), [NotComparable; 2]);
    let server = |watts: u32, draw: f64| {
        move |it: &mut Conditions| {
            (it.power_mode, it.power_w) = (Observed(format!("{watts} W")), Observed(draw));
            it.throttling = Observed(Vec::new());
        }
    };
    assert_eq!(
        under_each_rule(server(700, 160.0), server(500, 150.0)),
        [NotComparable, Held]
    );
    assert_eq!(
        under_each_rule(server(700, 480.0), server(500, 470.0)),
        [NotComparable; 2]
    );
}

#[test]
fn a_memory_cap_may_be_unknown_only_on_a_release_that_hides_it() {
    let orin = |l4t: &'static str, cap: Option<f64>| {
        move |it: &mut Conditions| {
            (it.l4t, it.power_mode) = (Observed(l4t.into()), Observed("25W".into()));
            it.memory_clock_cap_mhz = cap.map_or(Unavailable("it needs root".into()), Observed);
        }
    };
    assert_eq!(
        under_each_rule(orin("36.4.3", Some(3199.0)), orin("35.6.1", None)),
        [NotComparable, Held]
    );
    assert_eq!(
        under_each_rule(orin("36.4.3", Some(3199.0)), orin("36.4.3", None)),
        [NotComparable; 2]
    );
    assert_eq!(
        under_each_rule(orin("36.4.3", Some(3199.0)), orin("35.6.1", Some(2133.0))),
        [NotComparable; 2]
    );
}

#[test]
fn each_launch_of_a_gated_span_adds_two_ticks_to_its_band() {
    let path = |launches| {
        let mut record = saxpy("a", 0.1, 1.0, 1.0);
        record.numbers[0].launches = launches;
        let bands = promises(&record).remove(0).bands.unwrap();
        (1e3 * bands.same_board.timer_path).round()
    };
    assert_eq!([path(None), path(Some(3))], [64.0, 192.0]);
}
