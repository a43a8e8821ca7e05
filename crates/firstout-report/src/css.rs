//! Values for the style of a page.

pub(crate) fn percent(share: f64) -> String {
    format!("{:.3}%", share * 100.0)
}
