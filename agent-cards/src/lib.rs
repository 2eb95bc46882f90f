//! A2A wire types, agent cards and card signing.
