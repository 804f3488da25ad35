//! Load generation over HTTP.

pub mod driver;
