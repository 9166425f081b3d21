//! Python callables as benches, and their oracle. The GPU here is the mock driver's.

use crate::mock_driver::mocked;
use crate::scratch::{Ran, Scratch, project};

const SUM: &str = "\
import kernelseal

@kernelseal.bench(sweep={'n': [20000, 40000]})
def total(n):
    return kernelseal.Case(lambda n: sum(range(n)), n, reference=lambda n: n * (n - 1) // 2, flops=n)
";

/// Its clock moves only when a case tells it to.
const ON_THE_MOCK: &str = "\
import ctypes, kernelseal
driver = ctypes.CDLL('libcuda.so')
def work(ms):
    driver.mock_work(ctypes.c_double(ms))

@kernelseal.bench
def queued():
    return kernelseal.Case(lambda: work(0.05), baseline=lambda: work(0.1), gpu=True, bytes=1e6)

@kernelseal.bench
def waits():
    return kernelseal.Case(lambda: (work(0.2), driver.cuCtxSynchronize()), gpu=True)
";

fn failures(ran: &Ran) -> Vec<String> {
    let line = |it: &serde_json::Value| {
        ["name", "kind", "detail"]
            .map(|key| it[key].as_str().unwrap())
            .join(": ")
    };
    ran.json()["failures"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
#[ignore = "needs Python"]
fn a_file_of_callables_is_frozen_with_its_sweep_its_oracle_and_its_python() {
    let scratch = Scratch::with(&[("bench.py", SUM)]);
    let frozen = scratch
        .run("freeze bench.py --runs 2 --budget 0 -o a.kseal --format json")
        .exits(0);
    assert_eq!(frozen.number("total[n=20000].oracle")["value"], "pass");
    assert_eq!(frozen.number("total[n=40000].arguments")["value"], "40000");
    assert_eq!(frozen.number("total[n=40000].time")["timer"], "host");
    assert!(
        frozen.json()["conditions"]["python"]
            .as_str()
            .unwrap()
            .starts_with("3.")
    );
    let rerun = scratch.run("rerun a.kseal --yes --format json");
    assert_eq!(rerun.number("total[n=40000].oracle")["outcome"], "held");

    scratch.commit(&[("bench.py", &SUM.replace("range(n)", "range(n + 1)"))]);
    scratch
        .run("freeze bench.py -o b.kseal")
        .exits(1)
        .says("not 199990000");
    assert!(!scratch.path("b.kseal").exists());
}

#[test]
#[ignore = "needs Python"]
fn each_way_to_fail_is_told_with_its_line_and_the_other_cases_go_on() {
    let bodies = [
        "1 / 0",
        "time.sleep(60)",
        "ctypes.string_at(0)",
        "bytearray(1 << 60)",
        "7",
    ];
    let case = |(at, body)| {
        format!("@kernelseal.bench\ndef c{at}(): return kernelseal.Case(lambda: {body})\n")
    };
    let cases: String = bodies.iter().enumerate().map(case).collect();
    let scratch = Scratch::with(&[(
        "bench.py",
        &format!("import ctypes, kernelseal, time\n{cases}"),
    )]);
    let ran = scratch
        .run("run bench.py --runs 1 --timeout 4 --format json")
        .exits(1);
    let expected = [
        "c0: exception: bench.py:3: ZeroDivisionError",
        "c1: hang: bench.py:5: it did not finish within 4 s",
        "c2: fault: bench.py:7: it crashed: SIGSEGV",
        "c3: exception: bench.py:9: MemoryError",
    ];
    let told = failures(&ran);
    assert_eq!(told.len(), expected.len(), "{told:?}");
    assert!(
        told.iter()
            .zip(expected)
            .all(|(it, start)| it.starts_with(start)),
        "{told:?}"
    );
    assert!(ran.number("c4.time")["value"].is_number());

    for (text, said) in [
        ("def f(:\n", "bench.py:1: SyntaxError"),
        ("x = 1\n", "declares no bench"),
    ] {
        scratch.write("bench.py", text);
        scratch.run("run bench.py").exits(2).says(said);
    }
}

#[test]
#[ignore = "needs Python and g++ 12"]
fn a_case_is_timed_behind_the_gate_unless_it_waits_for_the_gpu() {
    let scratch = mocked();
    scratch.commit(&[("bench.py", ON_THE_MOCK)]);
    let frozen = scratch
        .run("freeze bench.py --runs 3 --no-witness -o a.kseal --format json")
        .exits(0);
    for (name, timer, value) in [
        ("queued.time", "gated", 50.0),
        ("waits.time", "events", 200.0),
    ] {
        assert_eq!(frozen.number(name)["timer"], timer);
        assert_eq!(frozen.number(name)["value"].as_f64(), Some(value));
    }
    assert_eq!(frozen.number("queued.speedup")["value"].as_f64(), Some(2.0));
    frozen.says("waits waits for the GPU");
    scratch.run("rerun a.kseal --yes").exits(0);

    scratch.write("bench.py", ON_THE_MOCK.replace("work(0.05)", "work(0.052)"));
    let compared = scratch
        .run("compare HEAD bench.py --no-witness --format json")
        .exits(1);
    assert_eq!(compared.number("queued.time")["outcome"], "slower");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn the_oracle_passes_each_correct_callable_and_catches_each_wrong_or_cheating_one() {
    let scratch = Scratch::new();
    for (file, count, passed) in [
        ("correct", 14, true),
        ("wrong", 15, false),
        ("cheating", 12, false),
    ] {
        let path = project(&format!("tests/fixtures/python/{file}.py"));
        scratch.write("bench.py", std::fs::read(path).unwrap());
        let report = scratch.run("oracle bench.py --seed 7 --format json").json();
        let benches = report["benches"].as_array().unwrap();
        assert_eq!(benches.len(), count);
        for bench in benches {
            assert_eq!(bench["failure"].is_null(), passed, "{bench:#}");
            if let Some(replay) = bench["failure"]["replay"]
                .as_str()
                .filter(|it| it.contains("n="))
            {
                scratch
                    .run(replay.strip_prefix("kernelseal ").unwrap())
                    .exits(1);
            }
        }
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_gpu_mode_task_runs_as_it_is() {
    let reference = "import numpy\ndef generate_input(size, seed):\n    return \
                     numpy.random.default_rng(seed).random(size), numpy.zeros(size)\n\
                     def ref_kernel(data):\n    return data[0] * 2\n";
    let submission =
        "def custom_kernel(data):\n    x, out = data\n    out[...] = x + x\n    return out\n";
    let task =
        "tests:\n  - {\"size\": 3, \"seed\": 1}\nbenchmarks:\n  - {\"size\": 4096, \"seed\": 2}\n";
    let scratch = Scratch::with(&[
        ("reference.py", reference),
        ("submission.py", submission),
        ("task.yml", task),
    ]);
    let ran = scratch
        .run("run submission.py --runs 2 --format json")
        .exits(0);
    assert_eq!(
        ran.number("kernel[size=4096,seed=2].oracle")["value"],
        "pass"
    );
    assert!(ran.number("kernel[size=4096,seed=2].speedup")["value"].is_number());

    // The reference may write the buffer where the submission does not, and return a view of it.
    let writes = reference.replace(
        "return data[0] * 2",
        "return numpy.multiply(data[0], 2, data[1])[:]",
    );
    scratch.write("reference.py", writes);
    for (body, exit) in [
        ("return d[0] + d[0]", 0),
        ("return numpy.add(d[0], d[0], d[1]).reshape(-1)", 0),
        (
            "return numpy.add(d[0], d[0], d[1]) if next(calls) == 0 else d[1]",
            1,
        ),
    ] {
        let head = "import itertools, numpy\ncalls = itertools.count()\ndef custom_kernel(d):";
        scratch.write("submission.py", format!("{head} {body}\n"));
        scratch.run("oracle submission.py").exits(exit);
    }
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn with_pytorch_a_kernelbench_file_runs_as_it_is() {
    let problem = "import torch\nclass Model(torch.nn.Module):\n    def __init__(self, width):\n        \
                   super().__init__()\n        self.layer = torch.nn.Linear(width, width)\n    \
                   def forward(self, x):\n        return torch.relu(self.layer(x))\n\
                   class ModelNew(Model):\n    def forward(self, x):\n        \
                   return self.layer(x).clamp(min=0)\n\
                   def get_inputs():\n    return [torch.randn(32, 64)]\n\
                   def get_init_inputs():\n    return [64]\n";
    let scratch = Scratch::with(&[("problem.py", problem)]);
    let ran = scratch
        .run("run problem.py --runs 2 --format json")
        .exits(0);
    assert_eq!(ran.number("model.oracle")["value"], "pass");
    assert!(ran.json()["conditions"]["packages"]["torch"].is_string());
    scratch.write("problem.py", problem.replace("min=0", "min=0, max=6"));
    scratch.run("oracle problem.py").exits(1).says("is 6, not");
}

#[test]
#[ignore = "needs Python with PyTorch and JAX"]
fn with_pytorch_and_jax_each_callable_gets_the_verdict_in_its_name() {
    let scratch = Scratch::new();
    for (file, count) in [("libraries", 27), ("arguments", 32)] {
        let path = project(&format!("tests/fixtures/python/{file}.py"));
        scratch.write("bench.py", std::fs::read(path).unwrap());
        let report = scratch.run("oracle bench.py --seed 7 --format json").json();
        let benches = report["benches"].as_array().unwrap();
        assert_eq!(benches.len(), count);
        for bench in benches {
            let is_right = bench["bench"].as_str().unwrap().starts_with("right");
            let expected = (!is_right).then_some("check");
            assert_eq!(bench["failure"]["kind"].as_str(), expected, "{bench:#}");
        }
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_crash_in_one_of_the_oracles_shapes_names_that_shape() {
    let bench = "import kernelseal, numpy, os\n\
                 @kernelseal.bench(sweep={'n': [64]}, ranges={'n': (3, 64)})\n\
                 def odd(n):\n    \
                 f = lambda x: os.abort() if len(x) == 3 else x + x\n    \
                 return kernelseal.Case(f, numpy.ones(n), reference=lambda x: 2 * x)\n";
    let scratch = Scratch::with(&[("bench.py", bench)]);
    let report = scratch
        .run("oracle bench.py --seed 7 --format json")
        .exits(1)
        .json();
    let replay = report["benches"][0]["failure"]["replay"].as_str().unwrap();
    assert!(replay.contains("--case n=3:"), "{replay}");
    scratch
        .run(&replay["kernelseal ".len()..])
        .exits(1)
        .says("SIGABRT");
    scratch
        .run("run bench.py")
        .exits(1)
        .says("in the oracle's case n=3:");
}

#[test]
#[ignore = "needs Python and g++ 12"]
fn a_baseline_that_waits_takes_its_callable_from_behind_the_gate_too() {
    let scratch = mocked();
    let waiting = ON_THE_MOCK.replace("work(0.1)", "(work(0.1), driver.cuCtxSynchronize())");
    scratch.write("bench.py", waiting);
    let ran = scratch
        .run("run bench.py --runs 1 --no-witness --format json")
        .exits(0);
    assert_eq!(ran.number("queued.time")["timer"], "events");
    ran.says("the baseline of queued waits for the GPU");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_variable_that_a_file_sets_reaches_the_libraries_that_it_then_imports() {
    let bench = "import os, sys\nos.environ['OMP_NUM_THREADS'] = '1'\n\
                 assert 'numpy' not in sys.modules\nimport numpy\n";
    let scratch = Scratch::with(&[("bench.py", &format!("{bench}{SUM}"))]);
    scratch.run("run bench.py --runs 1").exits(0);
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_library_that_a_module_of_the_bench_imports_is_shared_unless_a_variable_comes_first() {
    for (first, is_shared) in [("pass", "True"), ("os.environ['A'] = '1'", "False")] {
        let inner = format!(
            "import os, sys\n{first}\nassert ('numpy' in sys.modules) == {is_shared}\nimport numpy\n"
        );
        let scratch = Scratch::with(&[
            ("bench.py", &format!("import mine.outer\n{SUM}")),
            ("mine/outer.py", "from . import inner\n"),
            ("mine/inner.py", &inner),
        ]);
        scratch.run("run bench.py --runs 1").exits(0);
    }
}

#[test]
#[ignore = "needs Python"]
fn the_oracle_of_the_first_run_is_not_foreseen_for_the_others() {
    let slow = "lambda: 1, reference=lambda: (time.sleep(0.5), 1)[1]";
    let scratch = with_cases("import time", &[("one", slow)]);
    let ran = scratch.run("run bench.py --runs 2").exits(0);
    let seconds = |after: &str| -> f64 {
        let rest = ran.stderr.split(after).nth(1).unwrap();
        rest.split(' ').next().unwrap().parse().unwrap()
    };
    assert!(seconds("first run took ") - seconds("will take about ") > 0.8);
}

#[test]
#[ignore = "needs Python with NumPy"]
fn values_that_a_file_draws_with_no_seed_differ_between_runs_and_so_are_not_promised() {
    let preamble = "import numpy as np\nx = np.random.randint(1 << 60)";
    let scratch = with_cases(preamble, &[("drawn", "lambda: x")]);
    let ran = scratch.run("run bench.py --runs 2 --format json").exits(0);
    let reason = ran.number("drawn.result")["reason"].to_string();
    assert!(reason.contains("it varies between runs"), "{reason}");
}

/// A repository whose `bench.py` has one case for each name and its arguments to `Case`.
fn with_cases(preamble: &str, cases: &[(&str, &str)]) -> Scratch {
    let mut text = format!("import kernelseal\n{preamble}\n");
    for (name, arguments) in cases {
        text += &format!("@kernelseal.bench\ndef {name}(): return kernelseal.Case({arguments})\n");
    }
    Scratch::with(&[("bench.py", &text)])
}

#[test]
#[ignore = "needs Python and cc"]
fn a_library_that_a_callable_loads_late_is_seen() {
    let preamble = "\
import ctypes, itertools, time
calls = itertools.count()
def work():
    time.sleep(0.002)
    if next(calls) == 20: ctypes.CDLL('./libcublas.so.12.3')";
    let scratch = with_cases(preamble, &[("late", "work")]);
    scratch.sh("echo 'int f;' | cc -shared -x c -o libcublas.so.12.3 -");
    let ran = scratch.run("run bench.py --runs 1 --format json").exits(0);
    assert_eq!(ran.json()["conditions"]["libraries"]["cuBLAS"], "12.3");
}

#[test]
#[ignore = "needs Python"]
fn a_slow_callable_gets_one_trial_round() {
    let preamble = "import time\ndef work(): time.sleep(0.55); open('calls', 'a').write('x')";
    let scratch = with_cases(preamble, &[("slow", "work")]);
    scratch.run("run bench.py --runs 1").exits(0);
    // Three calls are checks, one is the trial, two warm up, and ten are timed.
    assert!(scratch.read("calls").len() <= 16);
}

#[test]
#[ignore = "needs Python"]
fn neither_a_forked_child_nor_an_odd_message_puts_the_answers_out_of_step() {
    let preamble = "\
import os, sys
def forks():
    if os.fork() == 0: sys.exit(0)
    os.wait()
def raises(): raise ValueError(os.fsdecode(b'caf\\xe9'))";
    let cases = [("a", "forks"), ("b", "raises"), ("c", "lambda: 3, gpu=0")];
    let ran = with_cases(preamble, &cases).run("run bench.py --runs 1 --format json");
    assert_eq!(
        failures(&ran),
        ["b: exception: bench.py:6: ValueError: caf?"]
    );
    assert!(ran.number("a.time")["value"].is_number() && ran.number("c.time")["value"].is_number());

    let spoiled = "kernelseal.Case.gpu = property(lambda _: 0, lambda *_: None)";
    let ran = with_cases(spoiled, &[("a", "lambda: 3")]).run("run bench.py --runs 1");
    ran.exits(2).says("is unreadable");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn the_oracle_takes_a_flag_with_a_range_and_a_bound_with_no_end() {
    let preamble = "\
import numpy
x = numpy.arange(9.0)
@kernelseal.bench(sweep={'causal': [True]}, ranges={'causal': (0, 1)})
def flag(causal): return kernelseal.Case(abs, x, reference=abs)";
    let cases = [("endless", "abs, x, reference=abs, atol=numpy.inf")];
    let ran = with_cases(preamble, &cases).run("oracle bench.py");
    ran.exits(0).says("2 of 2 agree");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn two_results_with_the_same_nan_are_not_said_to_differ() {
    let preamble = "import numpy\nx = numpy.array([numpy.nan, 1.0])";
    let cases = [("wrong", "lambda x: 3 * x, x, reference=lambda x: 2 * x")];
    let ran = with_cases(preamble, &cases).run("oracle bench.py").exits(1);
    assert!(!ran.stdout.contains("race"), "{}", ran.stdout);
}

/// Its result is nothing but rounding.
const CENTRED: &str = "\
import numpy
x = numpy.random.default_rng(0).standard_normal((100, 100), 'float32')
def centred(x): return (x - x.mean(-1, keepdims=True)).sum(-1)";

#[test]
#[ignore = "needs Python with NumPy"]
fn a_case_that_no_bound_can_be_set_for_is_named() {
    let scratch = with_cases(CENTRED, &[("noise", "centred, x, reference=centred")]);
    let ran = scratch.run("oracle bench.py").exits(2);
    ran.says("noise: rounding alone changes result");
}

/// One rounding of its input moves its result by a tenth or so.
const STEEP: &str = "\
import numpy
x = numpy.random.default_rng(0).standard_normal(4096).astype('float16')
def wave(x): return numpy.cos(200 * x)
def scaled(by): return lambda x: (by * wave(x.astype('float64'))).astype('float16')";

#[test]
#[ignore = "needs Python with NumPy"]
fn an_error_of_a_tenth_is_no_pass_under_a_loose_bound_and_an_exact_result_is() {
    let run = |function| {
        let case = format!("{function}, x, reference=wave");
        with_cases(STEEP, &[("steep", &case)]).run("oracle bench.py --seed 7")
    };
    run("scaled(1.1)")
        .exits(2)
        .says("an error of 10% is no check");
    run("scaled(1)").exits(0);
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_hard_case_that_is_all_rounding_is_named_and_not_counted() {
    let preamble = "import numpy\nx = numpy.linspace(-2, 2, 4096, dtype='float16')\n\
                    def f(x): return numpy.cos(3 * x)";
    let scratch = with_cases(preamble, &[("wave", "f, x, reference=f")]);
    let report = scratch
        .run("oracle bench.py --seed 7 --format json")
        .exits(0)
        .json();
    let bench = &report["benches"][0];
    assert!(
        bench["remarks"][0].as_str().unwrap().contains("offset"),
        "{bench:#}"
    );
    assert!(bench["largest_error"].as_f64().unwrap() < 0.09, "{bench:#}");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_reference_that_is_all_zero_gets_an_absolute_bound() {
    let preamble = "import numpy\nx, y = numpy.random.randn(2, 999).astype('float32')\n\
                    def f(x, y): return (x + y) - x - y";
    let scratch = with_cases(preamble, &[("zero", "f, x, y, reference=f")]);
    let report = scratch
        .run("oracle bench.py --seed 7 --format json")
        .exits(0)
        .json();
    let bench = &report["benches"][0];
    assert!(
        bench["bound"].as_str().unwrap().contains("all zero"),
        "{bench:#}"
    );
    assert!(bench["largest_error"].as_f64().unwrap() < 0.1, "{bench:#}");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_wrong_element_is_named_by_its_row_and_column() {
    let preamble = "import numpy\ndef f(x):\n    y = 2 * x\n    y[49, 1] = 0\n    return y";
    let case = "f, numpy.ones((64, 3)), reference=lambda x: 2 * x";
    let ran = with_cases(preamble, &[("one", case)]).run("oracle bench.py");
    ran.exits(1).says("result[49, 1] is 0");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn two_layouts_that_a_file_holds_itself_are_filled_alike_in_a_freeze_and_its_rerun() {
    let preamble =
        "import numpy\nx = numpy.random.default_rng(0).standard_normal((9, 40))\nt = x.T.copy()";
    let case = "lambda _, t: t.max(0), x, t, reference=lambda x, _: x.max(1)";
    let scratch = with_cases(preamble, &[("most", case)]);
    let frozen = scratch.run("freeze bench.py --runs 2 -o a.kseal").exits(0);
    frozen.says("filled alike");
    let rerun = scratch.run("rerun a.kseal --yes --format json");
    assert_eq!(rerun.number("most.oracle")["outcome"], "held");

    let from_zero = scratch
        .read("bench.py")
        .replace("max(0)", "max(0, initial=0)");
    scratch.write("bench.py", from_zero);
    scratch
        .run("oracle bench.py --seed 7")
        .exits(1)
        .says("is 0, not -");
}

/// The bundle has a case that returns a value with no reference.
#[test]
#[ignore = "needs Python with NumPy"]
fn a_bundle_is_not_held_to_the_checks_of_a_later_oracle() {
    let (scratch, bundle) = (
        Scratch::new(),
        project("tests/fixtures/released-2/oracle.kseal"),
    );
    let rerun = scratch.run(&format!(
        "rerun {bundle} --yes -o again.kseal --format json"
    ));
    let again = scratch.run("rerun again.kseal --yes --format json");
    assert_eq!(rerun.number("returns.oracle")["outcome"], "held");
    assert_eq!(again.number("returns.oracle")["outcome"], "held");
    scratch.run(&format!("unpack {bundle} old")).exits(0);
    scratch.run("oracle old/source/bench.py").exits(1);
}

#[test]
#[ignore = "needs Python"]
fn an_autotuners_choice_is_sealed_where_triton_has_no_base_fn() {
    let preamble = "\
import sys, types
class Autotuner: pass
sys.modules['triton.runtime.autotuner'] = types.SimpleNamespace(Autotuner=Autotuner)
def add_kernel(): tuner.best_config = 'BLOCK: 64'
tuner = Autotuner()
tuner.fn = types.SimpleNamespace(fn=types.SimpleNamespace(fn=add_kernel))";
    let scratch = with_cases(preamble, &[("add", "add_kernel")]);
    let report = scratch
        .run("run bench.py --runs 1 --format json")
        .exits(0)
        .json();
    assert_eq!(
        report["conditions"]["autotuned"]["add.add_kernel"],
        "BLOCK: 64"
    );
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_few_slow_calls_in_a_row_are_not_taken_for_a_cache() {
    let preamble = "\
import numpy, time
stalls = [0.01] * 3
def f(x):
    if x[0] != 1 and stalls: time.sleep(stalls.pop())
    return x + x";
    let scratch = with_cases(preamble, &[("held_up", "f, numpy.ones(9)")]);
    scratch.run("run bench.py --runs 1").exits(0);
}
