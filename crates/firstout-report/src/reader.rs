//! Who a report is for, which decides how much of each [`Text`] it shows.

use std::cell::Cell;

use firstout_results::{Credentials, Text};

/// Of a message or a quotation in running text.
const MAX_EXCERPT_BYTES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Anyone,
    /// The user who made the run, who also sees the private parts, less known credentials.
    Owner,
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) audience: Audience,
    pub(crate) credentials: &'a Credentials,
    /// Set once a text with a private part has been read.
    pub(crate) met_private_part: &'a Cell<bool>,
}

impl Reader<'_> {
    pub(crate) fn read(self, text: &Text) -> String {
        self.met_private_part.update(|met| met || text.has_private_part());
        match self.audience {
            Audience::Owner if text.has_private_part() => self.credentials.mask(text.whole()),
            _ => text.to_string(),
        }
    }

    pub(crate) fn excerpt(self, text: &Text) -> String {
        // Masking comes first, since a cut could split a credential.
        let read = self.read(text);
        if read.len() <= MAX_EXCERPT_BYTES {
            read
        } else {
            format!("{}…", &read[..read.floor_char_boundary(MAX_EXCERPT_BYTES)])
        }
    }
}
