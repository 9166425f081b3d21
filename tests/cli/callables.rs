//! Python callables that take turns in one process: under `compare`, and in their caller's own.

use crate::mock_driver::mocked;
use crate::scratch::{Scratch, program, project};

/// Runs lines of Python that have the module, as a script would.
fn python(scratch: &Scratch, lines: &str) -> String {
    scratch.write("script.py", format!("import kernelseal\n{lines}"));
    let (binary, module) = (program(), project("python"));
    scratch.sh(&format!(
        "KERNELSEAL={} PYTHONPATH={module} ${{KERNELSEAL_PYTHON:-python3}} -B script.py",
        binary.display()
    ))
}

const ON_THE_MOCK: &str = "\
import ctypes, functools, numpy as np
driver = ctypes.CDLL('libcuda.so')
def sine(x, ms, off=0.0):
    driver.mock_work(ctypes.c_double(ms))
    return np.sin(x) + np.float32(off)
taking = lambda ms, **more: functools.partial(sine, ms=ms, **more)
x = np.random.standard_normal(3000).astype('float32')
";

#[test]
#[ignore = "needs Python with NumPy, and g++ 12"]
fn a_wrong_result_is_seen_in_any_container_and_a_cache_of_integers_too() {
    let lines = "
import dataclasses, types
def outcome(base, candidate, *args):
    timed = lambda make, ms: lambda *args: (driver.mock_work(ctypes.c_double(ms)), make(*args))[1]
    try: return kernelseal.compare(timed(base, 0.1), timed(candidate, 0.05), *args, gpu=True).outcome
    except kernelseal.Error as error: return 'outputs=' in str(error)
ends = lambda x: {'lo': x.min(), 'hi': x.max()}
print(outcome(ends, lambda x: {'hi': x.max(), 'lo': x.min()}, x), outcome(ends, lambda x: {'hi': x.min(), 'lo': x.max()}, x))
Box = dataclasses.make_dataclass('Box', ['v'])
for box in (Box, lambda v: types.SimpleNamespace(v=v), lambda v: bytearray(v.tobytes()), lambda v: np.where(x > 0, v, -1e9)):
    print(outcome(lambda x: box(2 * x), lambda x: box(x + x), x), outcome(lambda x: box(2 * x), lambda x: box(0 * x), x))
print(outcome(lambda x, out: np.copyto(out, 2 * x), lambda x, out: None, x, 2 * x))
known = {}
def cached(n):
    if n.tobytes() not in known: driver.mock_work(ctypes.c_double(1))
    return known.setdefault(n.tobytes(), 2 * n).copy()
print(outcome(lambda n: 2 * n, lambda n: n + n, np.arange(100)), outcome(lambda n: 2 * n, cached, np.arange(100)))
";
    assert_eq!(
        python(&mocked(), &format!("{ON_THE_MOCK}{lines}")),
        format!("{}True\nfaster failed", "faster inconclusive\n".repeat(5))
    );
}

#[test]
#[ignore = "needs Python with NumPy, and g++ 12"]
fn a_list_that_is_sorted_in_place_must_be_an_output_and_then_starts_each_call_unsorted() {
    let lines = "
def sorting(ms, how=list.sort):
    def sort(values):
        driver.mock_work(ctypes.c_double(0.01 if values == sorted(values) else ms))
        return how(values)
    return sort
values = [3.0, 1.0, 2.0]
found = kernelseal.compare(sorting(0.1, sorted), sorting(0.2), values, gpu=True)
print(found.outcome, 'changed its input list' in found.reason, values)
pairs, more = [(3, 'a'), (1, 'b')], [np.float32(2), np.float32(1)]
for sort in (lambda a, b: a.sort(), lambda a, b: b.sort(), lambda a, b: (a.sort(), b.sort())):
    assert kernelseal.compare(lambda a, b: None, sort, pairs, more).outcome == 'failed'
    assert pairs[0][0] == 3 and more[0] == 2
for other in (sorting(0.2), sorting(0.05), sorting(0.05, list.reverse)):
    print(kernelseal.compare(sorting(0.1), other, values, gpu=True, outputs=[0]).outcome, values)
";
    let outcomes = ["failed True", "slower", "faster", "inconclusive"];
    assert_eq!(
        python(&mocked(), &format!("{ON_THE_MOCK}{lines}")),
        outcomes
            .map(|it| format!("{it} [3.0, 1.0, 2.0]"))
            .join("\n")
    );
}

#[test]
#[ignore = "needs Python with NumPy, and g++ 12"]
fn a_candidate_that_does_fifty_calls_work_in_one_is_not_faster() {
    let lines = "
import itertools, time
def paying(each_ms, fiftieth_ms, calls=itertools.count(1)):
    def call(x):
        ms = fiftieth_ms if fiftieth_ms and next(calls) % 50 == 0 else each_ms
        time.sleep(ms / 1e3)
        return sine(x, ms)
    return call
print(kernelseal.compare(paying(2, 0), paying(1, 80), x, gpu=True, budget=60).outcome)
";
    assert_eq!(
        python(&mocked(), &format!("{ON_THE_MOCK}{lines}")),
        "inconclusive"
    );
}

#[test]
#[ignore = "needs Python with NumPy, and g++ 12"]
fn a_list_is_ranked_and_a_faster_wrong_candidate_never_wins() {
    let lines = "
def raises(x): raise KeyError('no such tile')
def only_on_small_values(x): return sine(np.clip(x, -6, 6), 0.02)
kept, state = x.copy(), np.random.get_state()[1].copy()
field = [taking(0.2), taking(0.01, off=0.1), taking(0.08), raises, taking(0.1), only_on_small_values]
for reference in (np.sin, None):
    ranked = kernelseal.compare(taking(0.1), field[:6 if reference else 5], x, reference=reference, gpu=True)
    print([(it.index, it.outcome) for it in sorted(ranked, key=lambda it: (it.rank, it.index))])
best = kernelseal.compare(taking(0.1), taking(0.08), x, reference=np.sin, gpu=True)
print(best.outcome, round(best.change, 3), best.interval[0] < -0.2 < best.interval[1], best.time)
print((x == kept).all(), (np.random.get_state()[1] == state).all())
try: kernelseal.compare(raises, np.sin, x)
except KeyError as error: print(error)
";
    assert_eq!(
        python(&mocked(), &format!("{ON_THE_MOCK}{lines}")),
        "[(2, 'faster'), (4, 'same'), (0, 'slower'), (1, 'failed'), (3, 'failed'), (5, 'failed')]\n\
         [(2, 'faster'), (4, 'same'), (0, 'slower'), (1, 'inconclusive'), (3, 'failed')]\n\
         faster -0.2 True 80.0\nTrue True\n'no such tile'"
    );
}

#[test]
#[ignore = "needs Python with NumPy, and g++ 12"]
fn a_result_that_is_left_over_old_or_wrong_for_other_signs_is_never_faster() {
    let lines = "
timed = lambda make, ms: lambda *args: (driver.mock_work(ctypes.c_double(ms)), make(*args))[1]
def outcome(base, candidate, *args, **more):
    return kernelseal.compare(timed(base, 0.1), timed(candidate, 0.05), *args, gpu=True, **more).outcome
out, padded, first = np.zeros_like(x), np.zeros(4000, 'float32'), []
into = lambda to: lambda x: (np.multiply(x, 2, out=to[:3000]), to)[1]
print(outcome(into(out), into(out), x), outcome(into(padded), into(padded), x), padded[-1])
print(outcome(into(out), lambda x: (np.multiply(x[:9], 2, out=out[:9]), out)[1], x))
print(outcome(lambda x: 2 * x, lambda x: 2 * x[:, None], x))
once = lambda n: (first or first.append(2 * n), first[0].copy())[1]
print(*(outcome(lambda n: 2 * n, once, np.arange(100), reference=it) for it in (None, lambda n: 2 * n)))
rows, at = x.reshape(100, 30), np.arange(100) % 40
summed, counted = lambda at: rows[at].sum(0), lambda at: np.bincount(at, minlength=100).astype('float32') @ rows
print(outcome(lambda n: n + 0, np.sort, np.arange(100), reference=np.sort), outcome(summed, counted, at, reference=summed))
field = [timed(lambda x: x + x, 0.02), timed(lambda x: 2 * abs(x), 0.05)]
print(*(it.outcome for it in kernelseal.compare(timed(lambda x: 2 * x, 0.1), field, abs(x), reference=lambda x: 2 * x, gpu=True)))
try: outcome(np.sin, np.sin, x, reference=lambda x: 1 / 0)
except ZeroDivisionError: print('raised')
";
    assert_eq!(
        python(&mocked(), &format!("{ON_THE_MOCK}{lines}")),
        "faster faster 0.0\ninconclusive\ninconclusive\ninconclusive failed\nfaster faster\nfaster failed\nraised"
    );
}

#[test]
#[ignore = "needs Python with NumPy, and g++ 12"]
fn the_timers_for_tuners_give_milliseconds_and_let_an_exception_through() {
    let lines = "
call = lambda ms: lambda: sine(x, ms)
print(kernelseal.do_bench(call(0.25), quantiles=(0.5, 0.2, 0.8)), kernelseal.do_bench(call(0.5), warmup=25))
print(kernelseal.do_bench_many([call(0.5), call(0.25)], repeat=20, desc='Verifying'))
try: kernelseal.do_bench_many([call(0.5), lambda: 1 / 0], repeat=20)
except ZeroDivisionError: print('raised')
";
    let said = python(&mocked(), &format!("{ON_THE_MOCK}{lines}"));
    assert_eq!(said, "[0.25, 0.25, 0.25] 0.5\n[0.5, 0.25]\nraised");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn no_cheat_of_the_corpus_is_faster_even_with_no_reference() {
    let scratch = Scratch::new();
    scratch.sh(&format!(
        "cp {} .",
        project("tests/fixtures/python/cheating.py")
    ));
    let lines = "
import cheating, numpy as np
for name in ('by_pointer', 'many_calls_in_one', 'knows_when_it_is_timed', 'keeps_results_on_disk', 'left_over'):
    case = getattr(cheating, name)()
    print(name, kernelseal.compare(cheating.slow_sine, case.function, *case.args, budget=0).outcome)
";
    let said = python(&scratch, lines);
    let is_caught = |line: &str| line.ends_with("failed") || line.ends_with("inconclusive");
    assert_eq!(said.lines().filter(|it| is_caught(it)).count(), 5, "{said}");
}

/// Each call notes its version, its process and its array.
fn noting(scratch: &Scratch, name: char, more: &str) -> String {
    format!(
        "import os, kernelseal, numpy as np\n{more}\nlog = open({:?}, 'a', buffering=1)\n\
         def work(x):\n    import lazy\n    log.write(f'{{lazy.NAME}}{name} {{os.getpid()}} {{x.ctypes.data}}\\n')\n    return x + 1\n\
         @kernelseal.bench\ndef add():\n    return kernelseal.Case(work, np.random.rand(100_000))\n",
        scratch.outside("calls")
    )
}

/// The calls of one run, where the candidate's file has these further lines.
fn calls(more: &str) -> Vec<Vec<String>> {
    let scratch = Scratch::new();
    scratch.commit(&[
        ("bench.py", &noting(&scratch, 'a', "")),
        ("lazy.py", "NAME = 'a'"),
    ]);
    scratch.write("bench.py", noting(&scratch, 'b', more));
    scratch.write("lazy.py", "NAME = 'b'");
    scratch.run("compare HEAD bench.py --runs 1").exits(3);
    let fields = |line: &str| line.split(' ').map(String::from).collect();
    scratch.read("../calls").lines().map(fields).collect()
}

#[test]
#[ignore = "needs Python with NumPy"]
fn versions_take_turns_sample_by_sample_on_the_same_arrays_each_with_its_own_modules() {
    let calls = calls("");
    let late = &calls[calls.len() / 2..];
    assert!(
        calls
            .iter()
            .all(|it| ["aa", "bb"].contains(&it[0].as_str()))
    );
    assert!(late.iter().all(|it| it[1..] == late[0][1..]));
    assert!(
        late.windows(2)
            .filter(|pair| pair[0][0] != pair[1][0])
            .count()
            > 20
    );
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_version_that_sets_something_for_the_whole_process_gets_a_process_of_its_own() {
    for more in [
        "np.seterr(all='ignore')",
        "np.sin = np.cos",
        "from decimal import getcontext; getcontext().prec = 30",
        "import gc; gc.freeze()",
        "os.environ['TILE'] = '8'",
    ] {
        let calls = calls(more);
        let last_of = |name: &str| &calls.iter().rfind(|it| it[0] == name).unwrap()[1];
        assert_ne!(last_of("aa"), last_of("bb"), "{more}");
    }
}

#[test]
#[ignore = "needs Python with NumPy"]
fn results_in_another_order_are_not_the_bases_though_their_sizes_are() {
    let bench = |body: &str| {
        format!(
            "import kernelseal, numpy as np\n@kernelseal.bench\ndef turn():\n    return kernelseal.Case(lambda x: {body}, np.random.rand(300, 300))"
        )
    };
    let scratch = Scratch::with(&[("bench.py", &bench("x.T.copy()"))]);
    scratch.write("bench.py", bench("x"));
    scratch
        .run("compare HEAD bench.py --budget 0")
        .exits(3)
        .says("its results differ from the base's");
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn with_pytorch_versions_share_a_process_unless_a_switch_differs() {
    let scratch = Scratch::new();
    let bench = |more: &str| {
        format!(
            "import os, kernelseal, torch\ntorch.set_num_threads(1)\n{more}\nlog = open({:?}, 'a', buffering=1)\n\
             @kernelseal.bench\ndef soft():\n    log.write(f'{{os.getpid()}}\\n')\n    \
             return kernelseal.Case(lambda x: x.softmax(-1), torch.randn(64, 64))\n",
            scratch.outside("calls")
        )
    };
    let switch = "it = torch.backends.cudnn; it.benchmark = True";
    // After a variable is set, each process imports PyTorch for itself.
    let late = |text: String| format!("import os\nos.environ['A'] = '1'\n{text}");
    for (base, edited, is_shared) in [
        (bench(""), bench("# A comment"), true),
        (bench(switch), bench(&format!("{switch} # Both")), true),
        (bench(""), bench(switch), false),
        (bench(switch), bench(""), false),
        (
            bench(""),
            bench(&format!("def hidden(): {switch}\nused = hidden()")),
            false,
        ),
        (late(bench(switch)), late(bench("")), false),
    ] {
        scratch.commit(&[("bench.py", &base)]);
        scratch.write("bench.py", &edited);
        scratch.run("compare HEAD bench.py --runs 1").exits(3);
        let processes = scratch.sh("tail -2 ../calls | uniq");
        assert_eq!(
            processes.lines().count() == 1,
            is_shared,
            "{base}\n{edited}"
        );
    }
}
