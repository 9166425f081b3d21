//! `oracle`, and its part in the seal.

use crate::scratch::Scratch;

const KERNELS: &str = r#"
__global__ void twice(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}

__global__ void whole_warps(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = i < n / 32 * 32 ? 2 * x[i] : x[i];
}

__global__ void traps(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (n == 129) __trap();
    if (i < n) y[i] = 2 * x[i];
}

__global__ void peeks(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = fmaxf(2 * x[i], x[n]);
}

__global__ void dawdles(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int round = 0; n == 4096 && round < 3000000; ++round) __syncthreads();
    if (i < n) y[i] = 2 * x[i];
}

__global__ void spins(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (const long long start = clock64(); n == 129 && clock64() - start < 4e9;) {}
    if (i < n) y[i] = 2 * x[i];
}

__global__ void discards(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float value = static_cast<const volatile float*>(x)[i];
    if (i < n) y[i] = 2 * value;
}
"#;
const REFERENCE: &str =
    "void reference(const double* x, double* y, int n) { while (n--) y[n] = 2 * x[n]; }\n";
const COMPILED: &str = r#"oracle.reference = "reference.cpp""#;

fn bench(kernel: &str, oracle: &str) -> String {
    format!(
        r#"[[bench]]
           name = "{kernel}"
           source = "kernels.cu"
           params.n = 4096
           samples = 20
           buffers.x = {{ type = "f32", len = "n", seed = 1 }}
           buffers.y = {{ type = "f32", len = "n", output = true }}
           launch = [{{ kernel = "{kernel}", grid = "ceil(n / 128)", block = 128, args = ["x", "y", "n"] }}]
           oracle.ranges.n = [1, 5000]
           {oracle}
        "#
    )
}

fn artifact(manifest: &str) -> Scratch {
    Scratch::with(&[
        ("kernels.cu", KERNELS),
        ("reference.cpp", REFERENCE),
        ("kernelseal.toml", manifest),
    ])
}

#[test]
fn mistakes_are_named_before_a_gpu_is_looked_for() {
    let scratch = artifact(&bench("twice", COMPILED));
    scratch
        .run("oracle --bench twise")
        .exits(2)
        .says("did you mean twice?");
    scratch
        .run("oracle --case n=3")
        .exits(2)
        .says("SHAPE:VALUES:SEED");
    scratch.write("kernelseal.toml", "[[bench]]\nrun = \"true\"\n");
    scratch
        .run("oracle")
        .exits(2)
        .says("no bench declares a reference");
}

#[test]
fn a_reference_is_part_of_what_must_be_committed() {
    let manifest = bench("twice", r#"oracle.reference = "../shared.cpp""#);
    let scratch = Scratch::with(&[
        ("a/kernels.cu", KERNELS),
        ("a/kernelseal.toml", &manifest),
        ("shared.cpp", ""),
    ]);
    scratch.write("shared.cpp", REFERENCE);
    scratch
        .run("freeze a")
        .exits(2)
        .says("shared.cpp has changes that are not committed");
}

mod mock {
    use super::*;
    use crate::mock_driver::mocked;

    /// The mock runs its own kernel of each name, which copies. Only the compiler sees these.
    const SOURCE: &str = "\
__device__ unsigned retired;
__device__ float parts[64], total;
__global__ void copy(const float* x, float* y, int n) {
    parts[blockIdx.x] = y[0] = x[0];
    // __threadfence();
    if (atomicAdd(&retired, 1) == gridDim.x - 1)
        total = parts[0] + parts[1];
}
__global__ void reads_past_the_end(const float* x, float* y, int n) { y[0] = x[n]; }
";

    fn copying(kernels: &[&str]) -> Scratch {
        let (scratch, oracle) = (mocked(), format!("{COMPILED}\noracle.cases = 16"));
        let manifest = String::from_iter(kernels.iter().map(|kernel| bench(kernel, &oracle)));
        let reference = REFERENCE.replace("2 * ", "");
        scratch.commit(&[
            ("kernels.cu", SOURCE),
            ("reference.cpp", &reference),
            ("kernelseal.toml", &manifest),
        ]);
        scratch
    }

    #[test]
    #[ignore = "needs nvcc and g++ 12"]
    fn a_missing_fence_stops_a_freeze_until_it_is_added_or_allowed() {
        let scratch = copying(&["copy"]);
        scratch
            .run("freeze --runs 1")
            .exits(1)
            .says("missing fence")
            .says("the store on line 4 and the signal to other blocks on line 6");
        scratch.write(
            "kernelseal.toml",
            scratch.read("kernelseal.toml") + "oracle.allow_unfenced = true",
        );
        scratch.run("oracle --no-sanitizer").exits(0);
        scratch.sh("git checkout -q . && sed -i 's|// ||' kernels.cu");
        scratch.run("oracle --no-sanitizer").exits(0);
    }

    #[test]
    #[ignore = "needs nvcc and g++ 12"]
    fn a_sanitizer_fails_the_kernel_that_it_blames_and_none_where_it_cannot_run() {
        let mut scratch = copying(&["reads_past_the_end", "copy"]);
        scratch.sh("sed -i 's|// ||' kernels.cu");
        let path = format!(
            "{}:{}",
            scratch.outside("bin").display(),
            std::env::var("PATH").unwrap()
        );
        scratch.set("PATH", path);
        let stand_in = |scratch: &Scratch, then: &str| {
            let skip = "until [ \"$1\" = --log-file ]; do shift; done; log=$2; shift 2";
            scratch.write(
                "../bin/compute-sanitizer",
                format!("#!/bin/sh\n{skip}\n{then}\n"),
            );
        };
        stand_in(&scratch, "MOCK_SANITIZER=$log exec \"$@\"");
        let report = scratch.run("oracle --format json").exits(1).json();
        let [blamed, clean] = [0, 1].map(|at| &report["benches"][at]["failure"]);
        let said = "compute-sanitizer: Invalid __global__ read of size 4 bytes; at reads_past_the_end()+0x70";
        assert!(blamed["detail"] == said && clean.is_null(), "{report:#}");

        stand_in(
            &scratch,
            "echo '========= Error: Device not supported.' >$log; exit 255",
        );
        scratch
            .run("oracle --bench reads_past_the_end")
            .exits(0)
            .says("could not finish its check: Error: Device not supported.");
    }
}

mod gpu {
    use serde_json::Value;

    use super::*;
    use crate::scratch::project;

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn a_kernel_that_is_right_only_on_the_timed_shape_is_refused_and_its_case_replays() {
        let scratch = artifact(&bench("whole_warps", COMPILED));
        scratch.run("oracle --allclose").exits(0);
        scratch
            .run("freeze -o a.kseal")
            .exits(1)
            .says("whole_warps.oracle")
            .says("--case n=1:");
        assert!(!scratch.path("a.kseal").exists());
        let failure =
            scratch.run("oracle --format json").exits(1).json()["benches"][0]["failure"].clone();
        let replay = failure["replay"]
            .as_str()
            .unwrap()
            .strip_prefix("kernelseal ")
            .unwrap();
        scratch
            .run(replay)
            .exits(1)
            .says(failure["detail"].as_str().unwrap());
        let finding =
            scratch.run("oracle --format sarif").exits(1).json()["runs"][0]["results"][0].clone();
        assert_eq!(
            finding["locations"][0]["physicalLocation"]["region"]["startLine"],
            7
        );
    }

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn a_read_out_of_bounds_is_caught_even_where_a_maximum_passes_over_nan() {
        artifact(&bench("peeks", COMPILED))
            .run("oracle")
            .exits(1)
            .says("a read out of bounds");
    }

    #[test]
    #[ignore = "needs a GPU, nvcc and compute-sanitizer"]
    fn only_the_sanitizer_sees_a_read_out_of_bounds_whose_value_is_thrown_away() {
        let scratch = artifact(&(bench("discards", COMPILED) + &bench("twice", COMPILED)));
        scratch.run("oracle --seed 1 --no-sanitizer").exits(0);
        let report = scratch.run("oracle --seed 1 --format json").exits(1).json();
        let [blamed, clean] = [0, 1].map(|at| &report["benches"][at]["failure"]);
        let said = blamed["detail"].as_str().unwrap();
        assert!(
            said.starts_with("compute-sanitizer: Invalid __global__ read") && clean.is_null(),
            "{report:#}"
        );
    }

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn a_race_between_blocks_shows_on_one_large_shape_and_again_in_its_replay() {
        let scratch = Scratch::new();
        scratch.commit_copies(&[
            "kernels/corpus/races.cu",
            "kernels/corpus/common.cuh",
            "kernels/corpus/reference.cpp",
        ]);
        scratch.write(
            "kernelseal.toml",
            r#"[[bench]]
               name = "sum"
               source = "kernels/corpus/races.cu"
               buffers.x = { type = "f32", len = 1048576, seed = 1 }
               buffers.y = { type = "f32", len = 1, output = true }
               launch = [{ kernel = "sum_cleared_by_one_block", grid = 4096, block = 256, args = ["x", "y", 1048576] }]
               oracle = { reference = "kernels/corpus/reference.cpp", function = "row_sum", args = ["x", "y", 1, 1048576] }"#,
        );
        let failure =
            scratch.run("oracle --format json").exits(1).json()["benches"][0]["failure"].clone();
        let replay = failure["replay"]
            .as_str()
            .unwrap()
            .strip_prefix("kernelseal ")
            .unwrap();
        scratch.run(replay).exits(1).says("a race");
    }

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn the_staggered_builds_own_cost_is_not_taken_for_a_hang() {
        artifact(&bench("dawdles", &format!("{COMPILED}\ntimeout = 0.15")))
            .run("oracle --seed 1 --no-sanitizer")
            .exits(0);
    }

    #[test]
    #[ignore = "needs a GPU, nvcc and compute-sanitizer"]
    fn a_launch_that_the_sanitizer_all_but_stops_is_given_up_with_a_warning() {
        artifact(&bench("dawdles", COMPILED))
            .run("oracle --seed 1")
            .exits(0)
            .says("could not finish its check: a launch took over 30 s");
    }

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn a_fault_and_a_hang_name_their_case_and_later_benches_are_still_judged() {
        let hasty = format!("{COMPILED}\ntimeout = 0.5");
        let scratch = artifact(
            &[
                bench("traps", COMPILED),
                bench("spins", &hasty),
                bench("twice", COMPILED),
            ]
            .concat(),
        );
        let benches = scratch.run("oracle --format json").exits(1).json()["benches"].clone();
        for (at, kind) in ["fault", "hang"].into_iter().enumerate() {
            assert_eq!(benches[at]["failure"]["kind"], kind);
            assert!(
                benches[at]["failure"]["case"]
                    .as_str()
                    .unwrap()
                    .starts_with("n=129:")
            );
        }
        assert_eq!(benches[2]["passed"], true);
    }

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn a_rerun_replays_the_seeds_and_without_a_compiler_cannot_tell() {
        let mut scratch = artifact(&bench("twice", COMPILED));
        let frozen = scratch
            .run("freeze --runs 2 -o a.kseal --format json")
            .exits(0);
        assert_eq!(frozen.number("twice.oracle")["class"], "exact");
        let seeds = |report: Value| {
            report["correctness"][0]["seeds"]
                .as_array()
                .unwrap()
                .clone()
        };
        let rerun = scratch
            .run("rerun a.kseal --yes -o b.kseal --format json")
            .says("compile c++ reference.cpp");
        assert_eq!(rerun.number("twice.oracle")["outcome"], "held");
        let (first, second) = (
            seeds(frozen.json()),
            seeds(scratch.run("show b.kseal --format json").exits(0).json()),
        );
        assert!(second.len() == 2 && second[0] == first[0] && second[1] != first[0]);

        scratch.set("PATH", scratch.outside("tmp"));
        let bare = scratch
            .run("rerun a.kseal --yes --frozen-code --format json")
            .exits(3)
            .says("C++ compiler");
        assert_eq!(bare.number("twice.oracle")["outcome"], "inconclusive");
        assert_eq!(bare.number("twice.registers")["outcome"], "held");
    }

    #[test]
    #[ignore = "needs a GPU, nvcc and NumPy"]
    fn a_command_is_a_reference_and_a_disagreement_in_a_rerun_is_broken() {
        let script = "import os, sys, numpy\nfor at in sys.argv[1:]:\n    numpy.save(at + \
                      '/out/y.npy', int(os.environ['FACTOR']) * numpy.load(at + '/in/x.npy'))\n";
        let manifest = format!(
            "pass_env = [\"FACTOR\"]\n{}",
            bench("twice", r#"oracle.command = "python3 twice.py""#)
        );
        let mut scratch = artifact(&manifest);
        scratch.commit(&[("twice.py", script)]);
        scratch.set("FACTOR", "2");
        scratch.run("freeze --runs 2 -o a.kseal").exits(0);
        scratch.set("FACTOR", "3");
        let rerun = scratch.run("rerun a.kseal --yes --format json").exits(1);
        assert_eq!(rerun.number("twice.oracle")["outcome"], "broken");
    }

    /// One seed; `benches/corpus.py` makes the table of many.
    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn every_planted_bug_of_the_corpus_is_caught_and_no_correct_kernel_is_flagged() {
        let judge = |flags: &str| -> Vec<(String, bool)> {
            let line = format!(
                "oracle '{}' --format json {flags}",
                project("artifacts/corpus")
            );
            let benches = Scratch::new().run(&line).exits(1).json()["benches"].clone();
            let outcome = |bench: &Value| {
                (
                    bench["bench"].as_str().unwrap().into(),
                    bench["passed"] == true,
                )
            };
            benches.as_array().unwrap().iter().map(outcome).collect()
        };
        let misjudged: Vec<_> = judge("--seed 11")
            .into_iter()
            .filter(|(name, passed)| name.starts_with("bug-") == *passed)
            .collect();
        assert_eq!(misjudged, []);
        let bugs = judge("--allclose --bench bug-*");
        assert!(
            2 * bugs.iter().filter(|(_, passed)| *passed).count() >= bugs.len(),
            "{bugs:?}"
        );
    }
}
