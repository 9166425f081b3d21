//! The page of a history.

use super::contest::{MOST_ROWS, hardware, interval, named, signed};
use super::page::{Block, Chart, Dot, Page, Row, Table};
use crate::judge::paired::{Direction, History, Move, Point, Stop, Track};
use crate::model::{Exit, Scalar};
use crate::report::figures::Scale;
use crate::report::words::plural;

/// With this many commits or fewer, each gets a column.
const MOST_COLUMNS: usize = 5;
const MOST_CHARTS: usize = 12;

fn figure(track: &Track, point: Option<Point>) -> String {
    let first = track.points.iter().flatten().next();
    let typical = first.map(|point| Scalar::Number(point.value));
    let value = point.map(|point| Scalar::Number(point.value));
    Scale::of(track.kind, &track.unit, typical.as_ref()).value(value.as_ref())
}

fn chart(history: &History, track: &Track) -> Block {
    let known = || track.points.iter().flatten().copied();
    let first = known().next().map_or(f64::NAN, |point| point.value);
    // The paired change leaves out how the machine drifted, so it is what is drawn.
    let level = |point: Point| point.change.unwrap_or(point.value / first - 1.0);
    let dot = |(at, (stop, point)): (usize, (&Stop, &Option<Point>))| {
        let mut steps = history.steps.iter();
        let step = steps.find(|step| step.name == track.name && step.places[1] == at);
        Dot {
            label: format!("{} {}", stop.revision.subject, stop.revision.title),
            level: point.map(level).filter(|level| level.is_finite()),
            interval: point.and_then(|point| point.interval),
            step: step.map(|step| step.outcome),
        }
    };
    let [from, to] = [known().next(), known().next_back()].map(|point| figure(track, point));
    let whole = known()
        .next_back()
        .map(level)
        .map(signed)
        .unwrap_or_default();
    Block::Chart(Chart {
        name: track.name.clone(),
        summary: format!("{from} → {to} ({whole})"),
        dots: history
            .stops
            .iter()
            .zip(&track.points)
            .enumerate()
            .map(dot)
            .collect(),
    })
}

fn moves(heading: &str, moves: &[Move], all: bool) -> Vec<Block> {
    let row = |step: &Move| {
        let (since, commit) = (&step.since.subject, &step.revision.subject);
        let is_one = step.places[1] - step.places[0] == 1;
        Row {
            outcome: Some(step.outcome),
            name: step.name.clone(),
            cells: vec![
                if is_one {
                    commit.clone()
                } else {
                    format!("{since}..{commit}")
                },
                signed(step.change),
                interval(Some(step.interval)),
            ],
            note: Some(step.revision.title.clone()).filter(|title| is_one && !title.is_empty()),
        }
    };
    let shown = if all {
        moves.len()
    } else {
        moves.len().min(MOST_ROWS)
    };
    let more = (shown < moves.len()).then(|| format!("--all shows {} more.", moves.len() - shown));
    let header = ["number", "commit", "change", "interval"];
    let table = Table::block(&header, 1, moves[..shown].iter().map(row).collect());
    let blocks = [
        Block::Heading(heading.into()),
        table,
        Block::Notes(Vec::from_iter(more)),
    ];
    blocks.into_iter().filter(|_| !moves.is_empty()).collect()
}

fn matrix(history: &History) -> Block {
    let subjects = history.stops.iter().map(|it| it.revision.subject.as_str());
    let short = subjects.map(|it| {
        it.rsplit('/')
            .next()
            .unwrap_or(it)
            .trim_end_matches(".kseal")
    });
    let row = |track: &Track| Row {
        outcome: None,
        name: track.name.clone(),
        cells: track.points.iter().map(|it| figure(track, *it)).collect(),
        note: None,
    };
    let header: Vec<&str> = ["number"].into_iter().chain(short).collect();
    Table::block(&header, 0, history.tracks.iter().map(row).collect())
}

fn by_commit(history: &History, track: &Track) -> Block {
    let row = |(stop, point): (&Stop, &Option<Point>)| Row {
        outcome: None,
        name: stop.revision.subject.clone(),
        cells: vec![
            stop.revision.title.clone(),
            figure(track, *point),
            point
                .and_then(|it| it.change)
                .map(signed)
                .unwrap_or_default(),
        ],
        note: None,
    };
    let rows = history.stops.iter().zip(&track.points).map(row);
    Table::block(&["commit", "subject", "value", "change"], 1, rows.collect())
}

/// With `all`, every number has a chart, and a table of its commits.
pub fn page(history: &History, all: bool) -> Page {
    let (steps, drift) = (&history.steps, &history.drift);
    let outcomes = steps.iter().chain(drift).map(|it| it.outcome);
    let (first, last) = (&history.stops[0], &history.stops[history.stops.len() - 1]);
    let places = history.settings.iter().map(hardware);
    let places: Vec<String> = places.filter(|it| !it.is_empty()).collect();
    let mut page = Page {
        outcome: outcomes.min().unwrap_or(Direction::Same),
        headline: match (steps.len(), drift.len()) {
            _ if history.exit() != Exit::Done => "Undecided: nothing could be compared".into(),
            (0, 0) => "No step and no drift".into(),
            (0, _) => "Slow drift, and no step".into(),
            (steps, 0) => format!("{}, and no drift", plural(steps, "step")),
            (steps, _) => format!("{}, and slow drift", plural(steps, "step")),
        },
        title: format!(
            "{}: {} after {}, to {}",
            history.name,
            plural(history.stops.len() - 1, "commit"),
            named(&first.revision),
            named(&last.revision)
        ),
        lede: Vec::from_iter(
            (!places.is_empty())
                .then(|| format!("Each in turn with the first, on {}", places.join("; "))),
        ),
        blocks: Vec::new(),
    };
    let unjudged = history
        .tracks
        .iter()
        .filter(|it| it.is_unanchored())
        .count();
    if unjudged > 0 {
        page.headline += &format!("; {} not judged", plural(unjudged, "number"));
    }
    let is_short = history.stops.len() <= MOST_COLUMNS;
    let mut tracks: Vec<&Track> = history.tracks.iter().collect();
    tracks.sort_by_key(|track| !steps.iter().chain(drift).any(|it| it.name == track.name));
    let shown = if all {
        tracks.len()
    } else {
        tracks.len().min(MOST_CHARTS)
    };
    for track in &tracks[..shown] {
        page.blocks.push(chart(history, track));
        page.blocks
            .extend((all && !is_short).then(|| by_commit(history, track)));
    }
    page.blocks
        .extend((is_short && !tracks.is_empty()).then(|| matrix(history)));
    page.blocks.extend(moves("Steps", steps, all));
    page.blocks.extend(moves("Drift", drift, all));

    let problem = |stop: &Stop| {
        let (prefix, first) = (
            format!("{}: ", stop.revision.subject),
            stop.problems.first()?,
        );
        Some(format!("{prefix}{}", first.trim_start_matches(&prefix)))
    };
    let most = if all { usize::MAX } else { MOST_ROWS };
    let mut notes: Vec<String> = history
        .stops
        .iter()
        .filter_map(problem)
        .take(most)
        .collect();
    notes.extend(history.notes.iter().take(most).cloned());
    if shown < tracks.len() {
        notes.push(format!(
            "--all draws {}.",
            plural(tracks.len() - shown, "more number")
        ));
    }
    page.blocks.push(Block::Notes(notes));
    page
}
