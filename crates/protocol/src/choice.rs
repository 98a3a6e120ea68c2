//! Settings that a user picks from a fixed list, in a flag, a config file or a slash command.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares an enum whose variants are spelled one way on the command line, in files and on screen.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident, $noun:literal { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|choice| choice.name().eq_ignore_ascii_case(word.trim()));
                found.copied().ok_or_else(|| format!("`{word}` is not {}; choose from {}", $noun, [$($word),*].join(", ")))
            }
        }
    };
}

choice! {
    /// How much the agent may do without asking.
    #[derive(Default)]
    Mode, "a permission mode" {
        #[default]
        Default = "default",
        AcceptEdits = "acceptEdits",
        Plan = "plan",
        Auto = "auto",
        DontAsk = "dontAsk",
        Bypass = "bypassPermissions",
    }
}

impl Mode {
    pub fn summary(self) -> &'static str {
        match self {
            Self::Default => "asks before edits and commands that change things",
            Self::AcceptEdits => "edits the project freely, asks before commands that change things",
            Self::Plan => "reads and plans, changes nothing",
            Self::Auto => "edits and runs commands in the sandbox, asks before risky ones",
            Self::DontAsk => "refuses whatever it would have to ask about",
            Self::Bypass => "no sandbox, asks only before ruinous commands",
        }
    }

    /// Where Shift+Tab leads. It never reaches bypass, which has to be named.
    pub fn next(self) -> Self {
        match self {
            Self::Default => Self::AcceptEdits,
            Self::AcceptEdits => Self::Plan,
            Self::Plan => Self::Auto,
            Self::Auto | Self::DontAsk | Self::Bypass => Self::Default,
        }
    }
}

choice! {
    /// How hard the model thinks, from least to most.
    #[derive(PartialOrd, Ord)]
    Effort, "an effort level" {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        ExtraHigh = "xhigh",
        Max = "max",
    }
}
