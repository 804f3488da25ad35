//! One test for each fault, and a harness that mixes them.

mod clients;
mod harness;
mod instances;
mod postgres;
mod redis;
mod tls;
