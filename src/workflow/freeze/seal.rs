//! Measures an artifact, and seals it: `run` and `freeze`.

use std::path::PathBuf;

use super::{Artifact, Committed, Superseded};
use crate::host::machine::Machine;
use crate::host::process::interrupt;
use crate::host::progress;
use crate::judge;
use crate::measure::{self, Exactly, Purpose, Subject, UntilTight};
use crate::model::{Class, Error, Kind, Promise, Record, Result};
use crate::seal::bundle::Sealer;
use crate::seal::certificate::{Lineage, Supersedes};
use crate::seal::sheet::Sheet;
use crate::seal::source;
use crate::seal::trust::Trust;
use crate::workflow::machine;

/// Measures the working tree. Nothing is sealed, so a failed check is shown and not refused.
pub fn run(artifact: &Artifact, machine: &Machine) -> Result<Sheet> {
    source::require_pinned(&artifact.plan, &artifact.folder())?;
    interrupt::catch();
    let workspace = artifact.in_place(machine)?;
    let mut subject = Subject::new(&workspace, None, Purpose::Author, None);
    let rule = Exactly(artifact.plan.settings.runs);
    let record = measure::measure(machine, &mut subject, rule)
        .map_err(|error| workspace.keep_logs(error))?;
    Ok(Sheet::unsigned("", record))
}

/// `inputs` are files that may be the manifest's pinned inputs.
pub fn freeze(
    committed: &Committed,
    machine: &Machine,
    sealer: &Sealer,
    inputs: &[PathBuf],
    supersedes: Option<&Superseded>,
) -> Result<Sheet> {
    machine::warn_if_unlocked(machine);
    interrupt::catch();
    let plan = &committed.artifact.plan;
    plan.require_no_secret()?;
    committed
        .repository
        .require_public_message(&committed.commit)?;
    let (exported, workspace) =
        committed.export(machine, &committed.artifact.pinned(inputs)?, None)?;
    let seal = || {
        let commit = Some(committed.commit.clone());
        let mut subject = Subject::new(&workspace, commit, Purpose::Author, None);
        let rule = UntilTight::new(plan.settings.runs, plan.settings.budget);
        let mut record = measure::measure(machine, &mut subject, rule)
            .map_err(|error| exported.explain(error))?;
        machine.begin_to_let_go();
        record.notes.extend(workspace.local_images());
        measure::require_correct(&record)?;
        let promises = judge::promises(&record);
        require_declared_classes(&record, &promises)?;
        warn_if_no_timing(&promises);

        let mut lineage = Lineage::default();
        if let Some(old) = supersedes {
            let (date, link) = (record.date.clone(), old.link.clone());
            lineage.supersedes = Some(Supersedes { date, ..link });
        }
        let mut sealable = subject.sealable()?;
        sealable.plan.settings.runs = record.runs.len();
        let source = exported.narrowed(&workspace, &record, &mut sealable.plan)?;
        progress::tick("Sealing");
        let certificate = sealer.seal(&record, sealable, &source, lineage)?;
        Ok(Trust::own_sheet(sealer, record, &certificate))
    };
    seal().map_err(|error| workspace.keep_logs(error))
}

fn warn_if_no_timing(promises: &[Promise]) {
    let mut timings = promises.iter().filter(|promise| promise.kind.is_timing());
    if timings.clone().any(|promise| promise.kind != Kind::Ratio)
        && timings.all(|promise| promise.class == Class::NotPromised)
    {
        progress::warn("no time or rate is promised, so no re-run can reproduce this bundle");
        progress::say("  the table gives the reasons; --promise NAME declares one within-noise");
    }
}

fn require_declared_classes(record: &Record, promises: &[Promise]) -> Result<()> {
    let missed = judge::missed_classes(record, promises);
    let Some(name) = missed.first().map(|promise| &promise.name) else {
        return Ok(());
    };
    let class = record.number(name).and_then(|number| number.class);
    let class = class.map_or("", Class::label);
    let mut error = Error::broken(format!(
        "{name} is declared {class}, and cannot keep that promise"
    ));
    for promise in missed.iter().take(6) {
        let why = promise.why.as_deref().unwrap_or_default();
        error = error.note(format!("{}: {why}", promise.name));
    }
    Err(error.note("steady it, give it a `band`, or declare it not-promised and say `why`"))
}
