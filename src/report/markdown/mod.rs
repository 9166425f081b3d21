//! `--format markdown`, in GitHub's dialect: a table of promises for a README, or a comparison for
//! an issue.
//!
//! It has no headings, so it fits under any. Every cell and sentence passes through [`escape`].

pub mod block;
pub(super) mod escape;

use super::figures::{self, Scale};
use super::published::{self, Across, Board};
use super::text::clip;
use super::words;
use super::{Sheet, Side, View, fold};
use crate::judge::{JudgedNumber, percent};
use escape::{code, text};

/// GitHub takes 65,536 characters in a comment. A comparison's folded rows stop short of that.
const MOST_BYTES: usize = 60_000;
const MOST_NOTES: usize = 20;

/// With `all`, nothing is folded or left out.
pub fn render(view: &View, all: bool) -> String {
    let warnings = published::warnings(view);
    let mut parts: Vec<String> = warnings
        .iter()
        .map(|warning| format!("> **Warning:** {}\n", text(warning)))
        .collect();
    let closing = closing(view, all || view.reruns.is_empty());
    if view.reruns.is_empty() {
        let sheet = &view.original;
        let tally = words::tally(&sheet.promises);
        parts.push(format!("{}: {tally}\n", title(&sheet.side)));
        parts.push(promises(view, all));
    } else {
        let boards = published::boards(view);
        parts.push(verdict(view, &boards));
        parts.push(changed_lines(view, all));
        let used: usize = parts.iter().chain(&closing).map(String::len).sum();
        let room = (!all).then_some(MOST_BYTES.saturating_sub(used));
        parts.push(numbers(view, &boards, room));
    }
    parts.extend(closing);
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// What goes between a README's markers. It is the same wherever the file lies and whoever asks.
pub fn of_readme(mut sheet: Sheet) -> String {
    sheet.side.label = "results".into();
    render(&View::of(sheet), false)
}

fn title(side: &Side) -> String {
    code(&words::title(side))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let bullets = items.into_iter().map(|item| format!("- {}\n", text(&item)));
    bullets.collect()
}

/// A table of escaped cells. A heading that ends in a colon aligns right; a column with no content
/// is left out.
fn table(headings: &[String], rows: &[Vec<String>]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let used: Vec<usize> = (0..headings.len())
        .filter(|at| rows.iter().any(|row| !row[*at].is_empty()))
        .collect();
    let line = |cell: &dyn Fn(usize) -> String| {
        let cells = used.iter().map(|at| format!("| {} ", cell(*at)));
        cells.collect::<String>() + "|\n"
    };
    let mut out = line(&|at| headings[at].trim_end_matches(':').into());
    out += &line(&|at| {
        let is_numeric = headings[at].ends_with(':');
        if is_numeric { "--:" } else { ":--" }.into()
    });
    out.extend(rows.iter().map(|row| line(&|at| row[at].clone())));
    out
}

fn note(baseline: Option<&&str>, reasons: impl IntoIterator<Item = String>) -> String {
    let against = baseline.map(|label| format!("against: {label}"));
    let remarks = against.into_iter().chain(reasons).collect::<Vec<_>>();
    text(&remarks.join("; "))
}

fn details(summary: &str, table: &str) -> String {
    format!("\n<details><summary>More numbers: {summary}</summary>\n\n{table}\n</details>\n")
}

fn promises(view: &View, all: bool) -> String {
    let (promises, leading) = fold::promises(&view.original.promises);
    let baselines = published::baselines(view);
    let rows = promises.iter().map(|promise| {
        let scale = Scale::of(promise.kind, &promise.unit, promise.value.as_ref());
        let [same, other] = published::bands(promise, &scale);
        vec![
            code(&promise.name),
            text(&scale.value(promise.value.as_ref())),
            published::class(promise.class),
            text(&same),
            text(&other),
            note(
                baselines.get(promise.name.as_str()),
                published::about_promise(promise).map(String::from),
            ),
        ]
    });
    let headings = [
        "Number",
        "Value:",
        "Promise",
        "Same board:",
        "Another board:",
        "Note",
    ]
    .map(String::from);
    let rows: Vec<_> = rows.collect();
    if all || leading == rows.len() {
        return table(&headings, &rows);
    }
    let summary = words::tally(promises[leading..].iter().copied());
    table(&headings, &rows[..leading]) + &details(&summary, &table(&headings, &rows[leading..]))
}

fn verdict(view: &View, boards: &[Board]) -> String {
    let original = &view.original.side;
    if let ([only], 1) = (boards, view.reruns.len()) {
        let setting = words::setting(original, only.side, only.comparison);
        let setting = setting.map_or(String::new(), |sentence| format!("\n{}\n", text(&sentence)));
        let headline = words::headline(only.comparison);
        return format!("**{headline}** · {}\n{setting}", title(original));
    }
    let rows = (1..).zip(&view.reruns).map(|(place, rerun)| {
        let (answer, setting) = match &rerun.judged {
            Ok((side, comparison)) => (
                words::headline(comparison),
                words::setting(original, side, comparison),
            ),
            Err(error) => (format!("Failed: {error}"), None),
        };
        vec![
            format!("\\[{place}\\] {}", code(&rerun.label)),
            text(&answer),
            text(&setting.unwrap_or_default()),
        ]
    });
    let headings = ["Re-run", "Verdict", "Conditions"].map(String::from);
    let reruns = table(&headings, &rows.collect::<Vec<_>>());
    format!(
        "**{}** · {}\n\n{reruns}",
        published::overall(view).1,
        title(original)
    )
}

fn changed_lines(view: &View, all: bool) -> String {
    let lines = published::changed_lines(view);
    let cell = |line: &str| {
        if line.is_empty() {
            "–".into()
        } else {
            code(&if all { line.into() } else { clip(line, 240) })
        }
    };
    let shown = lines
        .iter()
        .take(if all { usize::MAX } else { words::MOST_LINES });
    let rows: Vec<_> = shown
        .map(|[place, original, rerun]| vec![text(place), cell(original), cell(rerun)])
        .collect();
    let mut out = table(
        &["Changed in", "Original", "Re-run"].map(String::from),
        &rows,
    );
    if rows.len() < lines.len() {
        out += &format!(
            "\nAnd {} more. `--all` shows them.\n",
            lines.len() - rows.len()
        );
    }
    if !lines.is_empty() {
        out += &format!("\n{}\n", text(words::HOW_TO_ACCEPT));
    }
    out
}

/// The leading numbers, then the others folded, as far as `room` bytes allow.
fn numbers(view: &View, boards: &[Board], room: Option<usize>) -> String {
    let (numbers, leading) = published::across(boards);
    let (baselines, spreads) = (published::baselines(view), view.spreads());
    let several = view.reruns.len() > 1;
    let mut headings: Vec<String> = ["Number", "Promise", "Original:"].map(String::from).into();
    if several {
        let places = boards.iter().map(|board| format!("\\[{}\\]:", board.place));
        headings.extend(places.chain(["Spread:".into()]));
    } else {
        headings.extend(["Re-run:", "Change:", "Outcome"].map(String::from));
    }
    headings.push("Note".into());

    let cells = |number: &Across| {
        let (first, scale) = (number.first, number.scale());
        let original = first.original.as_ref();
        // Each board has its own band, so several share only the class.
        let promise = if several {
            published::class(first.class)
        } else {
            scale.promise(first.class, first.band, original)
        };
        let mut cells = vec![
            code(&first.name),
            text(&promise),
            text(&scale.value(original)),
        ];
        if several {
            let per_board = number.rows.iter();
            cells.extend(
                per_board.map(|row| row.map_or(String::new(), |row| on_board(row, &scale))),
            );
            let measured_spread = spreads.get(first.name.as_str());
            cells.push(measured_spread.map_or(String::new(), |spread| percent(*spread)));
        } else {
            let outcome = format!(
                "{} {}",
                figures::mark(first.outcome),
                published::outcome(first.outcome)
            );
            let rerun = text(&scale.value(first.rerun.as_ref()));
            cells.extend([rerun, figures::change(first), outcome]);
        }
        let baseline = baselines.get(first.name.as_str());
        cells.push(note(baseline, reasons(number, boards, several)));
        cells
    };
    let rows: Vec<Vec<String>> = numbers.iter().map(cells).collect();
    let Some(mut room) = room.filter(|_| leading < rows.len()) else {
        return table(&headings, &rows);
    };

    let fits = |row: &&Vec<String>| {
        room = room.saturating_sub(row.iter().map(|cell| cell.len() + 3).sum::<usize>() + 2);
        room > 0
    };
    let shown = rows.iter().take_while(fits).count().max(leading);
    let mut out = table(&headings, &rows[..leading]);
    if shown > leading {
        let summary = published::outcomes(&numbers[leading..shown]);
        out += &details(&summary, &table(&headings, &rows[leading..shown]));
    }
    if shown < rows.len() {
        let left_out = published::outcomes(&numbers[shown..]);
        out += &format!("\nLeft out to fit a comment: {left_out}. `--all` shows them.\n");
    }
    out
}

/// One re-run's cell reads like `207.1 µs (+0.8%) ✓`.
fn on_board(row: &JudgedNumber, scale: &Scale) -> String {
    let change = Some(figures::change(row)).filter(|change| !change.is_empty());
    let change = change.map_or(String::new(), |change| format!(" ({change})"));
    let value = text(&scale.value(row.rerun.as_ref()));
    format!("{value}{change} {}", figures::mark(row.outcome))
}

/// Gives each reason once. With several re-runs, it follows the places of those that it is about.
fn reasons(number: &Across, boards: &[Board], several: bool) -> Vec<String> {
    let said = boards.iter().zip(&number.rows).filter_map(|(board, row)| {
        let row = (*row)?;
        let reason = published::about_row(row)?;
        let outcome = published::outcome(row.outcome);
        let said = if several {
            format!("{outcome}: {reason}")
        } else {
            reason.into()
        };
        Some((board.place, said))
    });
    published::each_once(said, several)
}

/// The baselines and caveats, what was noticed, what was not checked, and the citation.
fn closing(view: &View, all: bool) -> Vec<String> {
    let mut notes = published::notes(view);
    if !all && notes.len() > MOST_NOTES {
        let more = notes.split_off(MOST_NOTES).len();
        notes.push(format!("and {more} more notes (--all shows them)"));
    }
    let items = view.unchecked.iter().flatten();
    let unchecked = items.map(|item| format!("Not checked: {item}"));
    let small_print = published::small_print(view).into_iter().chain(unchecked);
    let remarks = list(small_print.chain(notes));

    let original = &view.original.side.record;
    let commit = |commit: &Option<String>| commit.as_deref().map_or("not recorded".into(), code);
    let mut cited = vec![
        format!("**Commit:** {}", commit(&original.commit)),
        format!("**Conditions:** {}", text(&words::citation(original))),
    ];
    for board in published::boards(view) {
        let record = &board.side.record;
        let other = (record.commit != original.commit)
            .then(|| format!(", commit {}", commit(&record.commit)));
        let conditions = text(&words::citation(record));
        let name = text(&board.name(view));
        let other = other.unwrap_or_default();
        cited.push(format!("**{name}:** {conditions}{other}"));
    }
    cited.extend(published::signature(view).map(|signature| text(&signature)));
    // A backslash breaks the line, and unlike two spaces it survives an editor that trims them.
    vec![remarks, cited.join("\\\n") + "\n"]
}
