//! A panic does not end the run, or the first finding would hide all others.
//! The shortest input for each place that panics is saved, with the message beside it.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{self, UnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Its place, and its message.
static LAST_PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

static SUBJECT: AtomicU64 = AtomicU64::new(0);

/// Keeps a finding about this `subject` apart from others at the same place.
pub fn about(subject: &str) {
    let mut hasher = DefaultHasher::new();
    subject.hash(&mut hasher);
    SUBJECT.store(hasher.finish(), Relaxed);
}

pub fn listen() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!("{}-{}", at.file().replace('/', "-"), at.line()));
        *LAST_PANIC.lock().unwrap() = (place.unwrap_or_default(), panic.to_string());
    }));
}

pub fn keep(input: &[u8], check: impl FnOnce() + UnwindSafe) {
    about("");
    if panic::catch_unwind(check).is_ok() {
        return;
    }
    let (place, message) = LAST_PANIC.lock().unwrap().clone();
    let path = format!("findings/{place}-{:04x}", SUBJECT.load(Relaxed) as u16);
    if !fs::metadata(&path).is_ok_and(|known| known.len() <= input.len() as u64) {
        fs::write(&path, input).unwrap();
        fs::write(format!("{path}.txt"), format!("{message}\ninput: {}\n", input.escape_ascii())).unwrap();
    }
}
