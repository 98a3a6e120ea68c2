//! Records from calls that are still running, such as a worker's cost, on their way into the log.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::conversation::Record;

#[derive(Clone, Default)]
pub struct Journal(Arc<(Mutex<VecDeque<Record>>, Notify)>);

impl Journal {
    pub fn add(&self, record: Record) {
        let (records, added) = &*self.0;
        records.lock().push_back(record);
        added.notify_one();
    }

    pub fn take(&self) -> Option<Record> {
        self.0.0.lock().pop_front()
    }

    /// Returns when there may be something to take.
    pub async fn changed(&self) {
        self.0.1.notified().await;
    }
}
