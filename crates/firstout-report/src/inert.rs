//! Keeps hostile text from steering a terminal or a page.

/// `text` with control and direction characters spelled out, so that it cannot steer a terminal. Line feeds stay.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        match letter {
            '\n' => safe.push(letter),
            '\t' => safe.push(' '),
            _ if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') => {
                safe.extend(letter.escape_default());
            }
            _ => safe.push(letter),
        }
    }
    safe
}

/// As [`inert`], on one line.
pub(crate) fn inline(text: &str) -> String {
    inert(text).replace('\n', "\\n")
}
