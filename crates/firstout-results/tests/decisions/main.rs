//! Verdicts and reports on invented samples.

mod baseline;
mod comparison;
mod exploration;
mod gate;
mod invented;
mod memory;
mod range;
mod simulation;
