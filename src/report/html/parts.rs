//! The pieces of markup that several sections use.

use maud::{Markup, html};

use crate::judge::Outcome;
use crate::model::text::inert;
use crate::report::figures;

pub fn is_empty(markup: &Markup) -> bool {
    markup.0.is_empty()
}

pub fn folded(summary: &str, body: Markup) -> Markup {
    html! { @if !is_empty(&body) { details { summary { (summary) } (body) } } }
}

pub fn head(headings: &[&str]) -> Markup {
    html! { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } }
}

pub fn small(words: Option<impl AsRef<str>>) -> Markup {
    html! { @if let Some(words) = words { small { (inert(words.as_ref())) } } }
}

pub fn against(baseline: Option<&&str>) -> Markup {
    small(baseline.map(|label| format!("against: {label}")))
}

/// An outcome's sign, which says what its colour says.
pub fn mark(outcome: Outcome) -> Markup {
    let (label, sign) = (outcome.label(), figures::mark(outcome));
    html! { span class={ "mark " (label) } role="img" aria-label=(label) { (sign) } }
}
