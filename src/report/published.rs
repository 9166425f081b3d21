//! What the formats arrange alike: numbers by re-run, and the words that go with them.
//! Nothing here is escaped yet.

use std::collections::{HashMap, HashSet};

use super::figures::Scale;
use super::fold::{self, Weight};
use super::words;
use super::{Sheet, Side, View};
use crate::judge::{Comparison, JudgedNumber, Outcome, Verdict};
use crate::model::record::Limit;
use crate::model::{Class, Failure, Promise, Speedup};

/// A re-run that could be judged.
#[derive(Clone, Copy)]
pub struct Board<'a> {
    /// Its place among all the re-runs, from 1.
    pub place: usize,
    pub side: &'a Side,
    pub comparison: &'a Comparison,
}

pub fn boards(view: &View) -> Vec<Board<'_>> {
    let judged = (1..)
        .zip(&view.reruns)
        .filter_map(|(place, rerun)| Some((place, rerun.judged.as_ref().ok()?)));
    judged
        .map(|(place, (side, comparison))| Board {
            place,
            side,
            comparison,
        })
        .collect()
}

/// The original, then every re-run that could be judged.
pub fn sides(view: &View) -> impl Iterator<Item = &Side> {
    [&view.original.side]
        .into_iter()
        .chain(boards(view).into_iter().map(|board| board.side))
}

/// One number across the boards.
pub struct Across<'a> {
    /// Its row on the first board that has it.
    pub first: &'a JudgedNumber,
    /// One for each board.
    pub rows: Vec<Option<&'a JudgedNumber>>,
}

impl Across<'_> {
    pub fn worst(&self) -> Outcome {
        let worst = self.rows.iter().flatten().map(|row| row.outcome).min();
        worst.unwrap_or(self.first.outcome)
    }

    pub fn weight(&self) -> Weight {
        Weight::of_row(self.first, self.worst())
    }

    pub fn scale(&self) -> Scale {
        let value = self.first.original.as_ref().or(self.first.rerun.as_ref());
        Scale::of(self.first.kind, &self.first.unit, value)
    }
}

/// Every number of a comparison, and how many of them lead; the others may be folded.
pub fn across<'a>(boards: &[Board<'a>]) -> (Vec<Across<'a>>, usize) {
    let (mut numbers, mut places) = (Vec::new(), HashMap::new());
    for (at, board) in boards.iter().enumerate() {
        for row in &board.comparison.rows {
            let place = *places.entry(row.name.as_str()).or_insert_with(|| {
                numbers.push(Across {
                    first: row,
                    rows: vec![None; boards.len()],
                });
                numbers.len() - 1
            });
            numbers[place].rows[at] = Some(row);
        }
    }
    let leading = fold::arrange(&mut numbers, Across::weight);
    (numbers, leading)
}

/// `3 broken, 120 held`.
pub fn outcomes(numbers: &[Across]) -> String {
    fold::tally(numbers.iter().map(Across::worst), outcome)
}

pub fn outcome(outcome: Outcome) -> String {
    outcome.label().replace('-', " ")
}

pub fn class(class: Class) -> String {
    class.label().replace('-', " ")
}

/// The answer for several re-runs: `Broken: 2 of 3 re-runs reproduced`.
pub fn overall(view: &View) -> (Verdict, String) {
    let count = |verdict| {
        boards(view)
            .iter()
            .filter(|board| board.comparison.verdict() == verdict)
            .count()
    };
    let (reproduced, all) = (count(Verdict::Reproduced), view.reruns.len());
    let verdict = view.verdict();
    let headline = format!(
        "{verdict:?}: {reproduced} of {} reproduced",
        words::plural(all, "re-run")
    );
    (verdict, headline)
}

/// Each sentence once. With `several` re-runs, it follows the places of those that it is about.
pub fn each_once(sentences: impl Iterator<Item = (usize, String)>, several: bool) -> Vec<String> {
    let mut said: Vec<(String, String)> = Vec::new();
    for (place, sentence) in sentences {
        let place = if several {
            format!("[{place}] ")
        } else {
            String::new()
        };
        match said.iter_mut().find(|(_, known)| *known == sentence) {
            Some((places, _)) => *places += &place,
            None => said.push((place, sentence)),
        }
    }
    said.into_iter()
        .map(|(places, sentence)| places + &sentence)
        .collect()
}

/// What must be said before anything else. With several re-runs, each warning names those that it
/// is about.
pub fn warnings(view: &View) -> Vec<String> {
    let original = &view.original.side;
    let untrusted =
        view.unchecked.is_some() && original.seal.as_ref().is_some_and(|seal| !seal.trusted);
    let said = boards(view).into_iter().flat_map(|board| {
        words::warnings(board.comparison)
            .into_iter()
            .chain(words::doubts(board.comparison, false))
            .map(move |warning| (board.place, warning))
    });
    let mut all = each_once(said, view.reruns.len() > 1);
    all.extend(untrusted.then(|| "The signer is not trusted, and anyone can sign.".into()));
    if view.reruns.is_empty() {
        let sysroot = original.record.conditions.sysroot.value();
        all.extend(sysroot.map(|_| words::SYSROOT.into()));
        let failures = original.record.failures.iter();
        all.extend(failures.map(|found| format!("{}: {}", found.name, failure(found))));
    }
    all
}

pub fn failure(failure: &Failure) -> String {
    format!("{}: {}", failure.kind.label(), failure.detail)
}

/// Who signed the original. Only `check` gives the key's standing, which differs from reader to
/// reader.
pub fn signature(view: &View) -> Option<String> {
    let seal = view.original.side.seal.as_ref()?;
    Some(match view.unchecked {
        Some(_) => format!("Intact, and signed with {}", words::signer(seal)),
        None => format!("Signed with key {}", seal.key_id),
    })
}

/// What a number is a speedup against, by the original's word or else a re-run's.
pub fn baselines(view: &View) -> HashMap<&str, &str> {
    let speedups: Vec<&Speedup> = sides(view).flat_map(|side| &side.record.speedups).collect();
    speedups
        .into_iter()
        .rev()
        .map(|speedup| (speedup.name.as_str(), speedup.before_label.as_str()))
        .collect()
}

/// The original's caveats, then any that a re-run adds.
pub fn caveats(view: &View) -> Vec<&str> {
    let mut seen = HashSet::new();
    sides(view)
        .flat_map(|side| &side.record.caveats)
        .map(String::as_str)
        .filter(|text| seen.insert(*text))
        .collect()
}

/// Each speedup with its interval and baseline, then the caveats.
pub fn small_print(view: &View) -> Vec<String> {
    let sheet: &Sheet = &view.original;
    let claimed = sheet.side.record.speedups.iter();
    let speedups = claimed.map(|speedup| words::speedup(sheet, speedup));
    let noted = caveats(view)
        .into_iter()
        .map(|caveat| format!("Caveat: {caveat}"));
    speedups.chain(noted).collect()
}

/// What the measuring noticed on each side, and what the original says of earlier bundles.
pub fn notes(view: &View) -> Vec<String> {
    let original = &view.original.side;
    let mut all: Vec<String> = original.seal.iter().flat_map(words::lineage).collect();
    let is_alone = view.reruns.is_empty();
    let whose = if is_alone { "Note" } else { "Original" };
    all.extend(
        words::remarks(&original.record)
            .iter()
            .map(|remark| format!("{whose}: {remark}")),
    );
    for board in boards(view) {
        all.extend(
            words::rerun_remarks(&board.side.record, board.comparison)
                .iter()
                .map(|remark| format!("{}: {remark}", board.name(view))),
        );
    }
    all
}

impl Board<'_> {
    /// `Re-run`, or `Re-run [2]` where there are several.
    pub fn name(&self, view: &View) -> String {
        if view.reruns.len() > 1 {
            format!("Re-run [{}]", self.place)
        } else {
            "Re-run".into()
        }
    }
}

/// Why a number is not promised, or what is special about its bands.
pub fn about_promise(promise: &Promise) -> Option<&str> {
    let bands = promise.bands.as_ref();
    (promise.why.as_deref())
        .or(promise.limit.map(|limit| {
            if limit == Limit::AtMost {
                "a smaller value holds too"
            } else {
                "a larger value holds too"
            }
        }))
        .or(bands
            .filter(|bands| bands.set_by_author)
            .map(|_| "the author set the bands"))
        .or(bands
            .and_then(|bands| bands.assumed)
            .map(|_| "one run only, so part of the band is assumed"))
}

/// A row's reason, unless it only repeats that the promise held.
pub fn about_row(row: &JudgedNumber) -> Option<&str> {
    let assumed = row
        .working
        .as_ref()
        .is_some_and(|working| working.original.assumed.is_some());
    (row.outcome != Outcome::Held || assumed).then_some(&row.reason)
}

/// The bands for the same board and for another, as text.
pub fn bands(promise: &Promise, scale: &Scale) -> [String; 2] {
    let widths = promise
        .bands
        .as_ref()
        .map(|bands| [bands.same_board.width, bands.other_board.width]);
    widths
        .map(|widths| widths.map(|width| scale.band(width, promise.value.as_ref())))
        .unwrap_or_default()
}

/// Each changed line of each re-run: where it is, the original's, and the re-run's.
pub fn changed_lines(view: &View) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    for board in boards(view) {
        let whose = if view.reruns.len() > 1 {
            format!("[{}] ", board.place)
        } else {
            String::new()
        };
        for change in words::changed_lines(board.comparison) {
            rows.push([
                whose.clone() + &change.place(),
                change.original.clone().unwrap_or_default(),
                change.rerun.clone().unwrap_or_default(),
            ]);
        }
    }
    rows
}
