//! Everything around the driver, with a real nvcc and a libcuda that runs kernels on the host. It
//! shows nothing of a GPU.

use crate::gpu::{DAY07, assert_each_wrong_kernel_is_named};
use crate::scratch::{Scratch, project};

pub fn mocked() -> Scratch {
    let (mut scratch, folder) = (Scratch::new(), project("tests/fixtures/mock-driver"));
    scratch.sh(&format!(
        "mkdir ../lib && g++ -std=c++17 -O2 -ffp-contract=off -shared -fPIC -I{folder} -o \
         ../lib/libcuda.so.1 {folder}/driver.cpp && ln -s libcuda.so.1 ../lib/libcuda.so"
    ));
    scratch.set("LD_LIBRARY_PATH", scratch.outside("lib"));
    scratch
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn day07_freezes_with_its_parity_and_oracle_and_reruns_from_its_cubins() {
    let mut scratch = mocked();
    scratch.commit_copies(&DAY07);
    let small = scratch.read(DAY07[0]).replace(
        "src_w = 1280, src_h = 720, w = 640, h = 480",
        "src_w = 64, src_h = 36, w = 32, h = 24",
    );
    scratch.commit(&[(
        DAY07[0],
        &small.replace("oracle.cases = 48", "oracle.cases = 16"),
    )]);
    let frozen = scratch
        .run("freeze artifacts/day07 -o a.kseal --format json")
        .exits(0);
    for name in ["fused.parity", "fused.oracle"] {
        assert_eq!(frozen.number(name)["value"], "pass");
    }
    assert_eq!(
        (
            &frozen.number("speedup")["value"],
            &frozen.number("three.resize.blocks")["value"]
        ),
        (&5.into(), &6.into())
    );
    assert_eq!(
        frozen.number("fused.digest")["value"],
        frozen.number("three.digest")["value"]
    );
    let conditions = &frozen.json()["conditions"];
    assert_eq!(
        conditions["yardstick_us"]["memory"],
        serde_json::json!(vec![100.0; 5])
    );
    assert_eq!(conditions["timer_tick_us"], 0.032);
    scratch
        .run("lint artifacts/day07 --against a.kseal")
        .exits(0)
        .says("sm_87");
    scratch.run("rerun a.kseal --yes").exits(0).says("Mock GPU");
    scratch.set("KERNELSEAL_NVCC", "/no/nvcc");
    scratch
        .run("rerun a.kseal --yes")
        .exits(2)
        .says("--frozen-code");
    scratch
        .run("rerun a.kseal --yes --frozen-code --device 0")
        .exits(0)
        .says("own cubins");
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn a_worker_that_faults_or_hangs_is_replaced_for_the_benches_that_are_left() {
    assert_each_wrong_kernel_is_named(mocked());
}

#[test]
#[ignore = "needs g++ 12"]
fn a_stub_library_gets_its_cause_and_its_fix() {
    let mut scratch = mocked();
    scratch.set("CUDA_VISIBLE_DEVICES", "stub");
    scratch
        .run("doctor")
        .exits(0)
        .says("take the `stubs` folder out of LD_LIBRARY_PATH");
}

/// A repository whose program prints a time, and is declared to use the GPU or not.
fn with_a_program(gpu: bool) -> Scratch {
    let scratch = mocked();
    scratch.commit(&[(
        "kernelseal.toml",
        &format!("[[bench]]\nrun = 'echo time: 5.00 ms'\ngpu = {gpu}"),
    )]);
    scratch
}

#[test]
#[ignore = "needs g++ 12"]
fn a_helper_times_the_yardsticks_for_five_runs_of_a_program_that_uses_the_gpu() {
    let scratch = with_a_program(true);
    scratch.run("freeze --runs 6 -o a.kseal").exits(0);
    scratch.run("certify a.kseal -o a.json").exits(0);
    let conditions = &scratch.run("show a.json --format json").exits(0).json()["conditions"];
    assert_eq!(conditions["yardsticks"], "kernelseal.yardsticks/1");
    assert_eq!(
        conditions["yardstick_us"]["compute"],
        serde_json::json!([100.0, 100.0])
    );
    assert_eq!(
        scratch
            .run("rerun a.kseal --yes --format json")
            .exits(0)
            .json()["yardsticks"][0]["change"],
        0.0
    );
    assert!(
        with_a_program(false)
            .run("run --format json")
            .exits(0)
            .json()["conditions"]["yardsticks"]
            .is_null()
    );
}

#[test]
#[ignore = "needs Python and g++ 12"]
fn the_driver_is_kept_started_for_a_callable_and_not_for_a_program() {
    let mut scratch = mocked();
    scratch.set("CUDA_VISIBLE_DEVICES", "large");
    let (driver, found) = (scratch.outside("lib/libcuda"), scratch.outside("found"));
    scratch.write(
        "look.sh",
        format!(
            "grep -ls {} /proc/[0-9]*/maps | wc -l > {}; echo time: 5.00 ms",
            driver.display(),
            found.display()
        ),
    );
    let bench = "import kernelseal, os\nos.system('sh look.sh')\n\
                 @kernelseal.bench\ndef idle(): return kernelseal.Case(int)\n";
    scratch.commit(&[("bench.py", bench)]);
    for (what, processes) in [("bench.py", "1"), ("-- sh look.sh", "0")] {
        scratch.run(&format!("run --runs 1 {what}")).exits(0);
        assert_eq!(scratch.sh("cat ../found"), processes, "{what}");
    }
}

#[test]
#[ignore = "needs g++ 12"]
fn two_slices_of_one_gpu_are_two_boards_and_do_not_wait_for_each_other() {
    let scratch = with_a_program(false);
    let id = |slice: &str| {
        scratch
            .run(&format!("run --device {slice} --format json"))
            .exits(0)
            .json()["conditions"]["board_id"]
            .clone()
    };
    assert_eq!(id("MIG-a"), id("MIG-a"));
    assert_ne!(id("MIG-a"), id("MIG-b"));
    // Each program ends only once it has met the other.
    let meet = |own: &str, other: &str| {
        let line = format!(
            "touch ../{own}; until [ -e ../{other} ]; do sleep 0.05; done; echo time: 5.00 ms"
        );
        scratch.write(&format!("{own}.sh"), line);
        scratch
            .command(&format!(
                "run --runs 1 --timeout 60 --device MIG-{own} -- sh {own}.sh"
            ))
            .spawn()
            .unwrap()
    };
    scratch.sh("rm kernelseal.toml");
    for child in [meet("a", "b"), meet("b", "a")] {
        crate::scratch::Ran::from(child.wait_with_output().unwrap()).exits(0);
    }
}

#[test]
#[ignore = "needs g++ 12"]
fn a_laptop_whose_power_limit_moved_reproduces_and_is_not_told_to_set_it() {
    let mut scratch = with_a_program(true);
    let source = project("tests/fixtures/mock-driver/laptop_nvml.cpp");
    scratch.sh(&format!(
        "g++ -shared -fPIC -o ../lib/libnvidia-ml.so.1 {source}"
    ));
    scratch.set("MILLIWATTS", "80000");
    scratch.run("freeze -o a.kseal").exits(0).says("80 W");
    scratch.set("MILLIWATTS", "95000");
    scratch
        .run("rerun a.kseal --yes")
        .exits(0)
        .says("80 W → 95 W");
    scratch.set("MILLIWATTS", "35000");
    let on_battery = scratch
        .run("rerun a.kseal --yes")
        .exits(3)
        .says("plug it in");
    assert!(!on_battery.stderr.contains("nvidia-smi"));
}

#[test]
#[ignore = "needs g++ 12"]
fn an_unlocked_jetsons_yardsticks_are_timed_only_once_its_clocks_have_risen() {
    let mut scratch = with_a_program(true);
    scratch.set("MOCK_GOVERNOR", "1");
    crate::jetson::NANO.install(&mut scratch);
    scratch.set("CUDA_VISIBLE_DEVICES", "0");
    let ran = scratch.run("run --runs 1 --no-witness --env MOCK_GOVERNOR --format json");
    assert_eq!(
        ran.exits(0).json()["conditions"]["yardstick_us"]["memory"][0],
        100.0
    );
}

#[test]
#[ignore = "needs g++ 12"]
fn a_worker_that_floods_its_output_with_whole_lines_is_stopped() {
    let mut scratch = mocked();
    scratch.set("CUDA_VISIBLE_DEVICES", "chatty");
    scratch
        .run("doctor")
        .exits(0)
        .says("printed more than 64 MiB");
}
