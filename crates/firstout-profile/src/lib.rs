//! The ACP startup profile: a collector for agents and a validator for their parents.
