//! Brings what an earlier release wrote up to today's model, as it is opened. No other code asks
//! which release wrote a file.
//!
//! It changes only the values in memory, after their signature has been checked. A promise keeps
//! its class, its value and its bands.

use super::Certificate;
use crate::judge;
use crate::model::probe::Reader;
use crate::model::record::{GPU_TIME, RowSetup, Rule, TRACED};
use crate::model::{Plan, Record, Safeguard, Trace, Traces};

/// Two releases have this name. The first made its promises under `rule/1`, and the second under
/// `rule/2`.
const FIRST_TWO: &str = "kernelseal 0.1.0";

/// The first release did not mark the central timings that it could not promise. It gave each of
/// them one of these reasons.
const WATCHED: [&str; 4] = [
    "a total includes set-up",
    "too noisy: over ",
    "its last printed digit is worth",
    "it was still drifting at the end",
];
/// It recorded a replayed file only in a note, where these words follow the file's name.
const REPLAYED: &str = " was printed by a run that did not write it";

/// `members` are there where the certificate came in its bundle.
pub fn upgrade(certificate: &mut Certificate, members: Option<(&mut Record, &mut Plan)>) {
    if certificate.tool != FIRST_TWO {
        return;
    }
    certificate.rows = certificate.shapes.iter().map(|it| row_of(it)).collect();
    // Output was sealed wherever the second reader found the numbers.
    if certificate.output.is_some() {
        certificate.reader = Reader::V2;
    }
    let (mut record, plan) = members.unzip();
    // A sealed comparison promises only ratios.
    if certificate.base_commit.is_none() {
        name_gpu_times(&mut certificate.traces);
        if let Some(record) = &mut record {
            name_gpu_times(&mut record.traces);
        }
    }
    for promise in &mut certificate.promises {
        let why = promise.why.as_deref().unwrap_or_default();
        if promise.rule == Rule::V1
            && promise.kind.is_timing()
            && WATCHED.iter().any(|start| why.starts_with(start))
        {
            promise.watched = match record.as_ref().and_then(|it| it.number(&promise.name)) {
                Some(number) => judge::range_of_runs(number),
                None => promise.figure().map(|it| [it, it]),
            };
        }
    }
    if let Some(record) = record.filter(|record| record.replayed.is_empty()) {
        let noted = record.notes.iter().filter_map(|it| it.split_once(REPLAYED));
        record.replayed = noted.map(|(file, _)| file.into()).collect();
    }
    if let Some(plan) = plan {
        omit_later_safeguards(plan);
    }
}

/// No number held a row's whole time on the GPU. It is judged all the same, under the name that it
/// would have had.
fn name_gpu_times(traces: &mut Traces) {
    for trace in traces.values_mut() {
        if let Trace::Seen(work) = trace {
            let mut stems = work.shapes().filter_map(|(_, it)| it.numbers.as_ref());
            let row = stems.find_map(|stem| stem.split_once(TRACED));
            let name = row.map(|(row, _)| format!("{row}{GPU_TIME}"));
            drop(stems);
            work.number = name;
        }
    }
}

/// Reads a line such as "copy: n=8, `./copy 8`".
fn row_of(shape: &str) -> RowSetup {
    let (name, rest) = shape.split_once(": ").unwrap_or((shape, ""));
    let (sizes, command) = match rest.split_once('`') {
        Some((sizes, quoted)) => (sizes, quoted.strip_suffix('`')),
        None => (rest, None),
    };
    RowSetup {
        name: name.into(),
        sizes: sizes.split_terminator(", ").map(String::from).collect(),
        command: command.map(String::from),
    }
}

/// The second release wrote a plan of the first again unchanged when it re-ran it, so the plan's
/// own reader tells which of the two froze it.
fn omit_later_safeguards(plan: &mut Plan) {
    use Safeguard::*;
    plan.omitted.extend([
        HardestValues,
        ReturnedValues,
        TightBounds,
        FreshValues,
        SharedTurns,
        OverlappedStarts,
        OneQueue,
        ShortWarmUps,
        PlainInputs,
    ]);
    if plan.reader == Reader::V1 {
        plan.omitted.extend([
            SealedOutput,
            HiddenUuids,
            CompilerUsed,
            PythonImports,
            FairRounding,
        ]);
    }
    if let Some(base) = &mut plan.against {
        omit_later_safeguards(&mut base.plan);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seal::bundle::Bundle;

    fn opened(path: &str) -> Bundle {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        Bundle::open(std::fs::File::open(folder.join(path)).unwrap()).unwrap()
    }

    #[test]
    fn the_rows_of_a_released_certificate_are_those_of_its_plan() {
        for path in [
            "artifacts/day07/h100-a.kseal",
            "artifacts/gemm-ab/h100-a.kseal",
            "artifacts/triton-softmax/h100-a.kseal",
            "tests/fixtures/released-1/arms.kseal",
            "tests/fixtures/released-2/traced.kseal",
        ] {
            let bundle = opened(path);
            assert_eq!(bundle.certificate().rows, bundle.plan().setup().rows);
            assert_eq!(bundle.record().setup, Some(bundle.plan().setup()));
        }
    }

    #[test]
    fn a_released_plan_omits_what_its_freeze_did_not_do() {
        let first = opened("tests/fixtures/released-1/lines.kseal");
        assert!(!first.plan().has(Safeguard::SealedOutput));
        assert!(!first.plan().has(Safeguard::FairRounding));
        assert_eq!(first.certificate().reader, Reader::V1);

        let second = opened("tests/fixtures/released-2/comparison.kseal");
        assert_eq!(second.certificate().reader, Reader::V2);
        for plan in [second.plan(), &second.plan().against.as_ref().unwrap().plan] {
            assert!(plan.has(Safeguard::FairRounding) && !plan.has(Safeguard::HardestValues));
            assert!(!plan.has(Safeguard::ReturnedValues) && !plan.has(Safeguard::TightBounds));
            let again = serde_json::to_vec(&plan.to_wire()).unwrap();
            assert_eq!(Plan::from_json(&again).unwrap().omitted, plan.omitted);
        }
    }

    #[test]
    fn the_first_releases_unpromised_timings_are_watched_and_its_replayed_files_listed() {
        let bundle = opened("tests/fixtures/format-1/bundle.kseal");
        let (mut certificate, mut record) =
            ((**bundle.certificate()).clone(), bundle.record().clone());
        let at = certificate
            .promises
            .iter()
            .position(|it| it.kind.is_timing())
            .unwrap();
        certificate.promises[at].why = Some("too noisy: over 15%".into());
        record.numbers[at].runs = vec![vec![2.0], vec![5.0]];
        record.numbers[at].resolution = None;
        record.notes.push(format!("old.json{REPLAYED}"));

        let mut later = Certificate {
            tool: crate::model::RELEASE.into(),
            ..certificate.clone()
        };
        upgrade(&mut later, None);
        assert_eq!(later.promises[at].watched, None);

        upgrade(
            &mut certificate,
            Some((&mut record, &mut bundle.plan().clone())),
        );
        assert_eq!(certificate.promises[at].watched, Some([2.0, 5.0]));
        assert_eq!(record.replayed, ["old.json"]);
    }
}
