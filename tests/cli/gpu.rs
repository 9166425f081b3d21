//! What only a real GPU can show: `cargo test --release --test cli gpu:: -- --ignored`.
//!
//! Every test here takes its turn on the GPU through kernelseal's own lock, so they may run side by
//! side.

mod python;
mod witness;

use crate::scratch::{Scratch, project};

pub const DAY07: [&str; 3] = [
    "artifacts/day07/kernelseal.toml",
    "kernels/preprocess.cu",
    "kernels/preprocess_reference.cpp",
];

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(project(&format!("tests/fixtures/gpu/{name}"))).unwrap()
}

fn bench(name: &str, rest: &str) -> String {
    format!("[[bench]]\nname = \"{name}\"\nsource = \"cases.cu\"\nsamples = 20\n{rest}\n")
}

/// A bench that gives a kernel 1000 floats in and 1000 out.
fn simple(name: &str, kernel: &str) -> String {
    bench(
        name,
        &format!(
            r#"buffers.x = {{ type = "f32", len = 1000, seed = 1 }}
               buffers.y = {{ type = "f32", len = 1000, output = true }}
               launch = [{{ kernel = "{kernel}", grid = 4, block = 256, args = ["x", "y", 1000] }}]"#
        ),
    )
}

fn cases(manifest: &str) -> Scratch {
    Scratch::with(&[
        ("cases.cu", &fixture("cases.cu")),
        ("kernelseal.toml", manifest),
    ])
}

fn sha256(bytes: impl IntoIterator<Item = u8>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(
        bytes.into_iter().collect::<Vec<_>>(),
    ))
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn day07_reproduces_and_its_cubins_run_without_a_toolkit() {
    let mut scratch = Scratch::new();
    scratch.commit_copies(&DAY07);
    let frozen = scratch
        .run("freeze artifacts/day07 -o a.kseal --format json")
        .exits(0);
    for (name, class) in [
        ("fused.parity", "exact"),
        ("fused.registers", "exact"),
        ("fused.blocks", "exact"),
        ("fused.time", "within-noise"),
        ("fused.worst", "not-promised"),
    ] {
        assert_eq!(frozen.number(name)["class"], class, "{name}");
    }
    assert!(frozen.number("speedup")["value"].as_f64().unwrap() > 1.0);
    assert!(
        frozen.json()["conditions"]["sm_clock_mhz"]
            .as_f64()
            .unwrap()
            > 300.0
    );
    scratch
        .run("rerun a.kseal --yes")
        .exits(0)
        .says("same board");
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

/// Commits day07's kernels with one more line at the end of the fused one.
fn commit_fused_ending_in(scratch: &Scratch, line: &str) {
    let source = std::fs::read_to_string(project(DAY07[1])).unwrap();
    scratch.commit(&[(
        DAY07[1],
        &format!(
            "{}    {line}\n}}\n",
            source.trim_end().strip_suffix('}').unwrap()
        ),
    )]);
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_fused_kernel_a_tenth_slower_breaks_its_time_and_nothing_of_the_other_path() {
    let scratch = Scratch::new();
    scratch.commit_copies(&DAY07);
    let freeze = |file: &str| {
        let frozen = scratch
            .run(&format!(
                "freeze artifacts/day07 --runs 5 --force -o {file} --format json"
            ))
            .exits(0);
        frozen.number("fused.time")["value"].as_f64().unwrap()
    };
    let (before, mut cycles) = (freeze("a.kseal"), 700.0);
    // How many idle cycles make a tenth depends on the chip.
    let found = (0..4).any(|_| {
        commit_fused_ending_in(
            &scratch,
            &format!("for (unsigned at = clock(); unsigned(clock()) - at < {cycles:.0};);"),
        );
        let slower = freeze("b.kseal") / before - 1.0;
        println!("{cycles:.0} cycles: {:.1}% slower", 100.0 * slower);
        cycles *= (0.1 / slower.max(0.02)).powf(0.8);
        (0.08..0.125).contains(&slower)
    });
    assert!(found, "no delay made it about a tenth slower");
    let diff = scratch.run("diff a.kseal b.kseal --format json").exits(1);
    assert_eq!(
        diff.those("outcome", "broken"),
        ["fused.time", "fused.bandwidth", "speedup"]
    );
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn one_changed_output_value_is_caught_by_the_oracle_by_parity_and_by_the_digest_alone() {
    let scratch = Scratch::new();
    scratch.commit_copies(&DAY07);
    let drop_lines = |start: &str| {
        let manifest = scratch.read(DAY07[0]);
        let kept: Vec<_> = manifest
            .lines()
            .filter(|line| !line.starts_with(start))
            .collect();
        scratch.commit(&[(DAY07[0], &kept.join("\n"))]);
    };
    scratch
        .run("freeze artifacts/day07 --runs 5 -o a.kseal")
        .exits(0);
    commit_fused_ending_in(
        &scratch,
        "if (x == 5 && y == 7) out[7 * w + 5] = __float2half_rn(0.25f);",
    );
    scratch
        .run("freeze artifacts/day07 --runs 1")
        .exits(1)
        .says("fused.oracle: failed check");

    drop_lines("oracle.");
    scratch
        .run("freeze artifacts/day07 --runs 1")
        .exits(1)
        .says("1 of 921600 elements differ from three; out[4485] is 0.25");

    drop_lines("parity");
    scratch
        .run("freeze artifacts/day07 --runs 5 -o b.kseal")
        .exits(0);
    let diff = scratch.run("diff a.kseal b.kseal --format json").exits(1);
    assert_eq!(
        (
            diff.number("fused.digest")["outcome"].as_str(),
            diff.number("three.digest")["outcome"].as_str()
        ),
        (Some("broken"), Some("held"))
    );
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn every_type_of_buffer_arrives_as_it_was_generated() {
    let types = [
        ("u8", "unsigned char"),
        ("i32", "int"),
        ("u32", "unsigned"),
        ("i64", "long long"),
        ("f16", "__half"),
        ("bf16", "__nv_bfloat16"),
        ("f32", "float"),
        ("f64", "double"),
        ("e4m3", "char"),
    ];
    let copy = |(dtype, cpp): &(&str, &str)| {
        simple(dtype, &format!("copy<{cpp}>"))
            .replace("type = \"f32\"", &format!("type = \"{dtype}\""))
            .replace("1000", "999")
    };
    let scratch = cases(&types.iter().map(copy).collect::<String>());
    let (ran, inputs) = (
        scratch.run("run --runs 1 --format json").exits(0),
        scratch.run("inputs").exits(0).stdout,
    );
    for (dtype, _) in types {
        assert!(
            inputs.contains(&format!(
                "{}  {dtype}.x",
                ran.number(&format!("{dtype}.digest"))["value"]
                    .as_str()
                    .unwrap()
            )),
            "{dtype}"
        );
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn kernels_of_every_shape_compute_what_they_should() {
    let one = |name: &str, dtype: &str, kernel: &str, more: &str| {
        bench(
            name,
            &format!(
                "buffers.y = {{ type = \"{dtype}\", len = 1, output = true }}\nlaunch = [{{ \
                 kernel = \"{kernel}\", grid = 1, block = 1, args = [\"y\"{more}] }}]"
            ),
        )
    };
    let manifest = [
        one("scalars", "f32", "plain", ", 0.5, 0.25, -3, 2, true, 200"),
        one("mangled", "f32", "_Z10overloadedPf", ""),
        one("overload", "i32", "overloaded(int*)", ""),
        bench(
            "reverse",
            r#"sweep.size = [32, 64]
            cache = "warm"
            buffers.x = { type = "f32", len = "size", fill = "i" }
            buffers.y = { type = "f32", len = "size", output = true }
            launch = [{ kernel = "inner::reverse<{size}>", grid = 1, block = "size", shared = "60 KiB", args = ["x", "y"] }]"#,
        ),
        bench(
            "saxpy",
            r#"flops = 4
            buffers.x = { type = "f32", file = "x.npy" }
            buffers.y = { type = "f32", len = 2, fill = 1, output = true }
            launch = [{ kernel = "saxpy", grid = 1, block = 32, args = ["x", "y", 2, 2] }]"#,
        ),
        bench(
            "spills",
            r#"buffers.x = { type = "f32", len = 128, fill = 0.01 }
            buffers.y = { type = "f32", len = 32, output = true }
            launch = [{ kernel = "spills", grid = 1, block = 32, args = ["x", "y"] }]"#,
        ),
        simple("unsteady", "unsteady"),
    ];
    let scratch = cases(&manifest.concat());
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }\n";
    scratch.write(
        "x.npy",
        [
            b"\x93NUMPY\x01\x00",
            &[header.len() as u8, 0][..],
            header.as_bytes(),
            &3f32.to_le_bytes(),
            &4f32.to_le_bytes(),
        ]
        .concat(),
    );
    let ran = scratch.run("run --runs 2 --format json").exits(0);
    let floats = |values: &[f32]| sha256(values.iter().flat_map(|value| value.to_le_bytes()));
    assert_eq!(ran.number("scalars.digest")["value"], floats(&[200.75]));
    assert_eq!(ran.number("mangled.digest")["value"], floats(&[1.0]));
    assert_eq!(ran.number("overload.digest")["value"], sha256([0xff; 4]));
    assert_eq!(
        ran.number("reverse[size=64].digest")["value"],
        floats(&(0..64u8).rev().map(f32::from).collect::<Vec<_>>())
    );
    assert_eq!(ran.number("reverse[size=32].shared")["value"], 61440);
    assert_eq!(ran.number("saxpy.digest")["value"], floats(&[7.0, 9.0]));
    assert_eq!(ran.number("saxpy.flops")["unit"], "GFLOP/s");
    assert!(ran.number("spills.spills")["value"].as_f64().unwrap() > 0.0);
    assert_eq!(ran.number("unsteady.digest")["class"], "not-promised");
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn each_way_of_going_wrong_is_reported_as_what_it_is() {
    assert_each_wrong_kernel_is_named(Scratch::new());
}

pub fn assert_each_wrong_kernel_is_named(scratch: Scratch) {
    let wrong = [
        ("faults", "fault"),
        ("skips_the_last", "unwritten-output"),
        ("overruns", "out-of-bounds"),
        ("copies_one_too_many", "out-of-bounds"),
        ("hangs", "hang"),
        ("scribbles", "changed-input"),
    ];
    let manifest: String = wrong
        .iter()
        .map(|(kernel, _)| simple(kernel, kernel) + "timeout = 1\n")
        .collect();
    scratch.commit(&[
        ("cases.cu", &fixture("cases.cu")),
        (
            "kernelseal.toml",
            &(manifest + &simple("fine", "copy<float>")),
        ),
    ]);
    let ran = scratch
        .run("run --format json")
        .exits(1)
        .says("illegal memory access")
        .says("the first at 999")
        .says("y[1000] was written");
    let found: Vec<_> = ran.json()["failures"]
        .as_array()
        .unwrap()
        .iter()
        .map(|failure| (failure["name"].clone(), failure["kind"].clone()))
        .collect();
    assert_eq!(found, wrong.map(|(name, kind)| (name.into(), kind.into())));
    assert_eq!(ran.number("fine.time")["timer"], "gated");
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_manifest_that_does_not_fit_its_kernel_says_how() {
    let fine = simple("a", "copy<float>");
    for (manifest, words) in [
        (simple("a", "kopy"), "no one kernel named kopy"),
        (
            fine.replace(", 1000] }]", "] }]"),
            "takes 3 arguments, and `args` gives 2",
        ),
        (
            fine.replace("block = 256", "block = 4096"),
            "block [4096, 1, 1]",
        ),
        (
            fine.replace("len = 1000, seed", "len = 1e12, seed"),
            "and this GPU has",
        ),
    ] {
        cases(&manifest).run("run").exits(2).says(words);
    }
}

#[test]
#[ignore = "needs a GPU, nvcc and make"]
fn a_makefile_program_is_frozen_unchanged_with_its_kernels_costs() {
    let scratch = Scratch::with(&[
        ("bench.cu", &fixture("bench.cu")),
        (
            "Makefile",
            "bench: bench.cu\n\tnvcc -arch=$(KERNELSEAL_ARCH) -o $@ $<\n",
        ),
    ]);
    let frozen = scratch
        .run("freeze --build make -o a.kseal --format json -- ./bench")
        .exits(0);
    assert_eq!(
        (
            frozen.number("time_ms")["uses"].as_str(),
            frozen.number("churn.registers")["class"].as_str()
        ),
        (Some("gpu"), Some("exact"))
    );
    scratch.run("rerun a.kseal --yes").exits(0);

    scratch.write(
        "kernelseal.toml",
        "[[bench]]\nrun = \"./bench\"\nbuild = \"make\"\nthreads = { churn = 256 }\n",
    );
    assert_eq!(
        scratch
            .run("run --runs 1 --format json")
            .exits(0)
            .number("churn.occupancy")["value"],
        100
    );
    scratch
        .run("run --runs 1 --build 'nvcc -arch=compute_75 -o bench bench.cu' -- ./bench")
        .exits(0)
        .says("JIT");
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_tuning_iteration_is_frozen_with_its_speedup_over_the_baseline() {
    let scratch = Scratch::new();
    let folder = |sort: &str| format!("tuning/gpu/cuda/{sort}/f32_2M/model");
    for (iteration, rounds) in [("iter000", 4096), ("iter007", 2048)] {
        let (source, program) = (
            format!("{}/{iteration}_tag.cu", folder("srcs")),
            format!("{}/{iteration}", folder("bin")),
        );
        scratch.write(&source, fixture("bench.cu"));
        scratch.write(
            &format!("{}/build_{iteration}.sh", folder("cmd")),
            format!(
                "nvcc -arch=native -DROUNDS={rounds} -o {program} {source} 2>&1 | tee \
                 {}/build_{iteration}.txt\n",
                folder("perf")
            ),
        );
        scratch.write(
            &format!("{}/run_{iteration}.sh", folder("cmd")),
            format!(
                "{program} | tee {}/timing_{iteration}.txt\n",
                folder("perf")
            ),
        );
    }
    scratch.commit(&[]);
    let frozen = scratch
        .run(&format!(
            "freeze {}/iter007_tag.cu --runs 5 -o a.kseal --format json",
            folder("srcs")
        ))
        .exits(0);
    assert!((1.8..2.1).contains(&frozen.number("speedup")["value"].as_f64().unwrap()));
    assert_eq!(frozen.number("iter007.churn.registers")["class"], "exact");
    scratch.run("rerun a.kseal --yes").exits(0);
}

#[test]
#[ignore = "needs a GPU with tensor cores, and nvcc"]
fn a_silent_fallback_in_the_fast_arm_fails_the_freeze() {
    let scratch = Scratch::new();
    scratch.commit_copies(&["artifacts/gemm-ab/kernelseal.toml", "kernels/gemm_ab.cu"]);
    scratch
        .run("freeze artifacts/gemm-ab --env GEMM_NO_TENSOR_CORES=1 --runs 1")
        .exits(1)
        .says("wrong tactic: it ran scalar, and this arm must run tensor-core");
}
