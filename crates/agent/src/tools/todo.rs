//! `Todo`: the model's task list.

use std::sync::Arc;

use async_trait::async_trait;
use lathe_protocol::{Event, Outcome, Todo, TodoStatus, ToolKind};
use lathe_tools::{Action, Context, Effect, Output, Tool, ToolError};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Front;
use crate::agent::{Agent, Plugin};
use crate::conversation::{Conversation, Record};

const DEFAULT_PRIORITY: u8 = 3;

/// The list, shared between the tool that changes it and the session that logs it.
#[derive(Clone)]
pub struct TodoList {
    todos: Arc<Mutex<Vec<Todo>>>,
    front: Front,
}

impl TodoList {
    pub fn new(front: Front) -> Self {
        Self { todos: Arc::default(), front }
    }

    pub fn get(&self) -> Vec<Todo> {
        self.todos.lock().clone()
    }

    pub fn set(&self, todos: Vec<Todo>) {
        if std::mem::replace(&mut *self.todos.lock(), todos.clone()) != todos {
            self.front.send(Event::Todos { todos });
        }
    }

    pub fn save(&self, conversation: &mut Conversation) {
        if *self.todos.lock() != conversation.state().todos {
            conversation.record(Record::Todos(self.get()));
        }
    }
}

#[async_trait]
impl Plugin for TodoList {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        self.save(&mut agent.conversation);
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    todos: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    id: String,
    #[serde(alias = "content")]
    task: String,
    status: Option<TodoStatus>,
    /// 1 (first) to 5
    priority: Option<u8>,
    /// It will change these
    files: Option<Vec<String>>,
    /// Ids to finish first
    after: Option<Vec<String>>,
}

impl Tool for TodoList {
    const NAME: &str = "Todo";
    const ALIASES: &[&str] = &["TodoWrite"];
    const KIND: ToolKind = ToolKind::Other;
    const DESCRIPTION: &str = include_str!("todo.md");
    type Arguments = Arguments;

    fn prepare(&self, arguments: Arguments) -> Result<Box<dyn Action>, ToolError> {
        let todo = |item: Item| Todo {
            id: item.id,
            task: item.task,
            status: item.status.unwrap_or_default(),
            priority: item.priority.unwrap_or(DEFAULT_PRIORITY).clamp(1, 5),
            files: item.files.unwrap_or_default(),
            after: item.after.unwrap_or_default(),
        };
        Ok(Box::new(Replacing { list: self.clone(), todos: arguments.todos.into_iter().map(todo).collect() }))
    }
}

struct Replacing {
    list: TodoList,
    todos: Vec<Todo>,
}

#[async_trait]
impl Action for Replacing {
    fn subject(&self) -> String {
        String::new()
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Session]
    }

    async fn run(self: Box<Self>, _: Context) -> Result<Output, ToolError> {
        let done = self.todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
        let summary = format!("{done} of {} done", self.todos.len());
        let output = Output::text(format!("{}{summary}.", describe(&self.todos)), summary);
        self.list.set(self.todos);
        Ok(output)
    }
}

/// A line for each task.
pub fn describe(todos: &[Todo]) -> String {
    let line = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Pending => "pending",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Done => "done",
            TodoStatus::Failed => "failed",
        };
        format!("{} [{status}] {}\n", todo.id, todo.task)
    };
    todos.iter().map(line).collect()
}
