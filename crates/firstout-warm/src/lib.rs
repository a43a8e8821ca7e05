//! The stdio shim and its spares.
