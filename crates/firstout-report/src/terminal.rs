//! What a terminal can show.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

#[derive(Debug, Clone, Copy)]
pub struct Terminal {
    pub color: bool,
    pub columns: usize,
}

impl Terminal {
    /// For text that goes into a file.
    pub const PLAIN: Self = Self { color: false, columns: 100 };

    pub(crate) fn paint(self, style: Style, text: &str) -> String {
        if self.color && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.into() }
    }
}

pub(crate) fn pad(text: &str, width: usize, on_left: bool) -> String {
    let gap = " ".repeat(width.saturating_sub(text.width()));
    if on_left { gap + text } else { format!("{text}{gap}") }
}
