//! The kinds of worker: three that are built in, and the user's own from `agents/*.md`.

const READING_TOOLS: &[&str] = &["Read", "Glob", "Grep", "Bash", "WebFetch", "WebSearch"];
const EDITING_TOOLS: &[&str] = &["Write", "Edit", "apply_patch"];

#[derive(Debug, Clone, PartialEq)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub tools: Vec<String>,
    /// The lead's if there is none.
    pub model: Option<String>,
    /// Whether even its commands may only read.
    pub is_read_only: bool,
}

impl Role {
    pub fn built_in() -> [Self; 3] {
        let role = |name: &str, description: &str, prompt: &str, more_tools: &[&str]| Self {
            name: name.to_owned(),
            description: description.to_owned(),
            prompt: prompt.to_owned(),
            tools: READING_TOOLS.iter().chain(more_tools).map(|tool| (*tool).to_owned()).collect(),
            model: None,
            is_read_only: more_tools != EDITING_TOOLS,
        };
        [
            role(
                "explore",
                "Reads and searches, and reports what it found",
                include_str!("roles/explore.md"),
                &[],
            ),
            role("plan", "Explores, and writes the todo list", include_str!("roles/plan.md"), &["Todo"]),
            role("code", "Changes the files that it is given", include_str!("roles/code.md"), EDITING_TOOLS),
        ]
    }

    pub fn has_tool(&self, name: &str) -> bool {
        let lists = |name: &str| self.tools.iter().any(|tool| tool.eq_ignore_ascii_case(name));
        lists(name)
            || name == "apply_patch" && lists("Edit")
            || name == "Mcp" && self.tools.iter().any(|tool| tool.starts_with("mcp__"))
    }

    pub fn edits(&self) -> bool {
        EDITING_TOOLS.iter().any(|tool| self.has_tool(tool))
    }
}
