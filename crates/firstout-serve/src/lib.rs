//! The HTTP and SSE daemon and its bridge to an ACP child.
