//! Times the work that each step of a session repeats: `cargo run --release -p lathe-models --example speed`.
#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use lathe_models::{Api, Model, PRESETS, Request, catalogue};
use lathe_protocol::{Block, Content, Message, Reply, Stop, ToolCall, ToolResult};

fn main() -> serde_json::Result<()> {
    let mut provider = PRESETS[0].provider(None, None);
    println!(
        "catalogue lookup of an unknown model: {:?}",
        fastest(|| catalogue::lookup(&provider, "unknown"))
    );
    for api in [Api::Anthropic, Api::Chat, Api::Responses, Api::Gemini] {
        provider.api = api;
        let model = Model::new(provider.clone(), "claude-sonnet-5-6");
        for steps in [300, 3000] {
            let messages: Vec<_> = (0..steps).flat_map(|number| step(&model, number)).collect();
            let request =
                Request { system: "Be brief.", tools: &[], messages: &messages, effort: None, cache_key: "" };
            let size = request.encode(&model)?.len() / 1000;
            println!(
                "{}: {steps} steps, {size} KB, encoded in {:?}",
                api.name(),
                fastest(|| request.encode(&model))
            );
        }
    }
    Ok(())
}

fn step(model: &Model, number: usize) -> [Message; 2] {
    let id = format!("call_{number}");
    let arguments = format!(r#"{{"file_path":"src/module_{number}.rs"}}"#);
    let blocks = vec![
        Block::Text { text: "Next I read the module that it calls.".into(), replay: None },
        Block::Call(ToolCall { id: id.clone(), name: "Read".into(), arguments, defect: None, replay: None }),
    ];
    let content = vec![Content::Text("12\t    let total = items.iter().sum();\n".repeat(15))];
    [
        Message::Assistant(Reply { model: model.name(), blocks, stop: Stop::Finished, usage: None }),
        Message::Result(ToolResult { call_id: id, content, is_error: false, cause: None }),
    ]
}

fn fastest<T>(work: impl Fn() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    (0..100).map(time).min().unwrap_or_default()
}
