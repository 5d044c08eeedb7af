//! Holding a request back after it has been hashed and signed, so that this work overlaps the upload before it.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;

/// `object_store` counts the time at the gate against a request's retries, so a request waits there no longer.
const LONGEST_HOLD: Duration = Duration::from_secs(1);

/// A request that carries this is not sent until the gate opens.
#[derive(Clone)]
pub struct Gate(watch::Receiver<bool>);

impl Gate {
    /// A closed gate, and the call that opens it.
    pub fn new() -> (Self, impl FnOnce()) {
        let (sender, receiver) = watch::channel(false);
        (Self(receiver), move || _ = sender.send(true))
    }

    /// It fails if the gate will never open.
    pub async fn pass(mut self) -> io::Result<()> {
        self.0.wait_for(|&is_open| is_open).await.map(drop).map_err(|_| io::Error::other("it was given up"))
    }

    /// Runs `request`, which has to carry the gate that it gets. After a long wait, it is made anew.
    pub async fn hold<T, F: Future<Output = io::Result<T>>>(
        self,
        request: impl Fn(Self) -> F,
    ) -> io::Result<T> {
        {
            let mut early = pin!(request(self.clone()));
            if let Ok(answer) = tokio::time::timeout(LONGEST_HOLD, &mut early).await {
                return answer;
            }
            let is_sent = *self.0.borrow();
            if is_sent {
                return early.await;
            }
        }
        self.clone().pass().await?;
        request(self).await
    }
}
