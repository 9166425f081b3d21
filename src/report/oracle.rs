//! What the oracle found, as text, as JSON and as SARIF.

use serde::Serialize;
use serde_json::json;

use super::sarif::{self, Finding, Level};
use super::words::plural;
use super::wrap;
use crate::progress::inert;
use crate::record::{Correctness, FailureKind};

const SCHEMA: &str = "kernelseal.oracle/1";

/// The result for one row.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub bench: String,
    #[serde(flatten)]
    pub check: Correctness,
    pub cases: usize,
    /// Elements that were not judged, since the reference is NaN there and no input is.
    pub undefined: usize,
    /// Without compiling.
    pub seconds: f64,
    /// Its first kernel: a path from the repository's root, and a line.
    pub location: Option<(String, u32)>,
    pub failure: Option<Flaw>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Flaw {
    pub kind: FailureKind,
    pub case: String,
    pub shrunk_from: Option<String>,
    pub detail: String,
    pub replay: String,
}

impl Flaw {
    pub fn summary(&self) -> String {
        format!("{}; replay it with `{}`", self.detail, self.replay)
    }

    fn label(&self) -> &'static str {
        if self.kind == FailureKind::Check { "wrong value" } else { self.kind.label() }
    }
}

impl Verdict {
    /// What a pass leaves out, where that is not plain.
    pub fn remark(&self) -> Option<String> {
        let (bench, undefined) = (&self.bench, self.undefined);
        (undefined > 0)
            .then(|| format!("{bench}: the reference is NaN for {undefined} element(s), which were not judged"))
    }

    fn text(&self) -> String {
        let (bench, check) = (inert(&self.bench), &self.check);
        let Some(flaw) = &self.failure else {
            let (cases, shapes) = (plural(self.cases, "case"), plural(check.shapes.len(), "shape"));
            let (error, bound) = (check.largest_error.unwrap_or(0.0), check.bound.as_deref().unwrap_or_default());
            return format!("✓ {bench}: {cases} on {shapes}, {:.1} s\n", self.seconds)
                + &wrap("  ", &format!("largest error {error:.1e}; bound {bound}"))
                + &self.remark().map_or(String::new(), |remark| wrap("  ", &remark));
        };
        let mut text = format!("✗ {bench}: {} in case {}\n", flaw.label(), inert(&flaw.case));
        text += &wrap("  ", &flaw.detail);
        text.extend(flaw.shrunk_from.iter().map(|case| format!("  shrunk from {}\n", inert(case))));
        text + &format!("  replay: {}\n", inert(&flaw.replay))
    }
}

pub fn text(verdicts: &[Verdict]) -> String {
    let (failed, all) = (verdicts.iter().filter(|verdict| !verdict.check.passed).count(), verdicts.len());
    let headline = match failed {
        0 => format!("Passed: {all} of {all} agree with the reference"),
        _ => format!("Failed: {failed} of {all} disagree with the reference"),
    };
    let seeds = verdicts.first().map(|verdict| verdict.check.seeds.as_slice()).and_then(<[u32]>::first);
    let seed = seeds.map_or(String::new(), |seed| format!("    --seed {seed}"));
    format!("{headline}{seed}\n\n{}", verdicts.iter().map(Verdict::text).collect::<String>())
}

pub fn json(verdicts: &[Verdict]) -> String {
    let passed = verdicts.iter().all(|verdict| verdict.check.passed);
    format!("{:#}\n", json!({"schema": SCHEMA, "passed": passed, "benches": verdicts}))
}

pub fn sarif(verdicts: &[Verdict]) -> String {
    let finding = |verdict: &Verdict| {
        let flaw = verdict.failure.as_ref()?;
        let rule = match flaw.kind {
            FailureKind::Check | FailureKind::Tactic => "wrong-value",
            FailureKind::UnwrittenOutput => "unwritten-output",
            FailureKind::ChangedInput => "changed-input",
            FailureKind::OutOfBounds => "out-of-bounds",
            FailureKind::Fault => "kernel-fault",
            FailureKind::Hang => "hang",
        };
        let message = format!("{}: {}: {}", verdict.bench, flaw.label(), flaw.summary());
        Some(Finding { rule, level: Level::Error, message, location: verdict.location.clone() })
    };
    sarif::document(&verdicts.iter().filter_map(finding).collect::<Vec<_>>())
}
