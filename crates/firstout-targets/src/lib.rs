//! Target files and the presets, as data.
