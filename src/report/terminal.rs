//! The report for a terminal: the answer, then the conditions, then the numbers.

use super::figures::{self, Scale};
use super::fold::{self, Weight};
use super::published::{self, Across};
use super::text::{COLUMNS, Footnotes, Line, Tone, clip, table, wrap};
use super::words;
use super::{Sheet, Side, View};
use crate::judge::{Comparison, JudgedNumber, Outcome, Verdict, percent};
use crate::model::Promise;

const MOST_NOTES: usize = 8;
const VALUE_WIDTH: usize = 14;
const BOARDS_PER_TABLE: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub colour: bool,
    /// Fold nothing.
    pub all: bool,
}

pub fn render(view: &View, style: Style) -> String {
    let body = match view.reruns.as_slice() {
        [] => sheet(&view.original, style),
        [
            super::Rerun {
                judged: Ok((side, comparison)),
                ..
            },
        ] => one_rerun(&view.original, side, comparison, style),
        _ => matrix(view, style),
    };
    let items = view.unchecked.iter().flatten().map(|item| wrap("- ", item));
    let unchecked = items.collect::<String>();
    if unchecked.is_empty() {
        body
    } else {
        format!("{body}\nNot checked:\n{unchecked}")
    }
}

fn tone(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Held => Tone::Good,
        Outcome::Broken => Tone::Bad,
        Outcome::Inconclusive | Outcome::NotComparable => Tone::Doubt,
        Outcome::Unjudged => Tone::Faint,
    }
}

fn verdict_tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Reproduced => Tone::Good,
        Verdict::Broken => Tone::Bad,
        Verdict::Undecided => Tone::Doubt,
    }
}

/// The rows to show, in order, and a line about the others.
fn folded<T>(
    mut rows: Vec<T>,
    weigh: impl Fn(&T) -> Weight,
    style: Style,
    name: fn(Outcome) -> &'static str,
) -> (Vec<T>, String) {
    let leading = fold::arrange(&mut rows, &weigh);
    if style.all || leading == rows.len() {
        return (rows, String::new());
    }
    let folded_away = rows.drain(leading..).map(|row| weigh(&row).outcome);
    let hidden = fold::tally(folded_away, |outcome| name(outcome).into());
    let more_line = wrap("  ", &format!("and {hidden} (--all shows them)"));
    (rows, more_line)
}

fn header(name: &str, cells: &[&str]) -> Line {
    Line {
        name: name.into(),
        cells: cells.iter().map(|cell| cell.to_string()).collect(),
        ..Line::default()
    }
}

/// The footnotes, then the author's labels and caveats, then what the measuring noticed.
fn closing(original: &Sheet, footnotes: &Footnotes, remarks: Vec<String>, style: Style) -> String {
    let record = &original.side.record;
    let mut text = footnotes.text();
    let speedups = record.speedups.iter();
    text.extend(speedups.map(|speedup| wrap("", &words::speedup(original, speedup))));
    text.extend(record.caveats.iter().map(|caveat| wrap("Caveat: ", caveat)));
    let shown = if style.all { remarks.len() } else { MOST_NOTES };
    let first_remarks = remarks.iter().take(shown);
    text.extend(first_remarks.map(|remark| wrap("Note: ", remark)));
    text.extend((remarks.len() > shown).then(|| {
        let hidden = remarks.len() - shown;
        format!("and {hidden} more notes (--all shows them)\n")
    }));
    if text.is_empty() {
        text
    } else {
        format!("\n{text}")
    }
}

fn sheet(sheet: &Sheet, style: Style) -> String {
    let record = &sheet.side.record;
    let tally = words::tally(&sheet.promises);
    let mut out = wrap("", &format!("{}: {tally}", words::title(&sheet.side)));
    out += &wrap("", &words::citation(record));
    let sysroot = record.conditions.sysroot.value();
    out.extend(sysroot.map(|_| wrap("", words::SYSROOT)));
    if let Some(seal) = &sheet.side.seal {
        out += &wrap("", &format!("Signed with {}", words::signer(seal)));
        out.extend(words::lineage(seal).iter().map(|line| wrap("", line)));
    }
    for failure in &record.failures {
        out += &Tone::Bad.paint(&wrap("✗ ", &failure.describe()), style.colour);
    }

    let weigh = |promise: &&Promise| Weight::of_promise(promise);
    let (shown, rest) = folded(sheet.promises.iter().collect(), weigh, style, |outcome| {
        if outcome == Outcome::Held {
            "more promised"
        } else {
            "not promised"
        }
    });
    let mut footnotes = Footnotes::default();
    let banded = sheet.promises.iter().any(|promise| promise.bands.is_some());
    let mut lines = vec![header(
        "number",
        &["value", "promise", if banded { "other board" } else { "" }],
    )];
    for promise in shown {
        let (value, bands) = (promise.value.as_ref(), promise.bands.as_ref());
        let scale = Scale::of(promise.kind, &promise.unit, value);
        let assumed = bands
            .and_then(|bands| bands.assumed)
            .map(|_| "one run only, so part of the band is assumed");
        let reason = promise.why.as_deref().or(assumed);
        let note = reason.map_or(String::new(), |why| format!(" {}", footnotes.mark(why)));
        let cells = vec![
            clip(&scale.value(value), 24),
            clip(
                &scale.promise(
                    promise.class,
                    bands.map(|bands| bands.same_board.width),
                    value,
                ),
                VALUE_WIDTH,
            ) + &note,
            bands.map_or(String::new(), |bands| {
                clip(&scale.band(bands.other_board.width, value), VALUE_WIDTH)
            }),
        ];
        lines.push(Line {
            name: promise.name.clone(),
            cells,
            ..Line::default()
        });
    }
    if !sheet.promises.is_empty() {
        out += &format!("\n{}{rest}", table(&lines, 0, style.colour));
    }
    out + &closing(sheet, &footnotes, words::remarks(record), style)
}

/// The promise's cell, with the footnote that gives the reason for any outcome but `held`.
fn promise_cell(row: &JudgedNumber, scale: &Scale, footnotes: &mut Footnotes) -> String {
    let assumed = row
        .working
        .as_ref()
        .is_some_and(|working| working.original.assumed.is_some());
    let note = match row.outcome {
        Outcome::Held if assumed => footnotes
            .mark("the original is one run, so part of its band is assumed; --explain shows which"),
        Outcome::Held => String::new(),
        Outcome::Unjudged => footnotes.mark(&row.reason),
        outcome => footnotes.mark(&format!("{}: {}", published::outcome(outcome), row.reason)),
    };
    let promised = scale.promise(row.class, row.band, row.original.as_ref());
    format!("{} {note}", clip(&promised, VALUE_WIDTH))
        .trim_end()
        .into()
}

fn one_rerun(original: &Sheet, rerun: &Side, comparison: &Comparison, style: Style) -> String {
    let warnings = words::warnings(comparison);
    let mut out: String = warnings.iter().map(|warning| wrap("", warning)).collect();
    let (headline, title) = (words::headline(comparison), words::title(&original.side));
    out += &verdict_tone(comparison.verdict()).paint(&headline, style.colour);
    let beside = clip(&title, COLUMNS.saturating_sub(headline.len() + 4));
    out += &if beside == title {
        format!("    {title}\n")
    } else {
        format!("\n{}", wrap("", &title))
    };
    out.extend(
        words::setting(&original.side, rerun, comparison).map(|sentence| wrap("", &sentence)),
    );
    out += &doubts(comparison, style);

    let all_rows = comparison.rows.iter().collect();
    let (shown, rest) = folded(
        all_rows,
        |row| Weight::of_row(row, row.outcome),
        style,
        more,
    );
    let mut footnotes = Footnotes::default();
    let mut lines = vec![header(
        "number",
        &["promise", "original", "re-run", "change"],
    )];
    for row in shown {
        let typical = row.original.as_ref().or(row.rerun.as_ref());
        let scale = Scale::of(row.kind, &row.unit, typical);
        let [before, after] = [&row.original, &row.rerun]
            .map(|value| clip(&scale.value(value.as_ref()), VALUE_WIDTH));
        let cells = vec![
            promise_cell(row, &scale, &mut footnotes),
            before,
            after,
            clip(&figures::change(row), 8),
        ];
        lines.push(Line {
            mark: figures::mark(row.outcome),
            tone: tone(row.outcome),
            name: row.name.clone(),
            cells,
        });
    }
    out += &format!("\n{}{rest}", table(&lines, 1, style.colour));
    let of_original = words::provenance(&original.side.record)
        .into_iter()
        .map(|line| format!("In the original: {line}"));
    out + &closing(
        original,
        &footnotes,
        of_original
            .chain(words::rerun_remarks(&rerun.record, comparison))
            .collect(),
        style,
    )
}

/// The doubts, with each changed line above its counterpart.
fn doubts(comparison: &Comparison, style: Style) -> String {
    let (sentences, lines) = (
        words::doubts(comparison, false),
        words::changed_lines(comparison),
    );
    let most = if style.all {
        usize::MAX
    } else {
        words::MOST_LINES
    };
    let mut out: String = sentences
        .iter()
        .take(most)
        .map(|sentence| wrap("", sentence))
        .collect();
    let mut place = String::new();
    for change in lines.iter().take(most) {
        if place != change.place() {
            place = change.place();
            out += &wrap("", &format!("Changed in {place}:"));
        }
        for (label, line) in [
            ("  original  ", &change.original),
            ("  re-run    ", &change.rerun),
        ] {
            let line = line.as_deref().unwrap_or("(no such line)");
            out += &wrap(
                label,
                &if style.all {
                    line.into()
                } else {
                    clip(line, 3 * COLUMNS)
                },
            );
        }
    }
    let hidden = sentences.len().saturating_sub(most) + lines.len().saturating_sub(most);
    if hidden > 0 {
        out += &format!("and {hidden} more (--all shows them)\n");
    }
    if !lines.is_empty() {
        out += &wrap("", words::HOW_TO_ACCEPT);
    }
    if out.is_empty() {
        out
    } else {
        format!("\n{out}")
    }
}

fn more(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Broken => "more broken",
        Outcome::Inconclusive => "more inconclusive",
        Outcome::NotComparable => "more not comparable",
        Outcome::Held => "more held",
        Outcome::Unjudged => "unjudged",
    }
}

/// Numbers by board.
fn matrix(view: &View, style: Style) -> String {
    let original = &view.original;
    let subject = words::title(&original.side);
    let citation = words::citation(&original.side.record);
    let mut out = wrap("", &format!("{subject}, on {citation}"));
    for (number, rerun) in (1..).zip(&view.reruns) {
        out += &format!("\n{}", wrap(&format!("[{number}] "), &rerun.label));
        match &rerun.judged {
            Ok((side, comparison)) => {
                let warnings = words::warnings(comparison);
                out.extend(warnings.iter().map(|warning| wrap("    ", warning)));
                out += &verdict_tone(comparison.verdict())
                    .paint(&wrap("    ", &words::headline(comparison)), style.colour);
                let said = words::setting(&original.side, side, comparison)
                    .into_iter()
                    .chain(
                        words::rerun_remarks(&side.record, comparison)
                            .into_iter()
                            .take(MOST_NOTES),
                    );
                out.extend(said.map(|sentence| wrap("    ", &sentence)));
                out += &doubts(comparison, style);
            }
            Err(error) => out.extend(
                format!("Failed: {error}")
                    .lines()
                    .map(|line| wrap("    ", line.trim())),
            ),
        }
    }
    let boards = published::boards(view);
    let (shown, rest) = folded(published::across(&boards).0, Across::weight, style, more);
    let (spreads, mut footnotes) = (view.spreads(), Footnotes::default());
    for (table_number, group) in boards.chunks(BOARDS_PER_TABLE).enumerate() {
        let places = group.iter().map(|board| format!("[{}]", board.place));
        let titles: Vec<String> = places.collect();
        let mut lines = vec![header(
            "number",
            &[
                &["original"],
                &titles.iter().map(String::as_str).collect::<Vec<_>>()[..],
                &["spread"],
            ]
            .concat(),
        )];
        for number in &shown {
            let (first, scale) = (number.first, number.scale());
            let cell = |row: &Option<&JudgedNumber>| match row {
                Some(row) if row.outcome < Outcome::Held => format!(
                    "{} {}{}",
                    clip(&figures::change(row), 6),
                    figures::mark(row.outcome),
                    footnotes.mark(&row.reason)
                ),
                Some(row) => format!(
                    "{} {} ",
                    clip(&figures::change(row), 6),
                    figures::mark(row.outcome)
                ),
                None => String::new(),
            };
            let mut cells = vec![clip(&scale.value(first.original.as_ref()), 13)];
            cells.extend(
                number.rows[table_number * BOARDS_PER_TABLE..][..group.len()]
                    .iter()
                    .map(cell),
            );
            let measured_spread = spreads.get(first.name.as_str());
            cells.push(measured_spread.map_or(String::new(), |spread| clip(&percent(*spread), 6)));
            lines.push(Line {
                mark: figures::mark(number.worst()),
                tone: tone(number.worst()),
                name: first.name.clone(),
                cells,
            });
        }
        out += &format!("\n{}{rest}", table(&lines, 0, style.colour));
    }
    let legend = (!spreads.is_empty())
        .then(|| "The spread is the range over the original and every comparable board.".into());
    out + &closing(original, &footnotes, legend.into_iter().collect(), style)
}

/// The answers to "is it intact?" and "who signed it?".
pub fn verified(side: &Side) -> String {
    let Some(seal) = &side.seal else {
        return String::new();
    };
    let intact = format!("yes, {} ({})", words::title(side), seal.id);
    let mut out = wrap("Intact:  ", &intact);
    let trusted = if seal.trusted { "yes" } else { "no" };
    let signer = words::signer(seal);
    out += &wrap("Trusted: ", &format!("{trusted}, signed with {signer}"));
    let first_failure = side.record.failures.first();
    let failed = first_failure
        .map(|failure| format!("It records a failure: {}: {}", failure.name, failure.detail));
    let history = words::lineage(seal).into_iter().chain(failed);
    out.extend(history.map(|line| wrap("         ", &line)));
    out
}
