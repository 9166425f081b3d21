//! Tests kernels against a float64 reference on hard shapes and values, alone or as a part of the seal.
//!
//! This module compiles and delegates: kernels and references run only in a worker. A pass is evidence, not proof. It
//! says nothing of shapes outside the ranges, or of a race that no launch happened to lose.

mod build;
mod case;
mod reference;
mod shapes;
#[cfg(test)]
mod tests;
mod tolerance;
mod trial;
mod values;
mod worker;

use std::collections::HashMap;

pub use case::Case;
pub use worker::{SUBCOMMAND, Scope, serve};

use crate::error::{Error, OrCannot, Result};
use crate::gpu;
use crate::manifest::{Oracle, Row};
use crate::measure::{self, Measurer, Workspace};
use crate::process::interrupt;
use crate::progress;
use crate::record::{Correctness, Failure, Kind, Number};
use crate::report::oracle::{Flaw, Verdict};
use crate::toolchain::{self, Module, Unit};
use build::Recipe;
use reference::Program;
use worker::{Job, Order, Reply};

/// The most seeds of a bundle that are replayed. No freeze records more.
const MOST_SEEDS: usize = 100;
/// A worker bounds each launch and each process of the reference. This only bounds one that is itself stuck.
const REFERENCE_LIMITS_PER_ROW: u32 = 8;

pub fn fresh_seeds(count: usize) -> Result<Vec<u32>> {
    let seed = |_| getrandom::u32().map_err(|cause| Error::new(format!("cannot draw a seed: {cause}")));
    (0..count).map(seed).collect()
}

/// Compiles these rows' kernels for this machine's GPU.
pub fn compile(workspace: &Workspace<'_>, rows: &[Row<'_>]) -> Result<Vec<Module>> {
    let device = workspace.machine.device().map_err(|error| error.about("the oracle needs a GPU"))?;
    let toolkit = workspace.machine.toolkit.as_ref().map_err(Clone::clone)?;
    toolkit.outruns(&device.driver_cuda).map_or(Ok(()), Err)?;
    let log = |unit: &Unit, printed: &str| workspace.log("compile", &unit.source, printed.as_bytes());
    measure::compile_all(toolkit, &workspace.runner, &Unit::of(rows, &device.arch())?, &device.arch(), &log)
}

/// Judges each row in its scope. A row that could not be judged has an error of its own.
pub fn examine(
    workspace: &Workspace<'_>,
    modules: &[Module],
    rows: &[(&Row<'_>, Scope)],
) -> Result<Vec<Result<Verdict>>> {
    let mut programs = HashMap::new();
    let orders: Vec<Result<Order>> =
        rows.iter().map(|(row, scope)| order(workspace, modules, row, scope, &mut programs)).collect();
    let ready: Vec<Order> = orders.iter().flatten().cloned().collect();
    let mut replies: Vec<Reply> = Vec::new();
    while let Some(next) = ready.get(replies.len()) {
        let job = Job { manifest: workspace.plan.manifest.clone(), orders: ready[replies.len()..].to_vec() };
        let others = if job.orders.len() > 1 { format!(" and {} more", job.orders.len() - 1) } else { String::new() };
        progress::step(&format!("Testing {}{others} against the reference", next.row));
        let limit = gpu::worker::START_UP + reference::TIME_LIMIT * REFERENCE_LIMITS_PER_ROW * job.orders.len() as u32;
        let (sent, finished) = gpu::worker::call(&workspace.runner, SUBCOMMAND, &job, limit, &mut |_| {})?;
        workspace.log("oracle", &next.row, finished.text().as_bytes())?;
        if sent.is_empty() {
            return Err(gpu::worker::failure(&finished).about(&next.row));
        }
        replies.extend(sent);
    }
    let mut replies = replies.into_iter();
    let judged = rows.iter().zip(orders).map(|((row, scope), order)| {
        let reply = order.and_then(|_| replies.next().ok_or_else(|| Error::new("the worker gave no result")));
        reply.and_then(|reply| verdict(workspace, row, scope, reply)).map_err(|error| error.about(&row.name))
    });
    Ok(judged.collect())
}

fn oracle_of<'a>(row: &Row<'a>) -> Result<&'a Oracle> {
    row.bench.oracle.as_ref().ok_or_else(|| Error::new("it has no oracle"))
}

fn order(
    workspace: &Workspace<'_>,
    modules: &[Module],
    row: &Row<'_>,
    scope: &Scope,
    programs: &mut HashMap<Recipe, Result<Program>>,
) -> Result<Order> {
    let (oracle, built) = (oracle_of(row)?, programs.len());
    let program = match Recipe::of(row.bench, oracle) {
        Some(recipe) => programs.entry(recipe).or_insert_with_key(|recipe| recipe.build(workspace, built)).clone()?,
        None => Program::Command(oracle.command.clone().unwrap_or_default()),
    };
    let found = modules.iter().enumerate().find(|(_, module)| module.rows.contains(&row.name));
    let (at, module) = found.ok_or_else(|| Error::new("its kernels were not compiled"))?;
    let cubin = workspace.scratch.path().join(format!("oracle-{at}.cubin"));
    std::fs::write(&cubin, &module.cubin).or_cannot("write", &cubin)?;
    Ok(Order { row: row.name.clone(), module: module.clone(), cubin, program, scope: scope.clone() })
}

fn verdict(workspace: &Workspace<'_>, row: &Row<'_>, scope: &Scope, reply: Reply) -> Result<Verdict> {
    let oracle = oracle_of(row)?;
    let findings =
        reply.findings.map_err(|(message, notes)| notes.into_iter().fold(Error::new(message), Error::note))?;
    let seeds = if let Scope::Seeds(seeds) = scope { seeds.clone() } else { Vec::new() };
    let reference = match &oracle.reference {
        Some(source) => format!("{} of {source}, in float64", oracle.function),
        None => format!("`{}`, in float64", oracle.command.as_deref().unwrap_or_default()),
    };
    let source = row.bench.source.clone().unwrap_or_default();
    let line = row.bench.launch.first().and_then(|launch| {
        toolchain::definition_line(&workspace.read(&source).unwrap_or_default(), &row.fill_in(&launch.kernel))
    });
    let folder = if workspace.plan.folder.is_empty() { "." } else { &workspace.plan.folder };
    let flaw = findings.failure.map(|failure| Flaw {
        replay: replay_command(folder, &row.name, &failure.case.to_string()),
        case: failure.case.to_string(),
        shrunk_from: failure.found_in.map(|case| case.to_string()),
        kind: failure.kind,
        detail: failure.detail,
    });
    let check = Correctness {
        name: row.number("oracle"),
        passed: flaw.is_none(),
        reference,
        rounds: seeds.len().max(1),
        shapes: findings.shapes,
        edge_cases: findings.values.iter().map(|pattern| pattern.name().into()).collect(),
        largest_error: flaw.is_none().then_some(findings.largest_error),
        bound: Some(findings.bound),
        seeds,
    };
    Ok(Verdict {
        bench: row.name.clone(),
        check,
        cases: findings.cases,
        undefined: findings.undefined,
        seconds: reply.seconds,
        location: workspace.plan.path(&source).ok().map(|path| (path, line.unwrap_or(1))),
        failure: flaw,
    })
}

/// The line that runs one case again.
pub fn replay_command(folder: &str, row: &str, case: &str) -> String {
    let quoted = |word: &str| shlex::try_quote(word).map_or_else(|_| word.into(), String::from);
    format!("kernelseal oracle {} --bench {} --case {case}", quoted(folder), quoted(row))
}

/// Adds the check `ROW.oracle` for each row that declares a reference.
///
/// A stranger gives the `original` checks, whose seeds are replayed beside fresh ones. Where their machine cannot run
/// the reference, the check is unavailable; for an author that is an error.
pub fn add_checks(measurer: &mut Measurer<'_>, original: Option<&[Correctness]>) -> Result<()> {
    let workspace = measurer.workspace;
    let all = workspace.plan.manifest.rows();
    let mut rows = Vec::new();
    for (row, oracle) in all.iter().filter_map(|row| Some((row, row.bench.oracle.as_ref()?))) {
        let recorded = original.unwrap_or_default().iter().filter(|check| check.name == row.number("oracle"));
        let seeds = recorded.flat_map(|check| &check.seeds).copied().take(MOST_SEEDS);
        rows.push((row, Scope::Seeds(seeds.chain(fresh_seeds(oracle.rounds)?).collect())));
    }
    let verdicts = examine(workspace, measurer.modules(), &rows)?;
    interrupt::check()?;
    let record = &mut measurer.findings;
    for ((row, _), verdict) in rows.iter().zip(verdicts) {
        let name = row.number("oracle");
        match verdict {
            Ok(verdict) => {
                record.notes.extend(verdict.remark());
                let failure = verdict.failure.as_ref();
                record.add_check(name.clone(), verdict.check, failure.map(|_| String::new()));
                record.failures.retain(|failure| failure.name != name);
                record.failures.extend(failure.map(|flaw| Failure { name, kind: flaw.kind, detail: flaw.summary() }));
            }
            Err(error) if original.is_none() => return Err(error),
            Err(error) => {
                let words: Vec<&str> =
                    [&error.message].into_iter().chain(error.notes.last()).map(String::as_str).collect();
                let lack = workspace.privacy.scrub_text(&format!("the oracle could not run: {}", words.join("; ")));
                record
                    .numbers
                    .push(Number { unavailable: Some(lack), ..Number::valued(name, "", Kind::Check, vec![]) });
            }
        }
        record.numbers.last_mut().into_iter().for_each(|number| number.benches = vec![row.name.clone()]);
    }
    Ok(())
}
