//! Locks, transactions and the tower layers that join them.
