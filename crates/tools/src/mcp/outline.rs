//! The few lines that tell the model what a server offers.

use super::Catalogue;

/// For the count of the tools that are not named.
const ROOM_FOR_COUNT: usize = 16;

impl Catalogue {
    /// About `room` bytes at most. The tools come first, with their parameters if all of those fit.
    pub fn outline(&self, room: usize) -> String {
        let instructions = self.instructions.split_whitespace().collect::<Vec<_>>().join(" ");
        let room_for_tools = room - instructions.len().min(room / 3);
        let signatures = self.tools.iter().map(|tool| tool.signature()).collect::<Vec<_>>().join(", ");
        let mut outline = match signatures.len() {
            0 => "It has no tools.".to_owned(),
            length if length <= room_for_tools => format!("Tools: {signatures}."),
            _ => format!("Tools: {}.", self.first_names(room_for_tools)),
        };
        let shown = &instructions[..instructions.floor_char_boundary(room.saturating_sub(outline.len()))];
        if !shown.is_empty() {
            let cut = if shown.len() < instructions.len() { "…" } else { "" };
            outline += &format!(" It says of itself: \"{shown}{cut}\"");
        }
        // A server must not be able to end lathe's note and speak as the user.
        outline.replace("</", "<\\/")
    }

    fn first_names(&self, room: usize) -> String {
        let mut length = ROOM_FOR_COUNT;
        let names = self.tools.iter().map(|tool| tool.name.clone()).take_while(|name| {
            length += name.len() + 2;
            length <= room
        });
        let mut names: Vec<String> = names.collect();
        if names.len() < self.tools.len() {
            names.push(format!("… ({} in all)", self.tools.len()));
        }
        names.join(", ")
    }
}
