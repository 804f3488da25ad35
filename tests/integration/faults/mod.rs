//! One test for each fault, and a harness that mixes them.

mod backends;
mod citus;
mod clients;
mod harness;
mod instances;
mod neighbours;
mod postgres;
mod read_only;
mod redis;
mod restarts;
mod schemas;
mod tls;
