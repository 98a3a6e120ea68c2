//! Looks for time that grows faster than the input, by repeating a stretch of it more and more often.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::{Target, findings};

/// Each is four times the one before, which takes 4 times as long if linear and 16 times if quadratic.
const SIZES: [usize; 5] = [1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18];
const MOST_GROWTH: u32 = 7;
const SLOW: Duration = Duration::from_millis(250);

pub fn check(target: &Target, dial: u8, bytes: &[u8]) {
    let mut hasher = DefaultHasher::new();
    (dial, bytes).hash(&mut hasher);
    let mut random = fastrand::Rng::with_seed(hasher.finish());
    let (before, rest) = bytes.split_at(random.usize(..=bytes.len()));
    let longest = 1 << random.usize(..9);
    let Some((stretch, after)) = rest.split_at_checked(random.usize(1..=longest)) else { return };
    let mut last = Duration::ZERO;
    for (step, size) in SIZES.into_iter().enumerate() {
        let input = [before, &stretch.repeat(size / stretch.len()), after].concat();
        let began = processor_time();
        target.run(dial, &input);
        let time = processor_time() - began;
        // Fixed costs hide the growth of the first step.
        if step > 0 && time < last * if step == 1 { 4 } else { MOST_GROWTH } {
            return;
        }
        let [before, stretch, after] = [before, stretch, after].map(<[u8]>::escape_ascii);
        findings::about(&stretch.to_string());
        assert!(
            step < 2 || time < SLOW,
            "{last:?}, then {time:?} for {size} bytes\nbefore: {before}\nrepeated: {stretch}\nafter: {after}"
        );
        last = time;
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}
