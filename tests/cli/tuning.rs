//! Freezing an iteration of an auto-tuner's tree.

use crate::scratch::Scratch;

#[test]
fn a_tuning_iteration_is_frozen_in_one_command_and_may_forbid_libraries() {
    let folder = |sort: &str| format!("tuning/H100/cuda/{sort}/f16_512/model");
    let scratch = Scratch::new();
    for (iteration, figures) in [
        ("iter000", "TFLOPS: 100.000\\ntime_ms: 8.0000"),
        ("iter003", "TFLOPS: 125.000   time_ms: 6.4000"),
    ] {
        scratch.write(
            &format!("{}/{iteration}_tiled.cu", folder("srcs")),
            "void launch() { mine<<<1, 1>>>(); }\nint main() { cublasGemmEx(); }",
        );
        scratch.write(
            &format!("{}/build_{iteration}.sh", folder("cmd")),
            format!(
                "echo 'printf \"VERIFY: PASS\\n{figures}\\n\"' > {}/{iteration}",
                folder("bin")
            ),
        );
        scratch.write(
            &format!("{}/run_{iteration}.sh", folder("cmd")),
            format!(
                "sh {}/{iteration} | tee {}/timing_{iteration}.txt",
                folder("bin"),
                folder("perf")
            ),
        );
    }
    scratch.commit(&[]);
    let source = format!("{}/iter003_tiled.cu", folder("srcs"));
    assert_eq!(
        scratch
            .run(&format!("freeze {source} -o a.kseal --format json"))
            .exits(0)
            .number("speedup")["value"],
        1.25
    );
    scratch
        .run("rerun a.kseal --yes")
        .exits(0)
        .says("is against: cuBLAS (iter000)");

    scratch.write(
        &format!("{}/iter000_tiled.cu", folder("srcs")),
        "// Not cublasGemmEx().\nint main() { naive<<<1, 1>>>(); }",
    );
    scratch
        .run(&format!("run {source} --runs 1"))
        .exits(0)
        .says("is against: the first iteration (iter000)");

    scratch.run(&format!("init {source}")).exits(0);
    let written = scratch.read("kernelseal.toml");
    for (function, code, words) in [
        ("launch", 0, "iter003.own_code"),
        ("main", 1, "cublasGemmEx on line 2"),
    ] {
        scratch.commit(&[(
            "kernelseal.toml",
            &written.replace(
                "\n[numbers]",
                &format!(
                    "forbid = {{ source = '{source}', functions = ['{function}'] }}\n[numbers]"
                ),
            ),
        )]);
        scratch.run("freeze").exits(code).says(words);
    }
}
