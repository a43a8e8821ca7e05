//! `PRESET@VERSION`, ranges and the cache of releases.

mod installing;
mod ranges;
mod real_npm;
mod stand_in;
