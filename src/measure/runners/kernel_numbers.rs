//! The numbers of one row of kernels: its parity, its digests, its costs and its times.

use super::time_numbers::Timings;
use crate::host::files;
use crate::host::gpu::worker::KernelRun;
use crate::host::gpu::{ParityResult, Resources, Task};
use crate::host::regime::Sequel;
use crate::host::toolchain::{self, Module};
use crate::measure::Workspace;
use crate::model::record::{KernelCode, joined};
use crate::model::{
    Correctness, KernelFacts, KernelRow, Kind, Number, Parity, Record, Result, Scalar, Timer, stats,
};

pub fn report_parity(
    row: &KernelRow<'_>,
    bounds: &Parity,
    results: &[ParityResult],
    record: &mut Record,
) {
    let exact = bounds.absolute == 0.0 && bounds.relative == 0.0;
    let check = Correctness {
        reference: format!("the output of {}", bounds.with),
        rounds: results.len(),
        largest_error: stats::max(results.iter().map(|result| result.largest_error)),
        bound: Some(if exact {
            "equal, bit for bit".into()
        } else {
            format!("{} + {} × |reference|", bounds.absolute, bounds.relative)
        }),
        ..Correctness::default()
    };
    let mismatch = results.iter().find_map(|result| result.mismatch.clone());
    record.add_check(row.id("parity"), check, mismatch);
}

pub fn report_digests(row: &KernelRow<'_>, task: &Task, runs: &[KernelRun], record: &mut Record) {
    let several = task.outputs().count() > 1;
    // Integers that were computed from floats can change with the compiler's rounding too.
    let kind = if task.buffers.iter().any(|buffer| buffer.dtype.is_float()) {
        Kind::FloatResult
    } else {
        Kind::Value
    };
    for (at, buffer) in task.outputs().enumerate() {
        let sets = runs
            .iter()
            .flat_map(|run| std::iter::once(&run.outputs.digests).chain(&run.later_digests));
        let seen = sets.filter_map(|set| set.get(at).cloned().map(Scalar::Text));
        let id = match several {
            true => row.id(&format!("{}.digest", buffer.name)),
            false => row.id("digest"),
        };
        let number = Number::valued("", "", kind, seen.collect());
        record.numbers.push(number.with_id(id));
    }
}

pub fn report_code(
    workspace: &Workspace<'_>,
    row: &KernelRow<'_>,
    task: &Task,
    module: &Module,
    runs: &[KernelRun],
    record: &mut Record,
) -> Result<()> {
    let source = &row.work.source;
    let text = workspace.read(source).unwrap_or_default();
    let (mut hashes, cubin) = (String::new(), std::sync::Arc::new(module.cubin.clone()));
    let mut launches = task.launches.iter();
    let several = launches.any(|launch| launch.kernel != task.launches[0].kernel);
    for (at, launch) in task.launches.iter().enumerate() {
        // A kernel that is launched again is described by its first launch.
        let mut before = task.launches[..at].iter();
        if before.any(|earlier| earlier.kernel == launch.kernel) {
            continue;
        }
        let kernel = module.kernel(&launch.kernel)?;
        hashes += &kernel.code;
        record
            .code
            .entry(row.name.clone())
            .or_default()
            .push(KernelCode {
                name: kernel.name.clone(),
                symbol: kernel.symbol.clone(),
                registers: kernel.registers,
                spills: kernel.spills,
                cubin: cubin.clone(),
            });
        let line = toolchain::definition_line(&text, &kernel.name);
        record.kernels.push(KernelFacts {
            bench: row.name.clone(),
            name: kernel.name.clone(),
            arch: module.arch.clone(),
            code: kernel.code.clone(),
            read_with: "the driver; spills from ptxas".into(),
            location: workspace.plan.path(source).ok().zip(line),
        });
        let mut add = |name: &str, unit: &str, cost: &dyn Fn(&Resources) -> f64| {
            let resources = runs.iter().filter_map(|run| run.resources.get(at));
            let values = resources.map(|found| Scalar::Number(cost(found))).collect();
            let id = row.id(&joined(if several { &kernel.name } else { "" }, name));
            let number = Number::valued("", unit, Kind::Code, values);
            record.numbers.push(number.with_id(id));
        };
        add("registers", "", &|it| it.registers.into());
        add("spills", "B", &|_| kernel.spills as f64);
        add("shared", "B", &|it| it.shared.into());
        add("local", "B", &|it| it.local.into());
        add("blocks", "", &|it| it.blocks_per_sm.into());
        add("occupancy", "%", &|it| it.occupancy);
    }
    let hash = files::sha256(hashes.as_bytes())[..16].into();
    record
        .conditions
        .machine_code
        .insert(row.name.clone(), hash);
    Ok(())
}

pub fn report_times(
    row: &KernelRow<'_>,
    runs: &[KernelRun],
    sequels: &[Sequel],
    record: &mut Record,
) -> Result<()> {
    let samples = runs.iter().map(|run| run.samples.clone()).collect();
    let time = Number {
        timer: Timer::Gated,
        launches: Some(row.work.launch.len()).filter(|count| *count > 1),
        interleaved: runs.iter().all(|run| run.interleaved),
        ..Number::sampled("", "us", Kind::Time, samples).with_id(row.id("time"))
    };
    let [bytes, flops] = [&row.work.bytes, &row.work.flops]
        .map(|expr| expr.as_ref().map(|it| it.evaluate(&row.params)).transpose());
    let timings = Timings {
        id: &|local| row.id(local),
        burst: time,
        regime: row.bench.regime.unwrap_or_default(),
        sequels: sequels.iter().collect(),
        bytes: bytes?,
        flops: flops?,
    };
    timings.report(record).map(drop)
}
