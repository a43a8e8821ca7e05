//! Writes a report as one page. Charts use percentages, so they follow the width while their text keeps its size.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::css::percent;
use crate::document::{Bar, Block, Delta, Document, Table, Tone};
use crate::inert::{inert, inline};
use firstout_results::words::{ms, number, range, signed, stored_name};

pub(crate) fn write(document: &Document) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (inline(&document.title)) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body { main { h1 { (inline(&document.title)) } @for each in &document.blocks { (block(each)) } } }
        }
    };
    page.into_string() + "\n"
}

fn block(content: &Block) -> Markup {
    html! {
        @match content {
            Block::Verdict(tone, text) => p class={ "verdict " (class(*tone)) } { (inline(text)) },
            Block::Heading(text) => h2 { (inline(text)) },
            Block::Text(text) => p { (inline(text)) },
            Block::List(items) => @for text in items { p { (inline(text)) } },
            Block::Note(text) => p.note { (inline(text)) },
            Block::Warning(text) => p.warning { strong { "Warning: " } (inline(text)) },
            Block::Table(rows) => (table(rows)),
            Block::Output { label, text } | Block::Code { label, text } => { p.note { (inline(label)) ":" } pre { (inert(text.trim_end())) } },
            Block::Bars(rows) => (bars(rows)),
            Block::Waterfall(chart) => (chart.html()),
            Block::Flame(graph) => (graph.html()),
            Block::Dots(rows) => (dots(rows)),
            Block::Deltas(rows) => (deltas(rows)),
            Block::Tree(branches) => ol.tree {
                @for branch in branches {
                    li class=(class(branch.tone)) {
                        (inline(&branch.question)) " " strong { (inline(&branch.answer)) }
                        @for line in &branch.lines { p.note { (inline(line)) } }
                    }
                }
            },
            Block::Details(title, inner) => details { summary { (inline(title)) } @for each in inner { (block(each)) } },
        }
    }
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Neutral => "neutral",
        Tone::Good => "good",
        Tone::Bad => "bad",
    }
}

fn table(table: &Table) -> Markup {
    let numeric: Vec<_> = (0..table.head.len()).map(|column| table.is_numeric(column)).collect();
    html! {
        div.scroll tabindex="0" {
            table {
                thead { tr { @for (cell, &right) in table.head.iter().zip(&numeric) { th.figure[right] { (inline(cell)) } } } }
                tbody {
                    @for row in &table.rows {
                        tr { @for (cell, &right) in row.iter().zip(&numeric) { td.figure[right] { (inline(cell)) } } }
                    }
                }
            }
        }
    }
}

/// One row of a chart: a label, a drawing, and the figure that the drawing shows.
pub(crate) fn chart_row(label: &str, drawing: &Markup, figure: &str) -> Markup {
    html! {
        div.row {
            span.label { (inline(label)) }
            svg role="img" aria-label={ (inline(label)) ": " (figure) } { (drawing) }
            span.figure { (figure) }
        }
    }
}

fn bars(bars: &[Bar]) -> Markup {
    let longest = Bar::longest(bars);
    let drawing = |bar: &Bar| {
        let mut elapsed = 0.0;
        let segments = bar.drawn().zip(&bar.stages).map(|((stage, drawn), &(_, median))| {
            elapsed += drawn;
            html! {
                rect class=(stored_name(stage)) x=(percent((elapsed - drawn) / longest)) width=(percent(drawn / longest)) height="100%" {
                    title { (stage.label()) ": " (ms(median)) }
                }
            }
        });
        html! { @for segment in segments { (segment) } }
    };
    html! {
        figure.bars {
            @for bar in bars { (chart_row(&bar.label, &drawing(bar), &ms(bar.total_ms))) }
            figcaption { @for stage in Bar::legend(bars) { span { i class=(stored_name(stage)) {} (stage.label()) } } }
        }
    }
}

fn dots(rows: &[(String, Vec<f64>)]) -> Markup {
    let extreme = |values: &[f64], pick: fn(f64, f64) -> f64| values.iter().copied().reduce(pick).unwrap_or(0.0);
    let longest = rows.iter().map(|(_, values)| extreme(values, f64::max)).fold(f64::MIN_POSITIVE, f64::max);
    let drawing = |values: &[f64]| {
        html! {
            line.axis x1="0" x2="100%" y1="50%" y2="50%" {}
            @for (index, value) in values.iter().enumerate() {
                // Five heights keep equal samples from hiding each other.
                circle cx=(percent(value / longest)) cy=(percent([0.5, 0.2, 0.8, 0.35, 0.65][index % 5])) r="3.5" {
                    title { (ms(*value)) }
                }
            }
        }
    };
    html! {
        figure.dots {
            @for (label, values) in rows {
                @let spread = format!("{} to {}", number(extreme(values, f64::min)), ms(extreme(values, f64::max)));
                (chart_row(label, &drawing(values), &spread))
            }
            figcaption { "Every sample, from spawn to first output, on an axis from 0 to " (ms(longest)) "." }
        }
    }
}

fn deltas(rows: &[Delta]) -> Markup {
    let ends = |row: &Delta| row.interval.map_or([row.median_ms; 2], |interval| [interval.low_ms, interval.high_ms]);
    let reach = rows.iter().flat_map(ends).map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    let place = |value: f64| percent(0.5 + 0.5 * value / reach);
    let drawing = |row: &Delta| {
        let [low, high] = if row.interval.is_some() { ends(row) } else { [-reach, reach] };
        html! {
            line.zero x1="50%" x2="50%" y1="-25%" y2="125%" {}
            g class=(class(row.tone)) {
                line.interval.unbounded[row.interval.is_none()] x1=(place(low)) x2=(place(high)) y1="50%" y2="50%" {}
                circle cx=(place(row.median_ms)) cy="50%" r="4.5" {}
            }
        }
    };
    html! {
        figure.deltas {
            @for row in rows {
                (chart_row(&row.label, &drawing(row), &format!("{} ({})", signed(row.median_ms), range(row.interval))))
            }
            figcaption { "Candidate minus control in ms, with its interval. The upright line is zero; left of it is faster." }
        }
    }
}
