//! Where the GPU's time went: each traced kernel, the original beside its re-runs.

use maud::{Markup, html};

use super::parts::{folded, head, small};
use crate::judge::percent;
use crate::model::text::inert;
use crate::model::{GpuWork, Kind, Scalar, TracedKernel};
use crate::report::figures::Scale;
use crate::report::words::plural;
use crate::report::{View, published};

const LEADING: usize = 8;
const SHAPES_SHOWN: usize = 3;

/// One side's trace of a row, under that side's name.
struct Column<'a> {
    name: String,
    work: &'a GpuWork,
}

pub fn render(view: &View, all: bool) -> Markup {
    let (original, boards) = (&view.original.side.record, published::boards(view));
    let mut sides = vec![(
        if boards.is_empty() {
            "In one run"
        } else {
            "Original"
        }
        .to_string(),
        original,
    )];
    sides.extend(
        boards
            .iter()
            .map(|board| (board.name(view), &board.side.record)),
    );
    html! {
        @for (label, _) in original.traces.iter().filter(|(_, trace)| trace.seen().is_some()) {
            @let columns = Vec::from_iter(sides.iter().filter_map(|(name, record)| {
                Some(Column { name: name.clone(), work: record.traces.get(label)?.seen()? })
            }));
            (row(label, &columns, all))
        }
    }
}

fn row(label: &str, columns: &[Column<'_>], all: bool) -> Markup {
    let mut kernels: Vec<&TracedKernel> = Vec::new();
    for kernel in columns.iter().flat_map(|column| &column.work.kernels) {
        if kernels.iter().all(|known| known.name != kernel.name) {
            kernels.push(kernel);
        }
    }
    kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.busy_ns));
    let (leading, rest) = kernels.split_at(if all {
        kernels.len()
    } else {
        kernels.len().min(LEADING)
    });
    // Every bar has one scale, so that a longer bar is a longer time on any side.
    let longest = columns
        .iter()
        .map(|column| column.work.busy_ns())
        .fold(1.0, f64::max);
    let headings = Vec::from_iter(
        ["Kernel"]
            .into_iter()
            .chain(columns.iter().map(|column| column.name.as_str())),
    );
    let table = |kernels: &[&TracedKernel], last: Markup| {
        html! {
            div.scrolls { table.readings.kernels {
                (head(&headings))
                tbody {
                    @for kernel in kernels {
                        tr {
                            th scope="row" { code { (inert(&kernel.short_name)) } }
                            @for column in columns { (cell(column.work, &kernel.name, longest)) }
                        }
                    }
                    (last)
                }
            } }
        }
    };
    let copies = html! {
        tr {
            th scope="row" { "Copies and fills" }
            @for column in columns { (copies(column.work, longest)) }
        }
    };
    html! {
        figure {
            figcaption { code { (inert(label)) } }
            (table(leading, copies))
            @if !rest.is_empty() {
                (folded(&plural(rest.len(), "lesser kernel"), table(rest, html! {})))
            }
        }
    }
}

fn figure(kind: Kind, unit: &str, value: f64) -> String {
    Scale::of(kind, unit, Some(&Scalar::Number(value))).figure(value)
}

fn time(nanoseconds: u64) -> String {
    figure(Kind::Time, "ns", nanoseconds as f64)
}

fn bar(work: &GpuWork, busy_ns: u64, longest: f64) -> Markup {
    let width = format!("{:.1}%", 100.0 * busy_ns as f64 / longest);
    html! {
        svg.share aria-hidden="true" { rect width=(width) height="100%" {} }
        b { (time(busy_ns)) } ", " (percent(busy_ns as f64 / work.busy_ns().max(1.0)))
    }
}

fn cell(work: &GpuWork, name: &str, longest: f64) -> Markup {
    let Some(kernel) = work.kernel(name) else {
        return html! { td.differs { "not launched" } };
    };
    let more = kernel
        .unlisted_shapes
        .saturating_add(kernel.shapes.len().saturating_sub(SHAPES_SHOWN));
    html! {
        td {
            (bar(work, kernel.busy_ns, longest))
            @for shape in kernel.shapes.iter().take(SHAPES_SHOWN) {
                @let launch = shape.geometry;
                (small(Some(format!(
                    "{} × {} {launch}; {} registers, {} B shared, {}% occupancy",
                    shape.launches, time(shape.median_ns), launch.registers, launch.shared,
                    shape.occupancy,
                ))))
            }
            (small((more > 0).then(|| format!("and {}", plural(more, "other shape")))))
            (small(kernel.code.as_ref().map(|hash| format!("machine code {hash}"))))
        }
    }
}

fn copies(work: &GpuWork, longest: f64) -> Markup {
    let (up, down) = (work.bytes_to_device, work.bytes_to_host);
    html! {
        td {
            (bar(work, work.copying_ns, longest))
            (small(Some(format!("{up} B to the device, {down} B to the host"))))
        }
    }
}
