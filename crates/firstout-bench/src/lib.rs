//! Takes samples: plans, isolation, the fake Provider and the two drivers.
