//! The event feed and webhooks.

mod feed;

pub fn routes() -> super::Routes {
    feed::routes()
}
