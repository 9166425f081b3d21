//! Kernel benches that take turns, on the mock driver.

use crate::gpu::fixture;
use crate::mock_driver::mocked;

pub fn manifest(kernel: &str, blocks: u32, len: u32) -> String {
    format!(
        "[[bench]]\nname = 'k'\nsource = 'cases.cu'\nsamples = 20\n\
         buffers.x = {{ type = 'f32', len = {len}, fill = 'i' }}\n\
         buffers.y = {{ type = 'f32', len = {len}, output = true }}\n\
         launch = [{{ kernel = '{kernel}', grid = {blocks}, block = 256, args = ['x', 'y', {len}] }}]"
    )
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn a_kernel_that_needs_no_more_runs_sits_them_out_unless_it_is_to_be_sealed() {
    let mut scratch = mocked();
    scratch.set("MOCK_LOOKUPS", scratch.outside("lookups"));
    let source = fixture("cases.cu");
    let other = manifest("doubles", 4, 1000).replace("'k'", "'other'");
    let both = format!("{}\n{other}", manifest("copy<float>", 100, 1000));
    scratch.commit(&[("cases.cu", &source), ("kernelseal.toml", &both)]);
    scratch.commit(&[("cases.cu", &format!("{source}__device__ int unused = 1;\n"))]);
    for (flags, runs) in [("", 2), ("-o ../a.kseal", 4)] {
        scratch
            .run(&format!(
                "compare HEAD~1 --number k.time --env MOCK_LOOKUPS {flags}"
            ))
            .exits(0)
            .says("4 runs a side");
        let lookups = scratch.sh("cat ../lookups && rm ../lookups");
        assert_eq!(lookups.matches("doubles").count(), 2 * runs, "{flags}");
    }
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn a_kernel_that_throttles_the_board_leaves_the_yardsticks_alone_and_is_not_excused() {
    let mut scratch = mocked();
    scratch.set("MOCK_POWER_LIMIT", "1");
    let source = fixture("cases.cu");
    for (blocks, bundle) in [(50, "../cool.kseal"), (100, "../hot.kseal")] {
        let manifest = manifest("copy<float>", blocks, 1000);
        scratch.commit(&[("cases.cu", &source), ("kernelseal.toml", &manifest)]);
        let freeze = format!("freeze --env MOCK_POWER_LIMIT -o {bundle} --format json");
        assert_eq!(
            scratch.run(&freeze).exits(0).json()["conditions"]["yardstick_us"]["compute"],
            serde_json::json!(vec![100.0; 5])
        );
    }
    let diff = scratch.run("diff ../cool.kseal ../hot.kseal --format json");
    assert_eq!(diff.exits(1).number("k.time")["outcome"], "broken");
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn workers_that_start_ahead_each_take_one_run_and_html_says_why() {
    let mut scratch = mocked();
    scratch.set("CUDA_VISIBLE_DEVICES", "large");
    let known = |kernel, blocks| manifest(kernel, blocks, 1000) + "\nbytes = 8000\nflops = 1000";
    scratch.commit(&[
        ("cases.cu", &fixture("cases.cu")),
        ("kernelseal.toml", &known("copy<float>", 100)),
    ]);
    let frozen = scratch.run("freeze -o ../a.kseal --format json").exits(0);
    assert_eq!(frozen.number("k.time")["runs"], 5);
    scratch.write("kernelseal.toml", known("nearly_copies", 50));
    scratch
        .run("compare main")
        .exits(0)
        .says("float arithmetic 1 → 2")
        .says("of a plain copy's bandwidth");
    let page = scratch.run("compare main --format html").exits(0);
    page.says("<ins>+ FMUL R, R,")
        .says("Each bench under the board's roofline");
}

#[test]
#[ignore = "needs nvcc and g++ 12"]
fn a_result_that_differs_in_one_later_run_is_seen_though_equal_ones_are_not_copied() {
    let mut scratch = mocked();
    scratch.set("MOCK_PROCESSES", scratch.outside("processes"));
    scratch.commit(&[
        ("cases.cu", &fixture("cases.cu")),
        ("kernelseal.toml", &manifest("copy<float>", 100, 1000)),
    ]);
    let digest_class = || {
        let ran = scratch.run("run --env MOCK_PROCESSES --format json");
        ran.exits(0).number("k.digest")["class"].clone()
    };
    assert_eq!(digest_class(), "exact");
    scratch.write("kernelseal.toml", manifest("strays_once", 50, 1000));
    assert_eq!(digest_class(), "not-promised");
    scratch.sh("rm ../processes");
    scratch
        .run("compare main --env MOCK_PROCESSES")
        .exits(3)
        .says("y[1] is 2, not 1");
}

/// The mock's clock counts threads, so a larger grid is slower.
#[test]
#[ignore = "needs nvcc and g++ 12"]
fn kernels_take_turns_on_shared_buffers_and_must_give_the_bases_results() {
    let scratch = mocked();
    let source = fixture("cases.cu");
    scratch.commit(&[
        ("cases.cu", &source),
        ("kernelseal.toml", &manifest("copy<float>", 100, 1000)),
    ]);
    let compare = |kernel: &str, blocks: u32, len: u32| {
        scratch.write("kernelseal.toml", manifest(kernel, blocks, len));
        scratch.run("compare main")
    };
    compare("copy<float>", 100, 1000)
        .exits(0)
        .says("The same: identical machine code and launches")
        .says("2 runs a side");
    let again = compare("copy<float>", 101, 1000)
        .exits(1)
        .says("Slower: k.time +1.0%");
    assert_eq!(again.stderr.matches("Compiling").count(), 1);
    compare("copy<float>", 50, 500)
        .exits(3)
        .says("the size, type or content of x is another");
    compare("doubles", 50, 1000)
        .exits(3)
        .says("y[1] is 2, not 1");
    compare("nearly_copies", 50, 1000)
        .exits(0)
        .says("Faster")
        .says("results differ by up to");
    // The base's results must not pass for those of a candidate that left them in place.
    compare("skips_the_last", 50, 1000)
        .exits(1)
        .says("never written");
    compare("overruns", 50, 1000).exits(1).says("out of bounds");
    compare("idles_once_written", 4, 1000)
        .exits(1)
        .says("so it keeps its results");
    compare("works_only_at_first", 4, 1000)
        .exits(1)
        .says("a timed launch left some of its output unwritten");

    scratch.commit(&[("kernelseal.toml", &manifest("copy<float>", 50, 1000))]);
    scratch.run("compare HEAD~1 -o ../a.kseal").exits(0);
    scratch
        .run("rerun ../a.kseal -y")
        .exits(0)
        .says("k.time.speedup");
}
