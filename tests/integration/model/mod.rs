//! Random command sequences, checked against a simple model that shares no code with the service.

mod in_memory;
mod over_http;
mod shelf;
mod shop;
mod steps;
