//! `compare`, on programs whose times are scripted.

pub mod kernels;

use serde_json::{Value, json};

use crate::scratch::{Ran, Scratch};

const BENCH: &str = "-- sh bench.sh";

fn lines(size: u32, ms: &str) -> String {
    format!("echo 'size: {size}'\necho 'time: {ms} ms'\necho 'VERIFY: PASS'\n")
}

/// `main` takes 10 ms, and the working tree holds this script.
fn changed_to(script: &str) -> Scratch {
    let scratch = Scratch::with(&[("bench.sh", &lines(4096, "10.000"))]);
    scratch.write("bench.sh", script);
    scratch
}

fn against_main(scratch: &Scratch, flags: &str) -> Ran {
    scratch.run(&format!("compare main --format json {flags} {BENCH}"))
}

fn verdict(ran: Ran) -> (i32, Value) {
    (ran.code, ran.json()["verdict"].clone())
}

#[test]
fn each_verdict_has_its_exit_code_and_the_threshold_decides() {
    for (ms, flags, expected) in [
        ("7.000", "", (0, "faster")),
        ("10.050", "", (0, "same")),
        ("10.300", "", (1, "slower")),
        ("10.300", "--threshold 5", (0, "same")),
        ("10.050", "--threshold 0.2%", (1, "slower")),
        ("10.300", "--runs 4", (3, "undecided")),
        ("10.300", "--budget 0", (3, "undecided")),
    ] {
        let ran = against_main(&changed_to(&lines(4096, ms)), flags);
        assert_eq!(
            verdict(ran),
            (expected.0, json!(expected.1)),
            "{ms} {flags}"
        );
    }
}

#[test]
fn a_number_has_both_values_its_change_and_an_interval_in_the_bases_unit() {
    let scratch = Scratch::script("echo 'time: 10.000 ms'; echo 'bandwidth: 100.00 GB/s'");
    scratch.write(
        "bench.sh",
        "echo 'time: 8000.0 us'; echo 'bandwidth: 125.00 GB/s'",
    );
    let ran = against_main(&scratch, "--accept-line 'time:*'").exits(0);
    for (name, base, candidate) in [("time", 10.0, 8.0), ("bandwidth", 100.0, 125.0)] {
        let number = ran.number(name);
        let [was, is, change] =
            ["base", "candidate", "change"].map(|it| number[it].as_f64().unwrap());
        let [low, high] = [0, 1].map(|end| number["interval"][end].as_f64().unwrap());
        assert!(
            (was - base).abs() + (is - candidate).abs() < 1e-9,
            "{number}"
        );
        assert!((change - (candidate / base - 1.0)).abs() < 1e-9 && low < change && change < high);
        assert_eq!(number["outcome"], "faster");
    }
    crate::reports::assert_fits_schema("report", &ran.json());
}

#[test]
fn a_coarse_figure_is_not_called_the_same() {
    let scratch = Scratch::script("echo 'time: 3 ms'");
    scratch
        .run(&format!("compare main {BENCH}"))
        .exits(3)
        .says("print more digits");
}

#[test]
fn the_checkout_is_left_alone_and_its_new_files_are_measured() {
    let scratch = Scratch::with(&[
        ("bench.sh", "sh made.sh; echo 1 > wrote"),
        ("time.in", "echo 'time: 10.000 ms'"),
        ("gone.in", "true\n"),
        (".gitignore", "ignored.in"),
    ]);
    scratch.sh("rm time.in gone.in; echo 'exit 9' > ignored.in");
    scratch.write("new.in", "echo 'time: 5.000 ms'");
    let state = || scratch.sh("find . -type f | sort | xargs cksum");
    let before = state();
    let ran = against_main(&scratch, "--build 'cat *.in > made.sh'").exits(0);
    assert_eq!(
        (ran.number("time")["candidate"].as_f64(), state()),
        (Some(5.0), before)
    );
    assert!(ran.json()["commit"].is_null());
}

#[test]
fn the_sides_take_turns_in_balanced_order_and_are_built_once() {
    let scratch = Scratch::new();
    let log = scratch.outside("log").display().to_string();
    for side in ["a", "b"] {
        let script =
            format!("printf {side} >> {log}; test -e stale && exit 1; echo time: 5.000 ms");
        scratch.commit(&[("bench.sh", &script), ("results.txt", "none")]);
    }
    let compare = |flags: &str| {
        let bench = "-- 'sh bench.sh && echo done > results.txt && [ $KERNELSEAL_RUN != 10 ] || touch stale'";
        scratch
            .run(&format!(
                "compare HEAD~1 HEAD --build 'printf B >> {log}' {flags} {bench}"
            ))
            .exits(0);
        scratch.sh(&format!("cat {log}; rm {log}"))
    };
    let runs = "abbabaabbaababbabaab";
    assert_eq!(compare(""), format!("BB{runs}"));
    assert_eq!(compare(""), runs);
    assert_eq!(compare("--fresh"), format!("BB{runs}"));
}

#[test]
fn a_wrong_answer_or_other_work_is_never_faster() {
    let failing = lines(4096, "5.000").replace("PASS", "FAIL");
    let ran = against_main(&changed_to(&failing), "").exits(1);
    assert_eq!(ran.json()["verdict"], "undecided");
    assert_eq!(ran.number("time")["outcome"], "inconclusive");

    let smaller = changed_to(&lines(2048, "5.000"));
    let ran = smaller.run(&format!("compare main {BENCH}")).exits(3);
    ran.says("the work may differ").says("4096").says("2048");
    assert_eq!(
        verdict(against_main(&smaller, "--accept-line '*size*'")),
        (0, json!("faster"))
    );
    assert_eq!(
        verdict(against_main(&changed_to(&lines(8192, "20.000")), "")).0,
        1
    );

    for (before, after) in [
        ("max error: 1.5e-7", "max error: 2.1e-3"),
        ("checksum: 9f3a11c2", "checksum: 00000000"),
        ("rate: 100.00 GFLOP/s", "rate: 100.00 GFLOP/s"),
    ] {
        let scratch = Scratch::script(&format!("echo 'time: 10.000 ms'; echo '{before}'"));
        scratch.write("bench.sh", format!("echo 'time: 5.000 ms'; echo '{after}'"));
        assert_eq!(
            verdict(against_main(&scratch, "")),
            (3, json!("undecided")),
            "{after}"
        );
    }
}

#[test]
fn what_only_one_side_has_is_listed_and_only_a_dropped_row_is_a_doubt() {
    let bench = |name: &str, line: &str| format!("[[bench]]\nname = '{name}'\nrun = '{line}'\n");
    let kept = bench("kept", "echo load: 5.000 ms");
    let scratch = Scratch::with(&[(
        "a/kernelseal.toml",
        &(kept + &bench("old", "echo time: 1.000 ms")),
    )]);
    let kept = bench("kept", "echo load: 5.000 ms");
    scratch.write(
        "a/kernelseal.toml",
        kept + &bench("new", "echo time: 2.000 ms"),
    );
    let ran = scratch
        .run("compare main --in a --format json")
        .exits(3)
        .says("old.time is no longer measured");
    assert_eq!(ran.those("outcome", "unjudged"), ["old.time", "new.time"]);

    let more = changed_to(&(lines(4096, "10.000") + "echo 'copy: 2.000 ms'"));
    assert_eq!(
        against_main(&more, "")
            .exits(0)
            .those("outcome", "unjudged"),
        ["copy"]
    );
}

#[test]
fn a_glob_gates_on_some_numbers_and_one_that_fits_none_is_an_error() {
    let script = |copy: &str| format!("echo 'gemm: 5.000 ms'; echo 'copy: {copy} ms'");
    let scratch = Scratch::script(&script("2.000"));
    scratch.write("bench.sh", script("3.000"));
    against_main(&scratch, "").exits(1);
    against_main(&scratch, "--number 'ge*'").exits(0);
    against_main(&scratch, "--number gem")
        .exits(2)
        .says("did you mean gemm?");
}

#[test]
fn a_bad_revision_or_a_side_that_does_not_build_is_named() {
    let scratch = changed_to(&lines(4096, "9.000"));
    let compare = |words: &str| scratch.run(&format!("compare {words} {BENCH}")).exits(2);
    compare("mian").says("mian is not a commit");
    compare("main --threshold 0").says("between 0 and 100");
    compare("main --build 'grep -q 10.000 bench.sh'").says("the working tree: the build");
    compare("main --build 'grep -q 9.000 bench.sh'").says("main: the build");
    compare("main -o a.kseal").says("not committed");
    compare("bench.sh").says("`diff` takes result files");
}

#[test]
fn several_candidates_are_ranked_with_their_ties_and_failures() {
    let scratch = Scratch::with(&[("bench.sh", &lines(4096, "10.000"))]);
    let wrong = lines(4096, "1.000").replace("PASS", "FAIL");
    for (branch, script) in [
        ("good", lines(4096, "9.000")),
        ("best", lines(4096, "8.000")),
        ("twin", lines(4096, "8.010")),
        ("cheat", lines(1, "1.000")),
        ("wrong", wrong),
        ("crash", "exit 7".into()),
    ] {
        scratch.sh(&format!("git checkout -qb {branch} main"));
        scratch.commit(&[("bench.sh", &script)]);
    }
    let words = "compare main good best twin cheat wrong crash";
    let ran = scratch
        .run(&format!("{words} --format json {BENCH}"))
        .exits(1);
    let all = ran.json()["comparisons"].as_array().unwrap().clone();
    let mut ranks = Vec::from_iter(
        all.iter()
            .map(|it| format!("{} {}", it["rank"], it["subject"].as_str().unwrap())),
    );
    ranks.sort();
    assert_eq!(
        ranks,
        [
            "1 best", "1 twin", "3 good", "4 cheat", "5 crash", "5 wrong"
        ]
    );
    crate::reports::assert_fits_schema("report", &ran.json());
    let text = scratch.run(&format!("{words} {BENCH}"));
    text.says("Best, in a tie: best, twin, at 1.250× the speed of main");
}

#[test]
fn a_tuning_tree_is_shortlisted_by_its_files_and_ranked_by_measuring() {
    let scratch = Scratch::new();
    let folder = |sort: &str| format!("tuning/H100/cuda/{sort}/f16/m");
    for at in 0..200 {
        // The tuner's own timing flattered iteration 150, and iteration 77 is wrong.
        let (then, now) = match at {
            150 => (0.150, 0.190),
            120 => (0.162, 0.160),
            77 => (0.010, 0.010),
            _ => (0.2 - 1e-4 * f64::from(at), 0.2 - 1e-4 * f64::from(at)),
        };
        let check = if at == 77 { "FAIL" } else { "PASS" };
        let said = |ms: f64| format!("iter{at:03}_tag{at}\nVERIFY: {check}\ntime_ms: {ms:.5}\n");
        let timing = format!("{}/timing_iter{at:03}.txt", folder("perf"));
        scratch.write(&timing, said(then));
        scratch.write(&format!("{}/iter{at:03}_tag{at}.cu", folder("srcs")), "");
        let script = format!("printf '{}' | tee {timing}", said(now));
        scratch.write(&format!("{}/run_iter{at:03}.sh", folder("cmd")), script);
    }
    scratch.sh("rm -rf .git");
    let ran = scratch.run("compare tuning --top 3").exits(0);
    ran.says("Best: iter120, at 1.250× the speed of iter000")
        .says("Of 199 iterations, the 3 best")
        .says("a failed check: iter077");
    let source = |at: u32| format!("{}/iter{at:03}_tag{at}.cu", folder("srcs"));
    let pair = format!("compare {} {} --format json", source(120), source(150));
    assert_eq!(verdict(scratch.run(&pair)), (1, json!("slower")));

    scratch.sh("git init -q");
    scratch.commit(&[]);
    for at in [150, 120] {
        scratch
            .run(&format!("freeze {} --runs 2 -o {at}.kseal", source(at)))
            .exits(0);
    }
    let diff = scratch.run("diff 150.kseal 120.kseal --format json");
    assert_eq!(diff.number("iter150.time_ms")["rerun"], 0.16);
}

#[test]
fn a_sealed_comparison_promises_its_ratio_and_not_its_times() {
    let scratch = Scratch::new();
    let speed = scratch.outside("speed").display().to_string();
    for (side, ms) in [("BASE", 10), ("CANDIDATE", 8)] {
        let script = format!(". {speed}; echo \"time: $(({ms} * {side})).0 us\"");
        scratch.commit(&[("bench.sh", &script)]);
    }
    let machine = |base: u32, candidate: u32| {
        scratch.sh(&format!("echo BASE={base} CANDIDATE={candidate} > {speed}"))
    };
    machine(100, 100);
    scratch
        .run(&format!("compare HEAD~1 -o ../a.kseal {BENCH}"))
        .exits(0);
    scratch
        .run(&format!("freeze --at HEAD~1 -o ../old.kseal {BENCH}"))
        .exits(0);
    scratch
        .run(&format!("freeze -o ../new.kseal {BENCH}"))
        .exits(0);
    scratch.sh("rm -rf .git bench.sh");
    let shown = scratch.run("show ../a.kseal --format json").exits(0);
    assert_eq!(shown.those("class", "within-noise"), ["time.speedup"]);
    assert!((shown.number("time.speedup")["value"].as_f64().unwrap() - 1.25).abs() < 1e-9);

    machine(130, 130);
    scratch
        .run("rerun ../a.kseal -y -o b.kseal")
        .exits(0)
        .says("its base, commit")
        .says("Reproduced");
    scratch.run("rerun b.kseal -y").exits(0);
    scratch
        .run("compare ../old.kseal ../new.kseal")
        .exits(0)
        .says("Faster: time −20.0%");
    scratch
        .run("compare ../a.kseal ../new.kseal")
        .exits(2)
        .says("is a comparison itself");
    scratch.run("certify ../a.kseal -o a.json").exits(0);
    scratch.run("check a.json --against b.kseal").exits(0);
    scratch
        .run(&format!("check a.json {BENCH}"))
        .exits(2)
        .says("takes two commits");
    machine(100, 125);
    scratch
        .run("rerun ../a.kseal -y")
        .exits(1)
        .says("time.speedup");

    let mut stranger = scratch;
    stranger.set("KERNELSEAL_HOME", stranger.outside("other"));
    stranger
        .run("compare ../old.kseal ../new.kseal")
        .exits(2)
        .says("pass --yes");
}

#[test]
fn a_sealed_gain_that_has_become_a_loss_is_not_reproduced_inside_its_band() {
    let scratch = Scratch::with(&[("bench.sh", "echo time: 5.150 ms")]);
    let candidate = format!("echo time: $(cat {}) ms", scratch.outside("ms").display());
    scratch.commit(&[("bench.sh", &candidate)]);
    scratch.write("../ms", "5.000");
    scratch
        .run(&format!("compare HEAD~ -o ../a.kseal {BENCH}"))
        .exits(0);
    scratch.write("../ms", "5.100");
    scratch.run("rerun ../a.kseal -y").exits(0);
    scratch.write("../ms", "5.170");
    let lost = scratch.run("rerun ../a.kseal -y --format json").exits(3);
    assert_eq!(lost.json()["doubts"][0]["kind"], "gain-lost");
}

#[test]
fn a_dropped_check_a_longer_total_or_a_lower_rate_is_never_faster() {
    for (base, candidate, exit, said) in [
        (
            "t: 5.000 ms\nVERIFY: PASS",
            "t: 4.000 ms",
            3,
            "the check VERIFY is no longer made",
        ),
        (
            "t: 5.000 ms\ntotal: 50.00 ms",
            "t: 4.000 ms\ntotal: 90.00 ms",
            3,
            "total is 80",
        ),
        (
            "t: 5.000 ms\ntotal: 50.00 ms",
            "t: 4.000 ms\ntotal: 52.00 ms",
            0,
            "Faster",
        ),
        (
            "Performance: 100.00 ns/day",
            "Performance: 80.00 ns/day",
            1,
            "Slower",
        ),
        (
            "Speed: 0.2400 hours/ns",
            "Speed: 0.3000 hours/ns",
            1,
            "Slower",
        ),
    ] {
        let scratch = Scratch::with(&[("bench.sh", &format!("echo '{base}'"))]);
        scratch.write("bench.sh", format!("echo '{candidate}'"));
        scratch
            .run(&format!("compare main {BENCH}"))
            .exits(exit)
            .says(said);
    }
}

#[test]
fn a_strangers_words_stay_words_in_every_format() {
    let scratch = changed_to("echo '<b>|x: 1'; echo 'size: 4096'; echo 'time: 5.000 ms'");
    let print = |format: &str| {
        scratch
            .run(&format!("compare main --format {format} {BENCH}"))
            .exits(3)
            .stdout
    };
    for format in ["markdown", "html"] {
        assert!(
            print(format).contains("&lt;b") && !print(format).contains("<b>"),
            "{format}"
        );
    }
    assert!(
        print("csv")
            .lines()
            .nth(1)
            .unwrap()
            .contains(",time,ms,10,5,inconclusive,")
    );
}

#[test]
fn a_script_is_one_command_however_it_is_started_but_not_with_other_arguments() {
    let script = "#!/bin/sh\necho 'time: 10.000 ms'";
    for (base, candidate, expected) in [
        ("./a.sh", "sh a.sh", "same"),
        (
            "cd . && nice bash ./a.sh 8",
            "cd . && nice ./a.sh 8",
            "same",
        ),
        ("./a.sh 8", "sh a.sh 4", "undecided"),
        ("./a.sh --impl python", "./a.sh --impl bash", "undecided"),
    ] {
        let [base, candidate] = [base, candidate].map(|it| format!("[[bench]]\nrun = '{it}'"));
        let scratch = Scratch::with(&[("a.sh", script), ("kernelseal.toml", &base)]);
        scratch.write("kernelseal.toml", &candidate);
        let ran = scratch.run("compare main --format json");
        assert_eq!(ran.json()["verdict"], expected, "{candidate}");
    }
}
