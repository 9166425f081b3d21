//! The table of numbers: one record's promises, or each change drawn against its band.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};

use super::parts::{against, folded, head, mark, small};
use crate::judge::{JudgedNumber, Outcome, percent};
use crate::model::Promise;
use crate::model::text::inert;
use crate::report::figures::{self, Scale};
use crate::report::published::{self, Across, Board};
use crate::report::words;
use crate::report::{View, fold};

/// A gauge reaches this many bands either side of the original.
const REACH: f64 = 3.0;
/// How much of a gauge's width, in percent, that reach takes. The rest is room for the marker.
const HALF_WIDTH: f64 = 45.0;

const LEGEND: &str = "The shaded box is the band, and the line in it the original. A dot is a \
                      re-run that held, a ring one that did not, and an arrow one more than three \
                      bands away. Lower values lie to the left. A rate is judged by its \
                      reciprocal.";

pub fn render(view: &View, all: bool) -> Markup {
    if view.reruns.is_empty() {
        return promises(view, all);
    }
    let boards = published::boards(view);
    let (mut numbers, leading) = published::across(&boards);
    let layout = Layout {
        boards: &boards,
        several: view.reruns.len() > 1,
        baselines: published::baselines(view),
        spreads: view.spreads(),
    };
    let leading = (!all).then(|| fold::exact_ones_too(&mut numbers, leading, Across::weight));
    let (shown, folded) = numbers.split_at(leading.unwrap_or(numbers.len()));
    let headings = [
        "Number",
        "Promise",
        "Original",
        "Re-run",
        "Change",
        "Against its band",
    ];
    let rows = |numbers: &[Across]| {
        table(
            "judged",
            &headings,
            numbers.iter().map(|one| layout.rows(one)).collect(),
        )
    };
    let drawn = numbers
        .iter()
        .flat_map(|number| number.rows.iter().flatten())
        .any(|row| row.working.is_some());
    html! {
        (rows(shown))
        (more(&published::outcomes(folded), rows(folded)))
        @if drawn { p.legend { (LEGEND) } }
    }
}

fn table(class: &str, headings: &[&str], bodies: Vec<Markup>) -> Markup {
    html! {
        @if !bodies.is_empty() {
            table.numbers.(class) { (head(headings)) @for body in bodies { tbody { (body) } } }
        }
    }
}

fn more(summary: &str, table: Markup) -> Markup {
    folded(&format!("More numbers: {summary}"), table)
}

fn cells(cells: [String; 4]) -> Markup {
    html! { @for cell in cells { td { (inert(&cell)) } } }
}

fn promises(view: &View, all: bool) -> Markup {
    let (mut promises, leading) = fold::promises(&view.original.promises);
    let baselines = published::baselines(view);
    let row = |promise: &&Promise| {
        let scale = Scale::of(promise.kind, &promise.unit, promise.value.as_ref());
        let value = scale.value(promise.value.as_ref());
        let [same, other] = published::bands(promise, &scale);
        html! {
            tr {
                th scope="row" {
                    code { (inert(&promise.name)) }
                    (against(baselines.get(promise.name.as_str())))
                    (small(published::about_promise(promise)))
                }
                (cells([value, published::class(promise.class), same, other]))
            }
        }
    };
    let headings = ["Number", "Value", "Promise", "Same board", "Another board"];
    let rows =
        |promises: &[&Promise]| table("promised", &headings, promises.iter().map(row).collect());
    let leading = (!all)
        .then(|| fold::exact_ones_too(&mut promises, leading, |it| fold::Weight::of_promise(it)));
    let (shown, folded) = promises.split_at(leading.unwrap_or(promises.len()));
    html! { (rows(shown)) (more(&words::tally(folded.iter().copied()), rows(folded))) }
}

struct Layout<'a> {
    boards: &'a [Board<'a>],
    several: bool,
    baselines: HashMap<&'a str, &'a str>,
    spreads: BTreeMap<&'a str, f64>,
}

impl Layout<'_> {
    /// A number has one row. With several re-runs it has a row for its name, then one for each.
    fn rows(&self, number: &Across) -> Markup {
        let (scale, key) = (number.scale(), number.first.name.as_str());
        let name = html! { code { (inert(key)) } (against(self.baselines.get(key))) };
        let spread = self
            .spreads
            .get(key)
            .map(|spread| format!("spread {}", percent(*spread)));
        html! {
            @if self.several {
                tr.group { th scope="rowgroup" colspan="6" { (name) (small(spread)) } }
            }
            @for (board, row) in self.boards.iter().zip(&number.rows) {
                @if let Some(row) = row {
                    @let place = html! { "[" (board.place) "]" };
                    (judged(row, &scale, if self.several { &place } else { &name }))
                }
            }
        }
    }
}

fn judged(row: &JudgedNumber, scale: &Scale, name: &Markup) -> Markup {
    let original = row.original.as_ref();
    let reason = published::about_row(row)
        .map(|reason| format!("{}: {reason}", published::outcome(row.outcome)));
    let rerun = scale.value(row.rerun.as_ref());
    let promise = scale.promise(row.class, row.band, original);
    html! {
        tr {
            th scope="row" { (mark(row.outcome)) (name) (small(reason)) }
            (cells([promise, scale.value(original), rerun, figures::change(row)]))
            td.gauge { @if let Some(bands) = bands_away(row) { (gauge(bands, row.outcome)) } }
        }
    }
}

/// How many bands the re-run lies from the original: the distance that was judged, on the side that
/// the value moved to.
fn bands_away(row: &JudgedNumber) -> Option<f64> {
    let working = row.working.as_ref()?;
    let size = if working.distance == 0.0 {
        0.0
    } else {
        working.distance / working.band.width
    };
    Some(size.copysign(row.change.unwrap_or(working.distance))).filter(|bands| !bands.is_nan())
}

fn gauge(bands: f64, outcome: Outcome) -> Markup {
    let (band, x) = (
        HALF_WIDTH / REACH,
        50.0 + HALF_WIDTH * (bands / REACH).clamp(-1.0, 1.0),
    );
    let size = if bands.abs() < 1000.0 {
        format!("{:.1}", bands.abs())
    } else {
        "over 1000".into()
    };
    let side = if bands < 0.0 { "below" } else { "above" };
    html! {
        svg role="img" class=(outcome.label()) {
            title { (size) " bands " (side) " the original" }
            line x1="5%" x2="95%" y1="10" y2="10" {}
            rect x=(format!("{}%", 50.0 - band)) width=(format!("{}%", 2.0 * band))
                y="2" height="16" rx="3" {}
            line.origin x1="50%" x2="50%" y1="2" y2="18" {}
            svg x=(format!("{x:.1}%")) y="10" {
                @if bands > REACH { path d="M-5-6 6 0-5 6z" {} }
                @else if bands < -REACH { path d="M5-6-6 0 5 6z" {} }
                @else { circle class=[(outcome != Outcome::Held).then_some("ring")] r="4.5" {} }
            }
        }
    }
}
