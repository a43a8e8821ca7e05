//! The turn tracker, statistics, gates, the artifact and its renderers.
