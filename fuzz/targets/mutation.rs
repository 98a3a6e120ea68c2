//! Changes to whole lines and to the JSON in them, which changes to bytes rarely get right.

use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzzer_mutate};
use serde_json::{Value, json};

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    let text = data[..size].get(1..).filter(|_| random.u8(..3) == 0);
    match text.and_then(|text| change_a_line(text, &mut random)).filter(|text| text.len() < most) {
        Some(text) => {
            data[1..=text.len()].copy_from_slice(&text);
            text.len() + 1
        }
        None => fuzzer_mutate(data, size, most),
    }
});

fn change_a_line(text: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut lines: Vec<Vec<u8>> = text.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    let (one, other) = (random.choice(0..lines.len())?, random.usize(..lines.len()));
    match random.u8(..6) {
        0 => drop(lines.remove(one)),
        1 => lines.swap(one, other),
        2 => lines.insert(other, lines[one].clone()),
        _ => lines[one] = change_json(&lines[one], random)?,
    }
    Some(lines.concat())
}

fn change_json(line: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let (before, json) = line.split_at(line.iter().position(|&byte| byte == b'{')?);
    let mut value = serde_json::from_slice(json).ok()?;
    change_value(&mut value, random);
    Some([before, value.to_string().as_bytes(), b"\n"].concat())
}

fn change_value(value: &mut Value, random: &mut Rng) {
    let odd = json!([null, true, 0, 1, -1, u64::MAX, 1e308, "", " ", "a", "{", "{}", "é語", [], {}]);
    let inner: Vec<&mut Value> = match value {
        Value::Array(items) if !items.is_empty() && random.u8(..4) == 0 => {
            let item = items.remove(random.usize(..items.len()));
            return items.extend(vec![item; random.usize(..3)]);
        }
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(inner).filter(|_| random.u8(..12) > 0) {
        Some(inner) => change_value(inner, random),
        None => *value = random.choice(odd.as_array().unwrap()).unwrap().clone(),
    }
}
