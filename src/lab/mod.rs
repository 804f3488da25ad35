//! Each classic mistake beside its cure.
