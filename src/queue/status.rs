//! What this instance's queue consumer is doing, for `/v1/status` and for Prometheus.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueState {
    Active,
    /// Commands are waiting or may be; see `error`.
    Failing,
}

/// This instance's consumer of a command queue.
#[derive(Serialize, ToSchema)]
pub struct QueueStatus {
    /// `redis` or `rabbitmq`.
    pub name: &'static str,
    pub state: QueueState,
    pub error: Option<String>,
    /// Commands that got their result since this instance started.
    pub answered: u64,
    /// Those of them that became dead letters.
    pub dead_letters: u64,
}

/// The stages run at the same time, so each has an error of its own.
#[derive(Clone, Copy)]
pub enum Stage {
    Run,
    Acknowledge,
    Receive,
}

#[derive(Default)]
struct State {
    errors: [Option<String>; 3],
    answered: u64,
    dead_letters: u64,
}

#[derive(Clone)]
pub struct Monitor {
    pub name: &'static str,
    state: Arc<Mutex<State>>,
}

impl Monitor {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            state: Arc::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_error(&self, stage: Stage, error: Option<String>) {
        self.state().errors[stage as usize] = error;
    }

    /// A session has ended, and its commands go back to the queue.
    pub fn set_session_error(&self, error: String) {
        self.state().errors = [None, None, Some(error)];
    }

    pub fn count(&self, answered: usize, dead_letters: usize) {
        let mut state = self.state();
        state.answered += answered as u64;
        state.dead_letters += dead_letters as u64;
    }

    pub fn status(&self) -> QueueStatus {
        let state = self.state();
        let error = state.errors.iter().flatten().next().cloned();
        QueueStatus {
            name: self.name,
            state: match error {
                Some(_) => QueueState::Failing,
                None => QueueState::Active,
            },
            error,
            answered: state.answered,
            dead_letters: state.dead_letters,
        }
    }
}
