//! Writes a report as GitHub's Markdown.

use crate::Terminal;
use crate::document::{Block, Branch, Document, Table};
use crate::inert::{inert, inline};

pub(crate) fn write(document: &Document) -> String {
    format!("## {}\n\n{}\n", escape(&document.title), blocks(&document.blocks))
}

fn blocks(blocks: &[Block]) -> String {
    blocks.iter().filter_map(block).collect::<Vec<_>>().join("\n\n")
}

fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Verdict(_, text) => format!("**{}**", escape(text)),
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Text(text) | Block::Note(text) => paragraph(text),
        Block::List(items) => items.iter().map(|text| escape(text)).collect::<Vec<_>>().join("\n"),
        Block::Warning(text) => format!("> **Warning:** {}", escape(text)),
        Block::Table(rows) => table(rows),
        Block::Output { label, text } | Block::Code { label, text } => {
            format!("{}:\n\n{}", paragraph(label), fenced(&inert(text.trim_end())))
        }
        Block::Bars(bars) => fenced(&Terminal { columns: 80, ..Terminal::PLAIN }.bars(bars)),
        Block::Waterfall(chart) => fenced(&chart.text(Terminal::PLAIN)),
        Block::Tree(branches) => branches.iter().map(branch).collect::<Vec<_>>().join("\n"),
        Block::Details(title, inner) => {
            let summary = maud::html! { summary { (inline(title)) } }.into_string();
            format!("<details>{summary}\n\n{}\n\n</details>", blocks(inner))
        }
        Block::Flame(_) | Block::Dots(_) | Block::Deltas(_) => return None,
    })
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let row = |cells: &Vec<String>| line(cells.iter().map(|cell| escape(cell)).collect());
    let rule = (0..table.head.len()).map(|column| if table.is_numeric(column) { "---:" } else { "---" }.into());
    [row(&table.head), line(rule.collect())]
        .into_iter()
        .chain(table.rows.iter().map(row))
        .collect::<Vec<_>>()
        .join("\n")
}

fn branch(branch: &Branch) -> String {
    let head = format!("- {} **{}**", paragraph(&branch.question), escape(&branch.answer));
    branch.lines.iter().fold(head, |item, line| format!("{item}\n  - {}", paragraph(line)))
}

/// A fence longer than any run of backticks inside cannot be closed from inside.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

/// At the start of a line, a sign or a number with a stop would open a list.
fn paragraph(text: &str) -> String {
    let mut escaped = escape(text);
    let after_digits = escaped.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(0);
    if escaped[after_digits..].starts_with(['-', '+', '=', '.', ')']) {
        escaped.insert(after_digits, '\\');
    }
    escaped
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in inline(text).trim().chars() {
        match letter {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // GitHub links mentions, issue numbers and addresses even when escaped. A zero-width space stops it.
            '@' => escaped += "@&#8203;",
            '#' => escaped += "\\#&#8203;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', letter]),
            _ => escaped.push(letter),
        }
    }
    escaped.replace("://", ":&#8203;//").replace("www.", "www&#8203;.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(escape("<b>a|b</b> [x](y) `z`\n"), r"&lt;b&gt;a\|b&lt;/b&gt; \[x\](y) \`z\`\\n");
        assert_eq!(escape("@team https://x"), "@&#8203;team https:&#8203;//x");
        assert_eq!([paragraph("1. a"), paragraph("- a"), paragraph("5 of 5")], [r"1\. a", r"\- a", "5 of 5"]);
        assert_eq!(fenced("````"), "`````text\n````\n`````");
    }
}
