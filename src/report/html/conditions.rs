//! Every side's conditions in one table, with the readings that differ from the original's marked.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use super::parts::{folded, head};
use crate::model::Record;
use crate::model::text::inert;
use crate::report::figures;
use crate::report::{View, published};

/// Readings that differ are always shown. The others fill the table up to this many rows, and the
/// rest are folded.
const UNFOLDED: usize = 12;

const LEGEND: &str = "≠ marks a reading that differs from the original's. Not every difference \
                      bears on a number; one that excuses a change is named in that number's \
                      reason.";

struct Column<'a> {
    reported: std::collections::BTreeSet<String>,
    name: String,
    record: &'a Record,
    readings: HashMap<String, String>,
}

pub fn render(view: &View, all: bool) -> Markup {
    let is_alone = view.reruns.is_empty();
    let first = if is_alone { "Value" } else { "Original" };
    let mut columns = vec![Column::new(first.into(), &view.original.side.record)];
    for board in published::boards(view) {
        columns.push(Column::new(board.name(view), &board.side.record));
    }
    let mut seen = HashSet::new();
    let keys = columns
        .iter()
        .flat_map(|column| column.record.conditions.rows())
        .map(|(key, _)| key);
    let (differing, same): (Vec<String>, Vec<String>) = keys
        .filter(|key| seen.insert(key.clone()))
        .partition(|key| {
            columns
                .iter()
                .any(|column| column.differs(&columns[0], key))
        });
    let room = if all {
        same.len()
    } else {
        UNFOLDED.saturating_sub(differing.len())
    };
    let (shown, rest) = same.split_at(room.min(same.len()));

    let mut headings = vec!["Reading"];
    headings.extend(columns.iter().map(|column| column.name.as_str()));
    let original = &columns[0];
    let row = |key: &String| {
        html! { (label(key)) @for column in &columns { (column.cell(original, key)) } }
    };
    let several = columns.len() > 1;
    let whose = |column: &Column| {
        if several {
            format!(": {}", column.name.to_lowercase())
        } else {
            String::new()
        }
    };
    let more = if several {
        "More readings, which do not differ"
    } else {
        "More readings"
    };
    html! {
        (table(&headings, differing.iter().chain(shown).map(row).collect()))
        @if !differing.is_empty() { p.legend { (LEGEND) } }
        (folded(more, table(&headings, rest.iter().map(row).collect())))
        @for column in &columns {
            (folded(&format!("Run by run{}", whose(column)), runs(column.record)))
            (folded(&format!("Could not be read{}", whose(column)), unavailable(column.record)))
        }
    }
}

impl Column<'_> {
    fn new(name: String, record: &Record) -> Column<'_> {
        Column {
            name,
            record,
            reported: record.conditions.reported(),
            readings: record.conditions.rows().into_iter().collect(),
        }
    }

    fn differs(&self, original: &Column, key: &str) -> bool {
        self.readings.get(key) != original.readings.get(key)
    }

    fn cell(&self, original: &Column, key: &str) -> Markup {
        let differs = self.differs(original, key);
        let unavailable = self.record.conditions.unavailable().contains_key(key);
        html! {
            td class=[differs.then_some("differs")] {
                @if differs { b { "≠" } " " }
                @match self.readings.get(key) {
                    Some(value) if self.reported.contains(key) => {
                        (reading(value)) " " i { "reported" }
                    },
                    Some(value) => (reading(value)),
                    None if unavailable => i { "could not be read" },
                    None => i { "not recorded" },
                }
            }
        }
    }
}

/// A reading's key heads its row, and may wrap after each of its words.
fn label(key: &str) -> Markup {
    const BREAKS: [char; 2] = ['_', '.'];
    let key = inert(key);
    html! {
        th scope="row" {
            @for word in key.split_inclusive(BREAKS) { (word) @if word.ends_with(BREAKS) { wbr; } }
        }
    }
}

/// A measured figure loses the digits that mean nothing. A version such as `535.129` is short
/// enough to be kept.
fn reading(value: &str) -> String {
    let brief = |part: &str| match (part.parse::<f64>(), part.split_once('.')) {
        (Ok(figure), Some((_, decimals))) if decimals.len() > 6 => figures::digits(figure),
        _ => part.into(),
    };
    inert(&value.split(", ").map(brief).collect::<Vec<_>>().join(", "))
}

fn table(headings: &[&str], rows: Vec<Markup>) -> Markup {
    html! {
        @if !rows.is_empty() {
            div.scrolls tabindex="0" {
                table.readings.wide[headings.len() > 3] {
                    (head(headings))
                    @for row in rows { tr { (row) } }
                }
            }
        }
    }
}

fn unavailable(record: &Record) -> Markup {
    let reasons = record.conditions.unavailable();
    let rows = reasons
        .iter()
        .map(|(key, why)| html! { (label(key)) td { (inert(why)) } });
    table(&["Reading", "Why"], rows.collect())
}

/// The figures behind the clock and temperature strips.
fn runs(record: &Record) -> Markup {
    if record.runs.iter().all(|run| {
        let any_reading = run.sm_clock_mhz.or(run.temperature_c).or(run.power_w);
        any_reading.is_none()
    }) {
        return html! {};
    }
    let mut rows = Vec::new();
    for (place, run) in (1..).zip(&record.runs) {
        let figures = [
            (Some(run.started_s), "s"),
            (run.sm_clock_mhz, "MHz"),
            (run.temperature_c, "°C"),
            (run.power_w, "W"),
        ];
        rows.push(html! {
            th scope="row" { (place) }
            @for (figure, unit) in figures {
                td { (figure.map_or("–".into(), |figure| format!("{figure:.0} {unit}"))) }
            }
            td { (inert(&run.throttling.join(", "))) }
        });
    }
    let headings = [
        "Run",
        "Began at",
        "Clock",
        "Temperature",
        "Power",
        "Throttling",
    ];
    table(&headings, rows)
}
