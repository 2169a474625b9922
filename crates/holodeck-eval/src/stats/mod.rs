//! Pass rates, and how sure they are.
