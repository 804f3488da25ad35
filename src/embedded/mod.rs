//! Private servers, run as child processes.
