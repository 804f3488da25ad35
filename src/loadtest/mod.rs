//! The load generator and its verdict.
