//! The write path's own thread.
//!
//! A group makes its round trips one after another. On the HTTP runtime, each reply would wait
//! its turn behind hundreds of connections while Postgres was idle.

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// The thread ends when this is dropped.
pub struct WriteThread {
    pub runtime: Handle,
    _running: oneshot::Sender<()>,
}

impl WriteThread {
    pub fn start() -> std::io::Result<Self> {
        let (started, handle) = std::sync::mpsc::channel();
        let (running, dropped) = oneshot::channel();
        std::thread::Builder::new()
            .name("writes".into())
            .spawn(
                move || match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        let _ = started.send(Ok(runtime.handle().clone()));
                        let _ = runtime.block_on(dropped);
                    }
                    Err(error) => drop(started.send(Err(error))),
                },
            )?;
        Ok(Self {
            runtime: handle.recv().map_err(std::io::Error::other)??,
            _running: running,
        })
    }
}
