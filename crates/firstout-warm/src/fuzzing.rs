//! What must hold for anything that a client or an agent says.

use crate::opening::{Call, OpeningFinder, Response};

/// The opening does not depend on how the bytes are split, and is replayed as it was. A response's id is found.
pub fn opening(input: &[u8]) -> bool {
    let find = |size: usize| {
        let mut finder = OpeningFinder::default();
        for piece in input.chunks(size) {
            finder.observe(piece);
        }
        finder.latest
    };
    let whole = find(usize::MAX);
    assert_eq!([&find(1), &find(7)], [&whole; 2]);
    for call in whole.iter().flatten() {
        assert_eq!(Call::read(&call.line(0)).map(|(again, _)| again).as_ref(), Some(call));
    }
    let response = Response::find(input, 0);
    assert!(
        response.iter().all(|it| input[it.id.clone()].iter().all(u8::is_ascii_digit) && input[it.end - 1] == b'\n')
    );
    whole.is_some() && response.is_some()
}
