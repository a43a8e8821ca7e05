//! A scriptable agent and daemon, and helpers for the tests.
