//! What a front end can ask of the agent.

use crate::{Answer, Mode};

/// Closing the channel that carries these ends the session, interrupting a turn that is under way.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Starts a turn. During one, it waits and joins the conversation at the next step.
    Prompt(Prompt),
    /// A prompt may follow soon, so the connection to the model can be made ready.
    Typing,
    /// Withdraws the prompts that still wait. They come back in [`crate::Event::Returned`].
    TakeBack,
    /// Stops the turn, keeps what was said and returns the prompts that still wait.
    Interrupt,
    Answer {
        question: u64,
        answer: Answer,
    },
    /// Closes a question with no answer. That allows nothing, and unlike a no it is never remembered.
    Dismiss {
        question: u64,
    },
    /// Takes effect at once, also during a turn.
    SetMode(Mode),
    /// A whole line, such as `/model gpt-6.2-sol`. Most wait for a running turn to end.
    Slash(String),
    /// A command of the user's own (`!ls`). The model sees it and its output with the next prompt.
    Shell(String),
    /// Turns the running foreground command into a background job.
    Background,
    /// Asks for one [`crate::Event::Idle`], once everything sent so far has been done.
    ReportWhenIdle,
    /// Ends the session once everything sent so far has been done.
    EndWhenIdle,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    /// What the user wrote. `@path` mentions in it are attached.
    pub text: String,
    /// Text that came through a pipe: data, in which nothing is a mention.
    pub piped: Option<String>,
    /// Texts that an editor attached, such as a selection. These are data too.
    pub documents: Vec<Document>,
    /// Image files, as their bytes. The agent checks and scales them.
    pub images: Vec<Vec<u8>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// Its path or address.
    pub source: String,
    pub text: String,
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }
}
