//! The record of every request's tokens and cost: one JSON line each, in a file per month.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use lathe_protocol::{Spend, words};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Table;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    time: Timestamp,
    session: String,
    model: String,
    spend: Spend,
    /// The provider reported no usage, as when a reply is interrupted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

pub struct Ledger {
    folder: PathBuf,
    run: Mutex<Run>,
}

#[derive(Default)]
struct Run {
    spend: Spend,
    file: Option<File>,
    has_failed: bool,
}

impl Ledger {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, run: Mutex::default() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What this process has spent.
    pub fn this_run(&self) -> Spend {
        self.run.lock().spend
    }

    /// Only the first failure in a row is reported.
    pub fn add(&self, session: &str, model: &str, spend: Spend, estimated: bool) -> io::Result<()> {
        let (session, model) = (session.to_owned(), model.to_owned());
        let entry =
            Entry { version: FORMAT_VERSION, time: Timestamp::now(), session, model, spend, estimated };
        let mut run = self.run.lock();
        run.spend += spend;
        let file = run.file.take().map_or_else(|| self.open(entry.time), Ok);
        // One write to a file opened for appending, so lines from several lathes never mix.
        let written = file.and_then(|mut file| {
            file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?;
            run.file = Some(file);
            Ok(())
        });
        let had_failed = std::mem::replace(&mut run.has_failed, written.is_err());
        if had_failed { Ok(()) } else { written }
    }

    fn open(&self, time: Timestamp) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.folder.join(format!("{}.jsonl", time.strftime("%Y-%m")));
        let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }
}

/// What one model was used for in one session on one day.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// In the local time zone.
    pub day: Date,
    pub session: String,
    pub model: String,
    pub spend: Spend,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Day,
    Model,
    Session,
}

impl Grouping {
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Model => "model",
            Self::Session => "session",
        }
    }
}

/// Everything in the ledger, oldest day first. Torn lines are passed over.
pub fn read(folder: &Path) -> io::Result<Vec<Row>> {
    let files = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        files => files?,
    };
    let zone = TimeZone::system();
    let mut totals = BTreeMap::<_, Spend>::new();
    for file in files {
        for line in BufReader::new(File::open(file?.path())?).split(b'\n') {
            if let Ok(entry) = serde_json::from_slice::<Entry>(&line?) {
                *totals
                    .entry((zone.to_datetime(entry.time).date(), entry.session, entry.model))
                    .or_default() += entry.spend;
            }
        }
    }
    Ok(totals.into_iter().map(|((day, session, model), spend)| Row { day, session, model, spend }).collect())
}

/// Totals for each day, model or session, the most recently used first.
pub fn totals(rows: &[Row], grouping: Grouping) -> Vec<(String, Spend)> {
    let mut groups = BTreeMap::<String, (Date, Spend)>::new();
    for row in rows {
        let key = match grouping {
            Grouping::Day => row.day.to_string(),
            Grouping::Model => row.model.clone(),
            Grouping::Session => row.session.clone(),
        };
        let (last_day, spend) = groups.entry(key).or_default();
        *last_day = row.day;
        *spend += row.spend;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (last_day, _))| std::cmp::Reverse(*last_day));
    groups.into_iter().map(|(key, (_, spend))| (key, spend)).collect()
}

/// The share of the input that came from the provider's cache, from 0 to 1.
pub fn cache_hit_rate(spend: &Spend) -> f64 {
    spend.usage.cached_tokens as f64 / spend.usage.input_tokens.max(1) as f64
}

pub fn table(heading: &str, totals: &[(String, Spend)]) -> Table {
    let row = |(key, spend): &(String, Spend)| {
        let [input, cached, output] =
            [spend.usage.input_tokens, spend.usage.cached_tokens, spend.usage.output_tokens]
                .map(words::tokens);
        let hits = format!("{:.0}%", 100.0 * cache_hit_rate(spend));
        [key.clone(), spend.requests.to_string(), input, cached, hits, output, words::cost(spend)]
    };
    Table::new(totals.iter().map(row))
        .headed(&[heading, "requests", "input", "cached", "hit rate", "output", "cost"])
}

/// The latest days, models and sessions, and the grand total.
pub fn overview(rows: &[Row]) -> String {
    const MOST_ROWS: usize = 10;
    if rows.is_empty() {
        return "No requests have been made yet.\n".to_owned();
    }
    let mut total = Spend::default();
    rows.iter().for_each(|row| total += row.spend);
    let section = |grouping: Grouping| {
        let totals = totals(rows, grouping);
        let more = match totals.len().saturating_sub(MOST_ROWS) {
            0 => String::new(),
            older => format!("and {older} more: lathe usage --by {}\n", grouping.name()),
        };
        format!("{}{more}\n", table(grouping.name(), &totals[..totals.len().min(MOST_ROWS)]))
    };
    let sections = [Grouping::Day, Grouping::Model, Grouping::Session].map(section).concat();
    format!("{sections}{}", table("", &[("all time".to_owned(), total)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_whole_and_a_torn_line_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let this_month = folder.path().join(format!("{}.jsonl", Timestamp::now().strftime("%Y-%m")));
        fs::write(this_month, concat!(include_str!("../../fixtures/ledger-v1.jsonl"), "{\"version\":1,\"ti"))
            .unwrap();
        let spend = Spend::of_request(lathe_protocol::Usage::default(), Some(1.0));
        Ledger::new(folder.path().to_owned()).add("3f9c1a2b7d04", "other/model", spend, false).unwrap();

        let [(_, total)] = totals(&read(folder.path()).unwrap(), Grouping::Session).try_into().unwrap();
        assert_eq!((total.requests, total.usage.input_tokens, total.usd()), (3, 2_400, Some(1.5)));
    }
}
