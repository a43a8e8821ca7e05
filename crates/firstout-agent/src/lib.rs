//! The built-in ACP agent, its lazy Provider and preparation.
