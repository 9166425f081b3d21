//! What a worker does with its job.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::timing::{Blame, Blamed, Stopwatch};
use super::worker::{
    GpuReply, GpuRequest, KernelRun, Modules, OutputMarks, START_UP, SidedTask, Thoroughness,
    WarmUps,
};
use super::workload::Stock;
use super::{Attempt, BufferSpec, GpuContext, LaunchFailure, Prelude, Task, Workload};
use super::{driver, held, parity, spot, yardsticks};
use crate::host::files;
use crate::host::message::{self, emit};
use crate::host::sampling::{Effort, FEWEST_ROUNDS, KERNEL_PATIENCE};
use crate::model::{Failure, stats};

/// Inputs of up to this size in all are made while the driver starts.
const MADE_EARLY_BYTES: usize = 512 << 20;

/// Buffers stay for the next request up to this size in all.
pub const STAYING_BYTES: usize = 1 << 30;

/// A board keeps its clocks up for longer than this without work.
const STAYS_AWAKE: Duration = Duration::from_millis(100);

/// The content of each filled buffer, by name.
type EarlyInputs = HashMap<String, Vec<u8>>;
type OutputBytes = Arc<Vec<Vec<u8>>>;

/// What a worker keeps from one request to the next.
struct Station {
    gpu: GpuContext,
    stopwatch: Stopwatch,
    held: Holdings,
}

#[derive(Default)]
struct Holdings {
    modules: Modules,
    stock: Stock,
    /// Outputs that have been copied and checked, by their sizes and checksums.
    outputs: HashMap<Vec<(usize, u64)>, OutputBytes>,
    /// The buffers and the outputs that stay, since they are the base's or will be held.
    staying: Vec<(Task, OutputBytes)>,
    /// When the last timing ended.
    timed_at: Option<Instant>,
}

/// How a request's tasks are to be measured.
#[derive(Clone, Copy)]
struct MeasuringTerms {
    warm_ups: WarmUps,
    thoroughness: Thoroughness,
}

pub fn serve() -> crate::model::Result<()> {
    let mut station = None;
    message::serve(|request| answer(&mut station, request).map_err(LaunchFailure::into_error))
}

fn opened(station: &mut Option<Station>) -> Attempt<&mut Station> {
    if let Some(open) = station.take() {
        return Ok(station.insert(open));
    }
    let gpu = GpuContext::open(START_UP)?;
    let (stopwatch, held) = (Stopwatch::new(&gpu)?, Holdings::default());
    Ok(station.insert(Station {
        gpu,
        stopwatch,
        held,
    }))
}

fn answer(station: &mut Option<Station>, request: GpuRequest) -> Attempt<()> {
    match request {
        GpuRequest::Describe => driver::describe().map(|device| emit(GpuReply::Device(device))),
        GpuRequest::Open(tasks) => {
            let Station { gpu, held, .. } = opened(station)?;
            for task in &tasks {
                let content = &mut |it: &BufferSpec| it.content(&task.params);
                Workload::beside(&mut held.stock, gpu, gpu.support, task, content)?;
                held.stay_with(task, &OutputBytes::default());
            }
            Ok(())
        }
        GpuRequest::Launch => {
            let gpu = GpuContext::open(START_UP)?;
            Prelude::new(&gpu)?
                .launch(&gpu, true)
                .and_then(|()| gpu.wait())
        }
        GpuRequest::Measure {
            groups,
            warm_ups,
            yardstick_ramp,
            thoroughness,
        } => {
            let terms = MeasuringTerms {
                warm_ups,
                thoroughness,
            };
            let is_new = station.is_none();
            let (station, inputs) = std::thread::scope(|scope| {
                let inputs = is_new.then(|| scope.spawn(|| early_inputs(&groups)));
                (opened(station), inputs.and_then(|it| it.join().ok()))
            });
            measure_all(
                station?,
                &groups,
                inputs.unwrap_or_default(),
                terms,
                yardstick_ramp,
            )
        }
        GpuRequest::Hold(entry) => {
            let reply = hold(opened(station)?, &entry)
                .map_or_else(|it| failed(&entry, it), |()| GpuReply::Ready);
            emit(reply);
            Ok(())
        }
        GpuRequest::Occupancy(kernels) => {
            let (gpu, mut modules) = (GpuContext::open(START_UP)?, Modules::default());
            kernels.iter().try_for_each(|(cubin, symbol, threads)| {
                gpu.resources(modules.get(&gpu, cubin)?.function(symbol)?, *threads, 0)
                    .map(|found| emit(GpuReply::Resources(found)))
            })
        }
    }
}

fn hold(station: &mut Station, entry: &SidedTask) -> Attempt<()> {
    station.gpu.patience = Duration::from_secs_f64(entry.task.timeout_s);
    held::serve(
        &station.stopwatch,
        &mut station.held.workload(&station.gpu, entry)?,
    )?;
    station.held.tidy();
    Ok(())
}

fn failed(entry: &SidedTask, failure: LaunchFailure) -> GpuReply {
    let (side, name) = (entry.side, entry.task.name.clone());
    match failure {
        LaunchFailure::Setup(error) => GpuReply::Refused {
            side,
            error: error.about(name),
        },
        LaunchFailure::Kernel(kind, detail) => GpuReply::Failed {
            side,
            failure: Failure { name, kind, detail },
        },
    }
}

impl Holdings {
    fn workload<'a>(&mut self, gpu: &'a GpuContext, entry: &'a SidedTask) -> Attempt<Workload<'a>> {
        let (module, task) = (self.modules.get(gpu, &entry.cubin)?, &entry.task);
        Workload::beside(&mut self.stock, gpu, module, task, &mut |it| {
            it.content(&task.params)
        })
    }

    /// Lets go of all that no later task will find again. The GPU must be idle.
    fn tidy(&mut self) {
        let buffers = || self.staying.iter().flat_map(|(task, _)| &task.buffers);
        self.stock
            .keep(|buffer| buffers().any(|it| it.is_like(buffer)));
        let stays =
            |outputs: &OutputBytes| self.staying.iter().any(|it| Arc::ptr_eq(&it.1, outputs));
        self.outputs.retain(|_, outputs| stays(outputs));
    }

    fn stay_with(&mut self, task: &Task, outputs: &OutputBytes) {
        self.staying.retain(|(other, _)| other.name != task.name);
        let tasks = self.staying.iter().map(|it| &it.0).chain([task]);
        if tasks
            .flat_map(|it| &it.buffers)
            .map(BufferSpec::bytes)
            .sum::<usize>()
            <= STAYING_BYTES
        {
            self.staying.push((task.clone(), outputs.clone()));
        }
    }
}

/// Stops at a fault or a hang. The parent starts another worker for the tasks that are left.
fn measure_all(
    Station {
        gpu,
        stopwatch,
        held,
    }: &mut Station,
    groups: &[Vec<SidedTask>],
    inputs: Vec<EarlyInputs>,
    terms: MeasuringTerms,
    ramp: Option<Duration>,
) -> Attempt<()> {
    if let Some(ramp) = ramp {
        let taken = yardsticks::take(gpu, stopwatch, ramp);
        let is_fatal = taken.as_ref().is_err_and(LaunchFailure::is_fatal);
        let taken = taken.map_err(LaunchFailure::into_error);
        emit(GpuReply::Yardsticks(taken));
        if is_fatal {
            return Ok(());
        }
    }
    let mut partners = Partners {
        waiting: groups.iter().flatten().collect(),
        kept: Vec::new(),
    };
    let (mut unsent, mut inputs) = (Vec::new(), inputs.into_iter());
    for group in groups {
        let limits = group.iter().map(|entry| entry.task.timeout_s);
        gpu.patience = Duration::from_secs_f64(limits.fold(0.0, f64::max));
        let early = inputs.next().unwrap_or_default();
        let attempt = measure(gpu, stopwatch, held, group, early, terms);
        unsent.drain(..).for_each(Unsent::send);
        let (at, failure) = match attempt {
            Ok(measured) => {
                for (entry, (result, outputs)) in group.iter().zip(measured) {
                    if entry.will_be_held
                        || (entry.side == 0 && terms.thoroughness == Thoroughness::AtAGlance)
                    {
                        held.stay_with(&entry.task, &outputs);
                    }
                    unsent.push(result);
                    partners.add(entry, outputs);
                }
                held.tidy();
                continue;
            }
            Err(blamed) => blamed,
        };
        // The next worker takes what is left of a group.
        let is_over =
            failure.is_fatal() || group.len() > 1 || matches!(failure, LaunchFailure::Setup(_));
        emit(failed(&group[at], failure));
        if is_over {
            return Ok(());
        }
        held.staying.clear();
        held.tidy();
    }
    unsent.into_iter().for_each(Unsent::send);
    held.modules.unload();
    emit(GpuReply::Ready);
    Ok(())
}

/// Keeps a task's outputs for as long as a task that must equal it has not run.
struct Partners<'a> {
    waiting: Vec<&'a SidedTask>,
    kept: Vec<(&'a SidedTask, OutputBytes)>,
}

impl<'a> Partners<'a> {
    fn add(&mut self, entry: &'a SidedTask, outputs: OutputBytes) {
        let must_equal = |ours: &SidedTask, theirs: &SidedTask| {
            let bounds = ours.task.parity.clone();
            bounds.filter(|it| ours.side == theirs.side && it.with == theirs.task.name)
        };
        for (other, kept) in &self.kept {
            let (new, old) = ((entry, &outputs), (*other, kept));
            for (ours, theirs) in [(new, old), (old, new)] {
                let Some(bounds) = must_equal(ours.0, theirs.0) else {
                    continue;
                };
                let [a, b] = [ours, theirs].map(|(entry, bytes)| (&entry.task, bytes.as_slice()));
                emit(GpuReply::Parity {
                    side: entry.side,
                    task: ours.0.task.name.clone(),
                    result: parity::compare(a, b, &bounds),
                });
            }
        }
        self.waiting.retain(|other| !std::ptr::eq(*other, entry));
        self.kept.push((entry, outputs));
        let are_partners = |a, b| must_equal(a, b).or(must_equal(b, a)).is_some();
        let is_awaited = |done| self.waiting.iter().any(|it| are_partners(done, it));
        self.kept.retain(|(done, _)| is_awaited(done));
    }
}

/// The inputs of the first task of the first groups. One that cannot be made is left to fail in its
/// own turn.
fn early_inputs(groups: &[Vec<SidedTask>]) -> Vec<EarlyInputs> {
    let (mut all, mut bytes) = (Vec::new(), 0usize);
    for SidedTask { task, .. } in groups.iter().filter_map(|group| group.first()) {
        let sizes = task.buffers.iter().map(BufferSpec::bytes);
        bytes = sizes.fold(bytes, usize::saturating_add);
        if bytes > MADE_EARLY_BYTES {
            break;
        }
        let content =
            |buffer: &BufferSpec| Some((buffer.name.clone(), buffer.content(&task.params).ok()??));
        all.push(task.buffers.iter().filter_map(content).collect());
    }
    all
}

/// A measurement whose first digests are still being taken. The gate keeps the host out of the
/// timed span, so that can go on beside this task's timing and the next one's.
struct Unsent {
    measured: KernelRun,
    hashing: Option<JoinHandle<Vec<String>>>,
}

impl Unsent {
    fn send(mut self) {
        if let Some(hashing) = self.hashing {
            self.measured.outputs.digests = hashing.join().unwrap_or_default();
        }
        emit(GpuReply::Measured(self.measured));
    }
}

fn digest(outputs: &[Vec<u8>]) -> Vec<String> {
    outputs.iter().map(|bytes| files::sha256(bytes)).collect()
}

impl MeasuringTerms {
    fn effort(self, group: &[SidedTask], is_awake: bool) -> Effort {
        let asked = group.iter().map(|entry| entry.task.samples).max();
        match self.thoroughness {
            Thoroughness::AtAGlance => Effort::at_a_glance(group.len()),
            _ => Effort {
                versions: group.len(),
                // Pairs cancel most noise, so half as many tell more than a lone version's samples do.
                rounds: asked.unwrap_or(0).div_ceil(group.len().min(2)),
                fewest_rounds: FEWEST_ROUNDS,
                is_hurried: false,
                shortest_warm_up: match is_awake {
                    true => self.warm_ups.when_awake,
                    false => self.warm_ups.from_rest,
                },
                longest_warm_up: KERNEL_PATIENCE,
                patience: KERNEL_PATIENCE,
            },
        }
    }
}

/// What a task's first launches gave.
struct FirstResults {
    marks: OutputMarks,
    /// There are none where the whole group's are as they were in every earlier run.
    bytes: Option<OutputBytes>,
}

/// Runs a workload from poisoned memory. Its outputs are copied only if they have not been seen.
fn checked_outputs(
    workload: &mut Workload<'_>,
    earlier: Option<&OutputMarks>,
    held: &mut Holdings,
) -> Attempt<FirstResults> {
    workload.run_poisoned()?;
    let checksums = workload.output_checksums()?;
    if let Some(marks) = earlier.filter(|it| it.checksums == checksums).cloned() {
        return Ok(FirstResults { marks, bytes: None });
    }
    let sizes = workload.task.outputs().map(BufferSpec::bytes);
    let key = Vec::from_iter(sizes.zip(checksums));
    let bytes = match held.outputs.get(&key) {
        Some(known) => known.clone(),
        None => Arc::new(workload.written_outputs()?),
    };
    held.outputs.insert(key, bytes.clone());
    Ok(FirstResults {
        marks: OutputMarks {
            checksums: workload.output_checksums()?,
            digests: Vec::new(),
        },
        bytes: Some(bytes),
    })
}

/// Runs each workload from poisoned memory.
fn first_results(
    workloads: &mut [Workload<'_>],
    group: &[SidedTask],
    held: &mut Holdings,
) -> Blamed<Vec<FirstResults>> {
    let (may_repeat, mut all) = (group.iter().all(|it| it.earlier.is_some()), Vec::new());
    for (at, entry) in group.iter().enumerate() {
        let earlier = entry.earlier.as_ref().filter(|_| may_repeat);
        all.push(checked_outputs(&mut workloads[at], earlier, held).blame(at)?);
    }
    // A launch that strayed is kept, and is held against the others' outputs.
    if all.iter().any(|it| it.bytes.is_some()) {
        for (at, first) in all.iter_mut().enumerate() {
            if first.bytes.is_none() {
                *first = checked_outputs(&mut workloads[at], None, held).blame(at)?;
            }
        }
    }
    Ok(all)
}

/// Checks each task from poisoned memory, and then times them in turn. They share the buffers that
/// they declare alike, since a kernel's time depends a little on where its buffers lie.
fn measure(
    gpu: &GpuContext,
    stopwatch: &Stopwatch,
    held: &mut Holdings,
    group: &[SidedTask],
    mut early: EarlyInputs,
    terms: MeasuringTerms,
) -> Blamed<Vec<(Unsent, OutputBytes)>> {
    let is_sealed = terms.thoroughness == Thoroughness::ForSealing;
    let mut workloads = Vec::new();
    for (at, SidedTask { task, cubin, .. }) in group.iter().enumerate() {
        let mut content = |buffer: &BufferSpec| match early.remove(&buffer.name) {
            Some(bytes) => Ok(Some(bytes)),
            None => buffer.content(&task.params),
        };
        let module = held.modules.get(gpu, cubin).blame(at)?;
        let workload = Workload::beside(&mut held.stock, gpu, module, task, &mut content);
        workloads.push(workload.blame(at)?);
    }
    let firsts = first_results(&mut workloads, group, held)?;
    let checksums = Vec::from_iter(firsts.iter().map(|it| it.marks.checksums.clone()));
    let hashings = Vec::from_iter(firsts.iter().map(|it| {
        let bytes = it.bytes.clone().filter(|_| is_sealed)?;
        Some(std::thread::spawn(move || digest(&bytes)))
    }));
    let is_awake = held.timed_at.is_some_and(|it| it.elapsed() < STAYS_AWAKE);
    let timed = stopwatch.time(&workloads, &terms.effort(group, is_awake))?;
    held.timed_at = Some(Instant::now());

    let base = group.iter().position(|entry| entry.side == 0);
    let usual_us = Vec::from_iter(timed.times.iter().map(|it| stats::median(it)));
    let mut on_fresh_values = vec![None; group.len()];
    let shares_all = |at: &usize| {
        group
            .iter()
            .all(|it| it.task.has_buffers_of(&group[*at].task))
    };
    if let Some(base) = base.filter(|_| group.len() > 1).filter(shares_all) {
        on_fresh_values = spot::check(stopwatch, &workloads, base, &usual_us, &checksums)?;
    }
    let base = base.and_then(|at| Some((&group[at].task, firsts[at].bytes.clone()?)));
    let mut results = Vec::new();
    for (at, (first, hashing)) in firsts.into_iter().zip(hashings).enumerate() {
        let outputs = first.bytes.unwrap_or_default();
        let (workload, SidedTask { side, task, .. }) = (&workloads[at], &group[at]);
        if group.len() > 1 {
            // The shared outputs hold another version's results by now.
            workload.restore().blame(at)?;
            workload.launch().blame(at)?;
        }
        workload.check_memory().blame(at)?;
        let mut later_digests = None;
        if is_sealed && workload.output_checksums().blame(at)? != checksums[at] {
            later_digests = Some(digest(&workload.outputs().blame(at)?));
        }
        let theirs = base.as_ref().filter(|_| *side > 0);
        let likeness =
            theirs.map(|(base, bytes)| parity::likeness((task, &outputs), (base, bytes)));
        let measured = KernelRun {
            side: *side,
            task: task.name.clone(),
            samples: timed.times[at].clone(),
            interleaved: group.len() > 1,
            clock_mhz: timed.clock_mhz.unwrap_or_default(),
            resources: workload.resources().blame(at)?,
            outputs: first.marks,
            later_digests,
            likeness: likeness.max(on_fresh_values[at].take()),
        };
        results.push((Unsent { measured, hashing }, outputs));
    }
    Ok(results)
}
