//! Everything around the driver, with a real nvcc and a libcuda that runs kernels on the host. It shows nothing of a GPU.

use crate::gpu::{DAY07, assert_each_wrong_kernel_is_named};
use crate::scratch::{Scratch, project};

pub fn mocked() -> Scratch {
    let (mut scratch, folder) = (Scratch::new(), project("tests/fixtures/mock-driver"));
    scratch.sh(&format!("mkdir ../lib && g++ -std=c++17 -O2 -ffp-contract=off -shared -fPIC -I{folder} -o ../lib/libcuda.so {folder}/driver.cpp"));
    scratch.set("LD_LIBRARY_PATH", scratch.outside("lib"));
    scratch
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn day07_freezes_with_its_parity_and_oracle_and_reruns_from_its_cubins() {
    let mut scratch = mocked();
    scratch.commit_copies(&DAY07);
    let small = scratch
        .read(DAY07[0])
        .replace("src_w = 1280, src_h = 720, w = 640, h = 480", "src_w = 64, src_h = 36, w = 32, h = 24");
    scratch.commit(&[(DAY07[0], &small.replace("oracle.cases = 48", "oracle.cases = 16"))]);
    let frozen = scratch.run("freeze artifacts/day07 -o a.kseal --format json").exits(0);
    for name in ["fused.parity", "fused.oracle"] {
        assert_eq!(frozen.number(name)["value"], "pass");
    }
    assert_eq!(
        (&frozen.number("speedup")["value"], &frozen.number("three.resize.blocks")["value"]),
        (&5.into(), &6.into())
    );
    assert_eq!(frozen.number("fused.digest")["value"], frozen.number("three.digest")["value"]);
    scratch.run("lint artifacts/day07 --against a.kseal").exits(0).says("sm_87");
    scratch.run("rerun a.kseal --yes").exits(0).says("Mock GPU");
    scratch.set("KERNELSEAL_NVCC", "/no/nvcc");
    scratch.run("rerun a.kseal --yes").exits(2).says("--frozen-code");
    scratch.run("rerun a.kseal --yes --frozen-code --device 0").exits(0).says("own cubins");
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
    scratch.run("doctor").exits(0).says("take the `stubs` folder out of LD_LIBRARY_PATH");
}
