//! A session: the agent at the service of one front end.
//!
//! Two things go on at once. [`Controls`] reacts to commands that cannot wait, such as an interrupt or an
//! answer, and queues the rest. The session works through that queue, one piece at a time.

mod controls;
mod inbox;
mod replay;
mod slash;
mod turn;
mod undo;

use std::sync::Arc;

use lathe_models::{Client, Model, http_client};
use lathe_protocol::slash::{Builtin, SlashCommand};
use lathe_protocol::{Command, Effort, Event, Level, SessionInfo};
use lathe_shell::{Shell, ShellEvent};
use lathe_tools::lsp::{Diagnostics, DiagnosticsSettings};
use lathe_tools::mcp::Servers;
use lathe_tools::web::{SearchSettings, WebFetch, WebSearch};
use lathe_tools::{Bash, Toolbox};
use lathe_workspace::Workspace;
use lathe_workspace::checkpoints::Checkpoints;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use self::controls::Controls;
use self::inbox::{Inbox, Work};
pub use self::slash::mcp_overview;
use self::undo::{Checkpointing, Rewound};
use crate::agent::{Agent, TurnState};
use crate::calls::CallHook;
use crate::conversation::{Conversation, Sessions};
use crate::crew::{Crew, CrewLimits};
use crate::hooks::{Hook, Hooks};
use crate::journal::Journal;
use crate::ledger::Ledger;
use crate::mcp;
use crate::permissions::Gate;
use crate::planning::Planning;
use crate::plugins::Check;
use crate::project::{Project, ProjectSettings};
use crate::services::Services;
use crate::tools::memory::Memory;
use crate::tools::todo::TodoList;
use crate::tools::{Ask, Delegate};
use crate::{Briefing, Front, Limits, Roster, tools};

/// Everything that a session needs, as values.
pub struct Settings {
    pub front: Front,
    pub client: Client,
    pub roster: Roster,
    pub model: Model,
    pub fallback_models: Vec<Model>,
    pub effort: Option<Effort>,
    pub limits: Limits,
    pub workers: CrewLimits,
    pub compact_at: u64,
    pub briefing: Briefing,
    pub project: ProjectSettings,
    pub workspace: Arc<Workspace>,
    pub shell: Arc<Shell>,
    pub mcp: Arc<Servers>,
    pub gate: Arc<Gate>,
    pub hooks: Vec<Hook>,
    /// The command that checks finished work.
    pub check: Option<String>,
    pub diagnostics: Option<DiagnosticsSettings>,
    pub search: SearchSettings,
    pub checkpoints: Checkpoints,
    pub sessions: Sessions,
    pub conversation: Conversation,
    pub ledger: Ledger,
}

pub struct Session {
    agent: Agent,
    inbox: Inbox,
    roster: Arc<Roster>,
    fallback_models: Vec<Model>,
    limits: Limits,
    sessions: Sessions,
    todos: TodoList,
    crew: Crew,
    planning: Planning,
    check: Check,
    checkpoints: Checkpoints,
    /// What `/redo` can bring back, the latest last.
    rewound: Vec<Rewound>,
    is_announced_as_saved: bool,
    /// As last announced.
    mcp_commands: Vec<SlashCommand>,
}

impl Session {
    pub fn new(settings: Settings) -> Self {
        let Settings { front, workspace, shell, .. } = settings;
        let (roster, journal) = (Arc::new(settings.roster), Journal::default());
        let crew = Crew::new(
            settings.workers,
            settings.limits,
            roster.clone(),
            settings.fallback_models.clone(),
            settings.checkpoints.clone(),
        );
        let todos = TodoList::new(front.clone(), journal.clone(), crew.clone());
        let planning = Planning::new(settings.gate.clone(), front.clone(), todos.clone());
        let project = Arc::new(Project::new(settings.project, &workspace, &settings.gate, &front));
        let toolbox = tools::with_project_tools(
            Toolbox::default(),
            &workspace,
            Bash::new(shell.clone(), workspace.clone()),
        )
        .with(WebFetch::new(workspace.clone(), http_client))
        .with(WebSearch::new(workspace.clone(), http_client, settings.search))
        .with(todos.clone())
        .with(Memory(project.clone()))
        .with(Ask { front: front.clone(), planning: planning.clone() })
        .with(Delegate { crew: crew.clone(), todos: todos.clone(), project: project.clone() });
        let check = Check::new(settings.check, workspace.clone());
        let checkpointing = Checkpointing { checkpoints: settings.checkpoints.clone(), shell: shell.clone() };
        let mut call_hooks: Vec<Arc<dyn CallHook>> = vec![
            Arc::new(checkpointing),
            Arc::new(project.git_activity()),
            Arc::new(project.outside_content.clone()),
            Arc::new(check.clone()),
        ];
        if let Some(diagnostics) = settings.diagnostics {
            call_hooks.push(Arc::new(Diagnostics::new(diagnostics, shell.clone(), workspace.clone())));
        }
        let services = Arc::new(Services {
            toolbox: mcp::with_tool(toolbox, &settings.mcp),
            mcp: settings.mcp,
            call_hooks,
            hooks: Arc::new(Hooks::new(settings.hooks)),
            checkpoints: settings.checkpoints.clone(),
            client: settings.client,
            gate: settings.gate,
            briefing: settings.briefing,
            ledger: Arc::new(settings.ledger),
            compact_at: settings.compact_at,
            remit: None,
            role_prompt: None,
            journal,
            project,
            front,
            workspace,
            shell,
        });
        let (conversation, model, effort) = (settings.conversation, settings.model, settings.effort);
        Self {
            agent: Agent { services, conversation, model, effort, turn: TurnState::default() },
            inbox: Inbox::default(),
            roster,
            fallback_models: settings.fallback_models,
            limits: settings.limits,
            sessions: settings.sessions,
            todos,
            crew,
            planning,
            check,
            checkpoints: settings.checkpoints,
            rewound: Vec::new(),
            is_announced_as_saved: false,
            mcp_commands: Vec::new(),
        }
    }

    /// Runs until the front end closes `commands`, and leaves no process behind.
    pub async fn serve(
        mut self,
        commands: UnboundedReceiver<Command>,
        shell_events: UnboundedReceiver<ShellEvent>,
    ) {
        let services = self.agent.services.clone();
        let controls = Controls {
            services: services.clone(),
            inbox: self.inbox.clone(),
            todos: self.todos.clone(),
            crew: self.crew.clone(),
            planning: self.planning.clone(),
            checkpoints: self.checkpoints.clone(),
        };
        services.project.load_definitions().await;
        self.show_conversation();
        services.mcp.start();
        tokio::select! {
            () = self.work() => {}
            never = controls.listen(commands, shell_events) => match never {},
            never = services.hooks.call_for_attention(&services) => match never {},
        }
        services.hooks.session_ended();
        self.agent.conversation.come_to_rest();
        services.mcp.shut_down().await;
        services.shell.shut_down().await;
    }

    async fn work(&mut self) {
        while let Some((work, cancel)) = self.next_work().await {
            self.agent.turn = TurnState { cancel, ..TurnState::default() };
            self.agent.study_project().await;
            match work {
                Work::Prompt(prompt) => self.answer(prompt).await,
                Work::JobEnded { job, .. } if self.agent.services.shell.was_seen(job) => {}
                Work::JobEnded { news, .. } => self.react(news).await,
                Work::Shell(command) => self.run_users_command(&command).await,
                Work::Slash(line) => {
                    if let Err(problem) = self.obey(&line).await {
                        self.front().notice(Level::Error, problem);
                    }
                }
            }
            self.agent.conversation.come_to_rest();
            self.agent.report_status();
        }
    }

    /// Meanwhile, keeps the front end's list of commands in step with the MCP servers' prompts.
    async fn next_work(&mut self) -> Option<(Work, CancellationToken)> {
        loop {
            let changed = mcp::commands_changed(&self.agent.services.mcp, &self.mcp_commands);
            tokio::select! {
                biased;
                work = self.inbox.next() => return work,
                () = changed, if self.front().is_attended() => {}
            }
            self.announce();
        }
    }

    fn front(&self) -> &Front {
        &self.agent.services.front
    }

    fn switch_to(&mut self, conversation: Conversation) {
        self.agent.conversation.come_to_rest();
        self.agent.conversation = conversation;
        self.agent.services.workspace.forget_reads();
        self.agent.services.project.start_over();
        self.rewound.clear();
        self.show_conversation();
    }

    fn show_conversation(&mut self) {
        self.agent.services.hooks.session_began(&self.agent);
        self.announce();
        if self.front().is_attended() {
            replay::recent_turns(&self.agent);
        }
        self.todos.load(self.agent.conversation.state().todos.clone());
        self.agent.report_status();
    }

    fn announce_once_saved(&mut self) {
        if self.agent.conversation.is_saved() && !self.is_announced_as_saved && self.front().is_attended() {
            self.announce();
        }
    }

    fn announce(&mut self) {
        self.is_announced_as_saved = self.agent.conversation.is_saved();
        self.mcp_commands = mcp::commands(&self.agent.services.mcp);
        self.front().send(Event::Session(SessionInfo {
            session_id: self.agent.conversation.id().to_owned(),
            folder: self.agent.services.workspace.root().to_owned(),
            saved: self.agent.conversation.is_saved(),
            commands: [
                Builtin::list(),
                self.agent.services.project.commands().list(),
                self.mcp_commands.clone(),
            ]
            .concat(),
        }));
    }
}
