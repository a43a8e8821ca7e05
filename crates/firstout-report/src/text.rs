//! Writes a report for a terminal or a pipe.

use anstyle::AnsiColor::{Blue, Green, Magenta, Red, White, Yellow};
use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::document::{Bar, Block, Branch, Document, Table, Tone};
use crate::inert::{inert, inline};
use crate::terminal::{BOLD, DIM, Terminal, pad};
use firstout_results::Stage;
use firstout_results::words::ms;

/// Lines of a process's output that a summary shows. The owner's log has more.
const OUTPUT_LINES: usize = 12;

pub(crate) fn write(document: &Document, terminal: Terminal) -> String {
    terminal.blocks(document, OUTPUT_LINES)
}

pub(crate) fn write_in_full(document: &Document) -> String {
    Terminal::PLAIN.blocks(document, usize::MAX)
}

impl Terminal {
    fn blocks(self, document: &Document, output_lines: usize) -> String {
        let parts: Vec<_> = document.blocks.iter().filter_map(|block| self.block(block, output_lines)).collect();
        parts.join("\n\n") + "\n"
    }

    fn block(self, block: &Block, output_lines: usize) -> Option<String> {
        Some(match block {
            Block::Verdict(tone, text) => self.paint(style_of(*tone), &self.wrap(text, "")),
            Block::Heading(text) => self.paint(BOLD, &inline(text)),
            Block::Text(text) => self.wrap(text, ""),
            Block::List(items) => {
                let hanging = |text: &String| self.wrap(text, "   ").trim_start().to_owned();
                items.iter().map(hanging).collect::<Vec<_>>().join("\n")
            }
            Block::Note(text) => self.paint(DIM, &self.wrap(text, "")),
            Block::Warning(text) => self.paint(Yellow.on_default(), &self.wrap(&format!("Warning: {text}"), "")),
            Block::Table(table) => self.table(table),
            Block::Output { label, text } => {
                let text = inert(text.trim_end());
                let lines = text.lines().skip(text.lines().count().saturating_sub(output_lines));
                lines.fold(format!("{}:", inline(label)), |shown, line| format!("{shown}\n  | {line}"))
            }
            Block::Code { label, text } => format!("{}:\n\n{}", inline(label), inert(text)),
            Block::Bars(bars) => self.bars(bars),
            Block::Waterfall(chart) => chart.text(self),
            Block::Tree(branches) => self.tree(branches),
            Block::Flame(_) | Block::Dots(_) | Block::Deltas(_) | Block::Details(..) => return None,
        })
    }

    fn wrap(self, text: &str, indent: &str) -> String {
        let options = textwrap::Options::new(self.columns).initial_indent(indent).subsequent_indent(indent);
        textwrap::fill(&inline(text), options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation))
    }

    /// Where the table would be too wide, its head takes several lines.
    fn table(self, table: &Table) -> String {
        let rows: Vec<Vec<_>> = table.rows.iter().map(|row| row.iter().map(|cell| inline(cell)).collect()).collect();
        let body_width =
            |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max().unwrap_or(0);
        let titles = || table.head.iter().map(|title| inline(title)).enumerate();
        let fits = titles().map(|(column, title)| title.width().max(body_width(column)) + 2).sum::<usize>()
            <= self.columns + 2;
        let head: Vec<Vec<String>> = titles()
            .map(|(column, title)| {
                let room = if fits {
                    title.width()
                } else {
                    title.split(' ').map(str::width).fold(body_width(column), usize::max)
                };
                textwrap::wrap(&title, room).into_iter().map(String::from).collect()
            })
            .collect();
        let width = |(column, lines): (usize, &Vec<String>)| {
            lines.iter().map(|line| line.width()).fold(body_width(column), usize::max)
        };
        let columns: Vec<_> = head.iter().enumerate().map(|title| (width(title), table.is_numeric(title.0))).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&columns).map(|(cell, &(width, right))| pad(cell, width, right));
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        let head_lines = (0..head.iter().map(Vec::len).max().unwrap_or(0)).rev().map(|from_bottom| {
            let cells = head.iter().map(|lines| lines.iter().rev().nth(from_bottom).cloned().unwrap_or_default());
            self.paint(DIM, &line(&cells.collect()))
        });
        head_lines.chain(rows.iter().map(line)).collect::<Vec<_>>().join("\n")
    }

    /// Each stage has a glyph of its own, so the bars can be read without color.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "cells, clamped to the width")]
    pub(crate) fn bars(self, bars: &[Bar]) -> String {
        let label_width = bars.iter().map(|bar| inline(&bar.label).width()).max().unwrap_or(0);
        let room = self.columns.saturating_sub(label_width + 14).max(20);
        let cells_per_ms = room as f64 / Bar::longest(bars);
        let mut lines = Vec::new();
        for bar in bars {
            let mut line = format!("{}  {:>8}  ", pad(&inline(&bar.label), label_width, false), ms(bar.total_ms));
            let (mut elapsed, mut drawn) = (0.0, 0);
            for (stage, ms) in bar.drawn() {
                elapsed += ms;
                let end = ((elapsed * cells_per_ms).round() as usize).clamp(drawn, room);
                line += &self.cells(stage, end - drawn);
                drawn = end;
            }
            lines.push(line.trim_end().to_owned());
        }
        let legend: Vec<_> =
            Bar::legend(bars).map(|stage| format!("{} {}", self.cells(stage, 1), stage.label())).collect();
        let per_line = if self.columns < 90 { 4 } else { Stage::ALL.len() };
        lines.extend(legend.chunks(per_line).map(|entries| entries.join("  ")));
        lines.join("\n")
    }

    fn cells(self, stage: Stage, count: usize) -> String {
        let (glyph, color) = match stage {
            Stage::Start => ("█", Blue),
            Stage::Session => ("▒", Yellow),
            Stage::Dwell => ("·", White),
            Stage::Request | Stage::Answer => ("▓", Green),
            Stage::Provider => ("░", White),
            Stage::Delivery => ("▄", Magenta),
        };
        self.paint(color.on_default(), &glyph.repeat(count))
    }

    fn tree(self, branches: &[Branch]) -> String {
        let mut lines = Vec::new();
        for (index, branch) in branches.iter().enumerate() {
            let (fork, trunk) = if index + 1 == branches.len() { ("└─", "     ") } else { ("├─", "│    ") };
            let answer = self.paint(style_of(branch.tone), &inline(&branch.answer));
            lines.push(format!("{fork} {} {answer}", inline(&branch.question)));
            lines.extend(branch.lines.iter().map(|line| self.wrap(line, trunk)));
        }
        lines.join("\n")
    }
}

fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Neutral => BOLD,
        Tone::Good => Green.on_default().bold(),
        Tone::Bad => Red.on_default().bold(),
    }
}
