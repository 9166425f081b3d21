//! One run of each command: starts it, and takes what it printed and wrote.

use std::time::{Duration, Instant};

use crate::host::container::CallNote;
use crate::host::files;
use crate::host::process::{Ending, Finished, Runner, interrupt};
use crate::host::program::{self, DataFiles, Outside, Snapshot};
use crate::host::regime::consumption_of;
use crate::measure::observers::Sight;
use crate::measure::runners::building::explained;
use crate::measure::runners::program_energy::warm_up;
use crate::measure::runners::programs::{self};
use crate::measure::runners::runner::Tell;
use crate::measure::schedule;
use crate::measure::served::Serving;
use crate::model::Regime;
use crate::model::error::{Error, Result};
use crate::model::plan::CommandRow;
use crate::model::record::{FailureKind, Uses};
use crate::read::{self, Output, RUNTIME_ERROR, RunPages};

use super::{Commands, cleaned};

/// A program that computes for this long is at the mercy of the CPU's speed, so that is measured
/// beside it.
const CPU_BOUND: Duration = Duration::from_millis(200);

/// A script is searched for the address of a server up to this size.
const LARGEST_SCRIPT: u64 = 256 << 10;

/// A runner, with the line of shell for it.
type Prepared<'a> = (&'a Runner, &'a str);

impl Commands<'_> {
    pub(super) fn run(&mut self, run: usize, tell: Tell<'_>) -> Result<()> {
        let (workspace, rows) = (self.workspace, self.rows.clone());
        for row in schedule::rows(&rows, run) {
            workspace.machine.let_go_of_the_driver();
            let runs = self.runs.entry(row.name.clone()).or_default();
            if run == 0 {
                // Only before any row has run is the board idle.
                runs.draws.idle_watts = *self.idle_watts.get_or_insert_with(|| {
                    workspace
                        .machine
                        .board
                        .sample()
                        .power_w
                        .ok()
                        .filter(|it| *it > 0.0)
                });
                if row.bench.regime == Some(Regime::Sustained) {
                    runs.unsettled = warm_up(workspace, row)?;
                }
            }
            let (runner, line) = workspace.command(row, run)?;
            let Some(mut serving) = workspace.serve(row, &runner)? else {
                let pages = self.take(row, run, (&runner, &line), None, tell)?;
                self.keep(row, pages)?;
                continue;
            };
            match self.take_served(row, run, (&runner, &line), &mut serving, tell) {
                Ok(()) if row.work.keep_server => {
                    *workspace.kept_server.borrow_mut() = Some(serving)
                }
                Ok(()) => workspace.stop_server(serving)?,
                Err(error) => return Err(workspace.abandon(serving, error)),
            }
        }
        Ok(())
    }

    fn keep(&mut self, row: &CommandRow<'_>, pages: RunPages) -> Result<()> {
        let runs = self.runs.entry(row.name.clone()).or_default();
        runs.outputs.push(pages);
        if row.arm.is_some() {
            runs.binaries
                .push(self.binaries.digest(self.workspace, row)?);
        }
        Ok(())
    }

    /// The first client of a kept server meets cold caches, so it is kept apart from the runs.
    fn take_served(
        &mut self,
        row: &CommandRow<'_>,
        run: usize,
        (runner, line): Prepared<'_>,
        serving: &mut Serving,
        tell: Tell<'_>,
    ) -> Result<()> {
        let client = serving.service.client(runner);
        if row.work.keep_server && !serving.clients.contains(&row.name) {
            let first = self.take(row, run, (&client, line), Some(serving), tell)?;
            let runs = self.runs.entry(row.name.clone()).or_default();
            runs.first_outputs.push(first);
            runs.wall_times.pop();
            runs.draws.runs.pop();
            serving.clients.push(row.name.clone());
        }
        let pages = self.take(row, run, (&client, line), Some(serving), tell)?;
        tell(Sight::Served {
            row: row.label(),
            line: row.fill_in(row.work.serve.as_deref().unwrap_or_default()),
            stays: row.work.keep_server,
        });
        self.keep(row, pages)
    }

    /// Runs a row's command once, and tells the observers of it.
    fn execute(
        &mut self,
        row: &CommandRow<'_>,
        (runner, line): Prepared<'_>,
        mut serving: Option<&mut Serving>,
        tell: Tell<'_>,
    ) -> Result<Finished> {
        let (workspace, runs) = (
            self.workspace,
            self.runs.entry(row.name.clone()).or_default(),
        );
        let (observed, cpu_before) = (&mut runs.observed, program::children_cpu_time());
        observed.restart();
        observed.server = serving.as_ref().map(|it| it.service.root());
        observed.outside = Outside::before_run(serving.as_ref().map(|it| it.service.port));
        let scripts = programs::named_by(workspace, row).into_iter().flatten();
        for script in scripts
            .flat_map(|it| files::read_regular(&it, LARGEST_SCRIPT))
            .chain([line.into()])
        {
            observed.outside.read(&String::from_utf8_lossy(&script));
        }
        let mut look = |root| {
            observed.look(root);
            serving.as_mut().map(|it| it.service.tend());
            tell(Sight::Running {
                own_processes: None,
            });
        };
        let ((finished, took), drawn) = consumption_of(&*workspace.machine.board, || {
            let start = Instant::now();
            let finished = runner.watch(&Runner::shell(line), row.bench.time_limit, &mut look);
            (finished, start.elapsed())
        });
        let finished = finished?;
        runs.draws.runs.push(drawn);
        runs.wall_times.push(took);
        observed.look_at_server();
        let notes = &workspace.containers.take_calls();
        let is_hidden = |note: &CallNote| {
            matches!(
                note,
                CallNote::Sealed {
                    hides_gpu: true,
                    ..
                }
            )
        };
        observed.hid_the_gpu |= workspace.hides_the_gpu(row.work) || notes.iter().any(is_hidden);
        let on_gpu = observed.loaded_the_driver() && workspace.machine.gpu.is_ok();
        runs.uses = match row
            .work
            .gpu
            .unwrap_or(on_gpu || observed.other_api().is_some())
        {
            true => Uses::Gpu,
            false => Uses::Cpu,
        };
        if row.work.gpu.unwrap_or(observed.used_an_nvidia_gpu()) {
            tell(Sight::ProgramUsedGpu);
        }
        if runs.outputs.is_empty() && runs.first_outputs.is_empty() {
            // A re-run may have had to download the model first.
            let mut data =
                DataFiles::older_than(self.purpose.is_author().then_some(workspace.ready_at));
            for note in notes {
                if let CallNote::Sealed { named, .. } = note {
                    data.add_mounted(named);
                }
            }
            if let Some(serving) = &serving {
                data.add_processes(serving.service.root(), &serving.files_read());
            }
            tell(Sight::Read(data.found));
        }
        tell(Sight::Called {
            row: row.label(),
            notes,
        });
        tell(Sight::Ran {
            row: &row.name,
            observed,
            took,
            fork: None,
        });
        // A server's time on the CPU is counted only once it has ended.
        let computed =
            program::children_cpu_time() - cpu_before + serving.map_or(Duration::ZERO, |_| took);
        if computed >= CPU_BOUND && !observed.used_an_nvidia_gpu() {
            self.cpu_probes.extend([(); 3].map(|()| cpu_probe_us()));
        }
        Ok(finished)
    }

    /// Runs a row's command once, and reads what it printed and wrote.
    fn take(
        &mut self,
        row: &CommandRow<'_>,
        run: usize,
        prepared: Prepared<'_>,
        mut serving: Option<&mut Serving>,
        tell: Tell<'_>,
    ) -> Result<RunPages> {
        let (workspace, folder, line) = (
            self.workspace,
            &prepared.0.folder,
            row.fill_in(&row.work.run),
        );
        let snapshot = Snapshot::take(&workspace.root);
        let finished = self.execute(row, prepared, serving.as_deref_mut(), tell)?;
        let stream = |file: Option<&str>, bytes: &[u8]| Output {
            file: file.map(str::to_string),
            path: None,
            bytes: bytes.into(),
        };
        let mut outputs = vec![
            stream(None, &finished.stdout),
            stream(Some(read::STDERR), &finished.stderr),
        ];
        self.taken += 1;
        let copies = workspace
            .scratch
            .path()
            .join(format!("outputs-{}", self.taken));
        outputs.extend(snapshot.fresh(folder, &copies));
        for Output { file, bytes, .. } in &outputs {
            if file.is_none() || !bytes.is_empty() {
                let what = file.clone().unwrap_or(format!("$ {line}"));
                workspace.log(row.label(), &format!("run {}: {what}", run + 1), bytes)?;
            }
        }
        serving
            .as_mut()
            .map(|it| it.service.require_health())
            .transpose()?;
        let with_log = |error: Error| {
            serving
                .iter()
                .fold(error, |error, it| it.service.with_log(error))
        };
        if !matches!(finished.ending, Ending::Exited(_)) {
            return Err(with_log(finished.failure(&format!("`{line}`"))));
        }
        self.replayed
            .extend(snapshot.replayed(&finished.stdout, folder));
        for output in &mut outputs {
            if let Some(serving) = &serving {
                output.bytes = serving.without_port(&output.bytes);
            }
            output.bytes = cleaned(workspace, &output.bytes, &row.work.ignore_lines);
        }
        if workspace.plan.probes.is_none() {
            read::generalise_names(&mut outputs, |name| workspace.privacy.without_host(name));
        }
        let reader = workspace.plan.reader;
        let (failures, [pages]) = interrupt::abandonable(move || {
            let pages = [read::pages(reader, &outputs)];
            (read::extract(&[], &pages).failures, pages)
        })?;
        // A program may exit with an error to say that its answer was wrong. Any other ending,
        // such as running out of memory, says nothing of the answer.
        let says_wrong = matches!(finished.ending, Ending::Exited(1..=125))
            && failures.iter().any(|failure| failure.name != RUNTIME_ERROR);
        let has_faulted = failures.iter().any(|it| it.kind == FailureKind::Fault);
        if !finished.succeeded() && !says_wrong && !has_faulted {
            return Err(with_log(self.with_removed(explained(
                workspace,
                self.purpose,
                &finished,
                &format!("`{line}`"),
            ))));
        }
        self.failed |= !failures.is_empty();
        Ok(pages)
    }
}

/// Times a fixed loop that keeps a core's arithmetic units full. To a CPU program it is what the
/// measured clock is to a kernel: it slows when the core is shared, throttled or taken away.
fn cpu_probe_us() -> f64 {
    let (start, mut lanes) = (Instant::now(), [1u64, 2, 3, 4]);
    for _ in 0..2_000_000 {
        lanes = std::hint::black_box(lanes.map(crate::model::random::mix));
    }
    (start.elapsed().as_secs_f64() * 1e6).round()
}
