//! Admission, hops, scheduling and delivery for hopgate.
