//! The event feed and webhooks.

pub fn routes() -> super::Routes {
    super::Routes::new()
}
