//! What a freeze changes of the bundle that it supersedes.

use super::figures::Scale;
use crate::judge::percent;
use crate::model::{Promise, Scalar};

const MOST_TOLD: usize = 20;

/// A line for each timing, and for each other number that moved.
pub fn changes(old: &[Promise], new: &[Promise]) -> Vec<String> {
    let shown =
        |it: &Promise| Scale::of(it.kind, &it.unit, it.value.as_ref()).value(it.value.as_ref());
    let size = |it: &Promise| it.value.as_ref().and_then(Scalar::as_f64);
    let line = |old: &Promise| {
        let now = new.iter().find(|it| it.name == old.name);
        if !old.kind.is_timing() && now.is_some_and(|now| now.value == old.value) {
            return None;
        }
        let sizes = size(old).zip(now.filter(|it| it.unit == old.unit).and_then(size));
        let change = sizes
            .map(|(old, new)| new / old - 1.0)
            .filter(|it| it.is_finite());
        let sign = |change: f64| if change < 0.0 { '-' } else { '+' };
        let change = change.map_or(String::new(), |it| {
            format!(" ({}{})", sign(it), percent(it.abs()))
        });
        Some(format!(
            "{}: {} → {}{change}",
            old.name,
            shown(old),
            now.map_or("gone".into(), shown)
        ))
    };
    let mut lines: Vec<String> = old.iter().filter_map(line).collect();
    let more = lines.split_off(MOST_TOLD.min(lines.len())).len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}
