//! The model's commands: processes, command analysis and the sandbox.
