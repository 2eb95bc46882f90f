//! Both doors, the mirror, hops and recovery.
