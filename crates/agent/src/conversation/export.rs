//! A whole session as Markdown, including what compaction has removed from the live context.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use lathe_protocol::{Block, Content};

use super::record::{Reason, Record};
use super::{Conversation, log};

pub fn markdown(conversation: &Conversation, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# {}\n", conversation.state().summary.title)?;
    write_records(conversation.path(), out)?;
    out.flush()
}

fn write_records(log: &Path, out: &mut impl Write) -> io::Result<()> {
    let file = File::open(log)?;
    for line in log::records(&file, 0, u64::MAX)? {
        match line? {
            Some(Record::Prompt(prompt)) => write!(out, "## You\n\n{}\n\n## lathe\n\n", prompt.text)?,
            Some(Record::Reply(reply)) => {
                reply.blocks.iter().try_for_each(|block| write_block(block, out))?
            }
            Some(Record::Result(call)) => {
                write_fenced("text", &Content::joined_text(&call.result.content), out)?
            }
            Some(Record::Snapshot(snapshot)) => match snapshot.reason {
                Reason::Rewind => write!(out, "*The conversation was rewound here.*\n\n")?,
                Reason::Compaction => write!(out, "*The conversation was compacted here.*\n\n")?,
                Reason::Start | Reason::Model | Reason::Tools | Reason::Repair => {}
            },
            _ => {}
        }
    }
    Ok(())
}

fn write_block(block: &Block, out: &mut impl Write) -> io::Result<()> {
    match block {
        Block::Text { text, .. } => write!(out, "{}\n\n", text.trim_end()),
        Block::Reasoning { .. } => Ok(()),
        Block::Call(call) => {
            write!(out, "**{}**\n\n", call.name)?;
            write_fenced("json", &call.arguments, out)
        }
    }
}

fn write_fenced(language: &str, text: &str, out: &mut impl Write) -> io::Result<()> {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    write!(out, "{fence}{language}\n{}\n{fence}\n\n", text.trim_end())
}
