//! One test for each fault, and a harness that mixes them.

mod clients;
mod harness;
mod instances;
mod neighbours;
mod postgres;
mod redis;
mod tls;
